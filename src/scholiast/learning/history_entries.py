"""The entries of the history, and their creation from audit entries and proposals."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal

from sqlalchemy import Connection, select

from scholiast.instructions.audit_log import AuditEntry
from scholiast.instructions.authors import OWNER, format_author
from scholiast.instructions.memories import MemoryNote
from scholiast.instructions.proposals import Proposal
from scholiast.instructions.revisions import SHORT_HASH_LENGTH, InstructionKind
from scholiast.instructions.snapshot import InstructionSnapshot
from scholiast.learning.change_summaries import summarize_record
from scholiast.store.schema.instructions import instructions, proposals
from scholiast.text.dates import to_local_datetime

EntryStatus = Literal[
    "active",
    "expired",  # an active memory that is past its last day
    "superseded",  # a later entry for the same instruction or dispute is active
    "removed",  # the instruction is not active, or the sources of the dispute have changed
    "reopened",  # the dispute is open
    "unverified",
    "rejected",
]


@dataclass(frozen=True)
class HistoryEntry:
    """An audit entry, an unverified or rejected proposal, or a decision on a dispute."""

    id: str
    time: datetime | None
    kind: InstructionKind | Literal["dispute"]
    name: str
    action: str  # "lead" for an unverified proposal, and "reject" for a rejected one
    summary: str
    revision: str | None
    conversation: str | None
    author: str
    approver: str | None  # who decided; None for an unverified proposal
    reason: str = ""  # why the proposal is unverified or was rejected
    author_name: str = ""  # `author` for display, with a person's name in place of "owner"
    status: EntryStatus = field(kw_only=True)  # what has become of it


def create_history_entries(
    connection: Connection, records: Sequence[AuditEntry | Proposal], summaries: Sequence[str] = ()
) -> list[HistoryEntry]:
    """Return an entry for each of `records`, which are at most one batch. `summaries` are computed if not given."""
    summaries = summaries or [summarize_record(connection, record) for record in records]
    statuses = _load_statuses(connection, [record for record in records if isinstance(record, AuditEntry)])
    entries = []
    for record, summary in zip(records, summaries, strict=True):
        status: EntryStatus
        approver: str | None
        if isinstance(record, AuditEntry):
            id, action, approver = record.hash[:SHORT_HASH_LENGTH], record.action, record.approver
            status = statuses[record.id]
        elif record.state == "rejected":
            id, action, approver = record.id, "reject", record.decider
            status = "rejected"
        else:
            id, action, approver = record.id, "lead", None
            status = "unverified"
        entry = HistoryEntry(
            id=id,
            time=to_local_datetime(record.time),
            kind=record.kind,
            name=record.name,
            action=action,
            summary=summary,
            revision=record.revision and record.revision[:SHORT_HASH_LENGTH],
            conversation=record.conversation,
            author=record.author,
            approver=approver,
            reason=record.reason if isinstance(record, Proposal) else "",
            author_name=_get_author_name(connection, record),
            status=status,
        )
        entries.append(entry)
    return entries


def _load_statuses(connection: Connection, entries: Sequence[AuditEntry]) -> dict[int, EntryStatus]:
    """Return the status of each of `entries` by id. An active instruction has the id of the entry that wrote it."""
    snapshot = InstructionSnapshot(connection)
    active_ids: dict[tuple[str, str], int] = {}
    for kind in {entry.kind for entry in entries}:
        has_name = instructions.c.name.in_({entry.name for entry in entries if entry.kind == kind})
        active_ids |= {(kind, row.name): row.id for row in snapshot.list_rows(kind, has_name)}
    memory_ids = [entry.id for entry in entries if entry.id == active_ids.get(("memory", entry.name))]
    today = date.today().isoformat()
    expired_ids = {
        memory.id
        for memory in snapshot.list_instructions("memory", instructions.c.id.in_(memory_ids))
        if (MemoryNote.from_content(memory.content).expires or today) < today
    }
    statuses: dict[int, EntryStatus] = {}
    for entry in entries:
        active_id = active_ids.get((entry.kind, entry.name))
        if active_id is None:
            statuses[entry.id] = "removed"
        elif active_id != entry.id:
            statuses[entry.id] = "superseded"
        else:
            statuses[entry.id] = "expired" if entry.id in expired_ids else "active"
    return statuses


def _get_author_name(connection: Connection, record: AuditEntry | Proposal) -> str:
    if isinstance(record, Proposal):
        return format_author(record.author, record.proposer)
    proposer = record.approver  # a person approves their own direct change
    if record.proposal and record.author.startswith(OWNER):
        proposer = connection.scalar(select(proposals.c.proposer).where(proposals.c.id == record.proposal)) or ""
    return format_author(record.author, proposer, record.approver)
