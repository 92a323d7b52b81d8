"""The eight steps of a build. The agent does the work of each, and code decides whether it is complete."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from scholiast.agent.events import Event
from scholiast.agent.factory import Agent
from scholiast.agent.shell import Shell
from scholiast.build.artifacts import ARTIFACTS_DIRECTORY, render_contract
from scholiast.build.model_requests import BuildModelClient, create_submit_tool
from scholiast.build.repository import save_build
from scholiast.build.reviews import format_finding, list_blocking_findings, record_review
from scholiast.build.state import (
    Build,
    BuildStep,
    Contract,
    Grounding,
    ReviewedStep,
    Scenarios,
    ScenarioTests,
    Specification,
)
from scholiast.build.step_validation import (
    validate_changed_paths,
    validate_contract,
    validate_grounding,
    validate_scenarios,
    validate_test_results,
    validate_tests,
)
from scholiast.build.test_runner import COMMAND_CASE_NAME, run_test_suite
from scholiast.build.worktree import Worktree
from scholiast.core.errors import ScholiastError
from scholiast.core.formatting import format_count
from scholiast.learning.checks import Check
from scholiast.models.budget import BudgetError
from scholiast.models.messages import ModelError, Notice
from scholiast.models.structured import StructuredOutput

_MAX_DISCARDED_ATTEMPTS = 3
_MAX_FAILED_ATTEMPTS = 3
_MAX_FEEDBACK_ERRORS = 10
_MAX_SUMMARY_ERRORS = 5


class OwnerActionRequiredError(ScholiastError):
    """The build cannot continue until the owner approves or confirms something."""


@dataclass(frozen=True)
class StepRunner:
    """Runs the steps of `build` in `worktree`. `shell` runs the test suite and the live check."""

    agent: Agent
    model_client: BuildModelClient
    build: Build
    worktree: Worktree
    shell: Shell
    on_event: Callable[[Event], object]

    def run_step(self, step: BuildStep) -> None:
        """Return once `step` is complete, or raise `ScholiastError` if the build must stop or wait."""
        handlers: dict[BuildStep, Callable[[], None]] = {
            "ground": self._read_existing_code,
            "specify": self._write_specification,
            "scenarios": self._write_scenarios,
            "contract": self._write_contract,
            "tests": self._write_tests,
            "build": self._implement_change,
            "verify": self._verify_change,
            "observe": self._record_observations,
        }
        handlers[step]()

    def has_draft(self) -> bool:
        """Return whether the current step continues from the uncommitted changes in the worktree."""
        return self.build.step == "build" or (self.build.step == "tests" and self.build.current_round.has_baseline)

    def remove_changes(self, paths: Sequence[str]) -> None:
        """Revert `paths`. They may be the owner's edits, so they are backed up first."""
        if paths:
            ref = self.worktree.back_up_changes()
            self.worktree.revert_paths(paths)
            self._log_message(
                f"Uncommitted changes to {format_count(len(paths), 'file')} are not part of the step "
                f"{self.build.step}, and were moved to a backup: git show {ref}"
            )

    def _read_existing_code(self) -> None:
        self.build.grounding = self._request_output(
            Grounding, lambda grounding: validate_grounding(grounding, self.shell.workspace)
        )

    def _write_specification(self) -> None:
        self.build.current_round.specification = self._request_output(Specification, lambda specification: ())

    def _write_scenarios(self) -> None:
        specification = self.build.current_round.specification
        assert specification
        self.build.current_round.scenarios = self._request_output(
            Scenarios, lambda scenarios: validate_scenarios(scenarios, specification)
        )

    def _write_contract(self) -> None:
        def validate_submission(contract: Contract) -> Iterable[str]:
            if self.build.test_command:
                contract.test_command = self.build.test_command
            return validate_contract(contract)

        if not self.build.current_round.contract:
            self.build.current_round.contract = self._request_output(Contract, validate_submission)
        self._get_approved_contract()

    def _write_tests(self) -> None:
        build_round = self.build.current_round
        contract = self._get_approved_contract()
        if not build_round.has_baseline:
            self._record_baseline(contract)
        tests = build_round.draft_tests
        errors = self._validate_new_tests(tests, contract, is_resumed=True) if tests else []
        if errors or not tests:
            tests = self._request_output(
                ScenarioTests,
                lambda submission: self._validate_new_tests(submission, contract),
                keep_file_changes=True,
                previous_errors=errors,
            )
        build_round.tests = tests
        build_round.draft_tests = None
        self.build.append_log("Each test fails for the expected reason.")
        build_round.red = self.worktree.commit(f"Add failing tests: {self.build.name}")

    def _record_baseline(self, contract: Contract) -> None:
        build_round = self.build.current_round
        cases = run_test_suite(self.shell, contract.test_command)
        build_round.passing = [case.name for case in cases if case.outcome == "passed"]
        build_round.failing = [case.name for case in cases if case.is_failed]
        self.worktree.discard_changes()
        build_round.has_baseline = True
        save_build(self.agent.database, self.build)

    def _validate_new_tests(self, tests: ScenarioTests, contract: Contract, is_resumed: bool = False) -> list[str]:
        """With `is_resumed`, sources that are unchanged since their last review are not reviewed again."""
        build_round = self.build.current_round
        build_round.draft_tests = tests
        save_build(self.agent.database, self.build)
        changed_paths = self.worktree.list_changed_paths()  # also deletes ignored files, which could affect the run
        snapshot = self.worktree.create_snapshot()
        try:
            test_sources = self._read_test_sources(contract)
            cases = run_test_suite(self.shell, contract.test_command)
            errors = list(validate_tests(tests, build_round, changed_paths, test_sources, cases))
        except (ScholiastError, SyntaxError) as error:  # SyntaxError: a Python test file does not parse
            errors = [str(error)]
        self.worktree.restore_snapshot(snapshot)  # removes the files that the run wrote
        if errors:
            return errors
        code = "\n\n".join(f"{relative_path}:\n{source}" for relative_path, source in test_sources.items())
        code_hash = hashlib.sha256(code.encode()).hexdigest()
        if not is_resumed or code_hash != build_round.reviewed_tests_hash:
            self._request_review("tests", "read_tests", code)
            build_round.reviewed_tests_hash = code_hash
        return [format_finding(finding) for finding in list_blocking_findings(build_round, "tests")]

    def _read_test_sources(self, contract: Contract) -> dict[str, str]:
        test_sources = {}
        for relative_path in contract.test_files:
            path = self.shell.workspace.resolve_readable_path(relative_path)
            if path.is_file():
                test_sources[relative_path] = path.read_text("utf-8", "replace")
        return test_sources

    def _request_review(self, step: ReviewedStep, prompt_name: str, code: str) -> None:
        build_round = self.build.current_round
        record_review(build_round, step, self.model_client.request_review(prompt_name, code), self.agent.redact)
        open_count = sum(finding.step == step and finding.status == "open" for finding in build_round.findings)
        if not open_count:
            self._log_message(f"An independent reviewer found no {'gap' if step == 'tests' else 'defect'}.")
            return
        blocking_count = len(list_blocking_findings(build_round, step))
        self._log_message(
            f"An independent reviewer has {format_count(open_count, 'open finding')}, {blocking_count} blocking."
        )

    def _implement_change(self) -> None:
        build_round = self.build.current_round
        contract = self._get_approved_contract()
        changed_paths = self.worktree.list_changed_paths()
        self.remove_changes([path for path in changed_paths if any(validate_changed_paths([path], contract))])
        failed_attempt_count = 0
        while build_round.voided < _MAX_DISCARDED_ATTEMPTS:
            snapshot = self.worktree.create_snapshot()
            reply = self.model_client.run_agent(build_round.feedback)
            # The paths are checked again after the tests, because the code under test can change files too.
            if self._discard_if_out_of_scope(contract, snapshot):
                continue
            test_failures = self._find_test_failures()
            if self._discard_if_out_of_scope(contract, snapshot):
                continue
            if not test_failures:
                self._log_message(f"{self._describe_passing_run()}, and no frozen file has changed.")
                return
            failed_attempt_count += 1
            build_round.feedback = "The test suite fails:\n" + "\n".join(test_failures[:_MAX_FEEDBACK_ERRORS])
            self._log_message(build_round.feedback)
            if failed_attempt_count == _MAX_FAILED_ATTEMPTS:
                raise ScholiastError(
                    f"The test suite still fails after {_MAX_FAILED_ATTEMPTS} attempts. The agent says: {reply}"
                )
        raise ScholiastError(
            f"{_MAX_DISCARDED_ATTEMPTS} attempts were discarded. "
            f"To continue, approve the contract again: scholiast build approve {self.build.name}"
        )

    def _discard_if_out_of_scope(self, contract: Contract, snapshot: str) -> bool:
        """Restore `snapshot` if the attempt changed a file that `contract` does not allow. Return whether it did."""
        errors = list(validate_changed_paths(self.worktree.list_changed_paths(), contract))
        if not errors:
            return False
        summary = " ".join(errors[:_MAX_SUMMARY_ERRORS])
        build_round = self.build.current_round
        build_round.voided += 1
        build_round.feedback = f"Your last attempt was discarded. {summary}"
        self._log_message(f"Attempt discarded ({build_round.voided} of {_MAX_DISCARDED_ATTEMPTS}). {summary}")
        self.worktree.restore_snapshot(snapshot)
        return True

    def _verify_change(self) -> None:
        build = self.build
        build_round = build.current_round
        self._get_approved_contract()
        if build_round.result == "risk accepted":
            return
        errors = self._find_test_failures()
        if not errors and COMMAND_CASE_NAME in build_round.still_failing:
            errors = ["The test command fails, as it did before the build, and its report does not show why."]
        if errors:
            self._log_message(f"The test suite fails: {' '.join(errors[:_MAX_SUMMARY_ERRORS])}")
        else:
            self._log_message(f"{self._describe_passing_run()}.")
        if build.live_check:
            errors += self._run_live_check()
        elif not errors and not build_round.confirmed_by:
            raise OwnerActionRequiredError(
                f"Check the change manually, in {build.worktree}. Then: scholiast build confirm {build.name}"
            )
        self.worktree.discard_changes()
        if not errors:
            errors = self._review_implementation()
        build_round.feedback = "\n".join(errors)
        if errors:
            build_round.result = "stop"
            raise ScholiastError("\n".join(errors[:_MAX_SUMMARY_ERRORS]))
        has_accepted_finding = any(finding.status == "accepted" for finding in build_round.findings)
        build_round.result = "risk accepted" if has_accepted_finding else "pass"

    def _describe_passing_run(self) -> str:
        if still_failing := self.build.current_round.still_failing:
            failure_count = format_count(len(still_failing), "failure")
            return f"The new tests pass, but the suite still has {failure_count} from before the build"
        return "The test suite passes"

    def _run_live_check(self) -> list[str]:
        result = Check("command", self.build.live_check).run("", self.shell)
        if result.passed:
            self._log_message(f"The live check `{self.build.live_check}` passed.")
            return []
        error = f"The live check failed: {self.agent.redact(result.detail)}"
        self._log_message(error)
        return [error]

    def _review_implementation(self) -> list[str]:
        diff = self.worktree.get_diff(f"{self.build.current_round.red}^", ARTIFACTS_DIRECTORY)
        self._request_review("verify", "refute", diff)
        return [format_finding(finding) for finding in list_blocking_findings(self.build.current_round, "verify")]

    def _record_observations(self) -> None:
        for observation in self.model_client.extract_observations():
            self.build.add_delta(observation)

    def _get_approved_contract(self) -> Contract:
        """Raise `OwnerActionRequiredError` unless the owner has approved the contract exactly as it is now."""
        contract = self.build.current_round.contract
        approved = self.agent.instructions.get_instruction("contract", self.build.name)
        if not contract or not approved or approved.content != render_contract(self.build):
            raise OwnerActionRequiredError(
                f"The contract needs your approval: scholiast build approve {self.build.name}"
            )
        return contract

    def _find_test_failures(self) -> list[str]:
        try:
            cases = run_test_suite(self.shell, self._get_approved_contract().test_command)
        except ScholiastError as error:
            return [str(error)]
        build_round = self.build.current_round
        known_failures = set(build_round.failing)
        build_round.still_failing = [case.name for case in cases if case.is_failed and case.name in known_failures]
        return list(validate_test_results(build_round, cases))

    def _request_output[T: StructuredOutput](
        self,
        output_type: type[T],
        validate_output: Callable[[T], Iterable[str]],
        keep_file_changes: bool = False,
        previous_errors: Sequence[str] = (),
    ) -> T:
        """Run the agent until `validate_output` returns no error for its last submission."""
        submissions: list[T] = []
        submit_tool = create_submit_tool(output_type, submissions.append)
        feedback = _format_feedback(previous_errors) if previous_errors else ""
        for _ in range(_MAX_FAILED_ATTEMPTS):
            self.model_client.run_agent(feedback, submit_tool)
            if not keep_file_changes:
                self.worktree.discard_changes()
            try:
                errors = list(validate_output(submissions[-1])) if submissions else ["You did not call submit."]
            except ModelError, BudgetError:  # the review failed, which another attempt by the agent cannot fix
                raise
            except ScholiastError as error:
                errors = [str(error)]
            if not errors:
                return submissions[-1]
            feedback = _format_feedback(errors)
            self._log_message(feedback)
        raise ScholiastError(f"The step's output was rejected {_MAX_FAILED_ATTEMPTS} times. {feedback}")

    def _log_message(self, message: str) -> None:
        message = self.agent.redact(message)
        self.build.append_log(message)
        save_build(self.agent.database, self.build)
        self.on_event(Notice(message))


def _format_feedback(errors: Sequence[str]) -> str:
    return f"Validation failed: {' '.join(errors[:_MAX_FEEDBACK_ERRORS])}"
