"""The sparse rows in which tables are detected, and the detected tables."""

from dataclasses import dataclass, field
from typing import Literal

UNCALCULATED_TEXT = "[not calculated]"


@dataclass(slots=True)
class Row:
    """A row's non-empty cells by ascending 0-based column index.

    A row without cells has hidden or struck-out content: unlike a missing row number, it does not separate tables.
    """

    number: int  # 1-based
    cells: dict[int, str]
    bold_mask: int = 0  # one bit for each column
    spans: dict[int, int] | None = None  # for each merged cell, its first column and the column after its last
    field_count: int = 0  # in delimited text, the number of fields, including empty ones
    follows_gap: bool = False  # whether an empty row precedes it

    @property
    def first_column(self) -> int:
        return next(iter(self.cells))

    @property
    def is_bold(self) -> bool:
        return bool(self.bold_mask) and all(self.bold_mask >> column & 1 for column in self.cells)

    def get_columns(self, column: int) -> range:
        """Return the columns that the cell in `column` covers."""
        return range(column, self.spans.get(column, column + 1) if self.spans else column + 1)


@dataclass
class Table:
    """Consecutive rows with one layout. `column_names` is empty unless `layout` is "named"."""

    layout: Literal["named", "key_value", "unnamed", "ambiguous"]
    preamble: list[Row]
    body: list[Row]
    header: list[Row] = field(default_factory=list)
    column_names: dict[int, str] = field(default_factory=dict)
    note_row_numbers: set[int] = field(default_factory=set)  # rows in `body` to which the names do not apply
