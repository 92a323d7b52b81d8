"""Proposed changes and their state machine. This module is the only writer of the `proposals` table.

No proposal is included in a working prompt.
"""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypedDict, Unpack

from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from scholiast.core.errors import NotFoundError, ScholiastError
from scholiast.core.identity import get_current_actor
from scholiast.core.redaction.redactor import Redactor
from scholiast.instructions.errors import ConflictError
from scholiast.instructions.proposal_details import ProposalDetails
from scholiast.instructions.revisions import Change, InstructionKind, hash_text, load_revision, save_revision
from scholiast.store.database import allocate_ids
from scholiast.store.schema.conversations import runs
from scholiast.store.schema.instructions import proposals

ProposalState = Literal[
    "lead",  # unverified
    "checking",  # verified, and waiting for its replay
    "blocked",  # the replay found a regression
    "pending",  # in the review queue
    "approved",
    "rejected",
    "archived",  # removed from the review queue without a decision; it can still be approved
    "merged",  # a duplicate, or superseded by another proposal
]
ChangeType = Literal["fact", "procedure", "authority"]  # "authority" is a permission change

# The states that can follow each state. A proposal returns to "lead" if its run is later marked as failed.
# A rebased proposal is replayed while it is pending.
TRANSITIONS: dict[ProposalState, set[ProposalState]] = {
    "lead": {"checking", "pending", "rejected", "merged"},
    "checking": {"lead", "blocked", "pending", "rejected"},
    "blocked": {"rejected", "merged"},
    "pending": {"lead", "blocked", "pending", "approved", "rejected", "archived", "merged"},
    "archived": {"lead", "pending", "approved", "rejected", "archived", "merged"},
    "approved": set(),
    "rejected": set(),
    "merged": set(),
}

_ID_LENGTH = 10


@dataclass(frozen=True)
class Proposal:
    """A row of `proposals`. The id is a hash of the change and its base, so approving an id approves exact bytes."""

    id: str
    number: int  # from the id sequence, so it is ordered relative to audit entries
    kind: InstructionKind
    name: str
    base: str | None
    revision: str | None
    state: ProposalState
    change_type: ChangeType
    priority: int
    auto_approvable: bool  # verified, and with no finding that requires manual review
    author: str
    conversation: str | None
    run: int | None
    time: float  # when it was last proposed or decided
    reason: str  # why it is in its state
    details: ProposalDetails
    proposer: str  # the person whose run or note produced it
    decider: str = ""  # the person or policy that approved or rejected it

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        """Create a proposal from `row`, which maps column names to values."""
        return cls(**{**row, "details": ProposalDetails.from_json(row["details"])})

    def load_change(self, connection: Connection) -> Change:
        """Return the proposed change, after verifying that it matches the proposal's id."""
        if self.id != compute_proposal_id(self.number, self.kind, self.name, self.base, self.revision):
            raise ScholiastError(f"The proposal {self.id} does not match its id. Run: scholiast doctor")
        return Change(self.kind, self.name, self.base, load_revision(connection, self.revision))


class ProposalUpdate(TypedDict, total=False):
    """The fields that can be updated. The change is immutable, and only `transition_proposal` sets the state."""

    reason: str
    details: ProposalDetails
    change_type: ChangeType
    priority: int
    auto_approvable: bool
    time: float
    decider: str


def compute_proposal_id(number: int, kind: str, name: str, base: str | None, revision: str | None) -> str:
    """Return the id of the proposal `number`, which changes the instruction `name` from `base` to `revision`."""
    return hash_text(repr((number, kind, name, base, revision)))[:_ID_LENGTH]


def create_proposal(
    connection: Connection,
    change: Change,
    *,
    state: Literal["lead", "pending"],
    change_type: ChangeType,
    priority: int,
    author: str,
    details: ProposalDetails,
    auto_approvable: bool = False,
    conversation: str | None = None,
    run: int | None = None,
    reason: str = "",
    proposer: str = "",
) -> Proposal:
    """Store `change` as a proposal. `proposer` defaults to the person who started `run`, or else the current actor."""
    number = allocate_ids(connection, 1)[0]
    revision = save_revision(connection, change, Redactor())
    run_person = connection.scalar(select(runs.c.person).where(runs.c.id == run)) if run else None
    proposal = Proposal(
        id=compute_proposal_id(number, change.kind, change.name, change.base, revision),
        number=number,
        kind=change.kind,
        name=change.name,
        base=change.base,
        revision=revision,
        state=state,
        change_type=change_type,
        priority=priority,
        auto_approvable=auto_approvable,
        author=author,
        conversation=conversation,
        run=run,
        time=time.time(),
        reason=reason,
        details=details,
        proposer=proposer or run_person or get_current_actor().name,
    )
    connection.execute(insert(proposals), {**vars(proposal), "details": details.to_json()})
    return proposal


def can_transition(old_state: ProposalState, new_state: ProposalState) -> bool:
    """Return whether a proposal in `old_state` may move to `new_state`."""
    return new_state in TRANSITIONS[old_state]


def transition_proposal(
    connection: Connection, proposal: Proposal, state: ProposalState, **fields: Unpack[ProposalUpdate]
) -> Proposal:
    """Move `proposal` to `state` and update `fields`. The reason is cleared unless `fields` has one.

    Raises `ConflictError` if `TRANSITIONS` does not allow it. The check uses the stored state, because another
    process may have decided on the proposal since the caller read it.
    """
    stored_state = connection.scalar(select(proposals.c.state).where(proposals.c.id == proposal.id))
    if stored_state is None or not can_transition(stored_state, state):
        raise ConflictError(
            f"Conflict: the proposal {proposal.id} cannot change from {stored_state or 'deleted'} to {state}. "
            f"Run `scholiast review show {proposal.id}`."
        )
    return _write_fields(connection, proposal, {"reason": "", **fields, "state": state})


def update_proposal(connection: Connection, proposal: Proposal, **fields: Unpack[ProposalUpdate]) -> Proposal:
    """Update `fields` of `proposal` without changing its state, and return the updated proposal."""
    assert fields.keys() <= ProposalUpdate.__optional_keys__
    return _write_fields(connection, proposal, {**fields})


def delete_unverified_proposal(connection: Connection, id: str) -> None:
    """Delete the proposal `id` if it is still unverified."""
    connection.execute(delete(proposals).where(proposals.c.id == id, proposals.c.state == "lead"))


def erase_conversation_evidence(connection: Connection, conversation_names: Collection[str]) -> None:
    """Remove from all proposals the details that come from the conversations in `conversation_names`."""
    for proposal in list_proposals(connection):
        evidence = tuple(item for item in proposal.details.evidence if item.conversation not in conversation_names)
        if proposal.conversation in conversation_names:
            details = ProposalDetails(evidence=evidence, permission_changes=proposal.details.permission_changes)
            update_proposal(connection, proposal, details=details)
        elif evidence != proposal.details.evidence:
            update_proposal(connection, proposal, details=replace(proposal.details, evidence=evidence))


def list_proposals(
    connection: Connection, *conditions: ColumnElement[bool], latest: int | None = None
) -> list[Proposal]:
    """Return the proposals that satisfy `conditions`, oldest first. `latest` keeps only that many of the newest."""
    query = select(proposals).where(*conditions).order_by(proposals.c.number.desc()).limit(latest)
    return [Proposal.from_row(row._asdict()) for row in reversed(connection.execute(query).all())]


def find_proposal(connection: Connection, id: str) -> Proposal:
    """Return the one proposal whose id starts with `id`, or raise `NotFoundError`."""
    matches = []
    if id.isalnum():
        prefix = id.lower()
        # Ids are hexadecimal, so this range is a prefix match that can use the primary key.
        matches = list_proposals(connection, proposals.c.id.between(prefix, f"{prefix}g"))
    if len(matches) != 1:
        raise NotFoundError(f"{len(matches) or 'No'} proposals have an id that starts {id}. See: scholiast review list")
    return matches[0]


def _write_fields(connection: Connection, proposal: Proposal, fields: dict[str, Any]) -> Proposal:
    if fields.get("reason"):
        fields["reason"] = Redactor()(fields["reason"])
    columns = dict(fields)
    if "details" in fields:
        columns["details"] = fields["details"].to_json()
    connection.execute(update(proposals).where(proposals.c.id == proposal.id), columns)
    return replace(proposal, **fields)
