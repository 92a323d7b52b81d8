"""The queries with which dispute detection reads passages."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Select, func, select

from scholiast.knowledge.disputes.publications import MAX_SMALL_PUBLICATION_PASSAGES, Publication
from scholiast.store.database import split_into_batches
from scholiast.store.schema.sources import passages, sources


def load_passage_rows(connection: Connection, passage_ids: Sequence[int]) -> Iterator[Row[Any]]:
    """Yield the row of each existing passage in `passage_ids`, with the columns that describe its source."""
    query: Select[Any] = select(
        *passages.c["id", "source", "start", "page", "context", "heading", "columns", "text", "blocks", "locators"],
        *sources.c["location", "origin", "root", "title"],
    )
    for batch in split_into_batches(passage_ids):
        yield from connection.execute(query.join(sources).where(passages.c.id.in_(batch)))


def find_overlapping_passages(connection: Connection, source: str, start: int, end: int) -> Sequence[int]:
    """Return the ids of the passages of `source` that overlap the span from `start` to `end`."""
    overlaps = (passages.c.start < end) & (passages.c.start + func.length(passages.c.text) > start)
    return connection.scalars(select(passages.c.id).join(sources).where(sources.c.location == source, overlaps)).all()


def filter_existing_ids(connection: Connection, passage_ids: Sequence[int]) -> set[int]:
    """Return those of `passage_ids` that have not been deleted."""
    return {
        passage_id
        for batch in split_into_batches(passage_ids)
        for passage_id in connection.scalars(select(passages.c.id).where(passages.c.id.in_(batch)))
    }


def count_passages_after(connection: Connection, after_id: int) -> int:
    """Return the number of passages with an id above `after_id`."""
    return connection.scalar(select(func.count()).where(passages.c.id > after_id)) or 0


def list_passage_ids(connection: Connection, after_id: int) -> Sequence[int]:
    """Return the passage ids above `after_id`."""
    return connection.scalars(select(passages.c.id).where(passages.c.id > after_id)).all()


def list_source_passage_ids(connection: Connection, source_ids: Sequence[int]) -> Sequence[int]:
    """Return the ids of the passages of `source_ids`."""
    return connection.scalars(select(passages.c.id).where(passages.c.source.in_(source_ids))).all()


def count_passages_by_source(connection: Connection) -> Iterator[Row[Any]]:
    """Yield the `id`, `root`, `location` and `passage_count` of each source that has passages."""
    query: Select[Any] = select(*sources.c["id", "root", "location"], func.count().label("passage_count"))
    yield from connection.execute(query.join(passages).group_by(sources.c.id))


def is_large_publication(connection: Connection, publication: Publication) -> bool:
    """Return whether `publication` has more than `MAX_SMALL_PUBLICATION_PASSAGES` passages."""
    location = sources.c.location
    # PostgreSQL rejects BETWEEN with the COLLATE clause that this column adds to its parameters.
    has_prefix = (location >= publication.prefix) & (location <= f"{publication.prefix}\U0010ffff")
    has_suffix = location.endswith(publication.suffix, autoescape=True)
    query = select(passages.c.id).join(sources).where(has_prefix, has_suffix)
    return connection.scalar(query.offset(MAX_SMALL_PUBLICATION_PASSAGES).limit(1)) is not None
