"""Rotate the content of a page in memory, so that most of its text is upright."""

import math
from collections import Counter

import pypdfium2 as pdfium
import pypdfium2.raw as raw

_SAMPLE_COUNT = 9
_QUARTER_TURN_MATRICES = ((1, 0, 0, 1), (0, -1, 1, 0), (-1, 0, 0, -1), (0, 1, -1, 0))  # clockwise


def detect_quarter_turns(text_page: pdfium.PdfTextPage) -> int:
    """Return the number of counterclockwise quarter turns, from 0 to 3, that most text of `text_page` has."""
    character_count = text_page.count_chars()
    matrix = raw.FS_MATRIX()
    turn_counts: Counter[int] = Counter()
    for index in range(0, character_count, character_count // _SAMPLE_COUNT + 1):
        while index < character_count and raw.FPDFText_IsGenerated(text_page.raw, index) == 1:
            index += 1
        if raw.FPDFText_GetMatrix(text_page.raw, index, matrix) and math.isfinite(matrix.a + matrix.b):
            turn_counts[round(math.atan2(matrix.b, matrix.a) / (math.pi / 2)) % 4] += 1
    return max(turn_counts, key=turn_counts.__getitem__, default=0)


def rotate_content(page: pdfium.PdfPage, quarter_turns: int) -> pdfium.PdfMatrix:
    """Rotate the objects of `page` clockwise by `quarter_turns`, until it is closed. Return the applied matrix."""
    matrix = pdfium.PdfMatrix(*_QUARTER_TURN_MATRICES[quarter_turns])
    left, bottom, _, _ = matrix.on_rect(*page.get_bbox())
    matrix = matrix.translate(-left, -bottom)
    for index in range(raw.FPDFPage_CountObjects(page.raw)):
        raw.FPDFPageObj_Transform(raw.FPDFPage_GetObject(page.raw, index), *matrix.get())
    return matrix
