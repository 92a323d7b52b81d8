"""The findings of a build's independent reviews: recording, resolving and formatting them."""

from collections.abc import Callable

from pydantic import Field

from scholiast.build.state import BuildRound, Finding, ReviewedStep, Severity
from scholiast.models.structured import StructuredOutput


class NewFinding(StructuredOutput):
    text: str
    severity: Severity


class Review(StructuredOutput):
    unresolved: list[int] = Field(description="the ids of the open findings that still apply")
    findings: list[NewFinding] = Field(description="only new ones")


def record_review(build_round: BuildRound, step: ReviewedStep, review: Review, redact: Callable[[str], str]) -> None:
    """Resolve the open findings of `step` that `review` does not keep open, and append its new findings."""
    for finding in build_round.findings:
        if finding.step == step and finding.status == "open" and finding.id not in review.unresolved:
            finding.status = "resolved"
    for new_finding in review.findings:
        text = redact(new_finding.text).strip() or "The reviewer gave no detail."
        finding_id = len(build_round.findings) + 1
        build_round.findings.append(Finding(id=finding_id, step=step, severity=new_finding.severity, text=text))


def list_blocking_findings(build_round: BuildRound, step: ReviewedStep) -> list[Finding]:
    """Return the open findings that prevent `step` from completing."""
    return [
        finding
        for finding in build_round.findings
        if finding.step == step and finding.status == "open" and finding.severity == "blocking"
    ]


def format_finding(finding: Finding) -> str:
    subject = "tests" if finding.step == "tests" else "code"
    status = f"accepted by {finding.accepted_by}" if finding.status == "accepted" else finding.status
    return f"Finding {finding.id} ({subject}, {finding.severity}, {status}): {finding.text}"
