"""Chunking: splits a document's blocks into passages, the unit that is searched, ranked and displayed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from scholiast.documents.document import Block, Document
from scholiast.knowledge.locators import LocatorSpan
from scholiast.knowledge.spans import BlockSpan, is_prose, split_block
from scholiast.search.collection import SearchCollection
from scholiast.store.schema.sources import passages

PASSAGE_COLLECTION = SearchCollection(
    table=passages,
    label=passages.c.alias + " " + passages.c.context,
    body=passages.c.text,
    embedding_text=passages.c.context + "\n" + passages.c.text,
    embedding_hint="`scholiast study` finishes them.",
)

HEADING_SEPARATOR = " > "
_TARGET_PASSAGE_BYTES = 1200  # about the input size of the default embedder
_MAX_OVERSIZE_RATIO = 1.6  # a passage may exceed the target by this factor, to keep a block whole or with its lead-in
_ENCODING_SAMPLE_CHARACTERS = 2000
_MAX_LABEL_CHARACTERS = 200  # for a title, a heading or a table header
_MAX_GAP_CHARACTERS = 40  # a longer gap between two blocks is not markup, but text that the document reader omitted
_MAX_LINKS_PER_PASSAGE = 50


@dataclass(frozen=True)
class Passage:
    """A chunk of a document. The field names are columns of the `passages` table."""

    start: int  # the offset of `text` in the document's text
    page: int | None
    opens: bool  # true for the first passage under its heading
    context: str  # the title, the headings and `columns`
    heading: str
    columns: str  # the header of a table that started in an earlier passage
    text: str
    blocks: tuple[BlockSpan, ...]  # with offsets in `text`
    links: tuple[str, ...]
    locators: tuple[LocatorSpan, ...]  # with offsets in `text`


@dataclass(frozen=True)
class _Segment:
    """A whole block, or one sentence or line of an oversized block."""

    block: Block
    start: int
    end: int


def split_into_passages(document: Document) -> Iterator[Passage]:
    """Yield the passages of `document` in order. No passage crosses a heading or a page boundary."""
    text = document.text
    target_length = _compute_target_length(text)
    previous_headings = None
    for headings, blocks in _split_into_sections(document):
        segments = [segment for block in blocks for segment in _split_into_segments(text, block, target_length)]
        for group in _group_segments(text, segments, target_length):
            yield _create_passage(document, headings, group, is_section_start=headings != previous_headings)
            previous_headings = headings


def _compute_target_length(text: str) -> int:
    """Convert the target size from bytes to characters. In any script, the token count follows the byte count."""
    sample_step = len(text) // _ENCODING_SAMPLE_CHARACTERS + 1
    sample = text[::sample_step]
    return _TARGET_PASSAGE_BYTES * len(sample) // max(len(sample.encode()), 1)


def _create_passage(
    document: Document, headings: list[str], segments: Sequence[_Segment], is_section_start: bool
) -> Passage:
    start = segments[0].start
    first_block = segments[0].block
    table_header = ""
    if first_block.kind == "table" and start > first_block.start:
        table_start = document.text[first_block.start : first_block.start + _MAX_LABEL_CHARACTERS]
        table_header = table_start.partition("\n")[0]
    context_labels = dict.fromkeys([document.title[:_MAX_LABEL_CHARACTERS], *headings, table_header])
    block_starts = {segment.block: segment.start - start for segment in reversed(segments)}
    block_ends = {segment.block: segment.end - start for segment in segments}
    links = dict.fromkeys(link for block in block_ends for link in block.links)
    return Passage(
        start=start,
        page=first_block.page,
        opens=is_section_start,
        context=HEADING_SEPARATOR.join(label for label in context_labels if label),
        heading=HEADING_SEPARATOR.join(headings),
        columns=table_header,
        text=document.text[start : segments[-1].end],
        blocks=tuple(BlockSpan(block.kind, block_starts[block], end) for block, end in block_ends.items()),
        links=tuple(links)[:_MAX_LINKS_PER_PASSAGE],
        locators=tuple(
            LocatorSpan(block_starts[block], end, block.locator[:_MAX_LABEL_CHARACTERS], block.is_ocr)
            for block, end in block_ends.items()
            if block.locator or block.is_ocr
        ),
    )


def _split_into_sections(document: Document) -> Iterator[tuple[list[str], list[Block]]]:
    """Yield each sequence of contiguous blocks on one page under one heading path, with the labels of that path."""
    heading_path: list[Block] = []
    section_blocks: list[Block] = []
    empty_heading: Block | None = None  # the last heading, until a block follows it
    end_sentinel = Block("heading", 0, 0, level=-1)
    for block in (*document.blocks, end_sentinel):
        if empty_heading and block.kind == "heading" and block.level <= empty_heading.level:
            section_blocks = [empty_heading]  # the section has no body, so the heading is its text
        if section_blocks and _is_section_boundary(document.text, section_blocks[-1], block):
            yield [heading.label[:_MAX_LABEL_CHARACTERS] for heading in heading_path], section_blocks
            section_blocks = []
        empty_heading = None
        if block.kind != "heading":
            section_blocks.append(block)
            continue
        heading_path = [heading for heading in heading_path if heading.level < block.level]
        if block.label:
            heading_path.append(block)
            empty_heading = block


def _is_section_boundary(text: str, previous_block: Block, block: Block) -> bool:
    return (
        block.kind == "heading"
        or block.page != previous_block.page
        or len(text[previous_block.end : block.start].strip()) > _MAX_GAP_CHARACTERS
    )


def _split_into_segments(text: str, block: Block, target_length: int) -> Iterator[_Segment]:
    if block.end - block.start > target_length * _MAX_OVERSIZE_RATIO:
        for span in split_block(text, BlockSpan(block.kind, block.start, block.end), target_length):
            yield _Segment(block, span.start, span.end)
    elif text[block.start : block.end].strip():
        yield _Segment(block, block.start, block.end)


def _group_segments(text: str, segments: Sequence[_Segment], target_length: int) -> Iterator[Sequence[_Segment]]:
    """Yield groups of about equal length, so that the last passage of a section is not a small remainder."""
    start_index = 0
    while start_index < len(segments):
        start_offset = segments[start_index].start
        remaining_length = segments[-1].end - start_offset
        balanced_length = remaining_length / math.ceil(remaining_length / target_length)
        best_end_index = start_index + 1
        lowest_cost = math.inf
        for end_index in range(start_index + 1, len(segments) + 1):
            last_segment = segments[end_index - 1]
            group_length = last_segment.end - start_offset
            if group_length > target_length * _MAX_OVERSIZE_RATIO:
                break
            cost = abs(group_length - balanced_length)
            if end_index < len(segments) and _should_keep_together(text, last_segment, segments[end_index]):
                cost += target_length / 2
            if cost < lowest_cost:
                best_end_index = end_index
                lowest_cost = cost
        yield segments[start_index:best_end_index]
        start_index = best_end_index


def _should_keep_together(text: str, segment: _Segment, next_segment: _Segment) -> bool:
    return (
        segment.block is next_segment.block
        or text[segment.end - 1] in ":："
        or (is_prose(segment.block.kind) and not is_prose(next_segment.block.kind))
        or next_segment.block.kind == "item"
    )
