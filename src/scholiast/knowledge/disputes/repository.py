"""Storing detected conflicts, and loading disputes."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, delete, func, insert, select, true, update

from scholiast.knowledge.answers import Quote
from scholiast.knowledge.disputes.detection import Copies, DetectedConflict
from scholiast.knowledge.disputes.judging import ConflictKind
from scholiast.knowledge.disputes.passage_repository import filter_existing_ids, load_passage_rows
from scholiast.knowledge.disputes.passages import ParsedPassage, Statement
from scholiast.knowledge.disputes.resolutions import DisputeState, Resolution, load_histories
from scholiast.knowledge.locators import find_span_origin
from scholiast.store.database import split_into_batches
from scholiast.store.schema.disputes import conflict_versions, conflicts, legacy_disputes, resolutions
from scholiast.store.trust import TrustRules

_PAIRED_COPY_COUNT = 3  # each copy is stored with this many of the other side, so that it outlives any one of them
_IS_UNRESOLVED = conflicts.c.dispute.not_in(select(resolutions.c.dispute).correlate(None))


@dataclass(frozen=True)
class DisputeSide(Quote):
    copies: tuple[str, ...] = ()  # other sources with the same statement
    columns: str = ""  # the table header, if the quote is a row


@dataclass(frozen=True)
class Dispute:
    id: str
    kind: ConflictKind
    state: DisputeState
    sides: tuple[DisputeSide, DisputeSide]
    kept: int | None = None  # the number of the side that the owner kept: 1 or 2
    scope: str = ""  # the owner's description of when each side applies
    person: str = ""  # who resolved it
    revision: int = 0  # the length of `history`; a decision passes it back
    history: tuple[Resolution, ...] = ()  # oldest first
    versions: tuple[DisputeSide, ...] = ()  # older values of the same fact, newest first


class SourceSpan(NamedTuple):
    source: str
    start: int
    end: int


_EMPTY_SPAN = SourceSpan("", 0, 0)


def has_unsaved_conflicts(connection: Connection, detected: Iterable[DetectedConflict]) -> bool:
    """Return whether `save_conflicts` would store anything."""
    return any(any(_build_unsaved_rows(connection, conflict)) for conflict in detected)


def save_conflicts(connection: Connection, detected: Iterable[DetectedConflict]) -> None:
    """Store what is new in `detected`. A dispute with versions replaces the open disputes among them."""
    for conflict in detected:
        conflict_rows, version_rows = _build_unsaved_rows(connection, conflict)
        if conflict_rows:
            connection.execute(insert(conflicts), conflict_rows)
        if version_rows:
            connection.execute(insert(conflict_versions), version_rows)
            _delete_subsumed_disputes(connection, conflict, version_rows[0]["dispute"])


def load_unconfirmed_pairs(connection: Connection) -> dict[str, tuple[Statement, Statement]]:
    """Return the sides, by dispute id, of each open dispute that the entailment model has not checked."""
    rows = connection.execute(select(conflicts).where(~conflicts.c.is_confirmed, _IS_UNRESOLVED)).all()
    passages = _load_passages(connection, {passage_id for row in rows for passage_id in (row.first, row.second)})
    return {
        row.dispute: (
            passages[row.first].get_statement(row.first_start, row.first_end),
            passages[row.second].get_statement(row.second_start, row.second_end),
        )
        for row in rows
    }


def apply_verdicts(connection: Connection, verdicts: Mapping[str, bool]) -> None:
    """Confirm each dispute whose value in `verdicts` is true, and delete the others unless they are resolved."""
    for dispute_id, is_conflict in verdicts.items():
        has_id = conflicts.c.dispute == dispute_id
        if is_conflict:
            connection.execute(update(conflicts).where(has_id).values(is_confirmed=True))
        else:
            connection.execute(delete(conflicts).where(has_id, ~conflicts.c.is_confirmed, _IS_UNRESOLVED))


def create_state_condition(state: str | None) -> ColumnElement[bool]:
    """Return the `load_disputes` condition for disputes in `state`. `None` and "all" match every state."""
    if state in ("all", None):
        return true()
    if state == "open":
        return _IS_UNRESOLVED
    resolved_ids = select(resolutions.c.dispute).correlate(None)
    return conflicts.c.dispute.in_(resolved_ids.where(resolutions.c.state == state))


def create_id_prefix_condition(prefix: str) -> ColumnElement[bool]:
    """Return the `load_disputes` condition for disputes whose id starts with `prefix`."""
    return conflicts.c.dispute.startswith(prefix.encode(errors="replace").decode(), autoescape=True)


def create_passage_condition(passage_ids: Collection[int]) -> ColumnElement[bool]:
    """Return the `load_disputes` condition for disputes with a side or a version in one of `passage_ids`."""
    has_side = conflicts.c.first.in_(passage_ids) | conflicts.c.second.in_(passage_ids)
    side_ids = select(conflicts.c.dispute).where(has_side).correlate(None)
    version_ids = select(conflict_versions.c.dispute).where(conflict_versions.c.passage.in_(passage_ids))
    return conflicts.c.dispute.in_(side_ids.union(version_ids))


def count_open_disputes(connection: Connection) -> int:
    return connection.scalar(select(func.count(conflicts.c.dispute.distinct())).where(_IS_UNRESOLVED)) or 0


def has_disputes(connection: Connection, passage_ids: Collection[int]) -> bool:
    """Return whether a dispute has a side or a version in one of `passage_ids`."""
    query = select(conflicts.c.dispute).where(create_passage_condition(passage_ids))
    return connection.scalar(query.limit(1)) is not None


def load_disputes(
    connection: Connection,
    trust_rules: TrustRules,
    condition: ColumnElement[bool],
    preferred_span: SourceSpan | None = None,
) -> list[Dispute]:
    """Return the disputes whose conflicts match `condition`, sorted by source and offset.

    If a side has copies, the one that overlaps `preferred_span` represents it, or else the first by source name.
    """
    query = select(conflicts, *resolutions.c["state", "kept", "scope", "person"]).where(condition)
    rows_by_dispute: dict[str, list[Row[Any]]] = {}
    passage_ids = set()
    for row in connection.execute(query.outerjoin(resolutions, resolutions.c.dispute == conflicts.c.dispute)):
        rows_by_dispute.setdefault(row.dispute, []).append(row)
        passage_ids |= {row.first, row.second}
    version_rows = _load_version_rows(connection, list(rows_by_dispute))
    passage_ids |= {row.passage for rows in version_rows.values() for row in rows}
    passages = _load_passages(connection, passage_ids)
    histories = load_histories(connection, list(rows_by_dispute))

    def create_side(passage_id: int, start: int, end: int) -> DisputeSide:
        return _create_side(passages[passage_id].get_statement(start, end), trust_rules)

    def merge_copies(spans: set[tuple[int, int, int]]) -> DisputeSide:
        copies = [create_side(*span) for span in spans]
        span = preferred_span or _EMPTY_SPAN
        representative = min(copies, key=lambda side: (not side.overlaps_range(*span), side.source, side.start))
        other_sources = {side.source for side in copies} - {representative.source}
        return replace(representative, copies=tuple(sorted(other_sources)))

    disputes = []
    for dispute_id, rows in rows_by_dispute.items():
        first = merge_copies({(row.first, row.first_start, row.first_end) for row in rows})
        second = merge_copies({(row.second, row.second_start, row.second_end) for row in rows})
        row = rows[0]
        disputes.append(
            Dispute(
                id=dispute_id,
                kind=row.kind,
                state=row.state or "open",
                sides=(first, second),
                kept=row.kept,
                scope=row.scope or "",
                person=row.person or "",
                revision=len(histories[dispute_id]),
                history=tuple(histories[dispute_id]),
                versions=tuple(create_side(row.passage, row.start, row.end) for row in version_rows[dispute_id]),
            )
        )
    return sorted(disputes, key=lambda dispute: (min((side.source, side.start) for side in dispute.sides), dispute.id))


def _identify_dispute(connection: Connection, conflict: DetectedConflict) -> tuple[str, Copies, Copies]:
    """Return the id of `conflict` and its sides in order. A legacy dispute keeps its id and its side numbers."""
    first, second = conflict.sides
    query = select(legacy_disputes).where(legacy_disputes.c.first_key.in_([first[0].key, second[0].key]))
    heading = conflict.distinguishing_heading
    for row in connection.execute(query.order_by(legacy_disputes.c.dispute)):
        if heading and row.heading_digest != hashlib.sha256(heading.encode()).hexdigest():
            continue
        for sides in ((first, second), (second, first)):
            if (row.first_key, row.second_key) == (sides[0][0].key, sides[1][0].key):
                return row.dispute, *sides
    return conflict.dispute_id, first, second


def _build_unsaved_rows(
    connection: Connection, conflict: DetectedConflict
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Return the rows of `conflicts` and `conflict_versions` that are not stored, and whose passages still exist."""
    dispute_id, first_copies, second_copies = _identify_dispute(connection, conflict)
    statements = (*first_copies, *second_copies, *conflict.versions)
    existing_ids = filter_existing_ids(connection, [statement.passage.id for statement in statements])
    pairs = (
        *product(first_copies[:_PAIRED_COPY_COUNT], second_copies),
        *product(first_copies, second_copies[:_PAIRED_COPY_COUNT]),
    )
    pairs_by_ids = {(first.passage.id, second.passage.id): (first, second) for first, second in pairs}
    stored_query = select(*conflicts.c["first", "second"]).where(conflicts.c.dispute == dispute_id)
    stored_pairs = set(map(tuple, connection.execute(stored_query)))
    conflict_rows = [
        {
            "dispute": dispute_id,
            "kind": conflict.kind,
            "first": first.passage.id,
            "first_start": first.start,
            "first_end": first.end,
            "second": second.passage.id,
            "second_start": second.start,
            "second_end": second.end,
            "is_confirmed": conflict.is_confirmed,
        }
        for passage_ids, (first, second) in pairs_by_ids.items()
        if passage_ids not in stored_pairs and existing_ids.issuperset(passage_ids)
    ]
    unsaved_ids = existing_ids - {row.passage for row in _load_version_rows(connection, [dispute_id])[dispute_id]}
    versions = {version.passage.id: version for version in conflict.versions}
    version_rows = [
        {"dispute": dispute_id, "passage": passage_id, "start": version.start, "end": version.end, "rank": rank}
        for rank, (passage_id, version) in enumerate(versions.items())
        if passage_id in unsaved_ids
    ]
    return conflict_rows, version_rows


def _delete_subsumed_disputes(connection: Connection, conflict: DetectedConflict, dispute_id: str) -> None:
    """Delete the open disputes other than `dispute_id` whose sides are both statements of `conflict`."""
    positions = {statement.position for statement in (*conflict.sides[0], *conflict.sides[1], *conflict.versions)}
    subsumed_ids = {
        row.dispute
        for batch in split_into_batches([passage_id for passage_id, _ in positions])
        for row in connection.execute(select(conflicts).where(conflicts.c.first.in_(batch), _IS_UNRESOLVED))
        if positions.issuperset([(row.first, row.first_start), (row.second, row.second_start)])
    }
    for batch in split_into_batches(list(subsumed_ids - {dispute_id})):
        connection.execute(delete(conflicts).where(conflicts.c.dispute.in_(batch)))
        connection.execute(delete(conflict_versions).where(conflict_versions.c.dispute.in_(batch)))


def _load_version_rows(connection: Connection, dispute_ids: Sequence[str]) -> dict[str, list[Row[Any]]]:
    rows: dict[str, list[Row[Any]]] = {dispute_id: [] for dispute_id in dispute_ids}
    for batch in split_into_batches(dispute_ids):
        query = select(conflict_versions).where(conflict_versions.c.dispute.in_(batch))
        for row in connection.execute(query.order_by(*conflict_versions.c["rank", "passage"])):
            rows[row.dispute].append(row)
    return rows


def _load_passages(connection: Connection, passage_ids: Collection[int]) -> dict[int, ParsedPassage]:
    return {row.id: ParsedPassage(row) for row in load_passage_rows(connection, list(passage_ids))}


def _create_side(statement: Statement, trust_rules: TrustRules) -> DisputeSide:
    row = statement.passage.row
    origin = find_span_origin(row.locators, statement.start, statement.end)
    return DisputeSide(
        source=row.location,
        title=row.title,
        heading=row.heading,
        page=row.page,
        quote=statement.quote,
        start=row.start + statement.start,
        end=row.start + statement.end,
        trust=trust_rules.get_label(row.origin),
        columns=statement.columns,
        locator=origin.locator,
        is_ocr=origin.is_ocr,
    )
