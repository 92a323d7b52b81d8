"""Detecting, from the input tokens that a server reports, that it silently dropped part of a prompt.

The report is compared with a lower bound, never with an estimate, because a false alarm would fail a valid request.
"""

import re
from collections.abc import Iterable, Sequence

from scholiast.models.messages import ContextOverflowError, Message, Request, Usage, estimate_tokens
from scholiast.models.provider_registry import get_provider

_MIN_WINDOW_TOKENS = 2048  # the smallest default window of any server; a shorter prompt is not truncated
_MIN_REPORTED_TOKENS = 500  # a lower count is a placeholder, or omits the cached tokens
_SAFETY_FACTOR = 0.8
_TEMPLATE_VARIATION_TOKENS = 32  # a template may render the last message differently from earlier ones
_CJK_RANGES = r"\u3040-\u9fff\uac00-\ud7af"
# Tokenizers split at whitespace, punctuation and digit groups before they merge, so each match needs its own token.
_TOKEN_PATTERN = rf"[0-9]{{1,3}}|[{_CJK_RANGES}]{{1,4}}|[^\x00-@\[-`{{-\x7f{_CJK_RANGES}]+"


class TruncationDetector:
    """Checks the successive requests of one conversation."""

    def __init__(self) -> None:
        self._previous: tuple[str, Request, int] | None = None  # the model name, the request and its reported tokens

    def check_usage(self, model_name: str, request: Request, usage: Usage) -> None:
        """Raise `ContextOverflowError` if the `usage` from `model_name` has too few input tokens for `request`."""
        reported_tokens = usage.input_tokens
        if usage.cached_tokens > reported_tokens:  # this server counts cached tokens separately
            reported_tokens += usage.cached_tokens
        previous_tokens, added_messages = self._find_extension(model_name, request)
        min_tokens = previous_tokens + _count_min_tokens(_get_input_texts(added_messages)) - _TEMPLATE_VARIATION_TOKENS
        if reported_tokens < estimate_tokens(request):  # otherwise the bound cannot be higher, and the scan is skipped
            min_tokens = max(min_tokens, _count_min_tokens([request.system, *_get_input_texts(request.messages)]))
        if min_tokens > _MIN_WINDOW_TOKENS and _MIN_REPORTED_TOKENS <= reported_tokens < min_tokens:
            raise ContextOverflowError(
                f"The server of {model_name} truncated the prompt: it read {reported_tokens:,} of at least "
                f"{min_tokens:,} tokens. Raise its context window (Ollama: use ollama:NAME; llama.cpp: --ctx-size; "
                "LM Studio: context length), or set model.context_tokens to what it has.",
                max(reported_tokens, previous_tokens, _MIN_WINDOW_TOKENS),
            )
        self._previous = (model_name, request, reported_tokens)

    def _find_extension(self, model_name: str, request: Request) -> tuple[int, Sequence[Message]]:
        """If `request` only appends to the previous one, return that one's reported tokens and the added messages."""
        # A hosted service may route two requests to servers with different templates, whose counts are not comparable.
        is_hosted = bool(get_provider(model_name.partition(":")[0]).api_key_variables)
        if not self._previous or is_hosted:
            return 0, ()
        previous_model_name, previous, previous_tokens = self._previous
        message_count = len(previous.messages)
        prefix = (model_name, request.system, request.tools, request.messages[:message_count])
        if prefix != (previous_model_name, previous.system, previous.tools, previous.messages):
            return 0, ()
        added_messages = request.messages[message_count:]
        if any(message.images for message in request.messages):
            return 0, ()  # `ImageFilter` may omit images that the previous request contained
        starts_turn = any(message.role == "user" for message in added_messages)
        if starts_turn and any(message.provider_data for message in previous.messages):
            return 0, ()  # templates remove the reasoning of earlier turns
        return previous_tokens, added_messages


def _get_input_texts(messages: Iterable[Message]) -> list[str]:
    """A template may omit parts of the model's own messages, so those are not counted."""
    return [message.text for message in messages if message.role != "assistant"]


def _count_min_tokens(texts: Iterable[str]) -> int:
    """The bound never exceeds `estimate_tokens`, which is the usage when a server reports none."""
    counts = (min(len(re.findall(_TOKEN_PATTERN, text)), len(text.encode(errors="replace")) // 4) for text in texts)
    return int(sum(counts) * _SAFETY_FACTOR)
