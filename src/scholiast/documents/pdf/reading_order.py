"""Restore the reading order where the stored order differs: interleaved columns, and values apart from labels."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from statistics import median

from scholiast.documents.pdf.model import HYPHENATION_MARKER, Line, Segment

_SENTENCE_TERMINATORS = ".!?。！？"
_LABEL_ENDINGS = (":", "：")
_BLANK_PATTERN = re.compile(r"_{3,}|\.{5,}")
_MIN_PROSE_LINE_COUNT = 3
_MIN_WRAPPED_LINE_FRACTION = 0.35
_MAX_CHANCE_WRAP_FRACTION = 0.3
_MIN_FULL_LINE_WIDTH = 0.7  # relative to the column
_MIN_ALIGNED_LINE_FRACTION = 0.5
_MIN_SHARED_PARAGRAPH_FRACTION = 0.8
_MAX_COMPARISON_COUNT = 50_000  # a page that needs more is a map or a chart

# In multiples of the font size.
_MIN_PROSE_WIDTH = 8.0
_MAX_LINE_GAP = 3.0
_ROW_TOLERANCE = 0.5
_MAX_WRAPPED_LINE_GAP = 1.45


def restore_reading_order(lines: list[Line]) -> list[Line]:
    """Return `lines` with displaced table columns and values beside their labels, and prose column by column."""
    return _separate_prose_columns(_attach_displaced_lines(lines))


def insert_lines(lines: list[Line], new_lines: list[Line]) -> list[Line]:
    """Return `lines` with each of `new_lines` after its left neighbor, or else after the nearest line above it."""
    lines = list(lines)
    for new_line in sorted(new_lines, key=lambda line: (-line.baseline, line.left)):
        index = _find_left_neighbor(lines, new_line)
        if index is None:
            indices_above = [index for index, line in enumerate(lines) if line.baseline > new_line.baseline]
            index = min(reversed(indices_above), key=lambda index: lines[index].baseline, default=-1)
        lines.insert(index + 1, new_line)
    return lines


def _is_same_row(line: Line, other: Line) -> bool:
    return abs(line.baseline - other.baseline) < line.font_size * _ROW_TOLERANCE


def _find_left_neighbor(lines: list[Line], line: Line) -> int | None:
    indices = [index for index, other in enumerate(lines) if other.left < line.left and _is_same_row(line, other)]
    return max(indices, key=lambda index: lines[index].left, default=None)


def _attach_displaced_lines(lines: list[Line]) -> list[Line]:
    """A flattened form stores its values after all labels, and some tables are stored column by column."""
    runs: list[list[Line]] = []  # each descends the page
    for line in lines:
        if runs and line.baseline < runs[-1][-1].baseline + line.font_size * _ROW_TOLERANCE:
            runs[-1].append(line)
        else:
            runs.append([line])
    if len(runs) * len(lines) > _MAX_COMPARISON_COUNT:
        return lines
    ordered_lines: list[Line] = []
    for run in runs:
        displaced_count = _count_displaced_lines(run, ordered_lines)
        for line in run[:displaced_count]:
            ordered_lines = _attach_line(ordered_lines, line)
        ordered_lines += run[displaced_count:]
    return ordered_lines


def _attach_line(lines: list[Line], line: Line) -> list[Line]:
    """Return `lines` with `line` merged into its left neighbor, or inserted if it has none."""
    index = _find_left_neighbor(lines, line)
    if index is None or line.table_rows or lines[index].table_rows:
        return insert_lines(lines, [line])
    segments = list(lines[index].segments)
    for value in line.segments:
        label_index = max(0, sum(segment.left < value.left for segment in segments) - 1)
        label = segments[label_index]
        if text := _fill_in_value(label, value):
            segments[label_index] = replace(label, text=text, right=max(label.right, value.right))
        else:
            segments.insert(label_index + 1, value)
    return [*lines[:index], lines[index].replace_segments(segments), *lines[index + 1 :]]


def _fill_in_value(label: Segment, value: Segment) -> str | None:
    """Return the text of `label` with `value` in its nearest blank or after its colon, or None if it has neither."""
    blanks = list(_BLANK_PATTERN.finditer(label.text))
    if blanks and value.left < label.right:
        offset = len(label.text) * (value.left - label.left) / max(1, label.right - label.left)
        blank = min(blanks, key=lambda blank: abs(blank.start() - offset))
        return " ".join(f"{label.text[: blank.start()]} {value.text} {label.text[blank.end() :]}".split())
    return f"{label.text} {value.text}" if label.text.endswith(_LABEL_ENDINGS) else None


def _count_displaced_lines(run: list[Line], earlier_lines: list[Line]) -> int:
    """Return how many lines at the start of `run` belong beside `earlier_lines`."""
    if not earlier_lines:
        return 0
    lowest_baseline = min(line.baseline for line in earlier_lines)
    candidates = [line for line in run if line.baseline > lowest_baseline - line.font_size * _ROW_TOLERANCE]
    neighbors = []
    for line in candidates:
        if (index := _find_left_neighbor(earlier_lines, line)) is not None:
            neighbors.append(earlier_lines[index])
    if not neighbors or len(neighbors) < len(candidates) * _MIN_ALIGNED_LINE_FRACTION:
        return 0
    label_count = sum(neighbor.text.endswith(_LABEL_ENDINGS) or "___" in neighbor.text for neighbor in neighbors)
    if label_count > len(neighbors) / 2:
        return len(candidates)
    # A column of prose and a wrapped table cell are also beside earlier lines.
    is_column = len(neighbors) >= _MIN_PROSE_LINE_COUNT and not any(map(_has_wrapped_lines, (neighbors, candidates)))
    return len(candidates) if is_column else 0


def _has_wrapped_lines(lines: list[Line]) -> bool:
    wrapped_count = sum(_is_wrapped_line(line, next_line) for line, next_line in pairwise(lines))
    return wrapped_count > (len(lines) - 1) * _MAX_CHANCE_WRAP_FRACTION


def _is_wrapped_line(line: Line, next_line: Line) -> bool:
    if line.is_monospace or line.text.endswith(HYPHENATION_MARKER):
        return True
    is_close = line.baseline - next_line.baseline < line.font_size * _MAX_WRAPPED_LINE_GAP
    is_wide = line.right - line.left >= line.font_size * _MIN_PROSE_WIDTH
    if _continues_sentence(line.text, next_line.text):
        return is_close or is_wide
    return is_close and is_wide


def _separate_prose_columns(lines: list[Line]) -> list[Line]:
    """Reorder each block of side-by-side prose that is stored row by row across the gutter."""
    ordered_lines: list[Line] = []
    pending_start = 0
    index = 0
    while index < len(lines):
        gutter = _find_gutter(lines, index)
        if gutter is None:
            index += 1
            continue
        start = _find_block_edge(lines, range(index, pending_start - 1, -1), gutter)
        stop = _find_block_edge(lines, range(index, len(lines)), gutter) + 1
        left_lines, right_lines = _split_at_gutter(lines[start:stop], gutter)
        if _are_prose_columns(left_lines, right_lines):
            ordered_lines += lines[pending_start:start] + left_lines + _separate_prose_columns(right_lines)
            pending_start = stop
        index = stop
    return ordered_lines + lines[pending_start:]


def _find_gutter(lines: list[Line], index: int) -> float | None:
    """Return the x coordinate just left of the second column, if `lines[index]` has wide text on both sides of it."""
    line = lines[index]
    if line.table_rows or line.is_monospace:
        return None
    segments = line.segments
    for next_line in lines[index + 1 : index + 2]:
        if abs(next_line.baseline - line.baseline) < line.font_size and next_line.left > line.right:
            segments += next_line.segments
    min_width = line.font_size * _MIN_PROSE_WIDTH
    for segment, next_segment in pairwise(segments):
        if min(segment.right - segment.left, next_segment.right - next_segment.left) >= min_width:
            return max((segment.right + next_segment.left) / 2, next_segment.left - 2 * line.font_size)
    return None


def _find_block_edge(lines: list[Line], indices: range, gutter: float) -> int:
    """Return the last of `indices` before a line that crosses `gutter` or is vertically distant."""
    for index, next_index in pairwise(indices):
        line = lines[next_index]
        if (
            line.table_rows
            or abs(line.baseline - lines[index].baseline) > line.font_size * _MAX_LINE_GAP
            or any(segment.left < gutter < segment.right for segment in line.segments)
        ):
            return index
    return indices[-1]


def _split_at_gutter(lines: list[Line], gutter: float) -> tuple[list[Line], list[Line]]:
    left_lines: list[Line] = []
    right_lines: list[Line] = []
    for line in lines:
        segments_by_side: defaultdict[bool, list[Segment]] = defaultdict(list)
        for segment in line.segments:
            segments_by_side[segment.left < gutter].append(segment)
        for is_left, segments in segments_by_side.items():
            (left_lines if is_left else right_lines).append(line.replace_segments(segments))
    return left_lines, right_lines


def _are_prose_columns(left_lines: list[Line], right_lines: list[Line]) -> bool:
    """In a table with wrapped cells, unlike in prose, each row starts a sentence in both columns at once."""
    if not _is_prose(left_lines) or not _is_prose(right_lines):
        return False
    left_starts = _find_paragraph_baselines(left_lines)
    right_starts = _find_paragraph_baselines(right_lines)
    shared_count = len(left_starts & right_starts)
    return shared_count < 2 or shared_count < _MIN_SHARED_PARAGRAPH_FRACTION * min(len(left_starts), len(right_starts))


def _is_prose(lines: list[Line]) -> bool:
    # `lines` may contain further columns, so only the segments at their left edge count.
    max_left = min((line.left + line.font_size * _MIN_PROSE_WIDTH for line in lines), default=0)
    segments = [line.segments[0] for line in lines if line.left < max_left]
    if len(segments) < _MIN_PROSE_LINE_COUNT:
        return False
    widths = [segment.right - segment.left for segment in segments]
    if median(widths) < lines[-1].font_size * _MIN_PROSE_WIDTH:
        return False
    wrapped_count = sum(
        width >= max(widths) * _MIN_FULL_LINE_WIDTH and _continues_sentence(segment.text, next_segment.text)
        for width, (segment, next_segment) in zip(widths, pairwise(segments), strict=False)
    )
    has_sentence = any(terminator in segment.text for segment in segments for terminator in _SENTENCE_TERMINATORS)
    return has_sentence and wrapped_count >= (len(segments) - 1) * _MIN_WRAPPED_LINE_FRACTION


def _continues_sentence(text: str, next_text: str) -> bool:
    return text[-1] not in _SENTENCE_TERMINATORS and next_text[0].isalpha() and not next_text[0].isupper()


def _find_paragraph_baselines(lines: list[Line]) -> set[int]:
    return {
        round(line.baseline)
        for previous, line in pairwise(lines)
        if line.text[0].isupper()
        and (
            previous.text[-1] in _SENTENCE_TERMINATORS
            or previous.baseline - line.baseline > line.font_size * _MAX_WRAPPED_LINE_GAP
        )
    }
