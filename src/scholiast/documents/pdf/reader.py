"""Parse a PDF, and name the pages that were not read in full."""

import re
from collections.abc import Callable

from scholiast.core.extras import describe_missing_extra
from scholiast.documents.builder import DocumentBuilder
from scholiast.documents.document import Document
from scholiast.documents.ocr import is_ocr_installed
from scholiast.documents.pdf.assembly import add_pages, format_page_numbers
from scholiast.documents.pdf.extract import extract_pdf_content
from scholiast.documents.pdf.model import Page, PdfContent

# Titles that authoring programs write to the metadata by default.
_PLACEHOLDER_TITLE_PATTERN = re.compile(
    r"^(untitled|unknown|document ?\d*$|microsoft \w+ - |powerpoint presentation)"
    r"|\.(docx?|odt|rtf|pdf|dvi|tex|txt|indd|pptx?|xlsx?)$",
    re.IGNORECASE,
)


def read_pdf(data: bytes) -> Document:
    """Parse `data` as a PDF. Raise `ScholiastError` if it is encrypted or corrupt."""
    pdf = extract_pdf_content(data)
    builder = DocumentBuilder()
    full_text = add_pages(builder, pdf.pages, pdf.outline)
    _add_warnings(builder, pdf)
    title = "" if _PLACEHOLDER_TITLE_PATTERN.search(pdf.title) else pdf.title
    if not title and not pdf.outline:
        title = builder.get_title_heading()
    return builder.build_document(title, full_text)


def _add_warnings(builder: DocumentBuilder, pdf: PdfContent) -> None:
    def add_page_warning(template: str, is_affected: Callable[[Page], bool]) -> None:
        if page_numbers := [number for number, page in enumerate(pdf.pages, start=1) if is_affected(page)]:
            builder.add_warning(template.replace("{}", format_page_numbers(page_numbers), 1))

    if is_ocr_installed():
        add_page_warning("OCR found no legible text on {}.", lambda page: _is_scan(page) and not page.lines)
    else:
        add_page_warning(f"The scanned content of {{}} was not read. {describe_missing_extra('OCR', 'ocr')}", _is_scan)
    add_page_warning("Some text on {} is illegible and was omitted.", lambda page: page.has_illegible_text)
    add_page_warning("The small images on {} were not read.", lambda page: page.image_content == "figure")
    add_page_warning(
        "A symbol before a number on {} has no Unicode value and is shown as \ufffd.",
        lambda page: page.has_unknown_glyph,
    )
    if pdf.has_xfa_form:
        builder.add_warning("The dynamic XFA form was not read. Print it to a new PDF.")


def _is_scan(page: Page) -> bool:
    return page.image_content == "scan"
