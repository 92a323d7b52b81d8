"""Ranks the sources that research could ingest next, by their relevance to a plan item and to the goal."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import tantivy

from scholiast.search.encoders import Embedder, FloatArray
from scholiast.text.tokenization import WORD_ANALYZER, extract_query_terms, normalize_for_search, stem_words

_SCHEMA = (
    tantivy.SchemaBuilder()
    .add_integer_field("position", fast=True)
    .add_text_field("words", tokenizer_name="words", index_option="freq")
    .build()
)
_WRITER_HEAP_BYTES = 15_000_000
_MAX_EMBEDDED_CHARACTERS = 300
_MAX_KEYWORD_HITS = 200

_MIN_TOPIC_COSINE = 0.2
_MIN_QUESTION_COSINE = 2 * _MIN_TOPIC_COSINE
_MIN_NORMALIZATION_COSINE = 0.3  # cosines are divided by their maximum, but by no less than this
_QUESTION_KEYWORD_WEIGHT = 0.5
_TOPIC_KEYWORD_WEIGHT = _QUESTION_KEYWORD_WEIGHT / 3
_GOAL_WEIGHT = 0.3  # of the goal's vector in a topic's vector
_QUESTION_DEPTH_FACTOR = 3  # a result for a question must rank within this multiple of the requested count

# Pseudo-relevance feedback: a short goal or topic is expanded with the vectors of its closest candidates.
_FEEDBACK_CANDIDATE_COUNT = 8
_MIN_FEEDBACK_COSINE_RATIO = 0.6  # relative to the closest candidate


@dataclass(frozen=True)
class CandidateSource:
    """A file or a URL that is not ingested yet."""

    location: str
    summary: str  # its title and opening text, or the text of a link to it
    page_count: int = 1
    text: str = ""  # additional text for the keyword search


class CandidateIndex:
    """An in-memory hybrid index of the candidate sources for `goal`. Without an `embedder`, it uses only keywords."""

    def __init__(self, embedder: Embedder | None, goal: str) -> None:
        self._embedder = embedder
        self._goal = goal
        self._keyword_index = tantivy.Index(_SCHEMA)
        self._keyword_index.register_tokenizer("words", WORD_ANALYZER)
        self._candidates: list[CandidateSource] = []
        self._positions_by_location: dict[str, int] = {}
        self._visited_positions: set[int] = set()
        self._vectors = np.zeros((0, embedder.metadata.dimensions if embedder else 1), np.float32)
        self._goal_vector = self._embed_texts([goal])[0]
        self._expanded_goal_vector = self._goal_vector

    def add_candidates(self, candidates: Iterable[CandidateSource]) -> None:
        """Index those of `candidates` whose location is not indexed yet."""
        new_candidates = {
            candidate.location: candidate
            for candidate in candidates
            if candidate.location not in self._positions_by_location
        }
        if not new_candidates:
            return
        with self._keyword_index.writer(_WRITER_HEAP_BYTES, 1) as writer:
            for candidate in new_candidates.values():
                position = len(self._candidates)
                document = tantivy.Document(words=normalize_for_search(f"{candidate.summary}\n{candidate.text}"))
                document.add_integer("position", position)
                writer.add_document(document)
                self._positions_by_location[candidate.location] = position
                self._candidates.append(replace(candidate, text=""))
        self._keyword_index.reload()
        new_vectors = self._embed_texts([candidate.summary for candidate in new_candidates.values()])
        self._vectors = np.concatenate([self._vectors, new_vectors])
        self._expanded_goal_vector = self._expand_vector(self._goal_vector)

    def mark_visited(self, location: str) -> None:
        """Exclude `location` from later results."""
        if location in self._positions_by_location:
            self._visited_positions.add(self._positions_by_location[location])

    def is_relevant_to_goal(self, text: str) -> bool:
        """Return whether `text` contains most of the goal's terms, or is close to the goal in meaning."""
        goal_terms = set(extract_query_terms(self._goal).words)
        shared_term_count = len(goal_terms & set(stem_words(text)))
        if self._embedder is None:
            return shared_term_count * 2 >= len(goal_terms)
        if shared_term_count * 2 > len(goal_terms):
            return True
        return float(self._embed_texts([text])[0] @ self._expanded_goal_vector) >= _MIN_TOPIC_COSINE

    def rank_candidates(self, query: str, count: int, is_question: bool) -> list[CandidateSource]:
        """Return at most `count` unvisited candidates for `query`, best first.

        For a topic, they must be close to it in meaning. If `is_question`, they must be among its top few matches.
        """
        if not self._candidates:
            return []
        keyword_scores = self._compute_keyword_scores(query)
        query_vector = self._embed_texts([query])[0]
        if is_question:
            cosines = self._vectors @ query_vector
            keyword_weight = _QUESTION_KEYWORD_WEIGHT
            is_relevant = (keyword_scores > 0) | (cosines >= _MIN_QUESTION_COSINE)
            depth = _QUESTION_DEPTH_FACTOR * count
        else:
            topic_vector = _normalize_vectors(query_vector + _GOAL_WEIGHT * self._goal_vector)
            cosines = self._vectors @ self._expand_vector(topic_vector)
            keyword_weight = _TOPIC_KEYWORD_WEIGHT
            is_relevant = cosines >= _MIN_TOPIC_COSINE
            depth = len(self._candidates)
        if self._embedder is None:
            is_relevant = keyword_scores > 0
        max_cosine = max(float(cosines.max()), _MIN_NORMALIZATION_COSINE)
        scores = keyword_weight * keyword_scores + (1 - keyword_weight) * cosines / max_cosine
        results = [
            self._candidates[position]
            for position in np.argsort(-scores, kind="stable")[:depth]
            if is_relevant[position] and position not in self._visited_positions
        ]
        return results[:count]

    def find_closest_link(self) -> CandidateSource | None:
        """Return the unvisited URL that is closest to the goal, with no threshold: link text is a weak signal."""
        for position in np.argsort(-(self._vectors @ self._expanded_goal_vector), kind="stable"):
            candidate: CandidateSource = self._candidates[position]
            if position not in self._visited_positions and "://" in candidate.location:
                return candidate
        return None

    def _expand_vector(self, vector: FloatArray) -> FloatArray:
        cosines = self._vectors @ vector
        min_cosine = max(_MIN_TOPIC_COSINE, _MIN_FEEDBACK_COSINE_RATIO * cosines.max())
        closest_positions = np.argsort(-cosines)[:_FEEDBACK_CANDIDATE_COUNT]
        feedback_positions = [position for position in closest_positions if cosines[position] >= min_cosine]
        centroid = _normalize_vectors(self._vectors[feedback_positions].sum(axis=0))
        return _normalize_vectors(vector + centroid)

    def _compute_keyword_scores(self, query: str) -> FloatArray:
        """Return each candidate's BM25 score, relative to the highest."""
        clauses = [
            (tantivy.Occur.Should, tantivy.Query.term_query(_SCHEMA, "words", word, "freq"))
            for word in extract_query_terms(query).words
        ]
        searcher = self._keyword_index.searcher()
        hits = searcher.search(tantivy.Query.boolean_query(clauses), _MAX_KEYWORD_HITS).hits
        positions = searcher.fast_field_values("position", [address for _, address in hits])
        scores = np.zeros(len(self._candidates), np.float32)
        for position, (score, _) in zip(positions, hits, strict=True):
            top_score, _ = hits[0]
            scores[int(position or 0)] = score / top_score
        return scores

    def _embed_texts(self, texts: Sequence[str]) -> FloatArray:
        if self._embedder is None:
            return np.zeros((len(texts), 1), np.float32)
        return _normalize_vectors(self._embedder.embed_texts([text[:_MAX_EMBEDDED_CHARACTERS] for text in texts]))


def _normalize_vectors(vectors: FloatArray) -> FloatArray:
    unit_vectors: FloatArray = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    return unit_vectors
