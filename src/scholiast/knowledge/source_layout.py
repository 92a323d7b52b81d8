"""The block structure of a range of stored text, and the current position of a quote, for displaying sources."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection, Row, bindparam, func, select

from scholiast.documents.document import BlockKind
from scholiast.documents.registry import get_reader_name, get_reader_suffix
from scholiast.knowledge.source_repository import load_source_text, resolve_source_id
from scholiast.store.database import Database
from scholiast.store.schema.sources import passages, source_texts, sources

_PREFIX_CHARACTERS = 24
_DIGEST_CHARACTERS = 12
_MAX_INDENT_CHARACTERS = 80
_MAX_RELOCATION_CANDIDATES = 1000

_TEXT_QUERY = (
    select(
        *sources.c["id", "reader_versions"],
        func.substr(source_texts.c.text, bindparam("position"), bindparam("length")).label("text"),
    )
    .join(source_texts)
    .where(sources.c.location == bindparam("location"))
)
_FIRST_PASSAGE_START = (
    select(func.max(passages.c.start))
    .where(passages.c.source == bindparam("source"), passages.c.start <= bindparam("start"))
    .correlate(None)
    .scalar_subquery()
)
_PASSAGE_QUERY = (
    select(*passages.c["start", "text", "blocks", "columns"])
    .where(
        passages.c.source == bindparam("source"),
        passages.c.start >= func.coalesce(_FIRST_PASSAGE_START, 0),
        passages.c.start < bindparam("end"),
    )
    .order_by(passages.c.start)
)


@dataclass(frozen=True)
class LayoutBlock:
    """A block, clipped to its layout. `start` and `end` are offsets in `TextLayout.text`."""

    kind: BlockKind
    start: int
    end: int
    header: str = ""  # the header row of a table that starts before the layout


@dataclass(frozen=True)
class TextLayout:
    """A range of a source's stored text. Headings and other unindexed text lie between `blocks`."""

    text: str
    blocks: tuple[LayoutBlock, ...]
    indent: str = ""  # the indentation of the first line, which precedes `text`
    is_markdown: bool = False


@dataclass(frozen=True)
class QuoteFingerprint:
    """Identifies a quote in a few characters, so that a link can tell whether its offsets still select that quote."""

    prefix: str
    digest: str

    @classmethod
    def from_quote(cls, quote: str) -> QuoteFingerprint:
        digest = hashlib.sha256(quote.encode(errors="replace")).hexdigest()
        return cls(quote[:_PREFIX_CHARACTERS], digest[:_DIGEST_CHARACTERS])


class SourceLayoutService:
    """The service that `expert.source_layouts` returns."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def load_layout(self, location: str, start: int, end: int) -> TextLayout | None:
        """Return the text of the source at `location` from `start` to `end`, or None if there is no such source."""
        margin = min(start, _MAX_INDENT_CHARACTERS)
        parameters = {"location": location, "position": start - margin + 1, "length": margin + end - start}
        with self._database.read() as connection:
            source = connection.execute(_TEXT_QUERY, parameters).first()
            if source is None:
                return None
            rows = connection.execute(_PASSAGE_QUERY, {"source": source.id, "start": start, "end": end}).all()
        text = source.text[margin:]
        line_prefix = source.text[:margin].rpartition("\n")[2]
        reader_names = set(source.reader_versions) or {get_reader_name(get_reader_suffix(location) or "")}
        if reader_names == {"code"}:
            blocks = [LayoutBlock("code", 0, len(text))]
        else:
            blocks = _merge_split_blocks(text, _clip_blocks(rows, start, len(text)))
        indent = line_prefix if line_prefix.isspace() else ""
        return TextLayout(text, tuple(blocks), indent, bool(reader_names & {"markdown", "notebook"}))

    def locate_quote(self, name: str, start: int, length: int, fingerprint: QuoteFingerprint) -> int | None:
        """Return the offset nearest to `start` at which the source `name` has the quote of `length` characters.

        Returns None if the source no longer contains it, and raises `NotFoundError` if there is no such source.
        """
        with self._database.read() as connection:
            text = load_source_text(connection, resolve_source_id(connection, name))

        def is_quote_at(offset: int) -> bool:
            return QuoteFingerprint.from_quote(text[offset : offset + length]).digest == fingerprint.digest

        if is_quote_at(start):
            return start
        offsets = filter(is_quote_at, _find_occurrences(text, fingerprint.prefix))
        return min(offsets, key=lambda offset: abs(offset - start), default=None)

    def locate_mention(self, name: str, heading: str, page: int | None, term: str) -> tuple[int, int]:
        """Return the first span of `term` under `heading` and on `page` of the source `name`.

        If that section does not contain `term`, the span is empty, and at the section's start.
        """
        with self._database.read() as connection:
            rows = _load_section_passages(connection, resolve_source_id(connection, name), heading, page)
        for row in rows:
            if match := re.search(rf"(?<!\w){re.escape(term)}", row.text, re.IGNORECASE):
                return row.start + match.start(), row.start + match.end()
        section_start = rows[0].start if rows else 0
        return section_start, section_start


def _load_section_passages(
    connection: Connection, source_id: int, heading: str, page: int | None
) -> Sequence[Row[Any]]:
    query = select(*passages.c["start", "text"]).where(passages.c.source == source_id, passages.c.heading == heading)
    if page:
        query = query.where(passages.c.page == page)
    return connection.execute(query.order_by(passages.c.start)).all()


def _find_occurrences(text: str, prefix: str) -> Iterator[int]:
    offset = -1
    for _ in range(_MAX_RELOCATION_CANDIDATES):
        offset = text.find(prefix, offset + 1)
        if offset < 0:
            return
        yield offset


def _clip_blocks(rows: Sequence[Row[Any]], start: int, length: int) -> Iterator[LayoutBlock]:
    for row in rows:
        for kind, block_start, block_end in row.blocks:
            clipped_start = max(row.start + block_start - start, 0)
            clipped_end = min(row.start + block_end - start, length)
            if clipped_start >= clipped_end:
                continue
            header = ""
            if kind == "table" and block_start == 0 and row.columns:
                header = row.columns
            elif kind == "table" and row.start + block_start < start:
                header = row.text[block_start:block_end].partition("\n")[0]
            yield LayoutBlock(kind, clipped_start, clipped_end, header)


def _merge_split_blocks(text: str, blocks: Iterator[LayoutBlock]) -> list[LayoutBlock]:
    """Join the parts of each code block, table or paragraph that was split among several passages."""
    merged: list[LayoutBlock] = []
    for block in blocks:
        if merged and _is_continuation(text, merged[-1], block):
            merged[-1] = replace(merged[-1], end=block.end)
        else:
            merged.append(block)
    return merged


def _is_continuation(text: str, previous: LayoutBlock, block: LayoutBlock) -> bool:
    gap = text[previous.end : block.start]
    if block.kind != previous.kind or gap.strip():
        return False
    if block.kind == "code":
        return not text.endswith(("```", "~~~"), 0, previous.end) and not text.startswith(("```", "~~~"), block.start)
    if block.kind == "table":
        return gap.count("\n") <= 1
    return "\n" not in gap
