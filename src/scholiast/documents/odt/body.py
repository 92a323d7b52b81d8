"""Parse the paragraphs, lists, tables, frames and notes of an OpenDocument text."""

from xml.etree.ElementTree import Element

from scholiast.documents.inline_formatting import join_runs
from scholiast.documents.odt.inline import SHAPE_TAGS, InlineContent, InlineParser
from scholiast.documents.odt.lists import ListItem, ListNumbering
from scholiast.documents.odt.objects import ObjectReader
from scholiast.documents.odt.styles import StyleSheet
from scholiast.documents.odt.tables import TableParser
from scholiast.documents.office.content import Content, Paragraph, create_note, parse_integer

_SKIPPED_TAGS = ("tracked-changes", "forms", "annotation")
_NAVIGATION_TAGS = ("table-of-content", "alphabetical-index", "illustration-index", "table-index")


class BodyParser:
    """Parses the block content of `root`, with tracked changes accepted."""

    def __init__(self, root: Element, styles: StyleSheet, objects: ObjectReader, *, is_page_margin: bool) -> None:
        self._styles = styles
        self._numbering = ListNumbering(styles)
        self._inline_parser = InlineParser(root, styles, objects, is_page_margin=is_page_margin)
        self._table_parser = TableParser(styles, self.parse_contents)

    def parse_contents(self, container: Element, item: ListItem | None = None) -> list[Content]:
        """Return the paragraphs and tables in `container`, which is in the list item `item` if that is given."""
        return [content for element in container for content in self._parse_block(element, item)]

    def _parse_block(self, element: Element, item: ListItem | None) -> list[Content]:
        match element.tag:
            case "p" | "h":
                return self._parse_paragraph(element, item)
            case "list":
                children = self._numbering.create_items(element, item)
                return [content for child, state in children for content in self.parse_contents(child, state)]
            case "numbered-paragraph":
                return self.parse_contents(element, self._numbering.create_standalone_item(element))
            case "table":
                return [self._table_parser.parse_table(element)]
            case tag if tag in SHAPE_TAGS:
                inline = InlineContent()
                self._inline_parser.parse_shape(element, inline)
                return [Paragraph(join_runs(inline.runs)), *self._parse_anchored_contents(inline)]
            case tag if tag in _NAVIGATION_TAGS:
                return [Paragraph(" ".join(element.itertext()), "toc")]
            case tag if tag in _SKIPPED_TAGS or _is_hidden(element):
                return []
        self._inline_parser.track_change(element)
        return self.parse_contents(element)

    def _parse_paragraph(self, element: Element, item: ListItem | None) -> list[Content]:
        style = self._styles.get_style("paragraph", element.get("style-name", ""))
        inline = InlineContent()
        self._inline_parser.parse_children(element, style.text_properties, inline)
        if inline.is_hidden:
            return []
        marker = self._numbering.generate_marker(element, style, item)
        paragraph = Paragraph(join_runs(inline.runs), style.kind, style.heading_level, marker, inline.links)
        if element.tag == "h":
            paragraph.kind = "heading"
            paragraph.heading_level = parse_integer(element.get("outline-level"), 1)
        elif style.kind not in ("heading", "title", "toc") and (marker or style.kind == "item"):
            paragraph.kind = "item" if marker else "paragraph"
        for mark, body in inline.notes:
            paragraph.notes += create_note(mark, self.parse_contents(body))
        return [paragraph, *self._parse_anchored_contents(inline)]

    def _parse_anchored_contents(self, inline: InlineContent) -> list[Content]:
        return [content for shape in inline.shapes for content in self.parse_contents(shape)] + inline.charts


def _is_hidden(section: Element) -> bool:
    return section.get("display") == "none" or section.get("is-hidden") == "true"
