"""Detect the checkboxes and radio buttons that are drawn as paths, as in a printed web page or a flattened form."""

from collections.abc import Iterator

from scholiast.documents.inline_formatting import format_checkbox
from scholiast.documents.pdf.characters import PageCharacters
from scholiast.documents.pdf.graphics import Shape
from scholiast.documents.pdf.model import Box, FormField

CHECK_MARKS = frozenset("xX×✓✔✕✖✗✘√●•■★◆")

_MIN_CHECKBOX_SIZE = 7.0  # points; a hollow bullet is smaller
_MAX_ASPECT_RATIO = 1.15
_MAX_SHAPE_COUNT = 600  # more indicate a chart
_MAX_INNER_SHAPE_SIZE = 0.75  # relative to the checkbox; a larger closed shape is its background or border
_MAX_MARK_OVERSHOOT = 0.5  # relative to the checkbox


def detect_drawn_checkboxes(shapes: list[Shape], characters: PageCharacters) -> Iterator[FormField]:
    """Yield a field for each square or circle in `shapes` that is empty or contains a mark."""
    if len(shapes) > _MAX_SHAPE_COUNT:
        return
    visited_boxes: list[Box] = []
    for shape in sorted(filter(_is_checkbox_outline, shapes), key=lambda shape: -shape.box.width):
        box = shape.box
        if any(other.contains_point(box.center_x, box.center_y) for other in visited_boxes):
            continue
        visited_boxes.append(box)
        inner_text = characters.get_text_in_box(box.expand(-box.width / 4)).strip()
        if inner_text and inner_text not in CHECK_MARKS:
            continue
        parts = [other for other in shapes if _is_part_of_checkbox(other.box, box)]
        if inner_text or any(_is_mark(part, box) for part in parts):
            yield FormField(box, format_checkbox(True), is_checkbox=True, is_drawn=True)
        elif any(part.is_stroked for part in parts) and not any(part.has_dark_fill for part in parts):
            yield FormField(box, format_checkbox(False), is_checkbox=True, is_drawn=True)


def _is_checkbox_outline(shape: Shape) -> bool:
    short_side, long_side = sorted((shape.box.width, shape.box.height))
    return shape.is_closed and short_side >= _MIN_CHECKBOX_SIZE and long_side <= short_side * _MAX_ASPECT_RATIO


def _is_part_of_checkbox(part: Box, checkbox: Box) -> bool:
    is_centered_inside = checkbox.contains_point(part.center_x, part.center_y)
    return is_centered_inside and part.width <= checkbox.width * (1 + _MAX_MARK_OVERSHOOT)


def _is_mark(part: Shape, checkbox: Box) -> bool:
    if part.is_stroked and not part.is_closed:
        return True
    return part.has_dark_fill and min(part.box.width, part.box.height) <= checkbox.width * _MAX_INNER_SHAPE_SIZE
