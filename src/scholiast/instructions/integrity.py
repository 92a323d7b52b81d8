"""Verification of the `instructions` table against the audit log."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, select

from scholiast.core.errors import ScholiastError
from scholiast.instructions.audit_log import AuditEntry
from scholiast.instructions.revisions import SHORT_HASH_LENGTH, parse_revision
from scholiast.instructions.snapshot import compute_derived_columns
from scholiast.store.schema.instructions import instructions, revisions


@dataclass
class _ExpectedRow:
    kind: str
    name: str
    revision: str
    until: int | None = None


def find_row_errors(connection: Connection, entries: Sequence[AuditEntry]) -> Iterator[str]:
    """Yield a message for each row of `instructions` that is missing or that differs from what `entries` imply."""
    expected_rows = _compute_expected_rows(entries)
    query = select(instructions, revisions).outerjoin(revisions, revisions.c.hash == instructions.c.revision)
    for row in connection.execute(query):
        expected_row = expected_rows.pop(row.id, None)
        if expected_row != _ExpectedRow(row.kind, row.name, row.revision, row.until) or not _matches_content(row):
            yield f"The {row.kind} {row.name} is not the approved revision {row.revision[:SHORT_HASH_LENGTH]}."
    for missing_row in expected_rows.values():
        yield f"The {missing_row.kind} {missing_row.name} is in the audit log but not among the instructions."


def _compute_expected_rows(entries: Sequence[AuditEntry]) -> dict[int, _ExpectedRow]:
    rows_by_id: dict[int, _ExpectedRow] = {}
    active_rows: dict[tuple[str, str], _ExpectedRow] = {}
    for entry in entries:
        key = (entry.kind, entry.name)
        if replaced_row := active_rows.pop(key, None):
            replaced_row.until = entry.id
        if entry.action == "purge":
            rows_by_id = {id: row for id, row in rows_by_id.items() if (row.kind, row.name) != key}
        if entry.revision:
            active_rows[key] = _ExpectedRow(entry.kind, entry.name, entry.revision)
            rows_by_id[entry.id] = active_rows[key]
    return rows_by_id


def _matches_content(row: Row[Any]) -> bool:
    """Return whether the revision of `row` matches its hash, and the derived columns match that revision."""
    try:
        expected_columns = compute_derived_columns(row.kind, row.name, parse_revision(row.revision, row.salt, row.body))
    except ScholiastError:
        return False
    return all(getattr(row, column) == value for column, value in expected_columns.items())
