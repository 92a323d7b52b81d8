"""Converting a `Request` to the body of an `/api/chat` request."""

from typing import Any

from scholiast.models.endpoint import Endpoint
from scholiast.models.messages import JsonObject, Request, ToolCall, parse_json_object
from scholiast.models.ollama.metadata import ModelMetadata


def build_request_body(request: Request, endpoint: Endpoint, metadata: ModelMetadata) -> JsonObject:
    """Return the JSON body for `request` to `endpoint`, whose model has `metadata`."""
    options = {"num_ctx": metadata.context_tokens, "repeat_penalty": metadata.repeat_penalty}
    if request.max_output_tokens:
        options["num_predict"] = request.max_output_tokens
    body: dict[str, Any] = {
        "model": endpoint.model,
        "messages": _convert_messages(request, endpoint.issuer_id),
        "options": options,
        "stream": True,
        "truncate": False,  # reject a prompt that exceeds the window, instead of dropping its oldest messages
        "shift": False,  # end a reply that fills the window, instead of dropping the start of the prompt
    }
    if request.tools:
        body["tools"] = [tool.to_function_definition() for tool in request.tools]
    if request.schema is not None:
        body["format"] = request.schema
    if not request.allows_thinking:  # true is never sent, because a model that cannot think rejects it
        body["think"] = False
    return body


def _convert_messages(request: Request, issuer_id: str) -> list[JsonObject]:
    converted_messages: list[JsonObject] = [{"role": "system", "content": request.system}] if request.system else []
    tool_names_by_id: dict[str, str] = {}
    for message in request.messages:
        converted: dict[str, Any] = {"role": message.role, "content": message.text}
        if thinking := message.provider_data.get(issuer_id, {}).get("thinking"):
            converted["thinking"] = thinking
        if message.images:
            converted["images"] = [image.data for image in message.images]
        if message.calls:
            tool_names_by_id = {call.id: call.name for call in message.calls}
            converted["tool_calls"] = [_convert_tool_call(call) for call in message.calls]
        if message.role == "tool":
            converted["tool_call_id"] = message.call_id
            converted["tool_name"] = tool_names_by_id.get(message.call_id, "")
        converted_messages.append(converted)
    return converted_messages


def _convert_tool_call(call: ToolCall) -> JsonObject:
    return {"id": call.id, "function": {"name": call.name, "arguments": parse_json_object(call.arguments) or {}}}
