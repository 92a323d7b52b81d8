from contextlib import suppress

import pytest
from hypothesis import given, settings, strategies as st
from support.document_factories import list_block_sections, list_block_texts, make_zip
from support.workbook_factories import (
    BOLD_STYLE,
    FIRST_FORMAT_STYLE,
    STRUCK_STYLE,
    make_ods,
    make_ods_row,
    make_relationships,
    make_xls,
    make_xlsx,
    make_xlsx_row,
)

from scholiast.core.errors import ScholiastError
from scholiast.documents.registry import read_document

XLSX_HEADER = make_xlsx_row(1, ["Tool", "Rate", "Deposit"], BOLD_STYLE)
ODS_HEADER = make_ods_row(["Tool", "Rate", "Deposit"])
XLS_ROWS = [
    [("Tool", BOLD_STYLE), ("Rate", BOLD_STYLE), ("Deposit", BOLD_STYLE)],
    [("Saw", 0), (0.075, FIRST_FORMAT_STYLE), (60.0, STRUCK_STYLE)],
    [("Drill", 0), (0.1, FIRST_FORMAT_STYLE), (25.0, 0)],
]


def list_records(document):
    return [document.text[block.start : block.end] for block in document.blocks if block.kind == "record"]


def read_xlsx(*rows, **options):
    return read_document(make_xlsx(rows, **options), ".xlsx")


def read_ods(*rows, styles=""):
    return read_document(make_ods(rows, styles), ".ods")


def test_record_has_its_sheet_as_heading_and_its_row_as_locator():
    document = read_xlsx(XLSX_HEADER, make_xlsx_row(2, ["Saw", 9, 25]), make_xlsx_row(7, ["Drill", 12, 40]))
    assert list_block_sections(document)[-1] == ("Tools", "Tool: Drill | Rate: 12 | Deposit: 40")
    assert document.blocks[-1].locator == "row 7"


@pytest.mark.parametrize(("flag", "expected"), [("0", "2026-03-01"), ("1", "2030-03-02")])
def test_date_uses_the_date_system_of_the_workbook(flag, expected):
    row = make_xlsx_row(1, [46082], FIRST_FORMAT_STYLE)
    document = read_xlsx(row, format_codes=["yyyy-mm-dd"], workbook_properties=f'<workbookPr date1904="{flag}"/>')
    assert list_block_texts(document)[-1] == expected


def test_cached_results_are_read_and_missing_ones_are_reported():
    document = read_xlsx(
        XLSX_HEADER,
        make_xlsx_row(2, ["Saw", "<c><f>1+8</f><v>9</v></c>", '<c t="e"><f>1/0</f><v>#DIV/0!</v></c>']),
        make_xlsx_row(3, ["Drill", "<c><f>B2*2</f><v/></c>", '<c t="b"><v>0</v></c>']),
    )
    assert list_records(document) == [
        "Tool: Saw | Rate: 9 | Deposit: #DIV/0!",
        "Tool: Drill | Rate: [not calculated] | Deposit: FALSE",
    ]
    assert 'Sheet "Tools": Formulas without a cached result were not read: B3.' in document.warnings[0]


def test_placeholder_zero_is_not_quoted_as_a_formula_result():
    row = make_xlsx_row(2, ["Saw", 9, "<c><f>B2*3</f><v>0</v></c>"])
    document = read_xlsx(XLSX_HEADER, row, workbook_properties='<calcPr fullCalcOnLoad="1"/>')
    assert list_records(document) == ["Tool: Saw | Rate: 9 | Deposit: [not calculated]"]


def test_merged_cells_apply_to_every_row_and_column_that_they_cover():
    ranges = "".join(f'<mergeCell ref="{reference}"/>' for reference in ("A1:A2", "B1:C1", "A3:A4", "B4:C4"))
    document = read_xlsx(
        make_xlsx_row(1, ["Depot", "Rate"]),
        make_xlsx_row(2, [None, "Weekday", "Weekend"]),
        make_xlsx_row(3, ["North", 9, 12]),
        make_xlsx_row(4, ["covered", 15]),
        suffix=f"<mergeCells>{ranges}</mergeCells>",
    )
    assert list_records(document) == [
        "Depot: North | Rate / Weekday: 9 | Rate / Weekend: 12",
        "Depot: North | Rate / Weekday: 15 | Rate / Weekend: 15",
    ]


def test_highlighted_row_does_not_name_the_columns_below_it():
    document = read_xlsx(
        XLSX_HEADER,
        make_xlsx_row(2, ["Saw", "low", "none"]),
        make_xlsx_row(3, ["Drill", "high", "cash"], BOLD_STYLE),
        make_xlsx_row(4, ["Plane", "medium", "card"]),
    )
    assert list_records(document)[-1] == "Plane | medium | card"


def test_struck_out_text_is_omitted_and_a_superscript_is_kept():
    runs = (
        "<r><rPr><strike/></rPr><t>not </t></r><r><t>10</t></r>"
        '<r><rPr><vertAlign val="superscript"/></rPr><t>4</t></r><rPh><t>phonetic</t></rPh>'
    )
    document = read_xlsx(
        XLSX_HEADER,
        make_xlsx_row(2, ["Saw", 9, 25], STRUCK_STYLE),
        make_xlsx_row(3, ["Drill", '<c t="s"><v>0</v></c>', 40]),
        members={"xl/sharedStrings.xml": f"<sst><si>{runs}</si></sst>"},
    )
    assert list_records(document) == ["Tool: Drill | Rate: 10⁴ | Deposit: 40"]
    assert document.warnings == ('Sheet "Tools": Struck-out cells were not read: A2, B2, C2.',)


def test_hidden_rows_and_columns_are_reported_and_filtered_rows_are_read():
    document = read_xlsx(
        XLSX_HEADER,
        make_xlsx_row(2, ["Saw", 9, 25], attributes='hidden="1"'),
        make_xlsx_row(3, ["Drill", 12, 40], attributes='hidden="1"'),
        prefix='<cols><col min="2" max="2" hidden="1"/></cols>',
        suffix='<autoFilter ref="A1:C2"><filterColumn colId="0"/></autoFilter>',
    )
    assert list_records(document) == ["Tool: Saw | Deposit: 25"]
    assert document.warnings == (
        'Sheet "Tools": Hidden rows were not read: 3.',
        'Sheet "Tools": Hidden columns were not read: B.',
    )


def test_comment_is_separate_from_the_value_and_names_its_cell():
    comment = '<comment ref="C2"><text><t>Cash only</t></text></comment>'
    members = {
        "xl/_rels/sheet.xml.rels": make_relationships({"comments": "comments.xml"}),
        "xl/comments.xml": f"<comments><commentList>{comment}</commentList></comments>",
    }
    document = read_xlsx(XLSX_HEADER, make_xlsx_row(2, ["Saw", 9, 25]), members=members)
    assert list_block_texts(document)[-2:] == [
        "Tool: Saw | Rate: 9 | Deposit: 25",
        "Comment on C2 (Saw, Deposit): Cash only",
    ]


def test_xls_applies_number_formats_and_strikeout():
    document = read_document(make_xls(XLS_ROWS, "0.0%"), ".xls")
    assert list_records(document) == ["Tool: Saw | Rate: 7.5%", "Tool: Drill | Rate: 10.0% | Deposit: 25"]


def test_ods_expands_repeats_and_applies_inherited_styles():
    styles = (
        '<style:style style:name="struck" style:family="table-cell">'
        '<style:text-properties style:text-line-through-style="solid"/></style:style>'
        '<style:style style:name="old" style:family="table-cell" style:parent-style-name="struck"/>'
    )
    document = read_ods(
        ODS_HEADER,
        make_ods_row(
            ["Saw", '<table:table-cell table:number-columns-repeated="2"><text:p>9 €</text:p></table:table-cell>']
        ),
        make_ods_row(["Drill", "12 €", "40 €"], 'table:default-cell-style-name="old"'),
        make_ods_row(["Plane", "5 €", "15 €"], 'table:visibility="collapse"'),
        make_ods_row(
            ['<table:table-cell table:number-columns-repeated="16384"/>'], 'table:number-rows-repeated="1048000"'
        ),
        styles=styles,
    )
    assert list_records(document) == ["Tool: Saw | Rate: 9 € | Deposit: 9 €"]


def test_hidden_sheet_is_reported():
    styles = '<style:style style:name="sheet"><style:table-properties table:display="false"/></style:style>'
    document = read_ods(ODS_HEADER, styles=styles)
    assert (document.text, document.warnings) == ("", ('Hidden sheets were not read: "Tools".',))


def test_repeat_bomb_is_rejected():
    cell = '<table:table-cell table:number-columns-repeated="9"><text:p>x</text:p></table:table-cell>'
    with pytest.raises(ScholiastError, match="Repeated rows"):
        read_ods(make_ods_row([cell], 'table:number-rows-repeated="1000000"'))


def test_zip_bomb_is_rejected():
    with pytest.raises(ScholiastError, match="unpacks to more than"):
        read_document(make_zip({"content.xml": "<a>" + " " * 20_000_000}), ".ods")


def test_encrypted_xls_is_rejected():
    with pytest.raises(ScholiastError, match="encrypted"):
        read_document(make_xls(XLS_ROWS, "0", is_encrypted=True), ".xls")


@pytest.mark.parametrize(
    ("suffix", "sample"),
    [(".xlsx", make_xlsx([XLSX_HEADER])), (".ods", make_ods([ODS_HEADER])), (".xls", make_xls(XLS_ROWS, "0%"))],
    ids=["xlsx", "ods", "xls"],
)
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_corrupt_workbook_is_parsed_or_rejected(suffix, sample, choices):
    offset = choices.draw(st.integers(1, len(sample) - 1))
    for data in (sample[:offset], sample[:offset] + b"\xff" + sample[offset + 1 :]):
        with suppress(ScholiastError):
            read_document(data, suffix)


def test_two_text_columns_have_a_header_only_if_it_is_marked():
    body = [make_xlsx_row(2, ["Caterer", "Olive Tree"]), make_xlsx_row(3, ["Host", "Ana"])]
    assert list_records(read_xlsx(make_xlsx_row(1, ["Venue", "Town hall"]), *body))[-1] == "Host: Ana"
    document = read_xlsx(make_xlsx_row(1, ["Role", "Name"], BOLD_STYLE), *body)
    assert list_records(document)[-1] == "Role: Host | Name: Ana"
