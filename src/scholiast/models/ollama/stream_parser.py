"""Parsing the chunks of an `/api/chat` response into deltas and a final `Reply`."""

import json
from collections.abc import Iterator

from scholiast.models.endpoint import Endpoint
from scholiast.models.error_classification import classify_error_response, create_incomplete_response_error
from scholiast.models.messages import (
    ContextOverflowError,
    JsonObject,
    Message,
    ReasoningDelta,
    Reply,
    Request,
    TextDelta,
    ToolCall,
    Usage,
    estimate_tokens,
)
from scholiast.models.openai_compatible.thinking import ThinkSplitter
from scholiast.models.prices import Pricing


class StreamParser:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._splitter = ThinkSplitter()  # Ollama separates reasoning only if the model's template declares it
        self._text_parts: list[str] = []
        self._thinking_parts: list[str] = []
        self._calls: list[ToolCall] = []
        self._final_chunk: JsonObject | None = None

    def feed(self, chunk: JsonObject) -> Iterator[TextDelta | ReasoningDelta]:
        """Consume `chunk`, which is one line of the response, and yield its deltas."""
        if chunk.get("error"):
            raise classify_error_response(self._endpoint, None, chunk)
        message = chunk.get("message") or {}
        if thinking := message.get("thinking"):
            self._thinking_parts.append(thinking)
            yield ReasoningDelta(thinking)
        for call in message.get("tool_calls") or ():
            arguments = json.dumps(call["function"].get("arguments") or {}, ensure_ascii=False)
            self._calls.append(ToolCall(str(call.get("id") or ""), str(call["function"]["name"]), arguments))
        deltas = list(self._splitter.feed(message.get("content") or ""))
        if chunk.get("done"):
            self._final_chunk = chunk
            deltas += self._splitter.flush()
        self._text_parts += [delta.text for delta in deltas if isinstance(delta, TextDelta)]
        yield from deltas

    def build_reply(self, request: Request, pricing: Pricing, context_tokens: int) -> Reply:
        """Return the reply to `request`. Raise `ModelError` if it is incomplete or did not fit in `context_tokens`."""
        if self._final_chunk is None:
            raise create_incomplete_response_error(self._endpoint)
        thinking = "".join(self._thinking_parts)
        provider_data = {self._endpoint.issuer_id: {"thinking": thinking}} if thinking else {}
        message = Message("assistant", "".join(self._text_parts), tuple(self._calls), provider_data=provider_data)
        input_tokens = int(self._final_chunk.get("prompt_eval_count") or 0)
        output_tokens = int(self._final_chunk.get("eval_count") or 0)
        is_cut_off = self._final_chunk.get("done_reason") == "length"
        # Before 0.12.6, Ollama ignores `truncate` and `shift`, and its counts then reach or exceed the window.
        has_dropped_tokens = input_tokens + output_tokens > context_tokens and not is_cut_off
        if has_dropped_tokens and not self._endpoint.is_ollama_cloud:
            raise ContextOverflowError(
                f"{self._endpoint.name} truncated the prompt to its window of {context_tokens:,} tokens. "
                "Upgrade Ollama, and shorten the conversation or raise model.context_tokens.",
                context_tokens,
            )
        usage = Usage(input_tokens or estimate_tokens(request), output_tokens)
        return Reply(message, pricing.add_cost(usage), "cut off" if is_cut_off else "complete")
