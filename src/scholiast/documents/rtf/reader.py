"""Read a Rich Text Format document as it is displayed, with tracked changes accepted."""

from scholiast.documents.builder import DocumentBuilder
from scholiast.documents.document import Document
from scholiast.documents.office.rendering import ContentRenderer, reject_deep_nesting
from scholiast.documents.rtf.body import BodyParser, DocumentState
from scholiast.documents.rtf.formatting import Formatting
from scholiast.documents.rtf.tokens import parse_rtf


def read_rtf(data: bytes) -> Document:
    """Parse `data` as RTF. Raise `ScholiastError` if it is truncated or is not RTF."""
    document = parse_rtf(data)
    renderer = ContentRenderer(DocumentBuilder())
    with reject_deep_nesting():
        state = DocumentState(document)
        parser = BodyParser(state)
        renderer.add_body(parser.parse_contents(document, Formatting()))
        for margin, contents in state.margin_contents.items():
            renderer.add_page_margin(contents, f"page {margin}")
        titles = (parser.extract_text(title, Formatting()) for title in document.find_groups("title"))
        return renderer.build_document(next(titles, ""))
