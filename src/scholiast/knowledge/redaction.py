"""Redacts a document before it is split, so that no passage or quote can hold part of a secret."""

from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate

from scholiast.core.redaction.redactor import PLACEHOLDER, Redactor, replace_spans
from scholiast.core.spans import Span
from scholiast.documents.document import Block, Document


def redact_document(document: Document, redactor: Redactor) -> Document:
    """Return `document` with the secrets that `redactor` finds replaced in its text and metadata."""
    spans = redactor.find_secrets(document.text)
    blocks = _shift_blocks(document.blocks, spans) if spans else document.blocks
    if redactor.find_secrets("\n".join(map(_join_metadata, blocks))):  # one search is much faster than one per block
        blocks = tuple(_redact_metadata(block, redactor) for block in blocks)
    warnings = tuple(map(redactor, document.warnings))
    return Document(redactor(document.title), replace_spans(document.text, spans), blocks, warnings)


def _shift_blocks(blocks: tuple[Block, ...], spans: list[Span]) -> tuple[Block, ...]:
    """A secret that covers several blocks leaves its placeholder in the first. Blocks inside it are dropped."""
    starts = [start for start, _ in spans]
    shifts = list(accumulate(len(PLACEHOLDER) - (end - start) for start, end in spans))

    def map_offset(offset: int) -> int:
        index = bisect_right(starts, offset - 1) - 1  # the last span that starts before `offset`
        if index < 0:
            return offset
        _, span_end = spans[index]
        return max(offset, span_end) + shifts[index]

    shifted_blocks = []
    for block in blocks:
        start = map_offset(block.start)
        end = map_offset(block.end)
        if start < end or block.start == block.end:
            shifted_blocks.append(replace(block, start=start, end=end))
    return tuple(shifted_blocks)


def _join_metadata(block: Block) -> str:
    return "\n".join([block.label, block.locator, *block.links])


def _redact_metadata(block: Block, redactor: Redactor) -> Block:
    if not redactor.find_secrets(_join_metadata(block)):
        return block
    links = tuple(map(redactor, block.links))
    return replace(block, label=redactor(block.label), locator=redactor(block.locator), links=links)
