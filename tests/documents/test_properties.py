import pytest
from hypothesis import given, settings, strategies as st
from support.document_factories import make_docx, make_docx_paragraph, make_epub, make_pdf

from scholiast.core.errors import ScholiastError
from scholiast.documents.registry import read_document

fast_settings = settings(max_examples=60, derandomize=True, deadline=None, database=None)

TEXT_SUFFIXES = [".md", ".txt", ".rst", ".html", ".csv", ".jsonl", ".py"]
MARKUP_FRAGMENTS = [
    *("\n", "\n\n", "\r", "\t", "   ", "\0", "\x0c", "\u2028", "word", "é", "# ", "- ", "1. ", "> ", "```", "---"),
    *("===", "== ==", "+--+", "|", "::", ".. ", ".. note::", ".. function:: f", "[a](b)", "def f():", '"', ",", "{}"),
    *("<p>", "<dl>", "<dt>", "<dd>", "</dl>", "<h2>", "<li>", "<pre>", "<table>", "<td>", "<br>", "<nav>", "&#0;"),
]
BINARY_SAMPLES = {
    ".pdf": make_pdf(["One line.\n\n• An item", "Another."], title="T", outline=[("One", 1, 710)]),
    ".epub": make_epub(["<h1>One</h1><p>Text.</p>"]),
    ".docx": make_docx(make_docx_paragraph("One", "Heading1") + make_docx_paragraph("Text.")),
}


def assert_valid_or_rejected(data, suffix):
    try:
        document = read_document(data, suffix)
    except ScholiastError:
        return
    assert b"\0" not in document.text.encode()  # encoding fails on a lone surrogate
    previous_end = 0
    for block in document.blocks:
        assert previous_end <= block.start <= block.end <= len(document.text)
        text = document.text[block.start : block.end]
        assert text == text.strip()
        assert text or block.kind == "heading"
        assert (block.page is not None) == (suffix == ".pdf")
        previous_end = block.end


@pytest.mark.slow
@pytest.mark.parametrize("suffix", TEXT_SUFFIXES)
@fast_settings
@given(st.lists(st.sampled_from(MARKUP_FRAGMENTS), max_size=40))
def test_blocks_are_ordered_and_in_range_for_any_markup(suffix, fragments):
    assert_valid_or_rejected("".join(fragments).encode(), suffix)


@fast_settings
@given(st.binary(max_size=200))
def test_arbitrary_bytes_are_parsed_or_rejected(data):
    for suffix in [*TEXT_SUFFIXES, *BINARY_SAMPLES]:
        assert_valid_or_rejected(data, suffix)


@pytest.mark.parametrize("suffix", BINARY_SAMPLES)
@fast_settings
@given(st.data())
def test_corrupt_file_is_parsed_or_rejected(suffix, choices):
    data = bytearray(BINARY_SAMPLES[suffix])
    offset = choices.draw(st.integers(0, len(data) - 1))
    assert_valid_or_rejected(bytes(data[:offset]), suffix)
    data[offset] ^= 1 << choices.draw(st.integers(0, 7))
    assert_valid_or_rejected(bytes(data), suffix)
