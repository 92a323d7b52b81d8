"""Emulated tool calls, for a model without native ones: each reply is one action, constrained by a JSON schema."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from scholiast.models.messages import (
    JsonObject,
    Message,
    ModelEvent,
    Notice,
    Reply,
    Request,
    TextDelta,
    ToolCall,
    ToolSpec,
    parse_json_object,
)

_ANSWER_ACTION = "answer"
_NEXT_STEP_PROMPT = "If this is enough, answer now. If not, take the next action."
_ANSWER_PREFIX_PATTERN = r'\s*\{\s*"action"\s*:\s*"answer"\s*,\s*"text"\s*:\s*"'
# The prefix is searched for after every chunk. An answer with a longer prefix is shown only when it is complete.
_MAX_ANSWER_PREFIX_LENGTH = 200
# Complete characters of a JSON string. A partial escape or surrogate pair stays in the buffer.
_COMPLETE_CHARACTERS_PATTERN = (
    r'(?:[^"\\]+|\\["\\/bfnrt]|\\u(?![dD][89abAB])[0-9a-fA-F]{4}|\\u[0-9a-fA-F]{4}\\u[0-9a-fA-F]{4})*+'
)


def stream_with_emulated_tools(
    send_request: Callable[[Request], Iterator[ModelEvent]], request: Request
) -> Iterator[ModelEvent]:
    """Send `request` with its tools as a JSON schema, through `send_request`, and convert the action to a `Reply`."""
    messages = _render_history(request.messages, as_actions=bool(request.tools))
    if not request.tools:
        yield from send_request(replace(request, messages=messages))
        return
    prompt_template = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8")
    # The tools come first, so that the server's prompt cache survives a change of memories or skills.
    system = prompt_template.format(tools=_describe_tools(request.tools), system=request.system).strip()
    parser = _AnswerStreamParser()
    action_request = replace(request, system=system, messages=messages, tools=(), schema=_build_action_schema(request))
    for event in send_request(action_request):
        if isinstance(event, TextDelta):
            if text := parser.feed(event.text):
                yield TextDelta(text)
        elif isinstance(event, Reply):
            message = _parse_action(event.message, parser.text, f"call_{len(request.messages)}")
            if remaining_text := message.text.removeprefix(parser.text):
                yield TextDelta(remaining_text)
            yield replace(event, message=message)
        else:
            if isinstance(event, Notice):  # a retry, after which the reply restarts
                parser = _AnswerStreamParser()
            yield event


class _AnswerStreamParser:
    """Decodes the text of an answer while its JSON is still arriving."""

    def __init__(self) -> None:
        self.text = ""
        self._buffer = ""
        self._is_answer = False

    def feed(self, chunk: str) -> str:
        """Consume `chunk`, and return the answer text that it completes."""
        self._buffer += chunk
        if not self._is_answer:
            prefix = re.match(_ANSWER_PREFIX_PATTERN, self._buffer[:_MAX_ANSWER_PREFIX_LENGTH])
            if not prefix:
                return ""
            self._is_answer = True
            self._buffer = self._buffer[prefix.end() :]
        characters = re.match(_COMPLETE_CHARACTERS_PATTERN, self._buffer)
        if not characters:
            return ""
        self._buffer = self._buffer[characters.end() :]
        text: str = json.loads(f'"{characters[0]}"', strict=False)
        self.text += text
        return text


def _build_action_schema(request: Request) -> JsonObject:
    def build_choice(name: str, field: str, schema: JsonObject) -> JsonObject:
        properties = {"action": {"enum": [name]}, field: schema}
        return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}

    schemas = [*(tool.parameters for tool in request.tools), request.schema or {}]
    # A reference is resolved from the root, so the definitions of each part must be moved there.
    definitions = {name: schema for part in schemas for name, schema in part.get("$defs", {}).items()}
    choices = [build_choice(tool.name, "arguments", tool.parameters) for tool in request.tools]
    choices.append(build_choice(_ANSWER_ACTION, "text", request.schema or {"type": "string"}))
    if definitions:
        return {"anyOf": choices, "$defs": definitions}
    return {"anyOf": choices}


def _describe_tools(tools: Sequence[ToolSpec]) -> str:
    """Return function signatures, which small models follow better than JSON Schema."""
    lines = []
    for tool in tools:
        parameters = tool.parameters.get("properties", {})
        required = tool.parameters.get("required", ())
        signature = ", ".join(name if name in required else f"{name}?" for name in parameters)
        lines.append(f"- {tool.name}({signature}): {tool.description}")
        for name, schema in parameters.items():
            if isinstance(schema, dict) and schema.get("description"):
                lines.append(f"  {name}: {schema['description']}")
    return "\n".join(lines)


def _render_history(history: Sequence[Message], *, as_actions: bool) -> list[Message]:
    """Return `history` without tool roles. With `as_actions`, each earlier reply has the form of an action."""
    rendered: list[Message] = []
    calls: dict[str, ToolCall] = {}
    for message in history:
        if message.role == "user":
            rendered.append(message)
        elif message.role == "tool":
            # Each call goes just before its result, so that parallel calls read as one action at a time.
            call = calls.get(message.call_id, ToolCall("", "tool", ""))
            action = {"action": call.name, "arguments": parse_json_object(call.arguments) or {}}
            result = f"{'Error from' if message.failed else 'Result of'} {call.name}:\n{message.text}"
            rendered.append(Message("assistant", json.dumps(action, ensure_ascii=False)))
            result_text = f"{result}\n\n{_NEXT_STEP_PROMPT}" if as_actions else result
            rendered.append(Message("user", result_text, images=message.images))
        elif message.calls:
            calls = {call.id: call for call in message.calls}
        else:
            answer = json.dumps({"action": _ANSWER_ACTION, "text": message.text}, ensure_ascii=False)
            rendered.append(Message("assistant", answer if as_actions else message.text))
    return rendered


def _parse_action(message: Message, streamed_text: str, call_id: str) -> Message:
    json_text = message.text.strip().removeprefix("```json").strip("`")
    action = parse_json_object(json_text) or {}
    name = action.get("action")
    if name == _ANSWER_ACTION:
        text = action.get("text", "")
        return Message("assistant", text if isinstance(text, str) else json.dumps(text, ensure_ascii=False))
    if isinstance(name, str):
        arguments = json.dumps(action.get("arguments", {}), ensure_ascii=False)
        return Message("assistant", calls=(ToolCall(call_id, name, arguments),))
    if not (partial_action := re.match(r'\s*\{\s*"action"\s*:\s*"([^"]*)', json_text)):
        return Message("assistant", message.text)  # the server ignored the schema, and the reply is plain text
    if _ANSWER_ACTION.startswith(partial_action[1]):
        return Message("assistant", streamed_text)
    # A malformed action becomes a call with malformed arguments, so it neither runs nor is mistaken for an answer.
    return Message("assistant", calls=(ToolCall(call_id, partial_action[1], json_text),))
