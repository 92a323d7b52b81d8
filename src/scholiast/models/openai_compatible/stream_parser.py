"""Parsing the chunks of a chat-completions response into deltas and a final `Reply`."""

import math
from collections.abc import Iterator
from typing import Any, Literal

from scholiast.models.endpoint import Endpoint
from scholiast.models.error_classification import classify_error_response, create_incomplete_response_error
from scholiast.models.messages import (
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
from scholiast.models.openai_compatible.tool_call_parser import ToolCallParser
from scholiast.models.prices import Pricing

Delta = TextDelta | ReasoningDelta

_FINISH_REASONS: dict[str, Literal["cut off", "refused"]] = {
    "length": "cut off",
    "max_tokens": "cut off",
    "model_length": "cut off",
    "content_filter": "refused",
    "refusal": "refused",
}
_ERROR_FINISH_REASONS = ("error", "abort", "insufficient_system_resource")  # OpenRouter, vLLM, DeepSeek


class StreamParser:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._splitter = ThinkSplitter()
        self._tool_call_parser = ToolCallParser()
        self._text_parts: list[str] = []
        self._reasoning_length = 0
        self._provider_fields: dict[str, Any] = {}  # the message's fields that are sent back to this server
        self._usage: JsonObject = {}
        self._finish_reason = ""
        self._is_refusal = False

    def feed(self, chunk: JsonObject) -> list[Delta]:
        """Consume `chunk`, which is one stream event or a whole unstreamed response, and return its deltas."""
        choice = (chunk.get("choices") or [{}])[0]
        error = chunk.get("error") or choice.get("error")
        if not error and chunk.get("object") == "error":
            error = chunk
        if error:
            code = str(error.get("code")) if isinstance(error, dict) else ""
            status = int(code) if code.isdecimal() and 400 <= int(code) < 600 else None
            raise classify_error_response(self._endpoint, status, error)
        self._usage = chunk.get("usage") or self._usage
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        delta = choice.get("delta") or choice.get("message") or {}
        is_complete_message = "delta" not in choice
        for index, fragment in enumerate(delta.get("tool_calls") or ()):
            self._tool_call_parser.feed({**fragment, "index": index} if is_complete_message else fragment)
        self._is_refusal |= bool(delta.get("refusal"))
        text = _extract_text(delta.get("content") or delta.get("refusal") or "")
        return self._record_deltas([*self._parse_reasoning(delta), *self._splitter.feed(text)])

    def flush(self, *, is_streamed: bool) -> list[Delta]:
        """Return the buffered deltas at the end of the response. Raise `TransientError` if it is incomplete."""
        if self._finish_reason in _ERROR_FINISH_REASONS or (is_streamed and not self._finish_reason):
            raise create_incomplete_response_error(self._endpoint)
        return self._record_deltas(list(self._splitter.flush()))

    def build_reply(self, request: Request, pricing: Pricing) -> Reply:
        """Return the reply to `request`, with its usage priced by `pricing`."""
        finish_reason = "refused" if self._is_refusal else _FINISH_REASONS.get(self._finish_reason)
        partial_calls = self._tool_call_parser.get_calls()
        # Some models send empty arguments to a tool that has no parameters. In a truncated reply, they stay invalid.
        default_arguments = "" if finish_reason else "{}"
        calls = tuple(ToolCall(part.id, part.name, part.arguments or default_arguments) for part in partial_calls)
        issuer_data: dict[str, Any] = {"message": self._provider_fields} if self._provider_fields else {}
        if any(part.extra for part in partial_calls):
            issuer_data["calls"] = [part.extra for part in partial_calls]
        provider_data = {self._endpoint.issuer_id: issuer_data} if issuer_data else {}
        message = Message("assistant", "".join(self._text_parts), calls, provider_data=provider_data)
        usage = pricing.add_cost(self._parse_usage(request, message), reported_cost=_parse_reported_cost(self._usage))
        return Reply(message, usage, finish_reason or "complete")

    def _record_deltas(self, deltas: list[Delta]) -> list[Delta]:
        self._text_parts += [delta.text for delta in deltas if isinstance(delta, TextDelta)]
        self._reasoning_length += sum(len(delta.text) for delta in deltas if isinstance(delta, ReasoningDelta))
        return deltas

    def _parse_reasoning(self, delta: JsonObject) -> Iterator[ReasoningDelta]:
        reasoning_text = ""  # if a server fills several of these fields, they have the same text
        for name in ("reasoning_content", "reasoning"):
            if isinstance(fragment := delta.get(name), str):  # DeepSeek requires even an empty field back
                self._provider_fields[name] = self._provider_fields.get(name, "") + fragment
                reasoning_text = reasoning_text or fragment
        details = delta.get("reasoning_details") or ()
        for detail in details:
            _merge_reasoning_detail(self._provider_fields.setdefault("reasoning_details", []), detail)
        if extra := delta.get("extra_content"):  # Google signs plain answers here
            self._provider_fields["extra_content"] = extra
        reasoning_text = reasoning_text or "".join(
            detail.get("text") or detail.get("summary") or "" for detail in details
        )
        if reasoning_text:
            yield ReasoningDelta(reasoning_text)

    def _parse_usage(self, request: Request, message: Message) -> Usage:
        usage = self._usage
        output_length = (
            len(message.text) + self._reasoning_length + sum(len(call.name + call.arguments) for call in message.calls)
        )
        input_details = usage.get("prompt_tokens_details") or {}
        cached_tokens = input_details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
        output_tokens = int(usage.get("completion_tokens") or (output_length + 3) // 4)
        input_tokens = int(usage.get("prompt_tokens") or 0)
        if not input_tokens:
            return Usage(estimate_tokens(request), output_tokens)
        # Google and xAI bill reasoning, but count it only in the total.
        total_tokens = int(usage.get("total_tokens") or 0)
        return Usage(input_tokens, max(output_tokens, total_tokens - input_tokens), int(cached_tokens or 0))


def _extract_text(content: Any) -> str:
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content)


def _merge_reasoning_detail(details: list[dict[str, Any]], fragment: JsonObject) -> None:
    """OpenRouter streams a block of reasoning in fragments, and its signature is valid only for the whole block."""
    last = details[-1] if details else {}
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(fragment.get("type", ""))
    is_same_block = (last.get("type"), last.get("index")) == (fragment.get("type"), fragment.get("index"))
    if field and is_same_block and not last.get("signature"):
        joined = (last.get(field) or "") + (fragment.get(field) or "")
        last.update({name: value for name, value in fragment.items() if value})
        last[field] = joined
    else:
        details.append(dict(fragment))


def _parse_reported_cost(usage: JsonObject) -> float | None:
    cost = usage.get("cost")
    if not isinstance(cost, int | float) or not 0 <= cost < math.inf:
        return None
    # With the user's own key at the upstream provider, OpenRouter's cost is only its fee.
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") if usage.get("is_byok") else 0
    return float(cost + (upstream or 0))
