"""Stored passages, split into the statements that dispute detection compares: sentences and table rows."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from sqlalchemy import Row

from scholiast.knowledge.chunking import HEADING_SEPARATOR
from scholiast.knowledge.disputes.publications import get_publication
from scholiast.knowledge.spans import BlockSpan, format_table_row, is_prose, split_block, split_table
from scholiast.text.tokenization import extract_query_terms, stem_words

_MAX_STATEMENT_LENGTH = 600
_MAX_NOTE_LENGTH = 300
_MIN_STANDALONE_TERMS = 3  # "The default is 3" has too few to identify its subject
_KEY_WORD = re.compile(r"(?<!\w)-?\d+(?:,\d{3})*(?![\w./:])|(?<!\w)-?\w+(?:[./:]\w+)*|[$€£¥%]")
_NAME = re.compile(r"(?<=\s)[A-Z]\w*")
_SECTION_NUMBER = re.compile(r"^(?:[A-Z]|\d+)(?:\.\d+)*\. ")
_CROSS_REFERENCE = re.compile(
    r"((?i:\b(?:section|chapter|appendix))|\b(?:Figure|Table|Example)(?= \w+\.\d)) (?:[A-Z]\.)?\d+(?:\.\d+)*\b"
)
_IDENTIFIER = re.compile(r"\w*[^\W\d_]\w*(?:[_.][^\W\d]\w*)+|\b[a-z]+[A-Z]\w*|(?<![\w-])--?[a-zA-Z][\w-]*|\w+(?=\(\))")


@lru_cache(maxsize=4096)
def extract_terms(text: str) -> frozenset[str]:
    """Return the stems of `text`, without stop words and numbers."""
    return frozenset(word for word in extract_query_terms(text).words if not word[0].isdigit())


def extract_name_terms(text: str) -> frozenset[str]:
    """Return the terms of the capitalized words in `text`, apart from its first word."""
    return extract_terms(" ".join(_NAME.findall(text)))


def extract_identifiers(text: str) -> frozenset[str]:
    """Return the tokens of `text` that have the syntax of a setting, function or option, in lower case."""
    return frozenset(identifier.lower() for identifier in _IDENTIFIER.findall(text))


def _prefix_headings(headings: list[str], text: str) -> str:
    """Section numbers are removed, because they would be compared as values."""
    return ": ".join([*(_SECTION_NUMBER.sub("", heading) for heading in headings if heading), text])


class ParsedPassage:
    """A passage that is split and tokenized on demand."""

    def __init__(self, row: Row[Any]) -> None:
        self.row = row
        self.id: int = row.id
        self.source_id: int = row.source
        self.text: str = row.text
        self.context: str = row.context.removesuffix(HEADING_SEPARATOR + row.columns)
        self.heading = self.context.rpartition(HEADING_SEPARATOR)[2]
        self.publication = get_publication(row.root, row.location)

    @cached_property
    def heading_terms(self) -> frozenset[str]:
        """The terms of the title and all headings."""
        return extract_terms(self.context)

    @cached_property
    def terms(self) -> frozenset[str]:
        """Every stem of the text and the headings."""
        return frozenset(stem_words(f"{self.context}\n{self.text}"))

    @cached_property
    def statements(self) -> list[Statement]:
        statements: list[Statement] = []
        for block in map(BlockSpan._make, self.row.blocks):
            if block.kind == "table":
                columns, rows = split_table(self.text, block, self.row.columns, _MAX_STATEMENT_LENGTH)
                statements += [Statement(self, row.start, row.end, columns) for row in rows if columns]
            elif is_prose(block.kind) and block.kind != "heading":
                statements += self._split_sentences(block)
        return statements

    def is_sibling_of(self, other: ParsedPassage) -> bool:
        """Return whether `other` is in the same publication, unless this is a short note and `other` a section."""
        is_note = HEADING_SEPARATOR not in self.context and len(self.text) <= _MAX_NOTE_LENGTH
        return self.publication == other.publication and not (is_note and HEADING_SEPARATOR in other.context)

    def get_statement(self, start: int, end: int) -> Statement:
        """Return the statement at the stored span from `start` to `end`."""
        is_in_table = any(kind == "table" and low <= start < high for kind, low, high in self.row.blocks)
        rows = (row for row in self.statements if row.start == start) if is_in_table else iter(())
        return next(rows, Statement(self, start, end))

    def _split_sentences(self, block: BlockSpan) -> Iterator[Statement]:
        spans: list[BlockSpan] = []
        for span in split_block(self.text, block, _MAX_STATEMENT_LENGTH):
            # Undo a split inside a dotted name, such as os.PathLike.
            if spans and spans[-1].end == span.start and self.text[span.start - 1] == ".":
                spans[-1] = span._replace(start=spans[-1].start)
            else:
                spans.append(span)
        for _, start, end in spans:
            if self.text[end - 1] not in "?:":  # a question or an introduction asserts nothing
                yield Statement(self, start, end)


@dataclass(frozen=True, eq=False)
class Statement:
    passage: ParsedPassage
    start: int  # relative to the passage
    end: int
    columns: str = ""  # the table header, if this is a row

    @property
    def quote(self) -> str:
        return self.passage.text[self.start : self.end]

    @cached_property
    def text(self) -> str:
        """The quote on one line, for comparison. The cells of a row are labelled with their columns.

        The number of a cross-reference is removed, because "see Section 5.7" states no value.
        """
        line = " ".join(format_table_row(self.columns, self.quote).split())
        return _CROSS_REFERENCE.sub(r"\1", line)

    @property
    def position(self) -> tuple[int, int]:
        return self.passage.id, self.start

    @cached_property
    def key(self) -> str:
        """A hash that is independent of location, line wrapping and markup. Stored dispute ids derive from it."""
        words = _KEY_WORD.findall(self.quote.casefold())
        return hashlib.sha256(" ".join(["", *words]).encode()).hexdigest()

    @property
    def row_label(self) -> str:
        """The first cell, if this is a table row."""
        return self.quote.strip("| ").partition(" | ")[0] if self.columns else ""

    @cached_property
    def standalone_text(self) -> str:
        """The text, preceded by its heading if only that identifies the subject."""
        heading = self.passage.heading
        is_reference_entry = heading != self.passage.context and extract_identifiers(heading)
        if is_reference_entry or len(self.terms) < _MIN_STANDALONE_TERMS:
            return _prefix_headings([heading], self.text)
        return self.text

    def format_as_premise(self, hypothesis: Statement) -> str:
        """Return the text with its heading, and with the title if that adds a term of `hypothesis`."""
        passage = self.passage
        title = passage.context.partition(HEADING_SEPARATOR)[0]
        missing_terms = hypothesis.terms - self.terms - extract_terms(passage.heading)
        headings = [title, passage.heading] if missing_terms & extract_terms(title) else [passage.heading]
        return _prefix_headings(headings, self.text)

    @cached_property
    def terms(self) -> frozenset[str]:
        return extract_terms(self.text)

    @cached_property
    def name_terms(self) -> frozenset[str]:
        return extract_name_terms(self.text)

    @cached_property
    def identifiers(self) -> frozenset[str]:
        """The identifiers in the text and in its own heading."""
        return extract_identifiers(f"{self.passage.heading} {self.text}")

    def overlaps_range(self, start: int, end: int) -> bool:
        """Return whether this statement overlaps the span from `start` to `end`, which are offsets in the source."""
        offset: int = self.passage.row.start
        return offset + self.start < end and start < offset + self.end
