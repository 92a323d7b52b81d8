"""Detect the characters that a drawn line or a StrikeOut annotation crosses."""

from bisect import bisect_left

from scholiast.documents.pdf.characters import PageCharacters
from scholiast.documents.pdf.model import Box
from scholiast.documents.pdf.text_rows import TextRow

# In multiples of the font size. An underline is lower, and an overline is higher.
_MIN_STRIKE_HEIGHT = 0.14
_MAX_STRIKE_HEIGHT = 0.52
_MAX_SUPERSCRIPT_STRIKE_HEIGHT = 0.7
_GLYPH_CENTER_HEIGHT = 0.3
_MAX_STRIKE_THICKNESS = 0.35
_MAX_OVERHANG = 2.0  # a line that starts further left is a border or a chart's grid line behind the text
_MIN_ROW_WIDTH_FOR_OVERHANG = 6.0

_CORNER_TOLERANCE = 3.0  # points


def mark_struck_text(
    characters: PageCharacters,
    row: TextRow,
    horizontal_strokes: list[Box],
    all_strokes: list[Box],
    annotation_boxes: list[Box],
) -> None:
    """Strike the characters of `row` under `horizontal_strokes`, which ascend by `center_y`, or `annotation_boxes`."""
    if not row.is_upright or not (horizontal_strokes or annotation_boxes):
        return
    center_y = row.baseline + row.font_size * _GLYPH_CENTER_HEIGHT
    marked_boxes = [box for box in annotation_boxes if box.bottom <= center_y <= box.top]
    strokes = _select_strokes_through_row(row, horizontal_strokes, all_strokes)
    if not marked_boxes and not strokes:
        return
    for index in characters.iterate_visible_indices(row.start, row.stop):
        center_x = characters.get_center_x(index)
        is_struck = any(box.left <= center_x <= box.right for box in marked_boxes) or any(
            stroke.left <= center_x <= stroke.right and _crosses_glyph(characters, index, stroke) for stroke in strokes
        )
        if is_struck:
            characters.strike_character(index)


def _select_strokes_through_row(row: TextRow, strokes: list[Box], all_strokes: list[Box]) -> list[Box]:
    start = bisect_left(strokes, row.baseline + row.font_size * _MIN_STRIKE_HEIGHT, key=_get_center_y)
    stop = bisect_left(strokes, row.baseline + row.font_size * _MAX_SUPERSCRIPT_STRIKE_HEIGHT, key=_get_center_y)
    return [stroke for stroke in strokes[start:stop] if _may_strike_row(row, stroke, all_strokes)]


def _may_strike_row(row: TextRow, stroke: Box, all_strokes: list[Box]) -> bool:
    max_overhang = row.font_size * _MAX_OVERHANG
    if not row.left - max_overhang <= stroke.left < row.right or stroke.right <= row.left:
        return False
    if stroke.height > row.font_size * _MAX_STRIKE_THICKNESS:
        return False
    if stroke.right <= row.right + max_overhang:
        return True
    # A line through a table row or a short line of text extends to the margin. So does the border behind a legend.
    is_long_row = row.right - row.left >= row.font_size * _MIN_ROW_WIDTH_FOR_OVERHANG
    return is_long_row and not any(_forms_corner(stroke, other) for other in all_strokes)


def _forms_corner(horizontal: Box, vertical: Box) -> bool:
    is_at_left_end = abs(vertical.center_x - horizontal.left) < _CORNER_TOLERANCE
    ends_at_stroke = abs(vertical.top - horizontal.center_y) < _CORNER_TOLERANCE
    return vertical.height > vertical.width and is_at_left_end and ends_at_stroke


def _crosses_glyph(characters: PageCharacters, index: int, stroke: Box) -> bool:
    """A script has its own baseline, and a fraction bar is at strike height of the row but crosses no glyph."""
    _, baseline = characters.get_origin(index)
    height = (stroke.center_y - baseline) / characters.get_font_size(index)
    left, right = characters.get_horizontal_bounds(index)
    # The line through a whole word passes below its superscript. A line under the script alone is an underline.
    if characters.get_run(index).position != "baseline" and stroke.width > 2 * (right - left):
        return -_GLYPH_CENTER_HEIGHT <= height <= _MAX_SUPERSCRIPT_STRIKE_HEIGHT
    return _MIN_STRIKE_HEIGHT <= height <= _MAX_STRIKE_HEIGHT


def _get_center_y(box: Box) -> float:
    return box.center_y
