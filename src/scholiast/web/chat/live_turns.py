"""The event logs of running turns, which let a client rejoin a turn after it has disconnected."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request

from scholiast.core.errors import NotFoundError
from scholiast.sessions import ConsentAsked, Opened

_RETENTION_SECONDS = 60  # a turn can end before the client that started it has begun to follow it


@dataclass(frozen=True)
class ConsentAnswered:
    """A client has answered the `ConsentAsked` event with `id`."""

    id: str


@dataclass(frozen=True)
class SteeringQueued:
    """A client has sent `text` during the turn. `Steered` or `SteeringReturned` follows."""

    text: str


class LiveTurn:
    """The events of one turn so far. Any thread may append to it."""

    def __init__(self, id: str, conversation_id: str, message: str, attachment_names: Sequence[str]) -> None:
        self.id = id
        self.conversation_id = conversation_id  # "" until a new conversation is opened
        self.message = message
        self.attachment_names = attachment_names
        self.earlier_turn_count: int | None = None  # the number of turns stored before this one, once it is opened
        self.open_consent_ids: set[str] = set()
        self.end_time: float | None = None
        self._events: list[object] = []
        self._lock = threading.Lock()
        self._listeners: list[Callable[[], object]] = []

    def append_event(self, event: object) -> None:
        match event:
            case Opened(conversation=conversation_id):
                self.conversation_id = conversation_id
            case ConsentAsked(id=request_id):
                self.open_consent_ids.add(request_id)
            case ConsentAnswered(id=request_id):
                self.open_consent_ids.discard(request_id)
        with self._lock:
            self._events.append(event)
            self._notify_listeners()

    def mark_finished(self) -> None:
        with self._lock:
            self.end_time = time.monotonic()
            self._notify_listeners()

    async def iterate_event_batches(self) -> AsyncIterator[list[object]]:
        """Yield the events so far, and then each batch of new events, until the turn has ended."""
        loop = asyncio.get_running_loop()
        has_changed = asyncio.Event()

        def notify_loop() -> None:
            with suppress(RuntimeError):  # the server has stopped
                loop.call_soon_threadsafe(has_changed.set)

        with self._lock:
            self._listeners.append(notify_loop)
        try:
            index = 0
            while True:
                has_changed.clear()
                with self._lock:
                    batch = self._events[index:]
                    is_finished = self.end_time is not None
                index += len(batch)
                yield batch
                if is_finished:
                    return
                await has_changed.wait()
        finally:
            with self._lock:
                self._listeners.remove(notify_loop)

    def _notify_listeners(self) -> None:
        for listener in self._listeners:
            listener()


class LiveTurnRegistry:
    """The turns that this server is running, and those that ended in the last `_RETENTION_SECONDS`."""

    def __init__(self) -> None:
        self._turns: dict[str, LiveTurn] = {}
        self._lock = threading.Lock()

    def add_turn(self, turn: LiveTurn) -> None:
        with self._lock:
            self._turns[turn.id] = turn

    def get_turn(self, turn_id: str) -> LiveTurn:
        for turn in self._list_retained_turns():
            if turn.id == turn_id:
                return turn
        raise NotFoundError(f"No turn with the id {turn_id} is running.")

    def list_running_turns(self) -> list[LiveTurn]:
        return [turn for turn in self._list_retained_turns() if turn.end_time is None]

    def map_opened_turns(self) -> dict[str, LiveTurn]:
        """Return the running turns by conversation id, except those that still wait for their conversation."""
        return {turn.conversation_id: turn for turn in self.list_running_turns() if turn.earlier_turn_count is not None}

    def discard_finished_turns(self) -> None:
        """Call this after a purge, because the events can contain the purged text."""
        with self._lock:
            self._turns = {turn_id: turn for turn_id, turn in self._turns.items() if turn.end_time is None}

    def _list_retained_turns(self) -> list[LiveTurn]:
        min_end_time = time.monotonic() - _RETENTION_SECONDS
        with self._lock:
            self._turns = {
                turn_id: turn
                for turn_id, turn in self._turns.items()
                if turn.end_time is None or turn.end_time > min_end_time
            }
            return list(self._turns.values())


async def _get_live_turns(request: Request) -> Any:
    state = request.app.state
    if not hasattr(state, "live_turns"):
        state.live_turns = LiveTurnRegistry()
    return state.live_turns


LiveTurnsDependency = Annotated[LiveTurnRegistry, Depends(_get_live_turns)]
