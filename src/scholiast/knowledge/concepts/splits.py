"""The owner's splits of namesakes: their log, and the renaming of the extracted rows that they cover."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row, Select, delete, exists, func, insert, select, update

from scholiast.core.errors import MisuseError, NotFoundError
from scholiast.core.identity import get_current_actor
from scholiast.knowledge.chunking import HEADING_SEPARATOR
from scholiast.knowledge.concepts.terms import compute_concept_key, format_qualified_name
from scholiast.knowledge.source_repository import create_scope_condition, resolve_scope
from scholiast.store.database import allocate_ids
from scholiast.store.schema.concepts import claims, concept_splits, mentions, relations
from scholiast.store.schema.sources import passages, sources

_ACTIVE_SPLIT_QUERY = select(concept_splits).where(concept_splits.c.undone.is_(None)).order_by(concept_splits.c.id)


@dataclass(frozen=True)
class ConceptSplit:
    """A log entry: in `source`, a name means the concept `name`."""

    name: str  # with its qualifier, such as "Mercury (planet)"
    source: str
    section: str  # a heading; empty if the split covers the whole source
    person: str
    time: datetime
    undone_by: str | None
    undone: datetime | None


def create_split(
    connection: Connection, key: str, name: str, qualifier: str, source_names: Sequence[str], section: str
) -> str:
    """Move the mentions of `key` in `source_names` to a new concept, and return its name.

    `name` is the spelling of `key`. A `section` restricts the split to the passages under that heading.
    """
    qualified_name = format_qualified_name(name, qualifier)
    qualified_key = _qualify_key(key, qualifier)
    if qualified_key not in load_split_keys(connection) and _has_mentions(connection, qualified_key):
        raise MisuseError(f'The sources already have a concept "{qualified_name}". Choose another label.')
    locations_by_id: dict[int, str] = {}
    for source_name in source_names:
        locations_by_id |= _find_mentioning_sources(connection, key, name, source_name, section)
    shared_values = {
        "key": key,
        "name": name,
        "qualifier": qualifier,
        "section": section,
        "person": get_current_actor().name,
        "time": time.time(),
    }
    split_ids = allocate_ids(connection, len(locations_by_id))
    for split_id, (source_id, location) in zip(split_ids, locations_by_id.items(), strict=True):
        values = {"id": split_id, "source": source_id, "location": location}
        connection.execute(insert(concept_splits), shared_values | values)
    for split in connection.execute(_ACTIVE_SPLIT_QUERY.where(concept_splits.c.id >= split_ids[0])).all():
        _apply_split(connection, split, _select_covered_passages(split))
    if not _has_mentions(connection, key):
        raise MisuseError(f'No other passage mentions "{name}", so there is no namesake to split it from.')
    return qualified_name


def undo_split(connection: Connection, qualified_key: str, qualified_name: str) -> None:
    """Return the mentions of `qualified_key` to the concept that it was split from. The log entries are kept."""
    splits = [
        split for split in connection.execute(_ACTIVE_SPLIT_QUERY).all() if _compute_split_key(split) == qualified_key
    ]
    if not splits:
        raise NotFoundError(f'No split is called "{qualified_name}". `scholiast concepts splits` lists them.')
    for split in splits:
        _rename_rows(connection, _select_covered_passages(split), qualified_key, split.key, split.name)
        undo_values = {"undone": time.time(), "undone_by": get_current_actor().name}
        connection.execute(update(concept_splits).where(concept_splits.c.id == split.id).values(undo_values))


def apply_splits(connection: Connection, passage_ids: Sequence[int]) -> None:
    """Apply the active splits to the rows that were just extracted from `passage_ids`."""
    splits = connection.execute(_ACTIVE_SPLIT_QUERY).all()
    if not splits:
        return
    source_query = select(sources.c.id, sources.c.location).join(passages).where(passages.c.id.in_(passage_ids))
    ids_by_location = {location: source_id for source_id, location in connection.execute(source_query.distinct())}
    source_ids = set(ids_by_location.values())
    for split in splits:
        if split.source not in source_ids and split.location in ids_by_location:
            # The source was removed and studied again. Its new id lets the split follow a later move.
            new_values = {"source": ids_by_location[split.location]}
            connection.execute(update(concept_splits).where(concept_splits.c.id == split.id).values(new_values))
        if split.source in source_ids or split.location in ids_by_location:
            _apply_split(connection, split, _select_covered_passages(split).where(passages.c.id.in_(passage_ids)))


def list_splits(connection: Connection) -> list[ConceptSplit]:
    """Return all splits, including undone ones, oldest first."""
    current_location = func.coalesce(sources.c.location, concept_splits.c.location).label("current_location")
    query = (
        select(concept_splits, current_location)
        .outerjoin(sources, sources.c.id == concept_splits.c.source)
        .order_by(concept_splits.c.id)
    )
    return [
        ConceptSplit(
            name=format_qualified_name(row.name, row.qualifier),
            source=row.current_location,
            section=row.section,
            person=row.person,
            time=datetime.fromtimestamp(int(row.time), UTC),
            undone_by=row.undone_by,
            undone=datetime.fromtimestamp(int(row.undone), UTC) if row.undone else None,
        )
        for row in connection.execute(query)
    ]


def load_split_keys(connection: Connection) -> set[str]:
    """Return the keys of the concepts that active splits created."""
    return {_compute_split_key(split) for split in connection.execute(_ACTIVE_SPLIT_QUERY)}


def _qualify_key(key: str, qualifier: str) -> str:
    return format_qualified_name(key, compute_concept_key(qualifier.lower()))


def _compute_split_key(split: Row[Any]) -> str:
    return _qualify_key(split.key, split.qualifier)


def _has_mentions(connection: Connection, key: str) -> bool:
    return bool(connection.scalar(select(exists().where(mentions.c.key == key))))


def _find_mentioning_sources(
    connection: Connection, key: str, name: str, source_name: str, section: str
) -> dict[int, str]:
    """Return, by id, the location of each source in the file, directory or site `source_name` that mentions `key`."""
    passage_query = _filter_section(
        select(sources.c.id, sources.c.location).select_from(sources.join(passages).join(mentions)), section
    )
    query = passage_query.where(mentions.c.key == key, create_scope_condition(resolve_scope(connection, source_name)))
    locations_by_id = dict(connection.execute(query.distinct().order_by(sources.c.id)).all())
    if not locations_by_id:
        scope = f'The section "{section}" of {source_name}' if section else source_name
        raise NotFoundError(
            f'{scope} does not mention "{name}". `scholiast concepts show` lists where it is discussed.'
        )
    return locations_by_id


def _filter_section[*Ts](query: Select[*Ts], section: str) -> Select[*Ts]:
    """Restrict `query` to the passages whose heading path contains the whole heading `section`."""
    if not section:
        return query
    delimited_path = HEADING_SEPARATOR + passages.c.context + HEADING_SEPARATOR
    # LIKE ignores case only in SQLite, so a replacement tests for the substring.
    return query.where(
        func.replace(delimited_path, HEADING_SEPARATOR + section + HEADING_SEPARATOR, "") != delimited_path
    )


def _select_covered_passages(split: Row[Any]) -> Select[int]:
    source_ids = select(sources.c.id).where((sources.c.id == split.source) | (sources.c.location == split.location))
    return _filter_section(select(passages.c.id).where(passages.c.source.in_(source_ids)), split.section)


def _apply_split(connection: Connection, split: Row[Any], passage_ids: Select[int]) -> None:
    qualified_name = format_qualified_name(split.name, split.qualifier)
    _rename_rows(connection, passage_ids, split.key, _compute_split_key(split), qualified_name)


def _rename_rows(connection: Connection, passage_ids: Select[int], old_key: str, new_key: str, new_name: str) -> None:
    """Replace `old_key` with `new_key` in the claims, relations and mentions of `passage_ids`."""
    claim_ids = select(claims.c.id).where(claims.c.passage.in_(passage_ids))
    for table, is_covered in (
        (mentions, mentions.c.passage.in_(passage_ids)),
        (relations, relations.c.claim.in_(claim_ids)),
    ):
        is_renamed = is_covered & (table.c.key == old_key)
        # A row that already has `new_key` would violate the primary key.
        other_rows = table.alias()
        same_columns = [other_rows.c[column.name] == column for column in table.primary_key if column.name != "key"]
        connection.execute(delete(table).where(is_renamed, exists().where(other_rows.c.key == new_key, *same_columns)))
        connection.execute(update(table).where(is_renamed).values(key=new_key, name=new_name))
    has_old_subject = claims.c.passage.in_(passage_ids) & (claims.c.key == old_key)
    connection.execute(update(claims).where(has_old_subject).values(key=new_key, subject=new_name))
