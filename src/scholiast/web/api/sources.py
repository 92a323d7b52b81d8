"""Routes for listing, reading, rating, trusting, syncing and removing sources."""

from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter
from pydantic import Field

from scholiast.knowledge.source_repository import Quality, Source, SourceTextWindow
from scholiast.store.trust import TrustLabel
from scholiast.web.routing import ExpertDependency, JsonRoute, Limit, Offset, RequestBody, requires_role
from scholiast.web.streams import EventStream

router = APIRouter(route_class=JsonRoute, tags=["Knowledge"])


class SourcesRequest(RequestBody):
    names: list[str] = Field(min_length=1, max_length=500, description="Sources, directories or sites.")


class TrustRequest(SourcesRequest):
    trusted: bool


class QualityRequest(SourcesRequest):
    level: Quality


class RemovalRequest(SourcesRequest):
    recursive: bool = Field(False, description="Also remove the sources under each name, as a directory or site needs.")


@dataclass(frozen=True)
class RuleReport:
    scopes: list[str]  # a rule applies to everything under its scope, including what is studied there later


@dataclass(frozen=True)
class RemovalReport:
    removed: int


@router.get("/sources")
def list_sources(
    expert: ExpertDependency,
    limit: Limit = 100,
    offset: Offset = 0,
    search: str = "",
    trust: TrustLabel | None = None,
    quality: Quality | None = None,
) -> list[Source]:
    """List the studied sources. Each word of `search` must be in a source's title, path or URL."""
    return expert.sources.find_matching(search, trust, quality, limit, offset).sources


@router.get("/sources/text")
def read_source(expert: ExpertDependency, name: str, start: Offset = 0, end: Offset = 0) -> SourceTextWindow:
    """Get a source's stored text, around a span such as a citation's."""
    return expert.sources.get_text_window(name, start, end)


@router.post("/sources/trust")
@requires_role("owner")
def trust_sources(expert: ExpertDependency, body: TrustRequest) -> RuleReport:
    """Trust or distrust sources, directories or sites from now on."""
    return RuleReport([expert.sources.trust(name, body.trusted) for name in body.names])


@router.post("/sources/quality")
@requires_role("owner")
def rate_sources(expert: ExpertDependency, body: QualityRequest) -> RuleReport:
    """Set the weight of sources, directories or sites as evidence."""
    return RuleReport([expert.sources.rate(name, body.level) for name in body.names])


@router.post("/sources/remove")
@requires_role("owner")
def remove_sources(expert: ExpertDependency, body: RemovalRequest) -> RemovalReport:
    """Remove sources from the knowledge base. The files are not changed."""
    return RemovalReport(expert.sources.remove(*body.names, recursive=body.recursive))


@router.post("/sources/sync", response_class=EventStream)
@requires_role("owner")
async def sync_sources(expert: ExpertDependency, background: bool | Literal["auto"] = False) -> EventStream:
    """Follow the edits, renames and deletions of all sources. The lines are those of `study`, which syncs one."""
    return EventStream(lambda _: expert.study(background=background))
