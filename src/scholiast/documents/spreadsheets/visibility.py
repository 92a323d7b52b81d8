"""Apply a sheet's merged ranges and hidden rows and columns to its cells."""

from bisect import bisect_left

from scholiast.core.errors import ScholiastError
from scholiast.documents.spreadsheets.model import CellRange, Sheet
from scholiast.documents.tables.model import Row

_MAX_EXPANSION_FACTOR = 100
_MAX_REPEATED_TEXT_LENGTH = 500


def list_visible_rows(sheet: Sheet) -> list[Row]:
    """Return the rows of `sheet` as displayed, with a merged cell in each row that it covers.

    This modifies the rows, and reduces `hidden_rows` and `hidden_columns` to those that had content.
    """
    rows = [sheet.rows[number] for number in sorted(sheet.rows)]
    remaining_cost = _MAX_EXPANSION_FACTOR * (sum(len(row.cells) + 1 for row in rows) + len(sheet.merged_ranges))
    stop_column = 1 + max((column for row in rows for column in row.cells), default=0) if sheet.merged_ranges else 0
    for merged_rows, merged_columns in sheet.merged_ranges:
        merged_range = CellRange(merged_rows, range(merged_columns.start, min(merged_columns.stop, stop_column)))
        start = bisect_left(rows, merged_range.rows.start, key=lambda row: row.number)
        stop = bisect_left(rows, merged_range.rows.stop, key=lambda row: row.number)
        remaining_cost -= sum(1 + min(len(row.cells), len(merged_range.columns)) for row in rows[start:stop])
        if remaining_cost < 0:
            raise ScholiastError(f"The merged cells of the sheet {sheet.name!r} overlap too often. Unmerge them.")
        _apply_merged_range(merged_range, rows[start:stop], sheet.hidden_columns)
    omitted_columns: set[int] = set()
    for row in rows:
        if row.number in sheet.hidden_rows:
            row.cells = {}
        elif sheet.merged_ranges or sheet.hidden_columns:
            omitted_columns.update(column for column in row.cells if column in sheet.hidden_columns)
            row.cells = {column: text for column, text in sorted(row.cells.items()) if column not in omitted_columns}
    sheet.hidden_rows &= sheet.rows.keys()
    sheet.hidden_columns = omitted_columns
    return rows


def _apply_merged_range(merged_range: CellRange, rows: list[Row], hidden_columns: set[int]) -> None:
    columns = merged_range.columns
    if not rows or rows[0].number != merged_range.rows.start or columns.start not in rows[0].cells:
        return
    text = rows[0].cells[columns.start]
    is_bold = rows[0].bold_mask >> columns.start & 1
    first_column = next((column for column in columns if column not in hidden_columns), columns.start)
    for row in rows:
        # LibreOffice keeps the content of covered cells, which is not displayed.
        candidates = columns if len(columns) < len(row.cells) else list(row.cells)
        for column in candidates:
            if column in columns:
                row.cells.pop(column, None)
        is_repeatable = row is rows[0] or len(text) <= _MAX_REPEATED_TEXT_LENGTH
        row.cells[first_column] = text if is_repeatable else "(see above)"
        row.bold_mask |= is_bold << first_column
        if columns.stop - first_column > 1:
            row.spans = row.spans or {}
            row.spans[first_column] = columns.stop
