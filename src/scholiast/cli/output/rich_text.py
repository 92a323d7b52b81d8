"""Wrapped and highlighted text for quotes and search results. The text is never interpreted as markup."""

import re

from rich.console import Console
from rich.text import Text

from scholiast.core.formatting import collapse_whitespace, replace_control_characters
from scholiast.text.query_matches import find_query_matches

INDENT = Text("    ")
QUOTE_MARGIN = Text("│ ", "cyan")

_MAX_CONSOLE_WIDTH = 100
_MIN_WRAP_WIDTH = 20
_SNIPPET_LENGTH = 280
_SNIPPET_LEFT_CONTEXT = 40  # The number of characters before a match at which a snippet may start.
_SNIPPET_RIGHT_MARGIN = 20  # A match this close to the end may be cut off, so it does not count.


def create_console() -> Console:
    """Return a console for standard output that prints text literally."""
    console = Console(highlight=False, markup=False, emoji=False)
    console.width = min(console.width, _MAX_CONSOLE_WIDTH)
    return console


def print_wrapped(
    console: Console, text: Text, margin: Text | str = "", hanging_indent: int = 0, wrap: bool = True
) -> None:
    """Print `text` with `margin` before each line, and `hanging_indent` spaces after it on continuation lines.

    Text is not wrapped in a pipe, or if `wrap` is false, so that code can be copied.
    """
    lines = [text]
    if wrap and console.is_terminal:
        width = max(console.width - len(margin) - hanging_indent, _MIN_WRAP_WIDTH)
        lines = list(text.wrap(console, width))
    for index, line in enumerate(lines):
        line.rstrip()
        indent = " " * hanging_indent if index > 0 else ""
        console.print(Text.assemble(margin, indent, line), soft_wrap=True)


def highlight_query_terms(line: str, query: str) -> Text:
    """Return `line` with the words and symbols of `query` in bold."""
    text = Text(line)
    for match in find_query_matches(line, query):
        text.stylize("bold", *match.span())
    return text


def extract_snippet(passage: str, query: str) -> str:
    """Return the part of `passage` that contains the most distinct words of `query`, on one line."""
    text_without_fences = re.sub(r"(?m)^\s*```.*", "", replace_control_characters(passage))
    text = collapse_whitespace(text_without_fences)
    matches = find_query_matches(text, query)

    def count_distinct_matches(start: int) -> int:
        end = start + _SNIPPET_LENGTH - _SNIPPET_RIGHT_MARGIN
        return len({match.group().lower() for match in matches if start <= match.start() < end})

    candidate_starts = [0]
    for match in matches:
        context_start = max(match.start() - _SNIPPET_LEFT_CONTEXT, 0)
        candidate_starts.append(text.rfind(" ", 0, context_start) + 1)
    start = max(candidate_starts, key=count_distinct_matches)
    prefix = "… " if start > 0 else ""
    if len(text) <= start + _SNIPPET_LENGTH:
        return prefix + text[start:]
    last_space_index = text.rfind(" ", start, start + _SNIPPET_LENGTH)
    end = max(last_space_index, start + _SNIPPET_LENGTH // 2)
    return f"{prefix}{text[start:end]} …"
