"""Parse the worksheets of an Office Open XML workbook (.xlsx, .xlsm)."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from xml.etree.ElementTree import Element

from scholiast.documents.office.drawing_text import extract_drawing_text
from scholiast.documents.office.package import Part
from scholiast.documents.spreadsheets.model import (
    MAX_COLUMN_COUNT,
    MAX_ROW_COUNT,
    CellRange,
    Font,
    Sheet,
    check_cell_count,
    render_text,
)
from scholiast.documents.spreadsheets.streaming import StreamingContainer
from scholiast.documents.spreadsheets.xlsx_styles import (
    CellStyle,
    list_text_changing_rule_ids,
    parse_cell_styles,
    parse_rich_text,
    render_rich_text,
    unescape_text,
)

_TRUE_VALUES = ("1", "true")
_RANGE_PATTERN = re.compile(r"([A-Z]{1,3})(\d{1,7})(?::([A-Z]{1,3})(\d{1,7}))?")
_STREAMED_TAGS = frozenset(("row", "col", "mergeCell", "autoFilter", "cfRule", "tablePart"))


class XlsxWorkbook:
    """The workbook in `container`. Its methods raise `ValueError` or `LookupError` for an invalid cell."""

    def __init__(self, container: StreamingContainer) -> None:
        self._container = container
        part = Part(container, "").find_part("officeDocument", "xl/workbook.xml")
        if part is None or part.root.tag != "workbook":
            raise container.create_corruption_error()
        self._part = part
        self._is_1904_system = _has_flag(part.root.find("workbookPr"), "date1904")
        self._is_recalculated_on_load = _has_flag(part.root.find("calcPr"), "fullCalcOnLoad")
        style_sheet = part.read_related_xml("styles", "styles.xml")
        self._styles = parse_cell_styles(style_sheet, self._is_1904_system)
        self._text_changing_rule_ids = list_text_changing_rule_ids(style_sheet)
        self._shared_strings = []
        if strings_part := part.find_part("sharedStrings", "sharedStrings.xml"):
            items = container.iterate_elements(strings_part.path, ("si",))
            self._shared_strings = [parse_rich_text(element) for _, element in items]
        self._cell_count = 0

    def iterate_sheets(self) -> Iterator[Sheet]:
        """Yield each sheet in tab order. A hidden one has no content."""
        for element in self._part.root.iterfind("sheets/sheet"):
            sheet = Sheet(unescape_text(element.get("name", "")), element.get("state", "visible") != "visible")
            if not sheet.is_hidden and element.get("id"):
                part = self._part.get_related_part(element.get("id"))
                self._parse_worksheet(part, sheet)
                _parse_comments(part, sheet)
                _parse_drawing(part, sheet)
            yield sheet

    def _parse_worksheet(self, part: Part, sheet: Sheet) -> None:
        row_number = 0
        formula_results: dict[tuple[int, int], str] = {}
        for tag, element in self._container.iterate_elements(part.path, _STREAMED_TAGS):
            if tag == "row":
                row_number = int(element.get("r", row_number + 1))
                if _is_hidden(element):
                    sheet.hidden_rows.add(row_number)
                self._parse_row(element, row_number, sheet, formula_results)
            elif tag == "col" and _is_hidden(element):
                columns = range(
                    max(0, int(element.get("min", 1)) - 1), min(int(element.get("max", 0)), MAX_COLUMN_COUNT)
                )
                self._count_cells(len(columns))
                sheet.hidden_columns.update(columns)
            elif tag == "mergeCell":
                sheet.merged_ranges.append(_parse_range(element.get("ref", "")))
            elif tag == "autoFilter":
                _reveal_filtered_rows(element, sheet)
            elif tag == "tablePart":
                relationship_id = next(iter(element.attrib.values()), None)
                _apply_table_definition(part.get_related_part(relationship_id).root, sheet)
            elif tag == "cfRule" and element.get("dxfId") in self._text_changing_rule_ids:
                sheet.warnings.append("Conditional formats that strike text out or reformat numbers were not applied.")
        # XlsxWriter does not calculate: it caches 0 for each formula and requests a recalculation.
        if self._is_recalculated_on_load and set(formula_results.values()) == {"0"}:
            for position in formula_results:
                sheet.mark_uncalculated(*position)

    def _count_cells(self, cell_count: int) -> None:
        self._cell_count += cell_count
        check_cell_count(self._cell_count)

    def _parse_row(
        self, row: Element, row_number: int, sheet: Sheet, formula_results: dict[tuple[int, int], str]
    ) -> None:
        self._count_cells(len(row) + 1)
        namespace = row.tag.removesuffix("row")
        value_tag, formula_tag, inline_string_tag = f"{namespace}v", f"{namespace}f", f"{namespace}is"
        default_style = self._styles["0"]
        column = -1
        for cell in row:
            reference = cell.get("r")
            column = _parse_column(reference.rstrip("0123456789")) if reference else column + 1
            if not len(cell):
                continue
            style = self._styles.get(cell.get("s", "0"), default_style)
            cell_type = cell.get("t", "n")
            value = cell.findtext(value_tag)
            if cell.find(formula_tag) is not None:
                if value is None or (not value and cell_type != "str"):
                    sheet.mark_uncalculated(row_number, column)
                    continue
                if self._is_recalculated_on_load and not style.font.is_struck:
                    formula_results[row_number, column] = value
            if value:
                text = self._format_value(value, cell_type, style)
            elif (inline_string := cell.find(inline_string_tag)) is not None:
                text = render_rich_text(parse_rich_text(inline_string), style.font)
                text = text and style.number_format.format_text(text)
            else:
                continue
            sheet.set_cell(row_number, column, text, style.font.is_bold)

    def _format_value(self, value: str, cell_type: str, style: CellStyle) -> str | None:
        match cell_type:
            case "n":
                return render_text(_format_number(value, style), style.font)
            case "s":
                text = render_rich_text(self._shared_strings[int(value)], style.font)
            case "b":
                return render_text("TRUE" if value in _TRUE_VALUES else "FALSE", style.font)
            case "d":
                return render_text(self._format_iso_date(value, style), style.font)
            case _:
                text = render_text(unescape_text(value), style.font)
        return text and style.number_format.format_text(text)

    def _format_iso_date(self, value: str, style: CellStyle) -> str:
        try:
            timestamp = datetime.fromisoformat(value).replace(tzinfo=None)
        except ValueError:  # a time or a duration
            return value
        epoch = datetime(1904, 1, 1) if self._is_1904_system else datetime(1899, 12, 30)
        if timestamp < epoch or not style.number_format.is_date:
            return value
        return style.number_format.format_number((timestamp - epoch) / timedelta(days=1))


def _format_number(value: str, style: CellStyle) -> str:
    try:
        return style.number_format.format_number(float(value))
    except ValueError:  # some producers omit the type of a text cell
        return value


def _has_flag(element: Element | None, name: str) -> bool:
    return element is not None and element.get(name) in _TRUE_VALUES


def _is_hidden(element: Element) -> bool:
    """Return whether the row or column `element` is hidden, other than in a collapsed outline group."""
    return _has_flag(element, "hidden") and element.get("outlineLevel", "0") == "0"


@lru_cache(maxsize=MAX_COLUMN_COUNT)
def _parse_column(letters: str) -> int:
    """Return the 0-based index of the column `letters`, such as 27 for "AB"."""
    number = 0
    for letter in letters[:4].upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    if not 0 < number <= MAX_COLUMN_COUNT:
        raise ValueError(f"The column {letters!r} is out of range.")
    return number - 1


def _parse_range(reference: str) -> CellRange:
    """Return the range `reference`, such as "A1:C2", or an empty range if it is invalid."""
    match = _RANGE_PATTERN.fullmatch(reference.replace("$", ""))
    if not match:
        return CellRange(range(0), range(0))
    rows = range(int(match[2]), min(int(match[4] or match[2]), MAX_ROW_COUNT) + 1)
    return CellRange(rows, range(_parse_column(match[1]), _parse_column(match[3] or match[1]) + 1))


def _reveal_filtered_rows(auto_filter: Element, sheet: Sheet) -> None:
    if len(auto_filter):
        rows = _parse_range(auto_filter.get("ref", "")).rows
        sheet.hidden_rows = {number for number in sheet.hidden_rows if number not in rows}


def _apply_table_definition(table: Element, sheet: Sheet) -> None:
    """Mark the header of the Excel table `table` as bold, which is how the table styles display it."""
    rows, columns = _parse_range(table.get("ref", ""))
    if table.get("headerRowCount") != "0" and (header := sheet.rows.get(rows.start)):
        header.bold_mask |= (1 << columns.stop) - (1 << columns.start)
    for auto_filter in table.iterfind("autoFilter"):
        _reveal_filtered_rows(auto_filter, sheet)


def _parse_comments(part: Part, sheet: Sheet) -> None:
    threads: dict[str, list[str]] = {}
    for comment in part.read_related_xml("threadedComment").iterfind("threadedComment"):
        threads.setdefault(comment.get("ref", ""), []).append(comment.findtext("text", ""))
    # For older versions of Excel, each thread also has a plain comment with a compatibility notice.
    for comment in part.read_related_xml("comments").iterfind("commentList/comment"):
        if (text := comment.find("text")) is not None:
            threads.setdefault(comment.get("ref", ""), [render_rich_text(parse_rich_text(text), Font()) or ""])
    for reference, texts in threads.items():
        rows, columns = _parse_range(reference)
        sheet.comments[rows.start, columns.start] = " / ".join(texts)


def _parse_drawing(part: Part, sheet: Sheet) -> None:
    drawing = part.read_related_xml("drawing")
    for text_body in drawing.iter("txBody"):
        sheet.text_boxes += map(extract_drawing_text, text_body.iterfind("p"))
    sheet.has_graphics = any(element.tag in ("pic", "graphicFrame") for element in drawing.iter())
