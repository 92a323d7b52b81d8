"""Splits a block into spans: sentences for prose, and lines for code, tables and records."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import sentencex

from scholiast.documents.document import BlockKind

DELIMITER_LINE_PATTERN = re.compile(r"[\s|:+=-]*|\s*(```|~~~)\S*")  # a table's separator row, or a code fence
_SENTENCE_WINDOW_CHARACTERS = 8000  # per call of the sentence splitter, which keeps the total cost linear
_NON_ASCII_SPACE_PATTERN = re.compile(r"[^\S\x00-\x7f]")  # sentencex panics on one before an initial, as in "9 A."
_MAX_LIST_MARKER_CHARACTERS = 3  # the splitter reports a marker such as "1." as a sentence


class BlockSpan(NamedTuple):
    """A range of offsets in a text, with the kind of the block that contains it."""

    kind: BlockKind
    start: int
    end: int


def is_prose(kind: BlockKind) -> bool:
    return kind not in ("code", "table", "record")


def split_block(text: str, block: BlockSpan, max_length: int) -> Iterator[BlockSpan]:
    """Yield the non-blank sentences or lines of `block` in `text`, splitting any that exceeds `max_length`."""
    is_prose_block = is_prose(block.kind)
    boundaries = _find_sentence_ends(text, block) if is_prose_block else _find_line_ends(text, block)
    start = block.start
    for boundary in boundaries:
        while start < boundary:
            end = boundary if boundary - start <= max_length else _find_wrap_offset(text, start, max_length)
            segment = text[start:end]
            if segment.strip():
                indent = len(segment) - len(segment.lstrip()) if is_prose_block else 0
                yield BlockSpan(block.kind, start + indent, start + len(segment.rstrip()))
            start = end


def split_table(text: str, table: BlockSpan, inherited_header: str, max_length: int) -> tuple[str, list[BlockSpan]]:
    """Return the header and the data rows of `table`, with rows split at `max_length`.

    `inherited_header` is the header of a table that started before `text`, or empty.
    """
    lines = split_block(text, table, max_length)
    rows = [line for line in lines if not DELIMITER_LINE_PATTERN.fullmatch(text, line.start, line.end)]
    if inherited_header and table.start == 0:
        return inherited_header, rows
    if len(rows) <= 1:
        return "", rows
    header_row, *data_rows = rows
    return text[header_row.start : header_row.end], data_rows


def format_table_row(header: str, row: str) -> str:
    """Return `row` as "column: cell" pairs, which the reranker scores far more accurately than a grid.

    If `header` is empty, `row` is returned unchanged.
    """
    if not header:
        return row
    column_names = _split_cells(header)
    cells = _split_cells(row)
    if len(column_names) != len(cells):
        return f"{header.strip()}: {row.strip()}"
    return "; ".join(f"{name.strip()}: {cell.strip()}" for name, cell in zip(column_names, cells, strict=True))


def _split_cells(line: str) -> list[str]:
    return line.strip("| ").split(" | ")


def _find_wrap_offset(text: str, start: int, max_length: int) -> int:
    """Return the offset after the last newline, or else space, in the second half of `max_length` characters."""
    min_offset = start + max_length // 2
    max_offset = start + max_length
    for separator in ("\n", " "):
        offset = text.rfind(separator, min_offset, max_offset)
        if offset >= 0:
            return offset + 1
    return max_offset


def _find_line_ends(text: str, block: BlockSpan) -> Iterator[int]:
    for newline in re.finditer("\n", text[block.start : block.end]):
        yield block.start + newline.end()
    yield block.end


def _find_sentence_ends(text: str, block: BlockSpan) -> Iterator[int]:
    window_start = block.start
    while window_start < block.end:
        window_end = min(window_start + _SENTENCE_WINDOW_CHARACTERS, block.end)
        window = _NON_ASCII_SPACE_PATTERN.sub(" ", text[window_start:window_end])
        sentences = sentencex.get_sentence_boundaries("en", window)
        sentence_ends = [
            window_start + sentence["end_index"]
            for sentence in sentences[:-1]  # the last sentence can continue in the next window
            if len(sentence["text"].strip()) > _MAX_LIST_MARKER_CHARACTERS
        ]
        if window_end == block.end or not sentence_ends:
            sentence_ends.append(window_end)
        yield from sentence_ends
        window_start = sentence_ends[-1]
