"""The owner's operations on builds, available as `Expert.build`."""

import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, get_args

from scholiast.agent.events import Event
from scholiast.agent.factory import Agent
from scholiast.agent.permissions import ConsentCallback, PermissionGuard
from scholiast.agent.shell import Shell
from scholiast.agent.workspace import Workspace, ensure_default_workspace
from scholiast.build.artifacts import get_artifact_directory, render_artifacts, render_contract
from scholiast.build.document_updates import DocumentUpdate, apply_document_update, plan_document_updates
from scholiast.build.model_requests import BuildModelClient
from scholiast.build.repository import list_builds, save_build
from scholiast.build.reviews import format_finding, list_blocking_findings
from scholiast.build.state import Build, BuildRound, BuildStep, Observation, ProjectDocument
from scholiast.build.steps import OwnerActionRequiredError, StepRunner
from scholiast.build.worktree import Worktree, get_git_output
from scholiast.core.errors import MisuseError, NotFoundError, ScholiastError
from scholiast.core.identity import get_current_actor
from scholiast.core.redaction.redactor import Redactor
from scholiast.instructions.audit_log import is_undone
from scholiast.instructions.repository import InstructionRepository
from scholiast.instructions.revisions import Content
from scholiast.learning.reflection_queue import ReviewerFactory
from scholiast.models.messages import Notice

_STEPS: tuple[BuildStep, ...] = get_args(BuildStep)
_BRANCH_PREFIX = "scholiast/"
_MAX_NAME_WORDS = 5
_MAX_NAME_LENGTH = 40
_MAX_KNOWN_RISK_LENGTH = 300


class AgentProvider(Protocol):
    """The agent needs a chat model, so it is resolved only when an operation uses it."""

    @property
    def agent(self) -> Agent: ...


@dataclass(frozen=True)
class BuildService:
    """Starts, resumes and decides on builds. A `name` can be a prefix, and None selects the latest build."""

    expert_name: str
    instructions: InstructionRepository
    redact: Redactor
    services: AgentProvider
    open_reviewer: ReviewerFactory

    def start(self, feature: str, repository: str | Path = ".", test_command: str = "", live_check: str = "") -> Build:
        """Create a build of `feature`, on a new branch from the last commit of `repository`. `resume` runs it.

        `test_command` overrides the one in the contract. Without a `live_check` command, the owner checks manually.
        """
        if not feature.strip() or (test_command and "{junit}" not in test_command):
            raise MisuseError("Describe the change. A test command must write JUnit XML to {junit}.")
        _ = self.services.agent  # raises if no model is set, before a branch is created
        try:
            root, commit = get_git_output(repository, "rev-parse", "--show-toplevel", "HEAD").splitlines()
        except ScholiastError:
            raise ScholiastError("A build needs git, and a repository with at least one commit.") from None
        feature = self.redact(feature).strip()
        name = self._create_unique_name(feature, root)
        branch = _BRANCH_PREFIX + name
        get_git_output(root, "branch", branch, commit)
        worktree_path = ensure_default_workspace(self.expert_name) / "builds" / f"{name}-{secrets.token_hex(3)}"
        build = Build(
            name=name,
            feature=feature,
            repository=root,
            branch=branch,
            worktree=str(worktree_path),
            commit=commit,
            test_command=test_command,
            live_check=live_check,
        )
        save_build(self.instructions.database, build)
        return build

    def list(self) -> Sequence[Build]:
        """Return all builds, latest first. A delta is open again if its document update was undone."""
        builds = list_builds(self.instructions.database)
        with self.instructions.database.read() as connection:
            for build in builds:
                for delta in build.deltas:
                    if delta.entry and is_undone(connection, delta.entry):
                        delta.folded = ""
        return builds

    def show(self, name: str | None = None) -> Build:
        """Return the build `name`."""
        builds = self.list()
        if not builds:
            raise NotFoundError('There are no builds. In a git repository, try: scholiast build "FEATURE"')
        if not name:
            return builds[0]
        matches = [build for build in builds if build.name == name]
        if not matches:
            matches = [build for build in builds if build.name.startswith(name)]
        if len(matches) != 1:
            raise NotFoundError(f"{len(matches) or 'No'} builds are called {name}. `scholiast build` lists them.")
        return matches[0]

    def resume(
        self,
        name: str | None = None,
        consent: ConsentCallback | None = None,
        on_event: Callable[[Event], object] = lambda event: None,
    ) -> Build:
        """Run the build `name` until it is done, stops, or waits for the owner. A step continues from its draft."""
        with self._update_build(name) as build:
            if build.status == "done":
                return build
            build_round = build.current_round
            if build.step == "verify" and build_round.result == "stop":
                build.step = "build"
                build_round.result = ""
                build_round.confirmed_by = ""
            worktree = Worktree(build.repository, build.worktree, build.branch)
            has_unverified_commits = worktree.open() != build.commit
            if has_unverified_commits and build.step in ("verify", "observe"):
                build.step = "verify"
                build_round.result = ""

            agent = _grant_read_access(self.services.agent, worktree.list_package_paths())
            lifetime = "that checks this build, until the build ends or waits for you"
            guard = PermissionGuard(agent.settings.grants, consent, consent_lifetime=lifetime)
            shell = Shell(Workspace(worktree.path.resolve(), agent.home.path), guard, agent.tainted_files)
            model_client = BuildModelClient(agent, self.open_reviewer, build, consent, on_event)
            step_runner = StepRunner(agent, model_client, build, worktree, shell, on_event)
            with closing(shell.sandbox):
                build.status = "working"
                build.reason = ""
                while build.status == "working":
                    on_event(Notice(f"Step {_STEPS.index(build.step) + 1} of {len(_STEPS)}: {build.step}"))
                    self._run_current_step(step_runner)
            if build.status == "done":
                worktree.close()
            return build

    def get_contract(self, name: str | None = None) -> Content:
        """Return the specification, scenarios and contract of the build `name`, to pass to `approve`."""
        build = self.show(name)
        if not build.current_round.contract:
            raise ScholiastError(f"{build.name} has no contract yet. Run: scholiast build resume {build.name}")
        return render_contract(build)

    def approve(self, name: str | None, contract: Content) -> None:
        """Approve `contract`, which must still be the current contract of the build `name`."""
        with self._update_build(name) as build:
            if contract != render_contract(build):
                raise ScholiastError("The contract has changed since it was shown. Review it again.")
            change = self.instructions.create_change("contract", build.name, contract)
            self.instructions.approval.apply_changes("approve", [change])
            build.current_round.voided = 0

    def reopen(self, name: str | None, report: str) -> Build:
        """Return the build `name` to `specify`. `report` is an objection, or a defect once the tests exist."""
        report = self.redact(report).strip()
        if not report:
            raise MisuseError("The report is empty. Describe what is wrong.")
        with self._update_build(name) as build:
            if build.current_round.red:
                evidence = f"Reported by {get_current_actor().name}."
                build.add_delta(Observation(kind="defect", text=report, evidence=evidence))
            rounds_with_tests = [build_round for build_round in build.rounds if build_round.red]
            build.rounds = [*rounds_with_tests, BuildRound(report=report)]
            build.step = "specify" if build.grounding else "ground"
            build.status = "waiting"
            build.reason = "It is reopened."
            return build

    def confirm(self, name: str | None = None) -> None:
        """Record that the current actor has done the live check of the build `name` manually."""
        with self._update_build(name) as build:
            if build.step != "verify" or build.status != "waiting":
                raise ScholiastError(f"{build.name} is not waiting for a live check.")
            actor_name = get_current_actor().name
            build.current_round.confirmed_by = actor_name
            build.append_log(f"The live check: {actor_name} checked the change manually.")

    def accept_risk(self, name: str | None, person: str, reason: str = "") -> None:
        """Let the build `name` continue despite blocking findings or a failed verification.

        `person` and `reason` are recorded. Accepted tests must still fail for the expected reason.
        """
        person = person.strip()
        with self._update_build(name) as build:
            build_round = build.current_round
            findings = list_blocking_findings(build_round, "tests" if build.step == "tests" else "verify")
            is_stopped_by_review = build.step == "tests" and bool(findings)
            if not person or not (is_stopped_by_review or build_round.result == "stop"):
                raise ScholiastError(
                    "A named person can accept the risk of a build that Verify or a reviewer's finding has stopped."
                )
            statement = self.redact(f"{person} accepted the risk. {reason}").strip()
            build.append_log(statement)
            known_risk = " ".join(map(format_finding, findings)) if is_stopped_by_review else build_round.feedback
            text = f"{statement} Known: {known_risk[:_MAX_KNOWN_RISK_LENGTH]}"
            build.add_delta(Observation(kind="defect", text=text, evidence=statement))
            for finding in findings:
                finding.status = "accepted"
                finding.accepted_by = person
            if not is_stopped_by_review:
                build_round.result = "risk accepted"

    def plan_document_updates(
        self,
        name: str | None = None,
        delta_ids: Sequence[int] = (),
        target_document: ProjectDocument | None = None,
        approver: str = "",
    ) -> Sequence[DocumentUpdate]:
        """Plan appending `delta_ids`, or all open deltas, to the project documents. `fold` applies a plan."""
        return plan_document_updates(self.instructions, self.show(name), delta_ids, target_document, approver)

    def fold(self, update: DocumentUpdate) -> None:
        """Append the deltas of `update` to its document."""
        with self._lock_build(update.build):
            apply_document_update(self.instructions, update)

    def _create_unique_name(self, feature: str, repository: str) -> str:
        words = re.findall(r"[a-z0-9]+", feature.lower())[:_MAX_NAME_WORDS]
        name = "-".join(words)[:_MAX_NAME_LENGTH].strip("-") or "change"
        has_build = any(build.name == name for build in self.list())
        if has_build or get_git_output(repository, "branch", "--list", _BRANCH_PREFIX + name):
            return f"{name}-{secrets.token_hex(2)}"
        return name

    def _run_current_step(self, step_runner: StepRunner) -> None:
        """Run the step, advance the build or record why it cannot advance, and commit its artifacts."""
        build = step_runner.build
        worktree = step_runner.worktree
        step = build.step
        changed_paths = worktree.list_changed_paths()
        if not step_runner.has_draft():
            step_runner.remove_changes(changed_paths)
        committed_paths = None
        try:
            step_runner.run_step(step)
            if step == _STEPS[-1]:
                build.status = "done"
            else:
                build.step = _STEPS[_STEPS.index(step) + 1]
        except ScholiastError as error:
            build.status = "waiting" if isinstance(error, OwnerActionRequiredError) else "stopped"
            build.reason = self.redact(str(error))
            committed_paths = list(_render_artifacts_by_path(build))
            if not step_runner.has_draft():
                worktree.discard_changes()
        for path, text in _render_artifacts_by_path(build).items():
            worktree.write_file(path, text)
        build.commit = worktree.commit(f"{step.capitalize()}: {build.name}", committed_paths)
        save_build(self.instructions.database, build)

    @contextmanager
    def _update_build(self, name: str | None) -> Iterator[Build]:
        """Lock and load the build `name`, and save it if the block succeeds."""
        full_name = self.show(name).name
        with self._lock_build(full_name):
            build = self.show(full_name)
            yield build
            save_build(self.instructions.database, build)

    @contextmanager
    def _lock_build(self, name: str) -> Iterator[None]:
        with self.instructions.database.acquire_lock(f"build {name}") as is_acquired:
            if not is_acquired:
                raise ScholiastError(f"Another process is working on {name}. Wait for it to finish.")
            yield


def _render_artifacts_by_path(build: Build) -> dict[str, str]:
    directory = get_artifact_directory(build)
    return {f"{directory}/{file_name}": text for file_name, text in render_artifacts(build).items()}


def _grant_read_access(agent: Agent, paths: Sequence[str]) -> Agent:
    grants = replace(agent.settings.grants, read=(*agent.settings.grants.read, *paths))
    return replace(agent, settings=replace(agent.settings, grants=grants))
