"""Build a document from extracted pages, inferring its structure from the positions and fonts of their lines."""

import re
from collections.abc import Iterable
from dataclasses import replace

from scholiast.documents.builder import DocumentBuilder
from scholiast.documents.pdf.boilerplate import remove_boilerplate
from scholiast.documents.pdf.headings import detect_headings
from scholiast.documents.pdf.labels import merge_admonition_labels, move_captions_before_tables
from scholiast.documents.pdf.layout import group_lines
from scholiast.documents.pdf.model import Bookmark, CodeBlock, Heading, LayoutElement, Page, Paragraph, Table
from scholiast.documents.pdf.typography import analyze_typography
from scholiast.documents.table_grid import TableCell, add_table_grid

_DATA_NUMBER_PATTERN = re.compile(r"(?!(?:19|20)\d\d$)[-+−$€£]?\d")  # a year may be a header
_MAX_BOTTOM_MARGIN = 0.25  # of the page height
_EDGE_TOLERANCE = 15  # points
_MIN_CONTINUED_COLUMN_COUNT = 3  # a table of two columns often has no header


def add_pages(builder: DocumentBuilder, pages: list[Page], outline: list[Bookmark], *, is_paged: bool = True) -> str:
    """Add the blocks of `pages` to `builder`, with page numbers if `is_paged`. Return the text of all their lines."""
    full_text = "\n".join(line.text for page in pages for line in page.lines)
    if not full_text:
        return ""
    typography = analyze_typography(pages, full_text)
    if is_paged:
        pages = remove_boilerplate(pages, typography.font_size)
    numbered_elements: list[tuple[int, LayoutElement]] = []
    for page_number, lines in enumerate(detect_headings(pages, outline, typography.font_size), start=1):
        elements = move_captions_before_tables(list(group_lines(lines, typography)))
        if elements and numbered_elements:
            elements[0] = _repeat_table_header(numbered_elements[-1][1], elements[0], pages[page_number - 2])
        numbered_elements += [(page_number, element) for element in elements]
    for page_number, element in merge_admonition_labels(numbered_elements):
        builder.page = page_number if is_paged else None
        builder.is_ocr = element.is_ocr
        _add_element(builder, element)
    return full_text


def format_page_numbers(page_numbers: Iterable[int]) -> str:
    """Return the ascending `page_numbers` as in "page 2" or "pages 1, 3-5"."""
    ranges: list[list[int]] = []
    for number in page_numbers:
        if ranges and ranges[-1][-1] == number - 1:
            ranges[-1][1:] = [number]
        else:
            ranges.append([number])
    noun = "page" if len(ranges) == len(ranges[0]) == 1 else "pages"
    return f"{noun} {', '.join('-'.join(map(str, bounds)) for bounds in ranges)}"


def _repeat_table_header(previous: LayoutElement, element: LayoutElement, previous_page: Page) -> LayoutElement:
    """Return `element`, with the header of `previous` if it continues that table on a new page without one."""
    if not isinstance(previous, Table) or not isinstance(element, Table):
        return element
    header = previous.rows[0]
    column_count = sum(cell.column_span for cell in header)
    page_height = previous_page.top - previous_page.bottom
    is_continuation = (
        column_count >= _MIN_CONTINUED_COLUMN_COUNT
        and column_count == sum(cell.column_span for cell in element.rows[0])
        and abs(previous.left - element.left) < _EDGE_TOLERANCE
        and previous.bottom_baseline - previous_page.bottom < page_height * _MAX_BOTTOM_MARGIN
        and not _has_number(header)
        and _has_number(element.rows[0])
    )
    if not is_continuation:
        return element
    header_row_count = 2 if column_count > len(header) and len(previous.rows) > 2 else 1
    return replace(element, rows=previous.rows[:header_row_count] + element.rows, header_row_count=header_row_count)


def _has_number(row: list[TableCell]) -> bool:
    return any(_DATA_NUMBER_PATTERN.match(cell.text) for cell in row)


def _add_element(builder: DocumentBuilder, element: LayoutElement) -> None:
    match element:
        case Heading():
            builder.add_heading(element.level, element.text)
        case Paragraph():
            builder.add_text(element.kind, element.text)
        case CodeBlock():
            builder.add_code(element.text)
        case Table():
            add_table_grid(builder, element.rows, element.header_row_count)
