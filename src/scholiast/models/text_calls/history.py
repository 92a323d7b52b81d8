"""Writing earlier tool calls and their results as plain messages, which every chat template renders."""

import json
from collections.abc import Sequence
from dataclasses import replace

from scholiast.models.messages import Message, ToolCall, parse_json_object

_TEXT_CALLS_KEY = "text_calls"  # in an issuer's provider data


def mark_text_calls(message: Message, issuer_id: str) -> Message:
    """Return `message` with a record that `issuer_id` sent its calls as text."""
    issuer_data = {**message.provider_data.get(issuer_id, {}), _TEXT_CALLS_KEY: True}
    return replace(message, provider_data={**message.provider_data, issuer_id: issuer_data})


def render_calls_as_text(history: Sequence[Message], issuer_id: str, *, renders_all: bool) -> list[Message]:
    """Return `history` with the calls that `issuer_id` sent as text, or all calls if `renders_all`, in text form.

    A server that cannot parse a model's calls usually has a template that omits them from the history too.
    """
    rendered: list[Message] = []
    rendered_call_ids: set[str] = set()
    for message in history:
        if message.calls and (renders_all or message.provider_data.get(issuer_id, {}).get(_TEXT_CALLS_KEY)):
            rendered_call_ids = {call.id for call in message.calls}
            text = "\n".join([message.text.rstrip(), *map(_format_call, message.calls)]).lstrip()
            rendered.append(replace(message, text=text, calls=()))
        elif message.role == "tool" and message.call_id in rendered_call_ids:
            output = message.text.replace("</tool_response>", "<\\/tool_response>")  # it must not end the element
            text = f"<tool_response>\n{output}\n</tool_response>"
            rendered.append(replace(message, role="user", text=text, call_id="", failed=False))
        else:
            rendered_call_ids = set()
            rendered.append(message)
    return rendered


def _format_call(call: ToolCall) -> str:
    payload = {"name": call.name, "arguments": parse_json_object(call.arguments) or {}}
    return f"<tool_call>\n{json.dumps(payload, ensure_ascii=False)}\n</tool_call>"
