import textwrap

import pytest
from support.document_factories import PdfAnnotation, PdfOperators, PdfText, list_block_texts, make_pdf

from scholiast.documents.registry import read_document

ARTICLES = [
    "The bridge was closed in March after an inspection found rot in two beams. It will reopen in the autumn.",
    "The choir is looking for tenors and basses for its winter concert. No audition is needed to join it.",
    "The library has moved to the old granary beside the mill and opens daily. Its books are free to borrow.",
]


def read_page_texts(elements, **options):
    return list_block_texts(read_document(make_pdf([elements], **options), ".pdf"))


def make_unruled_table(rows):
    return [
        PdfText(text, 72 + 80 * column, 700 - 14 * row)
        for row, texts in enumerate(rows)
        for column, text in enumerate(texts)
        if text
    ]


def format_table(rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


@pytest.mark.parametrize("column_count", [2, 3])
@pytest.mark.parametrize("baseline_offset", [0, 4])
@pytest.mark.parametrize("is_stored_by_row", [True, False])
def test_prose_is_read_column_by_column(column_count, baseline_offset, is_stored_by_row):
    lines = [
        PdfText(line, 50 + 180 * column, 700 - 12 * row - baseline_offset * column)
        for column, article in enumerate(ARTICLES[:column_count])
        for row, line in enumerate(textwrap.wrap(article, 32))
    ]
    if is_stored_by_row:
        lines.sort(key=lambda line: -line.y)
    assert read_page_texts(lines) == ARTICLES[:column_count]


@pytest.mark.parametrize(
    "rows",
    [
        [["Part", "Stock", "Price"], ["Seal", "", "4"], ["Valve", "12", ""], ["", "7", "9"]],
        [["", "Summer", "Winter"], ["Heron", "70", ""], ["Badger", "", "61"]],
        [["Part", "Stock", "Price"], ["Seal", "1", "4"], ["Pump", "", ""], ["Valve", "2", "5"]],
    ],
)
def test_empty_cell_of_an_unruled_table_does_not_shift_values(rows):
    assert read_page_texts(make_unruled_table(rows)) == [format_table(rows)]


def test_table_stored_column_by_column_is_read_by_row():
    rows = [["Part", "Stock"], ["Seal", "4"], ["Valve", "12"]]
    assert read_page_texts(sorted(make_unruled_table(rows), key=lambda text: text.x)) == [format_table(rows)]


@pytest.mark.parametrize("indent", [0, 35], ids=["left-aligned", "centered"])
def test_unruled_group_headers_are_merged_with_their_columns(indent):
    groups = [PdfText("Summer", 152 + indent, 714), PdfText("Winter", 312 + indent, 714)]
    rows = [["Route", "Adult", "Child", "Adult", "Child"], ["North", "12", "6", "10", "5"]]
    header = ["Route", "Summer / Adult", "Summer / Child", "Winter / Adult", "Winter / Child"]
    assert read_page_texts(groups + make_unruled_table(rows)) == [format_table([header, rows[1]])]


@pytest.mark.parametrize(
    ("matrix", "rotation"),
    [("0 1 -1 0 750 0", 90), ("0 1 -1 0 750 0", 0), ("-1 0 0 -1 612 792", 180), ("1 0 0 1 0 0", 270)],
)
def test_table_on_a_rotated_page_keeps_its_columns(matrix, rotation):
    rows = [["Part", "Stock", "Price"], ["Seal", "", "4"]]
    elements = [PdfOperators(f"{matrix} cm"), *make_unruled_table(rows)]
    assert read_page_texts(elements, rotation=rotation) == [format_table(rows)]


def test_annotation_on_a_rotated_page_strikes_the_same_text():
    strike = PdfAnnotation((41, 115, 52, 129.5), "/Subtype /StrikeOut")
    elements = [PdfOperators("0 1 -1 0 750 0 cm"), PdfText("Dogs are not allowed."), strike]
    assert read_page_texts(elements, rotation=90) == ["Dogs are allowed."]
