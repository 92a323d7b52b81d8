"""Build a document as Markdown-like plain text, for the formats whose source cannot be quoted verbatim."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from scholiast.core.errors import ScholiastError
from scholiast.core.formatting import collapse_whitespace
from scholiast.documents.document import Block, BlockKind, Document
from scholiast.documents.registry import MAX_DOCUMENT_BYTES, format_mebibytes

# ANSI color codes, control characters, soft hyphens, zero-width spaces, lone surrogates and noncharacters.
_INVISIBLE_PATTERN = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\xad\u200b\ufeff\ud800-\udfff\ufffe\uffff]")
_FENCE_PATTERN = re.compile("`{3,}")
_BLOCK_SEPARATOR = "\n\n"


def normalize_line(text: str) -> str:
    """Return `text` without invisible characters, and with each run of whitespace collapsed to one space."""
    line = collapse_whitespace(text)
    return line if line.isprintable() else " ".join(_INVISIBLE_PATTERN.sub("", line).split())


class DocumentBuilder:
    """Collects blocks in reading order, each with the current `page`, `locator` and `is_ocr`.

    Blank content adds no block.
    """

    def __init__(self) -> None:
        self.page: int | None = None
        self.locator = ""
        self.is_ocr = False
        self.blocks: list[Block] = []
        self._warnings: dict[str, None] = {}  # an ordered set
        self._block_texts: list[str] = []
        self._text_length = 0

    def add_heading(self, level: int, text: str, links: Iterable[str] = ()) -> None:
        """Add `text` as a heading of `level`."""
        if label := normalize_line(text):
            self._add_block("heading", f"{'#' * min(level, 6)} {label}", links, level, label)

    def close_sections(self, level: int) -> None:
        """End the open sections of `level` and deeper, so that later blocks belong to the enclosing section."""
        self.blocks.append(Block("heading", self._text_length, self._text_length, self.page, level))

    def add_text(self, kind: BlockKind, text: str, links: Iterable[str] = ()) -> None:
        """Add `text` on one line, as a block of `kind`."""
        if line := normalize_line(text):
            self._add_block(kind, line, links)

    def add_record(self, fields: Iterable[tuple[str, str]]) -> None:
        """Add a record from `fields`, which are pairs of name and value."""
        self.add_text("record", " | ".join(f"{name}: {value}" if name else value for name, value in fields))

    def add_code(self, text: str, links: Iterable[str] = ()) -> None:
        """Add `text` as a code block, inside a fence that is longer than any fence in `text`."""
        lines = _INVISIBLE_PATTERN.sub("", text).replace("\xa0", " ").splitlines()
        if code := "\n".join(line.rstrip() for line in lines).strip("\n"):
            max_fence_length = max(map(len, _FENCE_PATTERN.findall(code)), default=2)
            fence = "`" * (max_fence_length + 1)
            self._add_block("code", f"{fence}\n{code}\n{fence}", links)

    def add_table(self, rows: Iterable[Sequence[str]], links: Iterable[str] = ()) -> None:
        """Add a table with one line for each of `rows` that is not blank."""
        # A pipe in a cell is not escaped, because a quote of SQL's `a || b` must match the source.
        normalized_rows = ([normalize_line(cell) for cell in row] for row in rows)
        if lines := [f"| {' | '.join(row)} |" for row in normalized_rows if any(row)]:
            self._add_block("table", "\n".join(lines), links)

    def add_warning(self, text: str) -> None:
        """Record `text`, a sentence that names a part of the file that was not read. Duplicates are ignored."""
        self._warnings[normalize_line(text)] = None

    def add_document(self, document: Document, locator: str) -> None:
        """Add `document`, such as an attachment, and prefix its locators and warnings with `locator`.

        Its headings are nested one level deeper, so that they belong to a preceding heading of level 1.
        """
        outer_locator = self.locator
        self.locator = normalize_line(locator)
        self.add_blocks(document, level_offset=1)
        self.locator = outer_locator
        if document.blocks:
            self.close_sections(2)

    def add_blocks(self, document: Document, level_offset: int = 0) -> None:
        """Add the blocks and warnings of `document` at the current `locator`, with headings `level_offset` deeper."""
        for warning in document.warnings:
            self.add_warning(f"In {self.locator}: {warning}" if self.locator else warning)
        if not document.blocks:
            return
        offset = self._append_text(document.text)
        for block in document.blocks:
            nested_block = replace(
                block,
                start=block.start + offset,
                end=block.end + offset,
                level=block.level + level_offset if block.kind == "heading" else 0,
                locator=", ".join(filter(None, (self.locator, block.locator))),
            )
            self.blocks.append(nested_block)

    def get_title_heading(self) -> str:
        """Return the label of the first heading if its level is 1, or else an empty string."""
        first_heading = next((block for block in self.blocks if block.label), None)
        return first_heading.label if first_heading and first_heading.level == 1 else ""

    def build_document(self, title: str = "", fallback_text: str = "") -> Document:
        """Return the document with `title`.

        `fallback_text` is its text if there are no blocks, which distinguishes pure navigation from an empty file.
        """
        warnings = tuple(self._warnings)
        if not self._block_texts:
            return Document(normalize_line(title), normalize_line(fallback_text), (), warnings)
        return Document(normalize_line(title), _BLOCK_SEPARATOR.join(self._block_texts), tuple(self.blocks), warnings)

    def _add_block(self, kind: BlockKind, text: str, links: Iterable[str], level: int = 0, label: str = "") -> None:
        start = self._append_text(text)
        unique_links = tuple(dict.fromkeys(links))
        self.blocks.append(
            Block(kind, start, self._text_length, self.page, level, label, unique_links, self.locator, self.is_ocr)
        )

    def _append_text(self, text: str) -> int:
        """Append `text` to the document's text, and return its offset."""
        start = self._text_length + len(_BLOCK_SEPARATOR) if self._block_texts else 0
        end = start + len(text)
        if end > MAX_DOCUMENT_BYTES:  # each record repeats its field names, so the text can be larger than the file
            limit = format_mebibytes(MAX_DOCUMENT_BYTES)
            raise ScholiastError(f"The file's text is over the limit of {limit}. Split it up.")
        self._text_length = end
        self._block_texts.append(text)
        return start
