"""Reads and writes the concept tables: extracted claims, relations and mentions, and the owner's merges."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Table, delete, func, insert, select

from scholiast.knowledge.chunking import HEADING_SEPARATOR
from scholiast.knowledge.concepts.claim_dates import extract_date
from scholiast.knowledge.concepts.claims import (
    ExtractedClaim,
    MentionRole,
    PassageExtraction,
)
from scholiast.knowledge.concepts.rule_extraction import extract_claims
from scholiast.knowledge.concepts.splits import apply_splits
from scholiast.knowledge.concepts.terms import compute_concept_key
from scholiast.knowledge.context import KnowledgeBase
from scholiast.store.database import allocate_ids, split_into_batches
from scholiast.store.schema.concepts import claim_extraction_state, claims, concept_merges, mentions, relations
from scholiast.store.schema.sources import passages

_ALGORITHM_VERSION = 3  # increment it when the extraction rules change, so that all passages are processed again
_BATCH_SIZE = 500


def extract_new_passages(knowledge_base: KnowledgeBase, should_stop: Callable[[], bool] = lambda: False) -> None:
    """Run the rule-based extraction on the passages that it has not processed yet, and store the results.

    Each batch is processed outside the write lock, and committed together with the id of its last passage.
    `should_stop` is called before each batch.
    """
    columns = passages.c["id", "context", "heading", "columns", "text", "blocks", "opens"]
    while not should_stop():
        with knowledge_base.database.read() as connection:
            last_passage_id = _get_last_processed_id(connection)
            query = select(*columns).where(passages.c.id > last_passage_id).order_by(passages.c.id).limit(_BATCH_SIZE)
            rows = connection.execute(query).all()
        if not rows:
            return
        extractions = [(row, extract_claims(_get_heading_path(row), row.text, row.blocks, row.opens)) for row in rows]
        with knowledge_base.database.write() as connection:
            if _get_last_processed_id(connection) != last_passage_id:
                continue  # another process committed this batch first
            if not last_passage_id:  # discard the results of any earlier algorithm version
                connection.execute(delete(claims).where(claims.c.author.is_(None)))
                connection.execute(delete(mentions).where(mentions.c.role != MentionRole.LLM_EXTRACTED))
            save_extractions(connection, extractions)
            connection.execute(delete(claim_extraction_state))
            state = {"algorithm_version": _ALGORITHM_VERSION, "passage": rows[-1].id}
            connection.execute(insert(claim_extraction_state), state)


def save_extractions(
    connection: Connection, extractions: Sequence[tuple[Row[Any], PassageExtraction]], author: str | None = None
) -> None:
    """Store `extractions`, each with its passage's row. Passages that were deleted in the meantime are skipped.

    `author` is the name of the model that extracted them, or None for the rule-based extraction.
    """
    passage_ids = [passage.id for passage, _ in extractions]
    existing_ids = set(connection.scalars(select(passages.c.id).where(passages.c.id.in_(passage_ids))))
    claim_ids = iter(allocate_ids(connection, sum(len(extraction.claims) for _, extraction in extractions)))
    new_rows: dict[Table, list[dict[str, Any]]] = {claims: [], relations: [], mentions: []}
    for passage, extraction in extractions:
        if passage.id not in existing_ids:
            continue
        for claim in extraction.claims:
            claim_id = next(claim_ids)
            new_rows[claims].append(_create_claim_row(claim_id, claim, passage, author))
            new_rows[relations] += _create_relation_rows(claim_id, claim)
        new_rows[mentions] += _create_mention_rows(passage.id, extraction)
    for table, rows in new_rows.items():
        if rows:
            connection.execute(insert(table), rows)
    apply_splits(connection, passage_ids)


def count_claims(connection: Connection, source_ids: Sequence[int]) -> int:
    """Return the number of claims that were extracted from the sources `source_ids`."""
    query = select(func.count()).select_from(claims.join(passages))
    batches = split_into_batches(list(set(source_ids)))
    return sum(connection.scalar(query.where(passages.c.source.in_(batch))) or 0 for batch in batches)


def load_merges(connection: Connection) -> dict[str, str]:
    """Return the target key of each key that the owner merged."""
    return dict(connection.execute(select(concept_merges)).all())


def save_merge(connection: Connection, key: str, target_key: str) -> None:
    """Merge `key` into `target_key`. A key that is merged into itself stays separate from what it abbreviates."""
    delete_merges(connection, [key])
    connection.execute(insert(concept_merges), {"key": key, "target": target_key})


def delete_merges(connection: Connection, keys: Iterable[str]) -> None:
    connection.execute(delete(concept_merges).where(concept_merges.c.key.in_(keys)))


def _create_claim_row(claim_id: int, claim: ExtractedClaim, passage: Row[Any], author: str | None) -> dict[str, Any]:
    return {
        "id": claim_id,
        "passage": passage.id,
        "start": claim.start,
        "stop": claim.stop,
        "key": compute_concept_key(claim.subject),
        "subject": claim.subject,
        "defines": claim.defines,
        "date": extract_date(passage.text[claim.start : claim.stop]) or extract_date(passage.context),
        "text": claim.text,
        "author": author,
    }


def _create_relation_rows(claim_id: int, claim: ExtractedClaim) -> list[dict[str, Any]]:
    subject_key = compute_concept_key(claim.subject)
    unique_names = {(kind, compute_concept_key(name)): name for kind, name in claim.relations}
    return [
        {"claim": claim_id, "kind": kind, "key": key, "name": name}
        for (kind, key), name in unique_names.items()
        if key != subject_key
    ]


def _create_mention_rows(passage_id: int, extraction: PassageExtraction) -> list[dict[str, Any]]:
    unique_names = {(compute_concept_key(name), int(role)): name for name, role in extraction.mentions}
    return [
        {"passage": passage_id, "key": key, "role": role, "name": name} for (key, role), name in unique_names.items()
    ]


def _get_last_processed_id(connection: Connection) -> int:
    state = claim_extraction_state.c
    return connection.scalar(select(state.passage).where(state.algorithm_version == _ALGORITHM_VERSION)) or 0


def _get_heading_path(passage: Row[Any]) -> str:
    """Return the passage's title and headings, without the table header that its context can end in."""
    return str(passage.context.removesuffix(HEADING_SEPARATOR + passage.columns))
