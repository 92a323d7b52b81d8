"""Requests and helpers that the tests of all model clients share."""

import json
from dataclasses import replace

from scholiast.models.messages import Message, Request, TextDelta, ToolSpec

ANTHROPIC_MODEL = "anthropic:claude-sonnet-4-5"
HELLO_MESSAGE = Message("user", "Hello")
PATH_SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
READ_FILE_TOOL = ToolSpec("read_file", "Read a file.", PATH_SCHEMA)


def collect_events(model, *messages, **options):
    return list(model.stream(Request("Be brief.", messages or [HELLO_MESSAGE], **options)))


def get_reply(model, *messages, **options):
    return collect_events(model, *messages, **options)[-1]


def join_deltas(events, delta_type=TextDelta):
    return "".join(event.text for event in events if isinstance(event, delta_type))


def round_trip_message(message):
    """Return `message` as it would be after it is stored as JSON and loaded again."""
    return replace(message, provider_data=json.loads(json.dumps(message.provider_data)))


def make_tool_results(message, text="done"):
    return [Message("tool", text, call_id=call.id) for call in message.calls]


def make_chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}
