"""Compute the markers that a browser displays before list items."""

import re

from selectolax.lexbor import LexborNode

from scholiast.documents.office.numbering import format_number

_INTEGER_PATTERN = re.compile(r"\s*([-+]?\d{1,9})")
_NUMBER_FORMATS_BY_TYPE = {"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}


def format_item_markers(list_node: LexborNode) -> list[str]:
    """Return the marker of each `li` child of `list_node`, such as "-", "3." or "iv."."""
    items = [child for child in list_node.iter() if child.tag == "li"]
    if list_node.tag != "ol":
        return ["-"] * len(items)
    is_reversed = "reversed" in list_node.attrs
    number = _get_integer_attribute(list_node, "start", len(items) if is_reversed else 1)
    markers = []
    for item in items:
        number = _get_integer_attribute(item, "value", number)
        list_type = item.attrs.get("type") or list_node.attrs.sget("type")
        markers.append(f"{format_number(number, _NUMBER_FORMATS_BY_TYPE.get(list_type, 'decimal'))}.")
        number += -1 if is_reversed else 1
    return markers


def _get_integer_attribute(node: LexborNode, name: str, default: int) -> int:
    match = _INTEGER_PATTERN.match(node.attrs.sget(name))
    return int(match[1]) if match else default
