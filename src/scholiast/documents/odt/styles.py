"""Resolve the paragraph, character and list styles of an OpenDocument text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from scholiast.documents.inline_formatting import ScriptPosition, TextRun
from scholiast.documents.office.content import ParagraphKind, classify_style_name, parse_integer
from scholiast.documents.office.numbering import ListLevel
from scholiast.documents.symbol_fonts import decode_symbol_text

MAX_LIST_DEPTH = 9
_MAX_INHERITANCE_DEPTH = 20
_NUMBER_FORMATS = {
    "": "none",
    "a": "lowerLetter",
    "A": "upperLetter",
    "i": "lowerRoman",
    "I": "upperRoman",
    "01, 02, 03, ...": "decimalZero",
    "一, 二, 三, ...": "chineseCounting",
    "①, ②, ③, ...": "decimalEnclosedCircle",
    "1st, 2nd, 3rd, ...": "ordinal",
}
_TWIPS_BY_UNIT = {"in": 1440, "cm": 567, "mm": 56.7, "pt": 20}
_LENGTH_PATTERN = re.compile(r"(\d{1,6}(?:\.\d+)?)(in|cm|mm|pt)")
_LEVEL_REFERENCE_PATTERN = re.compile(r"(%\d)%")


@dataclass(slots=True)
class Style:
    """A style with inheritance resolved."""

    kind: ParagraphKind = "paragraph"
    heading_level: int = 0
    list_style_name: str | None = None  # an empty name turns numbering off
    text_properties: dict[str, str] = field(default_factory=dict)


class StyleSheet:
    """The styles in `containers`, of which later ones have precedence."""

    def __init__(self, containers: Sequence[Element]) -> None:
        self._definitions: dict[tuple[str, str], Element] = {}
        self._styles: dict[tuple[str, str], Style] = {}
        self._font_families: dict[str, str] = {}
        self.outline_levels: dict[int, ListLevel] = {}
        self.list_levels_by_name: dict[str, dict[int, ListLevel]] = {}
        elements = [element for container in containers for element in container]
        for element in elements:
            name = element.get("name", "")
            if element.tag == "style":
                self._definitions[element.get("family", ""), name] = element
            elif element.tag == "font-face":
                self._font_families[name] = element.get("font-family", name)
        for element in elements:
            if element.tag in ("list-style", "outline-style"):
                levels = self.list_levels_by_name[element.get("name", "")] = self._parse_levels(element)
                if element.tag == "outline-style":
                    self.outline_levels = levels

    def get_style(self, family: str, name: str) -> Style:
        """Return the style `name` of `family`, such as "paragraph" or "text"."""
        if (family, name) not in self._styles:
            self._styles[family, name] = self._resolve_style(family, name)
        return self._styles[family, name]

    def get_column_width(self, style_name: str) -> int:
        """Return the width of the column style `style_name` in twentieths of a point, or 0 if it is unknown."""
        definition = self._definitions.get(("table-column", style_name))
        properties = None if definition is None else definition.find("table-column-properties")
        match = _LENGTH_PATTERN.fullmatch("" if properties is None else properties.get("column-width", ""))
        return round(float(match[1]) * _TWIPS_BY_UNIT[match[2]]) if match else 0

    def _resolve_style(self, family: str, name: str) -> Style:
        names = [name]
        while (family, names[-1]) in self._definitions and len(names) < _MAX_INHERITANCE_DEPTH:
            names.append(self._definitions[family, names[-1]].get("parent-style-name", ""))
        style = Style()
        for ancestor_name in reversed(names):
            classification = classify_style_name(ancestor_name.replace("_20_", " "))
            style.kind, style.heading_level = classification or (style.kind, style.heading_level)
            definition = self._definitions.get((family, ancestor_name))
            if definition is not None:
                style.list_style_name = definition.get("list-style-name", style.list_style_name)
                style.text_properties |= self._get_text_properties(definition)
        return style

    def _get_text_properties(self, definition: Element) -> dict[str, str]:
        properties = {name: value for item in definition.findall("text-properties") for name, value in item.items()}
        if font_name := properties.get("font-name"):
            properties["font-family"] = self._font_families.get(font_name, font_name)
        return properties

    def _parse_levels(self, list_style: Element) -> dict[int, ListLevel]:
        levels: dict[int, ListLevel] = {}
        for element in list_style:
            depth = parse_integer(element.get("level"), 1) - 1
            if element.tag in ("list-level-style-bullet", "list-level-style-image"):
                font = self._get_text_properties(element).get("font-family", "")
                levels[depth] = ListLevel("bullet", decode_symbol_text(element.get("bullet-char", ""), font))
            elif 0 <= depth < MAX_LIST_DEPTH:
                start = parse_integer(element.get("start-value"), 1)
                levels[depth] = ListLevel(get_number_format(element), _create_template(element, depth, levels), start)
        return levels


def get_number_format(element: Element) -> str:
    """Return the WordprocessingML name of the `num-format` attribute of `element`."""
    return _NUMBER_FORMATS.get(element.get("num-format", ""), "decimal")


def create_run(text: str, properties: dict[str, str]) -> TextRun:
    """Return the run that displays `text` with the resolved text `properties`."""
    if properties.get("display") == "none":
        return TextRun("")
    offset = properties.get("text-position", "0")
    position: ScriptPosition = "baseline"
    if offset.startswith("super") or parse_integer(offset, 0) > 0:
        position = "superscript"
    elif offset.startswith("sub") or parse_integer(offset, 0) < 0:
        position = "subscript"
    line = [properties[name] for name in ("text-line-through-style", "text-line-through-type") if name in properties]
    is_struck = bool(line) and line[0] != "none"
    return TextRun(decode_symbol_text(text, properties.get("font-family", "")), position, is_struck)


def _create_template(level: Element, depth: int, outer_levels: dict[int, ListLevel]) -> str:
    if template := level.get("num-list-format"):
        return _LEVEL_REFERENCE_PATTERN.sub(r"\1", template)
    first_depth = max(0, depth + 1 - parse_integer(level.get("display-levels"), 1))
    numbered_depths = [
        outer_depth
        for outer_depth in range(first_depth, depth)
        if outer_depth in outer_levels and outer_levels[outer_depth].number_format not in ("none", "bullet")
    ]
    references = ".".join(f"%{numbered_depth + 1}" for numbered_depth in (*numbered_depths, depth))
    return level.get("num-prefix", "") + references + level.get("num-suffix", "")
