"""Read the text in an image file with OCR."""

from typing import TYPE_CHECKING

from scholiast.core.extras import describe_missing_extra
from scholiast.documents.builder import DocumentBuilder
from scholiast.documents.document import Document
from scholiast.documents.image_frames import iterate_frames
from scholiast.documents.ocr import MAX_IMAGE_SIDE, is_ocr_installed, recognize_text
from scholiast.documents.pdf.assembly import add_pages
from scholiast.documents.pdf.model import Page
from scholiast.documents.pdf.scans import add_recognized_text

if TYPE_CHECKING:
    from PIL.Image import Image

_MAX_ICON_SIDE = 128  # pixels
_MAX_ASPECT_RATIO = 8  # RapidOCR enlarges the short side, so a thinner image is padded
_PAGE_SIDE = 842  # points; the layout analysis has tolerances for the longer side of an A4 page


def read_image(data: bytes) -> Document:
    """Recognize the text in `data`. Raise `ScholiastError` if it is corrupt or has too many pixels."""
    builder = DocumentBuilder()
    if not is_ocr_installed():
        builder.add_warning(f"The image was not read. {describe_missing_extra('OCR', 'ocr')}")
        return builder.build_document()
    pages = [_recognize_frame(_pad_frame(frame)) for frame in iterate_frames(data, MAX_IMAGE_SIDE)]
    full_text = add_pages(builder, pages, [], is_paged=len(pages) > 1)
    if not full_text:
        builder.add_warning("OCR found no legible text in the image.")
    elif any(page.has_illegible_text for page in pages):
        builder.add_warning("Some text in the image is illegible and was omitted.")
    return builder.build_document(builder.get_title_heading(), full_text)


def _pad_frame(frame: Image) -> Image:
    from PIL import Image

    min_side = max(frame.size) // _MAX_ASPECT_RATIO
    canvas = Image.new("RGB", (max(frame.width, min_side), max(frame.height, min_side)), "white")
    canvas.paste(frame)
    return canvas


def _recognize_frame(frame: Image) -> Page:
    pixels_per_point = max(frame.size) / _PAGE_SIDE
    page = Page([], 0, frame.height / pixels_per_point, "scan")
    if max(frame.size) <= _MAX_ICON_SIDE:
        return page
    return add_recognized_text(page, recognize_text(frame, pixels_per_point))
