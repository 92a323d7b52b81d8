"""The HTTP client for Ollama's `/api/chat`."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from urllib.parse import urlsplit

from scholiast.core.caching import thread_safe_cached_property
from scholiast.core.cancellation import iterate_cancellable
from scholiast.models.endpoint import Endpoint
from scholiast.models.http_transport import HttpTransport
from scholiast.models.messages import ContextOverflowError, ImagesUnsupportedError, JsonObject, ModelEvent, Request
from scholiast.models.ollama.metadata import ModelMetadata, parse_metadata
from scholiast.models.ollama.request_body import build_request_body
from scholiast.models.ollama.stream_parser import StreamParser
from scholiast.models.prices import Pricing


class OllamaClient:
    def __init__(self, endpoint: Endpoint, pricing: Pricing) -> None:
        self._endpoint = endpoint
        self._pricing = pricing
        self._transport = HttpTransport(endpoint)

    @thread_safe_cached_property
    def metadata(self) -> ModelMetadata:
        """The model's properties. A failed request raises `ModelError`, and the next access repeats it."""
        configured_tokens = self._pricing.settings.context_tokens
        parse = partial(parse_metadata, configured_tokens=configured_tokens, is_cloud=self._endpoint.is_ollama_cloud)
        return self._transport.fetch_metadata(self._build_url("show"), {"model": self._endpoint.model}, parse)

    def send_request(self, request: Request) -> Iterator[ModelEvent]:
        metadata = self.metadata
        if not metadata.supports_images and any(message.images for message in request.messages):
            raise ImagesUnsupportedError(f"{self._endpoint.name} cannot see images.")  # Ollama may just ignore them
        try:
            yield from iterate_cancellable(self._stream_response(request, metadata))
        except ContextOverflowError as error:
            raise ContextOverflowError(
                f"{error} The window is {metadata.context_tokens:,} tokens (model.context_tokens).",
                error.context_tokens or metadata.context_tokens,
            ) from error

    def close(self) -> None:
        self._transport.close()

    def _stream_response(self, request: Request, metadata: ModelMetadata) -> Iterator[ModelEvent]:
        body = build_request_body(request, self._endpoint, metadata)
        parser = StreamParser(self._endpoint)
        with self._transport.open_response(self._build_url("chat"), body, request.deadline) as response:
            for chunk in _iterate_json_lines(response.iter_bytes()):
                yield from parser.feed(chunk)
            reply = parser.build_reply(request, self._pricing, metadata.context_tokens)
        yield reply

    def _build_url(self, operation: str) -> str:
        """The base URL may be the server's root, or the URL of either of its APIs."""
        base_url = urlsplit(self._endpoint.url)
        root_path = base_url.path.rstrip("/")
        for suffix in ("/completions", "/chat", "/v1", "/api"):
            root_path = root_path.removesuffix(suffix)
        return base_url._replace(path=f"{root_path}/api/{operation}").geturl()


def _iterate_json_lines(blocks: Iterable[bytes]) -> Iterator[JsonObject]:
    """Splits bytes, because `iter_lines` also splits at Unicode line separators, which a JSON string may contain."""
    line_parts: list[bytes] = []
    for block in blocks:
        *line_ends, remainder = block.split(b"\n")
        for line_end in line_ends:
            if line := b"".join([*line_parts, line_end]).strip():
                yield json.loads(line)
            line_parts.clear()
        line_parts.append(remainder)
    if line := b"".join(line_parts).strip():
        yield json.loads(line)
