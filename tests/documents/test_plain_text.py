import pytest
from support.document_factories import list_block_contents, list_block_texts

from scholiast.core.errors import ScholiastError
from scholiast.documents.registry import read_document


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["é", "£5", "café", "Zoë’s “naïve” résumé — 5 €"])
def test_short_files_are_decoded_in_each_unicode_encoding(text, encoding):
    assert read_document(text.encode(encoding), ".txt").text == text


def test_line_endings_are_normalized_and_an_unknown_suffix_is_plain_text():
    document = read_document(b"one\r\ntwo\r\r  three \r\n", ".unheard-of")
    assert document.text == "one\ntwo\n\n  three \n"
    assert list_block_texts(document) == ["one\ntwo", "three"]


@pytest.mark.parametrize("data", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0", bytes(range(256)), b"\0" * 64])
def test_binary_data_is_rejected(data):
    with pytest.raises(ScholiastError, match=r"binary|image"):
        read_document(data, "")


def test_oversized_file_is_rejected_with_the_limit():
    with pytest.raises(ScholiastError, match="64 MiB"):
        read_document(bytes(64 * 1024 * 1024 + 1), ".txt")


def test_underlined_lines_are_headings_and_bulleted_lines_are_items():
    document = read_document(b"Pumps\n=====\n\nCheck:\n- seals\n- oil\n  level\n", ".txt")
    assert document.title == "Pumps"
    assert list_block_contents(document) == [("paragraph", "Check:"), ("item", "- seals"), ("item", "- oil\n  level")]
