"""Read an OpenDocument text as it is displayed, with tracked changes accepted."""

from scholiast.core.errors import ScholiastError
from scholiast.documents.builder import DocumentBuilder
from scholiast.documents.document import Document
from scholiast.documents.odt.body import BodyParser
from scholiast.documents.odt.objects import ObjectReader
from scholiast.documents.odt.styles import StyleSheet
from scholiast.documents.office.rendering import ContentRenderer, reject_deep_nesting
from scholiast.documents.zip_container import ZipContainer


def read_odt(data: bytes) -> Document:
    """Parse `data` as ODT. Raise `ScholiastError` if it is encrypted or corrupt."""
    container = ZipContainer(data, "an ODT document")
    if container.read_optional_xml("META-INF/manifest.xml").find("file-entry/encryption-data") is not None:
        raise ScholiastError("The file is encrypted. Save a copy without the password.")
    content_root = container.read_xml("content.xml")
    styles_root = container.read_optional_xml("styles.xml")
    body = content_root.find("body/text")
    if body is None:
        raise container.create_corruption_error()
    objects = ObjectReader(container)
    renderer = ContentRenderer(DocumentBuilder())
    # Each of the two members has its own automatic styles, whose names may collide.
    body_styles = StyleSheet([*styles_root, *content_root])
    margin_parser = BodyParser(styles_root, StyleSheet(list(styles_root)), objects, is_page_margin=True)
    with reject_deep_nesting():
        renderer.add_body(BodyParser(body, body_styles, objects, is_page_margin=False).parse_contents(body))
        for margin in ("header", "footer"):
            contents = [
                content
                for element in styles_root.iterfind("master-styles/master-page/*")
                if element.tag.startswith(margin) and element.get("display") != "false"
                for content in margin_parser.parse_contents(element)
            ]
            renderer.add_page_margin(contents, f"page {margin}")
    return renderer.build_document(container.read_optional_xml("meta.xml").findtext("meta/title", ""))
