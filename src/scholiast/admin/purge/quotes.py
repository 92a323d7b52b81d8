"""Finding and erasing quotes of a text. A quote is six consecutive words, or a whole shorter sentence."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scholiast.text.shingles import (
    QUOTE_WORD_COUNT,
    WORD_PATTERN,
    Hashes,
    compute_shingles,
    hash_words,
    iterate_shingles,
    iterate_word_hashes,
)

PURGED_PLACEHOLDER = "[purged]"

_BATCH_WORD_COUNT = 20_000  # the arrays of one batch fit in the CPU cache
_TEXT_SEPARATOR = np.array([2**32], np.uint64)  # no word has this hash, so no quote spans two texts
_FILTER_BITS = 18
_ARGUMENTS_KEY = "arguments"  # its value is the JSON text of a tool call's arguments


class QuoteMatcher:
    """`shingles` come from `compute_quote_shingles`. A sentence counts if it has at least `min_word_count` words."""

    def __init__(self, shingles: Hashes, min_word_count: int = QUOTE_WORD_COUNT) -> None:
        self._shingles = shingles
        self._shingle_sizes = range(min_word_count, QUOTE_WORD_COUNT + 1)

    def is_quoted_in(self, text: str) -> bool:
        return any(
            self._look_up_shingles(shingles)[0].any() for shingles in iterate_shingles(text, self._shingle_sizes)
        )

    def find_shingles[T](self, texts: Iterable[tuple[T, str]]) -> Iterator[tuple[T, NDArray[np.intp]]]:
        """Yield the key of each of `texts` that has some of `shingles`, with their indexes. A long text can recur.

        Many texts are searched at once, which is much faster than `is_quoted_in` for each.
        """
        batch = []
        word_count = 0
        for key, text in texts:
            for word_hashes in iterate_word_hashes(text):
                batch.append((key, word_hashes))
                word_count += len(word_hashes) + 1
                if word_count > _BATCH_WORD_COUNT:
                    yield from self._search_batch(batch)
                    batch = []
                    word_count = 0
        if batch:
            yield from self._search_batch(batch)

    def filter_candidates[T](self, values: Iterable[tuple[T, Any]]) -> Iterator[T]:
        """Yield the keys of `values` in order, except for values that `erase_quotes` is sure to leave unchanged."""
        texts = ((key, "\n".join(_iterate_strings(value))) for key, value in values)
        previous_key = None
        for key, _ in self.find_shingles(texts):
            if key is not previous_key:
                yield key
            previous_key = key

    def erase_quotes(self, value: Any) -> Any:
        """Return the string or decoded JSON `value` with each quote replaced by `PURGED_PLACEHOLDER`."""
        if isinstance(value, list):
            return [self.erase_quotes(item) for item in value]
        if isinstance(value, dict):
            return {key: self._erase_quotes_in_field(key, item) for key, item in value.items()}
        if isinstance(value, str) and self.is_quoted_in(value):
            return self._erase_quotes_in_text(value)
        return value

    def _erase_quotes_in_field(self, key: str, value: Any) -> Any:
        if key == "opaque" and self.erase_quotes(value) != value:
            return {}  # provider data is signed, and the provider would reject an altered copy
        if key == "case" and (erased := self.erase_quotes(value)) != value:
            return {**erased, "snapshot": None}  # an altered task or check would prove nothing in a replay
        if key == _ARGUMENTS_KEY and isinstance(value, str):
            with suppress(ValueError, RecursionError):
                parsed = json.loads(value)
                erased = self.erase_quotes(parsed)
                return value if erased == parsed else json.dumps(erased)
        return self.erase_quotes(value)

    def _erase_quotes_in_text(self, text: str) -> str:
        words = list(WORD_PATTERN.finditer(text))
        word_hashes = hash_words(word[0] for word in words)
        spans = (
            (index, index + size)
            for size in self._shingle_sizes
            for index in np.flatnonzero(self._look_up_shingles(compute_shingles(word_hashes, size))[0]).tolist()
        )
        parts = []
        text_offset = 0
        quote_end = -1  # a word index; adjacent and overlapping quotes share one placeholder
        for start, end in sorted(spans):
            if start > quote_end:
                parts += [text[text_offset : words[start].start()], PURGED_PLACEHOLDER]
            quote_end = max(quote_end, end)
            text_offset = words[quote_end - 1].end()
        return "".join(parts) + text[text_offset:]

    @cached_property
    def _prefix_filter(self) -> NDArray[np.bool]:
        """Whether some shingle has each prefix. This rejects most others without a binary search."""
        has_prefix = np.zeros(2**_FILTER_BITS, bool)
        has_prefix[_get_prefixes(self._shingles)] = True
        return has_prefix

    def _search_batch[T](self, batch: list[tuple[T, Hashes]]) -> Iterator[tuple[T, NDArray[np.intp]]]:
        word_hashes = np.concatenate([part for _, hashes in batch for part in (hashes, _TEXT_SEPARATOR)])
        positions = []
        indexes = []
        for size in self._shingle_sizes:
            shingles = compute_shingles(word_hashes, size)
            candidate_positions = np.flatnonzero(self._prefix_filter.take(_get_prefixes(shingles)))
            is_found, candidate_indexes = self._look_up_shingles(shingles[candidate_positions])
            positions.append(candidate_positions[is_found])
            indexes.append(candidate_indexes[is_found])
        text_ends = np.cumsum([len(hashes) + 1 for _, hashes in batch])
        text_indexes = text_ends.searchsorted(np.concatenate(positions), side="right")
        shingle_indexes = np.concatenate(indexes)
        for text_index in np.unique(text_indexes).tolist():
            yield batch[text_index][0], np.unique(shingle_indexes[text_indexes == text_index])

    def _look_up_shingles(self, shingles: Hashes) -> tuple[NDArray[np.bool], NDArray[np.intp]]:
        """Return, for each of `shingles`, whether the matcher has it, and if so at which index."""
        indexes = self._shingles.searchsorted(shingles)
        if not len(self._shingles):
            return np.zeros(len(shingles), bool), indexes
        return self._shingles.take(indexes, mode="clip") == shingles, indexes


def _get_prefixes(shingles: Hashes) -> NDArray[np.int64]:
    return (shingles >> np.uint64(64 - _FILTER_BITS)).view(np.int64)


def _iterate_strings(value: Any) -> Iterator[str]:
    """Yield every string in `value` in which `erase_quotes` looks for a quote."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _iterate_strings(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _iterate_strings(item)
            if key == _ARGUMENTS_KEY and isinstance(item, str):
                with suppress(ValueError, RecursionError):
                    yield from _iterate_strings(json.loads(item))
