"""Hybrid search over one collection: rank rows by a weighted sum of their keyword and vector scores."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

from scholiast.core.errors import ItemFailure
from scholiast.core.progress import Progress, ProgressCallback, ignore_progress
from scholiast.search.collection import SearchCollection
from scholiast.search.embedding_repository import EmbeddingRepository
from scholiast.search.encoders import Embedder, EncoderLoader, EndpointEmbedder, FloatArray
from scholiast.search.keyword_index import KeywordIndex
from scholiast.search.vector_index import VectorIndex, serialize_vectors
from scholiast.store.database import Database, split_into_batches
from scholiast.text.tokenization import QueryTerms, extract_query_terms, has_unspaced_script, is_stop_word, stem_words

_MAX_QUERY_CHARACTERS = 2000  # the encoders truncate their input before this length
_MIN_RETRIEVAL_DEPTH = 100  # results taken from each index before fusion
_KEYWORD_WEIGHT = 0.6
_EMBEDDING_BATCH_SIZE = 128  # bounds the work lost to an interruption
_WORKER_BATCH_SIZE = 16  # small, so that parallel workers finish at about the same time
# This phrase describes the type of answer. Relevant passages often lack it, and irrelevant ones contain it.
_COMPARISON_PATTERN = re.compile(r"\bdifferences? between(?= .+ and )", re.IGNORECASE)
_ORDINARY_WORD_PATTERN = re.compile(r"(?<![\w.-])(?:^[A-Z])?[a-z]{1,30}(?![\w-]|\.\w)")


@dataclass(frozen=True)
class SearchQuery:
    """A query that is tokenized and, if the embedder supports it, embedded."""

    text: str
    terms: QueryTerms
    vector: FloatArray | None
    term_weights: dict[str, float]  # inverse document frequencies, normalized to sum to 1
    synonyms: dict[str, dict[str, float]] = field(default_factory=dict)  # by term: indexed stems, with their cosines

    def compute_coverage(self, terms: Container[str]) -> float:
        """Return the total weight of the query terms that are in `terms`, from 0 to 1."""
        return sum(weight for term, weight in self.term_weights.items() if term in terms)

    def compute_synonym_coverage(self, terms: Container[str]) -> float:
        """Return the weight of the query terms that `terms` only has synonyms of, discounted by their similarity."""
        return sum(
            self.term_weights[term] * max((cosine for stem, cosine in synonyms.items() if stem in terms), default=0)
            for term, synonyms in self.synonyms.items()
            if term not in terms
        )


class SearchResults[T](list[T]):
    """Results in descending order of score. `degraded` holds a warning for each condition that reduced quality."""

    degraded: tuple[str, ...] = ()
    query: str = ""  # for passages: the text that was searched for, with its typos corrected


class HybridIndex:
    """The keyword index and the vector index of `collection`, stored in a subdirectory of `directory`."""

    def __init__(
        self, database: Database, collection: SearchCollection, directory: Path, encoders: EncoderLoader
    ) -> None:
        self._database = database
        self._collection = collection
        self._directory = directory / collection.table.name
        self._vector_index: VectorIndex | None = None
        self.encoders = encoders
        self.keyword_index = KeywordIndex(database, collection, self._directory)

    def is_current(self) -> bool:
        """Return whether both indexes are open and intact, and have every committed change."""
        if self._vector_index is None:
            return False
        with self._database.read() as connection:
            return self.keyword_index.is_current(connection) and self._vector_index.is_current(connection)

    def synchronize(self, allow_stale: bool = False) -> None:
        """Update both indexes from the database. See `DerivedIndex.synchronize` for `allow_stale`."""
        if self.is_current():
            return
        self.encoders.expire_endpoint_failure()
        self.keyword_index.synchronize(allow_stale)
        vector_index = self._vector_index
        if vector_index is None and len(self.keyword_index) and (embedder := self.encoders.embedder):
            vector_index = VectorIndex(self._database, self._collection, self._directory, embedder.metadata)
        if vector_index is not None:
            vector_index.synchronize(allow_stale)
            self._vector_index = vector_index  # assigned last, so that other threads never see an unopened index

    def count_unembedded_rows(self) -> int:
        """Return the number of rows without a vector at the last `synchronize`, or 0 if there is no embedder."""
        if self._vector_index is None:
            return 0
        return max(0, len(self.keyword_index) - len(self._vector_index))

    def list_degradation_warnings(self) -> tuple[str, ...]:
        """Return a warning for each missing encoder, and one if some rows are not embedded."""
        failures = self.encoders.list_failures()
        warnings = [f"{failure.reason} Searching without the {failure.source}." for failure in failures]
        has_embedder = not any("embedder" in failure.source for failure in failures)
        if has_embedder and self.count_unembedded_rows():
            warnings.append(self._describe_unembedded_rows())
        return tuple(warnings)

    def prepare_query(self, text: str, allow_stale: bool = False) -> SearchQuery:
        """Synchronize the indexes with `allow_stale`, then return `create_query(text)`."""
        self.synchronize(allow_stale)
        return self.create_query(text)

    def create_query(self, text: str) -> SearchQuery:
        """Tokenize and embed `text`, which may be any string. The indexes must be synchronized."""
        text = text.strip()[:_MAX_QUERY_CHARACTERS].encode(errors="replace").decode()
        embedder = self.encoders.embedder if text and self._vector_index is not None else None
        vector = embedder.embed_query(text) if embedder and embedder.supports_script(text) else None
        if vector is not None and not vector.any():  # the endpoint failed
            vector = None
        terms = extract_query_terms(_COMPARISON_PATTERN.sub("", text))
        return SearchQuery(text, terms, vector, self._compute_term_weights(terms))

    def add_synonyms(self, query: SearchQuery) -> SearchQuery:
        """Return `query` with the indexed synonyms of its ordinary words. Names and identifiers get none."""
        embedder = self.encoders.embedder
        if embedder is None or query.vector is None:
            return query
        synonyms = {}
        for word in _ORDINARY_WORD_PATTERN.findall(query.text):
            [stem] = stem_words(word)
            if stem not in query.term_weights:
                continue
            synonyms[stem] = {
                synonym: 1.0 if synonym.startswith(stem) else cosine  # "max" abbreviates "maximum"
                for synonym, cosine in embedder.find_synonyms(word.lower()).items()
                if synonym not in query.term_weights
                and not is_stop_word(synonym)
                and self.keyword_index.get_document_frequency(synonym)
            }
        return replace(query, synonyms={stem: found for stem, found in synonyms.items() if found})

    def find_candidates(
        self, query: SearchQuery, limit: int, allowed_ids: Sequence[int] | None = None
    ) -> dict[int, float]:
        """Return the fused scores of the best `limit` rows for `query` by id, in descending order.

        A score of 1 means first in both indexes. `allowed_ids` restricts the search to those rows.
        """
        depth = max(limit, _MIN_RETRIEVAL_DEPTH)
        keyword_scores = self.keyword_index.search(query.terms, depth, allowed_ids, query.synonyms)
        # A list shorter than `depth` is complete, so the rows that it omits have a BM25 score of 0.
        keyword_scores = _normalize_scores(keyword_scores, use_zero_baseline=len(keyword_scores) < depth)
        if query.vector is None or not self._vector_index:
            return dict(list(keyword_scores.items())[:limit])
        vector_scores = _normalize_scores(self._vector_index.search(query.vector, depth, allowed_ids))
        embedded_fraction = min(1, len(self._vector_index) / max(len(self.keyword_index), 1))
        vector_weight = (1 - _KEYWORD_WEIGHT) * embedded_fraction
        fused_scores = {
            row_id: (1 - vector_weight) * keyword_scores.get(row_id, 0) + vector_weight * vector_scores.get(row_id, 0)
            for row_id in keyword_scores | vector_scores
        }
        ranked_ids = sorted(fused_scores, key=lambda row_id: (-fused_scores[row_id], row_id))
        return {row_id: fused_scores[row_id] for row_id in ranked_ids[:limit]}

    def compute_similarities(self, query: SearchQuery, ids: Sequence[int]) -> dict[int, float]:
        """Return how close each embedded row in `ids` is to `query`: 0 for empty text, and 1 for the query itself."""
        embedder = self.encoders.embedder
        if query.vector is None or not self._vector_index or not embedder or not ids:
            return {}
        cosines = self._vector_index.search(query.vector, len(ids), ids)
        return {row_id: embedder.rescale_cosine(query.vector, cosine) for row_id, cosine in cosines.items()}

    def get_vectors(self, ids: Sequence[int]) -> FloatArray | None:
        """Return the unit vector of each row in `ids`, or zeros if it has none. Return None without an embedder."""
        return None if self._vector_index is None else self._vector_index.get_vectors(ids)

    def complete_indexing(self, on_progress: ProgressCallback) -> tuple[int, list[ItemFailure]]:
        """Load the encoders and embed all pending rows. Return the number of texts and the encoder failures."""
        self.keyword_index.synchronize()
        self.encoders.load_encoders()
        embedded_count = self.embed_pending_rows(on_progress)
        return embedded_count, self.encoders.list_failures()

    def embed_pending_rows(self, on_progress: ProgressCallback = ignore_progress, limit: int | None = None) -> int:
        """Embed rows that have no vector, in committed batches, and return the number of texts embedded.

        No batch starts after `limit` texts. The newest rows go first, because they are the most likely to be searched.
        """
        self.synchronize()
        embedder = self.encoders.embedder
        if embedder is None or not self.count_unembedded_rows():
            return 0
        repository = self._create_repository(embedder)
        total_count, max_id = repository.count_pending_texts()
        if limit:
            total_count = min(total_count, limit)
        embedded_count = 0
        while embedded_count < total_count:
            on_progress(Progress("Embedding", embedded_count, total_count, "passages"))
            ids = repository.list_newest_pending_ids(max_id, _EMBEDDING_BATCH_SIZE)
            if not ids:
                break
            embedded_count += self.embed_rows(ids)
            if isinstance(embedder, EndpointEmbedder) and embedder.error:
                break
            max_id = ids[-1] - 1
        on_progress(Progress("Embedding", total_count, total_count, "passages"))
        self.synchronize()
        return embedded_count

    def list_embedding_batches(self, after_id: int) -> list[list[int]]:
        """Return batches for `embed_rows`: ascending ids after `after_id`, one for each text that has no vector."""
        embedder = self.encoders.embedder
        if embedder is None:
            return []
        ids = self._create_repository(embedder).list_distinct_pending_ids(after_id)
        return [list(batch) for batch in split_into_batches(ids, _WORKER_BATCH_SIZE)]

    def embed_rows(self, ids: Sequence[int]) -> int:
        """Embed the rows in `ids` that have no vector, and return the number of vectors saved.

        It accesses only the database and no index file, so it can run on any machine.
        """
        embedder = self.encoders.embedder
        if embedder is None:
            return 0
        repository = self._create_repository(embedder)
        texts_by_digest = repository.get_pending_texts(ids)
        if not texts_by_digest:
            return 0
        vectors = embedder.embed_texts(list(texts_by_digest.values()))
        is_embedded = vectors.any(axis=1)  # a row is zero if the endpoint failed, and then stays pending
        if not is_embedded.any():
            return 0
        digests = compress(texts_by_digest, is_embedded)
        return repository.save_vectors(dict(zip(digests, serialize_vectors(vectors[is_embedded]), strict=True)))

    def _describe_unembedded_rows(self) -> str:
        return (
            f"{self.count_unembedded_rows():,} of {len(self.keyword_index):,} {self._collection.table.name} are not "
            f"embedded yet, so only their keywords are searched. {self._collection.embedding_hint}"
        )

    def _create_repository(self, embedder: Embedder) -> EmbeddingRepository:
        return EmbeddingRepository(self._database, self._collection, embedder.metadata.fingerprint)

    def _compute_term_weights(self, terms: QueryTerms) -> dict[str, float]:
        get_frequency = self.keyword_index.get_document_frequency
        # A bigram that no row contains more likely spans two words than is a rare word.
        words = [word for word in terms.words if not _is_bigram(word) or get_frequency(word)]
        symbols = [symbol for symbol in terms.symbols if "'" not in symbol and get_frequency(symbol)]
        idf_by_term = {term: self.keyword_index.compute_idf(term) for term in words + symbols}
        total_idf = sum(idf_by_term.values())
        return {term: idf / total_idf for term, idf in idf_by_term.items()}


def _is_bigram(term: str) -> bool:
    return len(term) == 2 and has_unspaced_script(term)


def _normalize_scores(scores: dict[int, float], *, use_zero_baseline: bool = False) -> dict[int, float]:
    """Scale `scores` linearly so that the maximum is 1 and the minimum, or 0 with `use_zero_baseline`, is 0."""
    if not scores:
        return {}
    baseline = 0 if use_zero_baseline else min(scores.values())
    score_range = max(scores.values()) - baseline
    if not score_range:
        return dict.fromkeys(scores, 1.0)
    return {row_id: (score - baseline) / score_range for row_id, score in scores.items()}
