"""Routes for running, following, steering and undoing turns."""

import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool
from pydantic import Base64Bytes, Field

from scholiast.agent.checkpoints.restore import RestoreResult
from scholiast.core.errors import MisuseError, NotFoundError
from scholiast.expert import Expert
from scholiast.models.images import encode_image
from scholiast.models.messages import ImagePart, Notice
from scholiast.sessions import Opened, SessionManager
from scholiast.web.chat.attachments import read_attached_file
from scholiast.web.chat.blocks import describe_reverted_files
from scholiast.web.chat.commands import CommandContext, CommandResult, run_chat_command
from scholiast.web.chat.live_turns import ConsentAnswered, LiveTurn, LiveTurnsDependency, SteeringQueued
from scholiast.web.routing import ExpertDependency, JsonRoute, RequestBody, SessionsDependency, requires_role
from scholiast.web.streams import Error, EventStream, JsonLinesResponse, encode_event

router = APIRouter(route_class=JsonRoute, tags=["Work"])

_RowId = Annotated[int, Field(ge=0, le=2**53)]


class ImageAttachment(RequestBody):
    name: str = Field("image", max_length=255)
    data: Base64Bytes = Field(strict=False, description="The content of the image file, in base64.")


class FileAttachment(RequestBody):
    name: str = Field(max_length=255)
    data: Base64Bytes = Field(strict=False, description="The content of the document, in base64.")


class UndoRequest(RequestBody):
    run: _RowId | None = Field(None, description="The run of the first turn to undo. The default is the last turn.")
    message_count: _RowId | None = Field(None, description="`messages` as it was shown. A stale value is refused.")


class RetryRequest(UndoRequest):
    suffix: str = Field("", description="Text to add to the message.")


class TurnRequest(RequestBody):
    message: str
    images: list[ImageAttachment] = Field([], max_length=20)
    files: list[FileAttachment] = Field([], max_length=20, description="Documents, whose text is untrusted.")
    conversation: str = Field("", description="The id of the conversation to continue. The default is a new one.")
    turn: str = Field("", pattern=r"^[A-Za-z0-9_-]{0,64}$", description="An id to stop it by. The default is random.")
    detach: bool = Field(False, description="Whether the turn continues after the client disconnects.")
    retry: RetryRequest | None = Field(
        None, description="The turns to undo first. The first one's attachments are sent, and its message if none is."
    )


class SteeringRequest(RequestBody):
    message: str


class ConsentDecisionRequest(RequestBody):
    allow: bool
    scope: Literal["once", "conversation"] = Field(
        "once", description="`conversation` also allows the event's `conversation_scope`. A refusal applies once."
    )


class CommandRequest(RequestBody):
    name: str = Field(description="The name of the command, without its slash.")
    argument: str = ""
    conversation: str = ""


@dataclass(frozen=True)
class RunningTurn:
    turn: str
    conversation: str  # "" until a new conversation is opened
    consents: list[str]  # the ids of the open consent requests


@dataclass(frozen=True)
class UndoResult:
    prompt: str
    files: RestoreResult | None  # None if the turn has no checkpoint


@dataclass(frozen=True)
class _TurnInput:
    message: str
    images: tuple[ImagePart, ...]
    piped: str


@router.post("/turns", name="take_turn", response_class=EventStream)
async def start_turn(
    expert: ExpertDependency, sessions: SessionsDependency, live_turns: LiveTurnsDependency, body: TurnRequest
) -> EventStream:
    """Send a message. The lines are the turn's events, up to a `Result` or an `Error`."""
    if body.retry and not body.conversation:
        raise MisuseError("`retry` needs a `conversation`.")
    turn_input = await run_in_threadpool(_read_turn_input, body)
    turn_id = body.turn or secrets.token_hex(8)
    token = sessions.register_turn(turn_id)
    attachment_names = [image.name for image in body.images] + [file.name for file in body.files]
    live_turn = LiveTurn(turn_id, body.conversation, body.message, attachment_names)
    notices: list[str] = []
    if body.retry:
        try:
            turn_input, notices = await run_in_threadpool(_undo_for_retry, sessions, body, body.retry, turn_input)
        except BaseException:
            sessions.unregister_turn(turn_id)
            raise
        live_turn.message = turn_input.message
    live_turns.add_turn(live_turn)

    def run_turn(stream: EventStream) -> None:
        def send_event(event: object) -> None:
            if isinstance(event, Opened):
                live_turn.earlier_turn_count = _count_stored_turns(expert, event.conversation)
            live_turn.append_event(event)
            stream.send_event(event)

        try:
            for notice in notices:
                send_event(Notice(notice))
            message = turn_input.message
            sessions.run_turn(turn_id, body.conversation, message, send_event, turn_input.images, turn_input.piped)
        except Exception as error:
            live_turn.append_event(Error(str(error)))
            raise
        finally:
            live_turn.mark_finished()

    return EventStream(run_turn) if body.detach else EventStream(run_turn, on_close=token.cancel)


@router.get("/turns")
@requires_role("approver")
def list_running_turns(live_turns: LiveTurnsDependency) -> list[RunningTurn]:
    """List the turns that this server is running."""
    return [
        RunningTurn(turn.id, turn.conversation_id, sorted(turn.open_consent_ids))
        for turn in live_turns.list_running_turns()
    ]


@router.get("/turns/{id}/events", response_class=JsonLinesResponse)
@requires_role("approver")
async def follow_turn(live_turns: LiveTurnsDependency, id: str) -> JsonLinesResponse:
    """Stream a running turn's events from its first one. Disconnecting does not stop the turn."""
    turn = live_turns.get_turn(id)

    async def iterate_lines() -> AsyncIterator[bytes]:
        async for events in turn.iterate_event_batches():
            yield b"".join(map(encode_event, events))

    return JsonLinesResponse(iterate_lines())


@router.post("/turns/{id}/stop")
def stop_turn(sessions: SessionsDependency, id: str) -> None:
    """Stop the turn's command or model call. Its stream ends with a `Result` once it has stopped."""
    sessions.stop_turn(id)


@router.post("/turns/{id}/steer")
def steer_turn(sessions: SessionsDependency, live_turns: LiveTurnsDependency, id: str, body: SteeringRequest) -> None:
    """Add a message to the turn's next model request. If there is none, `SteeringReturned` gives it back."""
    if not body.message.strip():
        raise MisuseError("The message is empty.")
    live_turns.get_turn(id).append_event(SteeringQueued(body.message))  # first, so that it precedes `Steered`
    sessions.steer_turn(id, body.message)


@router.post("/consents/{id}", name="consent")
def answer_consent_request(
    sessions: SessionsDependency, live_turns: LiveTurnsDependency, id: str, body: ConsentDecisionRequest
) -> None:
    """Answer a `ConsentAsked` event. Its turn waits for this."""
    sessions.answer_consent_request(id, body.scope if body.allow else "no")
    for turn in live_turns.list_running_turns():
        if id in turn.open_consent_ids:
            turn.append_event(ConsentAnswered(id))


@router.post("/conversations/{id}/undo")
def undo_turns(sessions: SessionsDependency, id: str, body: UndoRequest) -> list[UndoResult]:
    """Undo turns and their changes to files. The result lists them, latest first."""
    return [UndoResult(turn.prompt, turn.files) for turn in sessions.undo_turns(id, body.run, body.message_count)]


@router.post("/chat-commands")
def run_command(expert: ExpertDependency, sessions: SessionsDependency, body: CommandRequest) -> CommandResult:
    """Run a slash command of the chat. `help` lists them."""
    conversation_id = expert.conversations.get_summary(body.conversation).id if body.conversation else ""
    return run_chat_command(CommandContext(expert, sessions, conversation_id), body.name, body.argument)


def _read_turn_input(body: TurnRequest) -> _TurnInput:
    images = tuple(encode_image(image.data, image.name) for image in body.images)
    piped = "\n\n".join(read_attached_file(file.name, file.data) for file in body.files)
    return _TurnInput(body.message, images, piped)


def _undo_for_retry(
    sessions: SessionManager, body: TurnRequest, retry: RetryRequest, turn_input: _TurnInput
) -> tuple[_TurnInput, list[str]]:
    """Return `turn_input` merged with the request of the first undone turn, and the notices about reverted files."""
    undone_turns = sessions.undo_turns(body.conversation, retry.run, retry.message_count)
    original = undone_turns[-1]
    message = turn_input.message if turn_input.message.strip() else original.prompt
    merged_input = replace(
        turn_input,
        message="\n\n".join(filter(None, [message, retry.suffix])),
        images=(*original.images, *turn_input.images),
        piped="\n\n".join(filter(None, [original.piped, turn_input.piped])),
    )
    return merged_input, [notice for turn in undone_turns for notice in describe_reverted_files(turn.files)]


def _count_stored_turns(expert: Expert, conversation_id: str) -> int:
    try:
        return len(expert.conversations.list_turns(conversation_id))
    except NotFoundError:  # a new conversation is stored with its first message
        return 0
