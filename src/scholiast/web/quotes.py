"""Preparing citations, claims and search hits for display, against the current text of their sources."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from markupsafe import Markup

from scholiast.core.errors import ScholiastError
from scholiast.core.spans import Span, merge_overlapping_spans
from scholiast.knowledge.retrieval import SearchHit
from scholiast.knowledge.source_layout import LayoutBlock, QuoteFingerprint, SourceLayoutService, TextLayout
from scholiast.text.query_matches import find_query_matches
from scholiast.web.document_rendering import render_layout

type SourceState = Literal["current", "replaced", "removed"]

_SNIPPET_CHARACTERS = 420
_MAX_LINE_EXTENSION = 240  # a snippet grows by up to this on each side, to show whole lines and table rows
_LEFT_CONTEXT_CHARACTERS = 80


@dataclass(frozen=True)
class RenderedQuote:
    html: Markup
    source_state: SourceState  # "replaced" if the source no longer contains the quote
    is_excerpt: bool = False  # whether it is only part of a search hit


def get_link_parameters(span: Any) -> dict[str, object]:
    """Return the reader's query parameters for `span`: a citation, a claim, a dispute's side or a search hit."""
    parameters = {"name": span.source, "start": span.start, "end": span.end}
    text = span.text if isinstance(span, SearchHit) else getattr(span, "quote", "")
    if text and len(text) == span.end - span.start:
        parameters |= vars(QuoteFingerprint.from_quote(text))
    return parameters


def render_quote(layouts: SourceLayoutService, span: Any) -> RenderedQuote:
    """Render the `quote` of `span`, with its `highlight` if it has one."""
    layout, source_state = _load_quote_layout(layouts, span, span.start, span.quote)
    highlight = getattr(span, "highlight", None)
    return RenderedQuote(render_layout(layout, [highlight] if highlight else []), source_state)


def render_snippet(layouts: SourceLayoutService, hit: SearchHit, query: str) -> RenderedQuote:
    """Render the part of `hit` that has the most words of `query`, and highlight them."""
    matches = merge_overlapping_spans([match.span() for match in find_query_matches(hit.text, query)])
    start, end = _select_snippet(hit.text, matches)
    layout, source_state = _load_quote_layout(layouts, hit, hit.start + start, hit.text[start:end])
    highlights = [(first - start, last - start) for first, last in matches if start <= first and last <= end]
    return RenderedQuote(render_layout(layout, highlights), source_state, end - start < len(hit.text))


def has_query_match(hit: SearchHit, query: str) -> bool:
    """Return whether the text, the headings or the file name of `hit` has a word of `query`."""
    file_name = hit.source.rpartition("/")[2]
    return any(find_query_matches(text, query) for text in (file_name, hit.title, hit.heading, hit.columns, hit.text))


def _load_quote_layout(
    layouts: SourceLayoutService, span: Any, start: int, text: str
) -> tuple[TextLayout, SourceState]:
    """Return the layout of `text`, which was at `start` in the source of `span` when it was quoted."""
    layout = layouts.load_layout(span.source, start, start + len(text))
    source_state: SourceState = "replaced" if layout else "removed"
    if layout and layout.text != text:
        try:
            offset = layouts.locate_quote(span.source, start, len(text), QuoteFingerprint.from_quote(text))
        except ScholiastError:  # it was removed since the previous query
            offset = None
        layout = None if offset is None else layouts.load_layout(span.source, offset, offset + len(text))
    if layout and layout.text == text:
        return layout, "current"
    block = LayoutBlock(getattr(span, "kind", "paragraph"), 0, len(text), getattr(span, "columns", ""))
    return TextLayout(text, (block,)), source_state


def _select_snippet(text: str, matches: Sequence[Span]) -> Span:
    def count_distinct_matches(start: int) -> int:
        end = start + _SNIPPET_CHARACTERS
        return len({text[first:last].lower() for first, last in matches if start <= first and last <= end})

    candidate_starts = [0, *(max(first - _LEFT_CONTEXT_CHARACTERS, 0) for first, _ in matches)]
    start = max(candidate_starts, key=count_distinct_matches)
    end = min(start + _SNIPPET_CHARACTERS, len(text))
    line_start = text.rfind("\n", 0, start) + 1
    if start - line_start > _MAX_LINE_EXTENSION:
        line_start = max(text.rfind(" ", start - _MAX_LINE_EXTENSION, start) + 1, start - _MAX_LINE_EXTENSION)
    line_end = (text + "\n").find("\n", end)
    if line_end - end > _MAX_LINE_EXTENSION:
        line_end = max(text.find(" ", end, end + _MAX_LINE_EXTENSION), end)
    return line_start, line_end
