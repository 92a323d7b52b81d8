"""The approval service, which is the only writer of instructions. `proofs/approval.pml` is a model of this module.

A decision is one transaction: its checks, its audit entries, and the instructions that they activate. Any error rolls
back the transaction, so the service fails closed.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from sqlalchemy import Connection, insert, update

from scholiast.core.errors import ScholiastError
from scholiast.core.identity import get_current_actor
from scholiast.core.redaction.redactor import Redactor
from scholiast.core.settings.schema import Settings
from scholiast.instructions.access_control import is_proposal_contributor, is_two_person_approval_required
from scholiast.instructions.audit_log import AuditEntry, append_entry
from scholiast.instructions.authors import OWNER, mark_as_edited
from scholiast.instructions.errors import ConflictError
from scholiast.instructions.memories import MemoryNote
from scholiast.instructions.proposal_details import ProposalDetails
from scholiast.instructions.proposals import (
    Proposal,
    can_transition,
    create_proposal,
    find_proposal,
    list_proposals,
    transition_proposal,
)
from scholiast.instructions.revisions import SHORT_HASH_LENGTH, Change, Content, save_revision
from scholiast.instructions.skills import parse_skill_header
from scholiast.instructions.snapshot import InstructionSnapshot, compute_derived_columns
from scholiast.instructions.working_copy import WorkingCopy
from scholiast.store.database import Database, allocate_ids
from scholiast.store.schema.instructions import instructions, proposals

_UNSCREENED_PRIORITY = 100  # the priority of a permission change


class ApprovalPendingError(ScholiastError):
    """The change was stored as a proposal, which another person must approve."""

    def __init__(self, proposal_ids: Sequence[str]) -> None:
        super().__init__(
            "The team requires approval by a second person, so this change is not active yet. "
            f"It is pending as {', '.join(proposal_ids)}."
        )


@dataclass(frozen=True)
class _Decision:
    """The fields that all audit entries of one change request share."""

    action: str
    approver: str
    author: str = OWNER
    conversation: str | None = None
    proposal_id: str | None = None


class ApprovalService:
    """Applies a person's changes, and approves proposals."""

    def __init__(self, database: Database, settings: Settings, working_copy: WorkingCopy) -> None:
        self._database = database
        self._settings = settings
        self._working_copy = working_copy
        self._redactor = Redactor(settings.list_secrets())

    def apply_changes(
        self,
        action: str,
        changes: Sequence[Change],
        conversation: str | None = None,
        precondition: Callable[[Connection], None] | None = None,
    ) -> list[AuditEntry]:
        """Apply the current actor's own `changes`, and log them under `action` and `conversation`.

        `precondition` runs first in the same transaction, and raises to refuse the decision. Under two-person approval,
        the changes are stored as proposals and `ApprovalPendingError` is raised.
        """
        with self._begin_decision() as connection:
            if precondition:
                precondition(connection)
            if action == "pause" or not is_two_person_approval_required(connection):
                decision = _Decision(action, get_current_actor().name, conversation=conversation)
                return self._write_changes(connection, changes, decision)
            proposal_ids = [
                self._create_pending_proposal(connection, change)
                for change in changes
                if save_revision(connection, change, self._redactor) != change.base
            ]
        if proposal_ids:
            raise ApprovalPendingError(proposal_ids)
        return []

    def approve_proposal(
        self,
        id: str,
        edited_content: Content | None = None,
        extra_changes: Sequence[Change] = (),
        contradicts: tuple[str, ...] = (),
    ) -> list[AuditEntry]:
        """Approve the proposal `id`, with `edited_content` in place of its content if that is given.

        `extra_changes`, such as removals of contradicted memories, are part of the same decision. `contradicts` names
        the contradicted memories that stay active. Under two-person approval, an edit becomes a new proposal.
        """
        with self._begin_decision() as connection:
            proposal = _find_approvable_proposal(connection, id)
            if not (edited_content and is_two_person_approval_required(connection)):
                approver = get_current_actor().name
                return self._apply_proposal(connection, proposal, approver, edited_content, extra_changes, contradicts)
            edited_change = replace(proposal.load_change(connection), content=edited_content)
            new_id = self._create_pending_proposal(connection, edited_change)
            transition_proposal(connection, proposal, "merged", reason=f"It was edited into {new_id}.")
        raise ApprovalPendingError([new_id])

    def approve_proposals(self, ids: Sequence[str]) -> list[AuditEntry]:
        """Approve all proposals in `ids` or none. They form one decision, which one undo reverts."""
        entries = []
        with self._begin_decision() as connection:
            for id in ids:
                proposal = _find_approvable_proposal(connection, id)
                entries += self._apply_proposal(connection, proposal, get_current_actor().name)
        return entries

    def try_auto_approve(self, id: str) -> bool:
        """Approve the proposal `id` if an auto-approval policy covers it, and return whether anything changed."""
        with self._database.read() as connection:
            if not self._find_auto_approval_policy(connection, find_proposal(connection, id)):
                return False
        try:
            with self._begin_decision() as connection:
                proposal = find_proposal(connection, id)
                policy = self._find_auto_approval_policy(connection, proposal)
                if not policy:
                    return False
                return bool(self._apply_proposal(connection, proposal, policy))
        except ConflictError:
            return False  # the proposal stays pending

    def _find_auto_approval_policy(self, connection: Connection, proposal: Proposal) -> str | None:
        """Return the name under which a policy's approval of `proposal` is logged, or None if no policy applies."""
        if is_two_person_approval_required(connection) or not get_current_actor().has_role("approver"):
            return None
        if proposal.state != "pending" or not proposal.auto_approvable or proposal.change_type == "authority":
            return None
        if proposal.kind == "memory" and self._settings.memory.write_approval is False:
            return "policy memory.write_approval"
        if proposal.kind == "skill" and self._settings.skills.write_approval is False:
            return "policy skills.write_approval"
        return None

    def _apply_proposal(
        self,
        connection: Connection,
        proposal: Proposal,
        approver: str,
        edited_content: Content | None = None,
        extra_changes: Sequence[Change] = (),
        contradicts: tuple[str, ...] = (),
    ) -> list[AuditEntry]:
        if is_two_person_approval_required(connection) and is_proposal_contributor(connection, proposal, approver):
            raise ScholiastError(f"{approver} contributed to {proposal.id}, so someone else must approve it.")
        change = replace(proposal.load_change(connection), contradicts=contradicts)
        author = proposal.author
        if edited_content:
            change = replace(change, content=edited_content)
            author = mark_as_edited(author)
        transition_proposal(connection, proposal, "approved", time=time.time(), decider=approver)
        decision = _Decision("approve", approver, author, proposal.conversation, proposal.id)
        return self._write_changes(connection, [change, *extra_changes], decision)

    def _create_pending_proposal(self, connection: Connection, change: Change) -> str:
        """Store `change` for a second approver, unless the actor has already done so. Return the proposal's id.

        The change has not been screened, so it is treated as a permission change. It is never archived.
        """
        revision = save_revision(connection, change, self._redactor)
        own_proposals = list_proposals(
            connection,
            proposals.c.state == "pending",
            proposals.c.name == change.name,
            proposals.c.proposer == get_current_actor().name,
        )
        for proposal in own_proposals:
            if (proposal.kind, proposal.base, proposal.revision) == (change.kind, change.base, revision):
                return proposal.id
        proposal = create_proposal(
            connection,
            change,
            state="pending",
            change_type="authority",
            priority=_UNSCREENED_PRIORITY,
            author=OWNER,
            details=ProposalDetails(needs_second_approver=True),
        )
        return proposal.id

    @contextmanager
    def _begin_decision(self) -> Iterator[Connection]:
        with self._working_copy.synchronize(), self._database.write() as connection:
            # Allocating an id locks the id sequence, so nothing that the decision reads can change before the commit.
            connection.info["decision_id"] = allocate_ids(connection, 1)[0]
            yield connection

    def _write_changes(
        self, connection: Connection, changes: Sequence[Change], decision: _Decision
    ) -> list[AuditEntry]:
        entries = []
        for entry_id, change in zip(allocate_ids(connection, len(changes)), changes, strict=True):
            self._check_for_conflict(connection, change, decision.action)
            revision = save_revision(connection, change, self._redactor)
            if revision == change.base and decision.action != "purge":
                continue
            entry = AuditEntry(
                id=entry_id,
                decision=connection.info["decision_id"],
                time=time.time(),
                kind=change.kind,
                name=change.name,
                action=decision.action,
                base=change.base,
                revision=revision,
                author=decision.author,
                approver=decision.approver,
                conversation=decision.conversation,
                proposal=decision.proposal_id,
                contradicts=" ".join(change.contradicts) or None,
            )
            entries.append(append_entry(connection, entry))
            self._replace_active_revision(connection, entry, change.content)
        return entries

    def _check_for_conflict(self, connection: Connection, change: Change, action: str) -> None:
        current_revision = InstructionSnapshot(connection).get_revision(change.kind, change.name)
        if current_revision != change.base:
            raise ConflictError(
                f"Conflict: this change was made against {_describe_revision(change.base)} of the {change.kind} "
                f"{change.name}, which now has {_describe_revision(current_revision)}. Nothing was changed."
            )
        if action not in ("adopt", "restore") and self._working_copy.is_edited(connection, change.kind, change.name):
            raise ConflictError(
                f"Conflict: the {change.kind} {change.name} was edited on disk. Adopt or restore it first. "
                "Nothing was changed."
            )

    def _replace_active_revision(self, connection: Connection, entry: AuditEntry, content: Content | None) -> None:
        columns = instructions.c
        is_active = (columns.kind == entry.kind) & (columns.name == entry.name) & columns.until.is_(None)
        connection.execute(update(instructions).where(is_active).values(until=entry.id))
        if content is None:
            return
        row = {
            "id": entry.id,
            "kind": entry.kind,
            "name": entry.name,
            "revision": entry.revision,
            "contradicts": entry.contradicts,
            **compute_derived_columns(entry.kind, entry.name, content),
            "offered": self._should_list_in_prompt(connection, entry, content),
        }
        connection.execute(insert(instructions), row)

    def _should_list_in_prompt(self, connection: Connection, entry: AuditEntry, content: Content) -> bool:
        """A memory becomes a core memory if it fits in the character limit. It never evicts another."""
        if entry.kind == "skill":
            return parse_skill_header(content.files, entry.name).is_model_invocable
        if entry.kind != "memory":
            return True
        note = MemoryNote.from_content(content)
        character_count = len(note.text)
        for memory in InstructionSnapshot(connection).list_core_memories():
            other_note = MemoryNote.from_content(memory.content)
            if other_note.about == note.about and other_note.is_applicable_with(note):
                character_count += len(other_note.text)
        return character_count <= self._settings.memory.get_character_limit(note.about)


def _find_approvable_proposal(connection: Connection, id: str) -> Proposal:
    proposal = find_proposal(connection, id)
    if not can_transition(proposal.state, "approved"):
        raise ScholiastError(f"{proposal.id} cannot be approved: its state is {proposal.state}. {proposal.reason}")
    return proposal


def _describe_revision(revision: str | None) -> str:
    return f"revision {revision[:SHORT_HASH_LENGTH]}" if revision else "no revision"
