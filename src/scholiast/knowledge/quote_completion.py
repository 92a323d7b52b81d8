"""Extending a span to a complete unit: a whole procedure, a command with its introduction, and a warning after it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from scholiast.documents.document import BlockKind
from scholiast.knowledge.answers import Citation
from scholiast.knowledge.locators import find_span_origin
from scholiast.knowledge.retrieval import RankedPassage
from scholiast.knowledge.segments import Segment
from scholiast.knowledge.spans import BlockSpan, split_block
from scholiast.store.trust import TrustRules

_MAX_PROCEDURE_CHARACTERS = 6000
_MAX_LIST_CHARACTERS = 900  # of an unordered list, whose items make sense alone
_MAX_BLOCK_CHARACTERS = 700  # a block up to this length is quoted whole
_MAX_SHORT_SECTION_CHARACTERS = 600
_NUMBERED_ITEM = re.compile(r"\s*(\d{1,9})[.)]\s")
# How document formats label an admonition: "Warning:", "> **Caution**", "> [!IMPORTANT]", ".. note::".
_ADMONITION = re.compile(r"\W*(?:warning|caution|important|danger|note)(?:[:*\]!]|\s*$)", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class QuotedSpan:
    """A span of one passage."""

    passage: RankedPassage
    kind: BlockKind
    start: int
    end: int
    columns: str = ""

    @property
    def text(self) -> str:
        text: str = self.passage.row.text[self.start : self.end]
        return text

    def __len__(self) -> int:
        return self.end - self.start

    def overlaps_span(self, other: QuotedSpan) -> bool:
        return self.passage.row.id == other.passage.row.id and self.start < other.end and other.start < self.end

    def to_citation(self, trust_rules: TrustRules, highlight: tuple[int, int] | None = None) -> Citation:
        """Convert to the public type, with the trust label that `trust_rules` gives the source."""
        hit = self.passage.to_search_hit(trust_rules)
        origin = find_span_origin(self.passage.row.locators, self.start, self.end)
        return Citation(
            source=hit.source,
            title=hit.title,
            heading=hit.heading,
            page=hit.page,
            quote=self.text,
            start=hit.start + self.start,
            end=hit.start + self.end,
            trust=hit.trust,
            locator=origin.locator,
            is_ocr=origin.is_ocr,
            kind=self.kind,
            columns=self.columns,
            highlight=highlight,
        )


def complete_segment(
    passage: RankedPassage, segment: Segment | QuotedSpan, section: Sequence[RankedPassage]
) -> list[QuotedSpan]:
    """Return `segment` and the spans without which it would mislead.

    `section` is `passage` with its neighbours under the same heading, in document order.
    """
    spans = [QuotedSpan(passage, segment.kind, segment.start, segment.end, segment.columns)]
    blocks = [QuotedSpan(member, *block) for member in section for block in member.blocks]
    positions = [
        position
        for position, block in enumerate(blocks)
        if block.passage is passage and block.start < segment.end and segment.start < block.end
    ]
    if not positions or segment.kind in ("table", "record"):
        return spans
    is_short_section = len(section) == 1 and len(passage.row.text) <= _MAX_SHORT_SECTION_CHARACTERS
    if is_short_section and passage.row.opens and passage.row.heading and all(map(_is_text_block, blocks)):
        return blocks
    first, last = positions[0], positions[-1]
    reaches_block_end = blocks[last].end <= segment.end
    if list_range := _find_list(blocks, first, last, reaches_block_end):
        first, last = list_range
        spans += blocks[first : last + 1]
    elif reaches_block_end and last + 1 < len(blocks) and _introduces_block(blocks[last], blocks[last + 1]):
        last += 1
        spans.append(_get_head(blocks[last]))
    if blocks[first].kind == "code":
        spans.append(blocks[first])
    if blocks[first].kind in ("code", "item") and first > 0 and _introduces_block(blocks[first - 1], blocks[first]):
        spans.append(_get_last_sentence(blocks[first - 1]))
    # The paragraph after a listing often qualifies it, as when a message's hint must not be followed.
    if blocks[last].kind == "code" and last + 1 < len(blocks) and blocks[last + 1].kind == "paragraph":
        last += 1
        spans.append(_get_head(blocks[last]))
    return spans + _get_admonitions(blocks[last + 1 :])


def _is_text_block(block: QuotedSpan) -> bool:
    return block.kind not in ("table", "record")


def _introduces_block(block: QuotedSpan, next_block: QuotedSpan) -> bool:
    if block.kind not in ("paragraph", "item"):
        return False
    starts_list = block.kind == "paragraph" and next_block.kind == "item"
    return block.text.endswith((":", "：")) or next_block.kind == "code" or starts_list


def _find_list(blocks: Sequence[QuotedSpan], first: int, last: int, reaches_block_end: bool) -> tuple[int, int] | None:
    """Return the range of the list that `blocks[first:last + 1]` is in or introduces, unless it is too long."""
    candidates = range(first, min(last + (2 if reaches_block_end else 1), len(blocks)))
    anchor = next((position for position in candidates if blocks[position].kind == "item"), None)
    if anchor is None:
        return None
    start = _find_list_boundary(blocks, anchor, -1)
    end = _find_list_boundary(blocks, anchor, 1)
    if end + 1 < len(blocks) and blocks[end + 1].kind == "code":
        end += 1
    max_length = _MAX_PROCEDURE_CHARACTERS if _NUMBERED_ITEM.match(blocks[start].text) else _MAX_LIST_CHARACTERS
    return (start, end) if sum(map(len, blocks[start : end + 1])) <= max_length else None


def _find_list_boundary(blocks: Sequence[QuotedSpan], anchor: int, step: int) -> int:
    """Return the position of the last item in the direction `step` that is in the list of `blocks[anchor]`.

    Other blocks may lie between two numbered steps. Markdown lets every step have the same number.
    """
    boundary = anchor
    number = _get_item_number(blocks[anchor])
    for position in range(anchor + step, len(blocks) if step > 0 else -1, step):
        if blocks[position].kind != "item":
            continue
        other_number = _get_item_number(blocks[position])
        is_adjacent = position == boundary + step
        if number is not None and other_number is not None:
            has_code_between = blocks[position - step].kind == "code"
            repeats_number = other_number == number and (is_adjacent or has_code_between)
            if other_number != number + step and not repeats_number:
                break
        elif not is_adjacent:
            continue
        boundary = position
        number = number if other_number is None else other_number
    return boundary


def _get_item_number(item: QuotedSpan) -> int | None:
    match = _NUMBERED_ITEM.match(item.text)
    return int(match[1]) if match else None


def _get_head(block: QuotedSpan) -> QuotedSpan:
    """Return `block`, or its leading sentences or rows if it is long. A cut listing could be a different command."""
    if block.kind == "code":
        return block
    ends = [part.end for part in _split_span(block) if part.end - block.start <= _MAX_BLOCK_CHARACTERS]
    return QuotedSpan(block.passage, block.kind, block.start, max(ends, default=block.end))


def _get_last_sentence(block: QuotedSpan) -> QuotedSpan:
    return _split_span(block)[-1]


def _split_span(block: QuotedSpan) -> list[QuotedSpan]:
    parts = split_block(block.passage.row.text, BlockSpan(block.kind, block.start, block.end), _MAX_BLOCK_CHARACTERS)
    return [QuotedSpan(block.passage, *part) for part in parts]


def _get_admonitions(following_blocks: Sequence[QuotedSpan]) -> list[QuotedSpan]:
    """Return the admonitions at the start of `following_blocks`. A label may be a block of its own."""
    admonitions: list[QuotedSpan] = []
    for block in following_blocks:
        follows_bare_label = bool(admonitions) and len(admonitions[-1].text.split()) == 1
        if not follows_bare_label and not _ADMONITION.match(block.text):
            break
        admonitions.append(_get_head(block))
    return admonitions
