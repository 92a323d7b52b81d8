"""Resolve the paragraph and character formatting of a Word document through its style hierarchy."""

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from xml.etree.ElementTree import Element

from scholiast.documents.inline_formatting import ScriptPosition
from scholiast.documents.office.content import ParagraphKind, classify_style_name, parse_integer
from scholiast.documents.office.package import get_value, is_enabled
from scholiast.documents.symbol_fonts import is_symbol_font

_MONOSPACE_FONT_PATTERN = re.compile(r"mono(?!type)|courier|consol|menlo|monaco", re.IGNORECASE)
_BODY_TEXT_OUTLINE_LEVEL = 9
_MAX_INHERITANCE_DEPTH = 20
_TOGGLE_PROPERTIES = ("strike", "vanish")
_POSITIONS_BY_ALIGNMENT: dict[str, ScriptPosition] = {"superscript": "superscript", "subscript": "subscript"}
_RUN_PROPERTIES = frozenset((*_TOGGLE_PROPERTIES, "dstrike", "vertAlign", "position", "rFonts"))

type _RunProperties = dict[str, Element]


class RunFormat(NamedTuple):
    """The resolved character formatting that affects the meaning of a run."""

    is_visible: bool  # neither hidden nor struck out
    position: ScriptPosition
    baseline_offset: int  # in half-points
    symbol_font: str  # empty for a text font


@dataclass(frozen=True, slots=True)
class Style:
    """The resolved properties of a style or a paragraph."""

    kind: ParagraphKind = "paragraph"
    heading_level: int = 0
    list_id: str = ""
    list_depth: int | None = None
    list_style_id: str = ""  # the style that specifies `list_id`
    run_properties: _RunProperties = field(default_factory=dict)


class StyleSheet:
    """The styles in `styles_part`."""

    def __init__(self, styles_part: Element) -> None:
        self._definitions = {element.get("styleId", ""): element for element in styles_part.iterfind("style")}
        self._styles: dict[str, Style] = {}
        self._default_run_properties = _index_run_properties(styles_part.find("docDefaults/rPrDefault/rPr"))
        default_ids = (
            style_id
            for style_id, definition in self._definitions.items()
            if _is_default_style(definition) and definition.get("type") == "paragraph"
        )
        self._default_style_id = next(default_ids, "")

    def get_style(self, style_id: str) -> Style:
        """Return the style `style_id`, with inheritance resolved."""
        if style_id not in self._styles:
            self._styles[style_id] = self._resolve_style(style_id)
        return self._styles[style_id]

    def resolve_paragraph_style(self, properties: Element | None) -> Style:
        """Return the style of a paragraph with the `pPr` element `properties`."""
        style_id = "" if properties is None else get_value(properties, "pStyle")
        return _apply_paragraph_properties(self.get_style(style_id or self._default_style_id), properties)

    def resolve_run_format(self, paragraph_style: Style, run: Element) -> RunFormat:
        """Return the formatting of `run`, in a paragraph of `paragraph_style`."""
        properties = self._default_run_properties | paragraph_style.run_properties
        for direct_properties in run.findall("rPr"):  # a run in an equation has two
            if style_id := get_value(direct_properties, "rStyle"):
                for name, element in self.get_style(style_id).run_properties.items():
                    if name not in _TOGGLE_PROPERTIES:
                        properties[name] = element
                    elif is_enabled(element):  # inverts the paragraph style (ECMA-376 part 1, 17.7.3)
                        is_inherited = is_enabled(paragraph_style.run_properties.get(name))
                        properties[name] = Element(name, val="0" if is_inherited else "1")
            properties |= _index_run_properties(direct_properties)
        values = {name: element.get("val", "") for name, element in properties.items()}
        return RunFormat(
            not any(is_enabled(properties[name]) for name in ("strike", "dstrike", "vanish") if name in properties),
            _POSITIONS_BY_ALIGNMENT.get(values.get("vertAlign", ""), "baseline"),
            parse_integer(values["position"], 0) if "position" in values else 0,
            font if is_symbol_font(font := _get_font_name(properties.get("rFonts"))) else "",
        )

    def _resolve_style(self, style_id: str) -> Style:
        if style_id not in self._definitions:
            return _apply_style_name(Style(), style_id)
        inheritance_chain: list[Element] = []
        while style_id in self._definitions and len(inheritance_chain) < _MAX_INHERITANCE_DEPTH:
            inheritance_chain.append(self._definitions[style_id])
            style_id = get_value(inheritance_chain[-1], "basedOn")
        style = Style()
        for ancestor in reversed(inheritance_chain):
            # A whole manuscript may use Courier, so the default style's font does not indicate code.
            if has_monospace_font(ancestor) and not _is_default_style(ancestor) and not style.heading_level:
                style = replace(style, kind="code")
            style = _apply_style_name(style, get_value(ancestor, "name"))
            style = _apply_paragraph_properties(style, ancestor.find("pPr"), ancestor.get("styleId", ""))
            style = replace(style, run_properties=style.run_properties | _index_run_properties(ancestor.find("rPr")))
        return style


def has_monospace_font(element: Element) -> bool:
    """Return whether `element`, a run or a style, specifies a monospace font."""
    properties = element.find("rPr")
    return properties is not None and bool(_MONOSPACE_FONT_PATTERN.search(_get_font_name(properties.find("rFonts"))))


def _get_font_name(fonts: Element | None) -> str:
    if fonts is None or fonts.get("asciiTheme"):
        return ""
    return fonts.get("ascii") or fonts.get("hAnsi", "")


def _is_default_style(definition: Element) -> bool:
    return definition.get("default") in ("1", "true", "on")


def _index_run_properties(properties: Element | None) -> _RunProperties:
    return {
        element.tag: element
        for element in (() if properties is None else properties)
        if element.tag in _RUN_PROPERTIES
        and (element.tag != "rFonts" or not {"ascii", "hAnsi", "asciiTheme"}.isdisjoint(element.attrib))
    }


def _apply_style_name(style: Style, name: str) -> Style:
    kind, heading_level = classify_style_name(name) or (style.kind, style.heading_level)
    return replace(style, kind=kind, heading_level=heading_level)


def _apply_paragraph_properties(style: Style, properties: Element | None, style_id: str = "") -> Style:
    if properties is None:
        return style
    outline_level = parse_integer(get_value(properties, "outlineLvl"), -1)
    if 0 <= outline_level < _BODY_TEXT_OUTLINE_LEVEL and style.kind not in ("title", "toc"):
        style = replace(style, kind="heading", heading_level=outline_level + 1)
    elif outline_level >= _BODY_TEXT_OUTLINE_LEVEL and style.kind == "heading":
        style = replace(style, kind="paragraph", heading_level=0)
    numbering = properties.find("numPr")
    if numbering is not None:
        depth = get_value(numbering, "ilvl")
        style = replace(
            style,
            list_id=get_value(numbering, "numId") or style.list_id,
            list_depth=parse_integer(depth, 0) if depth else None,
            list_style_id=style_id or style.list_style_id,
        )
    return style
