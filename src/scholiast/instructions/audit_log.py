"""The hash-chained log of every decision. It contains hashes and names, but no instruction text."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields, replace
from itertools import starmap

from sqlalchemy import ColumnElement, Connection, insert, select

from scholiast.core.errors import NotFoundError
from scholiast.instructions.revisions import SHORT_HASH_LENGTH, InstructionKind, hash_text
from scholiast.store.schema.instructions import audit_log


@dataclass(frozen=True)
class AuditEntry:
    """One change to one instruction."""

    id: int
    decision: int  # shared by the entries of one transaction
    time: float
    kind: InstructionKind
    name: str
    action: str
    base: str | None  # the revision before the change
    revision: str | None  # the revision after the change
    author: str  # "owner", or the model that wrote the text
    approver: str  # a person, or the auto-approval policy
    conversation: str | None
    proposal: str | None
    contradicts: str | None = None  # space-separated ids of memories
    previous: str = ""  # the hash of the preceding entry
    hash: str = ""

    def compute_hash(self) -> str:
        """Return the entry's hash. Any change to this serialization invalidates every stored audit log."""
        hashed_fields = {
            "id": self.id,
            "decision": self.decision,
            "time": self.time,
            "kind": self.kind,
            "name": self.name,
            "action": self.action,
            "base": self.base,
            "revision": self.revision,
            "author": self.author,
            "approver": self.approver,
            "conversation": self.conversation,
            "proposal": self.proposal,
            "contradicts": self.contradicts,
            "previous": self.previous,
            "hash": "",
        }
        return hash_text(json.dumps(hashed_fields, sort_keys=True))


def get_head_entry(connection: Connection) -> tuple[int, str]:
    """Return the id and the hash of the newest entry, or `(0, "")` if the log is empty."""
    query = select(audit_log.c.id, audit_log.c.hash).order_by(audit_log.c.id.desc()).limit(1)
    row = connection.execute(query).first()
    return (row.id, row.hash) if row else (0, "")


def append_entry(connection: Connection, entry: AuditEntry) -> AuditEntry:
    """Link `entry` to the chain and store it. Return the entry with its hashes.

    `entry.id` must be allocated in the same transaction: the lock on the id sequence prevents a fork of the chain.
    """
    _, head_hash = get_head_entry(connection)
    entry = replace(entry, previous=head_hash)
    entry = replace(entry, hash=entry.compute_hash())
    connection.execute(insert(audit_log), asdict(entry))
    return entry


def list_entries(connection: Connection, *conditions: ColumnElement[bool]) -> list[AuditEntry]:
    """Return the entries that satisfy `conditions`, oldest first."""
    return list(_iterate_entries(connection, *conditions))


def _iterate_entries(connection: Connection, *conditions: ColumnElement[bool]) -> Iterator[AuditEntry]:
    columns = (audit_log.c[entry_field.name] for entry_field in fields(AuditEntry))
    with connection.execute(select(*columns).where(*conditions).order_by(audit_log.c.id)) as rows:
        yield from starmap(AuditEntry, rows)


def get_instruction_history(connection: Connection, kind: InstructionKind, name: str) -> list[AuditEntry]:
    """Return the entries for the instruction of `kind` and `name`, oldest first."""
    return list_entries(connection, audit_log.c.kind == kind, audit_log.c.name == name)


def find_entry(connection: Connection, id: str) -> AuditEntry:
    """Return the one entry whose hash starts with `id`, or raise `NotFoundError`."""
    matches = []
    if id.isalnum():
        matches = list_entries(connection, audit_log.c.hash.startswith(id.lower(), autoescape=True))
    if len(matches) != 1:
        raise NotFoundError(
            f"{len(matches) or 'No'} entries have an id that starts {id}. `scholiast journey` lists them."
        )
    return matches[0]


def is_undone(connection: Connection, entry_hash: str) -> bool:
    """Return whether the entry with `entry_hash` was reverted by an undo that was not itself reverted."""
    undo_entries = list_entries(connection, audit_log.c.action == f"undo {entry_hash[:SHORT_HASH_LENGTH]}")
    return bool(undo_entries) and not is_undone(connection, undo_entries[-1].hash)


def find_chain_errors(connection: Connection) -> Iterator[str]:
    """Yield a message for each entry whose hash, predecessor or base revision is wrong."""
    previous_hash = ""
    active_revisions: dict[tuple[str, str], str | None] = {}
    for entry in _iterate_entries(connection):
        is_linked = entry.previous == previous_hash and entry.hash == entry.compute_hash()
        if not is_linked or entry.base != active_revisions.get((entry.kind, entry.name)):
            short_hash = entry.hash[:SHORT_HASH_LENGTH]
            yield f"The audit log's hash chain is broken at entry {short_hash} ({entry.kind} {entry.name})."
        previous_hash = entry.hash
        active_revisions[entry.kind, entry.name] = entry.revision
