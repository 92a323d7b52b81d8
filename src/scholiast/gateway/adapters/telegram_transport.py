"""A network backend for python-telegram-bot that reports the moment at which a request is written.

The default backend, httpx, yields to the event loop between its last hook and the write. aiohttp does not.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import aiohttp
from telegram.error import NetworkError
from telegram.request import BaseRequest, RequestData

_CONNECT_TIMEOUT_SECONDS = 30
_READ_TIMEOUT_SECONDS = 30
_TOTAL_TIMEOUT_SECONDS = 600

# Called before each chunk of a request's body is written.
write_callback: ContextVar[Callable[[], None] | None] = ContextVar("write_callback", default=None)


class ResponseLostError(NetworkError):
    """The request was written, at least in part, and no response arrived."""


class AiohttpRequest(BaseRequest):
    def __init__(self, uses_proxy: bool) -> None:
        """With `uses_proxy`, a proxy in the environment applies."""
        self._uses_proxy = uses_proxy
        self._session: aiohttp.ClientSession | None = None

    @property
    def read_timeout(self) -> float:
        return _READ_TIMEOUT_SECONDS

    async def initialize(self) -> None:
        """The session is created by the first request."""

    async def shutdown(self) -> None:
        if self._session:
            await self._session.close()

    async def do_request(
        self,
        url: str,
        method: str,
        request_data: RequestData | None = None,
        read_timeout: Any = None,
        write_timeout: Any = None,
        connect_timeout: Any = None,
        pool_timeout: Any = None,
    ) -> tuple[int, bytes]:
        """Of the timeouts, only `read_timeout` applies: the library extends it for long polling."""
        timeout = aiohttp.ClientTimeout(
            total=_TOTAL_TIMEOUT_SECONDS,
            sock_connect=_CONNECT_TIMEOUT_SECONDS,
            sock_read=read_timeout if isinstance(read_timeout, int | float) else _READ_TIMEOUT_SECONDS,
        )
        callback = write_callback.get()
        is_written = False

        def record_write() -> None:
            nonlocal is_written
            is_written = True
            if callback:
                callback()

        body = _create_form(request_data) if request_data else None
        try:
            async with self._ensure_session().request(
                method, url, data=body, timeout=timeout, allow_redirects=False, trace_request_ctx=record_write
            ) as response:
                return response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            error_class = ResponseLostError if is_written else NetworkError
            raise error_class(str(error) or type(error).__name__) from None

    def _ensure_session(self) -> aiohttp.ClientSession:
        if not self._session:
            trace_config = aiohttp.TraceConfig()
            trace_config.on_request_chunk_sent.append(_report_write)
            self._session = aiohttp.ClientSession(trace_configs=[trace_config], trust_env=self._uses_proxy)
        return self._session


async def _report_write(session: aiohttp.ClientSession, context: Any, parameters: Any) -> None:
    """Despite the name of its signal, aiohttp calls this before it writes the chunk."""
    context.trace_request_ctx()


def _create_form(request_data: RequestData) -> aiohttp.FormData:
    form = aiohttp.FormData(request_data.json_parameters, quote_fields=False)
    for field_name, (file_name, content, media_type) in request_data.multipart_data.items():
        form.add_field(field_name, content, filename=file_name, content_type=media_type)
    return form
