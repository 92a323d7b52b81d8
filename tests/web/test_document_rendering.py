"""Stored text is rendered with its structure, and exactly the given span is highlighted."""

import pytest
from hypothesis import given, strategies as st
from selectolax.lexbor import LexborHTMLParser

from scholiast import Expert
from scholiast.core.errors import MisuseError
from scholiast.knowledge.source_layout import LayoutBlock, QuoteFingerprint, TextLayout
from scholiast.web.document_rendering import render_layout

NO_ENCODERS = {"search.embedder": "", "search.reranker": ""}
MARKDOWN = """# Kilns 🏺

The **gas kiln** reaches `1280` degrees, says [the *maker*](https://example.org/kiln).

- Load it
  - Leave gaps

| Cone | Degrees |
|---|---|
| six | 1222 |
| ten | **1285** |

Its program:

    ramp:
      rate: 80
"""
HTML = """<h1>SQL</h1><p>Write a*b*c, __init__ or &lt;img src=x&gt;.</p><pre>a:\n  b: 1</pre>
<table><tr><th>Operator<th>Meaning<tr><td>x || y<td>joins<tr><td>x | y<td>or</table>"""


@pytest.fixture
def expert(write_files):
    with Expert.open(settings=NO_ENCODERS) as expert:
        expert.study(write_files({"kilns.md": MARKDOWN, "sql.html": HTML}))
        yield expert


def render_source(expert, name, quote="", highlight=""):
    """Render `quote` of the source `name`, or all its text, with the text `highlight` highlighted."""
    source = expert.sources.show(name)
    quote = quote or source.text
    start = source.text.index(quote)
    layout = expert.source_layouts.load_layout(source.source, start, start + len(quote))
    assert layout.text == quote
    highlights = [(quote.index(highlight), quote.index(highlight) + len(highlight))] if highlight else []
    return LexborHTMLParser(str(render_layout(layout, highlights)))


def list_texts(document, selector):
    return [node.text() for node in document.css(selector)]


@pytest.mark.postgres
def test_markdown_is_rendered_and_a_highlight_crosses_its_marks(expert):
    document = render_source(expert, "kilns.md", highlight="kiln** reaches `12")
    assert list_texts(document, "h2, strong, a") == ["Kilns 🏺", "gas kiln", "the maker", "1285"]
    assert list_texts(document, "mark") == ["kiln", " reaches ", "12"]
    assert list_texts(document, ".depth-1") == ["Leave gaps"]
    assert list_texts(document, "td") == ["six", "1222", "ten", "1285"]
    assert list_texts(render_source(expert, "kilns.md", highlight="*maker*](https://exa"), "mark") == ["maker"]

    row = render_source(expert, "kilns.md", "| ten | **1285** |")
    assert list_texts(row, "th, td") == ["Cone", "Degrees", "ten", "1285"]
    code = render_source(expert, "kilns.md", "ramp:\n      rate: 80")
    assert list_texts(code, "pre") == ["    ramp:\n      rate: 80"]


def test_text_from_other_formats_is_not_read_as_markdown(expert):
    document = render_source(expert, "sql.html")
    assert list_texts(document, "p, pre") == ["Write a*b*c, __init__ or <img src=x>.", "a:\n  b: 1"]
    assert list_texts(document, "td") == ["x || y", "joins", "| x | y | or |"]


@pytest.mark.postgres
def test_a_quote_is_followed_through_an_edit_until_it_is_deleted(expert, write_files):
    def locate_quote():
        fingerprint = QuoteFingerprint.from_quote("Leave gaps")
        return expert.source_layouts.locate_quote("kilns.md", MARKDOWN.index("Leave"), 10, fingerprint)

    expert.study(write_files({"kilns.md": "New.\n\n" + MARKDOWN}))
    assert locate_quote() == MARKDOWN.index("Leave") + 6
    expert.study(write_files({"kilns.md": MARKDOWN.replace("gaps", "room")}))
    assert locate_quote() is None


@pytest.mark.postgres
def test_a_page_is_read_and_removed_apart_from_the_pages_under_its_url(expert, site, directory):
    parent_url = site.add_page("/docs", "<h1>Docs</h1><p>Start here.")
    expert.study(parent_url, site.add_page("/docs/clay", "<h1>Clay</h1><p>Clay is mud."))
    assert "Start here." in expert.sources.get_text_window(parent_url).after
    assert expert.sources.remove(parent_url, recursive=False) == 1
    assert expert.sources.find_matching("CLAY docs", "untrusted", "normal", 10).total == 1
    with pytest.raises(MisuseError, match="recursive"):
        expert.sources.remove(str(directory), recursive=False)
    assert [(item.path, item.source_count) for item in expert.sources.list_directories()] == [(str(directory), 2)]


FRAGMENTS = st.sampled_from(["a", "b", " ", "\n", "| ", "*", "`", "```", "- ", "# ", "> ", "<img>", "[", "](x)", "&"])


@given(
    st.lists(FRAGMENTS, min_size=1, max_size=30).map("".join).filter(str.strip),
    st.sampled_from(["paragraph", "item", "code", "table", "record", "heading"]),
    st.booleans(),
    st.tuples(st.integers(0, 60), st.integers(0, 60)),
)
def test_any_text_is_escaped_and_has_one_anchor(text, kind, is_markdown, offsets):
    highlight = tuple(sorted(min(offset, len(text)) for offset in offsets))
    layout = TextLayout(text, (LayoutBlock(kind, 0, len(text)),), is_markdown=is_markdown)
    document = LexborHTMLParser(str(render_layout(layout, [highlight], has_anchor=True)))
    assert len(document.css("#span")) == 1
    assert not document.css("img, a")
