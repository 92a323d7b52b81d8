"""Collect the text and the link targets inside an element."""

import re

from selectolax.lexbor import LexborNode

from scholiast.documents.html.visibility import has_adjacent_text
from scholiast.documents.inline_formatting import (
    format_note_mark,
    format_subscript,
    format_superscript,
    replace_checkbox_symbols,
)

HEADING_LEVELS = {f"h{level}": level for level in range(1, 7)}
BLOCK_TAGS = {
    *HEADING_LEVELS,
    *("p", "pre", "div", "section", "article", "main", "header", "footer", "aside", "nav", "blockquote"),
    *("ul", "ol", "menu", "li", "dl", "dt", "dd", "table", "caption", "tr", "td", "th", "hr", "address"),
    *("figure", "figcaption", "details", "summary", "form", "fieldset", "legend", "center", "hgroup"),
}
SCRIPT_TAGS = ("sup", "sub")
# A deeper element is read as plain text, which keeps the traversal within Python's recursion limit.
MAX_TRAVERSAL_DEPTH = 150
# Marks a line break or block boundary in collected text. The parser never puts NUL into a text node.
BREAK_MARKER = "\0"

_STRUCTURAL_SELECTOR = ", ".join([*BLOCK_TAGS, *SCRIPT_TAGS, "br", "a[href]"])
_NOTE_LABEL_PATTERN = re.compile(r"\d{1,3}|[a-z]|[ivx]+")
_NOTE_ANCHOR_PATTERN = re.compile(r"[^\W_]|[.,;:!?)%”’€£]")  # the character before a note mark
_NOTE_REFERENCE_PATTERN = re.compile("noteref|(?:foot|end)note-?(?:ref|anchor|link)|fnref|fnanchor")


class TextBuffer:
    """Accumulates text and link targets from descendants of `root`. `depth` is a node's distance from `root`."""

    def __init__(self, root: LexborNode) -> None:
        # The text of any other element takes one parser call, with no traversal in Python.
        self.structured_node_ids = _find_structured_node_ids(root)
        self.fragments: list[str] = []
        self.links: list[str] = []

    def add_node(self, node: LexborNode, depth: int = 0) -> None:
        """Add `node`, which is an element or a text node."""
        tag = node.tag
        if tag == "-text":
            self.fragments.append(node.text_content or "")
        elif tag == "br":
            self.fragments.append(BREAK_MARKER)
        elif tag in SCRIPT_TAGS:
            self._add_script(node, depth)
        elif tag in BLOCK_TAGS:
            self.add_children(node, depth)
            self.fragments.append(BREAK_MARKER)
        elif node.is_element_node:
            if tag == "a":
                self.add_link(node)
            if tag == "a" and self._is_note_reference(node):
                self.fragments.append(format_note_mark(node.text()))
            else:
                self.add_children(node, depth)

    def add_children(self, node: LexborNode, depth: int = 0) -> None:
        """Add the content of the element `node`."""
        if node.mem_id not in self.structured_node_ids:
            self.fragments.append(node.text())
        elif depth > MAX_TRAVERSAL_DEPTH:
            self.fragments.append(node.text(separator=" "))
        else:
            for child in node.iter(include_text=True):
                if child.tag in BLOCK_TAGS and self.fragments and self.fragments[-1] != BREAK_MARKER:
                    self.fragments.append(BREAK_MARKER)
                self.add_node(child, depth + 1)

    def add_link(self, anchor: LexborNode) -> None:
        """Add the target of `anchor`, unless it is empty, a script or inline data."""
        target = (anchor.attrs.get("href") or "").strip()
        if target and target != "#" and not target.startswith(("javascript:", "data:")):
            self.links.append(target)

    def pop_text(self) -> str:
        """Return and clear the accumulated text."""
        text = "".join(self.fragments)
        self.fragments.clear()
        return replace_checkbox_symbols(text)

    def pop_links(self) -> list[str]:
        """Return and clear the accumulated link targets."""
        links = self.links
        self.links = []
        return links

    def _add_script(self, node: LexborNode, depth: int) -> None:
        preceding_text = self.fragments[-1] if self.fragments else ""
        start_index = len(self.fragments)
        self.add_children(node, depth)
        text = "".join(self.fragments[start_index:]).replace(BREAK_MARKER, " ")
        del self.fragments[start_index:]
        if node.tag == "sub":
            text = format_subscript(text)
        elif _NOTE_LABEL_PATTERN.fullmatch(text.strip()) and _is_note_mark(node):
            text = format_note_mark(text)
        else:
            text = format_superscript(text, preceding_text)
        self.fragments.append(text)

    def _is_note_reference(self, anchor: LexborNode) -> bool:
        """Return whether `anchor` is a note mark without a `sup` element, which would fuse with the text before it."""
        attributes = anchor.attributes
        if "#" not in (attributes.get("href") or "") or not _NOTE_LABEL_PATTERN.fullmatch(label := anchor.text()):
            return False
        if _NOTE_REFERENCE_PATTERN.search(
            " ".join(attributes.get(name) or "" for name in ("class", "role", "epub:type"))
        ):
            return True
        return label.isdecimal() and bool(self.fragments and _NOTE_ANCHOR_PATTERN.fullmatch(self.fragments[-1][-1:]))


def replace_breaks(text: str, separator: str) -> str:
    """Replace each `BREAK_MARKER` in `text` with `separator`, or with a space if punctuation precedes it."""
    if BREAK_MARKER not in text:
        return text
    fragments: list[str] = []
    for line in filter(None, map(str.strip, text.split(BREAK_MARKER))):
        if fragments:
            fragments.append(" " if fragments[-1][-1] in ".,:;!?。" else separator)
        fragments.append(line)
    return "".join(fragments)


def _find_structured_node_ids(root: LexborNode) -> set[int]:
    """Return the `mem_id` of each element that contains a block, line break, script or link."""
    node_ids: set[int] = set()
    for node in root.css(_STRUCTURAL_SELECTOR):
        ancestor = node.parent
        while ancestor is not None and (ancestor_id := ancestor.mem_id) not in node_ids:
            node_ids.add(ancestor_id)
            ancestor = ancestor.parent
    return node_ids


def _is_note_mark(superscript: LexborNode) -> bool:
    """Return whether `superscript` is a link by itself, unlike an exponent in the text of a longer link."""
    parent = superscript.parent
    if parent is not None and parent.tag == "a":
        return not has_adjacent_text(superscript)
    return superscript.css_first("a[href]") is not None
