"""The provider-independent part of a model: pricing, token limits, retries, and the fallback to emulated tool calls."""

from collections.abc import Iterator
from dataclasses import replace
from pkgutil import resolve_name
from typing import Protocol

from scholiast.core.caching import thread_safe_cached_property
from scholiast.core.cancellation import call_cancellable
from scholiast.core.settings.schema import ModelSettings
from scholiast.models.endpoint import Endpoint
from scholiast.models.error_classification import InvalidToolCallError, ToolsUnsupportedError
from scholiast.models.image_filter import ImageFilter
from scholiast.models.messages import Message, ModelEvent, Notice, Reply, Request, Usage, estimate_tokens
from scholiast.models.prices import Pricing
from scholiast.models.provider_registry import get_provider
from scholiast.models.retries import stream_with_retries
from scholiast.models.text_calls.extraction import stream_with_text_calls
from scholiast.models.text_calls.history import render_calls_as_text
from scholiast.models.tool_call_emulation import stream_with_emulated_tools
from scholiast.models.tool_schemas import flatten_parameters

# A smaller model often describes a call, or denies that it has tools, instead of calling. A schema prevents both.
_SMALL_MODEL_PARAMETER_COUNT = 3_500_000_000


class ModelClient(Protocol):
    """The wire format of a provider. It must be thread-safe."""

    def __init__(self, endpoint: Endpoint, pricing: Pricing) -> None: ...

    def send_request(self, request: Request) -> Iterator[ModelEvent]:
        """Make one attempt at `request`: yield deltas and then one `Reply`. Raise `TransientError` to get a retry."""

    def close(self) -> None: ...


class ChatModel:
    """A thread-safe `Model` that sends requests through its provider's `ModelClient`."""

    def __init__(self, endpoint: Endpoint, settings: ModelSettings) -> None:
        self.name = endpoint.name
        self._endpoint = endpoint
        self._settings = settings
        self._pricing = Pricing(endpoint, settings)
        self._image_filter = ImageFilter(endpoint, has_vision=settings.vision)
        self._uses_native_tools = settings.tool_calls != "schema"

    @property
    def context_tokens(self) -> int | None:
        return self._pricing.get_context_tokens() or self._listed_context_tokens

    @property
    def max_output_tokens(self) -> int | None:
        return self._settings.max_output_tokens

    def compute_cost(self, usage: Usage) -> float | None:
        return self._pricing.compute_cost(usage)

    def stream(self, request: Request) -> Iterator[ModelEvent]:
        return self._image_filter.stream_reply(self._stream_with_tools, request)

    def close(self) -> None:
        if client := vars(self).pop("_client", None):
            client.close()

    def _stream_with_tools(self, request: Request) -> Iterator[ModelEvent]:
        tools = [flatten_parameters(tool) for tool in request.tools]
        request = replace(request, tools=tools, allows_thinking=request.allows_thinking and self._settings.thinking)
        if self._uses_native_tools and not (self._settings.tool_calls == "auto" and self._is_small()):
            try:
                yield from self._stream_with_native_tools(request)
                return
            except ToolsUnsupportedError:
                if self._settings.tool_calls == "native":
                    raise
                self._uses_native_tools = False
            yield Notice(f"{self.name} has no native tool calls, so they are emulated with a JSON schema.")
        yield from stream_with_emulated_tools(self._send_request, request)

    def _stream_with_native_tools(self, request: Request) -> Iterator[ModelEvent]:
        provider = get_provider(self._endpoint.provider)
        issuer_id = self._endpoint.issuer_id
        # A hosted service renders earlier calls correctly, even if it occasionally fails to parse one.
        if not provider.api_key_variables and any(message.calls for message in request.messages):
            messages = render_calls_as_text(request.messages, issuer_id, renders_all=self._template_drops_calls())
            events = self._send_with_call_recovery(replace(request, messages=messages))
        else:
            events = self._send_with_call_recovery(request)
        if provider.may_send_text_calls and request.tools:
            return stream_with_text_calls(events, request, issuer_id)
        return events

    def _send_with_call_recovery(self, request: Request) -> Iterator[ModelEvent]:
        """If the server rejects the model's own tool call, yield an invalid reply, which is billed like any other."""
        try:
            yield from self._send_request(request)
        except InvalidToolCallError as error:
            yield Notice(str(error))
            message = Message("assistant", error.generated_text)
            usage = Usage(estimate_tokens(request), estimate_tokens(Request("", [message])))
            yield Reply(message, self._pricing.add_cost(usage), "invalid")

    def _is_small(self) -> bool:
        parameter_count = self._get_parameter_count()
        return bool(parameter_count and parameter_count < _SMALL_MODEL_PARAMETER_COUNT)

    def _get_parameter_count(self) -> int | None:
        """Return the model's size, if its server reports it."""
        return None

    def _template_drops_calls(self) -> bool:
        """Return whether the model's chat template is known to omit the tool calls in the history."""
        return False

    def _send_request(self, request: Request) -> Iterator[ModelEvent]:
        return stream_with_retries(self._client.send_request, self._apply_output_limit(request))

    def _apply_output_limit(self, request: Request) -> Request:
        limits = filter(None, (request.max_output_tokens, self.max_output_tokens))
        return replace(request, max_output_tokens=min(limits, default=None))

    @thread_safe_cached_property
    def _listed_context_tokens(self) -> int | None:
        """The price catalog has no window for about half of OpenRouter's models."""
        if not self._endpoint.is_openrouter:
            return None
        from scholiast.models.openrouter import fetch_context_tokens

        return fetch_context_tokens(self._endpoint)

    @thread_safe_cached_property
    def _client(self) -> ModelClient:
        """pydantic-ai takes a second to import, so a client is imported on the first request, and cancellably."""
        client_class: type[ModelClient] = call_cancellable(resolve_name, get_provider(self._endpoint.provider).client)
        return client_class(self._endpoint, self._pricing)
