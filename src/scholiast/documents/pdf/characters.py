"""The characters of a page: their geometry, and the formatting and replacements that apply to their text."""

import ctypes
import math
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from scholiast.documents.inline_formatting import ScriptPosition, TextRun, join_runs, replace_checkbox_symbols
from scholiast.documents.pdf.model import HYPHENATION_MARKER, Box, Point

_FIXED_PITCH_FLAG = 1
_SPACE_BETWEEN_WORDS_PATTERN = re.compile("(?<=[a-z]) (?=[a-z])")
_SPACE_SAMPLE_COUNT = 20


class PageCharacters:
    """Queries pdfium for the characters of one page, reusing its output buffers.

    An `index` is both pdfium's character index and an offset in `text`.
    """

    def __init__(self, text_page: pdfium.PdfTextPage) -> None:
        self.text = _extract_text(text_page)
        self._text_page = text_page
        self._handle = text_page.raw
        self._edited_runs: dict[int, TextRun] = {}
        self._box = raw.FS_RECTF()
        self._matrix = raw.FS_MATRIX()
        self._coordinates = [ctypes.c_double() for _ in range(4)]
        self._x, self._y = self._coordinates[:2]
        self._font_name = ctypes.create_string_buffer(256)
        self._font_flags = ctypes.c_int()

    def get_origin(self, index: int) -> Point:
        """Return the start of the baseline of the character at `index`."""
        raw.FPDFText_GetCharOrigin(self._handle, index, self._x, self._y)
        x = self._x.value
        y = self._y.value
        return (x, y) if math.isfinite(x + y) else (0, 0)

    def get_horizontal_bounds(self, index: int) -> tuple[float, float]:
        """Return the left and right edges of the character at `index`."""
        raw.FPDFText_GetLooseCharBox(self._handle, index, self._box)
        left = self._box.left
        right = self._box.right
        return (left, right) if math.isfinite(left + right) else (0, 0)

    def get_center_x(self, index: int) -> float:
        """Return the horizontal center of the character at `index`."""
        return sum(self.get_horizontal_bounds(index)) / 2

    def get_font_size(self, index: int) -> float:
        """Return the displayed font size of the character at `index`."""
        return self.get_size_and_angle(index)[0]

    def get_size_and_angle(self, index: int) -> tuple[float, float]:
        """Return the displayed font size of the character at `index`, and its counterclockwise rotation in radians."""
        matrix = self._matrix
        raw.FPDFText_GetMatrix(self._handle, index, matrix)
        font_size: float = abs(raw.FPDFText_GetFontSize(self._handle, index)) * math.hypot(matrix.c, matrix.d)
        angle = math.atan2(matrix.b, matrix.a)
        return round(font_size, 1) if 1 < font_size < 1000 else 1.0, angle if math.isfinite(angle) else 0

    def get_font(self, index: int) -> tuple[str, bool]:
        """Return the font name of the character at `index`, and whether the font declares a fixed pitch."""
        self._font_name.value = b""
        self._font_flags.value = 0
        raw.FPDFText_GetFontInfo(self._handle, index, self._font_name, len(self._font_name), self._font_flags)
        return self._font_name.value.decode("latin-1"), bool(self._font_flags.value & _FIXED_PITCH_FLAG)

    def list_object_boxes(self, start: int, stop: int) -> list[Box]:
        """Return the glyph bounds of each text object from `start` to `stop`, or nothing if there is only one."""
        box_count = raw.FPDFText_CountRects(self._handle, start, stop - start)
        if box_count < 2:
            return []
        boxes = []
        left, top, right, bottom = self._coordinates
        for box_index in range(box_count):
            raw.FPDFText_GetRect(self._handle, box_index, left, top, right, bottom)
            boxes.append(Box(left.value, bottom.value, right.value, top.value))
        return boxes

    def find_nearest_index(self, box: Box) -> int:
        """Return the index of the character that is nearest to the center of `box`, or a negative number."""
        return int(raw.FPDFText_GetCharIndexAtPos(self._handle, box.center_x, box.center_y, box.width, box.height))

    def is_generated(self, index: int) -> bool:
        """Return whether pdfium inferred the whitespace at `index` from a gap."""
        return bool(raw.FPDFText_IsGenerated(self._handle, index) == 1)

    @cached_property
    def has_stored_spaces(self) -> bool:
        """Whether the page's producer separates words with space characters. TeX, for example, uses gaps instead."""
        matches = islice(_SPACE_BETWEEN_WORDS_PATTERN.finditer(self.text), _SPACE_SAMPLE_COUNT)
        is_generated = [self.is_generated(match.start()) for match in matches]
        return sum(is_generated) * 2 < len(is_generated)

    def get_text_in_box(self, box: Box) -> str:
        """Return the characters that overlap `box`."""
        return str(self._text_page.get_text_bounded(*box))

    def iterate_visible_indices(self, start: int, stop: int) -> Iterator[int]:
        """Yield the indices from `start` to `stop` of the characters that are not whitespace."""
        return (index for index in range(start, stop) if not self.text[index].isspace())

    def get_run(self, index: int) -> TextRun:
        """Return the character at `index` with its edits."""
        return self._edited_runs.get(index) or TextRun(self.text[index])

    def replace_text(self, index: int, text: str) -> None:
        """Output `text` instead of the character at `index`."""
        self._edited_runs[index] = self.get_run(index)._replace(text=text)

    def set_position(self, index: int, position: ScriptPosition) -> None:
        """Output the character at `index` in `position`."""
        self._edited_runs[index] = self.get_run(index)._replace(position=position)

    def strike_character(self, index: int) -> None:
        """Mark the character at `index` as struck out."""
        self._edited_runs[index] = self.get_run(index)._replace(is_struck=True)

    def format_text(self, start: int, stop: int) -> str:
        """Return the text from `start` to `stop` with its edits applied."""
        if self._edited_runs and not self._edited_runs.keys().isdisjoint(range(start, stop)):
            text = " ".join(join_runs(map(self.get_run, range(start, stop))).split())
        else:
            text = replace_checkbox_symbols(self.text[start:stop])
        if text.isascii():
            return text
        return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")  # joins surrogate pairs


def _extract_text(text_page: pdfium.PdfTextPage) -> str:
    text: str = text_page.get_text_range()
    character_count = text_page.count_chars()
    if len(text) == character_count:
        return text
    # pdfium omitted a glyph that has no Unicode value, or counts a surrogate pair as two characters.
    characters = []
    for index in range(character_count):
        code_point = raw.FPDFText_GetUnicode(text_page.raw, index)
        if code_point < ord(" ") and raw.FPDFText_IsHyphen(text_page.raw, index):
            characters.append(HYPHENATION_MARKER)
        else:
            characters.append(chr(code_point) if code_point <= 0x10FFFF else "\0")
    return "".join(characters)
