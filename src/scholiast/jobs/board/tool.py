"""The `file_task` tool, which exists only if `agent.assign` names the experts that may be assigned tasks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from scholiast.agent.tool_output import ToolOutput
from scholiast.agent.tools.definition import Tool, define_tool
from scholiast.agent.tools.registry import ToolContext

if TYPE_CHECKING:
    from scholiast.jobs.board.service import BoardService


@dataclass(frozen=True)
class BoardToolset:
    allowed_experts: Sequence[str]
    get_board: Callable[[], BoardService]

    def create_tools(self, context: ToolContext) -> list[Tool]:
        if not (self.allowed_experts and context.is_work):
            return []

        @define_tool
        def file_task(
            expert: str,
            prompt: str,
            expect: Annotated[list[str] | None, "phrases that its answer must contain"] = None,
            expect_files: Annotated[list[str] | None, "files that must exist afterwards"] = None,
            depends_on: Annotated[list[str] | None, "ids of tasks that you filed, whose results it needs"] = None,
        ) -> ToolOutput:
            from scholiast.jobs.board.filing import file_expert_task
            from scholiast.jobs.board.task import Task

            # A command check is not offered, as it would run even if the assignee has no terminal.
            checks = [("expect", phrase) for phrase in expect or ()] + [("file", path) for path in expect_files or ()]
            task = Task(prompt, tuple(depends_on or ()), context.transcript.workspace, checks=tuple(checks))
            task_id = file_expert_task(self.get_board(), task, expert.lower(), self.allowed_experts, context)
            return ToolOutput(f"Filed as task {task_id}. It has not run yet; its result will be on the owner's board.")

        description = (
            "Put a task on the board, for an expert to do later in this workspace. It sees only your prompt. "
            f"There are: {', '.join(self.allowed_experts)}."
        )
        return [replace(file_task, spec=replace(file_task.spec, description=description))]
