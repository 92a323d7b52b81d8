"""Infer the type of each column from sample rows, to distinguish a header from data in any language."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from scholiast.documents.tables.model import UNCALCULATED_TEXT, Row

SAMPLE_ROW_COUNT = 30

_MIN_VALUE_RATIO = 0.6
_MAX_VALUE_LENGTH = 40
_MAX_YEAR_INTERVAL = 10
_MAX_WORD_COUNT_CLASS = 3  # the classes are one word, two or three words, and more
_DIGIT_PATTERN = re.compile(r"\d")
_NUMBER_PATTERN = re.compile(r"[.,]?\d+(?:[.,' \xa0\u202f]\d+)*(?:[eE][-+]?\d+)?")
_SIGN_PATTERN = re.compile(r"^[-+−<>~≤≥]|[()\s*]")
_WORDS_PATTERN = re.compile(r"[^\W\d]+")
_YEAR_PATTERN = re.compile(r"(?:19|20)\d\d")
_PLACEHOLDER_PATTERN = re.compile(r"[-–—.?…$€£\s]+|#[A-Z/0]+[!?]?|(?i:n/a|nan|null)|NA|" + re.escape(UNCALCULATED_TEXT))


def is_value(text: str) -> bool:
    """Return whether `text` is short and has a digit, like a number, a date, a quantity or an identifier."""
    return len(text) <= _MAX_VALUE_LENGTH and _DIGIT_PATTERN.search(text) is not None


def is_placeholder(text: str) -> bool:
    """Return whether `text` is a marker for a missing value, such as a dash or a formula error."""
    return _PLACEHOLDER_PATTERN.fullmatch(text) is not None


def compute_shape(text: str) -> str:
    """Return the pattern of `text`, such as "$9" for "$1,200.50" and "9a" for "41 mm", or "" if it is not a value."""
    if not is_value(text):
        return ""
    return _WORDS_PATTERN.sub("a", _SIGN_PATTERN.sub("", _NUMBER_PATTERN.sub("9", text)))


def compute_text_style(text: str) -> tuple[bool, bool, int]:
    """Return whether `text` starts in lower case, whether it is an address or a path, and its class of word count."""
    return text[0].islower(), "@" in text or "/" in text, min(len(text.split()).bit_length(), _MAX_WORD_COUNT_CLASS)


def is_year_header(texts: Iterable[str]) -> bool:
    """Return whether the values in `texts` are two or more years at short intervals."""
    years = []
    for text in filter(is_value, texts):
        if not _YEAR_PATTERN.fullmatch(text):
            return False
        years.append(int(text))
    return len(set(years)) > 1 and all(abs(second - first) <= _MAX_YEAR_INTERVAL for first, second in pairwise(years))


class ColumnProfile:
    """The contents of each column in the first `SAMPLE_ROW_COUNT` of `rows`, without titles and placeholders."""

    def __init__(self, rows: Sequence[Row]) -> None:
        sample = rows[:SAMPLE_ROW_COUNT]
        self._rows = [row for row in sample if len(row.cells) > 1] or sample
        self.columns = {column for row in self._rows for column in row.cells}
        self.texts: dict[int, list[str]] = defaultdict(list)
        for row in self._rows:
            for column, text in row.cells.items():
                if not is_placeholder(text):
                    self.texts[column].append(text)
        self.shapes = {  # only for the columns that consist mostly of values
            column: set(map(compute_shape, texts)) - {""}
            for column, texts in self.texts.items()
            if sum(map(is_value, texts)) >= _MIN_VALUE_RATIO * len(texts)
        }

    def score_header(self, row: Row) -> float | None:
        """Return a positive score if `row` looks like labels for these columns, or None if there is no evidence."""
        cells = {column: text for column, text in row.cells.items() if column in self.shapes}
        if is_year_header(cells.values()) and not all(map(self._has_years, cells)):
            return len(cells)
        votes = [self._score_cell(column, text) for column, text in cells.items() if not is_placeholder(text)]
        if votes:
            return sum(votes)
        return -1 if cells and self.shapes.keys() - {row.first_column} else None

    def list_labels(self, row: Row) -> list[str]:
        """Return the cells of `row` that are text although their columns consist of values."""
        texts = (text for column, text in row.cells.items() if column in self.shapes)
        return [text for text in texts if not is_value(text) and not is_placeholder(text)]

    def has_repeated_text(self, row: Row) -> bool:
        """Return whether a text cell of `row` also occurs in its column, which is typical of data."""
        return any(text in self.texts.get(column, ()) for column, text in row.cells.items() if not is_value(text))

    def list_matching_columns(self, row: Row) -> list[int]:
        """Return the columns in which the cell of `row` has the text style of a sampled cell."""
        return [
            column
            for column, text in row.cells.items()
            if compute_text_style(text) in map(compute_text_style, self.texts.get(column, ()))
        ]

    def has_same_types(self, other: ColumnProfile) -> bool:
        """Return whether each column that has content in both profiles is text in both or values in both."""
        shared_columns = self.texts.keys() & other.texts.keys()
        return all((column in self.shapes) == (column in other.shapes) for column in shared_columns)

    def _score_cell(self, column: int, text: str) -> float:
        shape = compute_shape(text)
        if not shape:
            return 1
        if _YEAR_PATTERN.fullmatch(text) and not self._has_years(column):
            return 0
        if shape in self.shapes[column]:
            return -1
        # A label such as "Q1", a date or a range above plain numbers is a header. A number with another unit is not.
        return 0 if shape.strip("$€£¥%") == "9" else 0.5

    def _has_years(self, column: int) -> bool:
        return all(_YEAR_PATTERN.fullmatch(text) for text in self.texts[column])
