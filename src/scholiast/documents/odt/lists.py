"""Number the list items and headings of an OpenDocument text."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

from scholiast.documents.odt.styles import MAX_LIST_DEPTH, Style, StyleSheet
from scholiast.documents.office.content import parse_integer
from scholiast.documents.office.numbering import ListCounter


@dataclass(slots=True)
class ListItem:
    """A list item. Only its first paragraph has a marker."""

    counter: ListCounter
    style_name: str
    depth: int
    restart_number: int | None
    needs_marker: bool


class ListNumbering:
    """Tracks which lists continue which, and generates their markers."""

    def __init__(self, styles: StyleSheet) -> None:
        self._styles = styles
        self._outline_counter = ListCounter()
        self._counters_by_id: dict[str | None, ListCounter] = {}
        self._last_counters_by_style_name: dict[str, ListCounter] = {}

    def create_items(self, list_element: Element, parent: ListItem | None) -> list[tuple[Element, ListItem]]:
        """Return each child of `list_element`, which is nested in `parent` if that is given, with its list state."""
        style_name = list_element.get("style-name") or (parent.style_name if parent else "")
        counter = parent.counter if parent else self._select_counter(list_element, style_name)
        depth = min(parent.depth + 1, MAX_LIST_DEPTH) if parent else 0
        items: list[tuple[Element, ListItem]] = []
        for element in list_element:
            item_style_name = element.get("style-override", style_name)
            is_numbered = element.tag == "list-item"
            items.append((element, ListItem(counter, item_style_name, depth, _get_start_value(element), is_numbered)))
        return items

    def create_standalone_item(self, element: Element) -> ListItem:
        """Return the list state of the `numbered-paragraph` element `element`."""
        counter = self._counters_by_id.setdefault(element.get("list-id"), ListCounter())
        depth = min(parse_integer(element.get("level"), 1) - 1, MAX_LIST_DEPTH)
        return ListItem(counter, element.get("style-name", ""), depth, _get_start_value(element), needs_marker=True)

    def generate_marker(self, paragraph: Element, style: Style, item: ListItem | None) -> str:
        """Count `paragraph`, which has `style` and is in `item`, and return its marker or an empty string."""
        if item is not None:
            if not item.needs_marker:
                return ""
            item.needs_marker = False
            levels = self._styles.list_levels_by_name.get(item.style_name or style.list_style_name or "", {})
            counter = self._outline_counter if levels is self._styles.outline_levels else item.counter
            return counter.generate_marker(levels, item.depth, item.restart_number)
        depth = parse_integer(paragraph.get("outline-level"), 1) - 1
        is_numbered = paragraph.tag == "h" and paragraph.get("is-list-header") != "true" and style.list_style_name != ""
        if not is_numbered or depth not in self._styles.outline_levels or not 0 <= depth < MAX_LIST_DEPTH:
            return ""
        return self._outline_counter.generate_marker(self._styles.outline_levels, depth, _get_start_value(paragraph))

    def _select_counter(self, list_element: Element, style_name: str) -> ListCounter:
        counter = None
        if continued_id := list_element.get("continue-list"):
            counter = self._counters_by_id.get(continued_id)
        elif list_element.get("continue-numbering") == "true":
            counter = self._last_counters_by_style_name.get(style_name)
        counter = counter or ListCounter()
        self._counters_by_id[list_element.get("id", "")] = counter
        self._last_counters_by_style_name[style_name] = counter
        return counter


def _get_start_value(element: Element) -> int | None:
    start_value = parse_integer(element.get("start-value"), -1)
    return start_value if start_value >= 0 else None
