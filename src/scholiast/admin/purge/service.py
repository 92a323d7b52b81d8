"""Erasing content permanently, together with the copies that the expert has made of it."""

import io
import uuid
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import Connection, Row, Table, delete, exists, select, update

from scholiast.admin.purge.indexes import erase_indexes
from scholiast.admin.purge.quotes import QuoteMatcher
from scholiast.admin.purge.targets import PurgeKind, PurgeTarget, delete_unapproved_proposals, find_purge_target
from scholiast.agent.checkpoints.service import purge_checkpoints
from scholiast.conversations.messages import MESSAGE_COLLECTION, StoredMessage
from scholiast.core.errors import MisuseError, ScholiastError
from scholiast.instructions.access_control import is_two_person_approval_required
from scholiast.instructions.repository import InstructionRepository
from scholiast.instructions.revisions import Change, decode_lossless, load_revision, parse_revision
from scholiast.instructions.snapshot import INSTRUCTION_COLLECTIONS, InstructionSnapshot
from scholiast.knowledge.chunking import PASSAGE_COLLECTION
from scholiast.knowledge.removed_text import record_cited_sources
from scholiast.store.backup import BackupRecord, list_known_backups
from scholiast.store.backup_files import delete_partial_archives, delete_restore_directory
from scholiast.store.database import allocate_ids, split_into_batches
from scholiast.store.schema.answer_threads import thread_entries
from scholiast.store.schema.build import builds
from scholiast.store.schema.common import id_sequence
from scholiast.store.schema.conversations import conversations, messages, runs
from scholiast.store.schema.curriculum import plan_items
from scholiast.store.schema.disputes import resolution_history, resolutions
from scholiast.store.schema.instructions import instructions, proposals, revisions
from scholiast.store.schema.jobs import board_tasks, delivery_files, job_runs
from scholiast.store.schema.learning import snapshots
from scholiast.store.schema.search import embeddings
from scholiast.store.schema.sources import answer_feedback, asked_questions, source_texts, sources

# All other columns that can contain a quote, by the label that the report gives them.
_QUOTING_COLUMNS: dict[str, tuple[Table, tuple[str, ...]]] = {
    "conversation's prompt or title": (conversations, ("title", "system")),
    "run's checks": (runs, ("reason", "check_results")),
    "proposal's details": (proposals, ("reason", "details")),
    "recorded question": (asked_questions, ("question", "citations")),
    "feedback": (answer_feedback, ("question", "confirmed", "rejected")),
    "question on the Ask page": (thread_entries, ("question", "answer")),
    "plan item": (plan_items, ("text", "note", "expected")),
    "job's result": (job_runs, ("facts",)),
    "board task": (board_tasks, ("definition", "state")),
    "build": (builds, ("state",)),
    "dispute's resolution": (resolutions, ("scope",)),
    "dispute's resolution history": (resolution_history, ("scope",)),
}


@dataclass(frozen=True)
class ContentLocation:
    kind: str
    name: str


@dataclass(frozen=True)
class PurgeReport:
    kind: PurgeKind
    names: list[str]
    quoted_in: list[ContentLocation]  # the quotes are erased there too
    kept: list[ContentLocation]  # independent content with some of the same text, by decreasing overlap; not erased
    backups: list[BackupRecord]  # the backups that contain the content; not erased
    done: bool = False


class _DryRunRollback(Exception):
    """Rolls back the transaction of a dry run, which executes the same statements as a real purge."""


def purge_content(
    repository: InstructionRepository, kind: PurgeKind, names: Sequence[str], dry_run: bool
) -> PurgeReport:
    """Erase the content of the given `kind` that `names` identify, and its quotes, from the expert of `repository`.

    If `dry_run` is true, only report what would be erased.
    """
    if not names:
        raise MisuseError(f"Name the {kind} to purge.")
    database = repository.database
    if kind == "source":
        with database.write() as connection:
            record_cited_sources(connection)
    with database.read() as connection:
        target = find_purge_target(connection, kind, names)
        database_id = connection.execute(select(id_sequence.c.store)).scalar_one()
        snapshot = InstructionSnapshot(connection)
        removals = [Change(*key, snapshot.get_revision(*key), None) for key in target.instructions]
        if removals and is_two_person_approval_required(connection):
            raise ScholiastError("A purge cannot wait for two-person approval. First: scholiast team second-person off")
    if not dry_run:
        delete_restore_directory(database.directory.parent.parent)
        with database.acquire_lock(".backup", wait=True):
            delete_partial_archives(database)
    backups = [backup for backup in list_known_backups(database) if backup.tick >= target.first_id]
    if removals and not dry_run:
        repository.approval.apply_changes("purge", removals)
    try:
        with database.write() if dry_run else database.begin_secure_delete() as connection:
            target = find_purge_target(connection, kind, names)
            matcher, kept, quoted_in = _erase_from_database(connection, kind, target)
            source_paths = set(target.names) if kind == "source" else set()
            quoted_in += _erase_from_files(database.directory, source_paths, matcher, dry_run)
            report = PurgeReport(kind, target.names, list(dict.fromkeys(quoted_in)), kept, backups)
            if dry_run:
                raise _DryRunRollback
    except _DryRunRollback:
        return report
    finally:
        if not dry_run:
            erase_indexes(database, database_id)
    return replace(report, done=True)


def _erase_from_files(
    directory: Path, source_paths: set[str], matcher: QuoteMatcher, dry_run: bool
) -> list[ContentLocation]:
    def contains_quote(content: bytes) -> bool:
        return matcher.is_quoted_in(decode_lossless(content))

    edits = [path for path in directory.glob("edited/**/*") if path.is_file() and contains_quote(path.read_bytes())]
    checkpoint_paths = purge_checkpoints(directory, source_paths, contains_quote, dry_run)
    if not dry_run:
        for path in edits:
            path.unlink()
    return [
        *(ContentLocation("saved edit", str(path)) for path in edits),
        *(ContentLocation("file in a checkpoint", path) for path in checkpoint_paths),
    ]


def _erase_from_database(
    connection: Connection, kind: PurgeKind, target: PurgeTarget
) -> tuple[QuoteMatcher, list[ContentLocation], list[ContentLocation]]:
    """Delete `target` and its quotes. Return the matcher for those quotes, and the report's `kept` and `quoted_in`.

    A short sentence can recur by chance. Unless it is a memory, it counts as a quote only in a known copy.
    """
    shingles = target.compute_shingles()
    min_word_count = 2 if kind == "memory" else 3
    target.delete()

    # Text that also occurs in independent content is not erased.
    target_matcher = QuoteMatcher(shingles, min_word_count)
    is_shared = np.zeros(len(shingles), bool)
    shared_counts = Counter(ContentLocation("source", location) for location in target.renamed_to)
    for location, indexes in target_matcher.find_shingles(_iterate_independent_texts(connection, kind, target_matcher)):
        is_shared[indexes] = True
        shared_counts[location] += len(indexes)
    shingles = shingles[~is_shared]

    short_quote_matcher = QuoteMatcher(shingles, min_word_count)
    matcher = short_quote_matcher if kind == "memory" else QuoteMatcher(shingles)
    quoted_in = [
        *_delete_quoting_proposals(connection, matcher),
        *_erase_quotes_in_messages(connection, matcher, short_quote_matcher),
        *_erase_quotes_in_columns(connection, matcher),
        *_delete_quoting_snapshots(connection, matcher),
        *_delete_quoting_delivery_files(connection, matcher),
    ]
    _delete_unused_embeddings(connection)
    allocate_ids(connection, 1)
    # With a new database id, every index on every machine is rebuilt, unless `erase_indexes` keeps it.
    connection.execute(update(id_sequence).values(store=uuid.uuid4().hex))
    return matcher, [location for location, _ in shared_counts.most_common()], quoted_in


def _delete_unused_embeddings(connection: Connection) -> None:
    """An ingestion that was killed after it stored an edit leaves the embeddings of the text that was removed."""
    collections = (PASSAGE_COLLECTION, MESSAGE_COLLECTION, *INSTRUCTION_COLLECTIONS.values())
    is_used = (exists().where(collection.table.c.digest == embeddings.c.digest) for collection in collections)
    connection.execute(delete(embeddings).where(*(~condition for condition in is_used)))


def _iterate_independent_texts(
    connection: Connection, kind: PurgeKind, target_matcher: QuoteMatcher
) -> Iterator[tuple[ContentLocation, str]]:
    """Yield sources and instructions. When a conversation is purged, also yield messages that did not recall it."""
    source_query = select(sources.c.location, source_texts.c.text).join(source_texts)
    for location, text in connection.execute(source_query.execution_options(yield_per=1)):
        yield ContentLocation("source", location), text
    revision_query = (
        select(*instructions.c["kind", "name"], *revisions.c["hash", "salt", "body"])
        .join(revisions, revisions.c.hash == instructions.c.revision)
        .where(revisions.c.checksum.is_not(None))
    )
    for instruction_kind, name, *revision in connection.execute(revision_query.execution_options(yield_per=8)):
        yield ContentLocation(instruction_kind, name), parse_revision(*revision).text
    if kind != "conversation":
        return
    recalling_conversations = set()
    for row in _iterate_messages(connection):
        if (row.extra or {}).get("copied"):
            if target_matcher.is_quoted_in(row.text):
                recalling_conversations.add(row.conversation)
        elif row.role == "user" or row.conversation not in recalling_conversations:
            yield ContentLocation("conversation", row.conversation_name), row.text


def _iterate_messages(connection: Connection) -> Iterator[Row[Any]]:
    query = select(messages, conversations.c.name.label("conversation_name")).join(conversations)
    return iter(connection.execute(query.order_by(messages.c.id).execution_options(yield_per=1000)))


def _delete_quoting_proposals(connection: Connection, matcher: QuoteMatcher) -> list[ContentLocation]:
    query = select(*proposals.c["id", "revision"]).where(proposals.c.state != "approved")
    proposal_ids = []
    for proposal_id, revision_hash in connection.execute(query).all():
        content = load_revision(connection, revision_hash)
        if content and matcher.is_quoted_in(content.text):
            proposal_ids.append(proposal_id)
    delete_unapproved_proposals(connection, proposals.c.id.in_(proposal_ids))
    return [ContentLocation("proposal", proposal_id) for proposal_id in proposal_ids]


def _erase_quotes_in_messages(
    connection: Connection, default_matcher: QuoteMatcher, short_quote_matcher: QuoteMatcher
) -> list[ContentLocation]:
    changes = []
    recalling_conversations = set()
    contents = ((row, [row.text, row.extra]) for row in _iterate_messages(connection))
    for row in short_quote_matcher.filter_candidates(contents):
        message = StoredMessage.from_row(row)
        if message.extra.get("copied") and short_quote_matcher.is_quoted_in(message.text):
            recalling_conversations.add(row.conversation)
        may_be_copy = row.conversation in recalling_conversations and message.role != "user"
        matcher = short_quote_matcher if may_be_copy else default_matcher
        erased = replace(message, text=matcher.erase_quotes(message.text), extra=matcher.erase_quotes(message.extra))
        if erased.text != message.text:
            erased.extra.pop("images", None)  # an image shows the text that OCR read from it
        if erased != message:
            changes.append((row, erased))
    for row, erased in changes:
        connection.execute(update(messages).where(messages.c.id == row.id), erased.to_row(row.conversation))
    MESSAGE_COLLECTION.delete_unused_embeddings(connection, [row.digest for row, _ in changes])
    return [ContentLocation("conversation", row.conversation_name) for row, _ in changes]


def _erase_quotes_in_columns(connection: Connection, matcher: QuoteMatcher) -> list[ContentLocation]:
    locations = []
    for label, (table, column_names) in _QUOTING_COLUMNS.items():
        [key_column] = table.primary_key
        name_column = conversations.c.name if table is conversations else key_column
        query = select(key_column, name_column.label("display_name"), *table.c[column_names])
        rows = connection.execute(query.execution_options(yield_per=100))
        candidates = list(matcher.filter_candidates((row, list(row[2:])) for row in rows))
        for key, display_name, *values in candidates:
            erased_values = matcher.erase_quotes(values)
            if erased_values != values:
                parameters = dict(zip(column_names, erased_values, strict=True))
                connection.execute(update(table).where(key_column == key), parameters)
                locations.append(ContentLocation(label, str(display_name)))
    return locations


def _delete_quoting_delivery_files(connection: Connection, matcher: QuoteMatcher) -> list[ContentLocation]:
    rows = connection.execute(select(delivery_files).execution_options(yield_per=1))
    names_by_id = {row.id: row.name for row in rows if matcher.is_quoted_in(decode_lossless(row.content))}
    for batch in split_into_batches(list(names_by_id)):
        connection.execute(delete(delivery_files).where(delivery_files.c.id.in_(batch)))
    return [ContentLocation("undelivered file", name) for name in names_by_id.values()]


def _delete_quoting_snapshots(connection: Connection, matcher: QuoteMatcher) -> list[ContentLocation]:
    keys = []
    query = select(snapshots.c.key, snapshots.c.archive).execution_options(yield_per=1)
    for key, archive_bytes in connection.execute(query):
        with zipfile.ZipFile(io.BytesIO(archive_bytes)) as archive:
            if any(matcher.is_quoted_in(decode_lossless(archive.read(name))) for name in archive.namelist()):
                keys.append(key)
    for batch in split_into_batches(keys):
        connection.execute(delete(snapshots).where(snapshots.c.key.in_(batch)))
    return [ContentLocation("workspace snapshot for a replay", key[:8]) for key in keys]
