"""Locating the text that feedback refers to. An anchor stores that text, so it outlives passage ids and offsets."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from sqlalchemy import Connection, select

from scholiast.knowledge.chunking import HEADING_SEPARATOR
from scholiast.knowledge.quote_completion import QuotedSpan
from scholiast.knowledge.retrieval import RankedPassage, load_overlapping_passages
from scholiast.knowledge.sections import strip_section_number
from scholiast.store.schema.sources import source_texts, sources

# A shorter text, such as "The default is on.", means something else under another heading.
MIN_SELF_CONTAINED_CHARACTERS = 80
_MAX_OCCURRENCES = 200


@dataclass(frozen=True)
class Anchor:
    """A quote within one passage, as it was when the feedback was given."""

    source_id: int  # survives a rename, and `source` survives a removal followed by an ingestion
    source: str
    heading: str
    quote: str
    start: int


def create_anchor(span: QuotedSpan) -> Anchor:
    row = span.passage.row
    return Anchor(row.source, row.location, row.heading, span.text, row.start + span.start)


def get_source_offsets(span: QuotedSpan) -> tuple[int, int]:
    """Return the start and the end of `span` in the text of its source."""
    return span.passage.row.start + span.start, span.passage.row.start + span.end


def locate_anchor(connection: Connection, anchor: Anchor) -> list[QuotedSpan]:
    """Return the spans that now hold the quote of `anchor`, one for each passage, or none if it no longer exists."""
    query = select(sources.c.id).where((sources.c.id == anchor.source_id) | (sources.c.location == anchor.source))
    source_id = connection.scalar(query.order_by(sources.c.id).limit(1))
    if source_id is None:
        return []
    occurrences = find_occurrences(connection, source_id, compile_exact_pattern(anchor.quote))
    heading = _normalize_heading(anchor.heading)
    candidates = [spans for spans in occurrences if _normalize_heading(spans[0].passage.row.heading) == heading]
    if not candidates and len(occurrences) == 1 and len(anchor.quote) >= MIN_SELF_CONTAINED_CHARACTERS:
        candidates = occurrences
    return select_nearest_occurrence(candidates, anchor.start)


def select_nearest_occurrence(occurrences: Sequence[list[QuotedSpan]], offset: int) -> list[QuotedSpan]:
    return min(occurrences, key=lambda spans: abs(get_source_offsets(spans[0])[0] - offset), default=[])


def compile_exact_pattern(quote: str) -> re.Pattern[str]:
    """Return a pattern for `quote` that ignores only the amount of whitespace, and does not match within a word."""
    body = r"\s+".join(map(re.escape, quote.split()))
    return re.compile(rf"(?<![A-Za-z0-9](?=[A-Za-z0-9])){body}(?!(?<=[A-Za-z0-9])[A-Za-z0-9])")


def compile_lenient_pattern(quote: str) -> re.Pattern[str]:
    """Return a pattern for the words of `quote`, which may have been copied from a page without its markup."""
    body = r"[\W_]+".join(re.findall(r"[^\W_]+", quote))
    return re.compile(rf"(?<![^\W_]){body}(?![^\W_])", re.IGNORECASE)


def find_occurrences(connection: Connection, source_id: int, pattern: re.Pattern[str]) -> list[list[QuotedSpan]]:
    """Return each match of `pattern` in the source `source_id`, as one span for each passage that it overlaps."""
    text = connection.scalar(select(source_texts.c.text).where(source_texts.c.source == source_id)) or ""
    occurrences = []
    for match in islice(pattern.finditer(text), _MAX_OCCURRENCES):
        passages = load_overlapping_passages(connection, source_id, *match.span()) if match[0] else []
        if passages:
            occurrences.append([_create_span(passage, *match.span()) for passage in passages])
    return occurrences


def _create_span(passage: RankedPassage, source_start: int, source_end: int) -> QuotedSpan:
    start = max(source_start - passage.row.start, 0)
    end = min(source_end - passage.row.start, len(passage.row.text))
    block = next((block for block in passage.blocks if start < block.end), passage.blocks[-1])
    columns = next((segment.columns for segment in passage.segments if segment.start <= start < segment.end), "")
    return QuotedSpan(passage, block.kind, start, end, columns)


def _normalize_heading(heading: str) -> list[str]:
    """Return the two innermost headings without section numbers, which change when a section is inserted."""
    return [strip_section_number(part) for part in heading.split(HEADING_SEPARATOR)[-2:]]
