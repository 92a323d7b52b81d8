"""The properties of a model, from Ollama's `/api/show`."""

import re
from dataclasses import dataclass

from scholiast.models.messages import JsonObject

_DEFAULT_MAX_CONTEXT_TOKENS = 32_768  # Ollama allocates the whole window at once, which takes gigabytes beyond this
# Older versions of Ollama default to 1.1, which penalizes copying a file name, a quote or the tool call tag.
_DEFAULT_REPEAT_PENALTY = 1.0
_NUMERIC_PARAMETER_PATTERN = re.compile(r"^(\w+)\s+(\d+(?:\.\d+)?(?:e\+\d+)?)\s*$", re.MULTILINE)


@dataclass(frozen=True)
class ModelMetadata:
    context_tokens: int
    parameter_count: int | None
    repeat_penalty: float
    supports_images: bool
    template_drops_calls: bool  # whether its template lists the tools but omits the calls in the history


def parse_metadata(response: JsonObject, configured_tokens: int | None, *, is_cloud: bool) -> ModelMetadata:
    """Parse the `/api/show` `response`. The window is `configured_tokens` if set, and at most the trained length."""
    model_info = response.get("model_info") or {}
    trained_tokens = int(model_info.get(f"{model_info.get('general.architecture')}.context_length") or 0)
    modelfile_parameters = dict(_NUMERIC_PARAMETER_PATTERN.findall(response.get("parameters") or ""))
    modelfile_tokens = int(float(modelfile_parameters.get("num_ctx", 0)))
    default_tokens = trained_tokens if is_cloud and trained_tokens else _DEFAULT_MAX_CONTEXT_TOKENS
    context_tokens = configured_tokens or modelfile_tokens or default_tokens
    template = response.get("template") or ""
    return ModelMetadata(
        context_tokens=min(context_tokens, trained_tokens or context_tokens),
        parameter_count=model_info.get("general.parameter_count"),
        repeat_penalty=float(modelfile_parameters.get("repeat_penalty", _DEFAULT_REPEAT_PENALTY)),
        supports_images="vision" in (response.get("capabilities") or ()),
        template_drops_calls=".Tools" in template and ".ToolCalls" not in template,
    )
