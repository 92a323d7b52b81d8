"""Detect headings: the lines that match the outline or, without an outline, the lines in a large font."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from scholiast.documents.pdf.labels import is_admonition_label
from scholiast.documents.pdf.model import HYPHENATION_MARKER, Bookmark, Heading, Line, Page
from scholiast.documents.pdf.typography import find_body_font_size

_NON_ALPHANUMERIC_PATTERN = re.compile(r"[\W_]+")
# A normalized section number that the page may show and the outline may omit: 2.1, A.3, Chapter 4, 第 2 章.
_SECTION_NUMBER_PATTERN = re.compile(r"(?:chapter|part|appendix|section|第)?(?:[a-z]?\d*|[ivx]+)[章节節]?")
_MAX_HEADING_LINE_COUNT = 3
_MAX_HEADING_LENGTH = 200
_MAX_HEADING_LEVEL = 6
_MIN_FONT_SIZE_RATIO = 1.12  # relative to the body text
_BOOKMARK_Y_TOLERANCE = 2  # points


def detect_headings(
    pages: list[Page], outline: list[Bookmark], body_font_size: float
) -> Iterator[list[Line | Heading]]:
    """Return the lines of each of `pages`, with a `Heading` in place of the lines that form one."""
    if outline:
        bookmarks_by_page = defaultdict(list)
        for bookmark in outline:
            bookmarks_by_page[bookmark.page_index].append(bookmark)
        return (_detect_by_outline(page.lines, bookmarks_by_page[index]) for index, page in enumerate(pages))
    candidates_by_page = [_find_heading_candidates(page.lines, body_font_size) for page in pages]
    font_sizes = {round(line.font_size) for candidates in candidates_by_page for line in candidates}
    levels_by_font_size = {
        font_size: min(level, _MAX_HEADING_LEVEL)
        for level, font_size in enumerate(sorted(font_sizes, reverse=True), start=1)
    }
    return (
        list(_detect_by_font_size(page.lines, levels_by_font_size, candidates))
        for page, candidates in zip(pages, candidates_by_page, strict=True)
    )


def _find_heading_candidates(lines: list[Line], body_font_size: float) -> list[Line]:
    """A scan has its own scale, so its lines are compared with each other instead of with `body_font_size`."""
    ocr_lines = [line for line in lines if line.is_ocr]
    ocr_font_size = find_body_font_size(ocr_lines) if ocr_lines else 0
    return [line for line in lines if _is_heading_candidate(line, ocr_font_size if line.is_ocr else body_font_size)]


def _is_heading_candidate(line: Line, body_font_size: float) -> bool:
    if line.font_size < body_font_size * _MIN_FONT_SIZE_RATIO or line.table_rows:
        return False
    return any(map(str.isalpha, line.text)) and not is_admonition_label(line.text)


def _detect_by_font_size(
    lines: list[Line], levels_by_font_size: dict[int, int], candidates: list[Line]
) -> Iterator[Line | Heading]:
    candidate_ids = set(map(id, candidates))

    def get_level(line: Line) -> int:
        return levels_by_font_size[round(line.font_size)] if id(line) in candidate_ids else 0

    for level, group in groupby(lines, get_level):
        group_lines = list(group)
        if level and len(group_lines) <= _MAX_HEADING_LINE_COUNT:
            text = _join_lines(group_lines)
            if len(text) <= _MAX_HEADING_LENGTH:
                yield Heading(text, level, group_lines[0].is_ocr)
                continue
        yield from group_lines


def _detect_by_outline(lines: list[Line], bookmarks: list[Bookmark]) -> list[Line | Heading]:
    if not bookmarks:
        return list(lines)
    normalized_texts = ["" if line.table_rows else _normalize_title(line.text) for line in lines]
    headings_by_index: defaultdict[int, list[Heading]] = defaultdict(list)  # each precedes the line at its index
    matched_indices: set[int] = set()
    insertion_index = 0
    for bookmark in bookmarks:
        if span := _find_title_lines(bookmark, lines, normalized_texts, matched_indices):
            headings_by_index[span.start].append(Heading(_join_lines(lines[span.start : span.stop]), bookmark.level))
            matched_indices.update(span)
            insertion_index = span.stop
        else:
            if bookmark.y is not None:
                insertion_index = _find_first_line_below(lines, bookmark.y + _BOOKMARK_Y_TOLERANCE)
            headings_by_index[insertion_index].append(Heading(bookmark.title, bookmark.level))
    items: list[Line | Heading] = []
    for index, line in enumerate(lines):
        items += headings_by_index.get(index, ())
        if index not in matched_indices:
            items.append(line)
    return items + headings_by_index[len(lines)]


def _find_first_line_below(lines: list[Line], y: float) -> int:
    return next((index for index, line in enumerate(lines) if line.baseline <= y), len(lines))


def _find_title_lines(
    bookmark: Bookmark, lines: list[Line], normalized_texts: list[str], matched_indices: set[int]
) -> range | None:
    """Return the indices of the lines that show the title of `bookmark`.

    Of several matches, return the nearest to `bookmark.y` or, if that is unset, the one in the largest font.
    """
    title = _normalize_title(bookmark.title)
    spans = []
    for last_index, last_text in enumerate(normalized_texts):
        if not last_text or not (last_text.endswith(title) or title.endswith(last_text)):
            continue
        for first_index in range(last_index, max(-1, last_index - _MAX_HEADING_LINE_COUNT), -1):
            if first_index in matched_indices or lines[first_index].table_rows:
                break
            text = "".join(normalized_texts[first_index : last_index + 1])
            if _is_numbered_title(text, title) or (first_index == last_index and _is_numbered_title(title, text)):
                spans.append(range(first_index, last_index + 1))

    def get_sort_key(span: range) -> tuple[float, int]:
        line = lines[span.start]
        if bookmark.y is None:
            return -line.font_size, -len(span)
        return abs(bookmark.y - line.baseline), -len(span)

    return min(spans, key=get_sort_key, default=None)


def _is_numbered_title(text: str, title: str) -> bool:
    """Return whether `text` is `title`, optionally preceded by a section number."""
    return text.endswith(title) and bool(_SECTION_NUMBER_PATTERN.fullmatch(text.removesuffix(title)))


def _normalize_title(text: str) -> str:
    return _NON_ALPHANUMERIC_PATTERN.sub("", unicodedata.normalize("NFKC", text).casefold())


def _join_lines(lines: list[Line]) -> str:
    return " ".join(line.text for line in lines).replace(HYPHENATION_MARKER + " ", "")
