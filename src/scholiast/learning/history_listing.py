"""Listing the history, by merging the audit log, the unverified and rejected proposals, and the resolutions."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, islice
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, false, select

from scholiast.core.errors import NotFoundError
from scholiast.instructions.audit_log import AuditEntry, find_entry
from scholiast.instructions.proposals import Proposal, list_proposals
from scholiast.learning.change_summaries import SummaryCache, format_search_text
from scholiast.learning.history_entries import HistoryEntry, create_history_entries
from scholiast.learning.resolution_entries import create_id_condition, load_resolution_entries
from scholiast.store.database import split_into_batches
from scholiast.store.schema.disputes import resolution_history
from scholiast.store.schema.instructions import audit_log, instructions, proposals
from scholiast.store.tainted_files import TaintedFiles
from scholiast.text.dates import parse_start_time

_BATCH_SIZE = 500
_MIN_PROPOSAL_ID_PREFIX = 4
_KEY_COLUMNS = {audit_log: audit_log.c.id, proposals: proposals.c.number, resolution_history: resolution_history.c.id}
_SEARCHED_COLUMNS = {  # besides the text of the change
    audit_log: ("kind", "name", "action", "approver"),
    proposals: ("kind", "name", "state", "reason", "proposer", "decider"),
    resolution_history: ("person",),
}


@dataclass(frozen=True)
class HistoryFilter:
    """An empty field selects every entry."""

    kinds: Sequence[str] = ()  # instruction kinds, "dispute", and the proposal states "lead" and "rejected"
    name: str = ""
    since: str | None = None
    conversation: str = ""
    search: str = ""
    is_active_only: bool = False
    includes_rejections: bool = True
    includes_removals: bool = True


class _EntryKey(NamedTuple):
    table: Table
    number: int  # the value of the table's key column
    time: float


class HistoryLister:
    def __init__(self, tainted_files: TaintedFiles) -> None:
        self._tainted_files = tainted_files
        self._summary_cache = SummaryCache()
        self._search_text_cache = SummaryCache(format_search_text)

    def list_entries(
        self, connection: Connection, history_filter: HistoryFilter, limit: int, before: str | None = None
    ) -> list[HistoryEntry]:
        """Return up to `limit` entries that match `history_filter`, newest first, after the entry `before`."""
        if limit < 1:
            return []
        is_filtered_later = history_filter.search or before or history_filter.is_active_only
        keys = self._merge_keys(connection, history_filter, None if is_filtered_later else limit)
        if before:
            keys = _drop_through(keys, self._find_key(connection, before))
        batches = batched(keys, min(limit, _BATCH_SIZE), strict=False)
        entries = (entry for batch in batches for entry in self._load_entries(connection, batch))
        if history_filter.is_active_only:
            entries = (entry for entry in entries if entry.status == "active")
        return list(islice(entries, limit))

    def find_resolution(self, connection: Connection, id: str) -> HistoryEntry | None:
        """Return the decision on a dispute with `id`, or None if `id` has the format of another kind of entry."""
        key = _find_resolution_key(connection, id)
        return self._load_entries(connection, [key])[0] if key else None

    def _find_key(self, connection: Connection, id: str) -> _EntryKey:
        if key := _find_resolution_key(connection, id):
            return key
        record = find_record(connection, id)
        if isinstance(record, Proposal):
            return _EntryKey(proposals, record.number, record.time)
        return _EntryKey(audit_log, record.id, record.time)

    def _merge_keys(
        self, connection: Connection, history_filter: HistoryFilter, row_limit: int | None
    ) -> Iterable[_EntryKey]:
        """Audit entries and unverified proposals keep the order of their shared sequence, even if a clock was wrong."""
        words = history_filter.search.casefold().split()

        def iterate_keys(table: Table, state: str = "") -> Iterator[_EntryKey]:
            key_column = _KEY_COLUMNS[table]
            query = select(key_column, table.c.time).where(*_create_conditions(history_filter, table, state))
            if words:
                query = query.add_columns(_join_searched_columns(table))
            if state == "rejected":
                query = query.order_by(table.c.time.desc())
            rows: Sequence[Any] = connection.execute(query.order_by(key_column.desc()).limit(row_limit)).all()
            for row in self._search_rows(connection, table, rows, words) if words else rows:
                yield _EntryKey(table, row[0], row[1])

        changes = heapq.merge(iterate_keys(audit_log), iterate_keys(proposals, "lead"), key=lambda key: -key.number)
        rejections = iterate_keys(proposals, "rejected") if history_filter.includes_rejections else ()
        return heapq.merge(changes, rejections, iterate_keys(resolution_history), key=lambda key: -key.time)

    def _search_rows(
        self, connection: Connection, table: Table, rows: Sequence[Any], words: Sequence[str]
    ) -> Iterator[Any]:
        """Yield each of `rows` whose entry contains all `words`. A row has its key first, and its text last."""
        first_word, *other_words = words
        for batch in split_into_batches(rows):
            texts = self._load_search_texts(connection, table, [row[0] for row in batch])
            for row, text in zip(batch, texts, strict=True):
                folded_text = f"{row[-1]} {text}".casefold()
                if first_word in folded_text and all(word in folded_text for word in other_words):
                    yield row

    def _load_search_texts(self, connection: Connection, table: Table, numbers: list[int]) -> list[str]:
        key_column = _KEY_COLUMNS[table]
        if table is not resolution_history:
            return self._search_text_cache.get_summaries(connection, key_column, numbers)
        resolutions = load_resolution_entries(connection, self._tainted_files, key_column.in_(numbers))
        return [f"dispute {entry.id} {entry.summary} {sides}" for entry, sides in map(resolutions.__getitem__, numbers)]

    def _load_entries(self, connection: Connection, keys: Sequence[_EntryKey]) -> list[HistoryEntry]:
        entries: dict[tuple[Table, int], HistoryEntry] = {}
        for table, numbers in _group_numbers(keys).items():
            key_column = _KEY_COLUMNS[table]
            if table is resolution_history:
                resolutions = load_resolution_entries(connection, self._tainted_files, key_column.in_(numbers))
                entries |= {(table, number): entry for number, (entry, _) in resolutions.items()}
                continue
            rows = [row._asdict() for row in connection.execute(select(table).where(key_column.in_(numbers)))]
            row_numbers = [row[key_column.name] for row in rows]
            records = [Proposal.from_row(row) if table is proposals else AuditEntry(**row) for row in rows]
            summaries = self._summary_cache.get_summaries(connection, key_column, row_numbers)
            for number, entry in zip(row_numbers, create_history_entries(connection, records, summaries), strict=True):
                entries[table, number] = entry
        return [entries[key.table, key.number] for key in keys]


def find_record(connection: Connection, id: str) -> AuditEntry | Proposal:
    """Return the audit entry, or the unverified or rejected proposal, whose id starts with `id`."""
    if len(id) >= _MIN_PROPOSAL_ID_PREFIX and id.isalnum():
        has_prefix = proposals.c.id.startswith(id, autoescape=True)
        matches = list_proposals(connection, proposals.c.state.in_(["lead", "rejected"]), has_prefix)
        if len(matches) == 1:
            return matches[0]
    return find_entry(connection, id)


def _find_resolution_key(connection: Connection, id: str) -> _EntryKey | None:
    condition = create_id_condition(id)
    if condition is None:
        return None
    rows = connection.execute(select(*resolution_history.c["id", "time"]).where(condition)).all()
    if len(rows) != 1:
        raise NotFoundError(f"{len(rows) or 'No'} entries have the id {id}. `scholiast journey` lists them.")
    return _EntryKey(resolution_history, *rows[0])


def _join_searched_columns(table: Table) -> ColumnElement[str]:
    first_name, *other_names = _SEARCHED_COLUMNS[table]
    text: ColumnElement[str] = table.c[first_name]
    for name in other_names:
        text = text + " " + table.c[name]
    return text


def _create_conditions(history_filter: HistoryFilter, table: Table, state: str) -> Iterator[ColumnElement[bool]]:
    """`state` is that of the proposals, if `table` is `proposals`."""
    kinds = history_filter.kinds
    name = history_filter.name.lower()
    yield table.c.time >= parse_start_time(history_filter.since)
    if table is resolution_history:
        if history_filter.conversation or (kinds and "dispute" not in kinds):
            yield false()
        if name:
            yield table.c.dispute == name
        return
    if state:
        yield table.c.state == state
    if kinds and state not in kinds:
        # The concatenation stops the planner from using the index on `kind`, which would need a sort of all rows.
        yield (table.c.kind if name else table.c.kind + "").in_(kinds)
    if name:
        yield table.c.name == name
    if history_filter.conversation:
        yield table.c.conversation.startswith(history_filter.conversation, autoescape=True)
    if not history_filter.includes_removals:
        yield table.c.revision > ""
    if history_filter.is_active_only:
        yield false() if state else table.c.id.in_(select(instructions.c.id).where(instructions.c.until.is_(None)))


def _drop_through(keys: Iterable[_EntryKey], cursor: _EntryKey) -> Iterable[_EntryKey]:
    """Return the `keys` after `cursor`, or the older ones if it no longer matches the filter."""
    remaining_keys = iter(keys)
    older_keys = []
    for key in remaining_keys:
        if key.number == cursor.number and key.table is cursor.table:
            return remaining_keys
        if key.time < cursor.time:
            older_keys.append(key)
    return older_keys


def _group_numbers(keys: Iterable[_EntryKey]) -> dict[Table, list[int]]:
    numbers_by_table: dict[Table, list[int]] = {}
    for key in keys:
        numbers_by_table.setdefault(key.table, []).append(key.number)
    return numbers_by_table
