import pytest

from scholiast.documents.inline_formatting import TextRun, join_runs
from scholiast.documents.symbol_fonts import decode_symbol_text
from scholiast.text.tokenization import stem_words


@pytest.mark.parametrize(
    ("base", "script", "position", "expected"),
    [
        ("10", "-4", "superscript", "10⁻⁴"),
        ("10", "1.5", "superscript", "10^(1.5)"),
        ("21", "st", "superscript", "21st"),
        ("Acme", "®", "superscript", "Acme®"),
        ("36", "[2]", "superscript", "36[2]"),
        ("m", "2 ", "superscript", "m² "),
        ("CO", "2", "subscript", "CO₂"),
        ("V", "max", "subscript", "V_(max)"),
    ],
)
def test_script_does_not_fuse_with_its_base(base, script, position, expected):
    assert join_runs([TextRun(base), *(TextRun(character, position) for character in script)]) == expected


@pytest.mark.parametrize(
    ("text", "font_name", "expected"),
    [("\uf02d20 m", "Symbol", "−20 μ"), ("\xb3", "ABCDEF+SymbolMT", "≥"), ("m", "Segoe UI Symbol", "m")],
)
def test_only_symbol_fonts_are_decoded(text, font_name, expected):
    assert decode_symbol_text(text, font_name) == expected


@pytest.mark.parametrize(("text", "query"), [("10⁴⁵", "10^45"), ("deposit¹", "deposit 1"), ("km² CO₂", "km2 CO2")])
def test_scripts_have_the_search_terms_of_their_plain_spelling(text, query):
    assert stem_words(text) == stem_words(query)
