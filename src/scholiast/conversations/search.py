"""Search and rank stored messages by keywords, embeddings and date.

The stages are retrieval (`message_candidates`), a linear model (`context_ranking`), and the reranker on the top few.
"""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row

from scholiast.conversations import search_queries
from scholiast.conversations.context_ranking import score_in_context
from scholiast.conversations.message_candidates import CandidateRetriever, has_question
from scholiast.conversations.repository import MessageView
from scholiast.conversations.search_queries import MessageContext
from scholiast.core.errors import MisuseError
from scholiast.search.hybrid_index import HybridIndex, SearchQuery, SearchResults
from scholiast.store.database import Database
from scholiast.text.dates import TimeRange, parse_end_time, parse_start_time

CANDIDATE_COUNT = 60
_EMBEDDING_LIMIT = 512  # messages are embedded at search time, which keeps the encoder out of the agent loop

_RERANK_COUNT = 4  # reranking more gained little on the benchmark, and is most of the time
_RERANK_WEIGHT = 0.3  # per logit
_RERANK_QUESTION_LENGTH = 100
_RERANK_TEXT_LENGTH = 600
_LANGUAGE_SAMPLE_LENGTH = 500


@dataclass(frozen=True)
class MessageHit(MessageView):
    """A matching message with the adjacent ones. The fields are public JSON keys."""

    conversation: str
    score: float  # comparable only between the hits of one search
    before: tuple[MessageView, ...]
    after: tuple[MessageView, ...]


def search_messages(
    database: Database,
    index: HybridIndex,
    text: str,
    limit: int,
    since: str | None = None,
    until: str | None = None,
    excluded_ids: Container[int] = (),
    rerank: bool = True,
) -> SearchResults[MessageHit]:
    """Return the best `limit` messages for the query `text`, omitting `excluded_ids`.

    `since` and `until` filter the results by time. Without them, a date in `text` boosts the messages of that date.
    Set `rerank` to False to skip the linear model and the reranker.
    """
    if limit < 1:
        raise MisuseError("The limit must be 1 or more.")
    time_filter = TimeRange(parse_start_time(since), parse_end_time(until)) if since or until else None
    index.embed_pending_rows(limit=_EMBEDDING_LIMIT)  # also synchronizes the index
    query = index.create_query(text)
    with database.read() as connection:
        retriever = CandidateRetriever(connection, index, query, time_filter, excluded_ids)
        candidates = retriever.retrieve_candidates(max(limit, CANDIDATE_COUNT))
        scores = score_in_context(index, query, candidates) if rerank else candidates.compute_scores()
        shortlist = _sort_by_score(scores)[: max(limit, _RERANK_COUNT) if rerank else limit]
        contexts = search_queries.load_contexts(connection, set(shortlist) - candidates.contexts.keys())
        contexts |= candidates.contexts
        displayed_ids = set(shortlist)
        for message_id in shortlist:
            displayed_ids.update(filter(None, (contexts[message_id].previous_id, contexts[message_id].next_id)))
        rows = search_queries.load_message_rows(connection, displayed_ids)
    scores = {message_id: scores[message_id] for message_id in shortlist}
    if rerank and shortlist:
        for message_id, bonus in _compute_rerank_bonuses(index, query, shortlist[:_RERANK_COUNT], contexts, rows):
            scores[message_id] += bonus
    results = SearchResults(
        _create_hit(message_id, scores[message_id], contexts[message_id], rows)
        for message_id in _sort_by_score(scores)[:limit]
    )
    results.degraded = index.list_degradation_warnings()
    return results


def _sort_by_score(scores: dict[int, float]) -> list[int]:
    """Return the ids in `scores` by descending score. In a tie, the newer message comes first."""
    return sorted(scores, key=lambda message_id: (scores[message_id], message_id), reverse=True)


def _compute_rerank_bonuses(
    index: HybridIndex,
    query: SearchQuery,
    ids: list[int],
    contexts: dict[int, MessageContext],
    rows: dict[int, Row[Any]],
) -> list[tuple[int, float]]:
    reranker = index.encoders.select_reranker(query.text, rows[ids[0]].text[:_LANGUAGE_SAMPLE_LENGTH])
    if reranker is None:
        return []
    texts = [_format_for_reranker(message_id, contexts[message_id], rows) for message_id in ids]
    logits = reranker.score_texts(query.text, texts)
    min_logit = min(logits)
    return [(message_id, _RERANK_WEIGHT * (logit - min_logit)) for message_id, logit in zip(ids, logits, strict=True)]


def _format_for_reranker(message_id: int, context: MessageContext, rows: dict[int, Row[Any]]) -> str:
    """Return the start of the message, after the end of the previous one if that has a question."""
    row = rows[message_id]
    text = f"{row.speaker}: {row.text[:_RERANK_TEXT_LENGTH]}"
    if context.previous_id and has_question((previous_row := rows[context.previous_id]).text):
        return f"{previous_row.speaker}: {previous_row.text[-_RERANK_QUESTION_LENGTH:]}\n{text}"
    return text


def _create_hit(message_id: int, score: float, context: MessageContext, rows: dict[int, Row[Any]]) -> MessageHit:
    return MessageHit(
        **vars(MessageView.from_row(rows[message_id])),
        conversation=rows[message_id].conversation_name,
        score=round(score, 4),
        before=(MessageView.from_row(rows[context.previous_id]),) if context.previous_id else (),
        after=(MessageView.from_row(rows[context.next_id]),) if context.next_id else (),
    )
