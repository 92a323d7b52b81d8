from concurrent.futures import ThreadPoolExecutor

import pytest
from support.document_factories import PdfText, list_block_contents, list_block_sections, list_block_texts, make_pdf

from scholiast.core.errors import ScholiastError
from scholiast.documents.registry import read_document

FULL_WIDTH_LINE = "The pump moves water from the lower tank to the upper one, and it needs regular"


def read_pdf_pages(pages, **options):
    return read_document(make_pdf(pages, **options), ".pdf")


def test_wrapped_lines_are_joined_and_each_block_has_its_page_number():
    document = read_pdf_pages(
        [f"{FULL_WIDTH_LINE} main-\ntenance in spring.\n\nA second paragraph.", "", "Last page."], title="Pumps"
    )
    assert list_block_texts(document) == [
        f"{FULL_WIDTH_LINE} maintenance in spring.",
        "A second paragraph.",
        "Last page.",
    ]
    assert [block.page for block in document.blocks] == [1, 1, 3]
    assert document.title == "Pumps"


def test_line_end_hyphen_is_kept_if_the_word_is_hyphenated_elsewhere():
    assert (
        list_block_texts(read_pdf_pages([f"{FULL_WIDTH_LINE} read-\nonly checks, all read-only."]))[0].count(
            "read-only"
        )
        == 2
    )


def test_outline_entries_become_headings_at_their_positions():
    page = [
        PdfText("Before.", y=700),
        PdfText("1.2 Seals", y=660),
        PdfText("Of seals.", y=640),
        PdfText("Of oil.", y=500),
    ]
    document = read_pdf_pages([page], outline=[("Seals", 1, 675), ("Oil", 1, 520)])
    assert list_block_sections(document) == [("", "Before."), ("1.2 Seals", "Of seals."), ("Oil", "Of oil.")]


def test_large_lines_are_headings_if_there_is_no_outline():
    page = [PdfText("Pumps", size=20), PdfText("Seals", y=660, size=14), PdfText(FULL_WIDTH_LINE, y=640)]
    document = read_pdf_pages([page], title="Microsoft Word - draft.doc")
    assert list_block_sections(document) == [("Pumps > Seals", FULL_WIDTH_LINE)]
    assert document.title == "Pumps"


def test_list_items_code_and_tables_are_classified():
    rows = [("part", "bar"), ("seal", "5"), ("valve", "7")]
    page = [
        PdfText("• one", y=700),
        PdfText("• two", y=688),
        PdfText("if x:", y=660, monospace=True),
        PdfText("stop()", x=96, y=648, monospace=True),
        *(PdfText(cell, 72 + 100 * x, 600 - 14 * y) for y, row in enumerate(rows) for x, cell in enumerate(row)),
        PdfText("at most", x=172, y=560),
        PdfText(FULL_WIDTH_LINE, y=530),
    ]
    assert list_block_contents(read_pdf_pages([page])) == [
        ("item", "- one"),
        ("item", "- two"),
        ("code", "```\nif x:\n    stop()\n```"),
        ("table", "| part | bar |\n| seal | 5 |\n| valve | 7 at most |"),
        ("paragraph", FULL_WIDTH_LINE),
    ]


@pytest.mark.parametrize("page_count", [3, 8])
def test_running_headers_and_page_numbers_are_removed(page_count):
    body_lines = [f"Pump {number} runs at {number} bar." for number in range(1, page_count + 1)]
    pages = [
        [PdfText("Pump Manual", y=760), PdfText(body_line), PdfText(str(number), y=40)]
        for number, body_line in enumerate(body_lines, 1)
    ]
    assert list_block_texts(read_pdf_pages(pages)) == body_lines


@pytest.mark.parametrize("page_count", [2, 3, 20])
def test_only_line_of_a_page_is_not_a_running_header(page_count):
    body_lines = [f"This is page {number}" for number in range(1, page_count + 1)]
    assert list_block_texts(read_pdf_pages([[PdfText(body_line, y=750)] for body_line in body_lines])) == body_lines


def test_toc_entries_with_dot_leaders_are_removed():
    assert list_block_texts(read_pdf_pages(["Seals . . . . . . . . 2\nOil ............ 3", "Body."])) == ["Body."]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (make_pdf(["x"], encrypted=True), "encrypted"),
        (b"%PDF-1.4 x", "corrupt"),
    ],
    ids=["encrypted", "corrupt"],
)
def test_unreadable_pdf_is_rejected_with_the_cause(data, cause):
    with pytest.raises(ScholiastError, match=cause):
        read_document(data, ".pdf")


def test_concurrent_reads_give_identical_documents():
    data = make_pdf([FULL_WIDTH_LINE] * 3)
    with ThreadPoolExecutor(4) as executor:
        assert len(set(executor.map(read_document, [data] * 40, [".pdf"] * 40))) == 1
