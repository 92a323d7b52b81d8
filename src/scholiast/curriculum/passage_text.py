"""The sentences and the topic of a stored passage, as quizzes and the plan present them."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Row

from scholiast.knowledge.chunking import HEADING_SEPARATOR
from scholiast.knowledge.sections import strip_section_number
from scholiast.knowledge.spans import BlockSpan, split_block

_MAX_SENTENCE_CHARACTERS = 500


def list_prose_sentences(passage_row: Row[Any]) -> Iterator[str]:
    """Yield each sentence of the paragraphs and list items of `passage_row`, on one line and without a bullet."""
    for block in passage_row.blocks:
        if block[0] in ("paragraph", "item"):
            for span in split_block(passage_row.text, BlockSpan(*block), _MAX_SENTENCE_CHARACTERS):
                yield " ".join(passage_row.text[span.start : span.end].split()).removeprefix("- ")


def list_topic_headings(passage_row: Row[Any]) -> list[str]:
    """Return the title of the source of `passage_row` and, if it differs, the innermost heading. Both lose numbers."""
    headings = [passage_row.title, passage_row.heading.rpartition(HEADING_SEPARATOR)[2] or passage_row.title]
    return list(dict.fromkeys(map(strip_section_number, headings)))
