"""Splitting a passage into excerpts: the sentences, rows and listings that a claim is checked against."""

import re
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from typing import Any, Protocol

from scholiast.documents.document import BlockKind
from scholiast.knowledge.retrieval import RankedPassage
from scholiast.knowledge.spans import DELIMITER_LINE_PATTERN, BlockSpan, is_prose, split_block, split_table

_MAX_EXCERPT_CHARACTERS = 600
_CODE_EXCERPT_CHARACTERS = 300  # the lines of a long code block are scored in groups of this size
_ADMONITION_LABEL_PATTERN = re.compile(r"[A-Z][a-z]+:?")  # such as "Note" or "Tip", alone on its line
_ANAPHORA_PATTERN = re.compile(r"(It|Its|They|Their|He|She|His|Her|This|These|That|Those|However|Otherwise)\b")


class ExcerptSource(Protocol):
    """A passage of a studied source, or of a text that a tool returned."""

    @property
    def row(self) -> Any:
        """An object with the attributes of `chunking.Passage`, `id` and `location`."""


@dataclass(eq=False)
class Excerpt[P: ExcerptSource = RankedPassage]:
    """A sentence, table row, record or group of code lines, linked to its neighbors in the passage."""

    passage: P
    kind: BlockKind
    start: int  # an offset in the passage's text, as is `end`
    end: int
    columns: str = ""  # the table header, if this is a table row
    next: Excerpt[P] | None = None
    required_context: list[Excerpt[P]] = field(default_factory=list)  # needed to understand this excerpt

    @property
    def text(self) -> str:
        text: str = self.passage.row.text[self.start : self.end]
        return text


def split_into_excerpts[P: ExcerptSource](passage: P) -> list[Excerpt[P]]:
    """Return the excerpts of `passage` in order."""
    blocks = _split_passage_blocks(passage)
    for block_index, block in enumerate(blocks):
        for excerpt, next_excerpt in pairwise(block):
            if is_prose(next_excerpt.kind) and _ANAPHORA_PATTERN.match(next_excerpt.text):
                next_excerpt.required_context.append(excerpt)
        following_blocks = blocks[block_index + 1 :]
        if is_prose(block[-1].kind) and following_blocks:
            _link_introduction(block[-1], following_blocks)
    excerpts = [excerpt for block in blocks for excerpt in block]
    if len(blocks) == 1:
        return excerpts
    return [excerpt for excerpt in excerpts if not _ADMONITION_LABEL_PATTERN.fullmatch(excerpt.text)]


def group_adjacent_excerpts[P: ExcerptSource](excerpts: list[Excerpt[P]]) -> list[list[Excerpt[P]]]:
    """Group `excerpts` into contiguous quotes, ordered by the first occurrence of their passage and then by offset."""
    passage_ids = list(dict.fromkeys(excerpt.passage.row.id for excerpt in excerpts))
    # Compare positions, not objects: a passage can be split twice, as a result and as the successor of another.
    excerpts_by_position = {(passage_ids.index(excerpt.passage.row.id), excerpt.start): excerpt for excerpt in excerpts}
    groups: list[list[Excerpt[P]]] = []
    for _, excerpt in sorted(excerpts_by_position.items()):
        if groups and _is_followed_by(groups[-1][-1], excerpt):
            groups[-1].append(excerpt)
        else:
            groups.append([excerpt])
    return groups


def _is_followed_by[P: ExcerptSource](excerpt: Excerpt[P], other: Excerpt[P]) -> bool:
    successor = excerpt.next
    return successor is not None and successor.passage.row.id == other.passage.row.id and successor.start == other.start


def _split_passage_blocks[P: ExcerptSource](passage: P) -> list[list[Excerpt[P]]]:
    """Return the excerpts of each non-empty block, with `next` set."""
    blocks = []
    for span in passage.row.blocks:
        if excerpts := _split_block_into_excerpts(passage, BlockSpan(*span)):
            blocks.append(excerpts)
    for excerpt, next_excerpt in pairwise(excerpt for block in blocks for excerpt in block):
        excerpt.next = next_excerpt
    return blocks


def _split_block_into_excerpts[P: ExcerptSource](passage: P, block: BlockSpan) -> list[Excerpt[P]]:
    text = passage.row.text
    if block.kind in ("code", "record") and block.end - block.start <= _MAX_EXCERPT_CHARACTERS:
        return [Excerpt(passage, block.kind, block.start, block.end)]
    if block.kind == "table":
        header, rows = split_table(text, block, passage.row.columns, _MAX_EXCERPT_CHARACTERS)
        return [Excerpt(passage, row.kind, row.start, row.end, header) for row in rows]
    spans = split_block(text, block, _MAX_EXCERPT_CHARACTERS)
    excerpts = [Excerpt(passage, span.kind, span.start, span.end) for span in spans]
    return _merge_code_lines(excerpts) if block.kind == "code" else excerpts


def _merge_code_lines[P: ExcerptSource](lines: list[Excerpt[P]]) -> list[Excerpt[P]]:
    """Merge the `lines` of a long code block into larger excerpts, each of which requires all the others."""
    merged = lines[:1]
    for line in lines[1:]:
        if line.end - merged[-1].start <= _CODE_EXCERPT_CHARACTERS or DELIMITER_LINE_PATTERN.fullmatch(line.text):
            merged[-1].end = line.end
        else:
            merged.append(line)
    for excerpt in merged:
        excerpt.required_context = [other for other in merged if other is not excerpt]
    return merged


def _link_introduction[P: ExcerptSource](sentence: Excerpt[P], following_blocks: list[list[Excerpt[P]]]) -> None:
    """Link the last `sentence` of a paragraph to the code or list that it introduces, if any."""
    next_excerpt = following_blocks[0][0]
    ends_with_colon = sentence.text.endswith((":", "："))
    if next_excerpt.kind == "item" and (sentence.kind != "item" or ends_with_colon):
        list_items = list(takewhile(lambda block: block[0].kind == "item", following_blocks))
        for item in list_items:
            item[0].required_context.append(sentence)
    elif next_excerpt.kind == "code":
        next_excerpt.required_context.insert(0, sentence)
