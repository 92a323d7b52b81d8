import pytest
from support.document_factories import list_block_contents, list_block_sections, list_block_texts

from scholiast.documents.registry import read_document


def read_markdown_text(text):
    return read_document(text.encode(), ".md")


def test_blocks_are_spans_of_the_source():
    text = "# T\n\nSome *words*\nwrapped.\n\n- one\n  - two\n\n```sh\n# ls\n```\n\n| a |\n|---|\n| 1 |\n"
    document = read_markdown_text(text)
    assert document.text == text
    assert list_block_contents(document) == [
        ("paragraph", "Some *words*\nwrapped."),
        ("item", "- one"),
        ("item", "- two"),
        ("code", "```sh\n# ls\n```"),
        ("table", "| a |\n|---|\n| 1 |"),
    ]


def test_front_matter_sets_the_title_and_its_other_fields_are_records():
    document = read_markdown_text(
        '---\ntitle: "Pumps: a guide"\ntags:\n  - a\nempty:\nowner: Ana\n---\n# Other\n\nBody.'
    )
    assert document.title == "Pumps: a guide"
    assert list_block_sections(document) == [("", "tags:\n  - a"), ("", "owner: Ana"), ("Other", "Body.")]


def test_text_between_thematic_breaks_is_not_front_matter():
    assert list_block_texts(read_markdown_text("---\n\nKeep this.\n\n---\n\nAnd this.")) == ["Keep this.", "And this."]


def test_heading_label_has_no_markup():
    assert read_markdown_text("# The `max_wal` *[limit](x.md)* &amp; more {#id}").title == "The max_wal limit & more"


def test_link_targets_are_extracted_verbatim():
    text = "[[Pump#Seals|it]] [a](b_(c).md#d) [e][F] ![i](i.png) `[n](no.md)` <https://x.test>\n\n[f]: é.md"
    assert read_markdown_text(text).blocks[0].links == ("Pump#Seals", "b_(c).md#d", "é.md", "https://x.test")


def test_comments_and_toc_entries_create_no_block():
    assert list_block_texts(read_markdown_text("- [One](#one)\n- [Two](#two)\n\n<!-- draft -->\n\nBody.")) == ["Body."]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Dogs are ~~not~~ allowed.", ["Dogs are allowed."]),
        ("It costs ~~26\neuros~~ 19.", ["It costs \n19."]),
        ("It costs <del>26</del> <span style='text-decoration: line-through'>22</span> 19.", ["It costs 19."]),
        ("<p>It costs <s>26</s>19.</p>", ["<p>It costs 19.</p>"]),
        ("- [ ] Translate\n- [x] ~~Sign~~\n- [x] Test", ["- [ ] Translate", "- [x] Test"]),
        ("| a | b |\n|-|-|\n| ~~1~~ 2 | 3 |\n| ~~4 | 5~~ |", ["| a | b |\n|-|-|\n| 2 | 3 |\n| ~~4 | 5~~ |"]),
        ("Use `a ~~b~~ c`, x ~~ y ~~ z or \\~~v~~.", ["Use `a ~~b~~ c`, x ~~ y ~~ z or \\~~v~~."]),
        ("```\n~~code~~\n```", ["```\n~~code~~\n```"]),
    ],
)
def test_struck_out_text_is_omitted_outside_code(source, expected):
    assert list_block_texts(read_markdown_text(source)) == expected
