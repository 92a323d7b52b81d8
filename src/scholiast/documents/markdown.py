"""The Markdown reader: CommonMark with tables, front matter and wiki links."""

import re
from html import unescape
from itertools import pairwise
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.common.utils import normalizeReference
from markdown_it.token import Token

from scholiast.core.formatting import collapse_whitespace
from scholiast.documents.decoding import decode_text
from scholiast.documents.document import Document
from scholiast.documents.verbatim import VerbatimBuilder


class _RawLinkParser(MarkdownIt):
    """A parser that does not percent-encode link targets."""

    def normalizeLink(self, url: str) -> str:
        return url


# Inline parsing takes most of markdown-it's time, so it runs only on headings that contain markup.
_BLOCK_PARSER = _RawLinkParser("commonmark", {"maxNesting": 60}).enable("table").disable(["inline", "text_join"])
_INLINE_PARSER = MarkdownIt("commonmark").enable("strikethrough")

_FRONT_MATTER_PATTERN = re.compile(
    r"\n*(---|\+\+\+)[ \t]*\n"
    # Front matter starts with a key, unlike a document that starts with a thematic break.
    r"(?:(?:#.*\n|\n)*+(?=[\w\"'-][\w\"' .-]*[:=])(?:.*\n)*?)??"
    r"(?:\1|\.\.\.)[ \t]*(?:\n|\Z)"
)
_TITLE_PATTERN = re.compile(r"^title[ \t]*[:=][ \t]*(?:[>|][+-]?\n[ \t]+)?(.*)", re.MULTILINE | re.IGNORECASE)

_FIELD_PATTERN = re.compile(r"[\w\"'][\w\"' .-]*[:=]|\[")

_STRIKE_MARKUP_PATTERN = re.compile(r"~~|<(?:s|del|strike)[\s>]|line-through", re.IGNORECASE)
_STRUCK_ELEMENT_PATTERN = re.compile(
    r"<(?P<tag>(?:s|del|strike)(?=[\s>])|(?:span|font|p|div|li)(?=\s[^<>]*line-through))[^<>]*>"
    r"(?:(?!</?(?P=tag)[\s>]|</?t[dh][\s>]).)*+</(?P=tag)>",
    re.DOTALL | re.IGNORECASE,
)
_STRUCK_SPAN_PATTERN = re.compile(
    r"(?P<literal>\\.|``(?:(?!``).)*+``|`[^`]*+`)"
    rf"|(?:(?<!~)~~(?=[^\s~])(?:(?!~~).)++(?<=\S)~~|{_STRUCK_ELEMENT_PATTERN.pattern}) ?",
    re.DOTALL | re.IGNORECASE,
)
_CELL_SEPARATOR_PATTERN = re.compile(r"(?<!\\)\|")
_BLANK_CONTENT_PATTERN = re.compile(r"(?:\[[ xX]\])?\s*")

_CODE_OR_IMAGE_PATTERN = re.compile(r"``[^`]*``|`[^`]*`|!\[[^\[\]]*\]\([^()]*\)")
_LINK_PATTERN = re.compile(
    r"\[\[(?P<wiki>[^\[\]|\n]+)(?:\|[^\[\]\n]*)?\]\]"
    r"|\]\(\s*+(?:<(?P<bracketed>[^<>\n]+)>|(?P<inline>(?:[^\s()]|\([^\s()]*\))++))"
    r"|<(?P<auto>https?://[^\s<>]+)>"
    r"|\[(?P<reference>[^\[\]]+)\](?!\(|\[[^\]])"
)
_WIKI_LINK_PATTERN = re.compile(r"\[\[(?:[^\[\]|]*\|)?([^\[\]|]*)\]\]")
_TOC_ENTRY_PATTERN = re.compile(r"[\d. ]*\[[^\[\]]*\]\(#[^()]*\)")
_INLINE_MARKUP_PATTERN = re.compile(r"[*_`\[<&\\~]")
_HEADING_ID_PATTERN = re.compile(r"\{ ?[#:][^{}]*\}$")
_HTML_TAG_PATTERN = re.compile(r"<[^<>]*>")
_HTML_COMMENT_PATTERN = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_HTML_HEADING_PATTERN = re.compile(r"<h([1-6])\b[^<>]*>(.*)</h\1>", re.IGNORECASE)
_MAX_LABEL_LENGTH = 500


def read_markdown(data: bytes) -> Document:
    """Parse `data` as Markdown. The title comes from the front matter, or else from the first top-level heading."""
    return parse_markdown(decode_text(data))


def parse_markdown(text: str) -> Document:
    """Parse `text` as Markdown. The document's text is `text` without the struck-out spans."""
    match = _FRONT_MATTER_PATTERN.match(text)
    front_matter = match[0] if match else ""
    # Blank lines replace the front matter, so that the tokens' line indices match the file.
    body = "\n" * front_matter.count("\n") + text[len(front_matter) :]
    environment: dict[str, Any] = {}
    tokens = _BLOCK_PARSER.parse(body, environment)
    references = {name: target["href"] for name, target in environment.get("references", {}).items()}
    builder = VerbatimBuilder(_remove_struck_text(text, tokens) if _STRIKE_MARKUP_PATTERN.search(text) else text)
    _add_front_matter_fields(builder, front_matter)
    for index in range(len(tokens)):
        _add_token_block(builder, tokens, index, references)
    return builder.build_document(_parse_front_matter_title(front_matter) or builder.get_title_heading())


def _remove_struck_text(text: str, tokens: list[Token]) -> str:
    """Return `text` without its struck-out spans outside code, and with the same number of lines."""
    lines = text.split("\n")
    for token in tokens:
        if token.type == "inline":
            token.content = _STRUCK_SPAN_PATTERN.sub(_remove_struck_span, token.content)
        elif token.map and token.type in ("paragraph_open", "heading_open", "tr_open", "html_block"):
            start, stop = token.map
            pattern = _STRUCK_ELEMENT_PATTERN if token.type == "html_block" else _STRUCK_SPAN_PATTERN
            source = "\n".join(lines[start:stop])
            # A span cannot continue into the next cell of a table.
            parts = _CELL_SEPARATOR_PATTERN.split(source) if token.type == "tr_open" else [source]
            lines[start:stop] = "|".join(pattern.sub(_remove_struck_span, part) for part in parts).split("\n")
    return "\n".join(lines)


def _remove_struck_span(match: re.Match[str]) -> str:
    if match.lastgroup == "literal":
        return match[0]
    follows_text = bool(match.string[match.start() - 1 : match.start()].strip())
    return "\n" * match[0].count("\n") + (" " if follows_text and match[0].endswith(" ") else "")


def _add_front_matter_fields(builder: VerbatimBuilder, front_matter: str) -> None:
    """Add each top-level field of `front_matter`, with its nested lines, as a record."""
    lines = front_matter.rstrip().split("\n")[:-1]
    starts = [index for index, line in enumerate(lines) if _FIELD_PATTERN.match(line)]
    for start, stop in pairwise([*starts, len(lines)]):
        has_value = builder.get_text(start, stop).rstrip()[-1] != ":"
        if has_value and not _TITLE_PATTERN.match(lines[start]):
            builder.add_block("record", start, stop)


def _add_token_block(builder: VerbatimBuilder, tokens: list[Token], index: int, references: dict[str, str]) -> None:
    token = tokens[index]
    if token.map is None:
        return
    start, stop = token.map
    if token.type == "paragraph_open":
        content = tokens[index + 1].content
        is_item = index > 0 and tokens[index - 1].type == "list_item_open"
        is_blank = _BLANK_CONTENT_PATTERN.fullmatch(content)  # all its text was struck out
        if not is_blank and not (is_item and _TOC_ENTRY_PATTERN.fullmatch(content)):
            links = _extract_links(content, references)
            builder.add_block("item" if is_item else "paragraph", start, stop, links=links)
    elif token.type == "heading_open":
        content = tokens[index + 1].content
        links = _extract_links(content, references)
        builder.add_block("heading", start, stop, level=int(token.tag[1]), label=_strip_markup(content), links=links)
    elif token.type == "html_block":
        _add_html_block(builder, token.content.strip(), start, stop)
    elif token.type == "table_open":
        builder.add_block("table", start, stop, links=_extract_links(builder.get_text(start, stop), references))
    elif token.type in ("fence", "code_block"):
        builder.add_block("code", start, stop)


def _add_html_block(builder: VerbatimBuilder, html: str, start: int, stop: int) -> None:
    opening_tag = html[: len("<script")].lower()
    if opening_tag.startswith(("<script", "<style", "<nav")):
        return
    if heading := _HTML_HEADING_PATTERN.fullmatch(html):
        builder.add_block("heading", start, stop, level=int(heading[1]), label=_strip_markup(heading[2]))
        return
    visible_text = unescape(_HTML_TAG_PATTERN.sub("", _HTML_COMMENT_PATTERN.sub("", html)))
    if visible_text.strip():
        builder.add_block("code" if opening_tag.startswith("<pre") else "paragraph", start, stop)


def _parse_front_matter_title(front_matter: str) -> str:
    match = _TITLE_PATTERN.search(front_matter)
    title = match[1].strip() if match else ""
    is_quoted = title.startswith(("'", '"')) and title.endswith(title[0])
    return title[1:-1] if is_quoted else title


def _strip_markup(heading: str) -> str:
    label = _HEADING_ID_PATTERN.sub("", heading[:_MAX_LABEL_LENGTH])
    if _INLINE_MARKUP_PATTERN.search(label):
        tokens = _INLINE_PARSER.parseInline(_WIKI_LINK_PATTERN.sub(r"\1", label))[0].children or []
        label = "".join(
            " " if token.type == "softbreak" else token.content
            for token in tokens
            if token.type in ("text", "code_inline", "softbreak")
        )
    return collapse_whitespace(label).rstrip(" ¶")


def _extract_links(content: str, references: dict[str, str]) -> list[str]:
    if "[" not in content and "<" not in content:
        return []
    links = []
    for match in _LINK_PATTERN.finditer(_CODE_OR_IMAGE_PATTERN.sub(_mask_code_or_image, content)):
        target = match[match.lastgroup or 0]
        if match.lastgroup == "reference":
            target = references.get(normalizeReference(target), "")
        if target := target.strip().rstrip("\\"):  # in a table, the pipe of a wiki link is escaped
            links.append(target)
    return links


def _mask_code_or_image(match: re.Match[str]) -> str:
    """Replace `match` with a space, unless it is a code span that names a reference, as in [`Vec`]."""
    is_reference_name = match.string[match.start() - 1 : match.start() + 1] == "[`"
    return match[0] if is_reference_name else " "
