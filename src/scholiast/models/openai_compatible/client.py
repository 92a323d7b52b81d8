"""The HTTP client for a chat-completions server."""

import json
from collections.abc import Collection, Iterator
from urllib.parse import urlsplit

import httpx2

from scholiast.core.cancellation import iterate_cancellable
from scholiast.models.endpoint import Endpoint
from scholiast.models.error_classification import RequestRejectedError
from scholiast.models.http_transport import HttpTransport
from scholiast.models.messages import JsonObject, ModelEvent, Request
from scholiast.models.openai_compatible.provider_fields import build_provider_fields
from scholiast.models.openai_compatible.request_body import OPTIONAL_FIELDS, build_request_body
from scholiast.models.openai_compatible.stream_parser import StreamParser
from scholiast.models.prices import Pricing

_MAX_EVENT_BYTES = 32 << 20  # some servers send a whole tool call, with the file that it writes, as one event


class OpenAICompatibleClient:
    def __init__(self, endpoint: Endpoint, pricing: Pricing, sampling_parameters: JsonObject | None = None) -> None:
        self._endpoint = endpoint
        self._pricing = pricing
        self._sampling_parameters = sampling_parameters or {}
        self._rejected_fields: set[str] = set()
        base_url = urlsplit(endpoint.url)
        path = base_url.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self._url = base_url._replace(path=path).geturl()
        self._transport = HttpTransport(endpoint)

    def send_request(self, request: Request) -> Iterator[ModelEvent]:
        """Send `request`. If the server rejects an optional field, resend without it, so no server needs a probe."""
        provider_fields = build_provider_fields(request, self._endpoint)
        while True:
            rejected_fields = self._rejected_fields.copy()  # another thread may add to it
            body = {name: value for name, value in provider_fields.items() if name not in rejected_fields}
            body |= {**self._sampling_parameters, **build_request_body(request, self._endpoint, rejected_fields)}
            try:
                yield from iterate_cancellable(self._stream_response(request, body))
                return
            except RequestRejectedError as error:
                optional_fields = (*OPTIONAL_FIELDS, *provider_fields)
                sent_fields = [name for name in optional_fields if name in body and name not in rejected_fields]
                if not (rejected_field := _find_rejected_field(error.body_text, sent_fields)):
                    raise
                self._rejected_fields.add(rejected_field)

    def close(self) -> None:
        self._transport.close()

    def _stream_response(self, request: Request, body: JsonObject) -> Iterator[ModelEvent]:
        parser = StreamParser(self._endpoint)
        with self._transport.open_response(self._url, body, request.deadline) as response:
            is_streamed = "text/event-stream" in response.headers.get("Content-Type", "").lower()
            chunks = _iterate_events(response) if is_streamed else [_read_unstreamed_response(response)]
            for chunk in chunks:
                yield from parser.feed(chunk)
            yield from parser.flush(is_streamed=is_streamed)
            reply = parser.build_reply(request, self._pricing)
        yield reply


def _find_rejected_field(error_text: str, sent_fields: Collection[str]) -> str | None:
    for field in sent_fields:
        # An error that names only max_tokens is about its value, not about the field.
        expected_text = "max_completion_tokens" if field == "max_tokens" else field
        if expected_text in error_text.lower():
            return field
    return None


def _iterate_events(response: httpx2.Response) -> Iterator[JsonObject]:
    """Reads past `[DONE]`, because a connection can be reused only after its response is fully read."""
    for event in httpx2.EventSource(response, _MAX_EVENT_BYTES):
        if event.event == "error":
            yield {"error": event.data or "an error with no message"}
        elif event.event != "ping" and event.data.strip() not in ("", "[DONE]"):
            yield json.loads(event.data)


def _read_unstreamed_response(response: httpx2.Response) -> JsonObject:
    reply: JsonObject = json.loads(response.read())
    if not reply.get("choices") and not reply.get("error"):
        raise ValueError("there is no choice in the reply")
    return reply
