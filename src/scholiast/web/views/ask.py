"""The Ask page and the source reader."""

from fastapi import APIRouter, Request, Response

from scholiast.core.errors import NotFoundError
from scholiast.knowledge.source_layout import QuoteFingerprint, TextLayout
from scholiast.web.document_rendering import render_layout
from scholiast.web.rendering import render_page
from scholiast.web.routing import MAX_UPLOAD_BYTES, EntryId, ExpertDependency, Offset

_PAGE_SIZE = 10

router = APIRouter()


@router.get("/")
def show_ask_page(
    request: Request, expert: ExpertDependency, q: str = "", quotes: bool = False, before: EntryId = 0
) -> Response:
    if q.strip():
        expert.answer_thread.add_entry(q, expert.ask(q, quotes))
    entries = expert.answer_thread.list_entries(_PAGE_SIZE + 1, before)
    source_count, passage_count = expert.sources.count_sources_and_passages()
    return render_page(
        request,
        "ask",
        quotes_only=quotes,
        entries=entries[-_PAGE_SIZE:],
        has_earlier_entries=len(entries) > _PAGE_SIZE,
        before=before,
        source_count=source_count,
        max_upload_bytes=MAX_UPLOAD_BYTES,
        passage_count=passage_count,
    )


@router.get("/source")
def show_source_page(
    request: Request,
    expert: ExpertDependency,
    name: str,
    start: Offset = 0,
    end: Offset = 0,
    prefix: str = "",
    digest: str = "",
    heading: str = "",
    page: Offset = 0,
    term: str = "",
) -> Response:
    """Show the span from `start` to `end`, or the first `term` under `heading` and on `page`.

    With the `prefix` and `digest` of a quote, the span follows that quote if the source has changed.
    """
    is_quote_missing = False
    try:
        if digest:
            offset = expert.source_layouts.locate_quote(name, start, end - start, QuoteFingerprint(prefix, digest))
            is_quote_missing = offset is None
            start, end = (0, 0) if offset is None else (offset, offset + end - start)
        elif term:
            start, end = expert.source_layouts.locate_mention(name, heading, page, term)
        window = expert.sources.get_text_window(name, start, end)
    except NotFoundError:
        return render_page(request, "missing_source", 404, name=name)
    text = window.before + window.quote + window.after
    layout = expert.source_layouts.load_layout(window.source, window.start, window.start + len(text))
    if layout is None or layout.text != text:  # a study changed the source between the queries
        layout = TextLayout(text, ())
    highlight = (len(window.before), len(window.before) + len(window.quote))
    return render_page(
        request,
        "source",
        window=window,
        window_end=window.start + len(text),
        document=render_layout(layout, [highlight], has_anchor=True),
        is_quote_missing=is_quote_missing,
    )
