"""Resolve the cell styles and the rich text of an XLSX workbook."""

import re
from typing import NamedTuple
from xml.etree.ElementTree import Element

from scholiast.documents.inline_formatting import ScriptPosition
from scholiast.documents.number_formats.codes import BUILTIN_FORMAT_CODES, NumberFormat, parse_number_format
from scholiast.documents.office.package import get_value, is_enabled
from scholiast.documents.spreadsheets.model import Font, render_runs, render_text
from scholiast.documents.symbol_fonts import is_symbol_font
from scholiast.documents.zip_container import strip_namespaces

_ESCAPE_PATTERN = re.compile("_x([0-9A-Fa-f]{4})_")
_POSITIONS: dict[str, ScriptPosition] = {"superscript": "superscript", "subscript": "subscript"}

# Plain text, or runs. A run without a font has the cell's.
type RichText = str | list[tuple[str, Font | None]]


class CellStyle(NamedTuple):
    """The parts of a cell's style that determine its displayed text."""

    font: Font
    number_format: NumberFormat


def parse_cell_styles(style_sheet: Element, is_1904_system: bool) -> dict[str, CellStyle]:
    """Return the styles in `style_sheet` by the value of a cell's `s` attribute. The key "0" is always present."""
    codes = {str(format_id): code for format_id, code in BUILTIN_FORMAT_CODES.items()}
    for element in style_sheet.iterfind("numFmts/numFmt"):
        codes[element.get("numFmtId", "")] = element.get("formatCode", "")
    # `AlternateContent` may replace a font, and occupies its index.
    fonts = {
        str(index): parse_font(next(element.iter("font"), element))
        for index, element in enumerate(style_sheet.iterfind("fonts/*"))
    }
    styles = {"0": CellStyle(Font(), parse_number_format("General"))}
    for index, element in enumerate(style_sheet.iterfind("cellXfs/*")):
        definition = next(element.iter("xf"), element)
        number_format = parse_number_format(codes.get(definition.get("numFmtId", ""), "General"), is_1904_system)
        styles[str(index)] = CellStyle(fonts.get(definition.get("fontId", "0"), Font()), number_format)
    return styles


def list_text_changing_rule_ids(style_sheet: Element) -> set[str]:
    """Return the `dxfId` of each conditional format that strikes text out or changes its number format."""
    return {
        str(index)
        for index, element in enumerate(style_sheet.iterfind("dxfs/dxf"))
        if is_enabled(element.find("font/strike")) or element.find("numFmt") is not None
    }


def parse_font(element: Element) -> Font:
    """Return the font that the `font` or `rPr` element `element` defines."""
    name = get_value(element, "name") or get_value(element, "rFont")
    return Font(
        is_bold=is_enabled(element.find("b")),
        is_struck=is_enabled(element.find("strike")),
        position=_POSITIONS.get(get_value(element, "vertAlign"), "baseline"),
        symbol_font_name=name if is_symbol_font(name) else "",
    )


def parse_rich_text(element: Element) -> RichText:
    """Return the content of the string item `element`, without its phonetic guides."""
    if len(element) == 1 and element[0].tag.endswith("}t"):
        return unescape_text(element[0].text or "")
    strip_namespaces(element)
    runs: list[tuple[str, Font | None]] = [(unescape_text(element.findtext("t", "")), None)]
    for run in element.iterfind("r"):
        properties = run.find("rPr")
        runs.append((unescape_text(run.findtext("t", "")), None if properties is None else parse_font(properties)))
    return runs


def render_rich_text(text: RichText, cell_font: Font) -> str | None:
    """Return the displayed `text` of a cell with `cell_font`, or None if all of it is struck out."""
    if isinstance(text, str):
        return render_text(text, cell_font)
    return render_runs((run_text, font or cell_font) for run_text, font in text)


def unescape_text(text: str) -> str:
    """Return `text` with each escape such as "_x000D_" replaced by its character."""
    return _ESCAPE_PATTERN.sub(lambda match: chr(int(match[1], 16)), text) if "_x" in text else text
