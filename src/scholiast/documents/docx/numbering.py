"""Number the paragraphs of a Word document by its numbering definitions."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from xml.etree.ElementTree import Element

from scholiast.documents.docx.styles import Style, StyleSheet
from scholiast.documents.office.content import parse_integer
from scholiast.documents.office.numbering import ListCounter, ListLevel
from scholiast.documents.office.package import get_value, is_enabled
from scholiast.documents.symbol_fonts import decode_symbol_text

_LEVEL_COUNT = 9


@dataclass(slots=True)
class _ListInstance:
    """A `num` element. Instances of one definition share a counter, so one continues the numbers of another."""

    definition_id: str = ""
    levels: dict[int, ListLevel] = field(default_factory=dict)
    depths_by_style_id: dict[str, int] = field(default_factory=dict)
    pending_restarts: dict[int, int] = field(default_factory=dict)  # the number of the first item at each depth


class ListNumbering:
    """Generates list markers from the definitions in `numbering_part`."""

    def __init__(self, numbering_part: Element, styles: StyleSheet) -> None:
        self._styles = styles
        self._definitions = {item.get("abstractNumId", ""): item for item in numbering_part.iterfind("abstractNum")}
        self._instance_elements = {item.get("numId", ""): item for item in numbering_part.iterfind("num")}
        self._instances: dict[str, _ListInstance] = {}
        self._counters: defaultdict[str, ListCounter] = defaultdict(ListCounter)

    def generate_marker(self, style: Style) -> str:
        """Count a paragraph of `style`, and return its bullet or number, or an empty string if it has none."""
        if style.list_id in ("", "0"):
            return "-" if style.kind == "item" and not style.list_id else ""
        if style.list_id not in self._instances:
            self._instances[style.list_id] = self._parse_instance(style.list_id)
        instance = self._instances[style.list_id]
        depth = style.list_depth
        if depth is None:
            depth = instance.depths_by_style_id.get(style.list_style_id, 0)
        restart_number = instance.pending_restarts.pop(depth, None)
        return self._counters[instance.definition_id].generate_marker(instance.levels, depth, restart_number)

    def _find_definition_id(self, list_id: str) -> str:
        element = self._instance_elements.get(list_id)
        return "" if element is None else get_value(element, "abstractNumId")

    def _parse_instance(self, list_id: str) -> _ListInstance:
        definition_id = self._find_definition_id(list_id)
        if list_id not in self._instance_elements or definition_id not in self._definitions:
            return _ListInstance()
        if list_style_id := get_value(self._definitions[definition_id], "numStyleLink"):
            linked_id = self._find_definition_id(self._styles.get_style(list_style_id).list_id)
            definition_id = linked_id if linked_id in self._definitions else definition_id
        instance = _ListInstance(definition_id)
        overrides = self._instance_elements[list_id]
        for element in (*self._definitions[definition_id][: 2 * _LEVEL_COUNT], *overrides.iterfind("lvlOverride/lvl")):
            depth = parse_integer(element.get("ilvl"), 0)
            if element.tag == "lvl" and 0 <= depth < _LEVEL_COUNT:
                instance.levels[depth] = _parse_level(element, depth)
                if style_id := get_value(element, "pStyle"):
                    instance.depths_by_style_id[style_id] = depth
        for override in overrides.iterfind("lvlOverride"):
            depth = parse_integer(override.get("ilvl"), 0)
            if (start := get_value(override, "startOverride")) and depth in instance.levels:
                instance.pending_restarts[depth] = parse_integer(start, 1)
                instance.levels[depth] = replace(instance.levels[depth], start=parse_integer(start, 1))
        return instance


def _parse_level(level: Element, depth: int) -> ListLevel:
    number_format = get_value(level, "numFmt") or get_value(level, "*/Fallback/numFmt", "decimal")
    template = get_value(level, "lvlText", f"%{depth + 1}.")
    fonts = level.find("rPr/rFonts")
    if number_format == "bullet" and fonts is not None:
        template = decode_symbol_text(template, fonts.get("ascii") or fonts.get("hAnsi", ""))
    restart_depth = get_value(level, "lvlRestart")
    return ListLevel(
        number_format,
        template,
        # The specified default is 0. A level without a template is incomplete, and gets the conventional "1.".
        parse_integer(get_value(level, "start"), 1 if level.find("lvlText") is None else 0),
        parse_integer(restart_depth, depth) if restart_depth else None,
        is_enabled(level.find("isLgl")),
    )
