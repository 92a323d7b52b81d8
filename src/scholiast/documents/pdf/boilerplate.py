"""Remove running headers and footers, page numbers, tables of contents and indexes."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

from scholiast.documents.pdf.model import Line, Page

_NUMERAL = r"(?:\d{1,5}|(?=[ivxl])(?:xl|l?x{0,3})(?:ix|iv|v?i{0,3}))"
_PAGE_NUMBER_PATTERN = re.compile(rf"(?:page |[-–] ?)?{_NUMERAL}(?: ?(?:/|of) ?\d+)?(?: ?[-–])?", re.IGNORECASE)
_NUMBER_PATTERN = re.compile(rf"\b{_NUMERAL}\b")
_DOT_LEADER_PATTERN = re.compile(rf"(?:[.·…] ?){{4}} ?{_NUMERAL}$")
_TRAILING_NUMBER_PATTERN = re.compile(rf" {_NUMERAL}$")
_INDEX_ENTRY_PATTERN = re.compile(r", \d{1,4}(?:[-–]\d{1,4})?,?$")
_LINE_SUFFIX_LENGTH = 24  # enough for the three patterns above

_MAX_HEADER_LINE_COUNT = 2
_BASELINE_TOLERANCE = 2  # points
_BASELINE_BUCKET_HEIGHT = 3  # points

# Margins, as fractions of the page height. In a short document, content repeats by chance, so its margin is narrower.
_PAGE_NUMBER_MARGIN = 0.2
_HEADER_MARGIN = 0.16
_SHORT_DOCUMENT_HEADER_MARGIN = 0.08
_UNSEPARATED_HEADER_MARGIN = 0.07
_MIN_LONG_DOCUMENT_PAGE_COUNT = 4


def remove_boilerplate(pages: list[Page], body_font_size: float) -> list[Page]:
    """Return `pages` without boilerplate lines. A line much larger than `body_font_size` is not a running header."""
    pages = [replace(page, lines=_remove_toc_and_index_entries(page.lines)) for page in pages]
    for _ in range(_MAX_HEADER_LINE_COUNT):
        header_ids = _find_headers_and_footers(pages, body_font_size)
        pages = [replace(page, lines=[line for line in page.lines if id(line) not in header_ids]) for page in pages]
    return pages


def _remove_toc_and_index_entries(lines: list[Line]) -> list[Line]:
    suffixes = ["" if line.is_monospace or line.table_rows else line.text[-_LINE_SUFFIX_LENGTH:] for line in lines]
    index_entry_count = sum(1 for suffix in suffixes if _INDEX_ENTRY_PATTERN.search(suffix))
    if len(lines) >= 10 and index_entry_count > 0.6 * len(lines):
        return []
    leader_indices = [index for index, suffix in enumerate(suffixes) if _DOT_LEADER_PATTERN.search(suffix)]
    if len(leader_indices) < 2:
        return lines
    if len(leader_indices) >= 10 and len(leader_indices) > 0.7 * len(lines):
        return []
    # Chapter entries often have no dot leader, and long entries wrap.
    toc_indices = set(leader_indices)
    for index in range(max(0, leader_indices[0] - 1), leader_indices[-1]):
        is_between_entries = index - 1 in toc_indices and index + 1 in toc_indices
        if is_between_entries or _TRAILING_NUMBER_PATTERN.search(suffixes[index]):
            toc_indices.add(index)
    return [line for index, line in enumerate(lines) if index not in toc_indices]


def _find_headers_and_footers(pages: list[Page], body_font_size: float) -> set[int]:
    """Return the `id` of each top or bottom line that is a page number or is at a height where pages repeat text."""
    header_ids = set()
    candidates_by_height: defaultdict[int, list[tuple[int, Line]]] = defaultdict(list)
    header_margin = _HEADER_MARGIN if len(pages) >= _MIN_LONG_DOCUMENT_PAGE_COUNT else _SHORT_DOCUMENT_HEADER_MARGIN
    for page_index, page in enumerate(pages):
        for line, is_separated in _find_outermost_lines(page):
            edge_distance = min(page.top - line.baseline, line.baseline - page.bottom) / max(1, page.top - page.bottom)
            may_be_page_number = is_separated and edge_distance < _PAGE_NUMBER_MARGIN and len(page.lines) > 1
            if may_be_page_number and _PAGE_NUMBER_PATTERN.fullmatch(line.text):
                header_ids.add(id(line))
            margin = header_margin if is_separated else _UNSEPARATED_HEADER_MARGIN
            if edge_distance < margin and line.font_size <= body_font_size * 1.15:
                candidates_by_height[round(line.baseline / _BASELINE_BUCKET_HEIGHT)].append((page_index, line))
    for candidates in candidates_by_height.values():
        # The only line of a page is not counted, because it may be the document's entire content.
        samples = [(page_index, line) for page_index, line in candidates if len(pages[page_index].lines) > 1]
        repeated_count = _count_repeated_lines(samples)
        if repeated_count >= max(2, len(pages) / 4) and repeated_count > len(samples) * 0.6:
            header_ids.update(id(line) for _, line in candidates)
    return header_ids


def _find_outermost_lines(page: Page) -> list[tuple[Line, bool]]:
    """Return the top and bottom lines of `page`, each with whether a gap separates it from the other lines."""
    if not page.lines:
        return []
    baselines = {line.baseline for line in page.lines}
    outermost_lines = []
    for edge in {min(baselines), max(baselines)}:
        distances = (abs(baseline - edge) for baseline in baselines)
        gap = min((distance for distance in distances if distance >= _BASELINE_TOLERANCE), default=page.top)
        for line in page.lines:
            if abs(line.baseline - edge) < _BASELINE_TOLERANCE and not line.table_rows:
                outermost_lines.append((line, gap > 1.7 * line.font_size))
    return outermost_lines


def _count_repeated_lines(samples: list[tuple[int, Line]]) -> int:
    """Count the lines in `samples`, given with their page indices, that share a repetition key with another line."""
    keys_by_line = [_compute_repetition_keys(page_index, line.text) for page_index, line in samples]
    key_counts = Counter(key for keys in keys_by_line for key in keys)
    return sum(any(key_counts[key] > 1 for key in keys) for keys in keys_by_line)


def _compute_repetition_keys(page_index: int, text: str) -> set[str | int]:
    """Return `text` with its numbers masked, and the offset from `page_index` of a number at either end."""
    if text.endswith("."):  # a sentence is boilerplate only if it is repeated exactly
        return {text}
    words = text.split()
    offsets = {int(word) - page_index for word in (words[0], words[-1]) if word.isdecimal() and len(word) < 6}
    return {_NUMBER_PATTERN.sub("#", text), *offsets}
