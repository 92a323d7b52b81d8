"""Embedding arbitrary text in Markdown, so that it displays as written."""

import re

from scholiast.core.formatting import escape_invisible_characters, replace_control_characters

_INLINE_MARKUP = re.compile(r"[\\`*_\[\]<>&~|]")
_BLOCK_MARKUP = re.compile(r"^([ \t]*)([#+=-])|^([ \t]*\d+)([.)])(?=\s|$)", re.MULTILINE)
_MIN_FENCE_LENGTH = 3


def escape_markdown(text: str) -> str:
    escaped = _INLINE_MARKUP.sub(r"\\\g<0>", replace_control_characters(text))
    return _BLOCK_MARKUP.sub(r"\1\3\\\2\4", escaped)


def format_block_quote(text: str) -> str:
    return "\n".join(f"> {line.strip()}" for line in escape_markdown(text).split("\n"))


def format_code_block(text: str) -> str:
    """Return a fenced block that `text` cannot close. Invisible characters are shown as code points."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(longest_run + 1, _MIN_FENCE_LENGTH)
    lines = map(escape_invisible_characters, text.removesuffix("\n").split("\n"))
    return "\n".join([fence, *lines, fence])
