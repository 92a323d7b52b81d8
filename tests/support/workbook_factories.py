"""Build minimal XLSX, XLS and ODS workbooks."""

import struct
from collections.abc import Mapping, Sequence
from xml.sax.saxutils import escape, quoteattr

from support.document_factories import make_zip

_MAIN_NAMESPACE = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
_RELATIONSHIP_NAMESPACE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_ODF_NAMESPACES = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text", "style")
)

# The style indexes in `make_xlsx`. Each of its `format_codes` has the next index.
BOLD_STYLE = 1
STRUCK_STYLE = 2
FIRST_FORMAT_STYLE = 3


def make_xlsx_row(number: int, values: Sequence[str | float | None], style: int = 0, attributes: str = "") -> str:
    """Return a row from column A. A string in `values` that starts with "<c" is a complete cell."""
    cells = []
    for value in values:
        if value is None:
            cells.append("<c/>")
        elif not isinstance(value, str):
            cells.append(f'<c s="{style}"><v>{value}</v></c>')
        elif value.startswith("<c"):
            cells.append(value)
        else:
            cells.append(f'<c s="{style}" t="inlineStr"><is><t>{escape(value)}</t></is></c>')
    return f'<row r="{number}" {attributes}>{"".join(cells)}</row>'


def make_relationships(targets_by_type: Mapping[str, str]) -> str:
    relationships = "".join(
        f'<Relationship Id="{kind}" Type="{_RELATIONSHIP_NAMESPACE}/{kind}" Target="{target}"/>'
        for kind, target in targets_by_type.items()
    )
    return f"<Relationships>{relationships}</Relationships>"


def make_xlsx(
    rows: Sequence[str],
    *,
    prefix: str = "",
    suffix: str = "",
    format_codes: Sequence[str] = (),
    workbook_properties: str = "",
    members: Mapping[str, str] | None = None,
) -> bytes:
    """Return a workbook with `rows` in the sheet "Tools", between the elements `prefix` and `suffix`."""
    codes = dict(enumerate(format_codes, start=164))
    formats = "".join(f'<numFmt numFmtId="{key}" formatCode={quoteattr(code)}/>' for key, code in codes.items())
    format_styles = "".join(f'<xf numFmtId="{key}"/>' for key in codes)
    return make_zip(
        {
            "xl/workbook.xml": f'<workbook {_MAIN_NAMESPACE} xmlns:r="{_RELATIONSHIP_NAMESPACE}">{workbook_properties}'
            '<sheets><sheet name="Tools" r:id="worksheet"/></sheets></workbook>',
            "xl/_rels/workbook.xml.rels": make_relationships({"worksheet": "/xl/sheet.xml"}),
            "xl/styles.xml": f"<styleSheet {_MAIN_NAMESPACE}><numFmts>{formats}</numFmts>"
            '<fonts><font><strike val="0"/></font><font><b/></font><font><strike/></font></fonts>'
            f'<cellXfs><xf/><xf fontId="1"/><xf fontId="2"/>{format_styles}</cellXfs></styleSheet>',
            "xl/sheet.xml": f"<worksheet {_MAIN_NAMESPACE}>{prefix}<sheetData>{''.join(rows)}</sheetData>{suffix}"
            "</worksheet>",
            **(members or {}),
        }
    )


def make_ods_row(values: Sequence[str], attributes: str = "") -> str:
    """Return a row. A string in `values` that starts with "<table:" is a complete cell."""
    cells = (
        value if value.startswith("<table:") else f"<table:table-cell><text:p>{value}</text:p></table:table-cell>"
        for value in values
    )
    return f"<table:table-row {attributes}>{''.join(cells)}</table:table-row>"


def make_ods(rows: Sequence[str], styles: str = "") -> bytes:
    """Return a spreadsheet with `rows` in the sheet "Tools", whose style is "sheet"."""
    content = (
        f"<office:document-content {_ODF_NAMESPACES}><office:automatic-styles>{styles}</office:automatic-styles>"
        '<office:body><office:spreadsheet><table:table table:name="Tools" table:style-name="sheet">'
        f"{''.join(rows)}</table:table></office:spreadsheet></office:body></office:document-content>"
    )
    return make_zip({"content.xml": content})


def make_xls(rows: Sequence[Sequence[tuple[str | float, int]]], format_code: str, is_encrypted: bool = False) -> bytes:
    """Return a BIFF8 stream with the sheet "Tools". Each cell is a value and a style index, as in `make_xlsx`."""
    workbook = _make_record(0x0809, struct.pack("<HH12x", 0x0600, 0x0005))
    if is_encrypted:
        workbook += _make_record(0x002F, bytes(6))
    for options, weight in ((0, 400), (0, 700), (0x0008, 400)):
        font = struct.pack("<5H4xBB", 200, options, 0x7FFF, weight, 0, 5, 0) + b"Arial"
        workbook += _make_record(0x0031, font)
    workbook += _make_record(0x041E, struct.pack("<H", 164) + _encode_string(format_code))
    for font_index, format_id in ((0, 0), (1, 0), (2, 0), (0, 164)):
        workbook += _make_record(0x00E0, struct.pack("<HH16x", font_index, format_id))
    end_record = _make_record(0x000A, b"")
    sheet_entry = struct.pack("<4B", 0, 0, 5, 0) + b"Tools"
    sheet_offset = len(workbook) + 8 + len(sheet_entry) + len(end_record)
    workbook += _make_record(0x0085, struct.pack("<I", sheet_offset) + sheet_entry) + end_record
    workbook += _make_record(0x0809, struct.pack("<HH12x", 0x0600, 0x0010))
    for row_index, row in enumerate(rows):
        for column, (value, style) in enumerate(row):
            position = struct.pack("<3H", row_index, column, style)
            if isinstance(value, str):
                workbook += _make_record(0x0204, position + _encode_string(value))
            else:
                workbook += _make_record(0x0203, position + struct.pack("<d", value))
    return workbook + end_record


def _make_record(record_type: int, payload: bytes) -> bytes:
    return struct.pack("<HH", record_type, len(payload)) + payload


def _encode_string(text: str) -> bytes:
    return struct.pack("<HB", len(text), 1) + text.encode("utf-16-le")
