from dataclasses import replace

import pytest

from scholiast.core.errors import ScholiastError
from scholiast.documents.registry import read_document

CODE_PAGES_BY_SENTENCE = {
    "It’s £5 — “cheap”.": "cp1252",
    "Où est le café, garçon ?": "cp1252",
    "Größe und Maße prüfen.": "cp1252",
    "Проверьте насос.": "cp1251",
    "ポンプを点検する。": "shift_jis",
}
FILE_TEMPLATES = [
    (".txt", "Pumps\n{}"),
    (".md", "# Pumps\n{}"),
    (".csv", 'part,note\nseal,"{}"'),
    (".html", "<h1>Pumps</h1>\n<p>{}"),
    (".html", '<meta charset="utf-8">\n<p>{}'),
]
parametrize_file_type = pytest.mark.parametrize(("suffix", "template"), FILE_TEMPLATES)
parametrize_language = pytest.mark.parametrize("sentence", CODE_PAGES_BY_SENTENCE, ids=["en", "fr", "de", "ru", "ja"])


@parametrize_file_type
@parametrize_language
def test_byte_order_mark_does_not_change_the_document(suffix, template, sentence):
    for text in (template.format(sentence), template.format(sentence * 200)):
        for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
            assert read_document(f"\ufeff{text}".encode(encoding), suffix) == read_document(text.encode(), suffix)


@parametrize_file_type
@parametrize_language
def test_windows_code_page_is_decoded(suffix, template, sentence):
    text = template.format(sentence * 3)
    if "charset" not in text:
        document = read_document(text.encode(CODE_PAGES_BY_SENTENCE[sentence]), suffix)
        assert replace(document, warnings=()) == read_document(text.encode(), suffix)
        assert suffix == ".html" or "not Unicode" in document.warnings[0]


@pytest.mark.parametrize(
    ("charset", "encoding", "text"),
    [("cp1250", "cp1250", "Łódź"), ("koi8-r", "koi8-r", "да"), ("iso-8859-1", "utf-8", "Zoë’s café")],
)
def test_declared_charset_is_used_unless_the_text_is_valid_unicode(charset, encoding, text):
    assert read_document(text.encode(encoding), ".txt", charset).text == text


@pytest.mark.parametrize("charset", ["utf-8", "no-such-charset"])
def test_text_that_is_invalid_in_its_declared_charset_is_rejected(charset):
    with pytest.raises(ScholiastError, match="cannot be decoded"):
        read_document(b"caf\xe9 au lait", ".txt", charset)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_declared_latin_1_is_decoded_as_windows_1252_unless_there_is_a_byte_order_mark(encoding):
    assert read_document("<meta charset=iso-8859-1><p>Zoë’s café".encode(encoding), ".html").text == "Zoë’s café"


@pytest.mark.parametrize(("suffix", "text"), [(".csv", "part,bar\nseal,5\n"), (".jsonl", '{"part": "seal"}\n')])
def test_enclosing_code_fence_is_stripped_from_records(suffix, text):
    fenced_text = f"```{suffix[1:]}\n{text}```\n"
    assert read_document(fenced_text.encode(), suffix).text == read_document(text.encode(), suffix).text
