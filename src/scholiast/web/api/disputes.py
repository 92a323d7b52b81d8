"""Routes for listing and resolving disputes."""

from typing import Literal

from fastapi import APIRouter
from pydantic import Field

from scholiast.knowledge.disputes.repository import Dispute
from scholiast.knowledge.disputes.resolutions import DisputeState
from scholiast.web.routing import ExpertDependency, JsonRoute, RequestBody, requires_role
from scholiast.web.streams import EventStream

router = APIRouter(route_class=JsonRoute, tags=["Knowledge"])


class ResolutionRequest(RequestBody):
    revision: int | None = Field(None, description="The revision that was shown. Required to replace a resolution.")


_EMPTY_REQUEST = ResolutionRequest(revision=None)


class KeepSideRequest(ResolutionRequest):
    side: Literal[1, 2]


class ScopeRequest(ResolutionRequest):
    text: str = Field(description="When each side holds.")


@router.get("/disputes")
def list_disputes(expert: ExpertDependency, state: DisputeState | Literal["all"] = "open") -> list[Dispute]:
    """List the conflicts between sources that have been found so far."""
    return expert.disputes.list(state, compare=False)


@router.get("/disputes/{id}")
def show_dispute(expert: ExpertDependency, id: str) -> Dispute:
    """Get one dispute, with the history of its resolutions."""
    return expert.disputes.show(id)


@router.post("/comparisons", response_class=EventStream)
@requires_role("proposer")
async def compare_sources(expert: ExpertDependency) -> EventStream:
    """Look for disputes in what has been studied since the last time. The lines are `Progress`."""
    return EventStream(lambda _: expert.disputes.compare_new_passages())


@router.post("/disputes/{id}/keep")
def keep_side(expert: ExpertDependency, id: str, body: KeepSideRequest) -> Dispute:
    """Use only one side in future answers."""
    return expert.disputes.keep(id, body.side, body.revision)


@router.post("/disputes/{id}/scope")
def scope_dispute(expert: ExpertDependency, id: str, body: ScopeRequest) -> Dispute:
    """Keep both sides, with a note on when each holds."""
    return expert.disputes.scope(id, body.text, body.revision)


@router.post("/disputes/{id}/dismiss")
def dismiss_dispute(expert: ExpertDependency, id: str, body: ResolutionRequest = _EMPTY_REQUEST) -> Dispute:
    """Record that the sides do not conflict."""
    return expert.disputes.dismiss(id, body.revision)


@router.post("/disputes/{id}/reopen")
def reopen_dispute(expert: ExpertDependency, id: str, body: ResolutionRequest = _EMPTY_REQUEST) -> Dispute:
    """Withdraw a dispute's resolution."""
    return expert.disputes.reopen(id, body.revision)
