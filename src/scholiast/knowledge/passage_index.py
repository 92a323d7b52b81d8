"""The index of passages, which stays searchable, and ranks without bias, while some passages have no vector."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from sqlalchemy import select

from scholiast.core.errors import ItemFailure
from scholiast.core.progress import Progress, ProgressCallback
from scholiast.knowledge.background_embedding import EmbeddingLog
from scholiast.knowledge.chunking import PASSAGE_COLLECTION
from scholiast.search.encoders import Embedder, EncoderLoader, FloatArray
from scholiast.search.hybrid_index import HybridIndex, SearchQuery
from scholiast.search.vector_index import serialize_vectors
from scholiast.store.database import Database
from scholiast.store.schema.sources import passages

STORAGE_LOCK_NAME = ".study"  # held while a study reads and stores its sources
_EMBEDDING_LOCK_NAME = ".embedding"
_LOCK_POLL_SECONDS = 0.2
# Below this fraction, the vector index would offer its nearest passages only because the better ones are not in it.
_MIN_EMBEDDED_FRACTION = 0.9
_MAX_CACHED_VECTOR_COUNT = 2000


@dataclass(frozen=True)
class EmbeddingStatus:
    """The result of `Expert.get_embedding_status`."""

    passages: int
    pending: int  # the passages that have no vector
    is_running: bool  # whether any process is embedding them
    error: str = ""  # the last message of a background process that ended before it finished

    def format_summary(self, include_error: bool = True) -> str:
        """Return the counts, the state of the process and the next step, in sentences."""
        if not self.pending:
            return "All passages are embedded."
        percentage = 100 * (self.passages - self.pending) // self.passages
        counts = f"{self.pending:,} of {self.passages:,} passages are not embedded yet ({percentage}% done)."
        if self.is_running:
            return f"{counts} Embedding continues in the background."
        cause = f": {self.error.rstrip('.')}" if self.error and include_error else ""
        return f"{counts} Embedding has stopped{cause}. {PASSAGE_COLLECTION.embedding_hint}"


class PassageIndex(HybridIndex):
    """Until most passages are embedded, keywords alone select the candidates, which are then embedded on demand."""

    def __init__(self, database: Database, directory: Path, encoders: EncoderLoader) -> None:
        super().__init__(database, PASSAGE_COLLECTION, directory, encoders)
        self.embedding_log = EmbeddingLog(database.directory)
        self._cached_vectors: dict[int, FloatArray] = {}  # by digest: those that were computed on demand

    def get_embedding_status(self) -> EmbeddingStatus:
        """Return the status at the last `synchronize`."""
        pending_count = self.count_unembedded_rows()
        is_running = bool(pending_count) and self._is_embedding_running()
        error = self.embedding_log.read_error() if pending_count and not is_running else ""
        return EmbeddingStatus(len(self.keyword_index), pending_count, is_running, error)

    def is_mostly_embedded(self) -> bool:
        return self.count_unembedded_rows() <= (1 - _MIN_EMBEDDED_FRACTION) * len(self.keyword_index)

    def find_candidates(
        self, query: SearchQuery, limit: int, allowed_ids: Sequence[int] | None = None
    ) -> dict[int, float]:
        if not self.count_unembedded_rows():
            return super().find_candidates(query, limit, allowed_ids)
        keyword_scores = super().find_candidates(replace(query, vector=None), limit, allowed_ids)
        if keyword_scores and not self.is_mostly_embedded():
            return keyword_scores
        scores = super().find_candidates(query, limit, allowed_ids)
        # A passage without a vector gets the fused score that its keyword score predicts for one with a vector.
        embedded_ids = super().compute_similarities(query, list(keyword_scores)).keys()
        reference_ids = embedded_ids & scores.keys()
        keyword_total = sum(keyword_scores[row_id] for row_id in reference_ids)
        ratio = sum(scores[row_id] for row_id in reference_ids) / keyword_total if keyword_total else 1
        for row_id in keyword_scores.keys() - embedded_ids:
            scores[row_id] = keyword_scores[row_id] * min(ratio, 1)
        ranked_ids = sorted(scores, key=lambda row_id: (-scores[row_id], row_id))
        return {row_id: scores[row_id] for row_id in ranked_ids[:limit]}

    def compute_similarities(self, query: SearchQuery, ids: Sequence[int]) -> dict[int, float]:
        """Rows without a vector are embedded in memory, so `ids` must be few."""
        similarities = super().compute_similarities(query, ids)
        missing_ids = [row_id for row_id in ids if row_id not in similarities]
        if missing_ids and query.vector is not None and (embedder := self.encoders.embedder):
            for row_id, vector in self._embed_on_demand(embedder, missing_ids).items():
                similarities[row_id] = embedder.rescale_cosine(query.vector, float(vector @ query.vector))
        return similarities

    def complete_indexing(self, on_progress: ProgressCallback) -> tuple[int, list[ItemFailure]]:
        """Only one process embeds at a time. The others report its progress, and then embed what it has left."""
        while True:
            with self._database.acquire_lock(_EMBEDDING_LOCK_NAME) as is_acquired:
                if is_acquired:
                    embedded_count, failures = super().complete_indexing(on_progress)
                    if not failures:
                        self.embedding_log.mark_finished()
                    return embedded_count, failures
            self.synchronize()
            total_count = len(self.keyword_index)
            done_count = total_count - self.count_unembedded_rows()
            on_progress(Progress("Embedding in another process", done_count, total_count, "passages"))
            time.sleep(_LOCK_POLL_SECONDS)

    def finish_embedding(self, on_progress: ProgressCallback) -> None:
        """Embed the passages that a background or an interrupted study has left, if there are any."""
        self.synchronize()
        if self.count_unembedded_rows():
            self.complete_indexing(on_progress)

    def _describe_unembedded_rows(self) -> str:
        return self.get_embedding_status().format_summary(include_error=False)  # only the owner may see the log

    def _is_embedding_running(self) -> bool:
        if self.embedding_log.is_process_running():
            return True
        for lock_name in (_EMBEDDING_LOCK_NAME, STORAGE_LOCK_NAME):
            with self._database.acquire_lock(lock_name) as is_acquired:
                if not is_acquired:
                    return True
        return False

    def _embed_on_demand(self, embedder: Embedder, ids: Sequence[int]) -> dict[int, FloatArray]:
        """Return the unit vectors of the passages `ids`. They are not stored, so a search never waits for a writer."""
        query = select(passages.c.id, passages.c.digest, PASSAGE_COLLECTION.embedding_text)
        with self._database.read() as connection:
            rows = connection.execute(query.where(passages.c.id.in_(ids))).all()
        if len(self._cached_vectors) > _MAX_CACHED_VECTOR_COUNT:
            self._cached_vectors = {}
        cache = self._cached_vectors  # another thread may replace the attribute
        if texts_by_digest := {digest: text for _, digest, text in rows if digest not in cache}:
            vectors = embedder.embed_texts(list(texts_by_digest.values()))
            for digest, vector in zip(texts_by_digest, vectors, strict=True):
                if vector.any():  # it is zero if the endpoint failed
                    cache[digest] = _round_to_stored_precision(vector)
        return {row_id: cache[digest] for row_id, digest, _ in rows if digest in cache}


def _round_to_stored_precision(vector: FloatArray) -> FloatArray:
    """Return `vector` as the index would hold it, so that a passage scores the same before and after it is stored."""
    [serialized] = serialize_vectors(vector[None])
    rounded = np.frombuffer(serialized, np.int8).astype(np.float32)
    return rounded / np.linalg.norm(rounded)
