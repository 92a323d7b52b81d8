"""Running long operations in a thread, and streaming their events to the client as JSON Lines."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass

from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from scholiast.core.errors import ScholiastError
from scholiast.core.progress import Progress
from scholiast.core.serialization import to_json

_PROGRESS_INTERVAL_SECONDS = 0.1
_END_OF_STREAM = b""
_current_stream: ContextVar[EventStream | None] = ContextVar("current_stream", default=None)


@dataclass(frozen=True)
class Error:
    """The last event of an operation that failed."""

    error: str


def encode_event(event: object) -> bytes:
    """Return one line with the fields of `event`, and with its class name as `type`."""
    return to_json({"type": type(event).__name__, **vars(event)}) + b"\n"


class JsonLinesResponse(StreamingResponse):
    media_type = "application/jsonl"


class EventStream(JsonLinesResponse):
    def __init__(
        self,
        operation: Callable[[EventStream], object],
        status_code: int = 200,
        on_close: Callable[[], object] = lambda: None,
    ) -> None:
        """Start `operation` in a thread, as the current actor. Its result, unless it is None, is the last event.

        `on_close` is called when the response ends or the client disconnects. The operation continues after a
        disconnection, unless `on_close` cancels it.
        """
        self._on_close = on_close
        self._is_closed = threading.Event()
        self._loop = asyncio.get_running_loop()
        self._lines: asyncio.Queue[bytes] = asyncio.Queue()
        self._last_progress_time = 0.0
        self._delayed_progress: Progress | None = None
        super().__init__(self._iterate_lines(), status_code)
        threading.Thread(target=copy_context().run, args=(self._run_operation, operation), daemon=True).start()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._is_closed.set()
            self._on_close()

    def send_event(self, event: object) -> None:
        self._enqueue_line(encode_event(event))

    def send_progress(self, progress: Progress) -> None:
        """Send `progress`, or delay it if the previous one was sent too recently. A later event replaces it."""
        now = time.monotonic()
        if now > self._last_progress_time + _PROGRESS_INTERVAL_SECONDS:
            self._last_progress_time = now
            self.send_event(progress)
            return
        is_scheduled = self._delayed_progress is not None
        self._delayed_progress = progress
        if not is_scheduled:
            with suppress(RuntimeError):  # the server has stopped
                self._loop.call_soon_threadsafe(
                    self._loop.call_later, _PROGRESS_INTERVAL_SECONDS, self._send_delayed_progress
                )

    def _send_delayed_progress(self) -> None:
        progress, self._delayed_progress = self._delayed_progress, None
        if progress and not self._is_closed.is_set():
            self._lines.put_nowait(encode_event(progress))

    def _run_operation(self, operation: Callable[[EventStream], object]) -> None:
        _current_stream.set(self)
        try:
            result = operation(self)
            if result is not None:
                self.send_event(result)
        except Exception as error:  # the status code is already sent, so the stream must report the failure
            if not isinstance(error, ScholiastError | OSError):
                logging.getLogger(__name__).exception("The operation failed")
            self.send_event(Error(str(error)))
        finally:
            self._enqueue_line(_END_OF_STREAM)

    def _enqueue_line(self, line: bytes) -> None:
        self._delayed_progress = None
        if self._is_closed.is_set():
            return
        with suppress(RuntimeError):  # the server has stopped
            self._loop.call_soon_threadsafe(self._lines.put_nowait, line)

    async def _iterate_lines(self) -> AsyncIterator[bytes]:
        while (line := await self._lines.get()) != _END_OF_STREAM:
            yield line


def relay_progress(progress: Progress) -> None:
    """Send `progress` to the client whose operation reported it. This is the expert's `on_progress` callback."""
    if stream := _current_stream.get():
        stream.send_progress(progress)
