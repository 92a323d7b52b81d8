from itertools import pairwise

import pytest
from support.document_factories import (
    PdfRule,
    PdfText,
    list_block_contents,
    list_block_sections,
    list_block_texts,
    make_pdf,
)

from scholiast.documents.registry import read_document

COLUMN_EDGES = (70, 130, 190, 400)
ROW_HEIGHT = 30
LINE_HEIGHT = 12
PARTS_ROWS = [
    ["part", "check", "what to do"],
    ["shaft\nseal", "every\nspring", "replace it with one of the same size as soon as\nit drips"],
    ["valve", "", "open it"],
]
PARTS_TEXT = (
    "| part | check | what to do |\n"
    "| shaft seal | every spring | replace it with one of the same size as soon as it drips |\n"
    "| valve |  | open it |"
)
SMALL_ROWS = [["a", "b", "c"], ["1", "2", "3"]]
SMALL_TEXT = "| a | b | c |\n| 1 | 2 | 3 |"


def read_pdf_pages(*pages):
    return read_document(make_pdf(pages), ".pdf")


def make_cell_texts(rows, table_top=700):
    """Return the lines of each cell in `rows`, vertically centered in rows of `ROW_HEIGHT`."""
    texts = []
    for row_index, cells in enumerate(rows):
        center_baseline = table_top - ROW_HEIGHT * row_index - 18
        for left, cell in zip(COLUMN_EDGES, cells, strict=False):
            first_baseline = center_baseline + LINE_HEIGHT // 2 * cell.count("\n")
            for line_index, line in enumerate(cell.splitlines()):
                texts.append(PdfText(line, left + 3, first_baseline - LINE_HEIGHT * line_index))
    return texts


def make_rulings(row_count, table_top=700, style="lines"):
    """Return the rulings for `row_count` rows. `style` is "lines", "boxes", "bars" or "frameless"."""
    row_edges = [table_top - ROW_HEIGHT * row_index for row_index in range(row_count + 1)]
    columns = list(pairwise(COLUMN_EDGES))
    rows = list(pairwise(row_edges))
    if style == "boxes":
        return [PdfRule(left, bottom, right, top, "outline") for left, right in columns for top, bottom in rows]
    if style == "bars":
        horizontal = [PdfRule(left, y, right, y + 0.5, "fill") for left, right in columns for y in row_edges]
        vertical = [PdfRule(x, bottom, x + 0.5, top, "fill") for x in COLUMN_EDGES for top, bottom in rows]
    else:
        drawn_edges = slice(1, -1) if style == "frameless" else slice(None)
        horizontal = [PdfRule(COLUMN_EDGES[0], y, COLUMN_EDGES[-1], y) for y in row_edges[drawn_edges]]
        vertical = [PdfRule(x, row_edges[-1], x, table_top) for x in COLUMN_EDGES[drawn_edges]]
    return horizontal + vertical


def make_ruled_table(rows, table_top=700):
    return make_cell_texts(rows, table_top) + make_rulings(len(rows), table_top)


@pytest.mark.parametrize("style", ["lines", "boxes", "bars", "frameless"])
def test_wrapped_cells_of_a_ruled_table_stay_in_their_row(style):
    page = [
        PdfText("Before.", y=720),
        *make_cell_texts(PARTS_ROWS),
        *make_rulings(3, style=style),
        PdfText("After.", y=590),
    ]
    assert list_block_contents(read_pdf_pages(page)) == [
        ("paragraph", "Before."),
        ("table", PARTS_TEXT),
        ("paragraph", "After."),
    ]


def test_text_stored_line_by_line_across_cells_gives_the_same_table():
    assert list_block_texts(
        read_pdf_pages(sorted(make_cell_texts(PARTS_ROWS), key=lambda text: -text.y) + make_rulings(3))
    ) == [PARTS_TEXT]


@pytest.mark.parametrize("long_word", ["centrifugal", "centrifugal-pump"])
def test_word_that_touches_or_crosses_a_ruling_stays_in_its_cell(long_word):
    assert list_block_texts(read_pdf_pages(make_ruled_table([["a", "b", "c"], [long_word, "yes", "3"]]))) == [
        f"| a | b | c |\n| {long_word} | yes | 3 |"
    ]


def test_merged_cell_is_repeated_and_a_title_row_precedes_the_table():
    boxes = [PdfRule(70, 670, 190, 700, "outline"), PdfRule(70, 610, 130, 670, "outline")]
    boxes += [PdfRule(130, y, 190, y + 30, "outline") for y in (610, 640)]
    page = make_cell_texts([["Limits of the pump"], ["seal", "5"], ["", "7"]]) + boxes
    assert list_block_texts(read_pdf_pages(page)) == ["Limits of the pump", "| seal | 5 |\n| seal | 7 |"]


def test_ruled_header_rows_are_merged_into_one():
    boxes = [PdfRule(70, 640, 130, 700, "outline"), PdfRule(130, 670, 400, 700, "outline")]
    boxes += [PdfRule(left, 640, right, 670, "outline") for left, right in pairwise(COLUMN_EDGES[1:])]
    page = make_cell_texts([["Van", "Loaded"], ["", "Front", "Rear"], ["Small", "", "2.9"]]) + boxes
    assert list_block_texts(read_pdf_pages(page + make_rulings(1, table_top=640))) == [
        "| Van | Loaded / Front | Loaded / Rear |\n| Small |  | 2.9 |"
    ]


def test_text_in_a_frame_around_a_table_is_not_a_row():
    frame = [PdfRule(70, 500, 400, 760, "outline"), PdfText("Before.", 75, 730), PdfText("After.", 75, 560)]
    assert list_block_texts(read_pdf_pages([*frame[:2], *make_ruled_table(PARTS_ROWS), frame[2]])) == [
        "Before.",
        PARTS_TEXT,
        "After.",
    ]


def test_columns_without_a_ruling_between_them_are_not_merged():
    rulings = [rule for rule in make_rulings(3) if rule.left != COLUMN_EDGES[2]]
    page = make_cell_texts([["a", "b", "c"], ["1", "2", "3"], ["4", "", "6"]]) + rulings
    assert list_block_texts(read_pdf_pages(page)) == [f"{SMALL_TEXT}\n| 4 |  | 6 |"]


def test_continued_table_repeats_its_header():
    pages = [make_ruled_table(SMALL_ROWS, table_top=140), make_ruled_table([["4", "5", "6"], ["7", "8", "9"]])]
    assert list_block_texts(read_pdf_pages(*pages)) == [SMALL_TEXT, "| a | b | c |\n| 4 | 5 | 6 |\n| 7 | 8 | 9 |"]


def test_unruled_rows_below_a_ruled_header_are_not_merged():
    rows = [["a", "b", "c"], *([f"x{index}", f"y{index}", f"z{index}"] for index in range(4))]
    frame = [PdfRule(70, y, 400, y) for y in (700, 670, 550)] + [PdfRule(x, 550, x, 700) for x in COLUMN_EDGES]
    assert list_block_texts(read_pdf_pages(make_cell_texts(rows) + frame)) == [
        "\n".join(f"| {' | '.join(row)} |" for row in rows)
    ]


def test_rows_in_ruled_groups_are_not_merged():
    page = make_ruled_table([["a", "b", "c"], ["gasket\nbearing", "5\n7", "new\nworn"], ["1", "2", "3"]])
    assert list_block_texts(read_pdf_pages(page)) == [
        "| a | b | c |\n| gasket | 5 | new |\n| bearing | 7 | worn |\n| 1 | 2 | 3 |"
    ]


def test_text_box_or_chart_is_not_a_table():
    page = [PdfText("In a box.", y=750), PdfRule(60, 740, 400, 770, "outline"), *make_ruled_table([["Flow"], [], []])]
    assert list_block_contents(read_pdf_pages(page)) == [("paragraph", "In a box."), ("paragraph", "Flow")]


def test_table_at_the_top_of_every_page_is_not_a_running_header():
    assert (
        list_block_texts(
            read_pdf_pages(*[[*make_ruled_table(SMALL_ROWS, 770), PdfText(f"Pump {name}.", y=400)] for name in "ABCD"])
        ).count(SMALL_TEXT)
        == 4
    )


@pytest.mark.parametrize("is_caption_below", [True, False])
def test_caption_precedes_its_own_table_even_if_another_is_nearer(is_caption_below):
    if is_caption_below:
        page = [
            *make_ruled_table(SMALL_ROWS),
            PdfText("Table 1: Small", y=610),
            *make_ruled_table(PARTS_ROWS, 605),
            PdfText("Table 2. Parts", y=490),
        ]
    else:
        page = [
            PdfText("Table 1: Small", y=720),
            *make_ruled_table(SMALL_ROWS),
            PdfText("Table 2. Parts", y=628),
            *make_ruled_table(PARTS_ROWS, 600),
        ]
    assert list_block_texts(read_pdf_pages(page)) == ["Table 1: Small", SMALL_TEXT, "Table 2. Parts", PARTS_TEXT]


def test_continued_table_does_not_get_the_caption_of_the_next_table():
    page = [*make_ruled_table(SMALL_ROWS), PdfText("Table 2: Parts", y=590), *make_ruled_table(PARTS_ROWS, 580)]
    assert list_block_texts(read_pdf_pages(page)) == [SMALL_TEXT, "Table 2: Parts", PARTS_TEXT]


def test_sentence_that_mentions_a_table_is_not_moved():
    assert list_block_texts(
        read_pdf_pages([*make_ruled_table(SMALL_ROWS), PdfText("Table 1 shows a lot.", y=620)])
    ) == [
        SMALL_TEXT,
        "Table 1 shows a lot.",
    ]


@pytest.mark.parametrize("label", [PdfText("Warning"), PdfText("Warning:"), PdfText("Warning", size=14)])
def test_standalone_label_is_merged_into_the_next_paragraph(label):
    assert list_block_sections(read_pdf_pages([label, PdfText("Close the valve first.", y=686)])) == [
        ("", "Warning: Close the valve first.")
    ]


def test_label_at_the_end_of_a_page_is_merged_into_the_paragraph_on_the_next_page():
    document = read_pdf_pages([PdfText("Before."), PdfText("Tip", y=100)], [PdfText("Oil it.")])
    assert list_block_texts(document) == ["Before.", "Tip: Oil it."]
    assert [block.page for block in document.blocks] == [1, 2]


def test_label_before_a_list_is_not_merged():
    assert list_block_texts(read_pdf_pages([PdfText("Note"), PdfText("• one", y=680)])) == ["Note", "- one"]


def test_right_aligned_numbers_are_under_their_left_aligned_headers():
    header = [PdfText("Item", 72), PdfText("Stock", 162), PdfText("Price", 252)]
    first_row = [PdfText("Nut", 72, 682), PdfText("3", 324, 682)]
    second_row = [PdfText("Bolt", 72, 664), PdfText("14", 228, 664), PdfText("5", 324, 664)]
    assert list_block_texts(read_pdf_pages(header + first_row + second_row)) == [
        "| Item | Stock | Price |\n| Nut |  | 3 |\n| Bolt | 14 | 5 |"
    ]


def test_centered_group_headers_apply_to_a_subheader_without_a_row_label():
    texts = [PdfText("Cable", 72), PdfText("Indoor", 197), PdfText("Buried", 337)]
    texts += [PdfText(label, 165 + 70 * index, 682) for index, label in enumerate(["Amps", "Volts"] * 2)]
    texts += [PdfText("Twin", 72, 664), *(PdfText(f"2{index}", 171 + 70 * index, 664) for index in range(4))]
    [table] = list_block_texts(read_pdf_pages(texts))
    assert table.startswith("| Cable | Indoor / Amps | Indoor / Volts | Buried / Amps | Buried / Volts |")
