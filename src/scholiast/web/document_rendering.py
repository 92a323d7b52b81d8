"""Rendering the stored text of a source as HTML: headings, paragraphs, lists, code and tables, with highlights."""

import re
from collections.abc import Iterator, Sequence
from html import escape

from markupsafe import Markup

from scholiast.core.spans import Span
from scholiast.knowledge.source_layout import LayoutBlock, TextLayout
from scholiast.web.inline_rendering import InlineRenderer

_LINE = re.compile(r"[^\n]+")
_ATX_HEADING = re.compile(r"[ \t]*(#{1,6})[ \t]+(.*?)(?:[ \t]#+)?\s*$")
_RULE = re.compile(r"[ \t]*([-=~^*_+#])\1{2,}\s*$")
_OPENING_FENCE = re.compile(r"[ \t]*(`{3,}|~{3,})[^`\n]*(?:\n|$)")
_CLOSING_FENCE = re.compile(r"\n[ \t]*(?:`{3,}|~{3,})[ \t]*\Z")
_BULLET = re.compile(r"[ \t]*[-*+•][ \t]+")
_QUOTE_PREFIX = re.compile(r"(?:(?<=^)|(?<=^\W))(?:> ?)+", re.MULTILINE)
_INDENTED_LINE = re.compile(r"\n[ \t]")
_DELIMITER_ROW = re.compile(r"[\s|:]*-[\s|:-]*")
_MARKDOWN_CELL_SEPARATOR = re.compile(r"(?<!\\)\|")
# The document readers do not escape a pipe in a cell, and put spaces around those that separate cells.
_CELL_SEPARATOR = re.compile(r"(?<![^\s])\|(?![^\s])")
_FIELD_SEPARATOR = re.compile(r" \| ")
_MAX_LIST_DEPTH = 3
_ANCHOR = '<span id="span"></span>'


def render_layout(layout: TextLayout, highlights: Sequence[Span] = (), has_anchor: bool = False) -> Markup:
    """Return `layout` as HTML. `highlights` are sorted spans of its text that do not overlap.

    With `has_anchor`, the position of the first highlight, which may be empty, gets the id "span".
    """
    renderer = _BlockRenderer(layout, highlights)
    parts = []
    needs_anchor = has_anchor
    for end, html in renderer.render_blocks():
        if needs_anchor and end > highlights[0][0]:
            html = html.replace("<mark>", '<mark id="span">', 1) if "<mark>" in html else _ANCHOR + html
            needs_anchor = False
        parts.append(html)
    return Markup("".join(parts) + (_ANCHOR if needs_anchor else ""))


class _BlockRenderer:
    def __init__(self, layout: TextLayout, highlights: Sequence[Span]) -> None:
        self._layout = layout
        self._text = layout.text
        self._inline = InlineRenderer(layout.text, highlights, layout.is_markdown)

    def render_blocks(self) -> Iterator[tuple[int, str]]:
        """Yield the end offset and the HTML of each block, and of each line between blocks."""
        position = 0
        for block in self._layout.blocks:
            if block.kind == "heading":
                continue
            yield from self._render_unindexed_lines(position, block.start)
            yield block.end, self._render_block(block)
            position = block.end
        yield from self._render_unindexed_lines(position, len(self._text))

    def _render_block(self, block: LayoutBlock) -> str:
        if block.kind == "code":
            return self._render_code(block)
        if block.kind == "table":
            return self._render_table(block)
        if block.kind == "record":
            fields = _split_span(_FIELD_SEPARATOR, self._text, block.start, block.end)
            html = " ".join(f"<span>{self._inline.render_literal(*field)}</span>" for field in fields)
            return f'<p class="record">{html}</p>'
        if block.kind == "item":
            return self._render_item(block)
        if self._layout.is_markdown and self._text.startswith(">", block.start):
            return f'<p class="callout">{self._inline.render_formatted(block.start, block.end, _QUOTE_PREFIX)}</p>'
        if _INDENTED_LINE.search(self._text, block.start, block.end):  # the indentation can be significant
            return f"<p>{self._get_indent(block.start)}{self._inline.render_literal(block.start, block.end)}</p>"
        return f"<p>{self._inline.render_formatted(block.start, block.end)}</p>"

    def _render_unindexed_lines(self, start: int, end: int) -> Iterator[tuple[int, str]]:
        lines = [line for line in _LINE.finditer(self._text, start, end) if line[0].strip()]
        for index, line in enumerate(lines):
            next_line = lines[index + 1] if index + 1 < len(lines) else None
            if heading := _ATX_HEADING.match(self._text, *line.span()):
                tag = f"h{min(len(heading[1]) + 1, 6)}"
                yield line.end(), f"<{tag}>{self._inline.render_formatted(*heading.span(2))}</{tag}>"
            elif _RULE.match(line[0]):
                continue
            elif next_line and next_line.start() == line.end() + 1 and _RULE.match(next_line[0]):
                yield line.end(), f"<h3>{self._inline.render_formatted(*line.span())}</h3>"
            else:
                yield line.end(), f"<p>{self._inline.render_formatted(*line.span())}</p>"

    def _render_code(self, block: LayoutBlock) -> str:
        start, end = block.start, block.end
        if closing_fence := _CLOSING_FENCE.search(self._text, start, end):
            end = closing_fence.start()
        if opening_fence := _OPENING_FENCE.match(self._text, start, end):
            start = opening_fence.end()
        if start >= end:
            return ""
        html = self._get_indent(start) + self._inline.render_literal(start, end)
        return f'<pre tabindex="0"><code>{html}</code></pre>'

    def _render_item(self, block: LayoutBlock) -> str:
        indent = self._get_indent(block.start) + re.split(r"\S", self._text[block.start : block.end], maxsplit=1)[0]
        depth = min(len(indent.expandtabs(4)) // 2, _MAX_LIST_DEPTH)
        bullet = _BULLET.match(self._text, block.start, block.end)
        html = self._inline.render_formatted(bullet.end() if bullet else block.start, block.end)
        return f'<p class="item depth-{depth}{" bullet" if bullet else ""}">{html}</p>'

    def _render_table(self, block: LayoutBlock) -> str:
        lines = list(_LINE.finditer(self._text, block.start, block.end))
        separator = _MARKDOWN_CELL_SEPARATOR if self._layout.is_markdown else _CELL_SEPARATOR
        header_line = block.header or lines[0][0]
        if not separator.search(header_line):  # drawn in another notation, such as reStructuredText's
            return self._render_code(block)
        if block.header:
            header_renderer = InlineRenderer(block.header, (), self._layout.is_markdown)
            header_cells = _split_cells(separator, block.header, 0, len(block.header))
        else:
            header_renderer = self._inline
            header_cells = _split_cells(separator, self._text, *lines.pop(0).span())
        if self._layout.is_markdown and lines and _DELIMITER_ROW.fullmatch(lines[0][0]):
            del lines[0]
        header_html = ""
        for start, end in header_cells:
            header_html += f"<th>{header_renderer.render_formatted(start, end)}</th>" if start < end else "<td></td>"
        rows_html = ""
        has_outer_pipes = header_line.lstrip().startswith("|")
        for line in lines:
            cells = _split_cells(separator, self._text, *line.span())
            starts_mid_row = has_outer_pipes and not line[0].lstrip().startswith("|")
            if starts_mid_row or len(cells) > len(header_cells):  # its cells would be under the wrong headers
                row_html = f'<td colspan="{len(header_cells)}">{self._inline.render_literal(*line.span())}</td>'
            else:
                row_html = "".join(f"<td>{self._inline.render_formatted(*cell)}</td>" for cell in cells)
            rows_html += f"<tr>{row_html}</tr>"
        return f'<div class="scroll" tabindex="0"><table><tr>{header_html}</tr>{rows_html}</table></div>'

    def _get_indent(self, offset: int) -> str:
        """Return the whitespace between the start of the line and `offset`, which a block does not include."""
        line_start = self._text.rfind("\n", 0, offset) + 1
        line_prefix = (self._layout.indent if line_start == 0 else "") + self._text[line_start:offset]
        return escape(line_prefix) if line_prefix.isspace() else ""


def _split_span(separator: re.Pattern[str], text: str, start: int, end: int) -> list[Span]:
    """Return the spans of `text[start:end]` between the matches of `separator`, without surrounding whitespace."""
    matches = list(separator.finditer(text, start, end))
    starts = [start, *(match.end() for match in matches)]
    ends = [*(match.start() for match in matches), end]
    spans = []
    for part_start, part_end in zip(starts, ends, strict=True):
        part = text[part_start:part_end]
        stripped_start = part_end - len(part.lstrip())
        spans.append((stripped_start, stripped_start + len(part.strip())))
    return spans


def _split_cells(separator: re.Pattern[str], text: str, start: int, end: int) -> list[Span]:
    cells = _split_span(separator, text, start, end)
    if len(cells) > 1 and cells[-1][0] == cells[-1][1]:
        del cells[-1]
    if len(cells) > 1 and cells[0][0] == cells[0][1]:
        del cells[0]
    return cells
