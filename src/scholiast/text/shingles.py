"""Shingles: 64-bit hashes of consecutive words, without case or punctuation. They are stored, so they never change."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

type Hashes = NDArray[np.uint64]

WORD_PATTERN = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\W_\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+")
QUOTE_WORD_COUNT = 6
MIN_SENTENCE_WORD_COUNT = 2

_SENTENCE_END_PATTERN = re.compile(r"[.!?:;。]\s|\n")
_WORD_BOUNDARY_PATTERN = re.compile(r"[\W_\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")
_NON_ASCII_PATTERN = re.compile(r"[^\x00-\x7f]")
_ASCII_FOLDING = bytes(code if code > 0x7F or chr(code).isalnum() else ord(" ") for code in range(256)).lower()
_CHUNK_CHARACTERS = 250_000
_MAX_MOSTLY_ASCII_RATIO = 1.1  # of UTF-8 bytes to characters
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_STORED_TYPE = "<u8"


def hash_words(words: Iterable[str]) -> Hashes:
    """Return the case-insensitive hash of each of `words`."""
    return np.fromiter(map(crc32, map(str.encode, map(str.casefold, words))), np.uint64)


def iterate_word_hashes(text: str) -> Iterator[Hashes]:
    """Yield the word hashes of each chunk of `text`. Chunks overlap, so that every quote is whole in one of them."""
    overlap = None
    for chunk in _split_chunks(text):
        word_hashes = _hash_text(chunk)
        if overlap is not None:
            word_hashes = np.concatenate([overlap, word_hashes])
        overlap = word_hashes[1 - QUOTE_WORD_COUNT :]
        yield word_hashes


def compute_shingles(word_hashes: Hashes, size: int) -> Hashes:
    """Return one hash for each sequence of `size` consecutive `word_hashes`, in order."""
    count = max(len(word_hashes) - size + 1, 0)
    shingles = np.full(count, size, np.uint64)
    for offset in range(size):
        shingles ^= word_hashes[offset : offset + count]
        shingles *= _MULTIPLIER
        shingles ^= shingles >> np.uint64(29)
    return shingles


def iterate_shingles(text: str, sizes: Iterable[int]) -> Iterator[Hashes]:
    """Yield the shingles of each of `sizes` for each chunk of `text`. Those at a chunk boundary may be repeated."""
    for word_hashes in iterate_word_hashes(text):
        for size in sizes:
            yield compute_shingles(word_hashes, size)


def compute_quote_shingles(texts: Iterable[str]) -> Hashes:
    """Return the sorted, distinct shingles that identify a quote of `texts`: six-word ones and shorter sentences."""
    parts: list[Hashes] = []
    for text in texts:
        parts += iterate_shingles(text, [QUOTE_WORD_COUNT])
        for chunk in _split_chunks(text):
            parts += _hash_short_sentences([chunk, *_SENTENCE_END_PATTERN.split(chunk)])
    return merge_hashes(parts)


def merge_hashes(parts: list[Hashes]) -> Hashes:
    """Return the sorted union of `parts`. Clear `parts`, to free its memory before the result is copied."""
    merged = np.concatenate([np.empty(0, np.uint64), *parts])
    parts.clear()
    merged.sort()
    is_first = np.ones(len(merged), bool)
    is_first[1:] = merged[1:] != merged[:-1]
    return merged[is_first]


def encode_hashes(hashes: Hashes) -> bytes:
    """Serialize `hashes` for storage, as little-endian 64-bit integers."""
    return hashes.astype(_STORED_TYPE, copy=False).tobytes()


def decode_hashes(data: bytes) -> Hashes:
    """Deserialize `data` from `encode_hashes`."""
    return np.frombuffer(data, _STORED_TYPE)


def _hash_text(text: str) -> Hashes:
    """Return `hash_words` of the matches of `WORD_PATTERN`. Byte operations are faster if `text` is mostly ASCII."""
    if not text.isascii():
        if len(text.encode(errors="replace")) > len(text) * _MAX_MOSTLY_ASCII_RATIO:
            return hash_words(WORD_PATTERN.findall(text))
        text = _NON_ASCII_PATTERN.sub(lambda match: _fold_character(match[0]), text)
    words = text.encode().translate(_ASCII_FOLDING).split()
    return np.fromiter(map(crc32, words), np.uint64, len(words))


@lru_cache(maxsize=4096)
def _fold_character(character: str) -> str:
    """Return `character` case-folded, with spaces around it if it is a whole word, or a space if it is in no word."""
    word_count = len(WORD_PATTERN.findall(character * 2))
    if word_count == 0:
        return " "
    return character.casefold() if word_count == 1 else f" {character.casefold()} "


def _hash_short_sentences(sentences: Iterable[str]) -> Iterator[Hashes]:
    words_by_size: dict[int, list[str]] = {}
    for words in map(WORD_PATTERN.findall, sentences):
        if MIN_SENTENCE_WORD_COUNT <= len(words) < QUOTE_WORD_COUNT:
            words_by_size.setdefault(len(words), []).extend(words)
    for size, words in words_by_size.items():
        yield compute_shingles(hash_words(words), size)[::size].copy()


def _split_chunks(text: str) -> Iterator[str]:
    """Split `text` at line ends where possible, and otherwise at word boundaries."""
    start = 0
    while start < len(text):
        target = start + _CHUNK_CHARACTERS
        end = text.find("\n", target, target + _CHUNK_CHARACTERS)
        if end < 0:
            boundary = _WORD_BOUNDARY_PATTERN.search(text, target)
            end = boundary.start() if boundary else len(text)
        yield text[start:end]
        start = end
