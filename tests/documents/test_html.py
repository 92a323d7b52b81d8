import pytest
from support.document_factories import list_block_contents, list_block_sections

from scholiast.core.errors import ScholiastError
from scholiast.documents.registry import read_document


def read_html_text(text):
    return read_document(text.encode(), ".html")


def test_content_is_rendered_as_plain_text():
    document = read_html_text(
        "<h1>Pumps<a href='#p'>¶</a></h1><p>Up to 2<sup>31</sup>\n <em>by</em> <a href='a.html#b'>this</a>."
        "<ol start=3><li><p>one</p><ul><li>two</ul></ol><pre>if x:\n    y</pre>"
    )
    assert document.text == "# Pumps\n\nUp to 2³¹ by this.\n\n3. one\n\n- two\n\n```\nif x:\n    y\n```"
    assert document.title == "Pumps"
    assert document.blocks[1].links == ("a.html#b",)


def test_definition_terms_are_headings_until_their_list_ends():
    document = read_html_text(
        "<h2>S</h2><dl><dt>a</dt> <dt>b</dt><dd>Of both.<dl><dt>c<dd>Of c.</dl>Still.</dd><dt>bare</dl><p>After."
    )
    assert list_block_sections(document) == [
        ("S > a, b", "Of both."),
        ("S > a, b > c", "Of c."),
        ("S > a, b", "Still."),
        ("S", "bare"),
        ("S", "After."),
    ]


def test_admonition_title_is_a_paragraph_prefix_and_not_a_heading():
    document = read_html_text("<h2>S</h2><div class=note><h3>Note</h3><p>Mind.</p></div><p>After.")
    assert list_block_sections(document) == [("S", "Note: Mind."), ("S", "After.")]


def test_table_has_one_row_per_line_after_its_caption():
    document = read_html_text(
        "<table><caption>Ops</caption><tr><th>a<th>b<tr><td rowspan=2>x || y<td><p>p<p>q<tr><td>r</table>"
    )
    assert list_block_contents(document) == [
        ("paragraph", "Ops"),
        ("table", "| a | b |\n| x || y | p — q |\n| x || y | r |"),
    ]


def test_layout_table_is_read_as_its_content():
    assert list_block_sections(read_html_text("<table><tr><td><h1>T</h1><p>One.<td><p>Two.</table>")) == [
        ("T", "One."),
        ("T", "Two."),
    ]


@pytest.mark.parametrize(
    "boilerplate",
    [
        "<nav>x</nav>",
        "<header><h1>Site</h1></header>",
        "<footer>x</footer>",
        "<aside>x</aside>",
        "<div role=navigation>x</div>",
        "<div class=navfooter>x</div>",
        "<div class=toc><a href=a>x</a></div>",
        "<p hidden>x</p>",
        "<p style='display: none'>x</p>",
        "<script>x</script>",
        "<ul><li><a href=#a>a</a><li><a href=#b>b</a><li><a href=#c>c</a></ul>",
    ],
)
def test_boilerplate_is_removed(boilerplate):
    assert read_html_text(f"{boilerplate}<h1>T</h1><p>Body.</p>{boilerplate}").text == "# T\n\nBody."


@pytest.mark.parametrize(
    "page",
    [
        "<article><header><h1>T</h1></header><p>Kept.</article>",
        "<header><h1>T</h1></header><p>Kept.",
        "<h1>T</h1><aside class=footnote>Kept.</aside>",
        "<form><h1>T</h1><p>Kept.</form>",
        "<div class=index><h1>T</h1><p>Kept.</div>",
        "<nav><main><h1>T</h1><p>Kept.",
        "<section id=pagination class=level1><h1>T</h1><p>Kept.</section>",
        "<h1>T</h1>" + "<div>" * 2000 + "Kept.",
        "<h1>T</h1>" + "<font>" * 2000 + "<p>Kept.",
    ],
    ids=lambda page: page[:40],
)
def test_content_that_resembles_boilerplate_is_kept(page):
    assert list_block_sections(read_html_text(page)) == [("T", "Kept.")]


def test_excessive_nesting_is_rejected():
    with pytest.raises(ScholiastError, match="nested"):
        read_html_text("<div>" * 100_000)


def test_navigation_page_has_text_but_no_blocks_and_an_empty_page_has_neither():
    document = read_html_text("<h1>Contents</h1><nav><a href=a>One</a></nav>")
    assert document.text
    assert not document.blocks
    assert read_html_text("<title>T</title><script>x()</script>").text == ""


@pytest.mark.parametrize(
    ("head", "text", "encoding"),
    [
        ("<meta charset=windows-1251>", "Привет", "cp1251"),
        ("", "日本語", "utf-16"),
    ],
)
def test_page_is_decoded_with_the_declared_charset_or_as_unicode(head, text, encoding):
    assert read_document(f"{head}<p>{text}".encode(encoding), ".html").text == text
