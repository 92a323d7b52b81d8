"""Parse the worksheets of an OpenDocument spreadsheet (.ods), which stores each cell's displayed text."""

from collections.abc import Iterator
from copy import deepcopy
from xml.etree.ElementTree import Element

from scholiast.core.errors import ScholiastError
from scholiast.documents.inline_formatting import TextRun
from scholiast.documents.number_formats.codes import parse_number_format
from scholiast.documents.odt.styles import StyleSheet, create_run
from scholiast.documents.spreadsheets.model import (
    MAX_COLUMN_COUNT,
    MAX_ROW_COUNT,
    CellRange,
    Sheet,
    check_cell_count,
    join_cell_runs,
)
from scholiast.documents.spreadsheets.streaming import StreamingContainer
from scholiast.documents.zip_container import strip_namespaces

_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_DRAWING = "{urn:oasis:names:tc:opendocument:xmlns:drawing:1.0}"
_PARAGRAPH_TAGS = (f"{_TEXT}p", f"{_TEXT}h")
_WHITESPACE_TAGS = (f"{_TEXT}s", f"{_TEXT}tab", f"{_TEXT}line-break")
_STREAMED_TAGS = frozenset(("font-face-decls", "automatic-styles", "shapes", "table-column", "table-row", "table"))
_BOLD_WEIGHTS = ("bold", "600", "700", "800", "900")
# Repeat counts could otherwise expand a file of a few bytes up to the limit on cells.
_MAX_REPEATED_CELL_COUNT = 500_000
_MAX_REPEATED_CELLS_PER_ELEMENT = 20

type _TextProperties = dict[str, str]


class OdsWorkbook:
    """The spreadsheet in `container`. Its methods raise `ValueError` for an invalid count."""

    def __init__(self, container: StreamingContainer) -> None:
        if container.read_optional_xml("META-INF/manifest.xml").find("file-entry/encryption-data") is not None:
            raise ScholiastError("The file is encrypted. Save a copy without the password.")
        self._container = container
        self._style_containers = list(container.read_optional_xml("styles.xml"))
        self._styles = StyleSheet(self._style_containers)
        self._hidden_style_names: set[str | None] = set()
        self._cell_count = 0
        self._element_count = 0
        self._start_sheet()

    def iterate_sheets(self) -> Iterator[Sheet]:
        """Yield each sheet in tab order."""
        for tag, element in self._container.iterate_elements("content.xml", _STREAMED_TAGS):
            if tag == "table-row":
                self._parse_row(element)
            elif tag == "table-column":
                self._parse_column(element)
            elif tag == "shapes":
                self._parse_shapes(element)
            elif tag == "table":
                self._sheet.name = element.get(f"{_TABLE}name", "")
                self._sheet.is_hidden = element.get(f"{_TABLE}style-name") in self._hidden_style_names
                yield self._sheet
                self._start_sheet()
            else:
                self._add_styles(deepcopy(element))

    def _start_sheet(self) -> None:
        self._sheet = Sheet()
        self._row_number = 1
        self._column_style_names: list[str] = []

    def _add_styles(self, container: Element) -> None:
        strip_namespaces(container)
        self._style_containers.append(container)
        self._styles = StyleSheet(self._style_containers)
        for style in container:
            if style.find("table-properties[@display='false']") is not None:
                self._hidden_style_names.add(style.get("name"))

    def _parse_column(self, element: Element) -> None:
        start = len(self._column_style_names)
        columns = range(start, min(start + _get_count(element, "number-columns-repeated"), MAX_COLUMN_COUNT))
        self._column_style_names += [element.get(f"{_TABLE}default-cell-style-name", "Default")] * len(columns)
        if element.get(f"{_TABLE}visibility") == "collapse":
            self._sheet.hidden_columns.update(columns)

    def _parse_row(self, row: Element) -> None:
        stop_number = min(self._row_number + _get_count(row, "number-rows-repeated"), MAX_ROW_COUNT + 1)
        row_numbers = range(self._row_number, stop_number)
        self._row_number = stop_number
        self._element_count += len(row)
        row_style_name = row.get(f"{_TABLE}default-cell-style-name")
        previous_cell_count = self._cell_count
        column = 0
        for cell in row:
            columns = range(column, min(column + _get_count(cell, "number-columns-repeated"), MAX_COLUMN_COUNT))
            column = columns.stop
            has_content = len(cell) or f"{_OFFICE}value-type" in cell.attrib or f"{_TABLE}formula" in cell.attrib
            if has_content and columns and cell.tag == f"{_TABLE}table-cell":
                self._count_cells(len(row_numbers) * len(columns))
                for index in columns:
                    style_name = cell.get(f"{_TABLE}style-name") or row_style_name or self._get_column_style_name(index)
                    self._parse_cell(cell, row_numbers, index, style_name)
        if self._cell_count > previous_cell_count and row.get(f"{_TABLE}visibility") == "collapse":
            self._sheet.hidden_rows.update(row_numbers)

    def _get_column_style_name(self, column: int) -> str:
        return self._column_style_names[column] if column < len(self._column_style_names) else "Default"

    def _count_cells(self, cell_count: int) -> None:
        self._cell_count += cell_count
        check_cell_count(self._cell_count)
        limit = _MAX_REPEATED_CELL_COUNT + _MAX_REPEATED_CELLS_PER_ELEMENT * self._element_count
        if self._cell_count > limit:
            raise ScholiastError(f"Repeated rows and columns expand the file to over {limit:,} cells. Delete them.")

    def _parse_cell(self, cell: Element, row_numbers: range, column: int, style_name: str) -> None:
        sheet = self._sheet
        properties = self._styles.get_style("table-cell", style_name).text_properties
        text = self._render_paragraphs(cell, properties)
        has_paragraph = any(child.tag in _PARAGRAPH_TAGS for child in cell)
        if not has_paragraph or text == "###":  # the latter is displayed in a column that is too narrow
            text = join_cell_runs([create_run(_format_stored_value(cell), properties)])
        is_uncalculated = text == "" and not has_paragraph and f"{_TABLE}formula" in cell.attrib
        row_span, column_span = _get_count(cell, "number-rows-spanned"), _get_count(cell, "number-columns-spanned")
        for number in row_numbers:
            if is_uncalculated:
                sheet.mark_uncalculated(number, column)
            else:
                sheet.set_cell(number, column, text, properties.get("font-weight") in _BOLD_WEIGHTS)
            if row_span > 1 or column_span > 1:
                columns = range(column, min(column + column_span, MAX_COLUMN_COUNT))
                sheet.merged_ranges.append(CellRange(range(number, number + row_span), columns))
        for child in cell:
            if child.tag == f"{_OFFICE}annotation":
                sheet.comments[row_numbers.start, column] = self._render_paragraphs(child, {}) or ""
            elif child.tag not in _PARAGRAPH_TAGS:
                self._parse_shapes(child)

    def _parse_shapes(self, element: Element) -> None:
        for descendant in element.iter():
            if descendant.tag in (f"{_DRAWING}image", f"{_DRAWING}object"):
                self._sheet.has_graphics = True
            elif descendant.tag.startswith(_DRAWING) and (text := self._render_paragraphs(descendant, {})):
                self._sheet.text_boxes.append(text)

    def _render_paragraphs(self, parent: Element, properties: _TextProperties) -> str | None:
        runs: list[TextRun] = []
        for child in parent:
            if child.tag in _PARAGRAPH_TAGS:
                if runs:
                    runs.append(TextRun(" "))
                runs += self._iterate_runs(child, properties)
        return join_cell_runs(runs)

    def _iterate_runs(self, element: Element, properties: _TextProperties) -> Iterator[TextRun]:
        if style_name := element.get(f"{_TEXT}style-name"):
            family = "paragraph" if element.tag in _PARAGRAPH_TAGS else "text"
            properties = properties | self._styles.get_style(family, style_name).text_properties
        yield create_run(element.text or "", properties)
        for child in element:
            if child.tag in _WHITESPACE_TAGS:
                yield TextRun(" ")
            else:
                yield from self._iterate_runs(child, properties)
            yield create_run(child.tail or "", properties)


def _get_count(element: Element, name: str) -> int:
    value = element.get(_TABLE + name)
    return max(1, int(value)) if value else 1


def _format_stored_value(cell: Element) -> str:
    """Return the typed value of a `cell` that has no displayed text."""
    if value := cell.get(f"{_OFFICE}value"):
        code = "0.00%" if cell.get(f"{_OFFICE}value-type") == "percentage" else "General"
        return f"{parse_number_format(code).format_number(float(value))} {cell.get(f'{_OFFICE}currency', '')}"
    if value := cell.get(f"{_OFFICE}boolean-value"):
        return value.upper()
    return "".join(cell.get(f"{_OFFICE}{kind}-value", "") for kind in ("string", "date", "time"))
