"""Open a PDF with pdfium and extract its lines, outline and title."""

import threading
from collections.abc import Iterator
from contextlib import closing

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from scholiast.core.errors import ScholiastError
from scholiast.documents.ocr import is_ocr_installed, recognize_text
from scholiast.documents.pdf.annotations import open_form_environment
from scholiast.documents.pdf.model import Bookmark, Page, PdfContent
from scholiast.documents.pdf.pages import extract_page, render_without_text
from scholiast.documents.pdf.scans import add_recognized_text

# pdfium is not thread-safe, even across documents. Every object is closed before the lock is released, so that no
# finalizer calls pdfium from another thread.
_PDFIUM_LOCK = threading.Lock()

# The index of the y coordinate among the parameters of each type of destination.
_Y_INDEX_BY_VIEW_MODE = {
    raw.PDFDEST_VIEW_XYZ: 1,
    raw.PDFDEST_VIEW_FITH: 0,
    raw.PDFDEST_VIEW_FITBH: 0,
    raw.PDFDEST_VIEW_FITR: 3,
}


def extract_pdf_content(data: bytes) -> PdfContent:
    """Return the content of the PDF in `data`, with OCR of its scanned pages if that is installed.

    Raise `ScholiastError` if it is encrypted or corrupt.
    """
    try:
        with _PDFIUM_LOCK, closing(pdfium.PdfDocument(data)) as document, open_form_environment(document) as form:
            pages = [extract_page(document, index, form) for index in range(len(document))]
            has_xfa_form = document.get_formtype() == raw.FORMTYPE_XFA_FULL
            content = PdfContent(_extract_title(document), pages, list(_extract_outline(document)), has_xfa_form)
        scan_indices = [index for index, page in enumerate(pages) if page.image_content == "scan"]
        if scan_indices and is_ocr_installed():
            _recognize_pages(data, pages, scan_indices)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise ScholiastError("The PDF is encrypted. Save a copy without the password.") from error
        raise ScholiastError("The file is corrupt or is not a PDF. Get a fresh copy.") from error
    return content


def _recognize_pages(data: bytes, pages: list[Page], indices: list[int]) -> None:
    """Add the recognized text to `pages` at `indices`. OCR is slow, so it runs without the lock."""
    with _PDFIUM_LOCK:
        document = pdfium.PdfDocument(data)
    try:
        for index in indices:
            with _PDFIUM_LOCK:
                image, pixels_per_point = render_without_text(document, index)
            pages[index] = add_recognized_text(pages[index], recognize_text(image, pixels_per_point))
    finally:
        with _PDFIUM_LOCK:
            document.close()


def _extract_title(document: pdfium.PdfDocument) -> str:
    try:
        return str(document.get_metadata_value("Title")).strip()
    except UnicodeDecodeError:
        return ""


def _extract_outline(document: pdfium.PdfDocument) -> Iterator[Bookmark]:
    for bookmark in document.get_toc():
        try:
            title = bookmark.get_title()
        except UnicodeDecodeError:
            continue
        destination = bookmark.get_dest()
        page_index = destination.get_index() if destination else None
        if page_index is not None and title.strip():
            yield Bookmark(title, bookmark.level + 1, page_index, _get_destination_y(destination))


def _get_destination_y(destination: pdfium.PdfDest) -> float | None:
    view_mode, parameters = destination.get_view()
    y_index = _Y_INDEX_BY_VIEW_MODE.get(view_mode)
    if y_index is None or y_index >= len(parameters):
        return None
    return float(parameters[y_index]) or None  # pdfium reports an unset coordinate as 0
