"""Detect a table without rulings from its text order: down within a cell, right to the next, left for a new row."""

import re

from scholiast.documents.pdf.model import Line, Segment, TableRow
from scholiast.documents.pdf.table_columns import TextBlock, assign_to_columns

_NUMBER_PATTERN = re.compile(r"[-−+$€£]?\d[\d.,:]*(?: ?\S{1,3})?$")

# In multiples of the font size.
_MAX_ROW_GAP = 3.0
_MAX_WRAPPED_LINE_GAP = 1.45

# A longer cell is a column of prose. The limit also bounds the search from each line.
_MAX_CELL_LINE_COUNT = 15
_MAX_COLUMN_COUNT = 40


def parse_unruled_table(lines: list[Line], start: int) -> tuple[list[TableRow], int] | None:
    """Return the rows of the table at `lines[start]` and the index after it, or None if no table starts there."""
    rows: list[list[TextBlock]] = []
    stop = start
    while parsed_row := _parse_sparse_row(lines, stop, rows) or _parse_row(lines, stop):
        row, row_stop = parsed_row
        if rows and not _is_next_row(row, rows, lines[stop].font_size):
            break
        rows.append(row)
        stop = row_stop
    if len(rows) < 2 or all(line.is_monospace for line in lines[start:stop]):  # code is also aligned in columns
        return None
    return assign_to_columns(rows), stop


def _parse_row(lines: list[Line], start: int) -> tuple[list[TextBlock], int] | None:
    row: list[TextBlock] = []
    stop = start
    while stop < len(lines) and (not row or _continues_row(row, lines[stop])):
        for segment in lines[stop].segments:
            if cell := next((cell for cell in reversed(row) if cell.overlaps_horizontally(segment)), None):
                cell.add_segment(segment)
            elif len(row) < _MAX_COLUMN_COUNT:
                row.append(_create_block(segment))
            else:
                return None
        stop += 1
    return (row, stop) if len(row) > 1 else None


def _parse_sparse_row(
    lines: list[Line], start: int, previous_rows: list[list[TextBlock]]
) -> tuple[list[TextBlock], int] | None:
    """Parse a row with one cell, such as a section label, if the table continues in the same columns after it."""
    if len(previous_rows) < 2 or start + 1 >= len(lines):
        return None
    line, next_line = lines[start : start + 2]
    is_next_row_below = line.baseline - next_line.baseline > line.font_size and len(next_line.segments) > 1
    if len(line.segments) > 1 or not is_next_row_below or next_line.text[0].islower():
        return None
    if not (next_row := _parse_row(lines, start + 1)):
        return None
    previous_row = previous_rows[-1]
    if len(previous_row) < 2 or line.right > previous_row[-1].right or line.text.endswith((".", ":")):
        return None
    has_same_columns = all(
        any(_are_aligned(cell, other, line.font_size / 4) for other in previous_rows[0] + previous_row)
        for cell in next_row[0]
    )
    has_number = any(_NUMBER_PATTERN.match(cell.texts[0]) for cell in next_row[0])  # unlike another table's header
    return ([_create_block(line.segments[0])], start + 1) if has_same_columns and has_number else None


def _create_block(segment: Segment) -> TextBlock:
    return TextBlock([segment.text], segment.left, segment.right, segment.baseline, segment.baseline)


def _continues_row(row: list[TextBlock], line: Line) -> bool:
    """Return whether `line` starts the next cell of `row`, or is a wrapped line of one of its cells."""
    segment = line.segments[0]
    last_cell = row[-1]
    if segment.left > last_cell.right + line.font_size / 2:
        # The earlier cells may be vertically centered beside a taller one, which then starts above them.
        max_rise = line.font_size * (1 + len(line.segments) + len(row))
        row_top = max(cell.top_baseline for cell in row)
        return last_cell.bottom_baseline - line.font_size < segment.baseline < row_top + max_rise
    overlapping_cells = [cell for cell in row if cell.overlaps_horizontally(segment)]
    if len(overlapping_cells) != 1:
        return False
    [cell] = overlapping_cells
    starts_new_row = cell is row[0] and len(row) > 1
    if _NUMBER_PATTERN.match(segment.text) and (_NUMBER_PATTERN.match(cell.texts[-1]) or len(line.segments) > 1):
        starts_new_row = len(row) > 1  # the row's first cell is empty
    if starts_new_row or len(cell.texts) >= _MAX_CELL_LINE_COUNT:
        return False
    return 0 < cell.bottom_baseline - segment.baseline <= line.font_size * _MAX_WRAPPED_LINE_GAP


def _is_next_row(row: list[TextBlock], previous_rows: list[list[TextBlock]], font_size: float) -> bool:
    gap = min(cell.bottom_baseline for cell in previous_rows[-1]) - max(cell.top_baseline for cell in row)
    if not -font_size < gap <= font_size * _MAX_ROW_GAP:
        return False
    if len(previous_rows) > 1:
        return True
    [header] = previous_rows
    column_count = len(row) + (row[0].left > header[0].right)  # the first column may have no second header row
    if column_count >= 2 * len(header) - 1 > 2:  # the first row may have a header for each group of columns
        return True
    has_only_numbers = all(_NUMBER_PATTERN.match(cell.texts[0]) for cell in row[1:])
    if has_only_numbers and len(row) <= len(header) and _are_aligned(row[0], header[0], font_size):
        return True  # numbers may be right-aligned under left-aligned headers
    # Justified prose also has wide gaps, but they are not aligned between lines.
    return any(_are_aligned(cell, header_cell, font_size) for cell in row[1:] for header_cell in header)


def _are_aligned(first: TextBlock, second: TextBlock, tolerance: float) -> bool:
    left_offset = abs(first.left - second.left)
    right_offset = abs(first.right - second.right)
    doubled_center_offset = abs(first.left + first.right - second.left - second.right)
    return min(left_offset, right_offset, doubled_center_offset) < tolerance
