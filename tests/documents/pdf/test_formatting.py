import pytest
from support.document_factories import PdfAnnotation, PdfOperators, PdfRule, PdfText, make_pdf

from scholiast.documents.registry import read_document

SENTENCE = PdfText("Dogs are not allowed.")
NOT_LEFT, NOT_RIGHT = 115.3, 129.3


def read_page_text(*elements):
    return read_document(make_pdf([elements]), ".pdf").text


def make_line(operators):
    return PdfOperators(f"q BT /Sans 10 Tf 72 700 Td {operators} ET Q")


def make_script(text, rise, size=7):
    return f"/Sans {size} Tf {rise} Ts ({text}) Tj /Sans 10 Tf 0 Ts"


@pytest.mark.parametrize(
    ("operators", "expected"),
    [
        (f"(Up to 10) Tj {make_script('4', 4)} ( cells.) Tj", "Up to 10⁴ cells."),
        (f"(Up to 10) Tj {make_script('4', 4, size=10)} ( cells.) Tj", "Up to 10⁴ cells."),
        (f"(10) Tj {make_script('-3', 4)}", "10⁻³"),
        (f"(Add H) Tj {make_script('2', -2)} (O now.) Tj", "Add H₂O now."),
        (f"(It costs 45) Tj {make_script('a', 4)} (.) Tj", "It costs 45^(a)."),
        (f"{make_script('2', 4)} ( Tax is extra.) Tj", "² Tax is extra."),
        (f"(On the 21) Tj {make_script('st', 4)} ( day.) Tj", "On the 21st day."),
        (f"(Size 1) Tj {make_script('2', 0)} ( fits.) Tj", "Size 12 fits."),
        ("(Store at ) Tj /Symbol 10 Tf (-) Tj /Sans 10 Tf (20 C.) Tj", "Store at −20 C."),
        ("(Add 5 ) Tj /Symbol 10 Tf (m) Tj /Sans 10 Tf (g.) Tj", "Add 5 µg."),
        ("(Store at \\25520 C.) Tj", "Store at -20 C."),
    ],
)
def test_scripts_and_symbols_keep_their_meaning(operators, expected):
    assert read_page_text(make_line(operators)).replace("μ", "µ") == expected


def test_stacked_fraction_is_not_read_as_one_number():
    elements = [PdfText("Add about"), PdfText("1", 121, 706), PdfText("4", 121, 693), PdfText("of the lime.", 131)]
    assert read_page_text(*elements, PdfRule(120, 703, 128, 703.5, "fill")) == "Add about 1/4 of the lime."


@pytest.mark.parametrize(
    "strike",
    [
        PdfRule(NOT_LEFT, 703, NOT_RIGHT, 703),
        PdfRule(NOT_LEFT, 702.5, NOT_RIGHT, 703, "fill"),
        PdfAnnotation((NOT_LEFT, 698, NOT_RIGHT, 709), "/Subtype /StrikeOut"),
        PdfAnnotation(
            (0, 690, 600, 720),
            f"/Subtype /StrikeOut /QuadPoints [{NOT_LEFT} 709 {NOT_RIGHT} 709 {NOT_LEFT} 698 {NOT_RIGHT} 698]",
        ),
    ],
    ids=["line", "bar", "annotation", "quadrilateral"],
)
def test_struck_text_is_omitted(strike):
    assert read_page_text(SENTENCE, strike) == "Dogs are allowed."


@pytest.mark.parametrize(
    "decoration",
    [
        PdfRule(NOT_LEFT, 698.5, NOT_RIGHT, 698.5),
        PdfRule(NOT_LEFT, 709, NOT_RIGHT, 709),
        PdfRule(20, 703, 590, 703),
        PdfRule(65, 600, 400, 703, "outline"),
        PdfAnnotation((NOT_LEFT, 698, NOT_RIGHT, 709), "/Subtype /Highlight"),
        PdfAnnotation((NOT_LEFT, 698, NOT_RIGHT, 709), "/Subtype /StrikeOut /F 2"),
    ],
    ids=["underline", "overline", "grid line", "legend", "highlight", "hidden annotation"],
)
def test_other_decoration_does_not_strike_text(decoration):
    assert read_page_text(SENTENCE, decoration) == SENTENCE.text


def test_line_to_the_margin_strikes_the_whole_text_line():
    assert read_page_text(SENTENCE, PdfRule(70, 703, 540, 703), PdfText("Cats are.", y=680)) == "Cats are."


def test_wingdings_boxes_are_checkboxes():
    elements = [PdfText("þ", font="Wingdings"), PdfText("Oil", 90)]
    elements += [PdfText("o", y=688, font="Wingdings"), PdfText("Tyres", 90, 688)]
    assert read_page_text(*elements) == "[x] Oil\n\n[ ] Tyres"


@pytest.mark.parametrize("mark", [PdfOperators("74 704 m 76 701 l 81 708 l S"), PdfText("X", 74, 701, size=9)])
def test_drawn_boxes_are_checkboxes(mark):
    boxes = [PdfRule(72, y, 82, y + 10, "outline") for y in (699, 685)]
    assert read_page_text(PdfText("Oil", 88), PdfText("Tyres", 88, 686), *boxes, mark) == "[x] Oil\n\n[ ] Tyres"


def test_filled_square_is_not_a_checkbox():
    assert read_page_text(PdfRule(72, 699, 82, 709, "fill"), PdfText("Sales", 88)) == "Sales"
