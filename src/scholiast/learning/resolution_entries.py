"""The history entries for decisions on disputes. The id of one is DISPUTE-REVISION."""

import re
from typing import TYPE_CHECKING, Any

from sqlalchemy import ColumnElement, Connection, Row, select

from scholiast.core.formatting import collapse_whitespace, truncate_text
from scholiast.instructions.authors import OWNER
from scholiast.learning.history_entries import EntryStatus, HistoryEntry
from scholiast.store.schema.disputes import conflicts, resolution_history
from scholiast.store.tainted_files import TaintedFiles
from scholiast.store.trust import TrustRules
from scholiast.text.dates import to_local_datetime

if TYPE_CHECKING:
    from scholiast.knowledge.disputes.repository import Dispute

_ID_PATTERN = re.compile(r"(?P<dispute>[0-9a-f]+)-(?P<revision>[0-9]{1,9})")
_MAX_QUOTE_LENGTH = 200


def create_id_condition(id: str) -> ColumnElement[bool] | None:
    """Return the condition on `resolution_history` for the entry `id`, or None if `id` has another format."""
    match = _ID_PATTERN.fullmatch(id)
    if match is None:
        return None
    has_dispute = resolution_history.c.dispute.startswith(match["dispute"])
    return has_dispute & (resolution_history.c.revision == int(match["revision"]))


def load_resolution_entries(
    connection: Connection, tainted_files: TaintedFiles, condition: ColumnElement[bool]
) -> dict[int, tuple[HistoryEntry, str]]:
    """Return, by row id, each entry that matches `condition`, with the sources and whole quotes of its dispute."""
    from scholiast.knowledge.disputes.repository import load_disputes

    rows = connection.execute(select(resolution_history).where(condition)).all()
    has_id = conflicts.c.dispute.in_({row.dispute for row in rows})
    trust_rules = TrustRules(connection, tainted_files)
    disputes = {dispute.id: dispute for dispute in load_disputes(connection, trust_rules, has_id)}
    entries = {}
    for row in rows:
        dispute = disputes.get(row.dispute)
        entry = HistoryEntry(
            id=f"{row.dispute}-{row.revision}",
            time=to_local_datetime(row.time),
            kind="dispute",
            name=row.dispute,
            action="reopen" if row.state == "open" else "resolve",
            summary=_summarize_resolution(row, dispute),
            revision=None,
            conversation=None,
            author=OWNER,
            approver=row.person,
            author_name=row.person,
            status=_get_status(row, dispute),
        )
        sides = dispute.sides if dispute else ()
        entries[row.id] = (entry, "\n".join(f"{side.source}\n{side.quote}" for side in sides))
    return entries


def _summarize_resolution(row: Row[Any], dispute: Dispute | None) -> str:
    quotes = ["side 1", "side 2"]
    if dispute:
        quotes = [f'"{truncate_text(side.quote, _MAX_QUOTE_LENGTH)}"' for side in dispute.sides]
    first, second = quotes
    match row.state:
        case "kept":
            return f"Keep {first} over {second}" if row.kept == 1 else f"Keep {second} over {first}"
        case "scoped":
            return f'Keep both {first} and {second}, with the note "{collapse_whitespace(row.scope)}"'
        case "dismissed":
            return f"Dismiss the dispute between {first} and {second}"
    return f"Reopen the dispute between {first} and {second}"


def _get_status(row: Row[Any], dispute: Dispute | None) -> EntryStatus:
    if dispute is None:
        return "removed"
    if dispute.state == "open":
        return "reopened"
    return "active" if dispute.revision == row.revision else "superseded"
