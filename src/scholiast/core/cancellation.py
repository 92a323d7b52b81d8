"""Cancelling a turn from another thread while it is blocked on a command or a model call."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from queue import Empty, SimpleQueue
from typing import Any

_POLL_SECONDS = 0.05

# These end a turn early: Stop or Ctrl-C, SIGTERM or SIGHUP, and a caller that closes the generator of the turn.
INTERRUPTIONS = (KeyboardInterrupt, SystemExit, GeneratorExit)


class Cancelled(KeyboardInterrupt):
    """Raised in the cancelled thread. It is a KeyboardInterrupt, so it takes the same cleanup path as Ctrl-C."""


class CancellationToken:
    """A thread-safe cancellation flag, with callbacks that interrupt blocking calls."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._event = threading.Event()
        self._callbacks: list[Callable[[], object]] = []

    @property
    def is_cancelled(self) -> bool:
        return self._event.is_set()

    def cancel(self) -> None:
        """Set the flag, and run the registered callbacks in the calling thread."""
        with self._lock:
            self._event.set()
            for callback in self._callbacks:
                callback()

    def raise_if_cancelled(self) -> None:
        if self.is_cancelled:
            raise Cancelled

    def sleep(self, seconds: float) -> None:
        """Wait for `seconds`, or raise `Cancelled` as soon as the token is cancelled."""
        if self._event.wait(seconds):
            raise Cancelled

    @contextmanager
    def interrupt_with(self, callback: Callable[[], object]) -> Iterator[None]:
        """Run a block that `callback` can unblock, for example by killing a process or shutting down a socket.

        After cancellation the block raises `Cancelled`, in place of any error that the callback caused.
        """
        with self._lock:
            self.raise_if_cancelled()
            self._callbacks.append(callback)
        try:
            yield
        except SystemExit, GeneratorExit:
            raise
        except BaseException:  # asyncio's CancelledError is not an Exception
            self.raise_if_cancelled()
            raise
        finally:
            with self._lock:
                self._callbacks.remove(callback)
        self.raise_if_cancelled()


current_token: ContextVar[CancellationToken] = ContextVar("current_token")


def get_cancellation_token() -> CancellationToken:
    """Return the token of the current turn. Outside a cancellable turn, the token is never cancelled."""
    return current_token.get(None) or CancellationToken()


def wait_for_item[T](queue: SimpleQueue[T]) -> T:
    """Return the next item of `queue`, or raise `Cancelled`.

    It polls because, on Windows, Ctrl-C cannot interrupt a wait that has no timeout.
    """
    token = get_cancellation_token()
    while True:
        token.raise_if_cancelled()
        with suppress(Empty):
            return queue.get(timeout=_POLL_SECONDS)


def iterate_cancellable[T](source: Iterator[T]) -> Iterator[T]:
    """Consume `source` in a worker thread, so that Stop and Ctrl-C work during any blocking call, such as DNS lookup.

    The worker has its own token, which is cancelled when the caller stops iterating. The caller does not wait for the
    worker to exit, so `source` must not modify the workspace or the conversation.
    """
    get_cancellation_token().raise_if_cancelled()
    worker_token = CancellationToken()
    results: SimpleQueue[tuple[T] | BaseException | None] = SimpleQueue()  # an item, an error, or the end

    def consume_source() -> None:
        current_token.set(worker_token)
        try:
            for item in source:
                results.put((item,))
        except BaseException as error:  # noqa: BLE001 (the caller raises it)
            results.put(error)
        else:
            results.put(None)

    try:
        threading.Thread(target=copy_context().run, args=(consume_source,), daemon=True).start()
        while (result := wait_for_item(results)) is not None:
            if isinstance(result, BaseException):
                raise result
            yield result[0]
    finally:
        worker_token.cancel()


def call_cancellable[**P, T](function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
    """Call `function` in a worker thread, under the same conditions as `iterate_cancellable`."""

    def generate_result() -> Iterator[T]:
        yield function(*arguments, **keywords)

    [result] = iterate_cancellable(generate_result())
    return result


class SocketTracker:
    """Holds the socket of an HTTP client with one connection, so that another thread can abort its request.

    Pass `trace_event` as the request's `trace` extension: httpx has no other access to the socket before the response
    headers arrive.
    """

    def __init__(self) -> None:
        self._socket: socket.socket | None = None

    def trace_event(self, name: str, details: Mapping[str, Any]) -> None:
        if name.endswith((".connect_tcp.complete", ".start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")
        elif name.endswith(".send_request_headers.started"):
            get_cancellation_token().raise_if_cancelled()  # it may have been cancelled before there was a socket

    def shutdown_socket(self) -> None:
        if self._socket:
            with suppress(OSError):
                # Not SSLSocket.shutdown, which discards the TLS state that the reading thread is using.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)
