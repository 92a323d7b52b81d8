"""Collect the paths, images and fonts of a page in one pass over its objects."""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from scholiast.documents.pdf.model import Box
from scholiast.documents.symbol_fonts import is_symbol_font

# In points.
MAX_STROKE_THICKNESS = 4.0
_MAX_SHAPE_SIZE = 24.0

_MAX_PATH_COUNT = 10_000  # a page with more is a drawing, and too slow to analyze
_MAX_XOBJECT_DEPTH = 8
_MIN_LIGHT_COLOR_VALUE = 190  # of 255, in each channel


@dataclass(frozen=True, slots=True)
class Shape:
    """A path that is small enough to be a checkbox or the mark in one."""

    box: Box
    is_stroked: bool
    has_dark_fill: bool
    is_closed: bool


@dataclass(slots=True)
class Graphics:
    """The objects of one page, in page coordinates."""

    strokes: list[Box] = field(default_factory=list)  # thin paths, and the straight strokes of larger ones
    shapes: list[Shape] = field(default_factory=list)
    images: list[Box] = field(default_factory=list)
    path_count: int = 0
    has_symbol_font: bool = False
    has_invisible_text: bool = False  # as in the text layer that OCR software adds to a scan


def extract_graphics(page: pdfium.PdfPage) -> Graphics:
    """Return the graphics of `page`, including those in form XObjects."""
    collector = _GraphicsCollector()
    # The raw calls are several times faster than pypdfium2's wrappers.
    for index in range(raw.FPDFPage_CountObjects(page.raw)):
        collector.add_object(raw.FPDFPage_GetObject(page.raw, index), None, 0)
    graphics = collector.graphics
    if max(graphics.path_count, len(graphics.strokes)) > _MAX_PATH_COUNT:
        graphics.strokes.clear()
        graphics.shapes.clear()
    return graphics


class _GraphicsCollector:
    """A `matrix` parameter maps the coordinates of the enclosing form XObject, if there is one, to the page."""

    def __init__(self) -> None:
        self.graphics = Graphics()
        self._font_addresses: set[bytes] = set()
        self._bounds = [ctypes.c_float() for _ in range(4)]
        self._fill_mode = ctypes.c_int()
        self._is_stroked = ctypes.c_int()

    def add_object(self, handle: object, matrix: pdfium.PdfMatrix | None, depth: int) -> None:
        object_type = raw.FPDFPageObj_GetType(handle)
        if object_type == raw.FPDF_PAGEOBJ_TEXT:
            self._add_text(handle)
        elif object_type == raw.FPDF_PAGEOBJ_PATH:
            self._add_path(handle, matrix)
        elif object_type == raw.FPDF_PAGEOBJ_IMAGE:
            self.graphics.images.append(self._get_box(handle, matrix))
        elif object_type == raw.FPDF_PAGEOBJ_FORM and depth < _MAX_XOBJECT_DEPTH:
            form_matrix = _get_page_matrix(handle, matrix)
            for index in range(raw.FPDFFormObj_CountObjects(handle)):
                self.add_object(raw.FPDFFormObj_GetObject(handle, index), form_matrix, depth + 1)

    def _add_text(self, handle: object) -> None:
        font = raw.FPDFTextObj_GetFont(handle)
        font_address = bytes(font)
        if font_address in self._font_addresses:
            return
        self._font_addresses.add(font_address)
        font_name = ctypes.create_string_buffer(256)
        raw.FPDFFont_GetBaseFontName(font, font_name, len(font_name))
        if is_symbol_font(font_name.value.decode("latin-1")):
            self.graphics.has_symbol_font = True
        if raw.FPDFTextObj_GetTextRenderMode(handle) == raw.FPDF_TEXTRENDERMODE_INVISIBLE:
            self.graphics.has_invisible_text = True

    def _add_path(self, path: object, matrix: pdfium.PdfMatrix | None) -> None:
        self.graphics.path_count += 1
        if max(self.graphics.path_count, len(self.graphics.strokes)) > _MAX_PATH_COUNT:
            return
        box = self._get_box(path, matrix)
        if min(box.width, box.height) <= MAX_STROKE_THICKNESS:
            self.graphics.strokes.append(box)
            return
        raw.FPDFPath_GetDrawMode(path, self._fill_mode, self._is_stroked)
        is_stroked = bool(self._is_stroked.value)
        if max(box.width, box.height) <= _MAX_SHAPE_SIZE:
            has_dark_fill = bool(self._fill_mode.value) and not _has_light_fill(path)
            self.graphics.shapes.append(Shape(box, is_stroked, has_dark_fill, _is_closed_path(path)))
        if is_stroked:
            self.graphics.strokes += _iterate_stroke_boxes(path, matrix)

    def _get_box(self, handle: object, matrix: pdfium.PdfMatrix | None) -> Box:
        left, bottom, right, top = self._bounds
        if not raw.FPDFPageObj_GetBounds(handle, left, bottom, right, top):
            return Box(0, 0, 0, 0)
        box = Box(left.value, bottom.value, right.value, top.value)
        return box if matrix is None else Box(*matrix.on_rect(*box))


def _get_page_matrix(handle: object, parent_matrix: pdfium.PdfMatrix | None) -> pdfium.PdfMatrix:
    raw_matrix = raw.FS_MATRIX()
    raw.FPDFPageObj_GetMatrix(handle, raw_matrix)
    matrix = pdfium.PdfMatrix.from_raw(raw_matrix)
    return matrix if parent_matrix is None else matrix.multiply(parent_matrix)


def _has_light_fill(path: object) -> bool:
    red, green, blue, alpha = (ctypes.c_uint() for _ in range(4))
    raw.FPDFPageObj_GetFillColor(path, red, green, blue, alpha)
    return alpha.value == 0 or min(red.value, green.value, blue.value) >= _MIN_LIGHT_COLOR_VALUE


def _is_closed_path(path: object) -> bool:
    last_index = raw.FPDFPath_CountSegments(path) - 1
    last_segment = raw.FPDFPath_GetPathSegment(path, last_index)
    if raw.FPDFPathSegment_GetClose(last_segment):
        return True
    return _get_end_point(last_segment) == _get_end_point(raw.FPDFPath_GetPathSegment(path, 0))


def _iterate_stroke_boxes(path: object, parent_matrix: pdfium.PdfMatrix | None) -> Iterator[Box]:
    matrix = _get_page_matrix(path, parent_matrix)
    segment_count = min(raw.FPDFPath_CountSegments(path), _MAX_PATH_COUNT)
    segments = [raw.FPDFPath_GetPathSegment(path, index) for index in range(segment_count)]
    points = [matrix.on_point(*_get_end_point(segment)) for segment in segments]
    for segment, ((start_x, start_y), (end_x, end_y)) in zip(segments[1:], pairwise(points), strict=True):
        if raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_LINETO:
            yield Box(min(start_x, end_x), min(start_y, end_y), max(start_x, end_x), max(start_y, end_y))


def _get_end_point(segment: object) -> tuple[float, float]:
    x = ctypes.c_float()
    y = ctypes.c_float()
    raw.FPDFPathSegment_GetPoint(segment, x, y)
    return x.value, y.value
