"""The workbook reader: a heading for each visible sheet, and a record for each row."""

from collections.abc import Iterator, Sequence

from scholiast.documents.builder import DocumentBuilder
from scholiast.documents.document import Document
from scholiast.documents.spreadsheets.model import Sheet
from scholiast.documents.spreadsheets.ods import OdsWorkbook
from scholiast.documents.spreadsheets.streaming import StreamingContainer
from scholiast.documents.spreadsheets.visibility import list_visible_rows
from scholiast.documents.spreadsheets.xlsx import XlsxWorkbook
from scholiast.documents.tables.detection import find_tables
from scholiast.documents.tables.model import Table
from scholiast.documents.tables.rendering import add_tables, format_item_list, format_row_numbers

_ZIP_SIGNATURE = b"PK"


def read_workbook(data: bytes) -> Document:
    """Parse `data` as XLSX, XLS or ODS. Raise `ScholiastError` if it is encrypted, corrupt or too large."""
    builder = DocumentBuilder()
    hidden_sheet_names = []
    for sheet in _iterate_sheets(data):
        if sheet.is_hidden:
            hidden_sheet_names.append(f'"{sheet.name}"')
        else:
            _add_sheet(builder, sheet)
    if hidden_sheet_names:
        builder.add_warning(f"Hidden sheets were not read: {format_item_list(hidden_sheet_names)}.")
    return builder.build_document()


def _iterate_sheets(data: bytes) -> Iterator[Sheet]:
    if not data.startswith(_ZIP_SIGNATURE):
        from scholiast.documents.spreadsheets.xls import iterate_xls_sheets

        yield from iterate_xls_sheets(data)
        return
    container = StreamingContainer(data, "a workbook")
    try:
        is_open_document = "content.xml" in container or "META-INF/manifest.xml" in container
        workbook = OdsWorkbook(container) if is_open_document else XlsxWorkbook(container)
        yield from workbook.iterate_sheets()
    except (ValueError, LookupError, RecursionError) as error:
        raise container.create_corruption_error() from error


def _add_sheet(builder: DocumentBuilder, sheet: Sheet) -> None:
    comments = {
        (number, column): text
        for (number, column), text in sorted(sheet.comments.items())
        if text.strip() and number not in sheet.hidden_rows and column not in sheet.hidden_columns
    }
    tables = find_tables(list_visible_rows(sheet))
    prefix = f'Sheet "{sheet.name}": '
    if tables or comments or sheet.text_boxes:
        builder.add_heading(1, sheet.name)
        add_tables(builder, tables, prefix)
        _add_comments(builder, comments, tables)
        builder.locator = "text box"
        for text in sheet.text_boxes:
            builder.add_text("paragraph", text)
        builder.locator = ""
    for warning in _list_warnings(sheet):
        builder.add_warning(prefix + warning)


def _add_comments(builder: DocumentBuilder, comments: dict[tuple[int, int], str], tables: Sequence[Table]) -> None:
    """Add each of `comments` with the row label and the column name of its cell, which identify its subject."""
    if not comments:
        return
    columns_by_row: dict[int, list[int]] = {}
    for number, column in comments:
        columns_by_row.setdefault(number, []).append(column)
    subjects = {}
    for table in tables:
        for row in (*table.header, *table.body):
            for column in columns_by_row.get(row.number, ()):
                if column in row.cells:
                    label = (
                        "" if table.header and row.number <= table.header[-1].number else row.cells[row.first_column]
                    )
                    subjects[row.number, column] = ", ".join(filter(None, (label, table.column_names.get(column))))
    for position, text in comments.items():
        builder.locator = f"row {position[0]}"
        subject = f" ({subjects[position]})" if subjects.get(position) else ""
        builder.add_text("paragraph", f"Comment on {_format_reference(*position)}{subject}: {text}")


def _list_warnings(sheet: Sheet) -> Iterator[str]:
    if sheet.uncalculated_cells:
        yield (
            f"Formulas without a cached result were not read: {_format_references(sheet.uncalculated_cells)}. "
            "To calculate them, open and save the file in a spreadsheet program."
        )
    if sheet.hidden_rows:
        yield f"Hidden rows were not read: {format_row_numbers(sorted(sheet.hidden_rows))}."
    if sheet.hidden_columns:
        names = [_format_column(column) for column in sorted(sheet.hidden_columns)]
        yield f"Hidden columns were not read: {format_item_list(names)}."
    if sheet.struck_cells:
        yield f"Struck-out cells were not read: {_format_references(sheet.struck_cells)}."
    if sheet.has_graphics:
        yield "Images and charts were not read."
    yield from sheet.warnings


def _format_references(positions: Sequence[tuple[int, int]]) -> str:
    return format_item_list([_format_reference(*position) for position in sorted(positions)])


def _format_reference(row_number: int, column: int) -> str:
    return f"{_format_column(column)}{row_number}"


def _format_column(column: int) -> str:
    """Return the letters of the 0-based `column`, such as "AB" for 27."""
    quotient, remainder = divmod(column, 26)
    return (_format_column(quotient - 1) if quotient else "") + chr(ord("A") + remainder)
