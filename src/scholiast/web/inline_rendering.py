"""Rendering a range of a source's text as inline HTML, with exact highlights. All text is escaped."""

import re
from collections.abc import Iterator, Sequence
from html import escape

from markdown_it import MarkdownIt
from markdown_it.token import Token

from scholiast.core.spans import Span
from scholiast.store.locations import is_url

# Highlights pass through the Markdown parser as these characters. They are punctuation, so that they do not change
# whether an adjacent `*` or `_` delimits emphasis.
_MARK_START = "\u2e44"
_MARK_END = "\u2e45"
_MARK_PATTERN = re.compile(f"([{_MARK_START}{_MARK_END}])")
_FORMATTING_TAGS = ("em", "strong", "s")


class _RawLinkParser(MarkdownIt):
    def normalizeLink(self, url: str) -> str:
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link


_PARSER = _RawLinkParser("commonmark", {"html": False}).enable("strikethrough")


class InlineRenderer:
    """Renders ranges of `text`. `highlights` are sorted spans of it that do not overlap."""

    def __init__(self, text: str, highlights: Sequence[Span], is_markdown: bool) -> None:
        self._text = text
        self._highlights = highlights
        self._is_markdown = is_markdown and not _MARK_PATTERN.search(text)

    def render_literal(self, start: int, end: int) -> str:
        """Return the text from `start` to `end`, character for character."""
        segments = self._split_at_highlights(start, end)
        return "".join(f"<mark>{escape(text)}</mark>" if is_marked else escape(text) for text, is_marked in segments)

    def render_formatted(self, start: int, end: int, line_prefix: re.Pattern[str] | None = None) -> str:
        """Like `render_literal`, but for Markdown apply its inline marks, and drop each `line_prefix`."""
        if not self._is_markdown:
            return self.render_literal(start, end)
        segments = self._split_at_highlights(start, end)
        source = "".join(f"{_MARK_START}{text}{_MARK_END}" if is_marked else text for text, is_marked in segments)
        if line_prefix:
            source = line_prefix.sub("", source)
        return _TokenWriter().write_tokens(_PARSER.parseInline(source)[0].children or [])

    def _split_at_highlights(self, start: int, end: int) -> Iterator[tuple[str, bool]]:
        """An empty highlight yields an empty marked segment, which is a position to scroll to."""
        position = start
        for highlight_start, highlight_end in self._highlights:
            if highlight_start < end and (highlight_end > start or highlight_start == start):
                yield self._text[position : max(highlight_start, position)], False
                position = min(highlight_end, end)
                yield self._text[max(highlight_start, start) : position], True
        yield self._text[position:end], False


class _TokenWriter:
    """Writes inline tokens, and tracks whether a highlight is open, since one can cross the bounds of an element."""

    def __init__(self) -> None:
        self._is_marked = False
        self._link_attributes = ""
        self._link_end_tag = ""

    def write_tokens(self, tokens: Sequence[Token]) -> str:
        return "".join(map(self._write_token, tokens))

    def _write_token(self, token: Token) -> str:
        if token.type == "code_inline":
            return f"<code>{self._write_text(token.content)}</code>"
        if token.type == "softbreak":
            return self._write_text(" ")
        if token.type == "hardbreak":
            return "<br>"
        if token.type == "image":  # only its description is shown
            description = self.write_tokens(token.children or [])
            self._write_text(_join_attributes(token))
            return description
        if token.type == "link_open":
            return self._open_link(token)
        if token.type == "link_close":
            self._write_text(self._link_attributes)  # a highlight can start or end in the link's target
            return self._link_end_tag
        if token.tag in _FORMATTING_TAGS:
            return f"<{token.tag}>" if token.nesting > 0 else f"</{token.tag}>"
        return self._write_text(token.content)

    def _open_link(self, token: Token) -> str:
        self._link_attributes = _join_attributes(token)
        url = escape(_MARK_PATTERN.sub("", str(token.attrs["href"])))
        self._link_end_tag = "</a>" if is_url(url) else ""
        return f'<a href="{url}" title="{url}" rel="noreferrer" target="_blank">' if is_url(url) else ""

    def _write_text(self, text: str) -> str:
        html = ""
        for part in _MARK_PATTERN.split(text):
            if part in (_MARK_START, _MARK_END):
                self._is_marked = part == _MARK_START
            elif part:
                html += f"<mark>{escape(part)}</mark>" if self._is_marked else escape(part)
        return html


def _join_attributes(token: Token) -> str:
    return " ".join(map(str, token.attrs.values()))
