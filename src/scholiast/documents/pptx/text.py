"""Parse the text of a shape, with the bullets and formatting that it inherits from its layout and master."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from scholiast.documents.inline_formatting import format_bullet
from scholiast.documents.office.content import Paragraph, parse_integer
from scholiast.documents.office.drawing_text import extract_drawing_text
from scholiast.documents.office.numbering import format_number
from scholiast.documents.office.package import Part
from scholiast.documents.symbol_fonts import decode_symbol_text

TITLE_TYPES = ("title", "ctrTitle")
_BULLET_TAGS = ("buNone", "buChar", "buAutoNum", "buBlip")
_NUMBER_FORMATS_BY_SCHEME = {
    "alphaLc": "lowerLetter",
    "alphaUc": "upperLetter",
    "romanLc": "lowerRoman",
    "romanUc": "upperRoman",
    "circleNum": "decimalEnclosedCircle",
}
_TEMPLATES_BY_PUNCTUATION = {"ParenBoth": "({})", "ParenR": "{})", "Period": "{}.", "Plain": "{}"}
_SCHEME_PATTERN = re.compile(
    f"({'|'.join(_NUMBER_FORMATS_BY_SCHEME)})?[A-Za-z0-9]*?({'|'.join(_TEMPLATES_BY_PUNCTUATION)})"
)


@dataclass(frozen=True, slots=True)
class Template:
    """The layout and master of a slide."""

    layout_shapes_by_index: dict[str, Element]
    master_shapes_by_type: dict[str, Element]
    master: Element

    def list_inherited_styles(self, placeholder: Element) -> list[Element]:
        """Return the list styles that apply to the shape with the `ph` element `placeholder`, nearest first."""
        shapes = (
            self.layout_shapes_by_index.get(placeholder.get("idx", "0")),
            self.master_shapes_by_type.get(_get_master_type(placeholder)),
        )
        shape_styles = [style for shape in shapes if shape is not None for style in shape.findall("txBody/lstStyle")]
        return shape_styles + self.master.findall(f"txStyles/{_get_master_type(placeholder)}Style")


class TemplateCache:
    """Parses each layout and master once."""

    def __init__(self) -> None:
        self._templates: dict[str, Template] = {}
        self._masters: dict[str, Element] = {}

    def get_template(self, slide: Part) -> Template:
        """Return the template of `slide`, which is empty if it has no layout."""
        layout = slide.find_part("slideLayout")
        if layout is None:
            return Template({}, {}, Element("missing"))
        if layout.path not in self._templates:
            master = self._read_master(layout)
            self._templates[layout.path] = Template(
                _index_placeholders(layout.root, "idx", "0"), _index_placeholders(master, "type", "body"), master
            )
        return self._templates[layout.path]

    def _read_master(self, layout: Part) -> Element:
        master = layout.find_part("slideMaster")
        if master is None:
            return Element("missing")
        if master.path not in self._masters:
            self._masters[master.path] = master.root
        return self._masters[master.path]


def parse_text_body(body: Element, inherited_styles: Sequence[Element], slide: Part) -> list[Paragraph]:
    """Return the paragraphs of the `txBody` element `body`, which is on `slide`."""
    list_styles = [*body.findall("lstStyle"), *inherited_styles]
    sequences_by_depth: dict[int, tuple[dict[str, str], int]] = {}  # the last numbering scheme and number
    paragraphs: list[Paragraph] = []
    for element in body.findall("p"):
        properties = element.findall("pPr")
        depth = min(max(parse_integer(properties[0].get("lvl"), 0), 0), 8) if properties else 0
        inherited_properties = [level for style in list_styles for level in style.findall(f"lvl{depth + 1}pPr")]
        run_defaults = [default for level in inherited_properties for default in level.findall("defRPr")]
        text = extract_drawing_text(element, run_defaults)
        if not any(run.text for run in element.iter("t")):  # an empty paragraph is not numbered, but a struck one is
            continue
        marker = _generate_marker([*properties, *inherited_properties], depth, sequences_by_depth)
        links = [target for link in element.iter("hlinkClick") if (target := slide.get_link_target(link.get("id")))]
        paragraphs.append(Paragraph(text, "item" if marker else "paragraph", marker=marker, links=links))
    return paragraphs


def _generate_marker(
    properties: list[Element], depth: int, sequences_by_depth: dict[int, tuple[dict[str, str], int]]
) -> str:
    """Return the marker of a paragraph at `depth` with `properties`, and update `sequences_by_depth`."""
    settings = [setting for level in properties for setting in level]
    bullet = next((setting for setting in settings if setting.tag in _BULLET_TAGS), None)
    previous_scheme, previous_number = sequences_by_depth.get(depth, (None, 0))
    for ended_depth in [key for key in sequences_by_depth if key >= depth]:
        del sequences_by_depth[ended_depth]
    if bullet is None or bullet.tag == "buNone":
        return ""
    if bullet.tag != "buAutoNum":
        font = next((setting.get("typeface", "") for setting in settings if setting.tag.startswith("buFont")), "")
        return format_bullet(decode_symbol_text(bullet.get("char", ""), font))
    scheme = {"startAt": "1"} | bullet.attrib
    number = previous_number + 1 if scheme == previous_scheme else parse_integer(scheme["startAt"], 1)
    sequences_by_depth[depth] = (scheme, number)
    match = _SCHEME_PATTERN.fullmatch(scheme.get("type", ""))
    if match is None:
        return f"{number}."
    number_format = _NUMBER_FORMATS_BY_SCHEME.get(match[1], "decimal")
    return _TEMPLATES_BY_PUNCTUATION[match[2]].format(format_number(number, number_format))


def _get_master_type(placeholder: Element) -> str:
    placeholder_type = placeholder.get("type")
    return "title" if placeholder_type in TITLE_TYPES else "ftr" if placeholder_type == "ftr" else "body"


def _index_placeholders(root: Element, attribute: str, default: str) -> dict[str, Element]:
    return {
        placeholder.get(attribute, default): shape
        for shape in root.iter("sp")
        for placeholder in shape.iterfind("nvSpPr/nvPr/ph")
    }
