"""The `delegate_task` tool. Its parameters have the names that Hermes uses."""

from collections import Counter
from collections.abc import Callable, Collection, Generator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, NotRequired, Protocol, TypedDict

from scholiast.agent.conversation import Conversation
from scholiast.agent.events import Event, Result
from scholiast.agent.tool_output import ToolOutput
from scholiast.agent.tools.definition import Tool, ToolArgumentError, define_tool
from scholiast.agent.tools.hermes_names import TOOLSETS_BY_HERMES_NAME
from scholiast.agent.tools.registry import ToolContext
from scholiast.core.errors import ScholiastError

_MAX_SUBAGENTS_PER_TURN = 12
# A subagent proposes nothing, cannot delegate, and shares no browser profile or MCP session with its siblings.
_INHERITED_TOOLSETS = ("files", "terminal", "web", "knowledge", "archive", "skills")


class _Task(TypedDict):
    goal: str
    context: NotRequired[str]
    toolsets: NotRequired[list[str]]


class SubagentFactory(Protocol):
    def open_subagent(
        self, parent: ToolContext, toolset_names: Collection[str], max_steps: int | None
    ) -> Conversation: ...


@dataclass(frozen=True)
class DelegationToolset:
    get_factory: Callable[[], SubagentFactory]

    def create_tools(self, context: ToolContext) -> list[Tool]:
        if context.shell is None:
            return []
        return [define_tool(_Delegator(context, self.get_factory).delegate_task)]


class _Delegator:
    def __init__(self, parent: ToolContext, get_factory: Callable[[], SubagentFactory]) -> None:
        self._parent = parent
        self._get_factory = get_factory
        self._subagent_counts: Counter[int | None] = Counter()  # by the id of the parent's run

    def delegate_task(
        self,
        goal: str = "",
        context: Annotated[str, "paths, facts and constraints that the subagents need"] = "",
        toolsets: Annotated[list[str] | None, f"default: all of {', '.join(_INHERITED_TOOLSETS)}"] = None,
        tasks: Annotated[list[_Task] | None, "instead of goal: independent tasks, which run in parallel"] = None,
        max_iterations: Annotated[int | None, "steps for each subagent"] = None,
    ) -> Generator[Event, None, ToolOutput]:
        """Give a task to a subagent, which shares your workspace and budget but sees none of this conversation.
        Only its report comes back. Verify what it claims."""
        from scholiast.agent.delegation.subagents import Subagent, run_subagents

        if bool(goal.strip()) == bool(tasks):
            raise ToolArgumentError("Give exactly one of the parameters goal and tasks.")
        if max_iterations is not None and max_iterations < 1:
            raise ToolArgumentError(f"The parameter max_iterations is {max_iterations}, but must be at least 1.")
        subagents = []
        for task in tasks or [_Task(goal=goal)]:
            toolset_names = self._select_toolsets(task.get("toolsets") or toolsets)
            open_conversation = partial(self._get_factory().open_subagent, self._parent, toolset_names, max_iterations)
            subagents.append(Subagent(_render_prompt(task, context), open_conversation))
        self._count_subagents(len(subagents))
        assert self._parent.shell
        self._parent.shell.ensure_checkpoint()  # before any thread starts, so that it precedes every write
        results = yield from run_subagents(subagents, self._parent.permissions)
        return _create_output(results)

    def _select_toolsets(self, requested_names: Sequence[str] | None) -> list[str]:
        available_names = [name for name in _INHERITED_TOOLSETS if name in self._parent.tools.toolset_names]
        if not requested_names:
            return available_names
        names = [TOOLSETS_BY_HERMES_NAME.get(name, name) for name in requested_names]
        if unavailable_names := [name for name in names if name not in available_names]:
            raise ScholiastError(
                f"A subagent cannot have the toolset {unavailable_names[0]}. There are: {', '.join(available_names)}."
            )
        return names

    def _count_subagents(self, requested_count: int) -> None:
        run_id = self._parent.budget_tracker.run_id
        remaining_count = _MAX_SUBAGENTS_PER_TURN - self._subagent_counts[run_id]
        if requested_count > remaining_count:
            raise ScholiastError(
                f"Not run: a turn can start {_MAX_SUBAGENTS_PER_TURN} subagents, and {remaining_count} remain."
            )
        self._subagent_counts[run_id] += requested_count


def _render_prompt(task: _Task, shared_context: str) -> str:
    """The prefix keeps a goal from being read as the owner's `/skill` command."""
    if not task["goal"].strip():
        raise ToolArgumentError("The parameter goal of a task is empty.")
    contexts = [f"Context: {text}" for text in (shared_context, task.get("context")) if text]
    return "\n\n".join([f"Goal: {task['goal']}", *contexts])


def _create_output(results: Sequence[Result]) -> ToolOutput:
    """The failures come last, because the truncation of a long output removes its middle."""
    sections = []
    failures = []
    for number, result in enumerate(results, start=1):
        heading = f"[Subagent {number}: {result.status}; conversation {result.conversation or 'none'}]"
        if result.status == "done":
            sections.append(f"{heading}\n{result.text}")
            continue
        sections.append(f"{heading}\nIts work is incomplete. Its last message: {result.text or '(none)'}")
        failures.append(f"Subagent {number} {result.status}: {result.reason}")
    return ToolOutput("\n\n".join(sections + failures), failed=bool(failures))
