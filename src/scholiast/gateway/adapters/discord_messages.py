"""Convert Markdown to Discord's own dialect of it."""

import re
from itertools import groupby

from scholiast.gateway.adapters.styled_text import Span, StyledBlock, parse_styled_blocks

_ZERO_WIDTH_SPACE = "\u200b"
# discord.utils.escape_markdown leaves mentions, timestamps and list numbers, which Discord renumbers.
_MARKUP_PATTERN = re.compile(r"[\\*_~`|<>\[#]|@(?=everyone|here)|:(?=\w+:)")
_LIST_MARKER_PATTERN = re.compile(r"^( *\d*)(-|(?<=\d)\.)(?= )", re.MULTILINE)


def format_discord_markdown(markdown: str) -> str:
    return "\n\n".join(_format_block(block) for block in parse_styled_blocks(markdown))


def escape_text(text: str) -> str:
    return _MARKUP_PATTERN.sub(r"\\\g<0>", text)


def _format_block(block: StyledBlock) -> str:
    if block.kind == "code":
        return f"```\n{_separate_backticks(block.text)}\n```"
    groups = groupby(block.spans, lambda span: span.styles)
    text = "".join(_format_span(Span("".join(span.text for span in spans), styles)) for styles, spans in groups)
    text = _LIST_MARKER_PATTERN.sub(r"\1\\\2", text)
    return "> " + text.replace("\n", "\n> ") if block.kind == "quote" else text


def _format_span(span: Span) -> str:
    if "link" in span.styles:
        return f"<{span.text}>"
    if "code" in span.styles:
        return f"`` {_separate_backticks(span.text)} ``" if "`" in span.text else f"`{span.text}`"
    marker = "*" * (2 * ("bold" in span.styles) + ("italic" in span.styles))
    content = span.text.strip()  # a marker next to whitespace is displayed as an asterisk
    return span.text.replace(content, marker + escape_text(content) + marker, 1) if content else span.text


def _separate_backticks(code: str) -> str:
    """Return `code` without consecutive backticks, which would end it, because code has no escape character."""
    return re.sub(r"`(?=`)", f"`{_ZERO_WIDTH_SPACE}", code)
