"""The plain text reader: paragraphs, list items, and headings that are underlined or start with #."""

import re
from collections.abc import Iterator
from itertools import pairwise

from scholiast.core.formatting import collapse_whitespace
from scholiast.documents.decoding import decode_text
from scholiast.documents.document import Document
from scholiast.documents.verbatim import VerbatimBuilder

_LIST_ITEM_PATTERN = re.compile(r"\s*(?:[-*+•]|\d{1,3}[.)])\s+\S")
_UNDERLINE_PATTERN = re.compile(r"([=\-~*_])\1{2,}")
_ATX_HEADING_PATTERN = re.compile(r"(#{1,6}) +(\w.{0,100})")
_MAX_HEADING_LENGTH = 100
_LEVELS_BY_UNDERLINE = {"=": 1, "*": 1, "-": 2}
_DEFAULT_HEADING_LEVEL = 3


def read_plain_text(data: bytes) -> Document:
    """Parse `data` as plain text. A top-level heading at the start is the title."""
    builder = VerbatimBuilder(decode_text(data))
    for start, stop in _find_paragraph_ranges(builder.lines):
        body_start = _parse_heading(builder, start, stop)
        _parse_body(builder, body_start, stop)
    starts_with_title = builder.blocks and builder.blocks[0].level == 1
    return builder.build_document(builder.blocks[0].label if starts_with_title else "")


def _find_paragraph_ranges(lines: list[str]) -> Iterator[tuple[int, int]]:
    """Yield the start and stop indices of each sequence of non-blank `lines`."""
    start = 0
    for index, line in enumerate([*lines, ""]):
        if not line.strip():
            if start < index:
                yield start, index
            start = index + 1


def _parse_heading(builder: VerbatimBuilder, start: int, stop: int) -> int:
    """Add the heading at line `start`, if there is one, and return the index of the first remaining line."""
    has_overline = _UNDERLINE_PATTERN.fullmatch(builder.lines[start].strip())
    if has_overline:
        start += 1
    if start == stop:
        return stop
    text = builder.lines[start].strip()
    if stop - start == 1:
        if heading := _ATX_HEADING_PATTERN.fullmatch(text):
            builder.add_block("heading", start, stop, level=len(heading[1]), label=heading[2].rstrip("# "))
            return stop
        return start
    underline = _UNDERLINE_PATTERN.fullmatch(builder.lines[start + 1].strip())
    if underline and len(text) <= _MAX_HEADING_LENGTH:
        level = _LEVELS_BY_UNDERLINE.get(underline[1], _DEFAULT_HEADING_LEVEL)
        builder.add_block("heading", start, start + 2, level=level, label=collapse_whitespace(text))
        return start + 2
    return start


def _parse_body(builder: VerbatimBuilder, start: int, stop: int) -> None:
    item_starts = [index for index in range(start, stop) if _LIST_ITEM_PATTERN.match(builder.lines[index])]
    if len(item_starts) == 1 and item_starts[0] != start and not builder.lines[item_starts[0] - 1].endswith(":"):
        item_starts = []  # a sentence that wraps before a dash or a number is not a list
    builder.add_block("paragraph", start, item_starts[0] if item_starts else stop)
    for item_start, item_stop in pairwise([*item_starts, stop]):
        builder.add_block("item", item_start, item_stop)
