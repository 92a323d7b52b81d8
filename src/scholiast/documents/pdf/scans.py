"""Decide which pages need OCR, and convert the recognized text to lines."""

from dataclasses import replace
from statistics import median

from scholiast.documents.ocr import Recognition, RecognizedText
from scholiast.documents.pdf.graphics import Graphics
from scholiast.documents.pdf.model import Box, ImageContent, Line, Page, Segment
from scholiast.documents.pdf.reading_order import insert_lines, restore_reading_order

# As fractions of the page area.
_MIN_SCAN_AREA = 0.15
_MIN_FIGURE_AREA = 0.05
_MIN_TILE_AREA = 0.002  # a scan may be stored in strips; a smaller image is an icon

_MAX_STAMP_LENGTH = 200  # characters; an image under more text is a background, or already has a text layer
_MIN_OUTLINED_TEXT_PATH_COUNT = 20

# In multiples of the font size.
_ROW_TOLERANCE = 0.5
_MIN_COLUMN_GAP = 0.6
_MIN_HEADING_SIZE = 1.35  # the measured height of body text varies with its ascenders and descenders


def classify_images(graphics: Graphics, lines: list[Line], page_box: Box) -> ImageContent:
    """Return what the images in `graphics` contribute to a page that has the text `lines`."""
    page_area = max(1, page_box.area)
    images = [image for image in graphics.images if image.area >= page_area * _MIN_TILE_AREA]
    if not lines:
        return "scan" if images or graphics.path_count >= _MIN_OUTLINED_TEXT_PATH_COUNT else "none"
    image_area = sum(image.area for image in images) / page_area
    if image_area < _MIN_FIGURE_AREA:
        return "none"
    if graphics.has_invisible_text and image_area >= _MIN_SCAN_AREA:
        return "recognized_scan"
    uncovered_area = sum(image.area for image in images if not _is_background(image, lines)) / page_area
    if uncovered_area >= _MIN_SCAN_AREA:
        return "scan"
    return "figure" if uncovered_area >= _MIN_FIGURE_AREA else "none"


def add_recognized_text(page: Page, recognition: Recognition) -> Page:
    """Return `page` with the text of `recognition`, which is in points from the top left, among its own lines."""
    texts = recognition.texts
    page = replace(page, has_illegible_text=recognition.has_illegible_text)
    if not texts:
        return page
    body_font_size = round(median(text.font_size for text in texts for _ in text.text), 1)
    lines = restore_reading_order([_create_line(row, page.top, body_font_size) for row in _group_into_rows(texts)])
    if not page.lines:
        return replace(page, lines=lines)
    [index] = [index for index, line in enumerate(insert_lines(page.lines, lines[:1])) if line.is_ocr]
    return replace(page, lines=page.lines[:index] + lines + page.lines[index:])


def _is_background(image: Box, lines: list[Line]) -> bool:
    return sum(len(line.text) for line in lines if image.contains_point(line.left, line.baseline)) > _MAX_STAMP_LENGTH


def _group_into_rows(texts: list[RecognizedText]) -> list[list[RecognizedText]]:
    rows: list[list[RecognizedText]] = []
    for text in sorted(texts, key=lambda text: text.center_y):
        if rows and text.center_y - rows[-1][0].center_y < text.font_size * _ROW_TOLERANCE:
            rows[-1].append(text)
        else:
            rows.append([text])
    return [sorted(row, key=lambda text: text.left) for row in rows]


def _create_line(row: list[RecognizedText], page_top: float, body_font_size: float) -> Line:
    font_size = median(text.font_size for text in row)
    if font_size < body_font_size * _MIN_HEADING_SIZE:
        font_size = body_font_size
    baseline = page_top - median(text.center_y for text in row) - font_size / 3
    segments: list[Segment] = []
    for text in row:
        if segments and text.left - segments[-1].right < font_size * _MIN_COLUMN_GAP:
            segments[-1] = replace(segments[-1], text=f"{segments[-1].text} {text.text}", right=text.right)
        else:
            segments.append(Segment(text.text, text.left, text.right, baseline))
    return Line("", 0, 0, baseline, font_size, False, (), is_ocr=True).replace_segments(segments)
