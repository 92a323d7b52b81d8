"""The fields of a chat-completions request that differ between providers."""

from typing import Any

from scholiast.models.endpoint import Endpoint
from scholiast.models.messages import JsonObject, Request

# llama.cpp, vLLM and SGLang pass these variables to the chat template. Templates differ in the name that they read.
_TEMPLATE_FIELDS = {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}
_EFFORT_FIELDS = {"reasoning_effort": "none"}
_NO_THINKING_FIELDS_BY_PROVIDER: dict[str, JsonObject] = {
    "compatible": {**_TEMPLATE_FIELDS, **_EFFORT_FIELDS},
    "deepseek": {"thinking": {"type": "disabled"}},
    "llamacpp": _TEMPLATE_FIELDS,
    "local": _TEMPLATE_FIELDS,
    "openrouter": {"reasoning": {"effort": "none"}},
    "together": {"reasoning": {"enabled": False}},
    "vllm": _TEMPLATE_FIELDS,
}


def build_provider_fields(request: Request, endpoint: Endpoint) -> dict[str, Any]:
    """Return the fields that `endpoint` needs for `request`. A field that the server rejects can be omitted."""
    fields: dict[str, Any] = {}
    if not request.allows_thinking:
        fields |= _NO_THINKING_FIELDS_BY_PROVIDER.get(endpoint.provider, _EFFORT_FIELDS)
    if endpoint.is_openrouter:  # by default it removes the middle of a prompt that exceeds a small window
        fields["plugins"] = [{"id": "context-compression", "enabled": False}]
    return fields
