"""Restore the superscripts that the OCR model reads as baseline digits, from the position of their pixels."""

import math
import re
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
from PIL import Image

from scholiast.documents.inline_formatting import format_superscript

type Quadrilateral = Sequence[Sequence[float]]  # corners, clockwise from the top left

_CANDIDATE_PATTERN = re.compile(r"\d[-−+^]?\d|[¹²³⁰⁴-⁹]")
_SUPERSCRIPT_PATTERN = re.compile(r"[-−+⁻⁺]?[0-9¹²³⁰⁴-⁹]+")
# Before another character, such as a degree sign, the raised glyph may be that character.
_TERMINATOR_PATTERN = re.compile(r"[ .,;:)/A-Za-z]?")
_BASELINE_TABLE = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_DIGIT_ASPECT_RATIO = 0.7
_MIN_FOREGROUND_CONTRAST = 0.4  # as a fraction of the highest contrast in the line

# In multiples of the height of the preceding digit.
_MIN_ELEVATION = 0.25
_MIN_SUPERSCRIPT_HEIGHT = 0.45
_MAX_SUPERSCRIPT_HEIGHT = 0.85
_MAX_BASELINE_OFFSET = 0.15
_POSITION_TOLERANCE = 0.2


class _Glyph(NamedTuple):
    """The bounds of adjacent pixel columns that contain foreground. y increases downwards."""

    left: int
    right: int
    top: int
    bottom: int


def restore_superscripts(
    text: str, image: Image.Image, corners: Quadrilateral, character_boxes: Sequence[Quadrilateral]
) -> str:
    """Return `text`, which was recognized within `corners` of `image`, with its raised digits as superscripts.

    `character_boxes` has the approximate position of each character of `text` other than whitespace.
    """
    indexes = [index for index, character in enumerate(text) if not character.isspace()]
    if not _CANDIDATE_PATTERN.search(text) or len(indexes) != len(character_boxes):
        return text
    centers = [_project_center(box, corners) for box in character_boxes]
    characters = list(text)
    for left, right, character_count in _find_raised_runs(_find_glyphs(image, corners)):
        raised_indexes = [index for index, center in zip(indexes, centers, strict=True) if left <= center <= right]
        if not raised_indexes:
            continue
        start, stop = raised_indexes[-character_count:][0], raised_indexes[-1] + 1
        follows_digit = text[:start][-1:].isdecimal()
        script = text[start:stop].removeprefix("^")
        is_terminated = _TERMINATOR_PATTERN.fullmatch(text[stop : stop + 1])
        if follows_digit and is_terminated and _SUPERSCRIPT_PATTERN.fullmatch(script):
            characters[start:stop] = [format_superscript(script.translate(_BASELINE_TABLE))] + [""] * (stop - start - 1)
    return "".join(characters)


def _project_center(box: Quadrilateral, corners: Quadrilateral) -> float:
    """Return the distance of the center of `box` from the start of the line within `corners`."""
    direction = np.subtract(corners[1], corners[0])
    return float((np.mean(box, axis=0) - corners[0]) @ direction / np.linalg.norm(direction))


def _find_glyphs(image: Image.Image, corners: Quadrilateral) -> list[_Glyph]:
    top_left, top_right, bottom_right, bottom_left = corners
    size = (math.ceil(math.dist(top_left, top_right)), math.ceil(math.dist(top_left, bottom_left)))
    source = (*top_left, *bottom_left, *bottom_right, *top_right)
    line = image.transform(size, Image.Transform.QUAD, source, Image.Resampling.BILINEAR)
    pixels = np.asarray(line.convert("L"))
    contrast = np.abs(pixels - np.median(pixels))  # the median is the background, whether it is light or dark
    is_foreground = contrast > contrast.max() * _MIN_FOREGROUND_CONTRAST
    edges = np.flatnonzero(np.diff(is_foreground.any(axis=0), prepend=False, append=False))
    glyphs = []
    for left, right in edges.reshape(-1, 2).tolist():
        rows = np.flatnonzero(is_foreground[:, left:right].any(axis=1))
        glyphs.append(_Glyph(left, right, int(rows[0]), int(rows[-1]) + 1))
    return glyphs


def _find_raised_runs(glyphs: Sequence[_Glyph]) -> list[tuple[float, float, int]]:
    """Return the left, the right and the character count of each run of raised `glyphs` after one on the baseline."""
    if not glyphs:
        return []
    baseline = median(glyph.bottom for glyph in glyphs)
    runs = []
    for index, base in enumerate(glyphs):
        height = base.bottom - base.top
        if base.bottom < baseline - height * _MAX_BASELINE_OFFSET:
            continue
        max_bottom = min(base.bottom, baseline + height * _MAX_BASELINE_OFFSET) - height * _MIN_ELEVATION
        stop = index + 1
        while stop < len(glyphs) and glyphs[stop].bottom <= max_bottom:
            stop += 1
        last = glyphs[stop - 1]
        # Old-style figures, and a 7 with a faint stem, also end above the preceding digit.
        is_small = _MIN_SUPERSCRIPT_HEIGHT * height <= last.bottom - last.top <= _MAX_SUPERSCRIPT_HEIGHT * height
        if is_small and last.top < base.top:
            tolerance = height * _POSITION_TOLERANCE
            digit_width = (last.bottom - last.top) * _DIGIT_ASPECT_RATIO
            widths = [glyph.right - glyph.left for glyph in glyphs[index + 1 : stop]]
            character_count = sum(max(1, round(width / digit_width)) for width in widths)  # digits may touch
            runs.append((glyphs[index + 1].left - tolerance, last.right + tolerance, character_count))
    return runs
