import pytest
from support.document_factories import (
    list_block_contents,
    list_block_sections,
    list_block_texts,
    make_docx,
    make_docx_paragraph,
    make_zip,
)

from scholiast.core.errors import ScholiastError
from scholiast.documents.registry import read_document


def read_docx_body(*body, **parts):
    return read_document(make_docx("".join(body), **parts), ".docx")


def test_headings_are_derived_from_styles_and_outline_levels():
    styles = (
        '<w:style w:styleId="Titre1"><w:name w:val="heading 1"/></w:style>'
        '<w:style w:styleId="Mine"><w:basedOn w:val="Titre1"/></w:style>'
    )
    subheading = make_docx_paragraph("Seals", properties='<w:outlineLvl w:val="1"/>')
    document = read_docx_body(
        make_docx_paragraph("Pumps", "Mine"), subheading, make_docx_paragraph("Body."), styles=styles
    )
    assert list_block_sections(document) == [("Pumps > Seals", "Body.")]


def test_lists_code_and_tables_are_rendered():
    numbering = (
        '<w:abstractNum w:abstractNumId="0"><w:lvl w:ilvl="0"><w:numFmt w:val="decimal"/></w:lvl>'
        '</w:abstractNum><w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
    )
    numbered_item = make_docx_paragraph("step", properties='<w:numPr><w:numId w:val="1"/></w:numPr>')
    row = f"<w:tr><w:tc>{make_docx_paragraph('a')}</w:tc><w:tc>{make_docx_paragraph('b')}</w:tc></w:tr>"
    code = make_docx_paragraph("if x:", "Code") + make_docx_paragraph("  y", "Code")
    document = read_docx_body(
        numbered_item,
        numbered_item,
        make_docx_paragraph("dot", "ListBullet"),
        code,
        f"<w:tbl>{row * 2}</w:tbl>",
        numbering=numbering,
    )
    assert list_block_contents(document) == [
        ("item", "1. step"),
        ("item", "2. step"),
        ("item", "- dot"),
        ("code", "```\nif x:\n  y\n```"),
        ("table", "| a | b |\n| a | b |"),
    ]


def test_tracked_deletions_and_toc_entries_are_omitted():
    tracked_changes = (
        "<w:p><w:del><w:r><w:delText>5</w:delText></w:r></w:del><w:ins><w:r><w:t>7</w:t></w:r></w:ins></w:p>"
    )
    assert read_docx_body(make_docx_paragraph("Seals 2", "TOC1"), tracked_changes).text == "7"


def test_links_and_footnotes_are_preserved():
    body = '<w:p><w:hyperlink r:id="a"><w:r><w:t>See</w:t><w:footnoteReference w:id="5"/></w:r></w:hyperlink></w:p>'
    notes = f'<w:footnote w:id="5">{make_docx_paragraph("Why.")}</w:footnote>'
    document = read_docx_body(body, links={"a": "https://x.test"}, footnotes=notes)
    assert list_block_texts(document) == ["See[1]", "[1] Why."]
    assert document.blocks[0].links == ("https://x.test",)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(64), "password"),
        (make_docx("<w:p>"), "corrupt"),
        (make_docx("<w:sdt>" * 5000 + "</w:sdt>" * 5000), "nested"),
        (make_zip({"word/document.xml": '<!DOCTYPE d [<!ENTITY a "b">]><d><body>&a;</body></d>'}), "corrupt"),
    ],
    ids=["encrypted", "bad XML", "deep", "entities"],
)
def test_unreadable_document_is_rejected_with_the_cause(data, cause):
    with pytest.raises(ScholiastError, match=cause):
        read_document(data, ".docx")
