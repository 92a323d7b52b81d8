"""Parsing the citation markers and page references that a chat model writes, such as "[2]" and "(page 7)"."""

import re
from collections.abc import Iterator, Sequence

from scholiast.knowledge.citations.sentences import CODE_REGEX
from scholiast.knowledge.retrieval import RankedPassage

_MAX_RANGE_LENGTH = 20
_CITATION_MARKER_REGEX = r"\s{0,8}\[\^?\d{1,4}(?:\s*[,;–-]\s*\d{1,4})*(?:,? ?(?:page|p\.) ?\d+)?\](?!\()"
_NUMBER_RANGE_PATTERN = re.compile(r"(\d+)(?:\s*[–-]\s*(\d+))?")
_SUBSCRIPT_REGEX = r"\w\[\d+\](?=[^\s.\[])"
# Code and subscripts are matched first, so that their brackets are not parsed as citation markers.
_MARKER_SCAN_PATTERN = re.compile(rf"{CODE_REGEX}|{_SUBSCRIPT_REGEX}|(?P<marker>{_CITATION_MARKER_REGEX})", re.DOTALL)
_PAGE_REFERENCE_PATTERN = re.compile(r",? {0,8}\(?\b(?:(?:see|on|from) )?(?:pages?|pp?\.) ?\d+\)?", re.IGNORECASE)
_PAGE_SCAN_PATTERN = re.compile(rf"(?P<code>{CODE_REGEX})|{_PAGE_REFERENCE_PATTERN.pattern}", re.IGNORECASE | re.DOTALL)


def remove_citation_markers(reply_text: str) -> tuple[str, list[tuple[int, int]]]:
    """Return the text without markers, and an (offset in that text, evidence number) pair for each cited number."""
    markers: list[tuple[int, int]] = []
    text = ""
    copied_length = 0
    for match in _MARKER_SCAN_PATTERN.finditer(reply_text):
        if match["marker"]:
            text += reply_text[copied_length : match.start()]
            numbers = _parse_numbers(_PAGE_REFERENCE_PATTERN.sub("", match["marker"]))
            markers += [(len(text), number) for number in numbers]
            copied_length = match.end()
    return text + reply_text[copied_length:], markers


def remove_page_references(text: str, cited_passages: Sequence[RankedPassage]) -> str:
    """Remove each "page N" that is not in `cited_passages`. Page numbers come from the database, not the model."""

    def replace_reference(match: re.Match[str]) -> str:
        if match["code"]:
            return match[0]
        words = match[0].strip(", ()").lower().split()
        reference = " ".join(words[-2:])
        is_quoted = any(reference in passage.row.text.lower() for passage in cited_passages)
        return match[0] if is_quoted else ""

    return _PAGE_SCAN_PATTERN.sub(replace_reference, text)


def _parse_numbers(marker: str) -> Iterator[int]:
    """Yield the numbers in `marker`, including those within a range such as "1-3"."""
    for first, last in _NUMBER_RANGE_PATTERN.findall(marker):
        yield from range(int(first), int(last or first) + 1)[:_MAX_RANGE_LENGTH]
