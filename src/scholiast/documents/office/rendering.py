"""Add the content of a word processor document or a slide to a `DocumentBuilder`."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby

from scholiast.core.errors import ScholiastError
from scholiast.documents.builder import DocumentBuilder, normalize_line
from scholiast.documents.document import Document
from scholiast.documents.office.content import (
    EMBEDDED_OBJECT_PLACEHOLDER,
    PAGE_NUMBER_PLACEHOLDER,
    Cell,
    Content,
    Paragraph,
    Table,
)
from scholiast.documents.office.tables import is_layout_table, resolve_cells
from scholiast.documents.table_grid import TableCell, add_table_grid

# The private-use range of symbol fonts. A character that is still in it belongs to a font without a known mapping.
_UNKNOWN_SYMBOL_PATTERN = re.compile("[\uf020-\uf0ff\ufffd]")
_MAX_PAGE_LABEL_LENGTH = 16  # of the text around a page number, as in "Page 2 of 9"
_MAX_ROW_LABEL_LENGTH = 200


@contextmanager
def reject_deep_nesting() -> Iterator[None]:
    """Convert a `RecursionError` to a `ScholiastError`."""
    try:
        yield
    except RecursionError as error:
        raise ScholiastError("The document is nested too deeply to be read.") from error


class ContentRenderer:
    """Converts paragraphs and tables to the blocks of `builder`. A note follows the section that references it."""

    def __init__(self, builder: DocumentBuilder) -> None:
        self._builder = builder
        self._title = ""
        self._toc_text = ""  # the last table-of-contents entry that was skipped
        self._pending_notes: list[Content] = []

    def add_body(self, contents: Iterable[Content]) -> None:
        """Add `contents` and their notes."""
        self._add_contents(contents)
        self._flush_notes()

    def add_page_margin(self, contents: Iterable[Content], locator: str) -> None:
        """Add each distinct line of the page headers or footers in `contents`, without page numbers."""
        lines = dict.fromkeys(filter(None, map(_remove_page_numbers, _list_margin_lines(contents))))
        if lines:
            self._builder.close_sections(1)
        self._builder.locator = locator
        self._add_contents(map(Paragraph, lines))
        self._builder.locator = ""

    def build_document(self, metadata_title: str = "") -> Document:
        """Return the document. Its title is the paragraph in the Title style, `metadata_title` or the first heading."""
        title = self._title or metadata_title.strip() or self._builder.get_title_heading()
        return self._builder.build_document(title, self._toc_text)

    def _add_contents(self, contents: Iterable[Content]) -> None:
        for is_code, group in groupby(contents, key=lambda item: isinstance(item, Paragraph) and item.kind == "code"):
            if is_code:  # each line of code is a paragraph
                lines = [self._consume_paragraph(line) for line in group if isinstance(line, Paragraph)]
                self._builder.add_code("\n".join(lines))
                continue
            for content in group:
                if isinstance(content, Table):
                    self._add_table(content)
                else:
                    self._add_paragraph(content)

    def _add_paragraph(self, paragraph: Paragraph) -> None:
        if paragraph.kind == "toc":
            self._toc_text = paragraph.text.strip() or self._toc_text
        elif paragraph.kind in ("heading", "title"):
            self._flush_notes()
            text = self._consume_paragraph(paragraph)
            if paragraph.kind == "title":
                self._title = self._title or text
            self._builder.add_heading(max(1, paragraph.heading_level), text, paragraph.links)
        else:
            text = self._consume_paragraph(paragraph)
            self._builder.add_text("item" if paragraph.kind == "item" else "paragraph", text, paragraph.links)

    def _consume_paragraph(self, paragraph: Paragraph) -> str:
        """Return the text of `paragraph`, queue its notes, and add a warning for each part that was not read."""
        self._pending_notes += paragraph.notes
        text, unknown_symbol_count = _UNKNOWN_SYMBOL_PATTERN.subn("\ufffd", paragraph.format_text())
        if unknown_symbol_count:
            self._builder.add_warning("Characters without a known Unicode equivalent are shown as \ufffd.")
        if EMBEDDED_OBJECT_PLACEHOLDER in text:
            self._builder.add_warning(
                f"Embedded files and legacy equations were not read, and are shown as {EMBEDDED_OBJECT_PLACEHOLDER}."
            )
        return text

    def _flush_notes(self) -> None:
        while notes := self._pending_notes:
            self._pending_notes = []
            self._add_contents(notes)

    def _add_table(self, table: Table) -> None:
        if is_layout_table(table):
            self._add_contents(content for row in table.rows for cell in row for content in cell.contents)
            return
        links: list[str] = []
        rows: list[list[TableCell]] = []
        nested_tables: list[Content] = []
        for cells in resolve_cells(table):
            row: list[TableCell] = []
            for cell in cells:
                row_label = row[0].text[:_MAX_ROW_LABEL_LENGTH] if row else ""
                text = self._consume_cell(cell, row_label, links, nested_tables)
                row.append(TableCell(text, cell.column_span, cell.row_span))
            rows.append(row)
        add_table_grid(self._builder, rows, max(1, table.header_row_count), links)
        self._add_contents(nested_tables)

    def _consume_cell(self, cell: Cell, row_label: str, links: list[str], nested_tables: list[Content]) -> str:
        """Return the text of `cell`, and append its link targets to `links` and its tables to `nested_tables`."""
        fragments: list[str] = []
        for content in _unwrap_layout_tables(cell.contents):
            if isinstance(content, Table):
                nested_tables += [Paragraph(f"{row_label}:" if row_label else ""), content]
                fragments.append("(see the table below)")
            elif text := self._consume_paragraph(content).strip() or content.marker.removeprefix("-").strip():
                links += content.links  # a blank paragraph can have a row number or a checkbox as its marker
                if fragments and fragments[-1][-1].isdigit() and text[0].isdigit():
                    fragments[-1] += ";"  # "12" and "500" are not "12 500"
                fragments.append(text)
        return " ".join(fragments)


def _unwrap_layout_tables(contents: Iterable[Content]) -> Iterator[Content]:
    for content in contents:
        if isinstance(content, Table) and is_layout_table(content):
            yield from _unwrap_layout_tables(item for row in content.rows for cell in row for item in cell.contents)
        else:
            yield content


def _list_margin_lines(contents: Iterable[Content]) -> Iterator[str]:
    """Yield the text of each paragraph and table row in `contents`, with tabs between cells."""
    for content in contents:
        if isinstance(content, Paragraph):
            yield content.format_text()
        else:
            for row in content.rows:
                yield "\t".join(" ".join(_list_margin_lines(cell.contents)) for cell in row)


def _remove_page_numbers(line: str) -> str:
    segments = [
        normalize_line(segment)
        for segment in line.split("\t")
        if PAGE_NUMBER_PLACEHOLDER not in segment or len(segment.strip()) > _MAX_PAGE_LABEL_LENGTH
    ]
    return " ".join(filter(None, segments))
