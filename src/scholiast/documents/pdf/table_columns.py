"""Assign the cells of a table without rulings to columns. A PDF stores nothing for an empty or a merged cell."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby

from scholiast.documents.pdf.model import Cell, Segment, TableRow

_ALIGNMENT_TOLERANCE = 2.0  # points


@dataclass(slots=True)
class TextBlock:
    """The wrapped lines of one cell, and their extent."""

    texts: list[str]
    left: float
    right: float
    top_baseline: float
    bottom_baseline: float

    @property
    def center_x(self) -> float:
        return (self.left + self.right) / 2

    def overlaps_horizontally(self, other: Segment | TextBlock) -> bool:
        """Return whether `other` has an x coordinate in common with this block."""
        return other.left <= self.right and other.right >= self.left

    def add_segment(self, segment: Segment) -> None:
        """Add `segment` as the next line."""
        self.texts.append(segment.text)
        self.left = min(self.left, segment.left)
        self.right = max(self.right, segment.right)
        self.bottom_baseline = segment.baseline


@dataclass(slots=True)
class _Column:
    left: float
    right: float
    row_indices: set[int]


def assign_to_columns(rows: list[list[TextBlock]]) -> list[TableRow]:
    """Return `rows` with one cell for each column, except that a header cell spans the columns of its group."""
    rows = [sorted(row, key=lambda block: block.left) for row in rows]
    if len(rows) > 2 and len(rows[0]) < len(rows[1]):
        columns = _find_columns(rows[1:])
        subheader = _assign_row(rows[1], columns)
        if header := _assign_group_header(rows[0], subheader, columns):
            return [header, *(_assign_row(row, columns) for row in rows[1:])]
    columns = _find_columns(rows)
    return [_assign_row(row, columns) for row in rows]


def _find_columns(rows: list[list[TextBlock]]) -> list[_Column]:
    """Start from the fullest row, and add a column for each cell that is beside all known ones."""
    columns: list[_Column] = []
    for row_index, row in sorted(enumerate(rows), key=lambda item: -len(item[1])):
        for block in row:
            overlapping_columns = [column for column in columns if _get_overlap(block, column) >= 0]
            if not overlapping_columns:
                columns.append(_Column(block.left, block.right, {row_index}))
            elif len(overlapping_columns) == 1:
                [column] = overlapping_columns
                column.left = min(column.left, block.left)
                column.right = max(column.right, block.right)
                column.row_indices.add(row_index)
    return _merge_misaligned_columns(sorted(columns, key=lambda column: column.left))


def _merge_misaligned_columns(columns: list[_Column]) -> list[_Column]:
    """Values may be aligned differently from their header, as with right-aligned numbers under a left-aligned one."""
    merged: list[_Column] = []
    for column in columns:
        previous = merged[-1] if merged else None
        if previous and previous.row_indices.isdisjoint(column.row_indices):
            has_previous_header = 0 in previous.row_indices
            is_header_only = column.row_indices == {0} or previous.row_indices == {0}
            if has_previous_header != (0 in column.row_indices) and (has_previous_header or is_header_only):
                merged[-1] = _Column(previous.left, column.right, previous.row_indices | column.row_indices)
                continue
        merged.append(column)
    return merged


def _get_overlap(block: TextBlock, column: _Column) -> float:
    """Return the shared width, or the negated distance."""
    return min(block.right, column.right) - max(block.left, column.left)


def _assign_row(row: list[TextBlock], columns: list[_Column]) -> TableRow:
    if len(row) == len(columns):
        return tuple(Cell(tuple(block.texts)) for block in row)
    texts_by_column: defaultdict[int, list[str]] = defaultdict(list)
    for block in row:
        overlaps = [_get_overlap(block, column) for column in columns]
        first_overlapping_index = next((index for index, overlap in enumerate(overlaps) if overlap > 0), None)
        index = overlaps.index(max(overlaps)) if first_overlapping_index is None else first_overlapping_index
        texts_by_column[index] += block.texts
    return tuple(Cell(tuple(texts_by_column[index])) for index in range(len(columns)))


def _assign_group_header(header: list[TextBlock], subheader: TableRow, columns: list[_Column]) -> TableRow | None:
    """Return `header` with a span over each group of `subheader` labels, or None if `subheader` is a data row."""
    labels = [cell.lines for cell in subheader[1:] if cell.lines]
    has_repeated_labels = len(set(labels)) * 2 <= len(labels)
    if not has_repeated_labels and not all(any(map(str.isalpha, label[0])) for label in labels):
        return None
    if header[0].right < columns[0].left:  # the header of the first column has no label below it
        return None
    has_stub_header = header[0].left <= columns[0].right
    if has_stub_header and subheader[0].lines and not has_repeated_labels:
        return None
    groups = header[1:] if has_stub_header else header
    owners = _find_group_indices(groups, columns[1:])
    cells = [Cell(tuple(header[0].texts) if has_stub_header else ())]
    for group_index, members in groupby(enumerate(owners, start=1), key=lambda member: member[1]):
        column_indices = [column_index for column_index, _ in members]
        if len(column_indices) == 1 and subheader[column_indices[0]].lines:
            return None
        cells.append(Cell(tuple(groups[group_index].texts), column_span=len(column_indices)))
    return tuple(cells) if len(cells) == len(groups) + 1 else None


def _find_group_indices(groups: list[TextBlock], columns: list[_Column]) -> list[int]:
    """Return the index in `groups` of the header above each of `columns`."""
    if all(any(abs(group.left - column.left) < _ALIGNMENT_TOLERANCE for column in columns) for group in groups):
        return [
            max(0, sum(group.left < column.left + _ALIGNMENT_TOLERANCE for group in groups) - 1) for column in columns
        ]
    if all(any(abs(group.right - column.right) < _ALIGNMENT_TOLERANCE for column in columns) for group in groups):
        return [
            min(len(groups) - 1, sum(group.right < column.right - _ALIGNMENT_TOLERANCE for group in groups))
            for column in columns
        ]
    # A centered header is above the middle of its group, so each group ends as far right as it starts left.
    indices: list[int] = []
    for group_index, group in enumerate(groups[:-1]):
        if len(indices) == len(columns):
            break
        expected_right = 2 * group.center_x - columns[len(indices)].left
        distances = [abs(column.right - expected_right) for column in columns[len(indices) :]]
        indices += [group_index] * (distances.index(min(distances)) + 1)
    return indices + [len(groups) - 1] * (len(columns) - len(indices))
