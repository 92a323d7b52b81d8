"""Renders a build as the Markdown files that are committed with it.

An approval stores the exact text of the `FROZEN_ARTIFACTS`, so rewording them invalidates existing approvals.
"""

from collections.abc import Iterable

from scholiast.build.reviews import format_finding
from scholiast.build.state import Build, Contract, Scenarios, Specification
from scholiast.instructions.revisions import Content

ARTIFACTS_DIRECTORY = "changes"
DELTAS_ARTIFACT = "8-deltas.md"
_SPECIFICATION_ARTIFACT = "2-specification.md"
_SCENARIOS_ARTIFACT = "3-scenarios.md"
_CONTRACT_ARTIFACT = "4-contract.md"
FROZEN_ARTIFACTS = (_SPECIFICATION_ARTIFACT, _SCENARIOS_ARTIFACT, _CONTRACT_ARTIFACT)


def get_artifact_directory(build: Build) -> str:
    """Return the directory for the current round of `build`, relative to the repository."""
    directory = f"{ARTIFACTS_DIRECTORY}/{build.name}"
    if len(build.rounds) > 1:
        return f"{directory}/round-{len(build.rounds)}"
    return directory


def render_artifacts(build: Build) -> dict[str, str]:
    """Return the text of each artifact by file name, for the steps of `build` that have output."""
    build_round = build.current_round
    paragraphs: dict[str, list[str]] = {}
    if grounding := build.grounding:
        file_list = _format_list(grounding.files)
        paragraphs["1-ground.md"] = [f"# {build.feature}", grounding.summary, "## Files read", file_list]
    if build_round.specification:
        paragraphs[_SPECIFICATION_ARTIFACT] = _format_specification(build_round.specification, build_round.report)
    if build_round.scenarios:
        paragraphs[_SCENARIOS_ARTIFACT] = _format_scenarios(build_round.scenarios)
    if build_round.contract:
        paragraphs[_CONTRACT_ARTIFACT] = _format_contract(build_round.contract, build.live_check)

    test_lines = list(build_round.log.get("tests", ()))
    if build_round.tests:
        test_lines += [f"{item.scenario}: {item.test}" for item in build_round.tests.tests]
    if test_lines:
        paragraphs["5-tests.md"] = ["# Tests", _format_list(test_lines)]
    if build_lines := build_round.log.get("build"):
        paragraphs["6-build.md"] = ["# Build", _format_list(build_lines)]
    if verify_lines := build_round.log.get("verify"):
        paragraphs["7-verify.md"] = ["# Verify", _format_list(verify_lines)]
        if build_round.result:
            paragraphs["7-verify.md"].append(f"Result: {build_round.result}")
    for step, file_name in (("tests", "5-tests.md"), ("verify", "7-verify.md")):
        if finding_lines := [format_finding(finding) for finding in build_round.findings if finding.step == step]:
            paragraphs.setdefault(file_name, []).extend(["## Review findings", _format_list(finding_lines)])
    if build.deltas or build.status == "done":
        delta_lines = [
            f"{delta.id}. {delta.kind}, for {delta.belongs_in}: {delta.text}\nEvidence: {delta.evidence}"
            for delta in build.deltas
        ]
        paragraphs[DELTAS_ARTIFACT] = ["# Deltas", _format_list(delta_lines)]
    return {name: "\n\n".join(artifact_paragraphs) + "\n" for name, artifact_paragraphs in paragraphs.items()}


def render_contract(build: Build) -> Content:
    """Return the specification, scenarios and contract of `build`, which the owner approves together."""
    return Content({name: text for name, text in render_artifacts(build).items() if name in FROZEN_ARTIFACTS})


def _format_specification(specification: Specification, report: str) -> list[str]:
    assumptions = sorted(specification.assumptions, key=lambda assumption: assumption.certainty)
    paragraphs = ["# Specification"]
    if report:
        paragraphs.append(f"Reopened by this report: {report}")
    return [
        *paragraphs,
        _format_list(f"**{rule_id}** {rule}" for rule_id, rule in specification.get_rules().items()),
        "## Assumptions, least certain first",
        _format_list(f"{assumption.certainty}%: {assumption.text}" for assumption in assumptions),
    ]


def _format_scenarios(scenarios: Scenarios) -> list[str]:
    paragraphs = ["# Scenarios"]
    for scenario_id, scenario in scenarios.get_by_id().items():
        paragraphs.append(f"## {scenario_id}, for {scenario.rule}")
        paragraphs.append(f"- Given {scenario.given}\n- When {scenario.when}\n- Then {scenario.then}")
    return paragraphs


def _format_contract(contract: Contract, live_check: str) -> list[str]:
    return [
        "# Contract",
        "## Interfaces",
        _format_code_block(contract.interfaces),
        "## Files that may change",
        _format_list(contract.files),
        "## Test files",
        _format_list(contract.test_files),
        "## Test command",
        _format_code_block(contract.test_command),
        "## Live check",
        _format_code_block(live_check) if live_check else "The owner's, by hand.",
    ]


def _format_list(items: Iterable[str]) -> str:
    return "\n".join("- " + item.strip().replace("\n", "\n  ") for item in items) or "None."


def _format_code_block(text: str) -> str:
    return "\n".join(f"    {line}" for line in text.splitlines())
