"""The second stage of message search: a linear model over each candidate and the messages around it.

The features come from the indexes, and cost no model call. `benchmarks/fit_recall_weights.py` fits the weights.
"""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scholiast.conversations.message_candidates import (
    MessageCandidates,
    compute_length_score,
    has_question,
    is_in_range,
)
from scholiast.search.encoders import FloatArray
from scholiast.search.hybrid_index import HybridIndex, SearchQuery
from scholiast.text.tokenization import QueryTerms, stem_words

WEIGHTS_PATH = Path(__file__).with_name("ranking_weights.json")
_WEIGHTS: dict[str, float] = json.loads(WEIGHTS_PATH.read_bytes())
_PRIOR_WEIGHT = 4.0  # the log-odds that one unit of a first-stage score is worth
_FEEDBACK_COUNT = 5  # the top first-stage messages, whose vectors extend the query
_MIN_CENTERED_NORM = 0.1  # keeps rounding errors small if all candidates have the same text

type _Values = NDArray[np.floating]


def score_in_context(index: HybridIndex, query: SearchQuery, candidates: MessageCandidates) -> dict[int, float]:
    """Return by id the relative log-odds that each eligible message of `candidates` answers `query`."""
    if not candidates.eligible_ids:
        return {}
    features = compute_features(index, query, candidates)
    model_scores = np.sum([_WEIGHTS[name] * values for name, values in features.items()], axis=0)
    scores = dict(zip(candidates.messages, model_scores.tolist(), strict=True))
    return {
        message_id: scores[message_id] + _PRIOR_WEIGHT * candidates.compute_prior(candidates.messages[message_id])
        for message_id in candidates.eligible_ids
    }


def compute_features(index: HybridIndex, query: SearchQuery, candidates: MessageCandidates) -> dict[str, _Values]:
    """Return each feature by name, with one value for each of `candidates.messages`."""
    messages = list(candidates.messages.values())
    neighbors = _NeighborLookup(candidates)
    discounts = np.array([1 / (1 + candidates.repetition_factors.get(message.id, 0)) for message in messages])
    is_question = np.array([has_question(message.prefix) for message in messages], float)
    follows_question = neighbors.get_previous(is_question)
    conversation_scores = candidates.compute_conversation_scores()

    term_scores = _compute_term_scores(index, index.add_synonyms(query), candidates) * discounts[:, None]
    term_scores /= term_scores.sum(axis=1).max() or 1
    previous_term_scores = neighbors.get_previous(term_scores)
    pair_term_scores = np.maximum(term_scores, previous_term_scores)
    outer_term_scores = np.maximum(neighbors.get_previous(previous_term_scores), neighbors.get_next(term_scores))

    similarities, feedback_similarities = _compute_similarities(index, query, candidates) * discounts
    previous_similarities = neighbors.get_previous(similarities)
    return {
        "keywords": term_scores.sum(axis=1),
        "question_keywords": previous_term_scores.sum(axis=1) * follows_question,
        "pair_keywords": pair_term_scores.sum(axis=1),
        "window_keywords": np.maximum(pair_term_scores, outer_term_scores).sum(axis=1),
        "conversation_keywords": neighbors.compute_conversation_maxima(term_scores).sum(axis=1),
        "similarity": similarities,
        "question_similarity": previous_similarities * follows_question,
        "second_previous_similarity": neighbors.get_previous(previous_similarities),
        "next_similarity": neighbors.get_next(similarities),
        "feedback_similarity": feedback_similarities,
        "conversation_score": np.array([conversation_scores[message.conversation_id] for message in messages]),
        "is_named_speaker": np.array([message.speaker in candidates.named_speakers for message in messages], float),
        "is_in_range": np.array([is_in_range(message, candidates.time_range) for message in messages], float),
        "is_question": is_question,
        "opens_conversation": np.array([message.id in neighbors.opening_ids for message in messages], float),
        "length": np.array([compute_length_score(message) for message in messages]),
    }


class _NeighborLookup:
    """Moves the rows of an array between adjacent messages. An array has one row for each of `candidates.messages`."""

    def __init__(self, candidates: MessageCandidates) -> None:
        index_by_id = {message_id: index for index, message_id in enumerate(candidates.messages)}
        previous_indices = [-1] * len(index_by_id)
        next_indices = [-1] * len(index_by_id)
        self.opening_ids: set[int] = set()  # the messages that are known to be the first of their conversation
        for message_id, context in candidates.contexts.items():
            window_ids = sorted([message_id, *context.neighbor_ids.values()])
            if -2 not in context.neighbor_ids:
                self.opening_ids.add(window_ids[0])
            for earlier, later in pairwise(index_by_id[window_id] for window_id in window_ids):
                previous_indices[later] = earlier
                next_indices[earlier] = later
        self._previous_indices = np.array(previous_indices, np.intp)
        self._next_indices = np.array(next_indices, np.intp)
        conversation_ids = [message.conversation_id for message in candidates.messages.values()]
        self._conversation_indices = np.unique_inverse(conversation_ids).inverse_indices

    def get_previous(self, values: _Values) -> _Values:
        """Return for each message the row of the previous one, or zeros if that is not a candidate."""
        return _append_zero_row(values)[self._previous_indices]

    def get_next(self, values: _Values) -> _Values:
        """Return for each message the row of the next one, or zeros if that is not a candidate."""
        return _append_zero_row(values)[self._next_indices]

    def compute_conversation_maxima(self, values: _Values) -> _Values:
        """Return for each message the maximum of each column of the non-negative `values` in its conversation."""
        maxima = np.zeros_like(values)
        np.maximum.at(maxima, self._conversation_indices, values)
        return maxima[self._conversation_indices]


def _append_zero_row(values: _Values) -> _Values:
    return np.concatenate([values, np.zeros_like(values[:1])])


def _compute_term_scores(index: HybridIndex, query: SearchQuery, candidates: MessageCandidates) -> _Values:
    """Return BM25 scores, with a row for each message and a column for each term of `query`.

    A speaker's name is omitted, because a message that contains it usually addresses that speaker.
    """
    name_stems = set(stem_words(" ".join(candidates.named_speakers)))
    words = tuple(word for word in query.terms.words if word not in name_stems) or query.terms.words
    symbols = tuple(symbol for symbol in query.terms.symbols if symbol in query.term_weights)
    ids = list(candidates.messages)
    scores_by_term = index.keyword_index.score_each_term(QueryTerms(words, symbols), ids, query.synonyms)
    term_scores = np.zeros((len(ids), len(scores_by_term)))
    for column, scores in enumerate(scores_by_term):
        term_scores[:, column] = [scores.get(message_id, 0) for message_id in ids]
    return term_scores


def _compute_similarities(index: HybridIndex, query: SearchQuery, candidates: MessageCandidates) -> _Values:
    """Return two rows: the cosine of each message with `query`, and its mean cosine with the top messages.

    The mean vector is removed first. It holds what all candidates share, such as the speakers and the tone.
    """
    ids = list(candidates.messages)
    vectors = index.get_vectors(ids)
    if query.vector is None or vectors is None or not vectors.any():
        return np.zeros((2, len(ids)))
    is_embedded = vectors.any(axis=1)
    mean_vector = vectors[is_embedded].mean(axis=0)
    vectors = _normalize_vectors(vectors - mean_vector) * is_embedded[:, None]
    mean_direction = _normalize_vectors(mean_vector)
    query_vector = _normalize_vectors(query.vector - (query.vector @ mean_direction) * mean_direction)

    scores = candidates.compute_scores()
    top_ids = sorted(scores, key=scores.__getitem__, reverse=True)[:_FEEDBACK_COUNT]
    top_indices = [ids.index(message_id) for message_id in top_ids]
    feedback_similarities = np.einsum("ij,j->i", vectors, vectors[top_indices].sum(axis=0))
    feedback_similarities[top_indices] -= np.square(vectors[top_indices]).sum(axis=1)  # no message supports itself
    return np.stack([np.einsum("ij,j->i", vectors, query_vector), feedback_similarities / _FEEDBACK_COUNT])


def _normalize_vectors(vectors: FloatArray) -> FloatArray:
    normalized: FloatArray = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=_MIN_CENTERED_NORM)
    return normalized
