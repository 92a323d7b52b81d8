"""Measure a document's body text, and unwrap and dehyphenate its lines."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from scholiast.documents.pdf.model import HYPHENATION_MARKER, Line, Page

# Chinese and Japanese. Korean is excluded, because it separates words with spaces.
_UNSPACED_SCRIPT_PATTERN = re.compile("[\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]")
_PUNCTUATION = ".,;:!?()[]\"'“”‘’"
_SOFT_HYPHEN = "\xad"
_LIGATURE_TRANSLATION = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})

# In multiples of the font size.
_MIN_LINE_SPACING = 0.9
_MAX_LINE_SPACING = 2.6
_DEFAULT_LINE_SPACING = 1.2


@dataclass(frozen=True, slots=True)
class Typography:
    """The properties of a document's body text."""

    font_size: float
    line_spacing: float  # the distance between baselines, as a multiple of `font_size`
    vocabulary: frozenset[str]  # the document's words, in lower case

    def unwrap_lines(self, lines: Iterable[str]) -> str:
        """Join `lines` into one, removing hyphenation and expanding ligatures."""
        fragments: list[str] = []
        for line in lines:
            if fragments:
                fragments[-1] = self._adjust_line_ending(fragments[-1], line)
            fragments.append(line)
        text = "".join(fragments).replace(HYPHENATION_MARKER, "-")
        return text if text.isascii() else text.translate(_LIGATURE_TRANSLATION)

    def _adjust_line_ending(self, line: str, next_line: str) -> str:
        """Return `line` with the hyphen or space, if any, that must precede `next_line`."""
        if line.endswith(HYPHENATION_MARKER) or (line.endswith("-") and line[-2:-1].isalnum()):
            line = line[:-1]
            last_word = line.rpartition(" ")[2]
            next_word = next_line.partition(" ")[0]
            return f"{line}-" if self._is_hyphenated_compound(last_word, next_word) else line
        if line.endswith(_SOFT_HYPHEN):
            return line
        if _UNSPACED_SCRIPT_PATTERN.match(line[-1:]) or _UNSPACED_SCRIPT_PATTERN.match(next_line):
            return line
        return f"{line} "

    def _is_hyphenated_compound(self, last_word: str, next_word: str) -> bool:
        """Return whether the hyphen between `last_word` and `next_word` is part of the word's spelling."""
        prefix = last_word.strip(_PUNCTUATION).lower()
        suffix = next_word.strip(_PUNCTUATION).lower()
        if prefix + suffix in self.vocabulary:
            return False
        if f"{prefix}-{suffix}" in self.vocabulary:
            return True
        changes_case = next_word[:1].isupper() and not last_word.isupper()
        return changes_case or "-" in prefix + suffix or not suffix[:1].isalpha()


def analyze_typography(pages: list[Page], full_text: str) -> Typography:
    """Return the dominant font size and line spacing of `pages`, and the vocabulary of `full_text`."""
    vocabulary = frozenset(word.strip(_PUNCTUATION) for word in set(full_text.lower().split()))
    lines = [line for page in pages for line in page.lines]
    font_size = find_body_font_size([line for line in lines if not line.is_ocr] or lines)
    return Typography(font_size, _find_line_spacing(pages), vocabulary)


def find_body_font_size(lines: list[Line]) -> float:
    """Return the font size of most text in `lines`, which must not be empty."""
    weights: Counter[float] = Counter()
    for line in lines:
        # Code has little weight: it is often smaller than the body text, and there may be more of it.
        weights[line.font_size] += 1 if line.is_monospace else len(line.text)
    [(font_size, _)] = weights.most_common(1)
    return font_size


def _find_line_spacing(pages: list[Page]) -> float:
    weights: Counter[float] = Counter()
    for page in pages:
        for line, next_line in pairwise(page.lines):
            if line.text[-1] in ".:!?":
                continue  # only a sentence that wraps shows the spacing within a paragraph
            spacing = (line.baseline - next_line.baseline) / next_line.font_size
            if _MIN_LINE_SPACING < spacing < _MAX_LINE_SPACING:
                weights[round(spacing, 1)] += len(line.text) if line.font_size == next_line.font_size else 0
    spacings = [spacing for spacing, weight in weights.items() if weight > 0]
    return max(spacings, key=weights.__getitem__, default=_DEFAULT_LINE_SPACING)
