"""Traverse the elements of a page and convert them to document blocks."""

import re
from collections.abc import Mapping

from selectolax.lexbor import LexborNode

from scholiast.documents.builder import DocumentBuilder
from scholiast.documents.document import BlockKind
from scholiast.documents.html.inline import (
    BLOCK_TAGS,
    BREAK_MARKER,
    HEADING_LEVELS,
    MAX_TRAVERSAL_DEPTH,
    SCRIPT_TAGS,
    TextBuffer,
    replace_breaks,
)
from scholiast.documents.html.lists import format_item_markers
from scholiast.documents.html.tables import count_header_rows, extract_cells, is_data_table, list_row_groups
from scholiast.documents.table_grid import add_table_grid

_ADMONITION_NAMES = {"admonition", "note", "tip", "hint", "warning", "caution", "important", "danger", "alert"}
_PARAGRAPH_BREAK_PATTERN = re.compile(f"{BREAK_MARKER}\\s*{BREAK_MARKER}")  # old pages use two <br> elements


def render_blocks(root: LexborNode, builder: DocumentBuilder, locators: Mapping[int, str] | None = None) -> None:
    """Add the content of `root` to `builder`. `locators` gives the locator for a block element's `mem_id`."""
    visitor = _BlockVisitor(builder, TextBuffer(root), locators or {})
    visitor.visit_children(root, 0)
    visitor.flush_paragraph()


class _BlockVisitor:
    def __init__(self, builder: DocumentBuilder, buffer: TextBuffer, locators: Mapping[int, str]) -> None:
        self._builder = builder
        self._buffer = buffer
        self._locators = locators
        self._heading_level = 0  # of the innermost open section
        self._term_level = 0  # of the term whose definition is being visited
        # Prefixes for the next paragraph.
        self._list_marker = ""
        self._admonition_title = ""

    def visit_children(self, node: LexborNode, depth: int) -> None:
        if node.mem_id not in self._buffer.structured_node_ids or depth > MAX_TRAVERSAL_DEPTH:
            self._buffer.add_children(node, depth)
            return
        for child in node.iter(include_text=True):
            self._visit_node(child, depth + 1)

    def flush_paragraph(self) -> None:
        if not self._buffer.fragments:
            return
        for paragraph in _PARAGRAPH_BREAK_PATTERN.split(self._buffer.pop_text()):
            if text := paragraph.replace(BREAK_MARKER, " ").strip():
                if self._admonition_title:
                    text = f"{self._admonition_title.rstrip(':')}: {text}"
                kind: BlockKind = "item" if self._list_marker else "paragraph"
                self._builder.add_text(kind, self._list_marker + text, self._buffer.pop_links())
                self._list_marker = ""
                self._admonition_title = ""
        self._buffer.links.clear()

    def _flush_admonition_title(self) -> None:
        self._builder.add_text("paragraph", self._admonition_title)
        self._admonition_title = ""

    def _collect_text(self, node: LexborNode, depth: int) -> str:
        self._buffer.add_children(node, depth)
        return self._buffer.pop_text()

    def _visit_node(self, node: LexborNode, depth: int) -> None:
        tag = node.tag
        if tag in BLOCK_TAGS:
            self.flush_paragraph()
            outer_locator = self._builder.locator
            self._builder.locator = self._locators.get(node.mem_id, outer_locator)
            self._visit_block(node, tag, depth)
            self.flush_paragraph()
            self._builder.locator = outer_locator
        elif tag not in SCRIPT_TAGS and node.mem_id in self._buffer.structured_node_ids:  # it may contain blocks
            if tag == "a":
                self._buffer.add_link(node)
            self.visit_children(node, depth)
        else:
            self._buffer.add_node(node, depth)

    def _visit_block(self, node: LexborNode, tag: str, depth: int) -> None:
        if depth > MAX_TRAVERSAL_DEPTH:
            self._buffer.add_children(node, depth)
        elif tag in HEADING_LEVELS:
            self._visit_heading(node, HEADING_LEVELS[tag], depth)
        elif tag == "pre":
            self._flush_admonition_title()
            code = self._collect_text(node, depth).replace(BREAK_MARKER, "\n")
            self._builder.add_code(code, self._buffer.pop_links())
        elif tag in ("ul", "ol", "menu"):
            self._visit_list(node, depth)
        elif tag == "dl" and "footnote" not in _get_classes(node):
            self._visit_definition_list(node, depth)
        elif tag == "table":
            self._visit_table(node, depth)
        elif tag == "p" and "admonition-title" in _get_classes(node):
            self._admonition_title = self._collect_text(node, depth).replace(BREAK_MARKER, " ").strip()
        else:
            self.visit_children(node, depth)

    def _visit_heading(self, node: LexborNode, level: int, depth: int) -> None:
        self._flush_admonition_title()
        text = self._collect_text(node, depth).replace(BREAK_MARKER, " ").strip().rstrip("¶")
        is_in_admonition = node.parent is not None and not _ADMONITION_NAMES.isdisjoint(_get_classes(node.parent))
        if is_in_admonition and (level > 2 or text.lower() in _ADMONITION_NAMES):
            self._admonition_title = text
        elif text:
            self._heading_level = max(level, self._term_level + 1)
            self._builder.add_heading(self._heading_level, text, self._buffer.pop_links())
            self._list_marker = ""
        else:  # the content of a struck-out heading does not belong to the previous section
            self._builder.close_sections(max(level, self._term_level + 1))

    def _visit_list(self, node: LexborNode, depth: int) -> None:
        markers = iter(format_item_markers(node))
        for child in node.iter(include_text=True):
            if child.tag != "li":
                self._visit_node(child, depth + 1)
                continue
            self.flush_paragraph()
            self._list_marker = f"{next(markers)} "
            self._visit_node(child, depth + 1)
            self._list_marker = ""

    def _visit_definition_list(self, node: LexborNode, depth: int) -> None:
        """Make each term a heading, so that a parameter or a function is found and cited by its name."""
        self._flush_admonition_title()
        self._list_marker = ""
        outer_heading_level = self._heading_level
        outer_term_level = self._term_level
        level = outer_heading_level + 1
        terms: list[str] = []
        for child in _list_definition_nodes(node):
            if child.tag == "dt":
                terms.append(self._collect_text(child, depth))
                continue
            if terms and child.is_element_node:
                self._add_terms(level, terms, has_definition=bool(child.text(strip=True)))
                terms = []
            if not terms:
                self._visit_node(child, depth + 1)
                self.flush_paragraph()
        if terms:
            self._add_terms(level, terms, has_definition=False)
        self._builder.close_sections(level)
        self._heading_level = outer_heading_level
        self._term_level = outer_term_level

    def _add_terms(self, level: int, terms: list[str], *, has_definition: bool) -> None:
        label = replace_breaks(BREAK_MARKER.join(terms), ", ")
        self._heading_level = level
        self._term_level = level
        if has_definition:
            self._builder.add_heading(level, label, self._buffer.pop_links())
        else:  # a heading without content would never be indexed
            self._builder.close_sections(level)
            self._builder.add_text("paragraph", label, self._buffer.pop_links())

    def _visit_table(self, node: LexborNode, depth: int) -> None:
        groups = list_row_groups(node)
        if not is_data_table(node, groups):
            self.visit_children(node, depth)
            return
        for child in node.iter():
            if child.tag == "caption":
                self._visit_node(child, depth + 1)
        self._flush_admonition_title()
        rows = extract_cells(groups, self._buffer)
        add_table_grid(self._builder, rows, count_header_rows(groups), self._buffer.pop_links())


def _list_definition_nodes(definition_list: LexborNode) -> list[LexborNode]:
    """Return the children of `definition_list`, unwrapping each <div> that groups a term with its definition."""
    nodes: list[LexborNode] = []
    for child in definition_list.iter(include_text=True):
        if child.tag == "div":
            nodes.extend(child.iter(include_text=True))
        else:
            nodes.append(child)
    return nodes


def _get_classes(node: LexborNode) -> list[str]:
    return (node.attributes.get("class") or "").lower().split()
