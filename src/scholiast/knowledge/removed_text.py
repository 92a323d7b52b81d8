"""Records hashes of deleted source text, so that a later purge can find quotes of it without the text itself."""

from collections.abc import Iterable, Iterator, Sequence

from sqlalchemy import Connection, insert, select

from scholiast.store.database import allocate_ids, split_into_batches
from scholiast.store.schema.source_history import removed_texts
from scholiast.store.schema.sources import asked_questions, passages, source_texts, sources
from scholiast.text.shingles import compute_quote_shingles, encode_hashes


def record_removed_sources(connection: Connection, source_ids: Sequence[int]) -> None:
    """Record the text of the sources `source_ids`. Call this before they are deleted."""
    for source_id in source_ids:
        texts = connection.scalars(select(source_texts.c.text).where(source_texts.c.source == source_id))
        _insert_record(connection, source_id, texts)


def record_removed_passages(connection: Connection, source_id: int, passage_ids: Sequence[int]) -> None:
    """Record the text of `passage_ids`. Call this before the source's row is updated, to keep its old location."""
    _insert_record(connection, source_id, _load_passage_texts(connection, passage_ids))


def record_cited_sources(connection: Connection) -> None:
    """Create a record for each source that appears only in citations. Earlier releases did not record removals."""
    citation_lists = connection.scalars(select(asked_questions.c.citations))
    locations = {citation["source"] for citations in citation_lists for citation in citations}
    for table in (sources, removed_texts):
        locations.difference_update(connection.scalars(select(table.c.location)))
    for location in locations:
        [record_id] = allocate_ids(connection, 1)
        # The source's id is unknown. A negative one is unique, and precedes the sequence number of every backup.
        row = {"id": record_id, "source": -record_id, "location": location, "title": "", "shingles": b""}
        connection.execute(insert(removed_texts), row)


def _load_passage_texts(connection: Connection, passage_ids: Sequence[int]) -> Iterator[str]:
    for batch in split_into_batches(passage_ids):
        rows = connection.execute(select(passages.c.heading, passages.c.text).where(passages.c.id.in_(batch)))
        yield "\n".join(f"{heading}\n{text}" for heading, text in rows)


def _insert_record(connection: Connection, source_id: int, texts: Iterable[str]) -> None:
    shingles = encode_hashes(compute_quote_shingles(texts))
    source = connection.execute(select(sources.c.location, sources.c.title).where(sources.c.id == source_id)).first()
    if source:  # another process may have removed or purged it
        row = {"source": source_id, "location": source.location, "title": source.title, "shingles": shingles}
        [record_id] = allocate_ids(connection, 1)
        connection.execute(insert(removed_texts).values(id=record_id, **row))
