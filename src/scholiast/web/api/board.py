"""Routes for the task board. It spans every expert of the home, so even reading it needs the owner's role."""

from collections.abc import Sequence
from dataclasses import dataclass

from fastapi import APIRouter
from pydantic import Field

from scholiast.expert import Expert
from scholiast.jobs.board.task import Task
from scholiast.jobs.board.views import TaskView
from scholiast.web.api.jobs import JobOptions, VersionRequest
from scholiast.web.routing import ExpertDependency, JsonRoute, requires_role
from scholiast.web.streams import EventStream
from scholiast.web.versions import compute_task_version, require_version

router = APIRouter(route_class=JsonRoute, prefix="/board", tags=["Board"])


class NewTaskRequest(JobOptions):
    assignee: str = Field("", description="By default, this expert.")
    depends_on: list[str] = Field([], description="The ids of the tasks that must be done first.")


class RetryRequest(VersionRequest):
    note: str = Field("", description="It is added to the task's prompt.")
    limits: dict[str, float] = Field({}, description="These replace the task's own.")


@dataclass(frozen=True)
class TaskDetails:
    view: TaskView
    version: str


@router.get("")
@requires_role("owner")
def list_tasks(expert: ExpertDependency) -> Sequence[TaskView]:
    """List the tasks of every expert, oldest first."""
    return expert.board.list()


@router.post("")
@requires_role("owner")
def add_task(expert: ExpertDependency, body: NewTaskRequest) -> TaskDetails:
    """Add a task. The worker runs it when its dependencies are done."""
    task = Task(depends_on=tuple(body.depends_on), **body.to_fields())
    return _create_details(expert.board.add(task, body.assignee))


@router.get("/{id}")
@requires_role("owner")
def show_task(expert: ExpertDependency, id: str) -> TaskDetails:
    """Get a task with its runs."""
    return _create_details(expert.board.show(id))


@router.post("/{id}/run", response_class=EventStream)
@requires_role("owner")
async def run_task(expert: ExpertDependency, id: str, body: VersionRequest) -> EventStream:
    """Run a ready task now. The last line is a `TaskView` or an `Error`."""
    return EventStream(lambda stream: expert.board.run(_resolve_shown_task(expert, id, body), stream.send_event))


@router.post("/{id}/approve")
@requires_role("owner")
def approve_task(expert: ExpertDependency, id: str, body: VersionRequest) -> TaskDetails:
    """Allow a proposed task to run."""
    return _create_details(expert.board.approve(_resolve_shown_task(expert, id, body)))


@router.post("/{id}/complete")
@requires_role("owner")
def complete_task(expert: ExpertDependency, id: str, body: VersionRequest) -> TaskDetails:
    """Mark a task as done."""
    return _create_details(expert.board.complete(_resolve_shown_task(expert, id, body)))


@router.post("/{id}/retry")
@requires_role("owner")
def retry_task(expert: ExpertDependency, id: str, body: RetryRequest) -> TaskDetails:
    """Queue a task again, with a new budget."""
    return _create_details(expert.board.retry(_resolve_shown_task(expert, id, body), body.note, body.limits))


@router.post("/{id}/cancel")
@requires_role("owner")
def cancel_task(expert: ExpertDependency, id: str) -> TaskDetails:
    """Cancel a task. A run stops before its next tool call."""
    return _create_details(expert.board.cancel(id))


@router.post("/{id}/deliver")
@requires_role("owner")
def retry_task_deliveries(expert: ExpertDependency, id: str) -> TaskDetails:
    """Retry a task's undelivered results, without running it."""
    return _create_details(expert.board.deliver(id))


def _create_details(view: TaskView) -> TaskDetails:
    return TaskDetails(view, compute_task_version(view))


def _resolve_shown_task(expert: Expert, task_id: str, body: VersionRequest) -> str:
    """Return the full id for `task_id`, unless the task has changed since the version in `body`."""
    view = expert.board.show(task_id)
    require_version("task", compute_task_version(view), body.version)
    return view.id
