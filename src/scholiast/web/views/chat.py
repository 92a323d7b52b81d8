"""The Chat page, and the updates that its script requests."""

import asyncio
import base64
import hashlib
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from scholiast.agent.context_window import get_images
from scholiast.conversations.repository import ConversationGroup
from scholiast.conversations.turns import StoredTurn
from scholiast.core.errors import NotFoundError
from scholiast.core.identity import get_current_actor
from scholiast.expert import Expert
from scholiast.learning.undo import UndoneTurn
from scholiast.web.chat.blocks import Block, create_stored_blocks
from scholiast.web.chat.commands import CHAT_COMMANDS
from scholiast.web.chat.live_transcript import LiveTranscript
from scholiast.web.chat.live_turns import LiveTurnRegistry, LiveTurnsDependency
from scholiast.web.rendering import render_fragment, render_page
from scholiast.web.routing import ExpertDependency, Offset, SessionsDependency, check_role
from scholiast.web.streams import JsonLinesResponse, encode_event

_HISTORY_PAGE_SIZE = 20
_TURN_PAGE_SIZE = 25
_MIN_UPDATE_INTERVAL_SECONDS = 0.06
_IDLE_TIME_FACTOR = 9  # a follower waits this multiple of its rendering time, so a long reply cannot occupy a core

router = APIRouter()


@dataclass(frozen=True)
class TurnView:
    turn: StoredTurn
    blocks: list[Block]
    request: UndoneTurn  # what a retry sends


@dataclass(frozen=True)
class TurnUpdate:
    blocks: dict[int, str]  # the HTML of each changed block by index, or "" if it was removed
    activity: str
    conversation: str
    taint: str


@dataclass(frozen=True)
class TurnEnd:
    status: str  # that of the `Result`, or "failed" after an `Error`
    is_stored: bool  # whether the message was stored
    returned_messages: tuple[str, ...]


@router.get("/chat")
def show_chat_page(
    request: Request,
    expert: ExpertDependency,
    sessions: SessionsDependency,
    live_turns: LiveTurnsDependency,
    id: str = "",
    turn: str = "",
    search: str = "",
    group: ConversationGroup = "chats",
    offset: Offset = 0,
    shown: Annotated[int, Query(ge=1)] = _TURN_PAGE_SIZE,
) -> Response:
    """`turn` identifies a new conversation until its id is known. `shown` is the number of turns to show."""
    can_chat = get_current_actor().has_role("approver")
    started_turn = None
    with suppress(NotFoundError):
        started_turn = live_turns.get_turn(turn) if can_chat else None
    if started_turn and started_turn.earlier_turn_count is not None:
        id = started_turn.conversation_id
    version = _compute_version(expert, live_turns, id)  # first, so that the page detects any change after it
    running_turns = live_turns.map_opened_turns()
    try:
        conversation = expert.conversations.show(id) if id else None
    except NotFoundError:
        if id not in running_turns and not started_turn:
            raise
        conversation = None  # its first message is not stored
    conversation_id = conversation.id if conversation else ""
    running_turn = running_turns.get(conversation_id or id)
    followed_turn = running_turn if can_chat else None
    if started_turn and started_turn.end_time is None and not conversation:
        followed_turn = started_turn

    turns = expert.conversations.list_turns(conversation_id) if conversation else ()
    if followed_turn:
        turns = turns[: followed_turn.earlier_turn_count]
    turn_views = [
        _create_turn_view(stored_turn, is_running=bool(running_turn) and stored_turn is turns[-1] and not can_chat)
        for stored_turn in turns[-shown:]
    ]
    summaries = expert.conversations.list(_HISTORY_PAGE_SIZE + 1, offset, group, search)
    return render_page(
        request,
        "chat",
        conversation=conversation,
        conversation_model=sessions.get_model_name(conversation_id),
        checks=sessions.get_checks(conversation_id),
        turn_views=turn_views,
        earlier_turn_count=max(len(turns) - shown, 0),
        next_shown_count=shown + _TURN_PAGE_SIZE,
        followed_turn=followed_turn,
        running_turns=running_turns,
        proposals=expert.review.list_conversation_proposals(conversation_id) if conversation else (),
        version=version,
        commands=CHAT_COMMANDS,
        summaries=summaries[:_HISTORY_PAGE_SIZE],
        has_older_conversations=len(summaries) > _HISTORY_PAGE_SIZE,
        history_page_size=_HISTORY_PAGE_SIZE,
        history_filters={"search": search, "group": "" if group == "chats" else group},
        offset=offset,
    )


@router.get("/chat/version")
def get_page_version(expert: ExpertDependency, live_turns: LiveTurnsDependency, id: str = "") -> Response:
    return Response(_compute_version(expert, live_turns, id), media_type="text/plain")


@router.get("/chat/image")
def get_message_image(
    expert: ExpertDependency, id: str, message: Annotated[int, Query(ge=0, le=2**53)], index: Offset = 0
) -> Response:
    images = get_images(expert.conversations.get_message(id, message))
    if index >= len(images):
        raise NotFoundError(f"The message {message} has no image at index {index}.")
    return Response(base64.b64decode(images[index].data), media_type=images[index].media_type)


@router.get("/chat/turn")
def stream_turn_updates(expert: ExpertDependency, live_turns: LiveTurnsDependency, id: str) -> Response:
    """Stream a `TurnUpdate` for the turn `id` so far, another whenever it changes, and last a `TurnEnd`."""
    check_role("approver")  # events are not redacted
    turn = live_turns.get_turn(id)
    transcript = LiveTranscript(turn, expert.services.redactor)

    def create_update(events: list[object]) -> bytes:
        for event in events:
            transcript.apply_event(event)
        blocks = {
            index: render_fragment("chat_block", block=block) if block else ""
            for index, block in transcript.pop_changed_blocks().items()
        }
        update = TurnUpdate(blocks, transcript.get_activity(), transcript.conversation_id, transcript.taint_origin)
        return encode_event(update)

    def create_end() -> bytes:
        is_stored = False
        if turn.earlier_turn_count is not None:
            with suppress(NotFoundError):
                is_stored = len(expert.conversations.list_turns(turn.conversation_id)) > turn.earlier_turn_count
        status = transcript.result.status if transcript.result else "failed"
        return encode_event(TurnEnd(status, is_stored, transcript.returned_messages))

    async def iterate_lines() -> AsyncIterator[bytes]:
        async for events in turn.iterate_event_batches():
            start_time = time.monotonic()
            line = await run_in_threadpool(create_update, events)
            idle_seconds = max(_MIN_UPDATE_INTERVAL_SECONDS, _IDLE_TIME_FACTOR * (time.monotonic() - start_time))
            yield line
            if turn.end_time is None:
                await asyncio.sleep(min(idle_seconds, 1))
        yield await run_in_threadpool(create_end)

    return JsonLinesResponse(iterate_lines())


def _create_turn_view(turn: StoredTurn, is_running: bool) -> TurnView:
    user_messages = [message for message in turn.messages if message.role == "user"]
    return TurnView(turn, create_stored_blocks(turn, is_running), UndoneTurn.from_messages(user_messages, None))


def _compute_version(expert: Expert, live_turns: LiveTurnRegistry, conversation_id: str) -> str:
    """Return a digest that changes when another tab, another process or reflection changes what the page shows."""
    state: list[object] = [expert.count_proposals()]
    state += [(turn.id, bool(turn.open_consent_ids)) for turn in live_turns.map_opened_turns().values()]
    if conversation_id:
        with suppress(NotFoundError):
            summary = expert.conversations.get_summary(conversation_id)
            state += [summary, expert.count_proposals(summary.id)]
    return hashlib.sha256(ascii(state).encode()).hexdigest()[:16]
