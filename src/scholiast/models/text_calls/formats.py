"""The text formats of tool calls: Hermes (Qwen, SmolLM3), Qwen3-Coder, Llama and Mistral."""

import json
import re
from collections.abc import Sequence
from typing import Any

from scholiast.models.messages import ToolCall, ToolSpec

CALL_MARKERS = ("<tool_call>", "<function=", "[TOOL_CALLS]", "<|python_tag|>")
# A marker that is followed by a payload, unlike a mention of the marker in a sentence.
CALL_START_PATTERN = re.compile(
    r"<tool_call>\s*(?:[{\[]|<function=)|<function=[\w.-]+>|\[TOOL_CALLS\]\s*(?:\[|[\w.-]+(?:\[ARGS\])?\{)"
    r"|<\|python_tag\|>\s*\{"
)
_OPENING_PATTERN = re.compile(r"(?:<tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>)?\s*")
_NAME_PATTERN = re.compile(r"<function=([\w.-]+)>\s*|([\w.-]+)(?:\[ARGS\])?")
_PARAMETER_PATTERN = re.compile(r"<parameter=([\w.-]+)>\n?(.*?)\n?</parameter>\s*", re.DOTALL)
_CLOSING_PATTERN = re.compile(r"\s*(?:</function>\s*)?(?:</tool_call>\s*)?")
_DECODER = json.JSONDecoder(strict=False)  # small models write literal line breaks in strings


def parse_marked_calls(text: str, start: int, tools: Sequence[ToolSpec]) -> tuple[list[ToolCall], int]:
    """Parse the consecutive calls at `start` in `text`. Return them and their end offset, or raise ValueError."""
    calls: list[ToolCall] = []
    offset = start
    while CALL_START_PATTERN.match(text, offset):
        offset = _skip_pattern(_OPENING_PATTERN, text, offset)
        if name_match := _NAME_PATTERN.match(text, offset):
            name = name_match[1] or name_match[2]
            arguments, offset = _parse_arguments(text, name_match.end(), _get_properties(tools, name))
            calls.append(_create_call(name, arguments))
        else:
            value, offset = _DECODER.raw_decode(text, offset)
            calls += _convert_json_calls(value)
        offset = _skip_pattern(_CLOSING_PATTERN, text, offset)
    return calls, offset


def parse_bare_calls(text: str, tools: Sequence[ToolSpec]) -> list[ToolCall]:
    """Return the calls if all of `text` is the JSON of calls to `tools`. Without a marker, other JSON is an answer."""
    try:
        value = _DECODER.decode(text)
        calls = _convert_json_calls(value)
    except ValueError, RecursionError:
        return []
    call_fields = ({"name", "arguments"}, {"name", "parameters"})
    has_call_fields = all(item.keys() - {"type", "id"} in call_fields for item in _coerce_to_list(value))
    tool_names = {tool.name for tool in tools}
    return calls if has_call_fields and all(call.name in tool_names for call in calls) else []


def _parse_arguments(text: str, offset: int, properties: dict[str, Any]) -> tuple[Any, int]:
    if text.startswith("{", offset):
        return _DECODER.raw_decode(text, offset)
    arguments = {}
    while parameter_match := _PARAMETER_PATTERN.match(text, offset):
        name, value_text = parameter_match.groups()
        arguments[name] = _convert_parameter(value_text, properties.get(name))
        offset = parameter_match.end()
    if not text.startswith("</function>", offset):
        raise ValueError("the function element is not closed")
    return arguments, offset


def _convert_parameter(value_text: str, schema: Any) -> Any:
    """The XML format has no types, so a value is a string unless `schema` declares another type."""
    declared_type = schema.get("type", "string") if isinstance(schema, dict) else "string"
    declared_types = _coerce_to_list(declared_type)
    if "string" in declared_types:
        return value_text
    try:
        return json.loads(value_text.lower() if "boolean" in declared_types else value_text)
    except ValueError:
        return value_text  # the tool reports the invalid argument


def _convert_json_calls(value: Any) -> list[ToolCall]:
    items = _coerce_to_list(value)
    if not items or not all(isinstance(item, dict) and isinstance(item.get("name"), str) for item in items):
        raise ValueError("a call has no name")
    return [_create_call(item["name"], item.get("arguments", item.get("parameters", {}))) for item in items]


def _create_call(name: str, arguments: Any) -> ToolCall:
    return ToolCall("", name, arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False))


def _get_properties(tools: Sequence[ToolSpec], name: str) -> dict[str, Any]:
    return next((tool.parameters.get("properties", {}) for tool in tools if tool.name == name), {})


def _coerce_to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _skip_pattern(pattern: re.Pattern[str], text: str, offset: int) -> int:
    match = pattern.match(text, offset)
    return match.end() if match else offset
