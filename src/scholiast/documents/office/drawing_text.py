"""Extract the text of a DrawingML paragraph, as used in slides, charts and diagrams."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from scholiast.documents.inline_formatting import ScriptPosition, TextRun, join_runs, separate_equation
from scholiast.documents.office.content import parse_integer
from scholiast.documents.office.equations import EquationRenderer
from scholiast.documents.office.package import iterate_children
from scholiast.documents.symbol_fonts import decode_symbol_text

_PRIVATE_USE_PATTERN = re.compile("[\uf020-\uf0ff]+")


def extract_drawing_text(paragraph: Element, default_properties: Sequence[Element] = ()) -> str:
    """Return the visible text of `paragraph`. Its runs inherit from `default_properties`, nearest first."""
    runs: list[TextRun] = []
    for element in iterate_children(paragraph):
        if element.tag in ("r", "fld"):
            runs.append(_parse_run(element, default_properties))
        elif element.tag == "br":
            runs.append(TextRun("\n"))
        elif element.tag == "m":
            renderer = EquationRenderer(lambda run: join_runs([_parse_run(run, ())]))
            runs.append(TextRun(separate_equation(renderer.render_expression(element), runs)))
    return join_runs(runs)


def _parse_run(run: Element, default_properties: Sequence[Element]) -> TextRun:
    attributes: dict[str, str] = {}
    fonts: dict[str, str] = {}
    for properties in reversed([*run.findall("rPr"), *default_properties]):
        attributes |= properties.attrib
        fonts |= {font.tag: font.get("typeface", "") for font in properties}
    text = decode_symbol_text(run.findtext("t", ""), fonts.get("latin", ""))
    if symbol_font := fonts.get("sym"):  # it applies to private-use characters only
        text = _PRIVATE_USE_PATTERN.sub(lambda match: decode_symbol_text(match[0], symbol_font), text)
    offset = parse_integer(attributes.get("baseline"), 0)
    position: ScriptPosition = "superscript" if offset > 0 else "subscript" if offset < 0 else "baseline"
    return TextRun(text, position, attributes.get("strike", "noStrike") != "noStrike")
