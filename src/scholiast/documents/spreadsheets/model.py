"""A worksheet as the workbook parsers return it, and the cell styles that they share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from scholiast.core.errors import ScholiastError
from scholiast.documents.inline_formatting import ScriptPosition, TextRun, join_runs, replace_checkbox_symbols
from scholiast.documents.symbol_fonts import decode_symbol_text
from scholiast.documents.tables.model import UNCALCULATED_TEXT, Row

MAX_ROW_COUNT = 1_048_576  # Excel's limits
MAX_COLUMN_COUNT = 16_384
MAX_CELL_COUNT = 10_000_000


class Font(NamedTuple):
    """The character formatting that affects the meaning of a cell's text."""

    is_bold: bool = False
    is_struck: bool = False
    position: ScriptPosition = "baseline"
    symbol_font_name: str = ""  # empty for a Unicode font


class CellRange(NamedTuple):
    """A rectangle of cells, as 1-based row numbers and 0-based column indexes."""

    rows: range
    columns: range


@dataclass
class Sheet:
    """One worksheet. `rows` maps each row number to a row that has content."""

    name: str = ""
    is_hidden: bool = False
    rows: dict[int, Row] = field(default_factory=dict)
    merged_ranges: list[CellRange] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    comments: dict[tuple[int, int], str] = field(default_factory=dict)  # by row number and column index
    text_boxes: list[str] = field(default_factory=list)
    has_graphics: bool = False
    struck_cells: list[tuple[int, int]] = field(default_factory=list)
    uncalculated_cells: list[tuple[int, int]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def set_cell(self, row_number: int, column: int, text: str | None, is_bold: bool = False) -> None:
        """Store `text` in a cell. None means that its whole content is struck out, and a blank `text` is ignored."""
        if text is not None and not (text := text.strip()):
            return
        row = self.rows.get(row_number)
        if row is None:
            row = self.rows[row_number] = Row(row_number, {})
        if text is None:
            self.struck_cells.append((row_number, column))
            return
        row.cells[column] = text
        if is_bold:
            row.bold_mask |= 1 << column

    def mark_uncalculated(self, row_number: int, column: int) -> None:
        """Record that a cell has a formula without a cached result."""
        self.set_cell(row_number, column, UNCALCULATED_TEXT)
        self.uncalculated_cells.append((row_number, column))


def join_cell_runs(runs: Sequence[TextRun]) -> str | None:
    """Return the text of a cell with `runs`, or None if all of it is struck out."""
    if len(runs) == 1 and runs[0].position == "baseline" and not runs[0].is_struck:
        return replace_checkbox_symbols(runs[0].text)
    text = join_runs(runs)
    return None if not text.strip() and any(run.text.strip() for run in runs) else text


def render_runs(runs: Iterable[tuple[str, Font]]) -> str | None:
    """Return the result of `join_cell_runs` for `runs`, which are pairs of text and font."""
    return join_cell_runs(
        [TextRun(decode_symbol_text(text, font.symbol_font_name), font.position, font.is_struck) for text, font in runs]
    )


def render_text(text: str, font: Font) -> str | None:
    """Return the result of `render_runs` for a cell whose whole `text` has one `font`."""
    if text.isascii() and not font.is_struck and not font.symbol_font_name and font.position == "baseline":
        return text
    return render_runs([(text, font)])


def check_cell_count(cell_count: int) -> None:
    """Raise `ScholiastError` if `cell_count` exceeds the limit for a workbook."""
    if cell_count > MAX_CELL_COUNT:
        raise ScholiastError(f"The workbook has more than the limit of {MAX_CELL_COUNT:,} cells. Split it up.")
