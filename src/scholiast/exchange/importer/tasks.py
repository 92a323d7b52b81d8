"""Converting the unfinished tasks of Hermes's kanban boards to proposed board tasks."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import TYPE_CHECKING

from scholiast.agent.workspace import ensure_default_workspace
from scholiast.core.errors import ScholiastError
from scholiast.core.redaction.redactor import Redactor
from scholiast.exchange.importer.targets import create_target, format_chat
from scholiast.exchange.readers.agent import ExternalAgent, SkippedItem, get_nested_scalar, get_nested_text
from scholiast.exchange.readers.directory import AgentDirectory, record_failure
from scholiast.exchange.readers.hermes import resolve_skill_names
from scholiast.exchange.readers.kanban import KanbanTask, read_kanban_boards
from scholiast.jobs.board.task import Task
from scholiast.learning.screening.normalization import format_quote

if TYPE_CHECKING:
    from scholiast.jobs.board.service import BoardService

_UNSUPPORTED_COLUMNS = (
    *("priority", "tenant", "project_id", "branch_name", "model_override", "max_retries", "goal_mode"),
    "workflow_template_id",
)


@dataclass(frozen=True)
class ImportedTask:
    id: str  # empty in a dry run
    assignee: str
    title: str


@dataclass
class TaskImporter:
    directory: AgentDirectory
    agents: Mapping[str, ExternalAgent]  # by profile; the default profile receives the omissions and the failures
    experts: Mapping[str, str]  # by profile
    task_ids: dict[str, str]  # of the tasks that have been imported, by `TaskState.source`
    redactor: Redactor
    tainted_by: list[str]
    get_board: Callable[[], BoardService] | None  # None in a dry run
    _agent: ExternalAgent = field(init=False)

    def __post_init__(self) -> None:
        self._agent = self.agents["default"]

    def import_tasks(self) -> Iterator[ImportedTask]:
        """Propose the tasks that were not imported earlier, each after its dependencies."""
        for file, tasks in read_kanban_boards(self.directory, self._agent).items():
            with record_failure(self._agent, file):
                yield from self._import_board(file, tasks)

    def _import_board(self, file: str, tasks: dict[str, KanbanTask]) -> Iterator[ImportedTask]:
        unfinished = {task_id: task for task_id, task in tasks.items() if not task.is_finished}
        if finished_count := len(tasks) - len(unfinished):
            self._agent.skipped.append(SkippedItem(file, f"Tasks that are done or archived: {finished_count:,}."))
        graph = {
            task_id: [parent_id for parent_id in task.parent_ids if parent_id in unfinished]
            for task_id, task in unfinished.items()
        }
        try:
            ordered_ids = list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            raise ScholiastError(f"These tasks depend on each other: {', '.join(error.args[1])}.") from None
        for task_id in ordered_ids:
            source = _format_source(file, task_id)
            if source in self.task_ids:
                continue
            title = format_quote(self.redactor(get_nested_text(tasks[task_id].row, "title")))
            with record_failure(self._agent, f"{file}: {title}"):
                parent_sources = [_format_source(file, parent_id) for parent_id in graph[task_id]]
                if not all(parent_source in self.task_ids for parent_source in parent_sources):
                    raise ScholiastError("A task that it depends on was not imported.")
                omissions: list[str] = []
                task, assignee = self._convert_task(tasks[task_id], tasks, omissions)
                task = replace(task, depends_on=tuple(self.task_ids[parent] for parent in parent_sources))
                self.task_ids[source] = self._propose_task(task, source, assignee)
                self._agent.skipped += [SkippedItem(f"{file}: {title}", omission) for omission in omissions]
                yield ImportedTask(self.task_ids[source], assignee, title)

    def _propose_task(self, task: Task, source: str, assignee: str) -> str:
        if not self.get_board:
            return ""
        task = replace(task, workspace=task.workspace or str(ensure_default_workspace(assignee)))
        return self.get_board().propose(task, source, assignee, self.tainted_by)

    def _convert_task(self, task: KanbanTask, tasks: dict[str, KanbanTask], omissions: list[str]) -> tuple[Task, str]:
        """Return the task and its assignee, and append what it loses to `omissions`."""
        row = task.row
        profile = get_nested_text(row, "assignee") or "default"
        if profile not in self.experts:
            omissions.append(f"Its assignee {profile} was not imported, so it goes to {self.experts['default']}.")
            profile = "default"
        lost_parts = [column for column in _UNSUPPORTED_COLUMNS if row.get(column)]
        if row.get("status") not in ("todo", "ready"):
            lost_parts.append(f"status {get_nested_text(row, 'status')}")
        lost_parts += [f"attachment {get_nested_text(attachment, 'filename')}" for attachment in task.attachments]
        workspace = self._get_usable_workspace(task)
        if row.get("workspace_path") and not workspace:
            lost_parts.append(f"workspace {get_nested_text(row, 'workspace_path')}")
        if lost_parts:
            omissions.append(f"The task is imported without its {', '.join(lost_parts)}.")
        targets = []
        for subscription in task.subscriptions:
            try:
                targets.append(create_target(get_nested_text(subscription, "platform"), format_chat(subscription)))
            except ScholiastError as error:
                omissions.append(str(error))
        skills: tuple[str, ...] = ()
        with suppress(ValueError):  # Hermes also ignores a value that is not JSON
            skills = resolve_skill_names(self.agents[profile], {"skills": json.loads(get_nested_text(row, "skills"))})
        max_seconds = row.get("max_runtime_seconds")
        limits = {"agent.max_seconds": float(max_seconds)} if isinstance(max_seconds, int) and max_seconds > 0 else {}
        prompt = self.redactor(_format_prompt(task, tasks))
        converted = Task(prompt, workspace=workspace, skills=skills, limits=limits, deliver=tuple(targets))
        return converted, self.experts[profile]

    def _get_usable_workspace(self, task: KanbanTask) -> str:
        """Return the task's directory, or "" if it is missing or would give the task Hermes's own files."""
        path = Path(get_nested_text(task.row, "workspace_path"))
        if not (path.is_absolute() and path.is_dir()):
            return ""
        root = self.directory.root
        return "" if path.resolve().is_relative_to(root) or root.is_relative_to(path.resolve()) else str(path)


def _format_source(file: str, task_id: str) -> str:
    return f"hermes:kanban:{Path(file).parent.name or 'default'}:{task_id}"


def _format_prompt(task: KanbanTask, tasks: dict[str, KanbanTask]) -> str:
    """Join the title, the body, the comments and the results of the finished dependencies."""
    paragraphs = [get_nested_text(task.row, "title"), get_nested_text(task.row, "body")]
    for comment in task.comments:
        paragraphs.append(f"Comment by {get_nested_scalar(comment, 'author')}: {get_nested_text(comment, 'body')}")
    for parent in (tasks[parent_id] for parent_id in task.parent_ids if parent_id in tasks):
        summaries = [get_nested_text(run, "summary") for run in parent.runs if run.get("outcome") == "completed"]
        result = get_nested_text(parent.row, "result") or "".join(summaries[-1:])
        if parent.is_finished and result:
            paragraphs.append(f'Result of the finished task "{get_nested_text(parent.row, "title")}": {result}')
    return "\n\n".join(filter(None, map(str.strip, paragraphs)))
