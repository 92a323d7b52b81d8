"""Splitting a passage into segments: the short spans that the reranker scores and that quotes are built from."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from scholiast.documents.document import BlockKind
from scholiast.knowledge.chunking import HEADING_SEPARATOR
from scholiast.knowledge.spans import BlockSpan, format_table_row, is_prose, split_block, split_table
from scholiast.text.tokenization import extract_index_terms

_TARGET_CHARACTERS = 300  # the reranker's time grows with this, and its accuracy hardly does
_MAX_CHARACTERS = 600


@dataclass(frozen=True, eq=False)
class Segment:
    """A table row, a record, a few lines of code, or a few sentences. Offsets are within the passage."""

    kind: BlockKind
    start: int
    end: int
    columns: str  # the header, if the segment is a table row
    text: str  # as the reranker reads it: a row's cells are labelled with their columns
    terms: frozenset[str]


@lru_cache(maxsize=4096)
def split_into_segments(text: str, blocks: tuple[BlockSpan, ...], columns: str) -> tuple[Segment, ...]:
    """Split a passage's `text` along its `blocks`. `columns` is the header of a table that began earlier."""
    segments = []
    pending_spans: list[BlockSpan] = []
    for block in blocks:
        if block.kind not in ("table", "record"):
            pending_spans += _split_prose_or_code(text, block)
            continue
        segments += [_create_segment(text, span) for span in _merge_spans(pending_spans)]
        pending_spans = []
        if block.kind == "table":
            header, rows = split_table(text, block, columns, len(text))  # a cut row would not fit its header
            segments += [_create_segment(text, row, header) for row in rows]
        elif block.end - block.start <= _MAX_CHARACTERS:
            segments.append(_create_segment(text, block))
        else:
            segments += [_create_segment(text, span) for span in _split_evenly(text, block)]
    segments += [_create_segment(text, span) for span in _merge_spans(pending_spans)]
    return tuple(segments) or (_create_segment(text, BlockSpan("paragraph", 0, len(text))),)


def format_for_reranker(segment: Segment, context: str, query_terms: frozenset[str]) -> str:
    """Prefix `segment` with its own heading, and with the outer ones in `context` that add a query term."""
    *outer_headings, heading = context.removesuffix(HEADING_SEPARATOR + segment.columns).split(HEADING_SEPARATOR)
    headings = [heading]
    missing_terms = query_terms - segment.terms - get_heading_terms(heading)
    for outer_heading in reversed(outer_headings):
        if supplied_terms := missing_terms & get_heading_terms(outer_heading):
            headings.insert(0, outer_heading)
            missing_terms -= supplied_terms
    return f"{': '.join(headings)}: {segment.text}" if heading else segment.text


@lru_cache(maxsize=20_000)
def get_heading_terms(heading: str) -> frozenset[str]:
    return frozenset(extract_index_terms(heading))


def _split_prose_or_code(text: str, block: BlockSpan) -> list[BlockSpan]:
    max_length = _TARGET_CHARACTERS if is_prose(block.kind) else _MAX_CHARACTERS
    return [block] if block.end - block.start <= max_length else list(_split_evenly(text, block))


def _split_evenly(text: str, block: BlockSpan) -> Iterator[BlockSpan]:
    """Group the sentences or lines of `block` into spans of about equal length."""
    length = block.end - block.start
    target_length = length / math.ceil(length / _TARGET_CHARACTERS)
    current: BlockSpan | None = None
    for part in split_block(text, block, _MAX_CHARACTERS):
        if current is None:
            current = part
        elif (part.start + part.end) / 2 - current.start <= target_length:
            current = current._replace(end=part.end)
        else:
            yield current
            current = part
    if current:
        yield current


def _merge_spans(spans: Sequence[BlockSpan]) -> list[BlockSpan]:
    """Join short neighbours, such as a command and its introduction."""
    merged: list[BlockSpan] = []
    for span in spans:
        if merged and span.end - merged[-1].start <= _TARGET_CHARACTERS:
            merged[-1] = merged[-1]._replace(end=span.end)
        else:
            merged.append(span)
    return merged


def _create_segment(text: str, span: BlockSpan, columns: str = "") -> Segment:
    segment_text = format_table_row(columns, text[span.start : span.end])
    return Segment(span.kind, span.start, span.end, columns, segment_text, frozenset(extract_index_terms(segment_text)))
