"""Parse the shapes of a slide: text, groups, tables, charts and diagrams."""

from xml.etree.ElementTree import Element

from scholiast.documents.office.content import (
    EMBEDDED_OBJECT_PLACEHOLDER,
    Cell,
    Content,
    Paragraph,
    Table,
    parse_integer,
)
from scholiast.documents.office.graphics import parse_graphic
from scholiast.documents.office.package import Part, iterate_children
from scholiast.documents.pptx.text import TITLE_TYPES, Template, parse_text_body

_SHAPE_TAGS = ("sp", "grpSp", "graphicFrame")
_SKIPPED_PLACEHOLDER_TYPES = ("sldNum", "dt", "sldImg", "hdr")
_TRUE_VALUES = ("1", "true")


class SlideParser:
    """Parses `slide`, a slide or its notes page, which inherits from `template`."""

    def __init__(self, slide: Part, template: Template) -> None:
        self._slide = slide
        self._template = template
        self._title = ""

    def parse_slide(self) -> tuple[str, list[Content]]:
        """Return the title and the other contents."""
        contents = [content for tree in self._slide.root.iterfind("cSld/spTree") for content in self._parse_group(tree)]
        return self._title, contents

    def _parse_group(self, group: Element) -> list[Content]:
        """Return the contents of `group` in stored order, which is PowerPoint's reading order."""
        contents: list[Content] = []
        for shape in iterate_children(group):
            is_hidden = any(properties.get("hidden") in _TRUE_VALUES for properties in shape.findall("*/cNvPr"))
            if shape.tag in _SHAPE_TAGS and not is_hidden:
                contents += self._parse_shape(shape)
        return contents

    def _parse_shape(self, shape: Element) -> list[Content]:
        if shape.tag == "grpSp":
            return self._parse_group(shape)
        if shape.tag == "graphicFrame":
            return [content for item in shape.iterfind("graphic/graphicData/*") for content in self._parse_frame(item)]
        body = shape.find("txBody")
        placeholder = shape.find("nvSpPr/nvPr/ph")
        placeholder_type = None if placeholder is None else placeholder.get("type")
        if body is None or placeholder_type in _SKIPPED_PLACEHOLDER_TYPES:
            return []
        inherited_styles = [] if placeholder is None else self._template.list_inherited_styles(placeholder)
        paragraphs = parse_text_body(body, inherited_styles, self._slide)
        if placeholder_type in TITLE_TYPES and not self._title:
            self._title = " ".join(paragraph.format_text() for paragraph in paragraphs)
            return []
        return list(paragraphs)

    def _parse_frame(self, element: Element) -> list[Content]:
        if element.tag == "tbl":
            return [Table([self._parse_row(row) for row in element.iterfind("tr")])]
        if element.tag in ("chart", "relIds"):
            return parse_graphic(element, self._slide)
        return [Paragraph(EMBEDDED_OBJECT_PLACEHOLDER)]

    def _parse_row(self, row: Element) -> list[Cell]:
        return [
            Cell(
                [paragraph for body in cell.findall("txBody") for paragraph in parse_text_body(body, (), self._slide)],
                max(1, parse_integer(cell.get("gridSpan"), 1)),
                parse_integer(cell.get("rowSpan"), 1),
            )
            for cell in row.iterfind("tc")
            if cell.get("hMerge") not in _TRUE_VALUES and cell.get("vMerge") not in _TRUE_VALUES
        ]
