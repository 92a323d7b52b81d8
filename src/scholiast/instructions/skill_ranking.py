"""Ranks skills for a message by their embeddings and their keywords."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from scholiast.core.settings.schema import SearchSettings
from scholiast.instructions.snapshot import INSTRUCTION_COLLECTIONS
from scholiast.store.database import Database, split_into_batches

if TYPE_CHECKING:
    from scholiast.search.encoders import Embedder, EncoderLoader
    from scholiast.search.keyword_index import KeywordIndex

_COLLECTION = INSTRUCTION_COLLECTIONS["skill"]
_MAX_QUERY_LENGTH = 4000
_EMBEDDING_BATCH_SIZE = 128  # bounds the work lost to an interruption
_KEYWORD_WEIGHT = 0.05  # of the best keyword match, on the scale of similarities
_MIN_SIMILARITY = 0.05
_MEAN_PRIOR_COUNT = 20  # shrinks the mean vector towards zero, so that centering does not erase a few skills
_MIN_RELATIVE_KEYWORD_SCORE = 0.35  # as a fraction of the best keyword score
_RESERVED_KEYWORD_MATCHES = 1  # always returned, because an embedder does not know identifiers or rare terms


@dataclass(frozen=True)
class SkillCandidate:
    name: str
    description: str
    id: int | None = None  # its row in `instructions`; None for a replayed revision, which is not stored there

    @property
    def embedding_text(self) -> str:
        """The text that the column `digest` is computed from."""
        return f"{self.name} {self.description}"


class SkillRanker:
    """Vectors are stored in `database`. The encoders and the keyword index are resolved on first use."""

    def __init__(
        self,
        database: Database,
        settings: SearchSettings,
        get_encoders: Callable[[], EncoderLoader],
        get_keyword_index: Callable[[], KeywordIndex],
    ) -> None:
        self._database = database
        self._settings = settings
        self._get_encoders = get_encoders
        self._get_keyword_index = get_keyword_index
        self._preload_thread: threading.Thread | None = None

    def preload_embedder(self) -> None:
        """Start loading the embedder in a thread, so that it overlaps with the rest of a conversation's start-up."""
        if self._preload_thread is None:
            # Not a daemon: the interpreter must not exit while ONNX Runtime creates a session.
            self._preload_thread = threading.Thread(target=self._load_embedder, name="skill embedder", daemon=False)
            self._preload_thread.start()

    def store_vectors(self, candidates: Sequence[SkillCandidate]) -> None:
        """Embed the `candidates` that have no stored vector, downloading the embedder if necessary."""
        if embedder := self._get_encoders().embedder:
            self._ensure_vectors(embedder, candidates)

    def rank_skills(
        self, query: str, candidates: Sequence[SkillCandidate], limit: int, allow_download: bool
    ) -> list[SkillCandidate]:
        """Return up to `limit` of `candidates` that match `query`, best first.

        Only keywords count if the embedder is unavailable, or is not downloaded and `allow_download` is false.
        """
        if not candidates:
            return []
        query = query.strip()[:_MAX_QUERY_LENGTH].encode(errors="replace").decode()
        keyword_scores = self._score_keywords(query, candidates)
        similarities = self._compute_similarities(query, candidates, allow_download)
        scores = {
            candidate: similarities.get(candidate, 0) + _KEYWORD_WEIGHT * keyword_scores.get(candidate, 0)
            for candidate in candidates
            if keyword_scores.get(candidate, 0) >= _MIN_RELATIVE_KEYWORD_SCORE
            or similarities.get(candidate, 0) >= _MIN_SIMILARITY
        }
        ranked = sorted(scores, key=lambda candidate: (-scores[candidate], candidate.name))
        keyword_matches = [candidate for candidate in ranked if candidate in keyword_scores]
        keyword_matches.sort(key=lambda candidate: -keyword_scores[candidate])
        selected = list(dict.fromkeys([*keyword_matches[:_RESERVED_KEYWORD_MATCHES], *ranked]))[:limit]
        return sorted(selected, key=ranked.index)

    def _load_embedder(self) -> None:
        with suppress(Exception):  # `rank_skills` repeats the load, and raises the error in the caller's thread
            if embedder := self._get_embedder(allow_download=False):
                embedder.embed_query("")

    def _get_embedder(self, allow_download: bool) -> Embedder | None:
        from scholiast.search.embedding_endpoint import is_endpoint_name
        from scholiast.search.encoder_cache import is_encoder_downloaded

        name = self._settings.embedder
        if not name or not (allow_download or is_endpoint_name(name) or is_encoder_downloaded(name, "embedder")):
            return None
        encoders = self._get_encoders()
        encoders.expire_endpoint_failure()
        return encoders.embedder

    def _score_keywords(self, query: str, candidates: Sequence[SkillCandidate]) -> dict[SkillCandidate, float]:
        """Return the BM25 score of each of `candidates` that matches `query`, as a fraction of the best."""
        from scholiast.search.keyword_index import search_documents
        from scholiast.text.tokenization import extract_query_terms

        terms = extract_query_terms(query)
        candidates_by_id = {candidate.id: candidate for candidate in candidates if candidate.id is not None}
        if len(candidates_by_id) == len(candidates):
            scores = self._get_keyword_index().search(terms, len(candidates), list(candidates_by_id))
        else:
            candidates_by_id = dict(enumerate(candidates))
            scores = search_documents([(candidate.name, candidate.description) for candidate in candidates], terms)
        best_score = max(scores.values(), default=0)
        return {candidates_by_id[row_id]: score / best_score for row_id, score in scores.items() if score > 0}

    def _compute_similarities(
        self, query: str, candidates: Sequence[SkillCandidate], allow_download: bool
    ) -> dict[SkillCandidate, float]:
        """Return cosines after subtracting the mean skill vector, which removes what all descriptions share."""
        embedder = self._get_embedder(allow_download)
        if embedder is None or not embedder.supports_script(query):
            return {}
        import numpy as np

        query_vector = embedder.embed_query(query)
        if not query_vector.any():  # the endpoint failed
            return {}
        vectors = self._ensure_vectors(embedder, candidates)
        if not vectors:
            return {}
        matrix = np.frombuffer(b"".join(vectors.values()), np.int8).reshape(len(vectors), -1).astype(np.float32)
        matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
        mean_vector = matrix.sum(axis=0) / (len(matrix) + _MEAN_PRIOR_COUNT)
        matrix -= mean_vector
        centered_query = query_vector - mean_vector
        cosines = matrix @ centered_query / (np.linalg.norm(matrix, axis=1) * np.linalg.norm(centered_query))
        return dict(zip(vectors, cosines.tolist(), strict=True))

    def _ensure_vectors(self, embedder: Embedder, candidates: Sequence[SkillCandidate]) -> dict[SkillCandidate, bytes]:
        """Return the int8 vectors of `candidates`. Missing ones are computed, and stored unless they are replayed."""
        from scholiast.search.embedding_repository import EmbeddingRepository
        from scholiast.search.vector_index import serialize_vectors

        repository = EmbeddingRepository(self._database, _COLLECTION, embedder.metadata.fingerprint)
        digests = {candidate: _COLLECTION.compute_digest(candidate.embedding_text) for candidate in candidates}
        stored_vectors = repository.get_vectors(list(digests.values()))
        vectors = {candidate: stored_vectors[key] for candidate, key in digests.items() if key in stored_vectors}
        pending_candidates = [candidate for candidate in candidates if candidate not in vectors]
        for batch in split_into_batches(pending_candidates, _EMBEDDING_BATCH_SIZE):
            matrix = embedder.embed_texts([candidate.embedding_text for candidate in batch])
            if not matrix.any(axis=1).all():  # the endpoint failed
                break
            vectors.update(zip(batch, serialize_vectors(matrix), strict=True))
            if new_vectors := {digests[item]: vectors[item] for item in batch if item.id is not None}:
                repository.save_vectors(new_vectors)
        return vectors
