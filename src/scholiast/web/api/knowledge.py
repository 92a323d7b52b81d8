"""Routes for ingestion, search, answers and concepts."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from pydantic import Field

from scholiast.knowledge.answers import Answer
from scholiast.knowledge.concept_map import ConceptMap
from scholiast.knowledge.concept_service import ConceptSummary
from scholiast.knowledge.concepts.pages import ConceptPage
from scholiast.knowledge.ingestion import StudyReport, UploadConflictError
from scholiast.knowledge.passage_index import EmbeddingStatus
from scholiast.knowledge.retrieval import SearchHit
from scholiast.knowledge.study import BackgroundMode
from scholiast.knowledge.verification.verifier import ClaimVerdict
from scholiast.web.routing import (
    MAX_UPLOAD_BYTES,
    ExpertDependency,
    JsonRoute,
    Limit,
    RequestBody,
    check_role,
    requires_role,
)
from scholiast.web.streams import EventStream

router = APIRouter(route_class=JsonRoute, tags=["Knowledge"])

_BACKGROUND_DESCRIPTION = 'End once the text is stored, and embed it in the background. "auto": only a large backlog.'


class QuestionRequest(RequestBody):
    question: str
    quotes: bool = Field(False, description="Answer with quotes only, even if a chat model is set.")


class ClaimRequest(RequestBody):
    claim: str
    quotes: bool = False


class StudyRequest(RequestBody):
    source: str = Field(description="A URL, or the path of a file or directory on the server's machine.")
    background: BackgroundMode = Field(False, description=_BACKGROUND_DESCRIPTION)


@dataclass(frozen=True)
class SearchResponse:
    hits: list[SearchHit]
    degraded: tuple[str, ...]


@dataclass(frozen=True)
class UploadConflict:
    name: str


@router.post("/ask", name="ask")
@requires_role("reader")
def answer_question(expert: ExpertDependency, body: QuestionRequest) -> Answer:
    """Answer a question with exact quotes."""
    return expert.ask(body.question, body.quotes)


@router.post("/verify", name="verify")
@requires_role("reader")
def verify_claim(expert: ExpertDependency, body: ClaimRequest) -> ClaimVerdict:
    """Get the evidence for and against a claim."""
    return expert.verify(body.claim, body.quotes)


@router.get("/search", name="search")
def search_passages(expert: ExpertDependency, query: str, limit: Limit = 10, rerank: bool = True) -> SearchResponse:
    """Search for the passages that best match a query."""
    hits = expert.search(query, limit, rerank)
    return SearchResponse(hits, hits.degraded)


@router.post("/study", name="study", response_class=EventStream)
@requires_role("owner")
async def ingest_source(expert: ExpertDependency, body: StudyRequest) -> EventStream:
    """Study a source. The lines are `Progress`, and then a `StudyReport` or an `Error`."""
    return EventStream(lambda _: expert.study(body.source, background=body.background))


@router.post(
    "/uploads",
    name="upload",
    response_class=EventStream,
    max_body_size=MAX_UPLOAD_BYTES,
    openapi_extra={"requestBody": {"content": {"application/octet-stream": {"schema": {"format": "binary"}}}}},
)
@requires_role("proposer")
async def ingest_upload(
    expert: ExpertDependency,
    request: Request,
    name: str,
    replace: bool = False,
    directory: str = "",
    background: Annotated[bool | Literal["auto"], Query(description=_BACKGROUND_DESCRIPTION)] = False,
) -> EventStream:
    """Study the file that is the request's body, of up to 100 MiB. The lines are those of `study`.

    If a different upload has that name, they are `UploadConflict` and `Error`, unless an approver sets `replace`.
    """
    if replace:
        check_role("approver")
    data = await request.body()

    def study_upload(stream: EventStream) -> StudyReport:
        try:
            return expert.study_upload(name, data, replace, directory, background)
        except UploadConflictError:
            stream.send_event(UploadConflict(name))
            raise

    return EventStream(study_upload)


@router.get("/embedding")
@requires_role("owner")
def get_embedding_status(expert: ExpertDependency) -> EmbeddingStatus:
    """Get the number of passages that are not embedded yet, and whether a process is embedding them."""
    return expert.get_embedding_status()


@router.get("/concepts")
def list_concepts(expert: ExpertDependency, search: str = "", limit: Limit = 50) -> list[ConceptSummary]:
    """List concepts, most mentioned first."""
    return expert.concepts.list(limit, search)


@router.get("/concepts/page")
def show_concept(expert: ExpertDependency, name: str) -> ConceptPage:
    """Get one concept's definition, relations and claims."""
    return expert.concepts.show(name)


@router.get("/concepts/map")
def map_concept(
    expert: ExpertDependency, name: str = "", limit: Annotated[int, Field(ge=1, le=100)] = 24
) -> ConceptMap:
    """Get the neighbourhood of a concept, or of the broadest topic."""
    return expert.concepts.map(name or None, limit)
