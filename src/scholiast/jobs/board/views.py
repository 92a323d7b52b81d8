"""The owner's view of the board: each task with its effective status, its runs and its spend."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from scholiast.jobs.board import repository
from scholiast.jobs.board.runner import TaskRunner
from scholiast.jobs.board.task import StoredStatus, Task
from scholiast.jobs.run_repository import JobRun, list_task_runs
from scholiast.models.messages import Usage

TaskStatus = StoredStatus | Literal["blocked"]


@dataclass(frozen=True)
class TaskView:
    id: str
    assignee: str
    status: TaskStatus  # "blocked" is a task to do that waits for a dependency
    reason: str
    task: Task
    created: datetime
    filed_by: str  # the expert that filed it, or ""
    parent: str  # the task whose run filed it, or ""
    source: str  # where it was imported from, or ""
    notes: tuple[str, ...]
    tainted_by: tuple[str, ...]  # at its filing and in its last run
    runs: tuple[JobRun, ...]  # newest first
    tokens: int  # of its runs, and those of the tasks that it filed, directly or not
    cost: float | None  # of the same runs; None if a price is unknown


def load_board(own_runner: TaskRunner) -> list[TaskView]:
    """Return the tasks of every expert, oldest first."""
    views = [view for runner in own_runner.iterate_runners() for view in _load_expert_views(runner)]
    views_by_id = {view.id: view for view in reversed(views)}  # a restored copy of an expert repeats ids
    filed_usage: dict[str, Usage] = defaultdict(Usage)
    for view in views_by_id.values():
        ancestor_ids = set()
        parent_id = view.parent
        while parent_id in views_by_id and parent_id not in ancestor_ids:
            ancestor_ids.add(parent_id)
            filed_usage[parent_id] += Usage(view.tokens, cost=view.cost)
            parent_id = views_by_id[parent_id].parent
    board = []
    for view in sorted(views, key=lambda view: view.created):
        usage = filed_usage[view.id] + Usage(view.tokens, cost=view.cost)
        board.append(_mark_if_blocked(replace(view, tokens=usage.tokens, cost=usage.cost), views_by_id))
    return board


def _load_expert_views(runner: TaskRunner) -> list[TaskView]:
    for task_id in runner.list_unsettled_ids():
        runner.recover_task(task_id)
    with runner.database.read() as connection:
        records = repository.list_tasks(connection)
        job_runs = list_task_runs(connection)
    runs_by_name = defaultdict(list)
    for job_run in runner.jobs.deliveries.attach_deliveries(job_runs):
        runs_by_name[job_run.job].append(job_run)
    views = []
    for record in records:
        state = record.state
        runs = runs_by_name[record.run_name]
        usage = sum((Usage(job_run.tokens, cost=job_run.cost) for job_run in runs), Usage())
        reason = state.reason
        if record.status == "todo" and not runner.has_model(record):
            reason = f"No chat model is set for {runner.expert_name}. Run: scholiast setup"
        view = TaskView(
            id=record.id,
            assignee=runner.expert_name,
            status=record.status,
            reason=reason,
            task=record.task,
            created=datetime.fromtimestamp(state.created).astimezone(),
            filed_by=state.filed_by,
            parent=state.parent,
            source=state.source,
            notes=state.notes,
            tainted_by=tuple(dict.fromkeys([*state.tainted_by, *(runs[0].tainted_by if runs else ())])),
            runs=tuple(runs),
            tokens=usage.tokens,
            cost=usage.cost,
        )
        views.append(view)
    return views


def _mark_if_blocked(view: TaskView, views_by_id: Mapping[str, TaskView]) -> TaskView:
    blockers = []
    for task_id in view.task.depends_on:
        status = views_by_id[task_id].status if task_id in views_by_id else "removed with its expert"
        if status != "done":
            blockers.append(f"{task_id} ({status})")
    if view.status != "todo" or not blockers:
        return view
    return replace(view, status="blocked", reason=f"It waits for {', '.join(blockers)}.")
