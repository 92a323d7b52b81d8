"""Divide the characters of a page into rows. pdfium calls are slow, so only a few characters per row are sampled."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from scholiast.documents.pdf.characters import PageCharacters
from scholiast.documents.pdf.model import HYPHENATION_MARKER, Box

# pdfium emits no line ending after a hyphenated word.
_LINE_PATTERN = re.compile(f"[^\\s{HYPHENATION_MARKER}][^\\r\\n{HYPHENATION_MARKER}]*{HYPHENATION_MARKER}?")
FIRST_CJK_CHARACTER = "\u2e80"
_MAX_UPRIGHT_ANGLE = 0.1  # radians

# In multiples of the font size.
MAX_SCRIPT_OFFSET = 0.8
_MAX_SCRIPT_GAP = 0.6
_MAX_SCRIPT_OVERLAP = 1.5  # a superscript may be stacked on a subscript
_BASELINE_TOLERANCE = 0.1
_MIN_WORD_GAP = 0.12
_MIN_BASE_TEXT_SIZE = 1.12
_MIN_CARRIAGE_RETURN_DISTANCE = 4
_MAX_FRACTION_HEIGHT = 1.8
_MAX_FRACTION_WIDTH = 12


@dataclass(slots=True)
class TextRow:
    """The characters from `start` to `stop`, which share a baseline except for scripts."""

    start: int
    stop: int
    left: float
    right: float
    baseline: float
    font_size: float
    is_upright: bool
    object_boxes: list[Box]  # as from `PageCharacters.list_object_boxes`
    has_one_font: bool


def extract_text_rows(characters: PageCharacters, horizontal_strokes: list[Box]) -> list[TextRow]:
    """Return the rows of `characters` in stored order. `horizontal_strokes` are possible fraction bars."""
    rows: list[TextRow] = []
    for row in _iterate_stored_rows(characters):
        if rows and _continues_row(characters, rows[-1], row, horizontal_strokes):
            _extend_row(characters, rows[-1], row)
        else:
            rows.append(row)
    return rows


def has_fraction_bar(characters: PageCharacters, denominator_index: int, horizontal_strokes: list[Box]) -> bool:
    """Return whether a short stroke separates the character at `denominator_index` from the previous one above it."""
    numerator_index = denominator_index - 1
    while numerator_index > 0 and characters.text[numerator_index].isspace():
        numerator_index -= 1
    numerator_x, numerator_y = characters.get_origin(numerator_index)
    denominator_x, denominator_y = characters.get_origin(denominator_index)
    font_size = characters.get_font_size(denominator_index)
    if not font_size / 2 < numerator_y - denominator_y < font_size * _MAX_FRACTION_HEIGHT:
        return False
    return any(
        denominator_y < stroke.center_y < numerator_y
        and stroke.width < font_size * _MAX_FRACTION_WIDTH
        and stroke.left - 1 <= min(numerator_x, denominator_x)
        and max(numerator_x, denominator_x) < stroke.right
        for stroke in horizontal_strokes
    )


def skip_whitespace(text: str, index: int) -> int:
    """Return the first index from `index` that is not whitespace. pdfium synthesizes spaces without a font."""
    while text[index].isspace():
        index += 1
    return index


def _iterate_stored_rows(characters: PageCharacters) -> Iterator[TextRow]:
    """pdfium emits no line ending between stacked digits, or between columns whose baselines are not aligned."""
    for match in _LINE_PATTERN.finditer(characters.text):
        row = _measure_row(characters, match.start(), match.start() + len(match[0].rstrip()))
        if not row.object_boxes or not any(
            _may_be_line_break(box, next_box, row.font_size) for box, next_box in pairwise(row.object_boxes)
        ):
            yield row
            continue
        start = row.start
        for index, next_index in pairwise(characters.iterate_visible_indices(row.start, row.stop)):
            if _is_line_break(characters, index, next_index, row.font_size):
                yield _measure_row(characters, start, index + 1)
                start = next_index
        yield _measure_row(characters, start, row.stop)


def _may_be_line_break(box: Box, next_box: Box, font_size: float) -> bool:
    return (
        box.left - next_box.left > font_size * _MIN_CARRIAGE_RETURN_DISTANCE
        or abs(box.bottom - next_box.bottom) > font_size * MAX_SCRIPT_OFFSET
    )


def _is_line_break(characters: PageCharacters, index: int, next_index: int, font_size: float) -> bool:
    x, y = characters.get_origin(index)
    next_x, next_y = characters.get_origin(next_index)
    if x - next_x > font_size * _MIN_CARRIAGE_RETURN_DISTANCE:
        return abs(y - next_y) > font_size * _BASELINE_TOLERANCE
    may_be_vertical_writing = characters.text[index] >= FIRST_CJK_CHARACTER
    return abs(y - next_y) > font_size * MAX_SCRIPT_OFFSET and not may_be_vertical_writing


def _measure_row(characters: PageCharacters, start: int, stop: int) -> TextRow:
    has_dot_leader = ". . . ." in characters.text[start:stop]
    object_boxes = [] if has_dot_leader else characters.list_object_boxes(start, stop)
    has_one_font = not has_dot_leader and not object_boxes
    font_size, angle = characters.get_size_and_angle(start)
    sample_index = start
    if not has_one_font:
        # The first or the middle character may be a superscript or a bullet, so the larger one is used.
        middle_index = skip_whitespace(characters.text, (start + stop) // 2)
        middle_size, middle_angle = characters.get_size_and_angle(middle_index)
        if middle_size >= font_size:
            sample_index, font_size, angle = middle_index, middle_size, middle_angle
    left, baseline = _get_rotated_origin(characters, start, angle)
    if sample_index != start:
        _, baseline = _get_rotated_origin(characters, sample_index, angle)
    if abs(angle) > _MAX_UPRIGHT_ANGLE:  # bounding boxes are axis-aligned, so they are useless for rotated text
        right, _ = _get_rotated_origin(characters, stop - 1, angle)
        return TextRow(start, stop, left, right, baseline, font_size, False, [], has_one_font)
    _, right = characters.get_horizontal_bounds(stop - 1)
    return TextRow(start, stop, left, right, baseline, font_size, True, object_boxes, has_one_font)


def _get_rotated_origin(characters: PageCharacters, index: int, angle: float) -> tuple[float, float]:
    x, y = characters.get_origin(index)
    if not angle:
        return x, y
    cosine = math.cos(angle)
    sine = math.sin(angle)
    return x * cosine + y * sine, y * cosine - x * sine


def _continues_row(characters: PageCharacters, row: TextRow, next_row: TextRow, horizontal_strokes: list[Box]) -> bool:
    """pdfium emits a line ending before or after many scripts, and between the parts of a fraction."""
    font_size = max(row.font_size, next_row.font_size)
    gap = (next_row.left - row.right) / font_size
    vertical_offset = abs(next_row.baseline - row.baseline) / font_size
    if vertical_offset > MAX_SCRIPT_OFFSET or not row.is_upright or not next_row.is_upright:
        return False
    if gap > -_MAX_SCRIPT_OVERLAP and next_row.left > row.left:
        return gap < _MAX_SCRIPT_GAP or vertical_offset < _BASELINE_TOLERANCE
    return next_row.left > row.left and has_fraction_bar(characters, next_row.start, horizontal_strokes)


def _extend_row(characters: PageCharacters, row: TextRow, next_row: TextRow) -> None:
    if characters.text[row.stop - 1] == HYPHENATION_MARKER:
        characters.replace_text(row.stop - 1, "-")
    has_word_gap = next_row.left - row.right > max(row.font_size, next_row.font_size) * _MIN_WORD_GAP
    for index in range(row.stop, next_row.start):
        characters.replace_text(index, " " if has_word_gap else "")
    if next_row.font_size > row.font_size * _MIN_BASE_TEXT_SIZE:  # `row` is a script
        row.font_size = next_row.font_size
        row.baseline = next_row.baseline
    row.has_one_font = False
    row.stop = next_row.stop
    row.right = max(row.right, next_row.right)
    row.object_boxes = characters.list_object_boxes(row.start, row.stop)
