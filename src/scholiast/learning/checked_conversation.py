"""A conversation that runs checks after each turn, and records the data that learning needs."""

import re
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from scholiast.agent.conversation import Conversation, ConversationDependencies
from scholiast.agent.events import Checked, Event, Result, Steered, ToolFinished
from scholiast.agent.outgoing_files import read_outgoing_file
from scholiast.agent.recording import Recording
from scholiast.agent.taint_remedies import describe_learning_block
from scholiast.conversations.runs import (
    ReflectionState,
    count_waiting_runs,
    find_latest_run_id,
    mark_run_failed,
    save_verdict,
    update_reflection_state,
)
from scholiast.core.cancellation import INTERRUPTIONS
from scholiast.core.errors import MisuseError, ScholiastError
from scholiast.core.formatting import format_count
from scholiast.core.settings.schema import Settings
from scholiast.instructions.memories import MEMORY_FILES
from scholiast.instructions.proposal_details import ReplayCase
from scholiast.instructions.proposals import list_proposals
from scholiast.instructions.repository import InstructionRepository
from scholiast.instructions.skills import SKILL_FILE
from scholiast.instructions.snapshot import PERSONA_FILE
from scholiast.learning.background_reflection import hold_turn_lock
from scholiast.learning.checks import Check, find_executed_files
from scholiast.learning.corrections import CorrectionLinker, has_correction_phrase
from scholiast.learning.instruction_usage import save_instruction_uses
from scholiast.learning.project_checks import load_pinned_checks, load_project_checks
from scholiast.learning.run_evidence import load_run_records
from scholiast.models.images import load_image_file
from scholiast.models.messages import ImagePart, Notice
from scholiast.store.schema.conversations import runs
from scholiast.store.schema.instructions import proposals
from scholiast.store.tainted_files import TaintedFiles
from scholiast.store.trust import FileTrustChecker

if TYPE_CHECKING:
    from scholiast.agent.checkpoints.service import CheckpointService
    from scholiast.learning.proposal_pipeline import ProposalPipeline
    from scholiast.learning.snapshots import WorkspaceSnapshot
    from scholiast.learning.undo import UndoneTurn

_REFLECTION_TOOL_CALL_COUNT = 5  # a turn with this many tool calls triggers a reflection
_MAX_SKIPPED_EXAMPLES = 5
_REMEMBER_REQUEST = re.compile(r"\b(from now on|next time|in future|remember|keep in mind)\b", re.IGNORECASE)


class CheckedConversationServices(Protocol):
    settings: Settings
    tainted_files: TaintedFiles

    @property
    def instructions(self) -> InstructionRepository: ...

    @property
    def checkpoints(self) -> CheckpointService: ...

    @property
    def proposal_pipeline(self) -> ProposalPipeline: ...


@dataclass(frozen=True)
class _Task:
    """The state that is captured when the owner's request starts. A retry reuses it."""

    prompt: str
    owner_checks: tuple[Check, ...] = ()
    project_checks: tuple[Check, ...] = ()  # these apply only to a turn that uses a tool, or that teaches
    snapshot: WorkspaceSnapshot | None = None
    has_images: bool = False  # a replay sends only text, so it could not reproduce such a task


class CheckedConversation(Conversation):
    """A conversation whose turns must pass `checks` and the project's approved checks."""

    def __init__(
        self,
        dependencies: ConversationDependencies,
        services: CheckedConversationServices,
        checks: Sequence[Check] = (),
    ) -> None:
        assert dependencies.shell
        super().__init__(dependencies)
        self.checks = list(checks)  # for subsequent turns
        self._shell = dependencies.shell
        self._services = services
        self._instructions = services.instructions
        self._task = _Task("")
        self._teaching_task = ""
        self._taught_run_id: int | None = None
        self._shown_notices: set[str] = set()
        if checkpointer := self._shell.checkpointer:
            checkpointer.get_run_id = lambda: dependencies.budget_tracker.run_id

    def send(
        self, prompt: str, piped: str = "", speaker: str = "", images: Sequence[ImagePart] = ()
    ) -> Generator[Event]:
        """Run a turn as `Conversation.send` does, and then its checks. A failed check fails the run."""
        if not speaker or self.transcript.origin == "job":  # a board task has checks, whoever wrote it
            self._task = self._capture_task(self._teaching_task or prompt)
        if images:
            self._task = replace(self._task, has_images=True)
            self.tools.recording = Recording()
        self.tools.notices += self._report_edited_files([PERSONA_FILE, *MEMORY_FILES.values()])
        prompt_triggers_reflection = _is_feedback(prompt, has_earlier_messages=bool(self.transcript.messages))
        previous_run_id = self.budget_tracker.run_id
        correctable_run_id = None if speaker else self.transcript.find_last_run_id()
        tool_calls: list[ToolFinished] = []
        try:
            with (
                hold_turn_lock(self._shell.workspace.home),
                closing(super().send(prompt, piped, speaker, images)) as events,
            ):
                for event in events:
                    if isinstance(event, ToolFinished):
                        tool_calls.append(event)
                    elif isinstance(event, Steered) and _is_feedback(event.text, has_earlier_messages=True):
                        prompt_triggers_reflection = True
                    if isinstance(event, Result):
                        result = event
                    else:
                        yield event
            try:
                result = yield from self._run_checks(result, has_used_tools=bool(tool_calls))
            except INTERRUPTIONS:
                self.mark_run_stopped()
                raise
        finally:
            if self.budget_tracker.run_id != previous_run_id:
                is_correction = self._link_correction(correctable_run_id)
                self._record_run(is_correction or prompt_triggers_reflection or _should_reflect_on_calls(tool_calls))
            changed_files, checkpoint_notices = self._finish_checkpoint()
        used_skill_paths = [
            f"skills/{name}/{SKILL_FILE}" for kind, name in self.prompt_context.used_revisions if kind == "skill"
        ]
        notices = [*self._report_edited_files(used_skill_paths), *self._filter_new_notices(checkpoint_notices)]
        yield from map(Notice, notices)
        yield replace(result, notices=(*result.notices, *notices), changed_files=changed_files)

    def load_image(self, path: str | PathLike[str]) -> ImagePart:
        """Read the image file at `path` for `send`. An untrusted file taints the conversation."""
        file = Path(path).expanduser().resolve()
        image = load_image_file(file)
        if FileTrustChecker(self._instructions.database, self._services.tainted_files).is_untrusted(file):
            self.permissions.add_taint([self._redact(str(file))])
        return image

    def read_outgoing_file(self, path: str, max_bytes: int) -> bytes:
        """Read the workspace file `path` for an attachment. Raise `ScholiastError` if it must not be sent."""
        return read_outgoing_file(self._shell, path, max_bytes, self._redact)

    def start_teaching(self, task: str, first_run_id: int | None = None) -> None:
        """Treat subsequent turns as attempts at `task`. A replay runs `task` without any hint that a prompt adds.

        `first_run_id` is the run of another conversation in which the owner asked for `task`.
        """
        self._teaching_task = task
        self._taught_run_id = first_run_id
        self.budget_tracker.shares_budget_across_runs = True

    def compact(self) -> Generator[Event, None, bool]:
        """Make a reflection due, and then compact the context."""
        self._schedule_reflection(is_due=True)
        return (yield from super().compact())

    def record_verdict(self, passed: bool, run_id: int | None = None) -> str:
        """Record the owner's manual verdict, `passed`, on the run `run_id`, by default this conversation's last.

        Return a sentence for the owner on what can be learned from the run.
        """
        if not run_id:
            with self._instructions.database.read() as connection:
                run_id = find_latest_run_id(connection, self.transcript.id)
        if run_id is None:
            raise ScholiastError("There is no work to judge yet.")
        self._services.proposal_pipeline.record_verdict(run_id, passed)
        with self._instructions.database.read() as connection:
            run = next(iter(load_run_records(connection, runs.c.id == run_id)), None)
        if run is None or not passed:
            return "Nothing will be learned from this run."
        if run.failure_reason:
            return f"Nothing will be learned from this run. {run.failure_reason}"
        if run.tainted_by:
            return f"Only your own words can become a proposal. {describe_learning_block(run.tainted_by)}"
        return "Any proposal from this run will be queued for review."

    def undo_turn(self) -> UndoneTurn:
        """Remove the last turn from the context, and revert its changes to files that have not changed since.

        Its messages stay stored, its taint stays, and its undecided proposals become unverified.
        """
        from scholiast.learning.undo import UndoneTurn

        last_run = self.transcript.find_last_run()
        if last_run is None:
            raise ScholiastError("This conversation has no turn to undo or retry.")
        run_id, user_messages = last_run
        files = self._services.checkpoints.revert_run(self.id, run_id)
        self.transcript.undo_run(run_id)
        self._current_request_id = self._find_last_request_id()
        memories = [memory for message in user_messages for memory in message.extra.get("memories", ())]
        self.prompt_context.new_memories = [*memories, *self.prompt_context.new_memories]
        self._services.proposal_pipeline.evaluate_run_proposals(run_id)
        return UndoneTurn.from_messages(user_messages, files)

    def _finish_checkpoint(self) -> tuple[tuple[str, ...], list[str]]:
        """Return the paths that the turn changed, and the notices for the owner."""
        checkpointer = self._shell.checkpointer
        if not (checkpointer and checkpointer.checkpoint_id):
            return (), []
        try:
            checkpointer.finish_turn()
        except ScholiastError as error:  # the checkpoint itself is already stored
            return (), [str(error)]
        changed_paths = tuple(map(self._redact, checkpointer.changed_paths))
        skipped_paths = checkpointer.skipped_paths
        if not skipped_paths:
            return changed_paths, []
        file_count = format_count(len(skipped_paths), "file")
        examples = ", ".join(skipped_paths[:_MAX_SKIPPED_EXAMPLES])
        return changed_paths, [f"Checkpoints cannot restore {file_count}, too large or unreadable: {examples}"]

    def _capture_task(self, prompt: str) -> _Task:
        workspace = self._shell.workspace.path
        if self.transcript.origin == "job":
            project_checks = load_pinned_checks(self._instructions, workspace, self.transcript.audit_head)
        else:
            project_checks, notices = load_project_checks(self._instructions, workspace)
            self.tools.notices += self._filter_new_notices(notices)
        if not self.checks and not project_checks:
            if self._teaching_task:
                raise MisuseError("Teaching needs a check, such as --check COMMAND or --expect PHRASE.")
            return _Task(prompt)
        from scholiast.learning.snapshots import WorkspaceSnapshot

        snapshot = WorkspaceSnapshot.capture(self._shell, self._services.tainted_files)
        return _Task(self._redact(prompt), tuple(self.checks), tuple(project_checks), snapshot)

    def _run_checks(self, result: Result, has_used_tools: bool) -> Generator[Event, None, Result]:
        """Yield the outcome of each check, store the verdict, and return `result` with the outcomes."""
        task = self._task
        checks = task.owner_checks
        if has_used_tools or self._teaching_task:
            checks += task.project_checks
        if result.status != "done" or not checks or not task.snapshot:
            return result
        changed_paths = task.snapshot.list_changed_files(self._shell)
        tampered_files = find_executed_files(checks, changed_paths, self._shell.workspace.path)
        outcomes = []
        for check in checks:
            outcome = check.run(self._latest_turn.text, self._shell)  # without the citation markers
            outcome = Checked(self._redact(outcome.check), outcome.passed, self._redact(outcome.detail))
            outcomes.append(outcome)
            yield outcome
        result = replace(result, checks=tuple(outcomes))
        if failed_checks := [outcome.check for outcome in outcomes if not outcome.passed]:
            result = replace(result, status="failed", reason=f"A check failed ({failed_checks[0]}).")
        self._save_check_results(result, checks, task.snapshot, tampered_files, bool(changed_paths))
        return result

    def _save_check_results(
        self,
        result: Result,
        checks: Sequence[Check],
        snapshot: WorkspaceSnapshot,
        tampered_files: list[str],
        has_changed_files: bool,
    ) -> None:
        from scholiast.learning.snapshots import save_snapshot

        run_id = self.budget_tracker.run_id
        assert run_id
        passed = result.status == "done"
        recording = self.tools.recording
        is_replayable = (
            passed and not self._task.has_images and recording.untrusted_origins.issuperset(result.tainted_by)
        )
        archive = snapshot.create_archive(self._redact, recording) if is_replayable else None
        with self._instructions.database.write() as connection:
            replay_case = ReplayCase(
                task=self._task.prompt,
                checks=[[check.kind, self._redact(check.value)] for check in checks],
                snapshot=save_snapshot(connection, archive) if archive else None,
            )
            check_results = {
                "task": self._task.prompt,
                "checks": [asdict(outcome) for outcome in result.checks],
                "tampered": tampered_files,
                "changed_files": has_changed_files,
                "case": replay_case,
            }
            save_verdict(connection, run_id, passed, check_results)
            if not passed:
                mark_run_failed(connection, run_id, result.reason)

    def _link_correction(self, previous_run_id: int | None) -> bool:
        """Link the current run to the request that it corrects, if any. Return whether a reflection is due for that."""
        run_id = self.budget_tracker.run_id
        assert run_id
        linker = CorrectionLinker(self._instructions.database, self._redact)
        if self._taught_run_id:
            linker.link_runs(run_id, self._taught_run_id)
            return False
        return previous_run_id is not None and linker.link_if_correction(run_id, previous_run_id)

    def _record_run(self, is_reflection_due: bool) -> None:
        run_id = self.budget_tracker.run_id
        assert run_id
        database = self._instructions.database
        self._schedule_reflection(is_reflection_due)
        if self.prompt_context.used_revisions:
            with database.write() as connection:
                save_instruction_uses(connection, run_id, self.prompt_context.used_revisions)
        with database.read() as connection:
            proposed_kinds = {proposal.kind for proposal in list_proposals(connection, proposals.c.run == run_id)}
            is_unverified = (proposals.c.conversation == self.id) & (proposals.c.state == "lead")
            has_unverified_proposal = bool(list_proposals(connection, is_unverified, latest=1))
        if proposed_kinds or has_unverified_proposal:
            self._services.proposal_pipeline.evaluate_run_proposals(run_id)
            # A memory from a tainted run stays unverified, but reflection can propose it from the owner's messages.
            self._schedule_reflection("memory" in proposed_kinds and bool(self.permissions.tainted_by))

    def _schedule_reflection(self, is_due: bool) -> None:
        """Mark this conversation's runs as due if `is_due`, and all waiting runs after `learning.every_turns`."""
        settings = self._services.settings.learning
        database = self._instructions.database
        new_state: ReflectionState | None = "due" if settings.reflect else None
        with database.read() as connection:
            has_reached_turn_limit = 0 < settings.every_turns <= count_waiting_runs(connection)
        if has_reached_turn_limit:
            with database.write() as connection:
                update_reflection_state(connection, new_state, old_state="waiting")
        elif self.transcript.id is not None and (is_due or not settings.reflect):
            with database.write() as connection:
                update_reflection_state(connection, new_state, old_state="waiting", conversation_id=self.transcript.id)

    def _report_edited_files(self, paths: Sequence[str]) -> list[str]:
        """Return a notice for each of `paths` in the working copy that was edited and not yet reported."""
        return self._filter_new_notices(
            f"{path} was edited on disk, and the approved text stays active. See: scholiast doctor"
            for path in self._instructions.working_copy.list_touched_paths(*paths)
        )

    def _filter_new_notices(self, notices: Iterable[str]) -> list[str]:
        """Return the `notices` that have not been shown in this conversation, and mark them as shown."""
        new_notices = [notice for notice in notices if notice not in self._shown_notices]
        self._shown_notices.update(new_notices)
        return new_notices


def _is_feedback(text: str, has_earlier_messages: bool) -> bool:
    """Return whether the owner's `text` is a correction or a request to remember something."""
    return bool((has_earlier_messages and has_correction_phrase(text)) or _REMEMBER_REQUEST.search(text))


def _should_reflect_on_calls(tool_calls: Sequence[ToolFinished]) -> bool:
    """Return whether a turn made many calls, or recovered from a failed one."""
    if len(tool_calls) >= _REFLECTION_TOOL_CALL_COUNT:
        return True
    return any(earlier.failed and not later.failed for earlier, later in pairwise(tool_calls))
