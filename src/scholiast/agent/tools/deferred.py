"""Deferred tools, whose schemas the model requests when it needs them.

A schema arrives as a tool result, and the call goes through `invoke_loaded_tool`. The list of tools in a request
therefore never changes, so the provider's prompt cache and its signed reasoning stay valid.
"""

import json
from dataclasses import asdict, dataclass, replace

from scholiast.agent.context_window import parse_tool_arguments
from scholiast.agent.tool_output import ToolOutput
from scholiast.core.errors import ScholiastError
from scholiast.models.messages import JsonObject, ToolCall, ToolSpec

DESCRIBE_TOOL_NAME = "tool_describe"
# Not "tool_call": chat templates use that tag, so a small model would send every call through this tool.
CALL_TOOL_NAME = "invoke_loaded_tool"

_CALL_SPEC = ToolSpec(
    CALL_TOOL_NAME,
    f"Call a tool from {DESCRIBE_TOOL_NAME}.",
    {
        "type": "object",
        "properties": {"name": {"type": "string"}, "arguments": {"type": "object", "additionalProperties": True}},
        "required": ["name", "arguments"],
    },
)


@dataclass(frozen=True)
class ToolGroup:
    """Tools whose schemas are deferred together. Both fields are sent with every request, so keep them short."""

    name: str
    summary: str


class DeferredSchemas:
    def __init__(self) -> None:
        self._specs_by_group: dict[ToolGroup, list[ToolSpec]] = {}

    def add_spec(self, group: ToolGroup, spec: ToolSpec) -> None:
        self._specs_by_group.setdefault(group, []).append(spec)

    def create_request_specs(self) -> list[ToolSpec]:
        """Return the specs that a request contains instead of the deferred ones."""
        if not self._specs_by_group:
            return []
        parameters = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
        return [ToolSpec(DESCRIBE_TOOL_NAME, f"Get more tools: {self._format_groups()}.", parameters), _CALL_SPEC]

    def describe_tools(self, arguments: JsonObject) -> ToolOutput:
        """Return the schemas of the group or the tool that `arguments` names."""
        name = arguments.get("name")
        specs = [
            spec for group, specs in self._specs_by_group.items() for spec in specs if name in (group.name, spec.name)
        ]
        if not specs:
            raise ScholiastError(f"The parameter name is {name!r}, but must be one of: {self._format_groups()}.")
        return ToolOutput("\n".join([f"Call these with {CALL_TOOL_NAME}:", *map(format_schema, specs)]))

    def _format_groups(self) -> str:
        return ", ".join(f"{group.name} ({group.summary})" for group in self._specs_by_group)


def format_schema(spec: ToolSpec) -> str:
    return json.dumps(asdict(spec), ensure_ascii=False, separators=(",", ":"))


def unwrap_tool_call(call: ToolCall) -> ToolCall:
    """Return the call inside an `invoke_loaded_tool`. Any other `call`, or one with no name, is returned as it is."""
    if call.name != CALL_TOOL_NAME:
        return call
    wrapper = parse_tool_arguments(call) or {}
    name = wrapper.pop("name", None)
    if not isinstance(name, str):
        return call
    # Some models put the arguments beside the name, or encode them as a string.
    arguments = wrapper.pop("arguments", None) or wrapper
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False)
    return replace(call, name=name, arguments=arguments)
