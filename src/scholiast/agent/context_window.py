"""Converting stored messages to the history that is sent to the model. The result is valid after any interruption."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from scholiast.conversations.messages import StoredMessage
from scholiast.models.messages import ImagePart, Message, ToolCall, parse_json_object

_MISSING_RESULT_TEXT = "Interrupted before a result was recorded. It may or may not have taken effect."


def parse_tool_arguments(call: ToolCall) -> dict[str, Any] | None:
    """Return the arguments of `call`, or None if they are not a JSON object."""
    return parse_json_object(call.arguments.strip() or "{}")


def get_tool_calls(message: StoredMessage) -> tuple[ToolCall, ...]:
    return tuple(ToolCall(**call) for call in message.extra.get("calls", ()))


def get_images(message: StoredMessage) -> tuple[ImagePart, ...]:
    return tuple(ImagePart(**image) for image in message.extra.get("images", ()))


def attach_images(message: StoredMessage, images: Sequence[ImagePart]) -> StoredMessage:
    """Return `message` with `images`. Its text gets only their labels, which is all that search and summaries read."""
    if not images:
        return message
    text = "\n".join(filter(None, [message.text, *(image.label for image in images)]))
    return replace(message, text=text, extra={**message.extra, "images": [asdict(image) for image in images]})


def render_message(message: StoredMessage) -> str:
    """Return `message` as the model reads it. Long output keeps its start and its end, where errors usually are."""
    text = message.text
    if message.role == "summary":
        return f"[Notes on the earlier part of this conversation. session_search finds the originals.]\n{text}"
    max_characters = message.extra.get("clip")
    if max_characters and len(text) > max_characters:
        head_end = max_characters * 2 // 3
        tail_start = len(text) - max_characters // 3
        omission = f"{tail_start - head_end:,} characters left out"
        marker = f"[{omission}. For them, call read_output(id={message.id}, offset={head_end}).]"
        text = f"{text[:head_end]}\n{marker}\n{text[tail_start:]}"
    return "\n".join(filter(None, [message.extra.get("preamble"), text, message.extra.get("postscript")]))


class HistoryBuilder:
    """Converts the context of one conversation for successive requests. Each step of the model is converted once."""

    def __init__(self) -> None:
        # By message id: the message and the results of its calls, and their conversion.
        self._conversions: dict[int, tuple[list[StoredMessage | None], list[Message]]] = {}

    def build_history(self, messages: Sequence[StoredMessage]) -> list[Message]:
        """Convert `messages` for a request. Each tool call is followed by a result, even if none was stored."""
        results_by_call_id = {message.extra["call"]: message for message in messages if message.role == "tool"}
        conversions = {}
        history = []
        for message in messages:
            if message.role == "tool":
                continue
            results = [results_by_call_id.get(call["id"]) for call in message.extra.get("calls", ())]
            inputs = [message, *results]
            previous_inputs, converted = self._conversions.get(message.id, ([], []))
            if inputs != previous_inputs:  # a purge or a restore may change the message with an id
                converted = _convert_message(message, results)
            conversions[message.id] = (inputs, converted)
            history += converted
        self._conversions = conversions
        return history


def _convert_message(message: StoredMessage, results: Sequence[StoredMessage | None]) -> list[Message]:
    """`results` has an item for each tool call of `message`."""
    if message.role in ("user", "summary"):
        return [Message("user", render_message(message), images=get_images(message))]
    if message.role != "assistant" or not (message.text.strip() or results):
        return []
    calls = tuple(map(_clear_invalid_arguments, get_tool_calls(message)))
    reply = Message("assistant", message.text, calls, provider_data=message.extra.get("opaque", {}))
    return [reply, *map(_create_result_message, calls, results, strict=True)]


def _clear_invalid_arguments(call: ToolCall) -> ToolCall:
    """Providers reject a history with malformed arguments. The call's result tells the model what was wrong."""
    return call if parse_tool_arguments(call) else replace(call, arguments="{}")


def _create_result_message(call: ToolCall, result: StoredMessage | None) -> Message:
    if result is None:
        return Message("tool", _MISSING_RESULT_TEXT, call_id=call.id, failed=True)
    text = render_message(result) or "(no output)"
    return Message("tool", text, call_id=call.id, failed=result.extra["failed"], images=get_images(result))
