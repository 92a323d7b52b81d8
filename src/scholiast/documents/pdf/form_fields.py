"""Insert the value of each form field beside its label."""

from collections import defaultdict
from typing import NamedTuple

from scholiast.documents.pdf.characters import PageCharacters
from scholiast.documents.pdf.checkboxes import CHECK_MARKS
from scholiast.documents.pdf.grids import CellIndex, Grid
from scholiast.documents.pdf.model import FormField, Line, Segment
from scholiast.documents.pdf.text_rows import TextRow

_BLANK_CHARACTERS = frozenset("_.…☐□❑")  # printed under a field, to be filled in by hand
_DEFAULT_FONT_SIZE = 10.0

# In multiples of the font size.
_MAX_LABEL_GAP = 2.0
_GLYPH_CENTER_HEIGHT = 0.3


class _Anchor(NamedTuple):
    """The character beside which a value is inserted."""

    character_index: int
    is_label_after_field: bool = False
    is_inline: bool = False  # whether the sentence continues after the field


def insert_form_fields(
    fields: list[FormField], characters: PageCharacters, rows: list[TextRow], grids: list[Grid]
) -> list[Line]:
    """Insert `fields` into `characters`, and return a line for each that is a table cell or has no printed label."""
    if not fields:
        return []
    finder = _LabelFinder(characters, [row for row in rows if row.is_upright], grids)
    for field in fields:
        finder.remove_covered_characters(field)
    fields_by_anchor: defaultdict[_Anchor | None, list[FormField]] = defaultdict(list)
    for field in sorted(fields, key=lambda field: field.box.left):
        fields_by_anchor[finder.find_anchor(field)].append(field)
    lines = []
    for anchor, anchored_fields in fields_by_anchor.items():
        if anchor and not _is_table_row(anchored_fields):
            _insert_values(characters, anchor, anchored_fields)
            continue
        for field in anchored_fields:
            is_table_cell = anchor is not None or finder.find_cell(field.box.center_x, field.box.center_y) is not None
            if is_table_cell or not field.is_drawn:
                lines.append(finder.create_line(field, "" if is_table_cell else field.name))
    return lines


def _is_table_row(fields: list[FormField]) -> bool:
    """Several fields side by side that have one label belong to the columns of a table."""
    return len(fields) > 1 and all(field.box.bottom < fields[0].box.center_y < field.box.top for field in fields)


def _insert_values(characters: PageCharacters, anchor: _Anchor, fields: list[FormField]) -> None:
    values = " ".join(field.value for field in sorted(fields, key=lambda field: -field.box.top))
    label_text = characters.get_run(anchor.character_index).text
    if anchor.is_label_after_field:
        text = f" {values} {label_text}"
    else:
        needs_colon = (label_text.isalnum() or label_text == ")") and not anchor.is_inline
        text = f"{label_text}{':' if needs_colon else ''} {values} "
    characters.replace_text(anchor.character_index, text)


class _LabelFinder:
    def __init__(self, characters: PageCharacters, rows: list[TextRow], grids: list[Grid]) -> None:
        self._characters = characters
        self._rows = rows
        self._grids = grids

    def find_cell(self, x: float, y: float) -> tuple[int, CellIndex] | None:
        """Return the index of the grid and the cell that contain the point at `x` and `y`."""
        for grid_index, grid in enumerate(self._grids):
            if grid.contains_point(x, y):
                return grid_index, grid.find_cell(x, y)
        return None

    def remove_covered_characters(self, field: FormField) -> None:
        """Remove the blank line, the empty box or the check mark that is printed under `field`."""
        for row in self._select_rows_beside(field):
            for index in self._characters.iterate_visible_indices(row.start, row.stop):
                text = self._characters.get_run(index).text
                is_removable = text in _BLANK_CHARACTERS or (field.is_checkbox and text in CHECK_MARKS)
                margin = row.font_size * _MAX_LABEL_GAP if text == "_" else 0
                if is_removable and abs(self._characters.get_center_x(index) - field.box.center_x) <= (
                    field.box.width / 2 + margin
                ):
                    self._characters.replace_text(index, "")

    def find_anchor(self, field: FormField) -> _Anchor | None:
        """Return the end of the label left of `field`, the start of the one right of it, or one above or below."""
        left_index = right_index = None
        left_gap = right_gap = float("inf")
        for row in self._select_rows_beside(field):
            for index in self._list_label_indices(row, field):
                left, right = self._characters.get_horizontal_bounds(index)
                if (left + right) / 2 < field.box.center_x:
                    if (gap := (field.box.left - right) / row.font_size) < left_gap:
                        left_index, left_gap = index, gap
                elif (gap := (left - field.box.right) / row.font_size) < right_gap:
                    right_index, right_gap = index, gap
        has_text_after = right_gap < _MAX_LABEL_GAP
        if right_index is not None and has_text_after and self._is_label_after(field, left_index, left_gap, right_gap):
            return _Anchor(right_index, is_label_after_field=True)
        if left_index is not None:
            return _Anchor(left_index, is_inline=has_text_after)
        return None if field.is_drawn else self._find_vertical_anchor(field)

    def create_line(self, field: FormField, label: str) -> Line:
        """Return `field` as a line of its own, with `label` if that is not empty."""
        text = field.value
        if label:
            text = f"{text} {label}" if field.is_checkbox else f"{label.rstrip(':')}: {text}"
        row = next(iter(self._select_rows_beside(field)), None)
        font_size = row.font_size if row else _DEFAULT_FONT_SIZE
        baseline = row.baseline if row else field.box.center_y - font_size * _GLYPH_CENTER_HEIGHT
        segment = Segment(text, field.box.left, field.box.right, baseline)
        return Line(text, segment.left, segment.right, baseline, font_size, False, (segment,))

    def _is_label_after(self, field: FormField, left_index: int | None, left_gap: float, right_gap: float) -> bool:
        if left_index is None:
            return field.is_checkbox or self._find_vertical_anchor(field) is None
        return field.is_checkbox and (right_gap <= left_gap or self._is_prompt(left_index))

    def _is_prompt(self, index: int) -> bool:
        return self._characters.text[index] in ":?"

    def _select_rows_beside(self, field: FormField) -> list[TextRow]:
        return [
            row
            for row in self._rows
            if field.box.bottom - 1 <= row.baseline + row.font_size * _GLYPH_CENTER_HEIGHT <= field.box.top + 1
        ]

    def _list_label_indices(self, row: TextRow, field: FormField) -> list[int]:
        """Return the remaining characters of `row` that no table ruling separates from `field`."""
        cell = self.find_cell(field.box.center_x, field.box.center_y)
        return [
            index
            for index in self._characters.iterate_visible_indices(row.start, row.stop)
            if self._characters.get_run(index).text not in ("", "_")
            and (not self._grids or self.find_cell(self._characters.get_center_x(index), row.baseline) == cell)
        ]

    def _find_vertical_anchor(self, field: FormField) -> _Anchor | None:
        candidates = []
        for row in self._rows:
            # The gap below is measured from the baseline too, so a label above is preferred.
            gap = max(row.baseline - field.box.top, field.box.bottom - row.baseline)
            if not 0 <= gap < row.font_size * _MAX_LABEL_GAP:
                continue
            indices = self._list_label_indices(row, field)
            overlapping_indices = [
                index for index in indices if field.box.left <= self._characters.get_center_x(index) <= field.box.right
            ]
            if overlapping_indices:
                candidates.append((gap, self._find_label_end(row, overlapping_indices[-1], indices)))
        return _Anchor(min(candidates)[1]) if candidates else None

    def _find_label_end(self, row: TextRow, index: int, indices: list[int]) -> int:
        """A label may be wider than its field, so it extends from `index` to the next wide gap."""
        for next_index in indices[indices.index(index) + 1 :]:
            _, right = self._characters.get_horizontal_bounds(index)
            next_left, _ = self._characters.get_horizontal_bounds(next_index)
            if next_left - right > row.font_size:
                break
            index = next_index
        return index
