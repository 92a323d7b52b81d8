"""Decides whether a new memory duplicates, contradicts or replaces an old one.

Embeddings select the few pairs that are about one subject, and the entailment checker judges only those.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, Self

import numpy as np

from scholiast.core.formatting import collapse_whitespace
from scholiast.core.progress import ProgressCallback, ignore_progress
from scholiast.core.settings.schema import SearchSettings
from scholiast.entailment.checker import EntailmentChecker
from scholiast.entailment.values import compare_values, extract_values
from scholiast.search.encoder_cache import is_encoder_downloaded
from scholiast.search.encoders import Embedder, EncoderLoader, FloatArray
from scholiast.text.tokenization import extract_query_terms

# "not_checked": the memories are similar, and the model is unavailable or cannot read them.
type MemoryRelation = Literal["duplicate", "contradiction", "replacement", "not_checked"]

# Similarity is the test of relevance here, because the checker's reranker rejects "Lives in Oslo", "Lives in Lyon".
_MIN_SIMILARITY = 0.55
_MIN_REPLACEMENT_SIMILARITY = 0.35
_MIN_CONTRADICTION = 0.95
_MIN_CHANGE_ENTAILMENT = 0.55
_CHANGE_HYPOTHESIS = "Something changed."

_MAX_NEIGHBORS = 3  # the earlier memories with which one memory is compared
_MIN_PAIR_BUDGET = 40
_MEMORIES_PER_EXTRA_PAIR = 25
_SIMILARITY_BLOCK_ROWS = 256
_MAX_TEXTS_PER_TERM = 50
_MAX_CACHED_VECTORS = 20_000


class RelatedPair(NamedTuple):
    old_index: int
    new_index: int
    relation: MemoryRelation


class MemoryComparator:
    """Compares the texts of memories. It loads a model only when there is a pair for it to compare."""

    def __init__(self, settings: SearchSettings, encoders: EncoderLoader, checker: EntailmentChecker) -> None:
        self._settings = settings
        self._encoders = encoders
        self._checker = checker
        self._vectors: dict[str, FloatArray] = {}

    @classmethod
    def from_settings(
        cls, settings: SearchSettings, on_progress: ProgressCallback = ignore_progress, secrets: Sequence[str] = ()
    ) -> Self:
        """Return a comparator with encoders of its own, for a caller that has no open expert."""
        encoders = EncoderLoader(settings, on_progress, secrets)
        return cls(settings, encoders, EntailmentChecker(settings.entailment_model, encoders, on_progress))

    def find_relations(self, old_texts: Sequence[str], text: str, download: bool = True) -> dict[int, MemoryRelation]:
        """Return the relation of `text` to each related one of `old_texts`, by index and most similar first."""
        pairs = self.find_related_pairs([*old_texts, text], len(old_texts), download)
        return {pair.old_index: pair.relation for pair in pairs}

    def find_related_pairs(
        self, texts: Sequence[str], first_new_index: int = 0, download: bool = True
    ) -> list[RelatedPair]:
        """Compare each of `texts` from `first_new_index` with the earlier ones. Similar pairs are returned first.

        The model judges a number of pairs that is linear in the number of texts. Without `download`, a model that is
        not cached is unavailable.
        """
        new_count = len(texts) - first_new_index
        if new_count < 1 or len(texts) < 2:
            return []
        related_pairs = [
            RelatedPair(*indexes, "duplicate")
            for indexes in _pair_equal_keys(list(map(_normalize_text, texts)), first_new_index)
        ]
        duplicate_indexes = {(pair.old_index, pair.new_index) for pair in related_pairs}
        value_conflicts = set(_find_value_conflicts(texts, first_new_index))
        similarities = self._find_similar_pairs(texts, first_new_index, download)
        candidates = sorted(similarities.keys() - duplicate_indexes, key=lambda pair: (-similarities[pair], pair))
        for old_index, new_index in candidates[: _MIN_PAIR_BUDGET + new_count // _MEMORIES_PER_EXTRA_PAIR]:
            indexes = (old_index, new_index)
            relation = self._judge_pair(texts[old_index], texts[new_index], similarities[indexes], download)
            if relation == "not_checked" and indexes in value_conflicts:
                continue
            value_conflicts.discard(indexes)
            if relation:
                related_pairs.append(RelatedPair(old_index, new_index, relation))
        return related_pairs + [RelatedPair(*indexes, "contradiction") for indexes in sorted(value_conflicts)]

    def _find_similar_pairs(
        self, texts: Sequence[str], first_new_index: int, download: bool
    ) -> dict[tuple[int, int], float]:
        """Return the cosine similarity of each new text to its nearest earlier texts, by their indexes."""
        name = self._settings.embedder
        embedder = self._encoders.embedder if download or is_encoder_downloaded(name, "embedder") else None
        if embedder is None:
            return _estimate_similarities(texts, first_new_index)
        vectors = self._embed_texts(embedder, texts)
        similarities = {}
        for block_start in range(first_new_index, len(texts), _SIMILARITY_BLOCK_ROWS):
            block_end = block_start + _SIMILARITY_BLOCK_ROWS
            for new_index, row in enumerate(vectors[block_start:block_end] @ vectors[:block_end].T, block_start):
                old_indexes = np.flatnonzero(row[:new_index] >= _MIN_REPLACEMENT_SIMILARITY)
                for old_index in old_indexes[np.argsort(-row[old_indexes], kind="stable")[:_MAX_NEIGHBORS]]:
                    similarities[int(old_index), new_index] = float(row[old_index])
        return similarities

    def _embed_texts(self, embedder: Embedder, texts: Sequence[str]) -> FloatArray:
        vectors = self._vectors
        if uncached_texts := [text for text in dict.fromkeys(texts) if text not in vectors or not vectors[text].any()]:
            encodable_texts = [text.encode(errors="replace").decode() for text in uncached_texts]
            vectors.update(zip(uncached_texts, embedder.embed_texts(encodable_texts), strict=True))
        if len(vectors) > _MAX_CACHED_VECTORS:
            self._vectors = {}  # replaced, not cleared, because another thread may be reading it
        return np.stack([vectors[text] for text in texts])

    def _judge_pair(self, old: str, new: str, similarity: float, download: bool) -> MemoryRelation | None:
        """Both directions must agree, so that a memory with more or less detail is neither merged nor flagged."""
        if _have_different_subjects(old, new):
            return None
        is_similar = similarity >= _MIN_SIMILARITY
        # A weakly similar pair does not justify a download, and can only be a replacement.
        if not is_similar and not self._describes_change(new, download=False):
            return None
        [forward] = self._checker.check_pairs([(old, new)], download)
        if forward.verdict == "not_checked":
            return "not_checked"
        if forward.verdict != "entailed" and forward.contradiction < _MIN_CONTRADICTION:
            return None
        [backward] = self._checker.check_pairs([(new, old)], download)
        if forward.verdict == backward.verdict == "entailed":
            return "duplicate"
        if min(forward.contradiction, backward.contradiction) < _MIN_CONTRADICTION:
            return None
        # If both describe a change, they may be separate events, so the new one must not overwrite the old one.
        if self._describes_change(new, download) and not self._describes_change(old, download):
            return "replacement"
        return "contradiction" if is_similar else None

    def _describes_change(self, text: str, download: bool) -> bool:
        [judgement] = self._checker.check_pairs([(text, _CHANGE_HYPOTHESIS)], download)
        return judgement.entailment >= _MIN_CHANGE_ENTAILMENT


def _normalize_text(text: str) -> str:
    """Remove differences in whitespace, the initial capital and the final period."""
    text = collapse_whitespace(text).removesuffix(".")
    return text[:1].lower() + text[1:]


def _pair_equal_keys(keys: Sequence[str | None], first_new_index: int) -> Iterator[tuple[int, int]]:
    """Yield the indexes of the latest earlier occurrences of each key from `first_new_index`, each with its own."""
    indexes_by_key: dict[str, list[int]] = {}
    for new_index, key in enumerate(keys):
        if key is None:
            continue
        old_indexes = indexes_by_key.setdefault(key, [])
        if new_index >= first_new_index:
            yield from ((old_index, new_index) for old_index in old_indexes[-_MAX_NEIGHBORS:])
        old_indexes.append(new_index)


def _find_value_conflicts(texts: Sequence[str], first_new_index: int) -> Iterator[tuple[int, int]]:
    """Yield the pairs that differ only in the value that ends them, which needs no model."""
    for old_index, new_index in _pair_equal_keys(list(map(_remove_final_value, texts)), first_new_index):
        if compare_values(texts[old_index], texts[new_index]).conflicting:
            yield old_index, new_index


def _remove_final_value(text: str) -> str | None:
    text = _normalize_text(text)
    values = extract_values(text)
    if values and values[-1].start > 0 and values[-1].end == len(text):
        return text[: values[-1].start]
    return None


def _have_different_subjects(old: str, new: str) -> bool:
    """Return whether each text starts with a different name or number, and gives it a different value.

    The model reads "Kiln 1 is at 900°C" and "Kiln 2 is at 20°C" as a contradiction.
    """
    conflicts = compare_values(old, new).conflicting
    if len(conflicts) < 2:
        return False
    label = conflicts[0].hypothesis
    return (label.kind == "identifier" or label.dimension == "count") and len(new[: label.start].split()) <= 1


def _estimate_similarities(texts: Sequence[str], first_new_index: int) -> dict[tuple[int, int], float]:
    """Without an embedder, return the fraction of shared terms for the earlier texts that share the most."""
    term_sets = [set(extract_query_terms(text).words) for text in texts]
    indexes_by_term: dict[str, list[int]] = {}
    similarities = {}
    for new_index, terms in enumerate(term_sets):
        shared_counts: Counter[int] = Counter()
        for term in sorted(terms):
            old_indexes = indexes_by_term.setdefault(term, [])
            shared_counts.update(old_indexes[-_MAX_TEXTS_PER_TERM:])
            old_indexes.append(new_index)
        if new_index < first_new_index:
            continue
        for old_index, shared_count in shared_counts.most_common(_MAX_NEIGHBORS):
            similarity = shared_count / max(len(terms), len(term_sets[old_index]))
            if similarity >= _MIN_REPLACEMENT_SIMILARITY:
                similarities[old_index, new_index] = similarity
    return similarities
