"""The review queue: listing, approving and rejecting proposals."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from sqlalchemy import Connection, select

from scholiast.core.errors import MisuseError, ScholiastError
from scholiast.core.identity import get_current_actor
from scholiast.instructions.audit_log import AuditEntry
from scholiast.instructions.diff import format_diff
from scholiast.instructions.errors import ConflictError
from scholiast.instructions.memories import MemoryNote
from scholiast.instructions.proposals import (
    ChangeType,
    Proposal,
    can_transition,
    find_proposal,
    list_proposals,
    transition_proposal,
)
from scholiast.instructions.repository import InstructionRepository
from scholiast.instructions.revisions import Change, Content, InstructionKind, load_revision
from scholiast.instructions.skills import parse_skill_header
from scholiast.instructions.snapshot import PERSONA_FILE, Instruction, InstructionSnapshot
from scholiast.learning.backlog import (
    archive_stale_proposals,
    get_queue_sort_key,
    is_subject_to_queue_limits,
    list_stale_proposals,
    select_stale_proposals,
)
from scholiast.learning.change_summaries import SummaryCache
from scholiast.learning.deduplication import merge_repeated_proposals
from scholiast.learning.memory_relations import find_conflicting_memories, find_contradicted_keys
from scholiast.learning.project_checks import create_project_change
from scholiast.learning.proposal_pipeline import NO_CHECK_REASON, can_owner_confirm
from scholiast.learning.proposal_views import (
    ChangePreview,
    ProposalView,
    can_conflict,
    create_change_preview,
    create_proposal_view,
)
from scholiast.learning.rebase import rebase_proposals
from scholiast.learning.screening.findings import SEVERITIES, ScreeningFinding
from scholiast.learning.staleness import check_revision, format_revision
from scholiast.store.schema.instructions import audit_log, proposals

_MAX_LISTED_PROPOSALS = 200
_MAX_CONVERSATION_PROPOSALS = 10

_AuditEntries = list[AuditEntry]  # inside `ReviewService`, the name `list` is a method


@dataclass(frozen=True)
class UnverifiedRun:
    """A run with a proposal that lacks only a manual verdict."""

    run: int
    task: str


@dataclass(frozen=True)
class ProposalSummary:
    """The fields of a `ProposalView` that need no screening or diff."""

    id: str
    kind: InstructionKind
    name: str
    nature: ChangeType  # the change type
    summary: str
    state: str
    reason: str
    conflict: bool


class ReviewService:
    """The operations of `scholiast review`. An `id` can be shortened to a unique prefix.

    Reads never write: a stale proposal is shown as archived, and is stored so when the next proposal is submitted.
    """

    def __init__(self, repository: InstructionRepository) -> None:
        self._repository = repository
        self._database = repository.database
        self._summary_cache = SummaryCache()

    def list(self, state: str = "pending", kind: str | None = None) -> list[ProposalView]:
        """Return the proposals in `state`, optionally of one `kind`, highest priority first."""
        return [self._create_view(proposal) for proposal in self._list_ranked_proposals(state, kind)]

    def list_summaries(self, state: str = "pending") -> Sequence[ProposalSummary]:
        """Return a summary of each proposal that `list` returns for `state`, without the cost of screening it."""
        ranked_proposals = self._list_ranked_proposals(state)
        numbers = [proposal.number for proposal in ranked_proposals]
        with self._repository.open_snapshot() as snapshot:
            summaries = self._summary_cache.get_summaries(snapshot.connection, proposals.c.number, numbers)
            return [
                ProposalSummary(
                    id=proposal.id,
                    kind=proposal.kind,
                    name=proposal.name,
                    nature=proposal.change_type,
                    summary=summary,
                    state=proposal.state,
                    reason=proposal.reason,
                    conflict=_has_conflict(snapshot, proposal),
                )
                for proposal, summary in zip(ranked_proposals, summaries, strict=True)
            ]

    def list_screened_imports(self) -> Sequence[Proposal]:
        """Return the pending imports that have no finding and overwrite nothing. It loads no model."""
        with self._repository.open_snapshot() as snapshot:
            connection = snapshot.connection
            return [
                proposal
                for proposal in list_proposals(connection, proposals.c.state == "pending")
                if proposal.details.is_clean_import
                and snapshot.get_revision(proposal.kind, proposal.name) in (None, proposal.revision)
                and not self._repository.working_copy.is_edited(connection, proposal.kind, proposal.name)
            ]

    def list_clean_imports(self) -> Sequence[Proposal]:
        """Return the pending imported proposals that have no findings, and that replace and contradict nothing."""
        candidates = self.list_screened_imports()
        with self._database.read() as connection:
            memory_texts = {}
            for proposal in candidates:
                if proposal.kind == "memory" and (content := load_revision(connection, proposal.revision)):
                    memory_texts[proposal.id] = content.text
        contradicted_ids = find_contradicted_keys(self._repository, memory_texts)
        return [
            proposal
            for proposal in candidates
            if proposal.id not in contradicted_ids
            # An earlier version stored no analysis of permission changes, so the view makes one.
            and (proposal.details.permission_changes == () or self._create_view(proposal).nature != "authority")
        ]

    def approve_clean(self, shown: Sequence[str] | None = None) -> _AuditEntries:
        """Approve the clean imports, or those whose ids are in `shown`, as one decision that one undo reverts."""
        ids = [proposal.id for proposal in self.list_clean_imports()]
        if shown is not None:
            shown_ids = set(shown)
            ids = [id for id in ids if id in shown_ids]
            if shown_ids:
                self._check_shown_imports(shown_ids, has_clean_import=bool(ids))
        return self._repository.approval.approve_proposals(ids)

    def list_conversation_proposals(self, conversation: str) -> Sequence[ProposalView]:
        """Return the latest proposals from `conversation`, except those that a person has approved or rejected."""
        auto_approvals = select(audit_log.c.proposal).where(
            audit_log.c.approver.startswith("policy "), audit_log.c.conversation == conversation
        )
        with self._database.read() as connection:
            latest_proposals = list_proposals(
                connection,
                proposals.c.conversation == conversation,
                proposals.c.state != "rejected",
                latest=_MAX_CONVERSATION_PROPOSALS,
            )
            auto_approved_ids = set(connection.scalars(auto_approvals))
        return [
            create_proposal_view(self._repository, proposal)
            for proposal in latest_proposals
            if proposal.state != "approved" or proposal.id in auto_approved_ids
        ]

    def show(self, id: str) -> ProposalView:
        """Return the proposal `id`."""
        with self._database.read() as connection:
            proposal = find_proposal(connection, id)
            if is_subject_to_queue_limits(proposal):
                stale_proposals = list_stale_proposals(connection, self._repository.settings.learning)
                proposal = next((stale for stale in stale_proposals if stale.id == proposal.id), proposal)
        return self._create_view(proposal)

    def get_complete_diff(self, id: str) -> str:
        """Return the diff of the proposal `id`, with every unchanged line and file."""
        with self._database.read() as connection:
            change = find_proposal(connection, id).load_change(connection)
            return format_diff(load_revision(connection, change.base), change.content, is_complete=True)

    def get_proposal_files(self, id: str) -> dict[str, str]:
        """Return the files that the proposal `id` would activate, as the starting point of an edit."""
        with self._database.read() as connection:
            content = find_proposal(connection, id).load_change(connection).content
        return dict(content.files) if content else {}

    def approve(
        self,
        id: str,
        files: dict[str, str] | None = None,
        keep: Literal["new"] | None = None,
        shown: Sequence[str] = (),
        revisions: Sequence[str] = (),
    ) -> _AuditEntries:
        """Approve the proposal `id`, with `files` as its content if the owner has edited it.

        The memories that it contradicts stay active as unresolved, unless `keep` is "new". `shown` holds the ids, and
        `revisions` the revisions, of the contradicted memories that the caller saw. If either is stale, it raises.
        """
        with self._repository.open_snapshot() as snapshot:
            proposal = find_proposal(snapshot.connection, id)
            if prerequisite := _find_prerequisite(snapshot, proposal):
                raise ScholiastError(
                    f"It changes the {prerequisite.kind} {prerequisite.name}, so approve {prerequisite.id} first."
                )
            change = proposal.load_change(snapshot.connection)
            is_confirmable = can_owner_confirm(snapshot.connection, proposal)
        if is_confirmable:
            with self._database.write() as connection:
                proposal = transition_proposal(connection, proposal, "pending")
        content = change.content if files is None else _create_edited_content(change, files)
        contradicted_memories = find_conflicting_memories(self._repository, change.kind, change.name, content)
        if can_transition(proposal.state, "approved") and (keep or shown or revisions):
            self._check_contradicted_memories(proposal, contradicted_memories, shown, revisions)
        edited_content = None if content == change.content else content
        if keep:
            removals = [Change("memory", memory.name, memory.revision, None) for memory in contradicted_memories]
            entries = self._repository.approval.approve_proposal(id, edited_content, extra_changes=removals)
        else:
            contradicted_ids = tuple(memory.name for memory in contradicted_memories)
            entries = self._repository.approval.approve_proposal(id, edited_content, contradicts=contradicted_ids)
        merge_repeated_proposals(self._repository, proposal)
        if proposal.kind == "skill":
            with self._database.write() as connection:
                rebase_proposals(connection, proposal.name)
        return entries

    def find_rebased_id(self, id: str) -> str:
        """Return the id of the proposal that now makes the edit of the proposal `id`, which may be `id` itself."""
        with self._database.read() as connection:
            proposal = find_proposal(connection, id)
            is_later = (proposals.c.name == proposal.name) & (proposals.c.number > proposal.number)
            for other in list_proposals(connection, is_later):
                if other.details.rebased_from == proposal.id:
                    proposal = other
        return proposal.id

    def reject(self, id: str, reason: str = "", state: str = "") -> None:
        """Reject the proposal `id`. Reflection is shown `reason`, and a duplicate is not queued again.

        The id fixes the proposal's text. `state` is the state in which the caller saw it.
        """
        if state == "archived":  # it may have been shown as archived while it was still stored as pending
            archive_stale_proposals(self._database, self._repository.settings.learning)
        with self._database.write() as connection:
            reject_proposal(connection, id, reason, state)

    def find_unverified_run(self, conversation: str) -> UnverifiedRun | None:
        """Return the latest run in `conversation` with a proposal that a manual verdict would verify."""
        with self._database.read() as connection:
            matches = list_proposals(
                connection,
                proposals.c.state == "lead",
                proposals.c.conversation == conversation,
                proposals.c.reason == NO_CHECK_REASON,
                latest=1,
            )
        if not matches or not matches[0].run:
            return None
        return UnverifiedRun(matches[0].run, matches[0].details.task)

    def list_unverified_reasons(self, run_id: int) -> Sequence[str]:
        """Return the distinct reasons why proposals of the run `run_id` are unverified."""
        with self._database.read() as connection:
            matches = list_proposals(connection, proposals.c.state == "lead", proposals.c.run == run_id)
        return tuple(dict.fromkeys(proposal.reason for proposal in matches))

    def preview_project_settings(self, workspace: Path) -> tuple[ChangePreview, Change]:
        """Preview the current project settings of `workspace`. Pass the returned change to `apply_change`."""
        change = create_project_change(self._repository, workspace.resolve())
        return self.preview_change(change), change

    def preview_persona_edit(self) -> tuple[ChangePreview, Change]:
        """Preview the persona file in the working copy. Pass the returned change to `apply_change`."""
        working_copy = self._repository.working_copy
        with working_copy.synchronize():
            text = working_copy.read_files("persona", PERSONA_FILE).get(PERSONA_FILE, "")
        change = self._repository.create_persona_change(text)
        return self.preview_change(change), change

    def preview_change(self, change: Change) -> ChangePreview:
        """Return the diff and the screening results of `change`."""
        return create_change_preview(self._repository, change)

    def apply_change(self, change: Change) -> _AuditEntries:
        """Apply `change`, which imports a file that was edited on disk."""
        return self._repository.approval.apply_changes("adopt", [change])

    def _check_shown_imports(self, shown_ids: set[str], has_clean_import: bool) -> None:
        with self._database.read() as connection:
            rejected_proposals = list_proposals(connection, proposals.c.state == "rejected")
        if rejected_ids := [proposal.id for proposal in rejected_proposals if proposal.id in shown_ids]:
            cause = f"{', '.join(rejected_ids)} has been rejected"
        elif not has_clean_import:
            cause = "none is still pending and clean"
        else:
            return
        raise ConflictError(
            f"Conflict: of the proposals that were shown, {cause}. Nothing was changed. "
            "Reload the page, or list the proposals again."
        )

    def _check_contradicted_memories(
        self, proposal: Proposal, memories: Sequence[Instruction], shown: Sequence[str], revisions: Sequence[str]
    ) -> None:
        """Call this after reading `memories`: the approval service refuses to remove one that changes again."""
        names = [memory.name for memory in memories]
        has_unmatched_revision = any(
            not any(memory.revision.startswith(revision.lower()) for memory in memories) for revision in revisions
        )
        with self._database.read() as connection:
            if any(revisions):
                for name in shown:
                    check_revision(connection, "memory", name, revisions)
            if has_unmatched_revision or (shown and set(shown) != set(names)):
                listing = ", ".join(
                    f'{memory.name} (revision {format_revision(memory.revision)}: "{memory.content.text}")'
                    for memory in memories
                )
                raise ConflictError(
                    f"Conflict: the text to approve now contradicts {listing or 'no memory'}, which is not what was "
                    f"shown. Nothing was changed. Reload the page, or run `scholiast review show {proposal.id}`."
                )
            # With no revisions, the caller has seen the memories that it names, or those older than the proposal.
            seen_entry_id = None if shown else proposal.number
            for name in names:
                check_revision(connection, "memory", name, revisions, seen_entry_id)

    def _list_ranked_proposals(self, state: str, kind: str | None = None) -> Sequence[Proposal]:
        matches = self._load_proposals(state, kind)
        proposed_revisions = {(proposal.name, proposal.revision) for proposal in matches if proposal.revision}

        def get_sort_key(proposal: Proposal) -> tuple[bool, tuple[int, int, int]]:
            has_listed_prerequisite = (proposal.name, proposal.base) in proposed_revisions
            return has_listed_prerequisite, get_queue_sort_key(proposal)

        return sorted(matches, key=get_sort_key)[:_MAX_LISTED_PROPOSALS]

    def _load_proposals(self, state: str, kind: str | None) -> Sequence[Proposal]:
        """Return all pending proposals, or the latest in another `state`. A stale proposal counts as archived."""
        settings = self._repository.settings.learning
        conditions = [proposals.c.state == state]
        with self._database.read() as connection:
            if state == "pending":
                # The queue limit applies across kinds, and an import can exceed it, so all of them are ranked.
                matches = list_proposals(connection, *conditions)
                stale_ids = {proposal.id for proposal in select_stale_proposals(matches, settings)}
                matches = [proposal for proposal in matches if proposal.id not in stale_ids]
            else:
                if kind:
                    conditions.append(proposals.c.kind == kind)
                matches = list_proposals(connection, *conditions, latest=_MAX_LISTED_PROPOSALS)
            if state == "archived":
                matches += list_stale_proposals(connection, settings)
        return [proposal for proposal in matches if not kind or proposal.kind == kind]

    def _create_view(self, proposal: Proposal) -> ProposalView:
        """For an imported proposal, add the findings that only the audit of its whole directory could make."""
        view = create_proposal_view(self._repository, proposal)
        if not proposal.details.import_batch:
            return view
        findings = list(view.findings)
        screened = {(finding.rule, finding.quote) for finding in view.findings}
        for stored_finding in proposal.details.audit_findings:
            finding = ScreeningFinding(**stored_finding)
            if (finding.rule, finding.quote) not in screened:
                findings.append(finding)
        with self._repository.open_snapshot() as snapshot:
            prerequisite = _find_prerequisite(snapshot, proposal)
        if prerequisite:
            reason = f"It changes {prerequisite.id}, which must be approved first."
            findings.append(ScreeningFinding("waits", "low", "", 0, "", reason))
        findings.sort(key=lambda finding: SEVERITIES.index(finding.level))
        has_conflict = view.conflict and not prerequisite
        return replace(view, findings=tuple(findings), conflict=has_conflict)


def reject_proposal(connection: Connection, id: str, reason: str, expected_state: str) -> None:
    """Reject the proposal `id` for `reason`, unless it is already decided or is no longer in `expected_state`."""
    proposal = find_proposal(connection, id)
    next_step = f"Nothing was changed. Reload the page, or run `scholiast review show {proposal.id}`."
    if not can_transition(proposal.state, "rejected"):
        attribution = f" (by {proposal.decider})" if proposal.decider else ""
        raise ConflictError(f"{proposal.id} is {proposal.state} already{attribution}. {next_step}")
    if expected_state and proposal.state != expected_state:
        raise ConflictError(
            f"Conflict: the state of {proposal.id} has changed from {expected_state} to {proposal.state}. {next_step}"
        )
    reason = reason.encode(errors="replace").decode()
    decider = get_current_actor().name
    transition_proposal(connection, proposal, "rejected", reason=reason, time=time.time(), decider=decider)


def _has_conflict(snapshot: InstructionSnapshot, proposal: Proposal) -> bool:
    if not can_conflict(proposal) or snapshot.get_revision(proposal.kind, proposal.name) == proposal.base:
        return False
    return _find_prerequisite(snapshot, proposal) is None


def _find_prerequisite(snapshot: InstructionSnapshot, proposal: Proposal) -> Proposal | None:
    """Return the pending proposal whose revision is the base of the imported `proposal`, if that is not active."""
    if not proposal.base or not proposal.details.import_batch:
        return None
    if snapshot.get_revision(proposal.kind, proposal.name) == proposal.base:
        return None
    matches = list_proposals(
        snapshot.connection,
        proposals.c.name == proposal.name,
        proposals.c.revision == proposal.base,
        proposals.c.state == "pending",
    )
    return matches[0] if matches else None


def _create_edited_content(change: Change, files: dict[str, str]) -> Content:
    if change.content is None:
        raise MisuseError("A removal has no text to edit.")
    if change.kind == "memory":
        return replace(MemoryNote.from_content(change.content), text="\n".join(files.values())).to_content()
    if change.kind == "skill" and parse_skill_header(files, change.name).name != change.name:
        raise MisuseError(f"The skill must keep its name, {change.name}.")
    return replace(change.content, files=files)
