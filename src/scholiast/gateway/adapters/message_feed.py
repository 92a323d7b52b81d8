"""Ordered message intake for a service that does not replay the events that a disconnected client missed."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from scholiast.core.errors import ScholiastError
from scholiast.gateway.adapter import Receiver, TransientError

_logger = logging.getLogger(__name__)

_CURSOR_NAME = "complete_until"
# The cursor trails the newest message, because events can be out of order and clocks differ. The core drops the
# duplicates that result.
_OVERLAP_SECONDS = 300
_MIN_CURSOR_STEP_SECONDS = 60


class MessageFeed[MessageT]:
    """Handles live messages in order, and after each connection first those that the service's history has.

    `handle_message` passes a message to the core, and returns the POSIX time at which it was sent.
    `fetch_history` yields the messages sent after a POSIX time, in order within each chat.
    """

    def __init__(
        self,
        receiver: Receiver,
        handle_message: Callable[[MessageT], Awaitable[float]],
        fetch_history: Callable[[float], AsyncIterator[MessageT]],
    ) -> None:
        self._receiver = receiver
        self._handle_message = handle_message
        self._fetch_history = fetch_history
        self._queue: asyncio.Queue[MessageT | None] = asyncio.Queue()
        self._complete_until = float(receiver.get_cursor(_CURSOR_NAME) or 0)
        self._advance_cursor(self._complete_until or time.time())  # messages from before the first start are ignored

    def add_message(self, message: MessageT) -> None:
        self._queue.put_nowait(message)

    def request_history(self) -> None:
        """Call this on each new connection, before `add_message` for any of its messages."""
        self._queue.put_nowait(None)

    async def process_messages(self, connection: Awaitable[None]) -> NoReturn:
        """Run `connection`, which adds the messages, until it ends or a callback raises.

        The cursor then precedes every message that was not handled.
        """
        tasks = [asyncio.ensure_future(connection), asyncio.create_task(self._process_queue())]
        try:
            done_tasks, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done_tasks.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        raise TransientError("The connection was closed.")

    async def _process_queue(self) -> None:
        while True:
            message = await self._queue.get()
            if message is None:
                newest_time = time.time()
                async for missed_message in self._fetch_history(self._complete_until):
                    await self._handle_message(missed_message)
            else:
                newest_time = await self._handle_message(message)
            self._advance_cursor(newest_time - _OVERLAP_SECONDS)

    def _advance_cursor(self, complete_until: float) -> None:
        if complete_until >= self._complete_until + _MIN_CURSOR_STEP_SECONDS:
            self._receiver.set_cursor(_CURSOR_NAME, repr(complete_until))
            self._complete_until = complete_until


@contextmanager
def log_history_refusal() -> Iterator[None]:
    """Log and suppress a permanent error, so that one unreadable chat does not stop the gateway."""
    try:
        yield
    except TransientError:
        raise
    except ScholiastError as error:
        _logger.warning("%s Messages sent there while the gateway is disconnected get no answer.", error)
