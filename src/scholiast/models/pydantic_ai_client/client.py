"""The `ModelClient` that uses `pydantic_ai.direct`, and the classification of its errors."""

import asyncio
import atexit
import time
import warnings
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack

import httpx2
import pydantic_ai
from anyio.from_thread import start_blocking_portal
from pydantic_ai import exceptions, messages as ai
from pydantic_ai.direct import model_request_stream

from scholiast.models.endpoint import Endpoint
from scholiast.models.error_classification import (
    MALFORMED_RESPONSE_ERRORS,
    classify_error_response,
    create_incomplete_response_error,
    create_malformed_response_error,
    create_unreachable_error,
)
from scholiast.models.messages import (
    FinishReason,
    Message,
    ModelError,
    ModelEvent,
    ReasoningDelta,
    Reply,
    Request,
    TextDelta,
    Usage,
    estimate_tokens,
)
from scholiast.models.prices import Pricing
from scholiast.models.pydantic_ai_client.async_bridge import iterate_async
from scholiast.models.pydantic_ai_client.conversion import convert_history, convert_request_parameters, convert_response
from scholiast.models.pydantic_ai_client.model_factory import build_request_settings, create_model
from scholiast.models.retries import READ_TIMEOUT_SECONDS

pydantic_ai.BANNER_ENABLED = False  # also disables the version check, which only the banner starts
warnings.filterwarnings("ignore", module="pydantic_ai")  # developer warnings would appear in the chat

_FINISH_REASONS: dict[str | None, FinishReason] = {
    "stop": "complete",
    "tool_call": "complete",
    "length": "cut off",
    "content_filter": "refused",
}


class PydanticAIClient:
    def __init__(self, endpoint: Endpoint, pricing: Pricing) -> None:
        self._endpoint = endpoint
        self._pricing = pricing
        self._model = create_model(endpoint)
        # The event loop has its own thread: the caller's may run another loop, and Ctrl-C must not interrupt it.
        self._resources = ExitStack()
        self._portal = self._resources.enter_context(start_blocking_portal())
        self._resources.callback(self._portal.call, self._portal.stop, True)  # cancels the calls of other threads
        self._resources.enter_context(self._portal.wrap_async_context_manager(self._model))
        atexit.register(self.close)  # later in the shutdown, that thread no longer runs

    def send_request(self, request: Request) -> Iterator[ModelEvent]:
        try:
            yield from iterate_async(self._portal, self._stream_events(request))
        except exceptions.ContentFilterError:
            yield Reply(Message("assistant"), self._pricing.add_cost(Usage(estimate_tokens(request))), "refused")
        except (exceptions.AgentRunError, exceptions.UserError) as error:
            raise self._classify_error(error) from error
        except (httpx2.HTTPError, TimeoutError) as error:
            raise create_incomplete_response_error(self._endpoint, error) from error
        except (*MALFORMED_RESPONSE_ERRORS, AssertionError) as error:
            raise create_malformed_response_error(self._endpoint) from error  # the SDKs do not validate the JSON

    def close(self) -> None:
        atexit.unregister(self.close)
        self._resources.close()

    async def _stream_events(self, request: Request) -> AsyncIterator[ModelEvent]:
        async with (
            asyncio.timeout(None if request.deadline is None else request.deadline - time.monotonic()),
            model_request_stream(
                self._model,
                convert_history(request, self._endpoint.issuer_id),
                model_settings=build_request_settings(self._endpoint, request, READ_TIMEOUT_SECONDS),
                model_request_parameters=convert_request_parameters(request, self._model),
                instrument=False,
            ) as stream,
        ):
            async for event in stream:
                if (delta := _convert_delta(event)) and delta.text:
                    yield delta
            response = stream.get()
        yield self._build_reply(request, response)

    def _build_reply(self, request: Request, response: ai.ModelResponse) -> Reply:
        finish_reason = _FINISH_REASONS.get(response.finish_reason)
        if finish_reason is None and (response.provider_details or {}).get("finish_reason"):
            # The response is whole and billed, as after Gemini's MALFORMED_FUNCTION_CALL. Resending it would not help.
            finish_reason = "invalid"
        if finish_reason is None or response.state != "complete":
            raise create_incomplete_response_error(self._endpoint)
        message = convert_response(response, self._endpoint.issuer_id, is_complete=finish_reason == "complete")
        if finish_reason == "invalid":
            message = Message("assistant", message.text)  # its calls may be incomplete
        reported_usage = response.usage
        usage = Usage(
            reported_usage.input_tokens or estimate_tokens(request),
            reported_usage.output_tokens or estimate_tokens(Request("", [message])),
            reported_usage.cache_read_tokens,
        )
        return Reply(
            message, self._pricing.add_cost(usage, cache_write_tokens=reported_usage.cache_write_tokens), finish_reason
        )

    def _classify_error(self, error: exceptions.AgentRunError | exceptions.UserError) -> ModelError:
        endpoint = self._endpoint
        if isinstance(error, exceptions.ModelHTTPError):
            status = None if error.in_stream and error.status_code < 400 else error.status_code
            return classify_error_response(endpoint, status, error.body or "", error.headers)
        if isinstance(error, exceptions.ModelConnectionError):
            create_error = create_unreachable_error if _is_connect_failure(error) else create_incomplete_response_error
            return create_error(endpoint, error)
        is_permanent = isinstance(error, exceptions.UserError | exceptions.ModelRequestRejectedError)
        return classify_error_response(endpoint, 400 if is_permanent else None, error.message)


def _is_connect_failure(error: BaseException | None) -> bool:
    while error and not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
        error = error.__cause__
    return error is not None


def _convert_delta(event: ai.ModelResponseStreamEvent) -> TextDelta | ReasoningDelta | None:
    match event:
        case ai.PartStartEvent(part=ai.TextPart(content=text)):
            return TextDelta(text)
        case ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text)):
            return TextDelta(text)
        case ai.PartStartEvent(part=ai.ThinkingPart(content=text)):
            return ReasoningDelta(text)
        case ai.PartDeltaEvent(delta=ai.ThinkingPartDelta(content_delta=reasoning)):
            return ReasoningDelta(reasoning or "")
    return None
