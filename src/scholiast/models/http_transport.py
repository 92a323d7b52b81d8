"""HTTP requests to a model server, with connection reuse, cancellation and deadlines."""

import json
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx2

from scholiast.core.cancellation import SocketTracker, call_cancellable, get_cancellation_token
from scholiast.models.endpoint import Endpoint
from scholiast.models.error_classification import (
    MALFORMED_RESPONSE_ERRORS,
    classify_error_response,
    create_incomplete_response_error,
    create_malformed_response_error,
    create_unreachable_error,
)
from scholiast.models.messages import JsonObject, ModelError
from scholiast.models.retries import CONNECT_TIMEOUT_SECONDS, get_read_timeout

_KEEPALIVE_SECONDS = 120  # long enough for the tool call between two requests
_METADATA_TIMEOUT_SECONDS = 30


class HttpTransport:
    """A thread-safe connection pool for `endpoint`."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        # One HTTP client for each concurrent request, so that the socket of a reused connection is known.
        self._idle_clients = deque([(_create_http_client(endpoint), SocketTracker())])
        self._is_closed = False

    @contextmanager
    def open_response(self, url: str, body: JsonObject | None, deadline: float | None) -> Iterator[httpx2.Response]:
        """POST `body` to `url`, or GET it if `body` is None, and yield the successful response before it is read.

        An error status raises `ModelError`. So does a network or parsing error, also inside the `with` block.
        """
        method = "GET"
        content = None
        if body is not None:
            method = "POST"
            content = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        timeout_seconds = get_read_timeout(deadline)
        timeout = httpx2.Timeout(timeout_seconds, connect=min(timeout_seconds, CONNECT_TIMEOUT_SECONDS))
        try:
            with (
                self._acquire_client() as (http_client, tracker),
                get_cancellation_token().interrupt_with(tracker.shutdown_socket),
                _shutdown_at_deadline(deadline, tracker),
                http_client.stream(
                    method, url, content=content, timeout=timeout, extensions={"trace": tracker.trace_event}
                ) as response,
            ):
                if not response.is_success:
                    body_text = response.read().decode(errors="replace")
                    raise classify_error_response(self._endpoint, response.status_code, body_text, response.headers)
                yield response
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.InvalidURL) as error:
            raise create_unreachable_error(self._endpoint, error) from error
        except httpx2.HTTPError as error:
            raise create_incomplete_response_error(self._endpoint, error) from error
        except MALFORMED_RESPONSE_ERRORS as error:
            raise create_malformed_response_error(self._endpoint) from error

    def fetch_metadata[T](self, url: str, body: JsonObject | None, parse: Callable[[Any], T]) -> T:
        """Return `parse` applied to the JSON response from `url`. The request is cancellable and has a timeout."""

        def fetch_and_parse() -> T:
            with self.open_response(url, body, time.monotonic() + _METADATA_TIMEOUT_SECONDS) as response:
                return parse(json.loads(response.read()))

        return call_cancellable(fetch_and_parse)

    def close(self) -> None:
        self._is_closed = True
        with suppress(IndexError):
            while True:
                http_client, _ = self._idle_clients.pop()
                http_client.close()

    @contextmanager
    def _acquire_client(self) -> Iterator[tuple[httpx2.Client, SocketTracker]]:
        try:
            client = self._idle_clients.pop()
        except IndexError:
            client = (_create_http_client(self._endpoint), SocketTracker())
        try:
            yield client
        finally:
            self._idle_clients.append(client)
            if self._is_closed:
                self.close()


def _create_http_client(endpoint: Endpoint) -> httpx2.Client:
    headers = {"Content-Type": "application/json", "User-Agent": "Scholiast"}
    if endpoint.api_key:
        headers["Authorization"] = f"Bearer {endpoint.api_key}"
    # None leaves the TLS context unbuilt until a connection needs one, and it then verifies as usual.
    verify: Any = True if endpoint.url.startswith("https:") else None
    limits = httpx2.Limits(keepalive_expiry=_KEEPALIVE_SECONDS)
    try:
        return httpx2.Client(headers=headers, verify=verify, limits=limits, trust_env=not endpoint.is_loopback)
    except (ImportError, OSError, ValueError) as error:
        raise ModelError(
            f"No connection to {endpoint.name} can be set up ({type(error).__name__}). "
            "Check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE; a SOCKS proxy needs the package socksio."
        ) from error


@contextmanager
def _shutdown_at_deadline(deadline: float | None, tracker: SocketTracker) -> Iterator[None]:
    """The read timeout restarts with every byte, so it cannot enforce `deadline`."""
    if deadline is None:
        yield
        return
    timer = threading.Timer(min(deadline - time.monotonic(), threading.TIMEOUT_MAX), tracker.shutdown_socket)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
