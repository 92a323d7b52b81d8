"""Read a Word document as Word displays it, with tracked changes accepted."""

from xml.etree.ElementTree import Element

from scholiast.documents.builder import DocumentBuilder
from scholiast.documents.document import Document
from scholiast.documents.docx.body import BodyParser, Definitions
from scholiast.documents.docx.notes import NoteCollection
from scholiast.documents.docx.numbering import ListNumbering
from scholiast.documents.docx.styles import StyleSheet
from scholiast.documents.office.content import Content
from scholiast.documents.office.package import is_enabled, open_main_part, read_metadata_title
from scholiast.documents.office.rendering import ContentRenderer, reject_deep_nesting


def read_docx(data: bytes) -> Document:
    """Parse `data` as DOCX. Raise `ScholiastError` if it is encrypted, corrupt or in the .doc format."""
    part = open_main_part(data, "a DOCX document", "word/document.xml")
    body = part.root.find("body")
    if body is None:
        raise part.container.create_corruption_error()
    settings = part.read_related_xml("settings", "settings.xml")
    styles = StyleSheet(part.read_related_xml("styles", "styles.xml"))
    definitions = Definitions(
        styles,
        ListNumbering(part.read_related_xml("numbering", "numbering.xml"), styles),
        {f"{kind}Reference": NoteCollection(kind, part, settings) for kind in ("footnote", "endnote")},
    )
    renderer = ContentRenderer(DocumentBuilder())
    with reject_deep_nesting():
        renderer.add_body(BodyParser(part, definitions).parse_contents(body))
        for margin in ("header", "footer"):
            contents: list[Content] = []
            for margin_part in map(part.get_related_part, _list_displayed_margin_ids(body, settings, margin)):
                if margin_part.path in part.container:
                    parser = BodyParser(margin_part, definitions, is_page_margin=True)
                    contents += parser.parse_contents(margin_part.root)
            renderer.add_page_margin(contents, f"page {margin}")
    return renderer.build_document(read_metadata_title(part.container))


def _list_displayed_margin_ids(body: Element, settings: Element, margin: str) -> list[str | None]:
    """Return the relationship ids of each displayed `margin`, "header" or "footer". A file also keeps disabled ones."""
    has_even_pages = is_enabled(settings.find("evenAndOddHeaders"))
    relationship_ids: list[str | None] = []
    for section in body.iter("sectPr"):
        is_displayed_by_type = {"first": is_enabled(section.find("titlePg")), "even": has_even_pages}
        for reference in section.iterfind(f"{margin}Reference"):
            if is_displayed_by_type.get(reference.get("type", ""), True):
                relationship_ids.append(reference.get("id"))
    return list(dict.fromkeys(relationship_ids))
