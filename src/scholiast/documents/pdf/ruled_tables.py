"""Assign the text inside a grid of rulings to the cells of a table."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise, product, takewhile

from scholiast.documents.pdf.grids import CellIndex, Grid
from scholiast.documents.pdf.model import Cell, Line, Segment, TableRow

# A grid row with this fraction of the height, and this many lines in each of its first two cells, is several rows.
_MAX_ROW_HEIGHT_FRACTION = 0.6
_MIN_UNRULED_ROW_COUNT = 3
_MAX_CELL_PADDING = 20  # points, left and right together
_NUMBER_PATTERN = re.compile(r"[-−+]?\d[\d.,]*%?")


def merge_ruled_tables(lines: list[Line], grids: list[Grid]) -> list[Line]:
    """Return `lines`, with those in each of `grids` that is a table replaced by one `Line` with `table_rows`."""
    for grid in grids:
        lines_by_index = {
            index: line
            for index, line in enumerate(lines)
            if not line.table_rows and grid.contains_point(line.left, line.baseline)
        }
        if table := _create_table_line(grid, list(lines_by_index.values())):
            lines = [line for index, line in enumerate(lines) if index not in lines_by_index]
            lines.insert(min(lines_by_index), table)
    return lines


def _create_table_line(grid: Grid, lines: list[Line]) -> Line | None:
    segments_by_cell: defaultdict[CellIndex, list[Segment]] = defaultdict(list)
    for line in lines:
        for segment in line.segments:
            segments_by_cell[grid.find_cell(segment.left, segment.baseline)].append(segment)
    rows = tuple(_create_rows(grid, segments_by_cell))
    # A chart or a diagram also has rulings, but few rows with more than one label.
    multi_cell_rows = [row for row in grid.cells if len(segments_by_cell.keys() & row) > 1]
    if (
        len(multi_cell_rows) < 2
        or _has_unruled_rows(grid, segments_by_cell)
        or _has_unruled_columns(grid, segments_by_cell)
    ):
        return None
    segments = tuple(segment for cell in sorted(segments_by_cell) for segment in segments_by_cell[cell])
    [(font_size, _)] = Counter(line.font_size for line in lines).most_common(1)
    return Line(
        text=" ".join(segment.text for segment in segments),
        left=grid.column_edges[0],
        right=grid.column_edges[-1],
        baseline=max(segment.baseline for segment in segments),
        font_size=font_size,
        is_monospace=False,
        segments=segments,
        table_rows=rows,
        is_ocr=lines[0].is_ocr,
    )


def _has_unruled_rows(grid: Grid, segments_by_cell: dict[CellIndex, list[Segment]]) -> bool:
    """Return whether only the header has a ruling below it, or `grid` is a border around columns of prose."""
    row_heights = [top - bottom for top, bottom in pairwise(reversed(grid.row_edges))]
    max_height = max(row_heights)
    if max_height < _MAX_ROW_HEIGHT_FRACTION * (grid.row_edges[-1] - grid.row_edges[0]):
        return False
    tallest_row = row_heights.index(max_height)
    line_counts = [
        len({round(segment.baseline) for segment in segments_by_cell[row, column]})
        for row, column in sorted(segments_by_cell)
        if row == tallest_row
    ]
    return len(line_counts) > 1 and min(line_counts[:2]) >= _MIN_UNRULED_ROW_COUNT


def _create_rows(grid: Grid, segments_by_cell: dict[CellIndex, list[Segment]]) -> list[TableRow]:
    """Return the rows that have text. A merged cell has spans that count only the rows and columns with text."""
    columns = _select_distinct_indices(list(zip(*grid.cells, strict=True)), segments_by_cell)
    column_widths = [grid.column_edges[column + 1] - grid.column_edges[column] for column in columns]
    row_indices = _select_distinct_indices(grid.cells, segments_by_cell)
    cell_indices = [[grid.cells[row][column] for column in columns] for row in row_indices]
    covered_positions: set[CellIndex] = set()
    rows: list[TableRow] = []
    for row, row_cell_indices in enumerate(cell_indices):
        cells = []
        for column, cell_index in enumerate(row_cell_indices):
            if (row, column) in covered_positions:
                continue
            column_span = _count_leading(row_cell_indices[column:], cell_index)
            row_span = _count_leading(
                (cell_indices[index][column] for index in range(row, len(cell_indices))), cell_index
            )
            covered_positions.update(product(range(row, row + row_span), range(column, column + column_span)))
            texts = tuple(segment.text for segment in segments_by_cell.get(cell_index, []))
            cells.append(Cell(texts, column_span, row_span))
        segments = [segments_by_cell.get(cell_index, []) for cell_index in row_cell_indices]
        is_unmerged = len(cells) == len(columns) and all(cell.row_span == 1 for cell in cells)
        if is_unmerged and _is_row_group(segments, column_widths):
            rows += (_select_aligned_cells(segments, segment.baseline) for segment in segments[0])
        else:
            rows.append(tuple(cells))
    return rows


def _select_distinct_indices(
    rows_or_columns: Sequence[Sequence[CellIndex]], segments_by_cell: dict[CellIndex, list[Segment]]
) -> list[int]:
    """Return the indices in `rows_or_columns` of those with text that is not all merged into a neighbor."""
    indices: list[int] = []
    previous_cells: set[CellIndex] = set()
    for index, cell_indices in enumerate(rows_or_columns):
        cells = segments_by_cell.keys() & cell_indices
        if cells <= previous_cells:
            continue
        if indices and previous_cells < cells:
            indices.pop()
        indices.append(index)
        previous_cells = cells
    return indices


def _select_aligned_cells(cells: list[list[Segment]], baseline: float) -> TableRow:
    return tuple(
        Cell(tuple(segment.text for segment in cell if round(segment.baseline) == round(baseline))) for cell in cells
    )


def _has_unruled_columns(grid: Grid, segments_by_cell: dict[CellIndex, list[Segment]]) -> bool:
    """Return whether each cell has one line, and most rows have a cell with a wide gap, which is a column border."""
    if any(len({round(segment.baseline) for segment in cell}) > 1 for cell in segments_by_cell.values()):
        return False
    divided_rows = {row for (row, _), cell in segments_by_cell.items() if len(cell) > 1}
    return len(divided_rows) > max(1, len(grid.cells) / 2)


def _count_leading(cell_indices: Iterable[CellIndex], expected_index: CellIndex) -> int:
    return sum(1 for _ in takewhile(expected_index.__eq__, cell_indices))


def _is_row_group(cells: list[list[Segment]], column_widths: list[float]) -> bool:
    """Return whether a grid row contains several table rows, as in a table that has rulings only between groups.

    The other `cells` then have the same baselines as the first, and at least one has only hard line breaks.
    """
    if len(cells[0]) < 2:
        return False
    other_baselines = {round(segment.baseline) for cell in cells[1:] for segment in cell}
    if sorted(round(segment.baseline) for segment in cells[0]) != sorted(other_baselines):
        return False
    if any(0 < len(cell) < len(cells[0]) for cell in cells) and not any(
        0 < len(cell) < len(cells[0]) and round(cell[-1].baseline) != round(cells[0][len(cell) - 1].baseline)
        for cell in cells
    ):
        return False  # the shorter cells are aligned at the top of one row
    return any(
        all(_is_hard_break(segment, next_segment, width) for segment, next_segment in pairwise(cell))
        for cell, width in zip(cells, column_widths, strict=True)
        if len(cell) == len(cells[0])
    )


def _is_hard_break(segment: Segment, next_segment: Segment, column_width: float) -> bool:
    if _NUMBER_PATTERN.fullmatch(segment.text) and _NUMBER_PATTERN.fullmatch(next_segment.text):
        return True
    character_width = (next_segment.right - next_segment.left) / len(next_segment.text)
    next_word_width = (len(next_segment.text.partition(" ")[0]) + 1) * character_width
    return segment.right - segment.left + next_word_width + _MAX_CELL_PADDING < column_width
