import pytest
from support.document_factories import PdfAnnotation, PdfRule, PdfText, list_block_texts, make_pdf

from scholiast.documents.registry import read_document


def read_page_texts(*elements):
    return list_block_texts(read_document(make_pdf([elements]), ".pdf"))


def make_field(x, baseline, entries, width=100):
    return PdfAnnotation((x, baseline - 3, x + width, baseline + 10), f"/Subtype /Widget /T ({x}-{baseline}) {entries}")


def make_checkbox(x, baseline, is_checked, flags=0):
    state = "/Yes" if is_checked else "/Off"
    return make_field(x, baseline, f"/FT /Btn /Ff {flags} /AS {state} /AP << /N << /Yes 5 0 R >> >>", width=12)


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        (PdfText("Width:"), "Width: 4.5 m"),
        (PdfText("Width"), "Width: 4.5 m"),
        (PdfText("Width: ________________", 165), "Width: 4.5 m"),
        (PdfText("Width", 200, 714), "Width: 4.5 m"),
        (PdfText("Width", 200, 686), "Width: 4.5 m"),
        (PdfText("", y=100), "Stall width: 4.5 m"),
    ],
    ids=["colon", "left", "blank line", "above", "below", "tooltip"],
)
def test_text_field_follows_its_label(label, expected):
    assert read_page_texts(label, make_field(200, 700, "/FT /Tx /V (4.5 m) /TU (Stall width)")) == [expected]


def test_field_inside_a_sentence_is_inserted_at_its_position():
    field = make_field(115, 700, "/FT /Tx /V (40)", width=30)
    assert read_page_texts(PdfText("I will pay"), PdfText("euros.", 150), field) == ["I will pay 40 euros."]


def test_choice_field_gives_the_displayed_label():
    field = make_field(200, 700, "/FT /Ch /Ff 131072 /Opt [[(DE) (Germany)] [(FR) (France)]] /V (FR)")
    assert read_page_texts(PdfText("Country:"), field) == ["Country: France"]


@pytest.mark.parametrize("entries", ["/FT /Tx", "/FT /Tx /V (secret) /Ff 8192", "/FT /Tx /V (secret) /F 2"])
def test_empty_password_and_hidden_fields_add_nothing(entries):
    assert read_page_texts(PdfText("Code:"), make_field(200, 700, entries)) == ["Code:"]


def test_checkbox_is_beside_its_label_on_either_side():
    assert read_page_texts(
        PdfText("Power", 90), make_checkbox(72, 700, True), PdfText("Insured", y=686), make_checkbox(200, 686, False)
    ) == ["[x] Power", "Insured: [ ]"]


def test_each_radio_button_precedes_its_option():
    labels = [PdfText("Size:"), PdfText("Small", 136), PdfText("Large", 196)]
    buttons = [make_checkbox(120, 700, False, flags=32768), make_checkbox(180, 700, True, flags=32768)]
    assert read_page_texts(*labels, *buttons) == ["Size: [ ] Small [x] Large"]


def test_field_in_a_ruled_table_stays_in_its_cell():
    boxes = [PdfRule(x, y, x + 120, y + 20, "outline") for x in (70, 190) for y in (695, 675)]
    labels = [PdfText("Make"), PdfText("Year", 192), PdfText("Volvo", y=680)]
    assert read_page_texts(*labels, *boxes, make_field(192, 680, "/FT /Tx /V (2019)")) == [
        "| Make | Year |\n| Volvo | 2019 |"
    ]


def test_values_of_a_flattened_form_follow_their_labels():
    labels = [PdfText("Width:"), PdfText("I will pay ______ euros.", y=670)]
    assert read_page_texts(*labels, PdfText("4.5 m", 200, 701), PdfText("40", 120, 671)) == [
        "Width: 4.5 m",
        "I will pay 40 euros.",
    ]
