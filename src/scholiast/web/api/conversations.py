"""Routes for conversations, jobs and usage."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from scholiast.admin.purge.service import PurgeReport
from scholiast.conversations.repository import ConversationDetails, ConversationGroup, ConversationSummary
from scholiast.conversations.search import MessageHit
from scholiast.models.budget import UsageSummary
from scholiast.web.chat.live_turns import LiveTurnsDependency
from scholiast.web.routing import (
    ExpertDependency,
    JsonRoute,
    Limit,
    Offset,
    RequestBody,
    SessionsDependency,
    requires_role,
)

router = APIRouter(route_class=JsonRoute, tags=["Work"])


class RenameRequest(RequestBody):
    title: str


class PurgeRequest(RequestBody):
    dry_run: bool = Field(description="Whether to only report what would be erased.")


class VerdictRequest(RequestBody):
    good: bool


@router.get("/conversations")
def list_conversations(
    expert: ExpertDependency, limit: Limit = 20, offset: Offset = 0, group: ConversationGroup = "all", search: str = ""
) -> list[ConversationSummary]:
    """List conversations, latest first. Each word of `search` must occur in the title or a message."""
    return expert.conversations.list(limit, offset, group, search)


@router.get("/conversations/{id:path}")
def show_conversation(expert: ExpertDependency, id: str) -> ConversationDetails:
    """Get a conversation's messages, taint and cost."""
    return expert.conversations.show(id)


@router.post("/conversations/{id}/verdict", name="judge")
def record_verdict(sessions: SessionsDependency, id: str, body: VerdictRequest) -> None:
    """Record a manual verdict on the last turn. Only a run that passed can produce a verified proposal."""
    sessions.record_verdict(id, body.good)


@router.post("/conversations/{id:path}/rename")
def rename_conversation(expert: ExpertDependency, id: str, body: RenameRequest) -> ConversationSummary:
    """Set a conversation's title."""
    return expert.conversations.rename(id, expert.services.redactor(body.title))


@router.post("/conversations/{id:path}/purge")
@requires_role("owner")
def purge_conversation(
    expert: ExpertDependency, sessions: SessionsDependency, live_turns: LiveTurnsDependency, id: str, body: PurgeRequest
) -> PurgeReport:
    """Erase a conversation and its quotes permanently. This cannot be undone."""
    conversation_id = expert.conversations.get_summary(id).id
    if body.dry_run:
        return expert.purge("conversation", conversation_id, dry_run=True)
    with sessions.evict_conversation(conversation_id):
        report = expert.purge("conversation", conversation_id)
    live_turns.discard_finished_turns()
    return report


@router.get("/recall", name="recall")
def search_messages(expert: ExpertDependency, query: str, limit: Limit = 10) -> list[MessageHit]:
    """Search past messages by words, meaning and date."""
    return expert.recall(query, limit)


@router.get("/usage")
def list_usage(expert: ExpertDependency, days: Annotated[int, Query(ge=1, le=3660)] = 30) -> list[UsageSummary]:
    """List tokens and cost by day, purpose and model."""
    return expert.usage(days)
