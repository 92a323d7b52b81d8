"""Convert a table with merged cells and several header rows to plain rows under one header line."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import groupby, zip_longest
from typing import NamedTuple

from scholiast.core.errors import ScholiastError
from scholiast.documents.builder import DocumentBuilder

# These limit how much merged cells can multiply the text.
_MAX_REPEATED_CELL_LENGTH = 200
_MAX_EXPANSION_FACTOR = 100
_MAX_HEADER_ROW_COUNT = 6
_HEADER_SEPARATOR = " / "


class TableCell(NamedTuple):
    """One cell. As in HTML, the positions that its spans cover have no cell of their own."""

    text: str
    column_span: int = 1
    row_span: int = 1


class _PositionedCell(NamedTuple):
    text: str
    start_column: int
    stop_column: int
    start_row: int
    stop_row: int


type _Grid = list[list[_PositionedCell | None]]


def add_table_grid(
    builder: DocumentBuilder,
    rows: Sequence[Sequence[TableCell]],
    header_row_count: int = 1,
    links: Iterable[str] = (),
) -> None:
    """Add `rows` to `builder` as a table with one header line and each value under its own column.

    `header_row_count` is the number of leading rows that the file marks as headers. Further header rows are inferred
    from merged cells. A leading cell that spans the whole table is its title, and becomes a paragraph. A merged cell
    is repeated in every row and column that it covers. Raise `ScholiastError` if that makes the table too large.
    """
    grid = _build_grid(rows)
    column_count = max(map(len, grid), default=0)
    first_index = 0
    while first_index < len(grid) - 1 and not _is_column_row(grid[first_index], column_count):
        builder.add_text("paragraph", _format_row(grid[first_index], first_index, column_count)[0])
        first_index += 1
    if first_index < len(grid) - 2:
        grid[first_index] = _extend_group_labels(grid[first_index], grid[first_index + 1])
    body_index = _find_body_index(grid, first_index, header_row_count, column_count)
    header = merge_header_rows([_list_texts(row) for row in grid[first_index:body_index]])
    body = [_format_row(grid[index], index, column_count) for index in range(body_index, len(grid))]
    builder.add_table([header, *body], links)


def merge_header_rows(header_rows: Sequence[Sequence[str]]) -> list[str]:
    """Return one label for each column of `header_rows`, such as "Loaded / Rear".

    The text of a merged cell must be in each position that the cell covers.
    """
    labels = []
    for column in zip_longest(*header_rows, fillvalue=""):
        texts = filter(None, map(str.strip, column))
        labels.append(_HEADER_SEPARATOR.join(text for text, _ in groupby(texts)))
    return labels


def _position_cells(rows: Sequence[Sequence[TableCell]], max_position_count: int) -> list[list[_PositionedCell]]:
    """Return the cells that cover each of `rows`, including those that start in an earlier row."""
    positioned_rows: list[list[_PositionedCell]] = []
    previous_row: list[_PositionedCell] = []
    position_count = 0
    for cells in rows:
        row_index = len(positioned_rows)
        pending_cells = [cell for cell in reversed(previous_row) if cell.stop_row > row_index]
        row: list[_PositionedCell] = []
        column = 0
        for text, column_span, row_span in cells:
            while pending_cells and pending_cells[-1].start_column <= column:
                row.append(pending_cells.pop())
                column = row[-1].stop_column
            stop_column = column + max(1, column_span)
            if pending_cells:  # overlapping cells are invalid, and the earlier one has precedence
                stop_column = min(stop_column, pending_cells[-1].start_column)
            row.append(_PositionedCell(text.strip(), column, stop_column, row_index, row_index + max(1, row_span)))
            column = stop_column
        row.extend(reversed(pending_cells))
        position_count += len(row)
        _check_position_count(position_count, max_position_count)
        if row:
            positioned_rows.append(row)
        previous_row = row
    return positioned_rows


def _build_grid(rows: Sequence[Sequence[TableCell]]) -> _Grid:
    """Return the cell at each position. A column in which no cell starts is omitted, so a huge span costs nothing."""
    max_position_count = _MAX_EXPANSION_FACTOR * sum(map(len, rows))
    positioned_rows = _position_cells(rows, max_position_count)
    start_columns = sorted({cell.start_column for row in positioned_rows for cell in row})
    grid: _Grid = []
    position_count = 0
    for cells in positioned_rows:
        row: list[_PositionedCell | None] = []
        for cell in cells:
            row += [None] * (bisect_left(start_columns, cell.start_column) - len(row))
            row += [cell] * (bisect_left(start_columns, cell.stop_column) - len(row))
        position_count += len(row)
        _check_position_count(position_count, max_position_count)
        grid.append(row)
    return grid


def _check_position_count(position_count: int, max_position_count: int) -> None:
    if position_count > max_position_count:
        raise ScholiastError(
            f"The merged cells of a table expand it to more than {_MAX_EXPANSION_FACTOR} times its number of cells. "
            "Unmerge them."
        )


def _is_column_row(row: list[_PositionedCell | None], column_count: int) -> bool:
    """Return whether `row` is divided into columns, unlike a title or a section label that spans the table."""
    return column_count < 2 or len(row) < column_count or row[0] is not row[-1]


def _extend_group_labels(
    header: list[_PositionedCell | None], row: list[_PositionedCell | None]
) -> list[_PositionedCell | None]:
    """Return `header` with each label merged with the empty cells after it, if `row` repeats its labels under each."""
    if len(header) != len(row):
        return header
    extended_header = header[:2]
    for cell in header[2:]:
        extended_header.append(cell if cell and cell.text else extended_header[-1])
    pairs = zip(extended_header[1:], _list_texts(row)[1:], strict=True)
    groups = [[text for _, text in members] for _, members in groupby(pairs, key=lambda pair: pair[0])]
    has_repeated_groups = len(groups) > 1 and all(labels == groups[0] for labels in groups)
    return extended_header if has_repeated_groups and _is_subheader(extended_header, row) else header


def _find_body_index(grid: _Grid, first_index: int, declared_body_index: int, column_count: int) -> int:
    """Return the index of the first row after the header that starts at `first_index`."""
    if declared_body_index >= len(grid):  # some producers mark every row as a header
        declared_body_index = 0
    index = first_index + 1
    while (
        index < min(len(grid) - 1, first_index + _MAX_HEADER_ROW_COUNT)
        and _is_column_row(grid[index], column_count)
        and (index < declared_body_index or _is_subheader(grid[index - 1], grid[index]) or _is_units_row(grid, index))
    ):
        index += 1
    return index


def _is_subheader(header: list[_PositionedCell | None], row: list[_PositionedCell | None]) -> bool:
    """Return whether `row` labels the columns under the merged cells of `header`, rather than holding data."""
    label_groups: list[list[str]] = []
    is_ungrouped_column_shared: list[bool] = []
    for parent, pairs in groupby(zip(header, row, strict=False), key=lambda pair: pair[0]):
        children = list(dict.fromkeys(child for _, child in pairs if child))
        if parent and parent.text and len(children) > 1:
            label_groups.append([child.text for child in children])
        elif parent:
            # A column outside the groups has one label for both rows. In a data row, it has a value as well.
            is_shared = not parent.text or all(child.text in ("", parent.text) for child in children)
            is_ungrouped_column_shared.append(is_shared)
    if not label_groups or not all(map(all, label_groups)):
        return False
    has_distinct_labels = all(len(set(labels)) == len(labels) for labels in label_groups)
    has_repeated_groups = len(label_groups) > 1 and all(labels == label_groups[0] for labels in label_groups)
    if has_distinct_labels and has_repeated_groups:
        return True
    has_row_span = any(parent and parent is child for parent, child in zip(header, row, strict=False))
    has_words = all(any(map(str.isalpha, label)) for labels in label_groups for label in labels)
    return bool(is_ungrouped_column_shared) and all(is_ungrouped_column_shared) and (has_row_span or has_words)


def _is_units_row(grid: _Grid, index: int) -> bool:
    """Return whether the row at `index` has no row label, and a text without digits above each number of the next."""
    header, row, next_row = (_list_texts(cells) for cells in grid[index - 1 : index + 2])
    if len(row) < 3 or not len(header) == len(row) == len(next_row) or row[0] or not next_row[0] or not all(header):
        return False
    has_labels = all(text and not any(map(str.isdecimal, text)) for text in row[1:])
    return has_labels and all(any(map(str.isdecimal, text)) for text in next_row[1:])


def _list_texts(row: list[_PositionedCell | None]) -> list[str]:
    """Return the text at each position of `row`. A long text is not repeated."""
    texts = [cell.text if cell else "" for cell in row]
    for index, cell in enumerate(row):
        if cell and index > 0 and row[index - 1] is cell:
            texts[index] = _get_repeated_text(cell, "left")
    return texts


def _format_row(row: list[_PositionedCell | None], row_index: int, column_count: int) -> list[str]:
    if row[0] and not _is_column_row(row, column_count):
        return [row[0].text if row[0].start_row >= row_index else ""]
    texts = _list_texts(row)
    for index, cell in enumerate(row):
        if cell and cell.start_row < row_index:
            texts[index] = _get_repeated_text(cell, "above")
    return texts


def _get_repeated_text(cell: _PositionedCell, direction: str) -> str:
    return cell.text if len(cell.text) <= _MAX_REPEATED_CELL_LENGTH else f"(see {direction})"
