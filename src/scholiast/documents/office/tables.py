"""Resolve the merged cells and misaligned borders of a word processor's table."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from scholiast.documents.office.content import Cell, Paragraph, Table

# In twentieths of a point. A narrower grid column is the offset between two borders that are meant to be aligned.
_MIN_COLUMN_WIDTH = 250


def is_layout_table(table: Table) -> bool:
    """Return whether `table` only frames or positions its content, and has no columns of data."""
    if all(len(row) < 2 for row in table.rows):
        return True
    first_column = (content for row in table.rows for cell in row[:1] for content in cell.contents)
    if any(isinstance(content, Table) and any(len(row) > 1 for row in content.rows) for content in first_column):
        return True  # a table is no row label
    contents = (content for cell in table.rows[0] for content in cell.contents)
    return len(table.rows) == 1 and any(not isinstance(item, Paragraph) or item.kind == "heading" for item in contents)


def resolve_cells(table: Table) -> list[list[Cell]]:
    """Return the rows of `table` with aligned columns, and with every vertical merge expressed as a `row_span`."""
    rows: list[list[Cell]] = []
    cells_above: dict[int, Cell] = {}
    for aligned_row in _remove_narrow_columns(table):
        row: list[Cell] = []
        cells_by_column: dict[int, Cell] = {}
        for column, cell in _enumerate_columns(aligned_row):
            cell_above = cells_above.get(column)
            if cell.is_merged_up and cell_above and cell_above.column_span == cell.column_span:
                cell_above.row_span += 1
                cells_by_column[column] = cell_above
            else:
                cells_by_column[column] = cell
                row.append(cell)
        rows.append(row)
        cells_above = cells_by_column
    return rows


def _enumerate_columns(row: list[Cell]) -> Iterator[tuple[int, Cell]]:
    """Yield each cell of `row` with the index of its first grid column."""
    return zip(accumulate((cell.column_span for cell in row), initial=0), row, strict=False)


def _remove_narrow_columns(table: Table) -> list[list[Cell]]:
    """Return the rows without the narrow grid columns, which would make a cell overlap its neighbour's header."""
    widths = table.column_widths
    is_kept = [width >= _MIN_COLUMN_WIDTH for width in widths]
    is_grid_complete = all(sum(cell.column_span for cell in row) <= len(widths) for row in table.rows)
    if all(is_kept) or not any(is_kept) or not is_grid_complete:
        return table.rows
    wide_column_counts = list(accumulate(is_kept, initial=0))
    for row in table.rows:
        for column, cell in _enumerate_columns(row):
            if cell.contents and wide_column_counts[column + cell.column_span] == wide_column_counts[column]:
                is_kept[column] = True  # the cell has no other column
    new_indexes = list(accumulate(is_kept, initial=0))
    return [
        [
            replace(cell, column_span=column_span)
            for column, cell in _enumerate_columns(row)
            if (column_span := new_indexes[column + cell.column_span] - new_indexes[column])
        ]
        for row in table.rows
    ]
