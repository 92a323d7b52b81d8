"""Explicit teaching: proposals from a task with checks, or from the owner's note."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Literal, Protocol

from scholiast.agent.events import Checked, Event, Result
from scholiast.agent.permissions import ConsentCallback
from scholiast.agent.taint_remedies import describe_learning_block
from scholiast.core.errors import MisuseError, ScholiastError
from scholiast.core.redaction.redactor import Redactor
from scholiast.instructions.authors import OWNER
from scholiast.instructions.proposal_details import Evidence, ProposalDetails
from scholiast.instructions.proposals import Proposal
from scholiast.instructions.repository import InstructionRepository
from scholiast.instructions.revisions import Change
from scholiast.instructions.skills import (
    SKILL_FILE,
    create_skill_content,
    derive_skill_name,
    normalize_skill_name,
    parse_front_matter,
)
from scholiast.learning.checked_conversation import CheckedConversation
from scholiast.learning.checks import Check
from scholiast.learning.proposal_pipeline import MemoryDraft, ProposalPipeline, can_owner_confirm
from scholiast.learning.proposal_views import ProposalView, create_proposal_view
from scholiast.learning.reflection_queue import ReflectionQueue, ReflectionReport
from scholiast.learning.run_evidence import MAX_QUOTE_LENGTH, RunRecord, load_run_records
from scholiast.learning.skill_edits import SkillEdit
from scholiast.models.messages import Notice, Usage
from scholiast.store.schema.conversations import runs

_MAX_MEMORY_NOTE_LENGTH = 300  # a longer note becomes a skill


@dataclass(frozen=True)
class TeachingResult:
    status: Literal["proposed", "nothing", "failed"]  # "nothing": the task passed, but no proposal is pending
    reason: str
    lessons: tuple[ProposalView, ...] = ()  # the resulting proposals, in any state
    attempts: int = 0
    checks: tuple[Checked, ...] = ()
    usage: Usage = field(default_factory=Usage)


class TeachingServices(Protocol):
    """These need a chat model, so they are resolved only when an operation uses them."""

    @property
    def reflection_queue(self) -> ReflectionQueue: ...

    @property
    def open_conversation(self) -> Callable[..., CheckedConversation]: ...


@dataclass(frozen=True)
class TeachingService:
    """The operations of `scholiast teach`."""

    instructions: InstructionRepository
    pipeline: ProposalPipeline
    redact: Redactor
    services: TeachingServices

    def learn_from_task(
        self,
        task: str = "",
        checks: Sequence[Check] = (),
        note: str = "",
        proposal_id: str | None = None,
        attempts: int = 3,
        workspace: str | Path = ".",
        consent: ConsentCallback | None = None,
        on_event: Callable[[Event], object] = lambda event: None,
    ) -> TeachingResult:
        """Run `task` in `workspace` until it passes `checks`, at most `attempts` times, and then reflect on it.

        `task` defaults to that of the unverified proposal `proposal_id`, and `note` is a hint for the model. All
        attempts share the budget of one run. `consent` answers permission requests, and `on_event` receives each event.
        """
        original_run = None
        if not task and proposal_id:
            proposal = self._find_unverified_proposal(proposal_id)
            original_run = self._load_run(proposal)
            task = original_run.task if original_run else proposal.details.task
        if not task.strip() or attempts < 1:
            raise MisuseError("Give a task, and at least one attempt at it.")
        with self.services.open_conversation(workspace, consent=consent, checks=checks, origin="teach") as conversation:
            corrections: Sequence[Evidence] = ()
            if original_run and not original_run.tainted_by:
                conversation.start_teaching(task, original_run.first_run_id)
                corrections = original_run.corrections
            else:
                conversation.start_teaching(task)
            run_ids, result = _run_attempts(conversation, task, note, corrections, attempts, on_event)
        if result.status != "done":
            outcome = TeachingResult("failed", result.reason)
        elif result.tainted_by:
            outcome = TeachingResult(
                "failed", f"It passed, but learning is blocked. {describe_learning_block(result.tainted_by)}"
            )
        else:
            on_event(Notice("It passed. Writing the proposal, and replaying it."))
            report = self.services.reflection_queue.process_pending_runs(teaching_run_ids=run_ids)
            outcome = _create_result([view for view in report.lessons if view.conversation == conversation.id], report)
        return replace(outcome, attempts=len(run_ids), checks=result.checks, usage=conversation.usage)

    def learn_from_note(self, note: str, skill: str | None = None, proposal_id: str | None = None) -> TeachingResult:
        """Propose the owner's `note`, which needs no check and no model.

        One short line becomes a memory, unless `skill` names a skill to create or extend. The note supersedes the
        unverified proposal `proposal_id`.
        """
        superseded = self._find_unverified_proposal(proposal_id) if proposal_id else None
        note = self.redact(note).strip()
        if not note:
            raise MisuseError("The note is empty.")
        if not skill:
            skill = superseded.name if superseded and superseded.kind == "skill" else None
        if skill is None and len(note) <= _MAX_MEMORY_NOTE_LENGTH and "\n" not in note:
            change = self.pipeline.create_memory_change(MemoryDraft(note, "work"), date.today())
        else:
            change = self._create_skill_change(note, skill)
        evidence = Evidence(note[:MAX_QUOTE_LENGTH], OWNER, None, None, time.time())
        proposal = self.pipeline.create_unverified_proposal(change, OWNER, None, ProposalDetails(evidence=(evidence,)))
        proposal = self.pipeline.enqueue_verified_proposal(proposal)
        if superseded:
            reason = f"The owner rewrote it as {proposal.id}."
            details = replace(superseded.details, evidence=())
            self.instructions.transition_proposal(superseded, "merged", reason=reason, details=details)
        return _create_result([create_proposal_view(self.instructions, proposal)], ReflectionReport())

    def verify_proposal(self, proposal_id: str) -> TeachingResult:
        """Record the owner's manual verdict that the run of the unverified proposal `proposal_id` was correct."""
        proposal = self._find_unverified_proposal(proposal_id)
        with self.instructions.database.read() as connection:
            is_confirmable = can_owner_confirm(connection, proposal)
        if proposal.run is None or is_confirmable:  # the verdict is on the proposal: it has no run that could pass
            proposal = self.pipeline.enqueue_verified_proposal(proposal)
            report = ReflectionReport()
        else:
            self.pipeline.record_verdict(proposal.run, passed=True)
            report = self.services.reflection_queue.process_pending_runs()
            proposal = self.instructions.find_proposal(proposal.id)
        return _create_result([create_proposal_view(self.instructions, proposal)], report)

    def _create_skill_change(self, note: str, skill_name: str | None) -> Change:
        fields, body = parse_front_matter(note)
        title = next(filter(None, (line.strip("# ") for line in body.splitlines())), "note")
        requested_name = skill_name or str(fields.get("name") or "")
        name = normalize_skill_name(requested_name) if requested_name else derive_skill_name(title)
        if active_skill := self.instructions.get_instruction("skill", name):
            content = SkillEdit("append", name, SKILL_FILE, body).apply_to(active_skill.content)
            return Change("skill", name, active_skill.revision, content)
        text = create_skill_content(name, str(fields.get("description") or title), body).text
        return Change("skill", name, None, SkillEdit("create", name, SKILL_FILE, text).apply_to(None))

    def _load_run(self, proposal: Proposal) -> RunRecord | None:
        with self.instructions.database.read() as connection:
            return next(iter(load_run_records(connection, runs.c.id == proposal.run)), None)

    def _find_unverified_proposal(self, id: str) -> Proposal:
        proposal = self.instructions.find_proposal(id)
        if proposal.state not in ("lead", "blocked"):
            raise ScholiastError(f"{proposal.id} is not an unverified proposal: its state is {proposal.state}.")
        return proposal


def _run_attempts(
    conversation: CheckedConversation,
    task: str,
    note: str,
    corrections: Sequence[Evidence],
    max_attempts: int,
    on_event: Callable[[Event], object],
) -> tuple[list[int], Result]:
    """Retry `task`, with the owner's `corrections`, while a check fails. Return each run's id and the last result."""
    run_ids = []
    prompt = f"{task}\n\n{note}".strip()
    speaker = ""
    while True:
        with closing(conversation.send(prompt, speaker=speaker)) as events:
            for event in events:
                on_event(event)
        result = event
        assert isinstance(result, Result)
        assert conversation.budget_tracker.run_id
        run_ids.append(conversation.budget_tracker.run_id)
        failures = [f"- {check.check}\n  {check.detail}" for check in result.checks if not check.passed]
        if not failures or len(run_ids) == max_attempts:
            return run_ids, result
        on_event(Notice(f"Attempt {len(run_ids)} of {max_attempts} failed. Trying again."))
        hints = [f"The owner corrected an earlier attempt: {correction.quote}" for correction in corrections]
        instruction = f"Find the cause, and do it again: {task} {note}"
        prompt = "\n".join(["These checks failed:", *failures, *hints, instruction])
        speaker = "checks"


def _create_result(views: Sequence[ProposalView], report: ReflectionReport) -> TeachingResult:
    if any(view.state in ("pending", "approved") for view in views):
        return TeachingResult("proposed", "", tuple(views))
    reasons = [*(failure.reason for failure in report.failed), *report.dropped, *(view.reason for view in views)]
    reason = " ".join(reasons) or "The model found nothing to keep."
    return TeachingResult("failed" if report.failed else "nothing", reason, tuple(views))
