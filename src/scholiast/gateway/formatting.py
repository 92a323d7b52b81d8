"""Answers, results, consent requests and proposals as Markdown."""

from collections.abc import Iterator
from pathlib import PurePath

from scholiast.agent.events import Result
from scholiast.agent.permissions import ConsentRequest
from scholiast.conversations.citation_checks import VERDICT_LABELS, format_verdict_counts
from scholiast.core.formatting import format_position, truncate_text
from scholiast.gateway.markdown import escape_markdown, format_block_quote, format_code_block
from scholiast.knowledge.answers import Answer, Quote
from scholiast.knowledge.retrieval import SearchHit
from scholiast.learning.proposal_views import ProposalView
from scholiast.store.locations import is_url

_MAX_SENTENCE_LENGTH = 160
_CHECK_OUTCOMES = {True: "passed", False: "failed", None: "not run"}
_PREFORMATTED_KINDS = ("code", "table", "record")


def format_answer(answer: Answer) -> str:
    """Format an extractive `answer`."""
    remarks = dict.fromkeys(notice.remark for notice in answer.contests)
    label = "**Disputed.** " if answer.status == "disputed" else ""
    blocks = [label + escape_markdown(" ".join(remarks))]
    if not answer.citations:
        blocks.append(escape_markdown(answer.text))
    for citation in answer.citations:
        quote = f"{citation.columns}\n{citation.quote}" if citation.columns else citation.quote
        blocks.append(format_code_block(quote) if citation.kind in _PREFORMATTED_KINDS else format_block_quote(quote))
        blocks.append(escape_markdown(f"Source: {_format_location(citation)}"))
    if answer.citations:
        blocks += map(escape_markdown, answer.notes)
    if locations := dict.fromkeys(map(_format_location, answer.nearest)):
        blocks.append("Closest passages, which are not an answer:")
        blocks.append("\n".join(f"- {escape_markdown(location)}" for location in locations))
    blocks += (escape_markdown(f"Warning: {warning}") for warning in answer.degraded)
    return "\n\n".join(filter(None, blocks))


def format_result(result: Result, is_for_owner: bool) -> str:
    """Return the model's text with its status and checks. Notices and error details are only for the owner."""
    lines = []
    if result.status != "done":
        lines.append(f"The turn {result.status}. {result.reason if is_for_owner else ''}".strip())
    lines += (f"Check {_CHECK_OUTCOMES[check.passed]}: {check.check}" for check in result.checks)
    if result.citation_checks:
        lines.append(format_verdict_counts(result.citation_checks))
    for check in result.citation_checks:
        if check.verdict != "supported":
            sentence = truncate_text(check.sentence, _MAX_SENTENCE_LENGTH)
            lines.append(f'{VERDICT_LABELS[check.verdict].capitalize()}: "{sentence}" {check.reason}')
    if is_for_owner:
        lines += result.notices
    return "\n\n".join(filter(None, [result.text, escape_markdown("\n".join(lines))]))


def format_consent_request(request: ConsentRequest, offers_conversation: bool) -> str:
    explanation = request.reason
    if offers_conversation:
        explanation += f'\n"Allow for this conversation" also allows: {request.conversation_scope}'
    heading = f"**Consent needed:** {escape_markdown(request.action)}"
    return "\n\n".join([heading, format_code_block(request.detail), escape_markdown(explanation)])


def format_proposal(proposal: ProposalView, expert_name: str, stopped_jobs: list[str]) -> str:
    """Format `proposal` with its whole diff. `stopped_jobs` are the jobs that its approval could stop."""
    label = "PERMISSION CHANGE" if proposal.nature == "authority" else "Proposal"
    heading = f"**{label}** {escape_markdown(f'{proposal.id} for {expert_name}: {proposal.summary}')}"
    lines = [*_describe_risks(proposal), *_describe_validation(proposal)]
    if stopped_jobs:
        lines.append(f"It can stop these jobs until they are upgraded: {', '.join(stopped_jobs)}")
    details = "\n".join(f"- {escape_markdown(' '.join(line.split()))}" for line in lines)
    return "\n\n".join([heading, format_code_block(proposal.diff), details])


def _describe_risks(proposal: ProposalView) -> Iterator[str]:
    if proposal.state != "pending":
        yield f"State: {'unverified' if proposal.state == 'lead' else proposal.state}. {proposal.reason}"
    for change in proposal.permission_changes:
        yield f'{change.label}: {change.reason} Old rule: "{change.old}" New rule: "{change.new}"'
    for finding in proposal.list_other_findings():
        quote = f' "{finding.quote}"' if finding.quote else ""
        yield f"Finding, {finding.level}: {finding.reason}{quote}"
    for memory in proposal.contradicts:
        yield f'Contradicts {memory.memory}, which approval leaves as it is: "{memory.text}"'
    if proposal.conflict:
        yield f"Conflict: the {proposal.kind} has changed since this was proposed, so it cannot be applied."


def _describe_validation(proposal: ProposalView) -> Iterator[str]:
    if proposal.rationale:
        yield f"Why: {proposal.rationale}"
    for evidence in proposal.evidence:
        yield f'Evidence, {evidence.source}: "{evidence.quote}"'
    for check in proposal.checks:
        yield f"Check {_CHECK_OUTCOMES[check.passed]}: {check.check}"
    if proposal.tampered:
        yield f"The run changed what a check executes: {', '.join(proposal.tampered)}"
    for replay in proposal.replay:
        outcome = replay.note or f"before: {_CHECK_OUTCOMES[replay.before]}; after: {_CHECK_OUTCOMES[replay.after]}."
        yield f'Replay of "{truncate_text(replay.task, _MAX_SENTENCE_LENGTH)}": {outcome}'
    if review := proposal.opinion:
        yield f"Model review, {review.verdict}: {review.reason}"
    elif proposal.conversation and proposal.state == "pending":
        yield "Model review: not done yet"
    yield f"Author: {proposal.author_name}"


def _format_location(passage: Quote | SearchHit) -> str:
    """A file's directory is omitted, because it describes the owner's machine."""
    source = passage.source if is_url(passage.source) else PurePath(passage.source).name
    position = format_position(passage.page, passage.locator, passage.is_ocr)
    trust_label = "" if passage.trust == "trusted" else "untrusted"
    return ", ".join(filter(None, [source, position, passage.heading, trust_label]))
