"""Spans of character offsets in a text."""

from collections.abc import Iterable

type Span = tuple[int, int]


def merge_overlapping_spans(spans: Iterable[Span]) -> list[Span]:
    """Return `spans` in order, with those that overlap or adjoin merged."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged
