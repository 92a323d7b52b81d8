"""The Knowledge pages: search, concepts and sources."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from scholiast.knowledge.source_repository import Quality
from scholiast.store.trust import TrustLabel
from scholiast.web.quotes import has_query_match
from scholiast.web.rendering import render_page
from scholiast.web.routing import MAX_UPLOAD_BYTES, ExpertDependency, Offset

_PAGE_SIZE = 50
_MATCHING_CONCEPT_COUNT = 8
_TOP_CONCEPT_COUNT = 24

router = APIRouter()


@router.get("/knowledge")
def show_knowledge_page(request: Request, expert: ExpertDependency, q: str = "", question: str = "") -> Response:
    """With `question`, each search hit can be chosen as the passage that answers it."""
    if not q.strip():
        concepts = expert.concepts.list(_TOP_CONCEPT_COUNT)
        return render_page(request, "knowledge", concept_map=expert.concepts.map(), concepts=concepts)
    hits = expert.search(q, rerank=False)
    matching_hits = [hit for hit in hits if has_query_match(hit, hits.query)]
    return render_page(
        request,
        "search",
        query=q.strip(),
        question=question,
        corrected_query=hits.query,
        degraded=hits.degraded,
        matching_hits=matching_hits,
        other_hits=[hit for hit in hits if hit not in matching_hits],
        concepts=expert.concepts.list(_MATCHING_CONCEPT_COUNT, q),
    )


@router.get("/knowledge/concept")
def show_concept_page(request: Request, expert: ExpertDependency, name: str) -> Response:
    return render_page(request, "concept", page=expert.concepts.show(name), concept_map=expert.concepts.map(name))


@router.get("/knowledge/sources")
def show_sources_page(
    request: Request,
    expert: ExpertDependency,
    offset: Offset = 0,
    search: str = "",
    trust: Literal[TrustLabel, ""] = "",
    quality: Literal[Quality, ""] = "",
) -> Response:
    matches = expert.sources.find_matching(search, trust or None, quality or None, _PAGE_SIZE, offset)
    if matches.total and not matches.sources:  # the sources of the last page were removed
        offset = (matches.total - 1) // _PAGE_SIZE * _PAGE_SIZE
        matches = expert.sources.find_matching(search, trust or None, quality or None, _PAGE_SIZE, offset)
    return render_page(
        request,
        "sources",
        matches=matches,
        unfinished_study=expert.find_unfinished_study(),
        max_upload_bytes=MAX_UPLOAD_BYTES,
        directories=expert.sources.list_directories(),
        filters={"search": search, "trust": trust, "quality": quality},
        offset=offset,
        page_size=_PAGE_SIZE,
    )


@router.get("/knowledge/feedback")
def show_feedback_page(request: Request, expert: ExpertDependency, offset: Offset = 0) -> Response:
    return render_page(request, "feedback", entries=expert.feedback.list(), offset=offset, page_size=_PAGE_SIZE)
