"""The SQL of verification and retraction."""

import time
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, func, insert, select, update

from scholiast.knowledge.source_repository import compute_text_fingerprint, create_scope_condition
from scholiast.store.database import split_into_batches
from scholiast.store.schema.sources import asked_questions, passages, source_texts, sources
from scholiast.store.schema.verification import retractions


def find_source_with_passage(connection: Connection, location: str, offset: int) -> Row[Any] | None:
    """Return the source at `location`, with the text of the passage that contains `offset` as `passage`."""
    earlier_passages = select(passages.c.text).where(passages.c.source == sources.c.id, passages.c.start <= offset)
    passage = earlier_passages.order_by(passages.c.start.desc()).limit(1).scalar_subquery().label("passage")
    return connection.execute(select(sources, passage).where(sources.c.location == location)).first()


def load_text_prefix(connection: Connection, source_id: int, length: int) -> str:
    """Return the first `length` characters of the source `source_id`."""
    query = select(func.substr(source_texts.c.text, 1, length)).where(source_texts.c.source == source_id)
    return connection.scalar(query) or ""


def load_passages(connection: Connection, passage_ids: Collection[int], excluded_location: str) -> Sequence[Row[Any]]:
    """Return the passages in `passage_ids`, except those of the source at `excluded_location`."""
    query = select(sources.c.location, *passages.c["start", "text", "blocks"]).join(sources).order_by(passages.c.id)
    return connection.execute(
        query.where(passages.c.id.in_(passage_ids), sources.c.location != excluded_location)
    ).all()


def list_source_locations(connection: Connection) -> set[str]:
    """Return the location of every source."""
    return set(connection.scalars(select(sources.c.location)))


def find_sources_and_copies(connection: Connection, scope: str) -> dict[str, int]:
    """Return the ids, by location, of the sources in `scope` and of their exact copies."""
    rows = connection.execute(select(sources).where(_create_copy_condition(scope)))
    return {row.location: row.id for row in rows}


def count_passages_and_copies(connection: Connection, scope: str) -> int:
    """Count the passages of the sources in `scope` and of their exact copies."""
    query = select(func.count()).select_from(passages.join(sources)).where(_create_copy_condition(scope))
    return connection.execute(query).scalar_one()


def _create_copy_condition(scope: str) -> ColumnElement[bool]:
    checksums = select(sources.c.checksum).where(create_scope_condition(scope)).correlate(None)
    return sources.c.checksum.in_(checksums)


def contains_quote(connection: Connection, source_ids: Sequence[int], quote: str) -> bool:
    """Return whether the text of any source in `source_ids` contains `quote`."""
    query = select(source_texts.c.source).where(source_texts.c.text.contains(quote, autoescape=True))
    return any(
        connection.scalar(query.where(source_texts.c.source.in_(batch))) for batch in split_into_batches(source_ids)
    )


def compute_fingerprints(connection: Connection, source_ids: Sequence[int]) -> dict[str, str]:
    """Return the text fingerprint, by location, of each source in `source_ids`."""
    query = select(sources.c.location, source_texts.c.text).join(source_texts)
    return {
        location: compute_text_fingerprint(text)
        for batch in split_into_batches(source_ids)
        for location, text in connection.execute(query.where(sources.c.id.in_(batch)))
    }


def list_retractions(connection: Connection) -> Sequence[Row[Any]]:
    """Return the rows of all retractions, oldest first."""
    return connection.execute(select(retractions).order_by(retractions.c.time)).all()


def insert_retraction(connection: Connection, scope: str, reason: str, fingerprints: dict[str, str]) -> None:
    """Record that `scope` is retracted. `fingerprints` identifies the retracted texts, by location."""
    row = {"scope": scope, "time": time.time(), "reason": reason, "fingerprints": fingerprints}
    connection.execute(insert(retractions), row)


def delete_retraction(connection: Connection, scope: str) -> dict[str, str]:
    """Delete the retraction of `scope`, if there is one, and return its fingerprints."""
    statement = delete(retractions).where(retractions.c.scope == scope).returning(retractions.c.fingerprints)
    return connection.scalar(statement) or {}


def list_answers(connection: Connection, withdrawn_scope: str | None) -> Sequence[Row[Any]]:
    """Return the answers that the retraction of `withdrawn_scope` withdrew or, for `None`, those not withdrawn."""
    query = select(asked_questions).where(asked_questions.c.withdrawn == withdrawn_scope)
    return connection.execute(query.order_by(asked_questions.c.id)).all()


def set_withdrawn_scope(connection: Connection, answer_ids: Sequence[int], scope: str | None) -> None:
    """Mark the answers in `answer_ids` as withdrawn by the retraction of `scope`. `None` restores them."""
    for batch in split_into_batches(answer_ids):
        connection.execute(update(asked_questions).where(asked_questions.c.id.in_(batch)).values(withdrawn=scope))
