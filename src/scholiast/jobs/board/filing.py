"""The rules for a task that an expert files: it inherits the run's taint, and a part of the run's budget."""

import time
from collections.abc import Sequence
from dataclasses import replace

from scholiast.agent.tools.registry import ToolContext
from scholiast.core.errors import ScholiastError
from scholiast.jobs.board.runner import TaskRunner
from scholiast.jobs.board.service import BoardService
from scholiast.jobs.board.task import Task, TaskRecord, TaskState
from scholiast.jobs.run_repository import list_runs

_MAX_DEPTH = 3
_MAX_OPEN_TASKS = 10  # for one conversation, or for one task
_BUDGET_FRACTION = 0.5


def file_expert_task(
    board: BoardService, task: Task, assignee: str, allowed_experts: Sequence[str], context: ToolContext
) -> str:
    """Store `task` for `assignee` on behalf of the conversation in `context`, and return its id."""
    if assignee not in map(str.lower, allowed_experts):
        raise ScholiastError(f"You may file tasks only for: {', '.join(allowed_experts)}.")
    conversation = context.transcript.name
    parent = _find_running_task(board.runner, conversation)
    depth = parent.state.depth + 1 if parent else 1
    if depth > _MAX_DEPTH:
        raise ScholiastError(f"Filed tasks may be nested only {_MAX_DEPTH} deep. Do the work yourself.")
    filed_tasks = [
        (runner.expert_name, record)
        for runner in board.runner.iterate_runners()
        for record in runner.list_tasks()
        if record.state.conversation == conversation or (parent and record.state.parent == parent.id)
    ]
    for expert_name, record in filed_tasks:
        is_same_task = expert_name == assignee and record.task.prompt == context.redact(task.prompt)
        if is_same_task and record.state.conversation != conversation and record.status not in ("failed", "cancelled"):
            return record.id  # an earlier attempt of the parent filed it
    if sum(record.status in ("proposed", "todo", "running") for _, record in filed_tasks) >= _MAX_OPEN_TASKS:
        raise ScholiastError(f"You already have {_MAX_OPEN_TASKS} unfinished tasks on the board.")
    # A dependency's result goes to the assignee, so an arbitrary id would disclose another expert's work.
    if unknown_ids := set(task.depends_on).difference(record.id for _, record in filed_tasks):
        raise ScholiastError(f"depends_on contains {min(unknown_ids)}, which is not a task that you filed.")
    state = TaskState(
        time.time(),
        filed_by=board.runner.expert_name,
        conversation=conversation,
        parent=parent.id if parent else "",
        depth=depth,
        tainted_by=tuple(context.permissions.tainted_by),
    )
    with context.budget_tracker.transfer_run_budget(_BUDGET_FRACTION) as limits:
        return board.store_task(replace(task, limits=limits), assignee, "todo", state)


def _find_running_task(runner: TaskRunner, conversation: str) -> TaskRecord | None:
    """Return the task that `conversation` is performing, if any."""
    records = runner.list_tasks(["running"])
    with runner.database.read() as connection:
        for record in records:
            if any(job_run.conversation == conversation for job_run in list_runs(connection, record.run_name, limit=1)):
                return record
    return None
