"""Remove the text that a page hides or strikes out."""

import re
from functools import cached_property

from selectolax.lexbor import LexborNode

from scholiast.documents.html.styles import StyledNode

_CELL_TAGS = ("td", "th")
_ROW_CONTAINER_TAGS = ("tr", "thead", "tbody", "tfoot")
# The classes are those of Tailwind and Bootstrap, whose style sheets are separate files.
_STRUCK_SELECTOR = "s, strike, del, .line-through, .text-decoration-line-through"
_SCREEN_READER_SELECTOR = ".sr-only, .visually-hidden"
_PANEL_CLASS_PATTERN = re.compile(r"tab-?(?:pane|content)|tabbed-|\bcollaps|accordion|faq|\bpanel\b", re.IGNORECASE)
_CONTROL_ATTRIBUTES = ("aria-controls", "data-target", "data-bs-target")


class _HiddenContent:
    """Identifies the hidden elements of `body` that a reader can reveal, and that are therefore content."""

    def __init__(self, body: LexborNode) -> None:
        self._body = body

    def __contains__(self, node: LexborNode) -> bool:
        if node.tag in ("html", "body") or node.mem_id in self._page_container_ids:
            return True
        attributes = node.attributes
        if attributes.get("role") == "tabpanel" or attributes.get("hidden") == "until-found":
            return True
        classes = attributes.get("class") or ""
        if _PANEL_CLASS_PATTERN.search(classes) or attributes.get("id") in self._controlled_ids:
            return True
        return "mathml" in classes  # the accessible copy of a formula that is displayed as an image

    @cached_property
    def _page_container_ids(self) -> set[int]:
        """The elements around the main content, which some pages hide until their scripts have run."""
        headings = self._body.css("h1")
        node = self._body.css_first("main, [role=main]") or (headings[0].parent if len(headings) == 1 else None)
        node_ids = set()
        while node is not None:
            node_ids.add(node.mem_id)
            node = node.parent
        return node_ids

    @cached_property
    def _controlled_ids(self) -> set[str]:
        return {
            target.removeprefix("#")
            for name in _CONTROL_ATTRIBUTES
            for control in self._body.css(f"[{name}]")
            for target in control.attrs.sget(name).split()
        }


def remove_struck_text(body: LexborNode, styled_nodes: list[StyledNode]) -> None:
    """Remove the deleted and struck-out text from `body`. The elements stay, so cells and items keep their position."""
    styled_as_struck = [item.node for item in styled_nodes if item.has_significant_value("text-decoration")]
    for node in (*body.css(_STRUCK_SELECTOR), *styled_as_struck):
        clear_content(node)


def remove_hidden_text(body: LexborNode, styled_nodes: list[StyledNode]) -> None:
    """Remove the elements of `body` that are not displayed, except inactive tabs and collapsed sections."""
    hidden_content = _HiddenContent(body)
    for node in body.css(_SCREEN_READER_SELECTOR):
        if not _is_text_alternative(node):
            clear_content(node)
    for node in body.css("[aria-hidden=true]"):
        if node not in hidden_content and not _is_cell_symbol(node):
            clear_content(node)
    undisplayed_nodes = [item.node for item in styled_nodes if item.has_significant_value("display")]
    for node in (*body.css("[hidden]"), *undisplayed_nodes):
        if node not in hidden_content:
            node.decompose(recursive=False)
    for item in styled_nodes:
        # A container has a font size of 0 only to remove the gaps between children that set their own size.
        is_zero_size = item.has_significant_value("font-size") and next(item.node.iter(), None) is None
        if (is_zero_size or item.has_significant_value("visibility")) and item.node not in hidden_content:
            clear_content(item.node)


def clear_content(node: LexborNode) -> None:
    """Remove the content of `node`. Table rows keep their cells, so that merged cells stay aligned."""
    for child in list(node.iter(include_text=True)):
        if node.tag in _ROW_CONTAINER_TAGS:
            clear_content(child)
        else:
            child.decompose(recursive=False)


def has_adjacent_text(node: LexborNode) -> bool:
    """Return whether `node` directly follows or precedes a text node that is not blank."""
    return any(
        sibling and sibling.is_text_node and not sibling.is_empty_text_node for sibling in (node.prev, node.next)
    )


def _is_text_alternative(node: LexborNode) -> bool:
    """Return whether the screen reader text `node` describes an adjacent icon or styled value."""
    parent = node.parent
    if parent is None or parent.tag in ("a", "button", "label"):
        return False
    for sibling in (_get_sibling_element(node, "prev"), _get_sibling_element(node, "next")):
        if sibling and (sibling.tag in ("svg", "i") or sibling.attrs.get("aria-hidden") == "true"):
            return True
    return parent.tag in _CELL_TAGS and not has_adjacent_text(node)


def _get_sibling_element(node: LexborNode, direction: str) -> LexborNode | None:
    sibling: LexborNode | None = getattr(node, direction)
    if sibling and sibling.is_empty_text_node:
        sibling = getattr(sibling, direction)
    return sibling if sibling and sibling.is_element_node else None


def _is_cell_symbol(node: LexborNode) -> bool:
    """Return whether `node` is a symbol that gives the value of a table cell, such as a check mark."""
    return node.parent is not None and node.parent.tag in _CELL_TAGS and not any(map(str.isalnum, node.text()))
