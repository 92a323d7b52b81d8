"""Resolving names to the content that a purge erases, and deleting that content with its dependent rows."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, FromClause, delete, func, or_, select, union_all, update

from scholiast.admin.purge.quotes import PURGED_PLACEHOLDER
from scholiast.conversations.messages import MESSAGE_COLLECTION
from scholiast.conversations.repository import find_conversation
from scholiast.core.errors import NotFoundError
from scholiast.instructions.audit_log import list_entries
from scholiast.instructions.proposals import erase_conversation_evidence, list_proposals
from scholiast.instructions.revisions import InstructionKind, load_revision
from scholiast.instructions.snapshot import INSTRUCTION_COLLECTIONS
from scholiast.knowledge.feedback.service import find_feedback_row
from scholiast.knowledge.source_repository import create_scope_condition, normalize_location, resolve_scope
from scholiast.knowledge.source_writer import delete_sources
from scholiast.store.database import split_into_batches
from scholiast.store.schema.answer_threads import thread_entries
from scholiast.store.schema.conversations import conversations, messages
from scholiast.store.schema.curriculum import exam_results
from scholiast.store.schema.instructions import audit_log, instructions, proposals, revisions
from scholiast.store.schema.jobs import delivery_files, job_runs
from scholiast.store.schema.source_history import removed_texts, source_signatures
from scholiast.store.schema.sources import answer_feedback, asked_questions, source_texts, sources
from scholiast.text.shingles import Hashes, compute_quote_shingles, decode_hashes, merge_hashes

PurgeKind = Literal["conversation", "source", "memory", "skill", "feedback"]

# Each row of these tables has the kind, the name and a revision of an instruction.
_REVISION_TABLES = (audit_log, proposals)


@dataclass(frozen=True)
class PurgeTarget:
    names: list[str]
    compute_shingles: Callable[[], Hashes]  # must be called before `delete`
    first_id: int  # the lowest id of its rows, so an older backup does not contain it
    delete: Callable[[], None]  # must be called in the transaction that found the target
    instructions: list[tuple[InstructionKind, str]] = field(default_factory=list)
    renamed_to: list[str] = field(default_factory=list)  # sources that formerly had one of the names; they are kept


def find_purge_target(connection: Connection, kind: PurgeKind, names: Sequence[str]) -> PurgeTarget:
    """Find the content of the given `kind` that `names` identify, or raise `NotFoundError`."""
    if kind == "conversation":
        return _find_conversations(connection, names)
    if kind == "feedback":
        return _find_feedback(connection, names)
    if kind == "source":
        return _find_sources(connection, names)
    return _find_instructions(connection, kind, names)


def delete_unapproved_proposals(connection: Connection, condition: ColumnElement[bool]) -> None:
    """Delete the unapproved proposals that match `condition`, and every revision that is then unreferenced."""
    connection.execute(delete(proposals).where(condition, proposals.c.state != "approved"))
    referencing_columns = (audit_log.c.revision, proposals.c.revision, proposals.c.base)
    hash_queries = [select(column).where(column.is_not(None)) for column in referencing_columns]
    connection.execute(delete(revisions).where(*(revisions.c.hash.not_in(query) for query in hash_queries)))


def _find_conversations(connection: Connection, given_names: Sequence[str]) -> PurgeTarget:
    conversation_rows = [find_conversation(connection, name) for name in given_names]
    is_subagent = conversations.c.parent.in_([row.id for row in conversation_rows])
    conversation_rows += connection.execute(select(conversations).where(is_subagent))
    names_by_id = {row.id: row.name for row in conversation_rows}
    message_rows = connection.execute(select(messages).where(messages.c.conversation.in_(names_by_id))).all()
    original_texts = [row.text for row in message_rows if not (row.extra or {}).get("copied")]

    def delete_rows() -> None:
        names = set(names_by_id.values())
        delete_unapproved_proposals(connection, proposals.c.conversation.in_(names))
        erase_conversation_evidence(connection, names)
        _erase_job_results(connection, names)
        digests = MESSAGE_COLLECTION.delete_rows(connection, [row.id for row in message_rows])
        MESSAGE_COLLECTION.delete_unused_embeddings(connection, digests)
        connection.execute(delete(conversations).where(conversations.c.id.in_(names_by_id)))

    compute_shingles = partial(compute_quote_shingles, original_texts)
    return PurgeTarget(list(names_by_id.values()), compute_shingles, min(names_by_id), delete_rows)


def _erase_job_results(connection: Connection, conversation_names: Collection[str]) -> None:
    for job_run in connection.execute(select(job_runs)).all():
        if job_run.facts.get("conversation") in conversation_names:
            facts = {**job_run.facts, "text": PURGED_PLACEHOLDER, "reason": "", "conversation": None, "run": None}
            facts |= {"checks": [], "files": [], "omitted_files": []}
            connection.execute(delete(delivery_files).where(delivery_files.c.run == job_run.id))
            connection.execute(update(job_runs).where(job_runs.c.id == job_run.id).values(facts=facts, snapshot=None))


def _find_sources(connection: Connection, given_names: Sequence[str]) -> PurgeTarget:
    """The target includes their earlier versions, and the removed sources that had those names."""
    all_locations = union_all(
        select(sources.c.id, sources.c.location), select(removed_texts.c.source, removed_texts.c.location)
    ).subquery()
    scopes = {_resolve_source_name(connection, name, all_locations) for name in given_names}

    def is_in_scopes(column: ColumnElement[str]) -> ColumnElement[bool]:
        return or_(*(create_scope_condition(scope, column) for scope in scopes))

    current_ids = select(sources.c.id).where(is_in_scopes(sources.c.location))
    # A source that now has another name keeps its current text.
    other_ids = select(sources.c.id).where(sources.c.id.not_in(current_ids.correlate(None))).correlate(None)
    historical_ids = select(all_locations.c.id).where(is_in_scopes(all_locations.c.location))
    is_purged = is_in_scopes(removed_texts.c.location)
    is_purged |= removed_texts.c.source.in_(historical_ids) & removed_texts.c.source.not_in(other_ids)

    current_query = select(*sources.c["id", "location", "title"]).where(sources.c.id.in_(current_ids))
    current_rows = connection.execute(current_query).all()
    removed_rows = connection.execute(select(*removed_texts.c["source", "location", "title"]).where(is_purged)).all()
    source_ids = [row.id for row in current_rows]
    rows = [*current_rows, *removed_rows]
    locations = {row.location for row in rows}

    def compute_shingles() -> Hashes:
        removed_query = select(removed_texts.c.shingles).where(is_purged).execution_options(yield_per=1)
        shingle_sets = [decode_hashes(data) for data in connection.scalars(removed_query)]
        shingle_sets.append(compute_quote_shingles(_iterate_source_texts(connection, source_ids)))
        shingle_sets.append(compute_quote_shingles(_iterate_cited_quotes(connection, locations)))
        return merge_hashes(shingle_sets)

    def delete_rows() -> None:
        _delete_citations(connection, locations)
        _delete_thread_entries(connection, locations)
        _delete_feedback_quotes(connection, locations, source_ids)
        _delete_quiz_scores(connection, {row.title for row in rows})
        for batch in split_into_batches(list(locations)):  # the digests stay, so that a copy is still untrusted
            connection.execute(
                update(source_signatures).where(source_signatures.c.origin.in_(batch)).values(sample=b"")
            )
        connection.execute(delete(removed_texts).where(is_purged))
        delete_sources(connection, source_ids)

    first_id = min(source_ids + [row.source for row in removed_rows])
    renamed_query = select(sources.c.location).where(sources.c.id.in_(historical_ids), sources.c.id.in_(other_ids))
    renamed_to = list(connection.scalars(renamed_query))
    return PurgeTarget(sorted(locations), compute_shingles, first_id, delete_rows, renamed_to=renamed_to)


def _resolve_source_name(connection: Connection, name: str, all_locations: FromClause) -> str:
    """A current source takes precedence, so that a removed one never makes its name ambiguous."""
    try:
        scope = resolve_scope(connection, name)
    except NotFoundError:
        return resolve_scope(connection, name, all_locations)
    location = normalize_location(name)
    is_exact_match = connection.scalar(select(all_locations.c.id).where(all_locations.c.location == location).limit(1))
    return location if is_exact_match else scope


def _iterate_source_texts(connection: Connection, source_ids: Sequence[int]) -> Iterator[str]:
    for source_id in source_ids:
        yield connection.scalars(select(source_texts.c.text).where(source_texts.c.source == source_id)).one()


def _iterate_cited_quotes(connection: Connection, locations: Collection[str]) -> Iterator[str]:
    for row in connection.execute(select(asked_questions)).all():
        yield from (citation["quote"] for citation in row.citations if citation["source"] in locations)


def _delete_citations(connection: Connection, locations: Collection[str]) -> None:
    for row in connection.execute(select(asked_questions)).all():
        citations = [citation for citation in row.citations if citation["source"] not in locations]
        if citations != row.citations:
            connection.execute(
                update(asked_questions).where(asked_questions.c.id == row.id).values(citations=citations)
            )


def _delete_thread_entries(connection: Connection, locations: Collection[str]) -> None:
    """An entry is deleted whole, since a written answer paraphrases its sources."""
    for entry_id, answer in connection.execute(select(*thread_entries.c["id", "answer"])).all():
        quoted_locations = [span["source"] for span in (*answer["citations"], *answer["nearest"])]
        quoted_locations += [location for check in answer["citation_checks"] for location in check["sources"]]
        if any(location in locations for location in quoted_locations):
            connection.execute(delete(thread_entries).where(thread_entries.c.id == entry_id))


def _delete_feedback_quotes(connection: Connection, locations: Collection[str], source_ids: Collection[int]) -> None:
    """An entry is deleted if it confirms text of those sources, or if it rejects only such text."""

    def is_purged(anchor: dict[str, Any]) -> bool:
        return anchor["source"] in locations or anchor["source_id"] in source_ids

    for row in connection.execute(select(answer_feedback)).all():
        is_this_row = answer_feedback.c.id == row.id
        rejected = [anchor for anchor in row.rejected if not is_purged(anchor)]
        if any(map(is_purged, row.confirmed)) or not (rejected or row.confirmed):
            connection.execute(delete(answer_feedback).where(is_this_row))
        elif rejected != row.rejected:
            connection.execute(update(answer_feedback).where(is_this_row).values(rejected=rejected))


def _find_feedback(connection: Connection, given_ids: Sequence[str]) -> PurgeTarget:
    """The text of an entry is its question. Its quotes belong to their sources."""
    rows_by_id = {row.id: row for row in (find_feedback_row(connection, given_id) for given_id in given_ids)}
    rows = rows_by_id.values()

    def delete_rows() -> None:
        connection.execute(delete(answer_feedback).where(answer_feedback.c.id.in_(rows_by_id)))

    compute_shingles = partial(compute_quote_shingles, [row.question for row in rows])
    return PurgeTarget([row.name for row in rows], compute_shingles, min(rows_by_id), delete_rows)


def _delete_quiz_scores(connection: Connection, source_titles: Collection[str]) -> None:
    """The topics of a generated quiz, which is stored as the exam "drills", are the titles of sources."""
    topic_keys = {f"topic {title}" for title in source_titles}
    for row in connection.execute(select(exam_results).where(exam_results.c.exam == "drills")).all():
        scores = {key: score for key, score in row.scores.items() if key not in topic_keys}
        connection.execute(update(exam_results).where(exam_results.c.id == row.id).values(scores=scores))


def _find_instructions(connection: Connection, kind: InstructionKind, given_names: Sequence[str]) -> PurgeTarget:
    """The target includes all their revisions and proposals."""
    resolved_names = {_resolve_instruction_name(connection, kind, name) for name in given_names}
    names, revision_hashes = _expand_by_shared_revisions(connection, kind, resolved_names)
    is_target_proposal = (proposals.c.kind == kind) & proposals.c.name.in_(names)
    target_proposals = list_proposals(connection, is_target_proposal)
    entries = list_entries(connection, audit_log.c.kind == kind, audit_log.c.name.in_(names))
    texts: list[str] = []
    for revision_hash in revision_hashes:
        if content := load_revision(connection, revision_hash):
            texts += content.files.values()
    for proposal in target_proposals:
        texts += [evidence.quote for evidence in proposal.details.evidence if evidence.source != "task"]

    def delete_rows() -> None:
        statement = delete(instructions).where(instructions.c.kind == kind, instructions.c.name.in_(names))
        digests = connection.scalars(statement.returning(instructions.c.digest)).all()
        INSTRUCTION_COLLECTIONS[kind].delete_unused_embeddings(connection, digests)
        connection.execute(delete(proposals).where(is_target_proposal))
        for batch in split_into_batches(list(revision_hashes)):
            connection.execute(
                update(revisions).where(revisions.c.hash.in_(batch)).values(checksum=None, salt=None, body=None)
            )

    first_id = min([entry.id for entry in entries] + [proposal.number for proposal in target_proposals])
    instruction_keys = sorted({(kind, entry.name) for entry in entries})
    return PurgeTarget(sorted(names), partial(compute_quote_shingles, texts), first_id, delete_rows, instruction_keys)


def _expand_by_shared_revisions(
    connection: Connection, kind: InstructionKind, names: set[str]
) -> tuple[set[str], set[str]]:
    """Return `names` with every instruction that shares a revision with them, and the hashes of all their revisions.

    Instructions that share a revision contain the same text, so they are purged together.
    """
    while True:
        revision_hashes: set[str] = set()
        for table in _REVISION_TABLES:
            query = select(table.c.revision).where(table.c.kind == kind, table.c.name.in_(names))
            revision_hashes.update(filter(None, connection.scalars(query)))
        sharing_names: set[str] = set()
        for table in _REVISION_TABLES:
            sharing_names.update(connection.scalars(select(table.c.name).where(table.c.revision.in_(revision_hashes))))
        if sharing_names <= names:
            return names, revision_hashes
        names = names | sharing_names


def _resolve_instruction_name(connection: Connection, kind: InstructionKind, given_name: str) -> str:
    """A memory's id can be a prefix. A memory that was never approved is identified by its proposal's id."""
    given_name = given_name.lower().encode(errors="replace").decode()
    lookups = [(table, table.c.name == given_name) for table in _REVISION_TABLES]
    if kind == "memory" and given_name:
        for table, id_column in ((audit_log, audit_log.c.name), (proposals, proposals.c.id)):
            lookups.append((table, func.substr(id_column, 1, len(given_name)) == given_name))
    matches: set[str] = set()
    for table, condition in lookups:
        matches = set(connection.scalars(select(table.c.name).where(table.c.kind == kind, condition)))
        if matches:
            break
    if len(matches) != 1:
        raise NotFoundError(
            f"{given_name} names {len(matches) or 'no'} {kind}. `scholiast journey` shows past ones too."
        )
    return matches.pop()
