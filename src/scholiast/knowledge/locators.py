"""The locators and OCR marks of a passage's blocks, and their lookup for a quoted span."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class LocatorSpan(NamedTuple):
    """A range of a passage's text that has a locator or was recognized by OCR."""

    start: int
    end: int
    locator: str
    is_ocr: bool


class SpanOrigin(NamedTuple):
    """The locator and the OCR mark of a quote."""

    locator: str
    is_ocr: bool


def shift_locator_spans(stored_spans: Iterable[Sequence[Any]], offset: int) -> list[LocatorSpan]:
    """Return `stored_spans`, the `locators` column of a passage, with `offset` added to each range."""
    return [LocatorSpan(start + offset, end + offset, locator, is_ocr) for start, end, locator, is_ocr in stored_spans]


def find_span_origin(stored_spans: Iterable[Sequence[Any]], start: int, end: int) -> SpanOrigin:
    """Return the origin of the text from `start` to `end` in a passage whose `locators` column is `stored_spans`.

    Text with several locators gets their range, as in "row 3 to row 5".
    """
    spans = [span for span in map(LocatorSpan._make, stored_spans) if span.start < end and start < span.end]
    locators = [span.locator for span in spans if span.locator]
    endpoints = dict.fromkeys(locators[:1] + locators[-1:])
    return SpanOrigin(" to ".join(endpoints), any(span.is_ocr for span in spans))
