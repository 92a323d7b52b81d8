"""Assemble RTF tables, which are stored as paragraphs with cell and row terminators."""

from dataclasses import dataclass, field
from itertools import pairwise, takewhile, zip_longest

from scholiast.documents.office.content import Cell, Content, Table

ROW_DEFINITION_WORDS = frozenset(("trowd", "trleft", "trhdr", "cellx", "clmrg", "clvmrg"))
_DEFAULT_CELL_WIDTH = 1000
_MAX_TABLE_DEPTH = 20


@dataclass(slots=True)
class _CellDefinition:
    right_edge: int = 0
    is_merged_left: bool = False
    is_merged_up: bool = False


@dataclass(slots=True)
class _RowDefinition:
    left_edge: int = 0
    is_header: bool = False
    cells: list[_CellDefinition] = field(default_factory=list)
    next_cell: _CellDefinition = field(default_factory=_CellDefinition)


@dataclass(slots=True)
class _Row:
    edges: list[int]  # one more than there are cells
    cells: list[Cell]
    is_header: bool


@dataclass(slots=True)
class _OpenTable:
    rows: list[_Row] = field(default_factory=list)
    cells: list[Cell] = field(default_factory=list)  # of the current row
    contents: list[Content] = field(default_factory=list)  # of the current cell


class ContentCollector:
    """Collects contents at a table depth, where 0 is outside all tables."""

    def __init__(self) -> None:
        self._open_tables = [_OpenTable()]  # the first holds the contents at depth 0
        self._definitions = {False: _RowDefinition(), True: _RowDefinition()}  # by whether the row is nested

    def add_contents(self, contents: list[Content], depth: int) -> None:
        """Add `contents` to the current cell at `depth`."""
        if depth == 0 and len(self._open_tables) > 1 and self._open_tables[1].cells:
            depth = 1  # some producers do not mark every paragraph of a row
        self._move_to_depth(depth).contents += contents

    def end_cell(self, depth: int) -> None:
        """End the current cell at `depth`."""
        table = self._move_to_depth(depth)
        table.cells.append(Cell(table.contents))
        table.contents = []

    def end_row(self, depth: int) -> None:
        """End the current row at `depth`."""
        self._append_row(self._move_to_depth(depth), self._definitions[depth > 1])

    def apply_definition_word(self, name: str, value: int, *, is_nested: bool) -> None:
        """Apply `name`, one of `ROW_DEFINITION_WORDS`, to the definition of the current row."""
        definition = self._definitions[is_nested]
        match name:
            case "trowd":
                self._definitions[is_nested] = _RowDefinition()
            case "trleft":
                definition.left_edge = value
            case "trhdr":
                definition.is_header = True
            case "clmrg":
                definition.next_cell.is_merged_left = True
            case "clvmrg":
                definition.next_cell.is_merged_up = True
            case "cellx":
                definition.next_cell.right_edge = value
                definition.cells.append(definition.next_cell)
                definition.next_cell = _CellDefinition()

    def build_contents(self) -> list[Content]:
        """End all tables, and return the contents at depth 0."""
        return self._move_to_depth(0).contents

    def _move_to_depth(self, depth: int) -> _OpenTable:
        depth = min(max(depth, 0), _MAX_TABLE_DEPTH)
        while len(self._open_tables) <= depth:
            self._open_tables.append(_OpenTable())
        while len(self._open_tables) > depth + 1:
            table = self._open_tables.pop()
            self._append_row(table, _RowDefinition())
            self._open_tables[-1].contents += [*_create_tables(table.rows), *table.contents]
        return self._open_tables[-1]

    def _append_row(self, table: _OpenTable, definition: _RowDefinition) -> None:
        row = _Row([definition.left_edge], [], definition.is_header)
        for cell, cell_definition in zip_longest(table.cells, definition.cells[: len(table.cells)]):
            cell_definition = cell_definition or _CellDefinition()
            is_valid_edge = cell_definition.right_edge > row.edges[-1]
            right_edge = cell_definition.right_edge if is_valid_edge else row.edges[-1] + _DEFAULT_CELL_WIDTH
            if cell_definition.is_merged_left and row.cells:
                row.edges[-1] = right_edge
                row.cells[-1].contents += cell.contents
            else:
                cell.is_merged_up = cell_definition.is_merged_up
                row.edges.append(right_edge)
                row.cells.append(cell)
        if row.cells:
            table.rows.append(row)
        table.cells = []


def _create_tables(rows: list[_Row]) -> list[Table]:
    """Return a table whose grid columns lie between the cell edges of `rows`, or no table if there are no rows."""
    if not rows:
        return []
    edges = sorted({edge for row in rows for edge in row.edges})
    column_indexes = {edge: index for index, edge in enumerate(edges)}
    for row in rows:
        for cell, (left_edge, right_edge) in zip(row.cells, pairwise(row.edges), strict=True):
            cell.column_span = column_indexes[right_edge] - column_indexes[left_edge]
        if skipped_column_count := column_indexes[row.edges[0]]:
            row.cells.insert(0, Cell(column_span=skipped_column_count))
    header_rows = list(takewhile(lambda row: row.is_header, rows))
    return [Table([row.cells for row in rows], len(header_rows), [right - left for left, right in pairwise(edges)])]
