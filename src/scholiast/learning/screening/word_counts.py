"""Counting words in any script, for the size limits on skills."""

import re
from collections import Counter
from math import ceil

from scholiast.learning.screening.normalization import get_visible_text
from scholiast.text.tokenization import has_unspaced_script

_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003134f"
# Python's \w leaves out combining marks, which would split Indic, Arabic and Thai words.
_COMBINING_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0eff\u1000-\u109f\u1780-\u17d3"
_WORD = re.compile(
    rf"[{_IDEOGRAPHS}]|(?:[^\W_{_IDEOGRAPHS}]|[{_COMBINING_MARKS}]|(?<=\w)['’](?=(?:s|t|d|m|re|ve|ll)\b))+"
)
_IDEOGRAPH = re.compile(f"[{_IDEOGRAPHS}]")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_LIST_NUMBER = re.compile(r"^[ \t]*\d{1,3}[.)] ", re.MULTILINE)
_MAX_WORD_LENGTH = 24


def count_words(text: str) -> int:
    """Return about the number of words that `text` would have in English."""
    return _sum_weights(_extract_words(text))


def added_words(before: str, after: str) -> int:
    """Count the words that are in `after` and not in `before`, regardless of their position."""
    return _sum_weights(_extract_words(after) - _extract_words(before))


def _extract_words(text: str) -> Counter[str]:
    text = get_visible_text(text.replace("\u200b", " "))
    text = _CAMEL_CASE_BOUNDARY.sub(" ", _LIST_NUMBER.sub("", text))
    return Counter(_WORD.findall(text.lower()))


def _sum_weights(word_counts: Counter[str]) -> int:
    return ceil(sum(_get_word_weight(word) * count for word, count in word_counts.items()))


def _get_word_weight(word: str) -> float:
    if len(word) <= _MAX_WORD_LENGTH and word.isascii():
        return 1
    if _IDEOGRAPH.match(word):
        return 0.5
    if has_unspaced_script(word):
        return max(1, len(word) // 4)
    return 1 if len(word) <= _MAX_WORD_LENGTH else len(word) // 6
