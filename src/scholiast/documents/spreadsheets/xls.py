"""Parse the worksheets of an Excel 97-2003 workbook (.xls) with xlrd."""

import io
from collections.abc import Iterator
from itertools import pairwise

import xlrd
from xlrd.book import Book
from xlrd.sheet import Sheet as XlrdSheet

from scholiast.core.errors import ScholiastError
from scholiast.documents.inline_formatting import ScriptPosition
from scholiast.documents.number_formats.codes import BUILTIN_FORMAT_CODES, NumberFormat, parse_number_format
from scholiast.documents.spreadsheets.model import CellRange, Font, Sheet, check_cell_count, render_runs, render_text
from scholiast.documents.symbol_fonts import is_symbol_font

_POSITIONS: dict[int, ScriptPosition] = {1: "superscript", 2: "subscript"}
_MIN_BOLD_WEIGHT = 600
_LOCALE_DATE_FORMAT_IDS = (14, 22)
_ENCRYPTED_PACKAGE_NAME = "EncryptedPackage".encode("utf-16-le")  # the OLE stream of an encrypted .xlsx file


def iterate_xls_sheets(data: bytes) -> Iterator[Sheet]:
    """Yield each sheet in `data`. Raise `ScholiastError` if it is encrypted or corrupt."""
    try:
        book = xlrd.open_workbook(
            file_contents=data, logfile=io.StringIO(), formatting_info=True, on_demand=True, ragged_rows=True
        )
        cell_count = 0
        for index in range(book.nsheets):
            source = book.sheet_by_index(index)
            cell_count += sum(map(source.row_len, range(source.nrows)))
            check_cell_count(cell_count)
            yield _convert_sheet(book, source)
            book.unload_sheet(index)
    except ScholiastError:
        raise
    except Exception as error:  # xlrd does not validate its input, and raises many built-in exception types
        if "encrypted" in str(error) or _ENCRYPTED_PACKAGE_NAME in data:
            raise ScholiastError("The file is encrypted. Save a copy without the password.") from error
        raise ScholiastError("The file is corrupt or is not an Excel workbook. Get a fresh copy.") from error


def _convert_sheet(book: Book, source: XlrdSheet) -> Sheet:
    sheet = Sheet(source.name, is_hidden=bool(source.visibility))
    if sheet.is_hidden:
        return sheet
    fonts = {
        index: Font(
            font.weight >= _MIN_BOLD_WEIGHT or bool(font.bold),
            bool(font.struck_out),
            _POSITIONS.get(font.escapement, "baseline"),
            font.name if is_symbol_font(font.name) else "",
        )
        for index, font in enumerate(book.font_list)
    }
    styles = [(fonts.get(xf.font_index, Font()), _get_number_format(book, xf.format_key)) for xf in book.xf_list]
    empty_result_count = 0
    for row_index in range(source.nrows):
        cells = zip(source.row_types(row_index), source.row_values(row_index), strict=True)
        for column, (cell_type, value) in enumerate(cells):
            if cell_type in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK):
                continue
            empty_result_count += value == ""
            font, number_format = styles[source.cell_xf_index(row_index, column)]
            if run_starts := source.rich_text_runlist_map.get((row_index, column)):
                boundaries = [(0, font), *((start, fonts.get(index, font)) for start, index in run_starts)]
                text = _render_rich_text(value, boundaries)
            else:
                text = render_text(_format_value(cell_type, value, number_format), font)
            sheet.set_cell(row_index + 1, column, text, font.is_bold)
    if empty_result_count:  # xlrd does not distinguish the two cases
        sheet.warnings.append(
            f"Cells that have an empty string, or a formula without a cached result, were not read: "
            f"{empty_result_count}. To calculate formulas, open and save the file in a spreadsheet program."
        )
    for start_row, stop_row, start_column, stop_column in source.merged_cells:
        sheet.merged_ranges.append(CellRange(range(start_row + 1, stop_row + 1), range(start_column, stop_column)))
    sheet.hidden_rows = {index + 1 for index, row in source.rowinfo_map.items() if row.hidden and not row.outline_level}
    sheet.hidden_columns = {
        index for index, column in source.colinfo_map.items() if column.hidden and not column.outline_level
    }
    sheet.comments = {(row_index + 1, column): note.text for (row_index, column), note in source.cell_note_map.items()}
    return sheet


def _get_number_format(book: Book, format_id: int) -> NumberFormat:
    definition = book.format_map.get(format_id)
    code = definition.format_str if definition and format_id not in _LOCALE_DATE_FORMAT_IDS else None
    return parse_number_format(code or BUILTIN_FORMAT_CODES.get(format_id, "General"), bool(book.datemode))


def _format_value(cell_type: int, value: str | float, number_format: NumberFormat) -> str:
    if isinstance(value, str):
        return number_format.format_text(value)
    if cell_type == xlrd.XL_CELL_BOOLEAN:
        return "TRUE" if value else "FALSE"
    if cell_type == xlrd.XL_CELL_ERROR:
        return str(xlrd.error_text_from_code.get(int(value), "#N/A"))
    return number_format.format_number(float(value))


def _render_rich_text(text: str, boundaries: list[tuple[int, Font]]) -> str | None:
    """Render `text`, in which each of `boundaries` starts a run at an offset in UTF-16 code units."""
    encoded_text = text.encode("utf-16-le", "surrogatepass")
    return render_runs(
        (encoded_text[2 * start : 2 * stop].decode("utf-16-le", "surrogatepass"), font)
        for (start, font), (stop, _) in pairwise([*boundaries, (len(encoded_text), Font())])
    )
