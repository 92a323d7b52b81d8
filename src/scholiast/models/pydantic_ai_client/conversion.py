"""Converting messages to and from the types of pydantic-ai.

`Message.provider_data` lists the response's parts in order, with their signatures and ids. It omits the text and the
tool calls, which are taken from the message when it is sent back.
"""

import base64
import json
from collections.abc import Iterator
from typing import Any

from pydantic_ai import messages as ai
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition
from pydantic_core import to_jsonable_python

from scholiast.models.messages import JsonObject, Message, Request, ToolCall, parse_json_object

_IDENTIFYING_FIELDS = ("id", "provider_name", "provider_details")
_STORED_FIELDS_BY_KIND = {
    "thinking": ("content", "signature", *_IDENTIFYING_FIELDS),
    "text": _IDENTIFYING_FIELDS,
    "tool-call": _IDENTIFYING_FIELDS,
}


def convert_request_parameters(request: Request, model: Model) -> ModelRequestParameters:
    """Convert the system prompt, tools and output schema of `request` for `model`."""
    parameters = ModelRequestParameters(
        function_tools=[
            ToolDefinition(name=tool.name, description=tool.description, parameters_json_schema=dict(tool.parameters))
            for tool in request.tools
        ],
        instruction_parts=[ai.InstructionPart(request.system)] if request.system else None,
    )
    if request.schema is not None:
        parameters.output_mode = "native" if model.profile.get("supports_json_schema_output") else "prompted"
        parameters.output_object = OutputObjectDefinition(dict(request.schema), name="reply")
    return parameters


def convert_history(request: Request, issuer_id: str) -> list[ai.ModelMessage]:
    """Convert the messages of `request`, including only the provider data that `issuer_id` issued."""
    history: list[ai.ModelMessage] = []
    tool_names_by_id: dict[str, str] = {}
    for message in request.messages:
        if message.role == "assistant":
            tool_names_by_id = {call.id: call.name for call in message.calls}
            issuer_data = message.provider_data.get(issuer_id, {})
            parts = list(_rebuild_response_parts(message, issuer_data.get("parts", [])))
            response = ai.ModelResponse(
                parts,
                provider_name=issuer_data.get("issuer"),
                model_name=issuer_data.get("model"),
                provider_details=issuer_data.get("details"),
            )
            history.append(response)
            continue
        content = _convert_content(message)
        part: ai.ModelRequestPart = ai.UserPromptPart(content)
        if message.role == "tool":
            name = tool_names_by_id.get(message.call_id, "")
            part = ai.ToolReturnPart(name, content, message.call_id, outcome="failed" if message.failed else "success")
        if history and isinstance(last := history[-1], ai.ModelRequest):
            last.parts = [*last.parts, part]
        else:
            history.append(ai.ModelRequest([part]))
    return history


def convert_response(response: ai.ModelResponse, issuer_id: str, *, is_complete: bool) -> Message:
    """Convert `response` from `issuer_id`. Empty tool arguments become `{}` only if `is_complete` is true."""
    default_arguments = "{}" if is_complete else ""
    text = "".join(part.content for part in response.parts if isinstance(part, ai.TextPart))
    calls = tuple(
        ToolCall(part.tool_call_id, part.tool_name, _serialize_arguments(part.args) or default_arguments)
        for part in response.tool_calls
    )
    metadata_list = [
        _extract_part_metadata(part) for part in response.parts if part.part_kind in _STORED_FIELDS_BY_KIND
    ]
    # Anthropic reports here that it dropped stale thinking blocks. Without the report, each later request fails once.
    transformations = (response.provider_details or {}).get("input_transformations")
    if not transformations and all(metadata.keys() <= {"kind", "length"} for metadata in metadata_list):
        return Message("assistant", text, calls)
    issuer_data: dict[str, Any] = {
        "issuer": response.provider_name,
        "model": response.model_name,
        "parts": metadata_list,
    }
    if transformations:
        issuer_data["details"] = {"input_transformations": to_jsonable_python(transformations)}
    return Message("assistant", text, calls, provider_data={issuer_id: issuer_data})


def _convert_content(message: Message) -> str | list[ai.UserContent]:
    if not message.images:
        return message.text
    images = [ai.BinaryContent(base64.b64decode(image.data), media_type=image.media_type) for image in message.images]
    return [message.text, *images]


def _serialize_arguments(arguments: str | dict[str, Any] | None) -> str:
    if isinstance(arguments, dict):
        return json.dumps(arguments, ensure_ascii=False)
    return arguments or ""


def _extract_part_metadata(part: ai.ModelResponsePart) -> dict[str, Any]:
    fields = {
        name: value for name in _STORED_FIELDS_BY_KIND[part.part_kind] if (value := getattr(part, name)) is not None
    }
    if isinstance(part, ai.TextPart):
        fields["length"] = len(part.content)
    return {"kind": part.part_kind, **to_jsonable_python(fields, bytes_mode="base64")}


def _rebuild_response_parts(message: Message, metadata_list: list[JsonObject]) -> Iterator[ai.ModelResponsePart]:
    text = message.text
    calls = list(message.calls)
    lengths = [metadata["length"] for metadata in metadata_list if metadata["kind"] == "text"]
    # If the text has changed, the offsets of its parts are unknown, and the first part gets all of it.
    is_unchanged = sum(lengths) == len(text)
    for metadata in metadata_list:
        fields = {name: metadata[name] for name in _STORED_FIELDS_BY_KIND[metadata["kind"]] if name in metadata}
        if metadata["kind"] == "thinking":
            yield ai.ThinkingPart(**fields)
        elif metadata["kind"] == "tool-call":
            if calls:
                yield _create_call_part(calls.pop(0), fields)
        else:
            end = metadata["length"] if is_unchanged else len(text)
            if text[:end] or "provider_details" in fields:  # Google may sign an empty text
                yield ai.TextPart(text[:end], **fields)
            text = text[end:]
    if text:
        yield ai.TextPart(text)
    yield from (_create_call_part(call, {}) for call in calls)


def _create_call_part(call: ToolCall, fields: JsonObject) -> ai.ToolCallPart:
    return ai.ToolCallPart(call.name, parse_json_object(call.arguments) or {}, call.id, **fields)
