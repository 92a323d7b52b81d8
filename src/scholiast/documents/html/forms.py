"""Replace form controls and task markers with the text of their state."""

import re
from itertools import islice

from selectolax.lexbor import LexborNode

from scholiast.documents.html.inline import BLOCK_TAGS
from scholiast.documents.inline_formatting import format_checkbox

_CHECKED_SELECTOR = (
    "[aria-checked=true], [data-checked=true], [data-checked=true] > li, li[data-list=checked], li.checked,"
    ".checkbox-on, .fa-check-square, .fa-check-square-o, .fa-square-check"
)
# ARIA widgets, the task lists that editors export, and icon fonts.
_CHECKBOX_SELECTOR = (
    "input, [aria-checked], li[data-checked], ul[data-checked] > li, li[data-list$=checked], li.checked, li.unchecked,"
    ".inline-task-list > li, .checkbox-on, .checkbox-off,"
    ".fa-check-square, .fa-check-square-o, .fa-square-check, .fa-square-o"
)
_VALUELESS_INPUT_TYPES = ("hidden", "password", "submit", "reset", "button", "image", "file", "search")
_MAX_LABEL_DISTANCE = 4  # in ancestors of the checkbox
_MAX_LABEL_NODE_COUNT = 30  # before the first text
# Themes use an invisible input to hold the state of a menu or of tabs.
_LAYOUT_TOGGLE_PATTERN = re.compile(r"toggle|\btab(?:s|bed)?\b")


def replace_checkboxes(body: LexborNode) -> None:
    """Write the state of each checkbox and radio button in `body`, even a hidden one that a styled label displays."""
    nodes = {node.mem_id: node for node in body.css(_CHECKBOX_SELECTOR)}
    checked_ids = {node.mem_id for node in body.css(_CHECKED_SELECTOR)} if nodes else set()
    for node_id, node in nodes.items():
        if node.tag == "input":
            if node.attrs.sget("type").lower() in ("checkbox", "radio") and not _is_layout_toggle(node):
                _write_checkbox(node, is_checked="checked" in node.attrs)
        elif all(child.tag != "input" for child in islice(node.traverse(), _MAX_LABEL_NODE_COUNT)):
            _write_checkbox(node, is_checked=node_id in checked_ids)
            if node.tag == "button":
                node.unwrap()


def replace_fields(body: LexborNode) -> None:
    """Write the value of each text field and selection list in `body`. Placeholders and other options are omitted."""
    for node in body.css("input[value], select, textarea"):
        if node.tag == "select":
            labels = [option.attrs.get("label") or option.text() for option in node.css("option[selected]")]
            value = ", ".join(labels if "multiple" in node.attrs else labels[-1:])
        elif node.tag == "textarea":
            value = node.text()
        elif node.attrs.sget("type").lower() in (*_VALUELESS_INPUT_TYPES, "checkbox", "radio"):
            continue
        else:
            value = node.attrs.sget("value")
        node.replace_with(f" {value} ")


def prepend_text(node: LexborNode, text: str) -> None:
    """Insert `text` before the first text in `node`, so that both are in one paragraph."""
    if first_text := _find_first_text(node):
        first_text.insert_before(text)
    else:
        node.insert_child(text)


def _write_checkbox(node: LexborNode, *, is_checked: bool) -> None:
    """Write the state of `node` beside its label, which a layout may put in a block of its own."""
    state = f" {format_checkbox(is_checked)} "
    if _find_first_text(node):
        prepend_text(node, state)
        return
    parent = node.parent
    for _ in range(_MAX_LABEL_DISTANCE):
        if parent is None or parent.tag in ("td", "th", "body"):
            break
        first_text = _find_first_text(parent)
        if first_text and _is_checkbox_row(parent):
            first_text.insert_before(state)
            return
        if first_text or parent.tag == "li":
            break
        parent = parent.parent
    node.insert_before(state)


def _find_first_text(node: LexborNode) -> LexborNode | None:
    descendants = islice(node.traverse(include_text=True), _MAX_LABEL_NODE_COUNT)
    return next((child for child in descendants if child.is_text_node and not child.is_empty_text_node), None)


def _is_checkbox_row(node: LexborNode) -> bool:
    """Return whether `node` holds only a checkbox and its label, in separate blocks."""
    children = list(islice(node.iter(), 3))
    if len(children) != 2 or node.text(deep=False).strip() or all(map(_find_first_text, children)):
        return False
    return any(child.tag in BLOCK_TAGS for child in children)


def _is_layout_toggle(node: LexborNode) -> bool:
    parent_classes = node.parent.attrs.sget("class") if node.parent else ""
    return bool(
        _LAYOUT_TOGGLE_PATTERN.search(node.attrs.sget("class")) or parent_classes.startswith(("tab-", "tabbed"))
    )
