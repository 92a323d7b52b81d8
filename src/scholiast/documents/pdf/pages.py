"""Extract the lines of one page, and render the images of a scanned page."""

from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from scholiast.documents.ocr import MAX_IMAGE_SIDE
from scholiast.documents.pdf.annotations import Annotations, extract_annotations
from scholiast.documents.pdf.characters import PageCharacters
from scholiast.documents.pdf.checkboxes import detect_drawn_checkboxes
from scholiast.documents.pdf.form_fields import insert_form_fields
from scholiast.documents.pdf.graphics import Graphics, extract_graphics
from scholiast.documents.pdf.grids import detect_grids, select_horizontal_strokes
from scholiast.documents.pdf.lines import create_line
from scholiast.documents.pdf.model import Box, Line, Page
from scholiast.documents.pdf.reading_order import insert_lines, restore_reading_order
from scholiast.documents.pdf.rotation import detect_quarter_turns, rotate_content
from scholiast.documents.pdf.ruled_tables import merge_ruled_tables
from scholiast.documents.pdf.scans import classify_images
from scholiast.documents.pdf.scripts import mark_scripts
from scholiast.documents.pdf.strikeout import mark_struck_text
from scholiast.documents.pdf.symbols import decode_symbols
from scholiast.documents.pdf.text_rows import extract_text_rows

if TYPE_CHECKING:
    from PIL.Image import Image


def extract_page(document: pdfium.PdfDocument, index: int, form: object) -> Page:
    """Return the page at `index` in `document`, whose form handle is `form`."""
    with closing(document[index]) as page:
        rotation = page.get_rotation()
        if rotation:
            page.set_rotation(0)  # pdfium orders text by its displayed position
        text_page = page.get_textpage()
        matrix = pdfium.PdfMatrix()
        if quarter_turns := detect_quarter_turns(text_page):
            text_page.close()
            matrix = rotate_content(page, quarter_turns)
            text_page = page.get_textpage()
        if rotation:
            page.set_rotation(rotation)
        with closing(text_page):
            characters = PageCharacters(text_page)
            graphics = extract_graphics(page)
            has_unknown_glyph = decode_symbols(characters, graphics.has_symbol_font)
            lines = _extract_lines(characters, graphics, extract_annotations(page, matrix, form))
        page_box = Box(*matrix.on_rect(*page.get_bbox()))
    image_content = classify_images(graphics, lines, page_box)
    if image_content == "recognized_scan":
        lines = [replace(line, is_ocr=True) for line in lines]
    return Page(lines, page_box.bottom, page_box.top, image_content, has_unknown_glyph)


def render_without_text(document: pdfium.PdfDocument, index: int) -> tuple[Image, float]:
    """Return an image of the page at `index` without the text that `extract_page` reads, and its pixels per point."""
    with closing(document[index]) as page:
        for text_object in page.get_objects(filter=[raw.FPDF_PAGEOBJ_TEXT]):
            raw.FPDFPageObj_SetIsActive(text_object.raw, False)
        scale = MAX_IMAGE_SIDE / max(1, *page.get_size())
        with closing(page.render(scale=scale, draw_annots=False)) as bitmap:
            return bitmap.to_pil().convert("RGB"), scale


def _extract_lines(characters: PageCharacters, graphics: Graphics, annotations: Annotations) -> list[Line]:
    grids = detect_grids(graphics.strokes)
    horizontal_strokes = select_horizontal_strokes(graphics.strokes)
    rows = extract_text_rows(characters, horizontal_strokes)
    for row in rows:
        if row.object_boxes:
            mark_scripts(characters, row, horizontal_strokes)
        mark_struck_text(characters, row, horizontal_strokes, graphics.strokes, annotations.strikeout_boxes)
    fields = annotations.fields + [
        checkbox
        for checkbox in detect_drawn_checkboxes(graphics.shapes, characters)
        if not any(
            field.box.contains_point(checkbox.box.center_x, checkbox.box.center_y) for field in annotations.fields
        )
    ]
    field_lines = insert_form_fields(fields, characters, rows, grids)
    lines = [line for row in rows if (line := create_line(characters, row, grids))]
    return restore_reading_order(merge_ruled_tables(insert_lines(lines, field_lines), grids))
