"""Group the lines of a page into paragraphs, list items, code blocks and tables."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from scholiast.documents.inline_formatting import format_bullet
from scholiast.documents.pdf.labels import is_admonition_label
from scholiast.documents.pdf.model import (
    HYPHENATION_MARKER,
    CodeBlock,
    Heading,
    LayoutElement,
    Line,
    Paragraph,
    Table,
    TableRow,
)
from scholiast.documents.pdf.typography import Typography
from scholiast.documents.pdf.unruled_tables import parse_unruled_table
from scholiast.documents.table_grid import TableCell

_BULLET_PATTERN = re.compile("[•◦▪▫■□❑❒●○◆❖‣⁃∙➢⮚►✓✔✗✘] *")
_CHECKBOX_PATTERN = re.compile(r"\[[x ]\] ")
_FIELD_LABEL_PATTERN = re.compile(r"[A-Z][^:.,]{1,30}:(?: |$)")
_NOTE_MARK_PATTERN = re.compile(r"[⁰¹²³⁴⁵⁶⁷⁸⁹]+ ?[A-Z]")
_DASH_PATTERN = re.compile(r"[-–*∗·] +")
_ORDINAL_PATTERN = re.compile(r"(?:\d{1,2}[.)]|\(?[a-z]\)|\(\d{1,2}\)) +")
_CLAUSE_NUMBER_PATTERN = re.compile(r"\d{1,2}(?:\.\d{1,2})+\.?")
_SENTENCE_TERMINATORS = (".", ":", "!", "?", "。", "：", "！", "？")
_MAX_CODE_COLUMN = 120

# In multiples of the font size.
_CHARACTER_WIDTH = 0.6
_BLANK_CODE_LINE_SPACING = 1.9


def group_lines(items: list[Line | Heading], typography: Typography) -> Iterator[LayoutElement]:
    """Yield the elements of a page from its lines and headings in `items`, unwrapping text with `typography`."""
    pending_lines: list[Line] = []
    for item in items:
        if isinstance(item, Line) and not item.table_rows:
            pending_lines.append(item)
            continue
        yield from _group_text_lines(pending_lines, typography)
        pending_lines = []
        if isinstance(item, Heading):
            yield Heading(typography.unwrap_lines([item.text]), item.level, item.is_ocr)
        else:
            yield _create_table(item.table_rows, [item], typography)
    yield from _group_text_lines(pending_lines, typography)


def _group_text_lines(lines: list[Line], typography: Typography) -> Iterator[LayoutElement]:
    start = 0
    while start < len(lines):
        element: LayoutElement | None
        if _is_standalone_label(lines, start):
            stop = start + 1
            element = _create_paragraph(lines[start:stop], typography)
        elif not _starts_list_item(lines[start]) and (table := parse_unruled_table(lines, start)):
            rows, stop = table
            element = _create_table(rows, lines[start:stop], typography)
        elif lines[start].is_monospace:
            stop = _find_code_end(lines, start)
            element = _create_code_block(lines[start:stop])
        else:
            stop = _find_paragraph_end(lines, start, typography.line_spacing)
            element = _create_paragraph(lines[start:stop], typography)
        if element is not None:
            yield element
        start = stop


def _create_table(rows: Sequence[TableRow], lines: list[Line], typography: Typography) -> Table:
    baselines = [segment.baseline for line in lines for segment in line.segments]
    has_group_header = not lines[0].table_rows and any(cell.column_span > 1 for cell in rows[0])
    return Table(
        rows=[
            [TableCell(typography.unwrap_lines(cell.lines), cell.column_span, cell.row_span) for cell in row]
            for row in rows
        ],
        header_row_count=2 if has_group_header else 1,
        left=min(line.left for line in lines),
        top_baseline=max(baselines),
        bottom_baseline=min(baselines),
        is_ocr=any(line.is_ocr for line in lines),
    )


def _create_paragraph(lines: list[Line], typography: Typography) -> Paragraph | None:
    """Return `lines` as a paragraph or list item, or None for a bullet without text."""
    text = typography.unwrap_lines(line.text for line in lines)
    if bullet := _BULLET_PATTERN.match(text) or _DASH_PATTERN.match(text):
        if bullet.end() == len(text):
            return None
        text = f"{format_bullet(text[0])} {text[bullet.end() :]}"
    kind: Literal["item", "paragraph"] = "item" if bullet or _starts_list_item(lines[0]) else "paragraph"
    return Paragraph(kind, text, lines[0].baseline, lines[-1].baseline, lines[0].is_ocr)


def _create_code_block(lines: list[Line]) -> CodeBlock:
    """Restore indentation, alignment and blank lines, which a PDF stores only as coordinates."""
    left_margin = min(line.left for line in lines)
    code_lines = []
    for index, line in enumerate(lines):
        if index > 0 and lines[index - 1].baseline - line.baseline > _BLANK_CODE_LINE_SPACING * line.font_size:
            code_lines.append("")
        text = ""
        for segment in line.segments:
            if text:
                text += " "
            column = round((segment.left - left_margin) / (line.font_size * _CHARACTER_WIDTH))
            text = text.ljust(min(column, _MAX_CODE_COLUMN)) + segment.text
        code_lines.append(text.replace(HYPHENATION_MARKER, "-"))
    return CodeBlock("\n".join(code_lines), lines[0].is_ocr)


def _is_standalone_label(lines: list[Line], index: int) -> bool:
    """A "Note" is not a label if it is code or shares its baseline with other text, as in a table header."""
    line = lines[index]
    is_last_in_row = index + 1 == len(lines) or line.baseline - lines[index + 1].baseline > line.font_size / 2
    return is_last_in_row and not line.is_monospace and is_admonition_label(line.text)


def _starts_list_item(line: Line) -> bool:
    if len(line.segments) == 2 and _CLAUSE_NUMBER_PATTERN.fullmatch(line.segments[0].text):
        return True
    patterns = (_BULLET_PATTERN, _DASH_PATTERN, _ORDINAL_PATTERN, _CHECKBOX_PATTERN)
    return any(pattern.match(line.text) for pattern in patterns)


def _find_code_end(lines: list[Line], start: int) -> int:
    return next((index for index in range(start, len(lines)) if not lines[index].is_monospace), len(lines))


def _find_paragraph_end(lines: list[Line], start: int, line_spacing: float) -> int:
    right_edge = lines[start].right
    for index in range(start + 1, len(lines)):
        previous, line = lines[index - 1 : index + 1]
        right_edge = max(right_edge, line.right)
        if _starts_new_block(previous, line):
            return index
        if not _continues_paragraph(lines[start], previous, line, right_edge, line_spacing):
            return index
        may_start_table = len(line.segments) > 1 and not previous.text.endswith(HYPHENATION_MARKER)
        if may_start_table and parse_unruled_table(lines, index):
            return index
    return len(lines)


def _starts_new_block(previous: Line, line: Line) -> bool:
    """Return whether `line` is a list item, a footnote or a form field, however close it is to `previous`."""
    if any(pattern.match(line.text) for pattern in (_BULLET_PATTERN, _CHECKBOX_PATTERN, _NOTE_MARK_PATTERN)):
        return True
    are_fields = _FIELD_LABEL_PATTERN.match(previous.text) and _FIELD_LABEL_PATTERN.match(line.text)
    has_trailing_checkbox = any(text.endswith((" [x]", " [ ]")) for text in (previous.text, line.text))
    return bool(are_fields) or has_trailing_checkbox or line.is_ocr != previous.is_ocr


def _continues_paragraph(first: Line, previous: Line, line: Line, right_edge: float, line_spacing: float) -> bool:
    """Return whether `line` continues the paragraph from `first` to `previous`, which extends to `right_edge`."""
    font_size = max(previous.font_size, line.font_size)
    vertical_offset = (previous.baseline - line.baseline) / font_size
    is_same_visual_line = abs(vertical_offset) < 0.6 and line.left > previous.left
    if is_same_visual_line or previous.text.endswith(HYPHENATION_MARKER):
        return True
    has_sentence_ended = previous.text.endswith(_SENTENCE_TERMINATORS)
    is_mid_sentence = not has_sentence_ended and line.text[0].islower() and not line.is_monospace
    if vertical_offset < 0:  # `line` is at the top of the next column
        return is_mid_sentence and previous.font_size == line.font_size
    if vertical_offset > line_spacing * 1.22 or abs(previous.font_size - line.font_size) > font_size * 0.22:
        return False
    # If the next word would have fitted on the previous line, that line ends in a hard break.
    next_word_length = len(line.text.partition(" ")[0]) if line.text[0].isascii() else 2
    is_soft_wrap = right_edge - previous.right < (next_word_length + 3) * font_size * _CHARACTER_WIDTH
    if _starts_list_item(line):
        return is_soft_wrap and not has_sentence_ended and not _starts_list_item(first)
    if line.is_monospace:
        return is_soft_wrap and not has_sentence_ended and line.font_size >= previous.font_size * 0.95
    if has_sentence_ended:
        is_indented = line.left > previous.left + font_size * 0.8 and previous is not first
        return is_soft_wrap and not is_indented
    is_previous_nearly_full = previous.right - previous.left > 0.7 * (right_edge - previous.left)
    return is_soft_wrap or is_mid_sentence or is_previous_nearly_full
