"""Validates the output of each build step. Each public function yields error messages for the agent."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import get_args

from scholiast.agent.workspace import Workspace
from scholiast.build.artifacts import ARTIFACTS_DIRECTORY
from scholiast.build.state import (
    BuildRound,
    Contract,
    Grounding,
    ProjectDocument,
    Scenarios,
    ScenarioTests,
    Specification,
)
from scholiast.build.test_runner import (
    MESSAGE_EXCERPT_LENGTH,
    CaseResult,
    check_expected_failure,
    find_cases,
    has_assertion,
)
from scholiast.learning.checks import is_test_runner_file

_MAX_FAILURE_MESSAGE_LENGTH = 400
_MAX_LISTED_CASES = 10


def validate_grounding(grounding: Grounding, workspace: Workspace) -> Iterator[str]:
    """Require that each file in `grounding` exists in `workspace`."""
    for path in grounding.files:
        if not workspace.resolve_readable_path(path).exists():
            yield f"{path} does not exist."


def validate_scenarios(scenarios: Scenarios, specification: Specification) -> Iterator[str]:
    """Require that `scenarios` cover exactly the rules of `specification`."""
    rules = specification.get_rules()
    covered_rule_ids = {scenario.rule for scenario in scenarios.scenarios}
    for rule_id in rules:
        if rule_id not in covered_rule_ids:
            yield f"{rule_id} has no scenario."
    for rule_id in covered_rule_ids - rules.keys():
        yield f"There is no rule {rule_id}."


def validate_contract(contract: Contract) -> Iterator[str]:
    """Require that `contract` names only files that may change, and a test command that writes a report."""
    for path in (*contract.files, *contract.test_files):
        if path.startswith("/") or ".." in PurePosixPath(path).parts or not path.strip():
            yield f"{path!r} is not a path inside the repository."
    for path in contract.files:
        if _is_frozen(path, contract):
            yield f"{path} is frozen during a build."
    for path in contract.test_files:
        if _is_workflow_file(path):
            yield f"{path} cannot hold tests."
    if "{junit}" not in contract.test_command:
        yield "The test command must write JUnit XML to {junit}."


def validate_tests(
    tests: ScenarioTests,
    build_round: BuildRound,
    changed_paths: Sequence[str],
    test_sources: Mapping[str, str],
    cases: Sequence[CaseResult],
) -> Iterator[str]:
    """Require a separate test for each scenario, which has an assertion and fails because the behaviour is missing."""
    assert build_round.contract
    assert build_round.scenarios
    for path in changed_paths:
        if path not in build_round.contract.test_files:
            yield f"{path} is not a test file of the contract."
    test_names = {item.scenario: item.test for item in tests.tests}
    for scenario_id in build_round.scenarios.get_by_id():
        test_name = test_names.get(scenario_id, "")
        if not test_name or list(test_names.values()).count(test_name) > 1:
            yield f"{scenario_id} needs a test of its own."
        elif error := _check_new_test(test_name, build_round, test_sources, cases):
            yield error
    yield from _find_regressions(build_round, cases)


def validate_changed_paths(changed_paths: Sequence[str], contract: Contract) -> Iterator[str]:
    """Require that an implementation attempt changed only the source files of `contract`."""
    for path in changed_paths:
        if _is_frozen(path, contract):
            yield f"It changed {path}, which is frozen."
        elif not any(fnmatchcase(path, scope) or path.startswith(scope.rstrip("/") + "/") for scope in contract.files):
            yield f"It changed {path}, which is outside the contract."


def validate_test_results(build_round: BuildRound, cases: Sequence[CaseResult]) -> Iterator[str]:
    """Require that the scenarios' tests ran, and that only tests that failed before `build_round` fail."""
    assert build_round.tests
    for item in build_round.tests.tests:
        test_cases = find_cases(cases, item.test)
        if not test_cases:
            yield f"{item.test}: it did not run"
        for case in test_cases:
            if case.outcome == "skipped" or (case.is_failed and case.name in build_round.failing):
                yield f"{case.name}: {case.outcome}: {case.message[:_MAX_FAILURE_MESSAGE_LENGTH]}"
    new_failures = Counter(case.name for case in cases if case.is_failed) - Counter(build_round.failing)
    for case in cases:
        if case.is_failed and case.name in new_failures:
            yield f"{case.name}: {case.outcome}: {case.message[:_MAX_FAILURE_MESSAGE_LENGTH]}"
    yield from _find_regressions(build_round, cases)


def _check_new_test(
    test_name: str, build_round: BuildRound, test_sources: Mapping[str, str], cases: Sequence[CaseResult]
) -> str:
    """Return the first error for `test_name`, or "" if it is valid."""
    assert build_round.contract
    test_cases = find_cases(cases, test_name)
    if not test_cases:
        errors = [f"{case.name}: {case.message[:MESSAGE_EXCERPT_LENGTH]}" for case in cases if case.outcome == "error"]
        if errors:
            return f"{test_name} is not in the report. The harness is broken: {' '.join(errors)}"
        known_names = {*build_round.passing, *build_round.failing}
        new_cases = [case for case in cases if case.name not in known_names][:_MAX_LISTED_CASES]
        listing = "; ".join(f"{case.name} ({case.message[:MESSAGE_EXCERPT_LENGTH]})" for case in new_cases)
        return f"{test_name} is not in the report. Does its file load? The new cases are: {listing or 'none'}."
    for case in test_cases:
        if error := check_expected_failure(case, build_round.contract.interfaces):
            return f"{test_name}: {error}."
    if not has_assertion(test_name, test_sources):
        return f"{test_name}: it asserts nothing."
    return ""


def _find_regressions(build_round: BuildRound, cases: Sequence[CaseResult]) -> Iterator[str]:
    """Names are counted, because `node --test` gives the same name to tests in different files."""
    passed_counts = Counter(case.name for case in cases if case.outcome == "passed")
    for name in Counter(build_round.passing) - passed_counts:
        yield f"{name} passed before, and does not now."


def _is_frozen(path: str, contract: Contract) -> bool:
    return path in contract.test_files or is_test_runner_file(path) or _is_workflow_file(path)


def _is_workflow_file(path: str) -> bool:
    """Return whether `path` is a project document or an artifact. The agent may change neither."""
    return path in get_args(ProjectDocument) or path.startswith(f"{ARTIFACTS_DIRECTORY}/")
