"""The registry of toolsets, and the tools that it creates for one conversation."""

from collections.abc import Callable, Container, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Protocol

from scholiast.agent.context_window import parse_tool_arguments
from scholiast.agent.permissions import PermissionGuard
from scholiast.agent.recording import Playback, Recording
from scholiast.agent.shell import Shell
from scholiast.agent.tool_output import ToolOutput
from scholiast.agent.tools.active_skills import ActiveSkills
from scholiast.agent.tools.deferred import (
    CALL_TOOL_NAME,
    DESCRIBE_TOOL_NAME,
    DeferredSchemas,
    ToolGroup,
    format_schema,
)
from scholiast.agent.tools.definition import Tool, ToolArgumentError, ToolStream
from scholiast.conversations.transcript import Transcript
from scholiast.core.errors import ScholiastError
from scholiast.core.redaction.redactor import Redactor
from scholiast.instructions.prompt_context import PromptContext
from scholiast.models.budget import BudgetTracker
from scholiast.models.messages import ToolCall, ToolSpec

WORK_PURPOSE = "work"
DELEGATION_PURPOSE = "delegate"
SHARED_PURPOSE = "shared"  # also the origin of a conversation that people other than the owner can read


class ConversationTools:
    """The tools of one conversation."""

    def __init__(self) -> None:
        self.notices: list[str] = []  # the next turn reports these to the user
        self.recording = Recording()  # of the current task's calls to web sites
        self.playback = Playback(self.recording)  # answers those calls in a replay
        self.toolset_names: set[str] = set()  # of the enabled toolsets
        self._tools: dict[str, Tool] = {}
        self._sent_specs: list[ToolSpec] = []
        self._deferred_schemas = DeferredSchemas()
        self._stored_text_tools = {DESCRIBE_TOOL_NAME}
        self._resources = ExitStack()

    @property
    def specs(self) -> list[ToolSpec]:
        """The schemas that each request contains."""
        return [*self._sent_specs, *self._deferred_schemas.create_request_specs()]

    @property
    def names(self) -> list[str]:
        """The names of all tools, including the deferred ones."""
        return list(self._tools)

    def add(self, tools: Iterable[Tool], returns_stored_text: bool = False, deferred: ToolGroup | None = None) -> None:
        """Add `tools`. Set `returns_stored_text` if they only repeat stored text, which is not new evidence.

        With `deferred`, requests name only that group, and the model asks for the schemas when it needs them.
        """
        for tool in tools:
            self._tools[tool.spec.name] = tool
            if deferred:
                self._deferred_schemas.add_spec(deferred, tool.spec)
            else:
                self._sent_specs.append(tool.spec)
            if returns_stored_text:
                self._stored_text_tools.add(tool.spec.name)

    def add_cleanup(self, callback: Callable[[], object]) -> None:
        """Call `callback` when the conversation is closed."""
        self._resources.callback(callback)

    def pop_notices(self) -> list[str]:
        notices = self.notices
        self.notices = []
        return notices

    def returns_stored_text(self, tool_name: str) -> bool:
        return tool_name in self._stored_text_tools

    def run(self, call: ToolCall) -> ToolOutput:
        """Like `stream`, but discard the events."""
        events = self.stream(call)
        try:
            while True:
                next(events)
        except StopIteration as stop:
            output: ToolOutput = stop.value
        return output

    def stream(self, call: ToolCall) -> ToolStream:
        """Run `call`. An invalid call or a tool's error becomes a failed output, so that the model can recover."""
        if call.name == CALL_TOOL_NAME:  # `unwrap_tool_call` found no call in it
            return ToolOutput(
                "Not run: give the parameters name and arguments. Call other tools, such as terminal, directly.",
                failed=True,
            )
        if call.name not in self._tools and call.name != DESCRIBE_TOOL_NAME:
            return ToolOutput(f"There is no tool {call.name}. There are: {', '.join(self._tools)}.", failed=True)
        arguments = parse_tool_arguments(call)
        if arguments is None:
            return ToolOutput(f"Not run: the arguments are not one JSON object: {call.arguments[:200]}", failed=True)
        try:
            if call.name == DESCRIBE_TOOL_NAME:
                return self._deferred_schemas.describe_tools(arguments)
            output = self._tools[call.name].run(arguments)
            return output if isinstance(output, ToolOutput) else (yield from output)
        except ToolArgumentError as error:
            spec = self._tools[call.name].spec
            schema = "" if spec in self._sent_specs else f"\n{format_schema(spec)}"
            return ToolOutput(f"Error: {error}{schema}", failed=True)
        except (ScholiastError, OSError, ValueError) as error:  # ValueError: a NUL or a lone surrogate in a path
            return ToolOutput(f"Error: {error}", failed=True)

    def close(self) -> None:
        self._resources.close()


@dataclass(frozen=True, kw_only=True)
class ToolContext:
    """The state of the conversation that tools are created for."""

    transcript: Transcript
    tools: ConversationTools
    permissions: PermissionGuard
    budget_tracker: BudgetTracker
    prompt_context: PromptContext
    redact: Redactor
    purpose: str  # recorded with each model call: "work", "replay", "consult", "delegate", "shared" or "build"
    origin: str  # what opened the conversation this time, such as "chat", "run" or "job"
    shell: Shell | None  # None in a consultation, which has no workspace
    skills: ActiveSkills

    @property
    def is_work(self) -> bool:
        """Whether this is a chat, run or job, as opposed to a replay, consultation, subagent or build step."""
        return self.purpose == WORK_PURPOSE


class Toolset(Protocol):
    def create_tools(self, context: ToolContext) -> Iterable[Tool]:
        """Return the tools for the conversation in `context`, or none if they do not apply to it."""


@dataclass(frozen=True)
class _Registration:
    name: str
    toolset: Toolset
    always_enabled: bool
    returns_stored_text: bool
    deferred: ToolGroup | None


class ToolsetRegistry:
    def __init__(self) -> None:
        self._registrations: list[_Registration] = []

    def register(
        self,
        name: str,
        toolset: Toolset,
        *,
        always_enabled: bool = False,
        returns_stored_text: bool = False,
        deferred: ToolGroup | None = None,
    ) -> None:
        """Register `toolset`. It is used if `agent.tools` contains `name`, or if `always_enabled` is true.

        Several toolsets can share a name. See `ConversationTools.add` for `returns_stored_text` and `deferred`.
        """
        self._registrations.append(_Registration(name, toolset, always_enabled, returns_stored_text, deferred))

    def add_tools(self, context: ToolContext, enabled_names: Container[str]) -> None:
        """Add the tools of each toolset in `enabled_names` to `context.tools`, in registration order."""
        for registration in self._registrations:
            if registration.always_enabled or registration.name in enabled_names:
                context.tools.toolset_names.add(registration.name)
                tools = registration.toolset.create_tools(context)
                context.tools.add(tools, registration.returns_stored_text, registration.deferred)
