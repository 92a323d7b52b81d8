import gzip

import pytest
from support.document_factories import make_pdf

from scholiast.documents.registry import UnsupportedFormatError, read_document

SENTENCE = "Raku is pulled out hot."
OLE_HEADER = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)


@pytest.mark.parametrize("suffix", ["", ".txt", ".csv", ".doc", ".xls", ".unknown"])
@pytest.mark.parametrize(
    "data",
    [
        make_pdf([SENTENCE]),
        f"<!DOCTYPE html><p>{SENTENCE}</p>".encode(),
        f"<html><p>{SENTENCE}</p>".encode("utf-16"),
        rf"{{\rtf1\ansi {SENTENCE}\par}}".encode(),
    ],
    ids=["pdf", "html", "utf-16-html", "rtf"],
)
def test_content_selects_the_reader_when_the_suffix_is_wrong(data, suffix):
    assert read_document(data, suffix).text == SENTENCE


@pytest.mark.parametrize(
    ("data", "suffix", "expected_name"),
    [
        (OLE_HEADER, ".doc", r"\.doc"),
        (gzip.compress(b"text", mtime=0), ".md", "gzip"),
        (b'<svg xmlns="http://www.w3.org/2000/svg"></svg>', ".svg", "SVG"),
        (b'<?xml version="1.0"?><office:document/>', ".fodt", r"\.fodt"),
        (b"%!PS-Adobe-3.0\n", "", "PS"),
        (b"From ana@example.org Mon Jan  4 10:00:00 2021\nSubject: Kiln\n\nHot.", ".mbox", "MBOX"),
    ],
)
def test_unsupported_format_is_named(data, suffix, expected_name):
    with pytest.raises(UnsupportedFormatError, match=expected_name):
        read_document(data, suffix)


@pytest.mark.parametrize(
    ("text", "suffix"),
    [("<div>Logo</div>\n\n# Kiln", ".md"), ('<?xml version="1.0"?><a/>', ".xml"), ("From: Ana\nTo: Bo\n\nHi", ".txt")],
)
def test_text_that_resembles_another_format_is_kept_verbatim(text, suffix):
    assert read_document(text.encode(), suffix).text == text
