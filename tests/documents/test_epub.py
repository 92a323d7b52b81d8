import pytest
from support.document_factories import list_block_sections, make_epub, make_zip

from scholiast.core.errors import ScholiastError
from scholiast.documents.registry import read_document


def make_encryption_manifest(path):
    return {"META-INF/encryption.xml": f'<encryption><CipherReference URI="{path}"/></encryption>'}


def test_chapters_are_in_spine_order_without_navigation():
    chapters = [
        "<h1>One</h1><p>First.</p>",
        "<section epub:type='index'>x, 1</section>",
        "<h1>Two</h1>Second.",
    ]
    document = read_document(make_epub(chapters), ".epub")
    assert document.title == "A Book"
    assert list_block_sections(document) == [("One", "First."), ("Two", "Second.")]


def test_drm_is_rejected_but_an_obfuscated_font_is_accepted():
    assert read_document(make_epub(["Text."], extra=make_encryption_manifest("book/font.otf")), ".epub").text == "Text."
    with pytest.raises(ScholiastError, match="DRM"):
        read_document(make_epub(["Text."], extra=make_encryption_manifest("book/part%200.xhtml")), ".epub")


@pytest.mark.slow
def test_book_above_the_uncompressed_size_limit_is_rejected():
    with pytest.raises(ScholiastError, match="64 MiB"):
        read_document(make_epub([" " * 33 * 1024 * 1024] * 2), ".epub")


def test_zip_file_that_is_not_an_epub_is_rejected():
    with pytest.raises(ScholiastError, match="not an EPUB"):
        read_document(make_zip({"a.txt": "x"}), ".epub")


def test_linked_style_sheet_is_applied():
    links = '<link rel="stylesheet" href="css/a.css"/><link rel="stylesheet" href="missing.css"/>'
    chapter = f'{links}<p><span class="a">26</span> 10<span class="b">4</span></p>'
    style_sheet = {"book/css/a.css": ".a { text-decoration: line-through } .b { vertical-align: super }"}
    assert read_document(make_epub([chapter], extra=style_sheet), ".epub").text == "10⁴"
