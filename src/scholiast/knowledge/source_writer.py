"""Writes and deletes sources, with their text, names and passages."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from sqlalchemy import Connection, Table, bindparam, delete, insert, select, update

from scholiast.documents.document import Document
from scholiast.knowledge.chunking import PASSAGE_COLLECTION, split_into_passages
from scholiast.knowledge.removed_text import record_removed_passages, record_removed_sources
from scholiast.knowledge.source_names import compute_source_names
from scholiast.store.database import allocate_ids, split_into_batches
from scholiast.store.schema.sources import passages, source_names, source_texts, sources, upload_contents

_INSERT_BATCH_SIZE = 2000

type _RowValues = dict[str, Any]
type _PassageKey = tuple[int, int, str]  # source id, digest and alias


@dataclass(frozen=True)
class SourceVersion:
    """The location and the change-detection data of a source. The field names are columns of `sources`."""

    location: str  # an absolute path or a URL
    origin: str  # the location after redirects
    root: str  # the argument of `study` under which it was found
    stamp: str  # a file's stat data, or a web page's fetch time
    checksum: str


@dataclass(frozen=True)
class ParsedSource:
    """A document that is ready to be stored."""

    version: SourceVersion
    document: Document
    replaced_source_id: int | None  # the stored source of which this is an edit or a rename
    reader_versions: dict[str, int] = field(default_factory=dict)
    upload_data: bytes | None = None  # kept so that a newer reader can parse it
    studied_time: float = field(default_factory=time.time)  # when this content was first ingested


def save_documents(connection: Connection, parsed_sources: Sequence[ParsedSource]) -> list[int]:
    """Insert or update `parsed_sources`. Unchanged passages keep their ids. Return the digests of deleted passages."""
    replaced_ids = [parsed.replaced_source_id for parsed in parsed_sources if parsed.replaced_source_id]
    unmatched_passage_ids = _load_passage_ids(connection, replaced_ids)
    for table in (source_texts, source_names, upload_contents):
        connection.execute(delete(table).where(table.c.source.in_(replaced_ids)))

    new_rows: dict[Table, list[_RowValues]] = {
        table: [] for table in (sources, source_texts, source_names, upload_contents, passages)
    }
    updated_sources: dict[int, _RowValues] = {}
    retained_passages: list[_RowValues] = []
    for parsed, new_id in zip(parsed_sources, allocate_ids(connection, len(parsed_sources)), strict=True):
        source_id = parsed.replaced_source_id or new_id
        document = parsed.document
        location = parsed.version.location
        alias = "" if document.title else _get_file_stem(location)
        title = document.title or alias
        source_row = {
            **vars(parsed.version),
            "title": title,
            "studied": parsed.studied_time,
            "warnings": document.warnings,
            "reader_versions": parsed.reader_versions,
        }
        if parsed.replaced_source_id:
            updated_sources[source_id] = source_row
        else:
            new_rows[sources].append({**source_row, "id": source_id})
        new_rows[source_texts].append({"source": source_id, "text": document.text})
        if parsed.upload_data:
            new_rows[upload_contents].append({"source": source_id, "data": parsed.upload_data})
        for name in compute_source_names(title, location):
            new_rows[source_names].append({"name": name, "source": source_id})
        for passage in split_into_passages(document):
            digest = PASSAGE_COLLECTION.compute_digest(f"{passage.context}\n{passage.text}")
            passage_row = {**vars(passage), "source": source_id, "digest": digest, "alias": alias}
            if matching_ids := unmatched_passage_ids.get((source_id, digest, alias)):
                retained_passages.append({**passage_row, "retained_id": matching_ids.pop()})
            else:
                new_rows[passages].append(passage_row)

    _update_sources(connection, updated_sources, unmatched_passage_ids)
    new_passage_ids = allocate_ids(connection, len(new_rows[passages]))
    for passage_row, passage_id in zip(new_rows[passages], new_passage_ids, strict=True):
        passage_row["id"] = passage_id
    for table, rows in new_rows.items():
        for batch in split_into_batches(rows, _INSERT_BATCH_SIZE):
            connection.execute(insert(table), batch)
    if retained_passages:
        connection.execute(update(passages).where(passages.c.id == bindparam("retained_id")), retained_passages)
    obsolete_ids = [passage_id for passage_ids in unmatched_passage_ids.values() for passage_id in passage_ids]
    return PASSAGE_COLLECTION.delete_rows(connection, obsolete_ids)


def update_source_stamps(connection: Connection, stamps_by_source_id: dict[int, str]) -> None:
    """Set the `stamp` column of sources whose content is unchanged."""
    if stamps_by_source_id:
        rows = [{"source_id": source_id, "stamp": stamp} for source_id, stamp in stamps_by_source_id.items()]
        connection.execute(update(sources).where(sources.c.id == bindparam("source_id")), rows)


def remove_sources(connection: Connection, source_ids: Sequence[int]) -> None:
    """Delete the sources `source_ids`, but keep hashes of their text for a later purge."""
    record_removed_sources(connection, source_ids)
    delete_sources(connection, source_ids)


def delete_sources(connection: Connection, source_ids: Sequence[int]) -> None:
    """Delete the sources `source_ids` with their text, passages and embeddings, and keep no record."""
    for batch in split_into_batches(source_ids):
        passage_ids = connection.scalars(select(passages.c.id).where(passages.c.source.in_(batch))).all()
        deleted_digests = PASSAGE_COLLECTION.delete_rows(connection, passage_ids)
        PASSAGE_COLLECTION.delete_unused_embeddings(connection, deleted_digests)
        connection.execute(delete(sources).where(sources.c.id.in_(batch)))


def _load_passage_ids(connection: Connection, source_ids: Sequence[int]) -> dict[_PassageKey, list[int]]:
    query = select(*passages.c["id", "source", "digest", "alias"]).where(passages.c.source.in_(source_ids))
    passage_ids: dict[_PassageKey, list[int]] = {}
    for passage_id, source_id, digest, alias in connection.execute(query):
        passage_ids.setdefault((source_id, digest, alias), []).append(passage_id)
    return passage_ids


def _update_sources(
    connection: Connection, rows_by_source_id: dict[int, _RowValues], obsolete_ids: dict[_PassageKey, list[int]]
) -> None:
    """Update each source's row, after recording the passages and the location that it loses."""
    obsolete_ids_by_source: dict[int, list[int]] = {source_id: [] for source_id in rows_by_source_id}
    for (source_id, _, _), passage_ids in obsolete_ids.items():
        obsolete_ids_by_source[source_id] += passage_ids
    for source_id, row in rows_by_source_id.items():
        same_location = select(sources.c.id).where(sources.c.id == source_id, sources.c.location == row["location"])
        if obsolete_ids_by_source[source_id] or not connection.scalar(same_location):
            record_removed_passages(connection, source_id, obsolete_ids_by_source[source_id])
        connection.execute(update(sources).where(sources.c.id == source_id).values(row))


def _get_file_stem(location: str) -> str:
    file_name = location.replace("\\", "/").rstrip("/").rpartition("/")[2]
    if "://" in location:
        file_name = unquote(file_name)
    return file_name.rpartition(".")[0] or file_name
