"""Recognize the text in an image with RapidOCR, from the optional extra `ocr`. Its models are in its package."""

import math
import threading
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from statistics import median
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_IMAGE_SIDE = 2000  # pixels; RapidOCR reduces a larger image

_MIN_CONFIDENCE = 0.8
_MIN_UPRIGHT_CONFIDENCE = 0.93  # an image with a lower average may be upside down
_MIN_LINE_ASPECT_RATIO = 1.5
_FONT_SIZE_PER_BOX_HEIGHT = 0.8

# In multiples of the box height.
_BOX_PADDING = 0.15  # at either end
_MIN_ILLEGIBLE_WIDTH = 2.0  # a narrower box with low confidence is usually a part of a picture
_MAX_CHARACTER_WIDTH = 1.2

_ENGINE_LOCK = threading.Lock()  # one image at a time bounds the memory, and the models use several threads


@dataclass(frozen=True, slots=True)
class RecognizedText:
    """A part of a line in the upright, deskewed image. y increases downwards."""

    text: str
    left: float
    right: float
    center_y: float
    font_size: float


class Recognition(NamedTuple):
    """The legible `texts` of an image, and whether other text was omitted because of low confidence."""

    texts: list[RecognizedText]
    has_illegible_text: bool


class _Detection(NamedTuple):
    text: str
    confidence: float
    corners: list[list[float]]  # clockwise from the top left

    @property
    def width(self) -> float:
        return math.dist(self.corners[0], self.corners[1])

    @property
    def height(self) -> float:
        return math.dist(self.corners[0], self.corners[3])

    @property
    def is_legible(self) -> bool:
        """The model skips the letters of an unsupported script, and is confident about the remaining characters."""
        is_complete = self.width <= (len(self.text) + 1) * self.height * _MAX_CHARACTER_WIDTH
        return is_complete and self.confidence >= _MIN_CONFIDENCE


@cache
def is_ocr_installed() -> bool:
    """Return whether the extra `ocr` is installed."""
    return find_spec("rapidocr") is not None


def recognize_text(image: Image, pixels_per_unit: float) -> Recognition:
    """Return the text of the RGB `image` in any of the four orientations, with lengths divided by `pixels_per_unit`."""
    detections = _detect_text(image)
    if _is_sideways(detections):
        # RapidOCR has read each line after a counterclockwise quarter turn, so its confidence indicates the direction.
        is_readable = _compute_confidence(detections) >= _MIN_UPRIGHT_CONFIDENCE
        image = image.rotate(90 if is_readable else -90, expand=True)
        detections = _detect_text(image)
    if detections and _compute_confidence(detections) < _MIN_UPRIGHT_CONFIDENCE:
        detections = max(detections, _detect_text(image.rotate(180)), key=_compute_confidence)
    legible = [detection for detection in detections if detection.is_legible]
    has_illegible_text = any(
        not detection.is_legible and detection.width >= detection.height * _MIN_ILLEGIBLE_WIDTH
        for detection in detections
    )
    skew_angle = _estimate_skew_angle(legible)
    return Recognition([_deskew_text(item, skew_angle, pixels_per_unit) for item in legible], has_illegible_text)


@cache
def _load_engine() -> Any:
    from rapidocr import RapidOCR

    # The per-line orientation classifier is off, because it inverts some upright lines.
    return RapidOCR(
        params={
            "Global.log_level": "critical",
            "Global.use_cls": False,
            "Global.text_score": 0.0,
            "Global.max_side_len": MAX_IMAGE_SIDE,
        }
    )


def _detect_text(image: Image) -> list[_Detection]:
    from scholiast.documents.ocr_superscripts import restore_superscripts

    with _ENGINE_LOCK:
        result = _load_engine()(image, return_word_box=True, return_single_char_box=True)
    if not getattr(result, "txts", None):
        return []
    detections = []
    lines = zip(result.txts, result.scores, result.boxes.tolist(), result.word_results, strict=True)
    for text, confidence, corners, characters in lines:
        character_boxes = [box for _, _, box in characters]
        restored_text = restore_superscripts(text.strip(), image, corners, character_boxes)
        detections.append(_Detection(restored_text, confidence, corners))
    return detections


def _is_sideways(detections: list[_Detection]) -> bool:
    vertical_length = sum(item.height for item in detections if item.height > item.width * _MIN_LINE_ASPECT_RATIO)
    horizontal_length = sum(item.width for item in detections if item.width > item.height * _MIN_LINE_ASPECT_RATIO)
    return vertical_length > horizontal_length


def _compute_confidence(detections: list[_Detection]) -> float:
    """Return the average confidence, weighted by the length of each box."""
    lengths = [max(detection.width, detection.height) for detection in detections]
    return math.sumprod(lengths, [detection.confidence for detection in detections]) / max(1, sum(lengths))


def _estimate_skew_angle(detections: list[_Detection]) -> float:
    """Return the median angle of the wider half of `detections`, because a short box is imprecise."""
    widest = sorted(detections, key=lambda detection: detection.width)[len(detections) // 2 :]
    angles = [
        math.atan2(top_right[1] - top_left[1], top_right[0] - top_left[0])
        for top_left, top_right, _, _ in (detection.corners for detection in widest)
    ]
    return median(angles) if angles else 0


def _deskew_text(detection: _Detection, skew_angle: float, pixels_per_unit: float) -> RecognizedText:
    x, y = (sum(coordinates) / 4 for coordinates in zip(*detection.corners, strict=True))
    center_x = x * math.cos(skew_angle) + y * math.sin(skew_angle)
    center_y = y * math.cos(skew_angle) - x * math.sin(skew_angle)
    half_width = max(1, detection.width / 2 - detection.height * _BOX_PADDING)
    return RecognizedText(
        text=detection.text,
        left=(center_x - half_width) / pixels_per_unit,
        right=(center_x + half_width) / pixels_per_unit,
        center_y=center_y / pixels_per_unit,
        font_size=max(1, detection.height * _FONT_SIZE_PER_BOX_HEIGHT / pixels_per_unit),
    )
