"""Rewrite a page so that its text and elements match what a browser displays, without CSS."""

import re
from collections.abc import Sequence
from itertools import islice

from selectolax.lexbor import LexborHTMLParser, LexborNode

from scholiast.documents.html.forms import prepend_text, replace_checkboxes, replace_fields
from scholiast.documents.html.inline import BLOCK_TAGS, SCRIPT_TAGS
from scholiast.documents.html.mathml import render_math
from scholiast.documents.html.styles import StyledNode, compute_styles
from scholiast.documents.html.visibility import remove_hidden_text, remove_struck_text
from scholiast.documents.symbol_fonts import decode_symbol_text, is_symbol_font

_NON_TEXT_SELECTOR = "script, style, template, svg, iframe, canvas, datalist, rp"
_TEXT_IMAGE_SELECTOR = "img.math, .math img, img.tex, img.latex, img.emoji, td > img:only-child"
_CELL_ICON_SELECTOR = "td > :is(svg, i, span):only-child, td > :only-child > :is(svg, i):only-child"
_LIST_TYPES_BY_STYLE = {
    "lower-alpha": "a",
    "lower-latin": "a",
    "upper-alpha": "A",
    "upper-latin": "A",
    "lower-roman": "i",
    "upper-roman": "I",
    "decimal": "1",
}
_MAX_SCRIPT_NODE_COUNT = 50  # a larger element is a layout box, and moving it takes time
_SUBSCRIPT_ALIGNMENT_PATTERN = re.compile("sub|-")


def normalize_formatting(page: LexborHTMLParser, body: LexborNode, linked_style_sheets: Sequence[str]) -> None:
    """Remove hidden and struck-out text from the `body` of `page`, and write formulas, symbols and fields as text."""
    styled_nodes = compute_styles(page, linked_style_sheets)
    source = page.raw_html.lower()

    def contains_any(*keywords: bytes) -> bool:
        """Return whether the page can need a step. A substring search is much faster than the step's selector."""
        return any(keyword in source for keyword in keywords)

    if styled_nodes or contains_any(b"<font"):
        _decode_symbol_fonts(body, styled_nodes)
    for item in styled_nodes:
        _apply_style(page, item)
    if contains_any(b"<input", b"checkbox", b"checked", b"fa-", b"inline-task"):
        replace_checkboxes(body)
    remove_struck_text(body, styled_nodes)
    if styled_nodes or contains_any(b"hidden", b"sr-only"):
        remove_hidden_text(body, styled_nodes)
    if contains_any(b"<input", b"<select", b"<textarea"):
        replace_fields(body)
    if contains_any(b"<math", b"math/tex"):
        _replace_formulas(body)
    if contains_any(b"<td") and contains_any(b"aria-label", b"title=", b"<svg"):
        _replace_cell_icons(body)
    for node in body.css(_NON_TEXT_SELECTOR):
        node.decompose(recursive=False)
    if contains_any(b"superscript", b"subscript"):
        for node in body.css("span.superscript, span.subscript"):  # as in DocBook, whose style sheet is a separate file
            _wrap_in_script(page, node, "sub" if "subscript" in node.attrs.sget("class") else "sup")
    for node in page.tags("rt"):  # a ruby annotation would fuse with the text that it explains
        node.insert_before("(")
        node.insert_after(")")
    if contains_any(b"<img"):
        _replace_text_images(body)


def _apply_style(page: LexborHTMLParser, item: StyledNode) -> None:
    node, style = item
    if item.has_significant_value("vertical-align"):
        _wrap_in_script(page, node, "sub" if _SUBSCRIPT_ALIGNMENT_PATTERN.match(style["vertical-align"]) else "sup")
    elif item.has_significant_value("top") and node.tag == "span":
        _wrap_in_script(page, node, "sup")
    if item.has_significant_value("content"):
        prepend_text(node, style["content"].strip('"') + " ")
    for keyword in style.get("list-style", "").split():
        if keyword in _LIST_TYPES_BY_STYLE:
            node.attrs["type"] = _LIST_TYPES_BY_STYLE[keyword]


def _wrap_in_script(page: LexborHTMLParser, node: LexborNode, tag: str) -> None:
    """Move the inline element `node` into a new element named `tag`, unless it is already a script."""
    parent = node.parent
    if parent is None or node.tag in BLOCK_TAGS or node.tag in ("html", "body", "thead", "tbody", "tfoot"):
        return
    subtree = list(islice(node.traverse(), _MAX_SCRIPT_NODE_COUNT))
    if len(subtree) == _MAX_SCRIPT_NODE_COUNT or any(relative.tag in SCRIPT_TAGS for relative in (parent, *subtree)):
        return
    node.insert_before(page.create_node(tag))
    if wrapper := node.prev:
        wrapper.insert_child(node, move=True)


def _decode_symbol_fonts(body: LexborNode, styled_nodes: list[StyledNode]) -> None:
    font_lists = {node.mem_id: (node, node.attrs.sget("face")) for node in body.css("font[face]")}
    font_lists |= {node.mem_id: (node, style["font-family"]) for node, style in styled_nodes if "font-family" in style}
    for node, font_list in font_lists.values():
        font_name = font_list.partition(",")[0]
        pending_nodes = [node] if is_symbol_font(font_name) else []
        while pending_nodes:
            for child in list(pending_nodes.pop().iter(include_text=True)):
                if child.is_text_node:
                    child.replace_with(decode_symbol_text(child.text_content or "", font_name))
                elif child.mem_id not in font_lists:
                    pending_nodes.append(child)


def _replace_formulas(body: LexborNode) -> None:
    for node in body.css("math:not(math math), script[type^='math/tex']"):
        text = render_math(node) if node.tag == "math" else node.text()
        # A formula must not fuse with a number before it, as 2 and 1/2 would.
        previous_text = node.prev.text()[-1:] if node.prev else ""
        is_separate = node.attrs.get("display") == "block" or (previous_text.isdecimal() and text[:1].isdecimal())
        node.replace_with(f" {text} " if is_separate else text)


def _replace_cell_icons(body: LexborNode) -> None:
    """Write the accessible name of each icon that is the only content of a cell, such as "Not included"."""
    for node in body.css(_CELL_ICON_SELECTOR):
        parent = node.parent
        title = node.css_first("title") if node.tag == "svg" else None
        title_text = title.text() if title else ""
        name = node.attrs.get("aria-label") or node.attrs.get("title") or title_text
        if name and parent and parent.tag not in ("a", "button") and parent.text().strip() == title_text.strip():
            node.insert_before(name)


def _replace_text_images(body: LexborNode) -> None:
    """Write the alternative text of each image that is a formula, an emoji or the only content of a cell."""
    for node in body.css(_TEXT_IMAGE_SELECTOR):
        parent = node.parent
        is_illustration = parent is None or (parent.tag == "td" and "class" not in node.attrs and parent.text().strip())
        if not is_illustration and node.attrs.get("aria-hidden") != "true":
            node.replace_with(node.attrs.sget("alt"))
