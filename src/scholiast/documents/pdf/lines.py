"""Convert rows of characters to lines, split into segments at wide gaps and at the cell borders of grids."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from scholiast.documents.pdf.characters import PageCharacters
from scholiast.documents.pdf.grids import Grid
from scholiast.documents.pdf.model import Line, Point, Segment
from scholiast.documents.pdf.text_rows import FIRST_CJK_CHARACTER, MAX_SCRIPT_OFFSET, TextRow, skip_whitespace

_WORD_PATTERN = re.compile(r"[^ \r\n]+")
_SPACES_PATTERN = re.compile(r"[ \r\n]+")
_MONOSPACE_FONT_PATTERN = re.compile(
    r"(?i)mono(?!type)|courier|consol|menlo|monaco|typewriter|cmtt|sftt|txtt|code(pro|-)"
)

# In multiples of the font size.
_MIN_COLUMN_GAP = 0.95
_MIN_SPACELESS_COLUMN_GAP = 0.4  # for a gap without a space character, on a page whose words have them
_MIN_GAP_IN_CELL = 2.0
_MIN_AVERAGE_CHARACTER_WIDTH = 0.45
_MAX_AVERAGE_CHARACTER_WIDTH = 0.56


class _TextSpan(NamedTuple):
    """A range of character indices, and the position of its first character."""

    start: int
    stop: int
    origin: Point


def create_line(characters: PageCharacters, row: TextRow, grids: list[Grid]) -> Line | None:
    """Return `row` as a line, or None if all its text is struck out or removed."""
    text = characters.format_text(row.start, row.stop)
    if not text:
        return None
    segments = [Segment(text, row.left, row.right, row.baseline)]
    if len(spans := _split_row(characters, row, grids)) > 1:
        segments = [segment for span in spans if (segment := _create_segment(characters, row, span)).text] or segments
    is_monospace = _is_monospace(characters, row)
    return Line(text, row.left, row.right, row.baseline, row.font_size, is_monospace, tuple(segments))


def _create_segment(characters: PageCharacters, row: TextRow, span: _TextSpan) -> Segment:
    left, baseline = span.origin
    if characters.get_run(span.start).position != "baseline":
        baseline = row.baseline
    _, right = characters.get_horizontal_bounds(span.stop - 1)
    return Segment(characters.format_text(span.start, span.stop), left, right, baseline)


def _is_monospace(characters: PageCharacters, row: TextRow) -> bool:
    for quartile in (0,) if row.has_one_font else (0, 4, 2, 1, 3):
        index = skip_whitespace(characters.text, row.start + (row.stop - row.start - 1) * quartile // 4)
        if characters.text[index] >= FIRST_CJK_CHARACTER:  # CJK fonts have a fixed pitch, which is not code
            return False
        font_name, is_fixed_pitch = characters.get_font(index)
        if not is_fixed_pitch and not _is_monospace_font(font_name):
            return False
    return True


@lru_cache(maxsize=256)
def _is_monospace_font(font_name: str) -> bool:
    return bool(_MONOSPACE_FONT_PATTERN.search(font_name))


def _split_row(characters: PageCharacters, row: TextRow, grids: list[Grid]) -> list[_TextSpan]:
    """Return the spans of `row`, or nothing if it does not need splitting."""
    if not row.is_upright:
        return []
    for grid in grids:
        if grid.contains_point(row.left, row.baseline):
            if _are_separated(characters.get_origin(row.start), characters.get_origin(row.stop - 1), grid, row):
                return _split_at_cells(characters, row, grid)
            return []
    return list(_split_at_gaps(characters, row)) if _may_have_column_gap(characters, row) else []


def _may_have_column_gap(characters: PageCharacters, row: TextRow) -> bool:
    """A fast check for whether `row` needs to be measured word by word."""
    text = characters.text[row.start : row.stop]
    if ". . . ." in text or not _SPACES_PATTERN.search(text):
        return False
    is_sparse = row.right - row.left > len(text) * row.font_size * _MAX_AVERAGE_CHARACTER_WIDTH
    if is_sparse and max(text) < FIRST_CJK_CHARACTER:
        return True
    min_gap = row.font_size * (_MIN_SPACELESS_COLUMN_GAP if characters.has_stored_spaces else _MIN_COLUMN_GAP)
    return "    " in text or any(next_box.left - box.right > min_gap for box, next_box in pairwise(row.object_boxes))


def _split_at_gaps(characters: PageCharacters, row: TextRow) -> Iterator[_TextSpan]:
    start = row.start
    for spaces in _SPACES_PATTERN.finditer(characters.text, row.start, row.stop):
        _, gap_left = characters.get_horizontal_bounds(spaces.start() - 1)
        gap_right, _ = characters.get_horizontal_bounds(spaces.end())
        gap = (gap_right - gap_left) / row.font_size
        if gap > _MIN_COLUMN_GAP or (
            gap > _MIN_SPACELESS_COLUMN_GAP and characters.has_stored_spaces and characters.is_generated(spaces.start())
        ):
            yield _TextSpan(start, spaces.start(), characters.get_origin(start))
            start = spaces.end()
    yield _TextSpan(start, row.stop, characters.get_origin(start))


def _split_at_cells(characters: PageCharacters, row: TextRow, grid: Grid) -> list[_TextSpan]:
    """A word belongs to the cell in which it starts, because a long one may cross the ruling."""
    spans: list[_TextSpan] = []
    for match in _WORD_PATTERN.finditer(characters.text, row.start, row.stop):
        for word in _split_joined_words(characters, match, row, grid):
            if (
                spans
                and not _are_separated(spans[-1].origin, word.origin, grid, row)
                and not _has_gap_in_cell(characters, spans[-1], word, row)
            ):
                spans[-1] = spans[-1]._replace(stop=word.stop)
            else:
                spans.append(word)
    return spans


def _has_gap_in_cell(characters: PageCharacters, span: _TextSpan, word: _TextSpan, row: TextRow) -> bool:
    min_gap = row.font_size * _MIN_GAP_IN_CELL
    min_span_width = (span.stop - span.start) * row.font_size * _MIN_AVERAGE_CHARACTER_WIDTH
    if word.origin[0] - span.origin[0] < min_span_width + min_gap:  # avoids a pdfium call
        return False
    return word.origin[0] - characters.get_horizontal_bounds(span.stop - 1)[1] > min_gap


def _split_joined_words(
    characters: PageCharacters, match: re.Match[str], row: TextRow, grid: Grid
) -> Iterator[_TextSpan]:
    """pdfium emits no space between words that overlap at a ruling."""
    start, stop = match.span()
    origin = characters.get_origin(start)
    if stop - start > 1 and _are_separated(origin, characters.get_origin(stop - 1), grid, row):
        for index in range(start + 1, stop):
            previous_left, previous_right = characters.get_horizontal_bounds(index - 1)
            x, y = characters.get_origin(index)
            # Kerning shifts a character by a small fraction of its neighbor's width.
            is_adjacent = abs(x - previous_right) < (previous_right - previous_left) / 4 and abs(y - origin[1]) < 1
            if not is_adjacent and _are_separated(origin, (x, y), grid, row):
                yield _TextSpan(start, index, origin)
                start = index
                origin = (x, y)
    yield _TextSpan(start, stop, origin)


def _are_separated(first: Point, second: Point, grid: Grid, row: TextRow) -> bool:
    """Return whether the points `first` and `second` are on different lines or in different cells of `grid`."""
    is_other_line = abs(first[1] - second[1]) > row.font_size * MAX_SCRIPT_OFFSET
    return is_other_line or grid.find_cell(*first) != grid.find_cell(*second)
