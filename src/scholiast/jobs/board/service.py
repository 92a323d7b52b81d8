"""The operations on the board, available as `Expert.board`. They reach the tasks of every expert in the home."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from sqlalchemy import Connection

from scholiast.core.errors import MisuseError, NotFoundError, ScholiastError
from scholiast.core.identity import get_current_actor
from scholiast.core.paths import resolve_expert_name
from scholiast.core.redaction.redactor import Redactor
from scholiast.instructions.access_control import is_same_person, is_two_person_approval_required
from scholiast.jobs.board import repository
from scholiast.jobs.board.runner import TaskRunner, replace_status
from scholiast.jobs.board.task import StoredStatus, Task, TaskRecord, TaskState
from scholiast.jobs.board.views import TaskView, load_board
from scholiast.jobs.delivery.targets import redact_url_targets
from scholiast.jobs.run_repository import list_runs
from scholiast.jobs.runner import EventCallback


class BoardService:
    """The methods match the verbs of `scholiast board`. A `task_id` can be a unique prefix."""

    def __init__(self, runner: TaskRunner, redact: Redactor) -> None:
        self.runner = runner
        self._redact = redact

    def add(self, task: Task, assignee: str = "") -> TaskView:
        """Add `task` for the expert `assignee`, by default this one. The worker runs it when it is ready.

        If the assignee's team requires two-person approval, it is proposed until another person approves it.
        """
        _require_owner()
        return self.show(self.store_task(task, assignee, "todo", TaskState(time.time())))

    def propose(self, task: Task, source: str, assignee: str = "", tainted_by: Sequence[str] = ()) -> str:
        """Add `task`, which does not run until the owner approves it, and return its id.

        `source` identifies it in the system that it is imported from. If `assignee` has a task with that source
        already, nothing is added.
        """
        _require_owner()
        with self._open_runner(assignee) as runner:
            for record in runner.list_tasks():
                if source and record.state.source == source:
                    return record.id
        state = TaskState(time.time(), source=source, tainted_by=tuple(tainted_by))
        return self.store_task(task, assignee, "proposed", state)

    def list(self) -> Sequence[TaskView]:
        """Return the tasks of every expert, oldest first."""
        return load_board(self.runner)

    def show(self, task_id: str) -> TaskView:
        """Return the task `task_id`, with its runs."""
        matches = [view for view in self.list() if task_id and view.id.startswith(task_id.lower())]
        if not matches:
            raise NotFoundError(f"There is no task {task_id}. `scholiast board` lists them.")
        if len({view.id for view in matches}) > 1:
            raise MisuseError(f"Several task ids start with {task_id}. Give more characters.")
        return next((view for view in matches if view.assignee == self.runner.expert_name), matches[0])

    def run(self, task_id: str, on_event: EventCallback = lambda event: None) -> TaskView:
        """Run the ready task `task_id` now, in this process. `on_event` receives the agent's events."""
        _require_owner()
        view = self.show(task_id)
        with self._open_runner(view.assignee) as runner:
            job_run = runner.run_task(view.id, on_event)
        view = self.show(view.id)
        if job_run is None:
            raise ScholiastError(f"The task {view.id} was not run. Its status is {view.status}. {view.reason}".strip())
        return view

    def approve(self, task_id: str) -> TaskView:
        """Allow the proposed task `task_id` to run."""
        return self._transition_task(task_id, ["proposed"], "todo", "Approved", _require_second_person)

    def complete(self, task_id: str) -> TaskView:
        """Mark `task_id` as done, on the owner's authority."""
        old_statuses: list[StoredStatus] = ["proposed", "todo", "review", "failed", "cancelled"]
        return self._transition_task(task_id, old_statuses, "done", "Marked done")

    def cancel(self, task_id: str) -> TaskView:
        """Cancel `task_id`. A run stops before its next tool call."""
        old_statuses: list[StoredStatus] = ["proposed", "todo", "running", "review", "failed"]
        return self._transition_task(task_id, old_statuses, "cancelled", "Cancelled")

    def retry(self, task_id: str, note: str = "", limits: Mapping[str, float] | None = None) -> TaskView:
        """Queue `task_id` again with a new budget. `note` is added to its prompt, and `limits` replace its own."""
        view = self.show(task_id)
        task = replace(view.task, limits={**view.task.limits, **(limits or {})})
        self.runner.jobs.normalize_job(task.to_job())

        def renew_record(connection: Connection, record: TaskRecord) -> TaskRecord:
            last_run_id = max((job_run.id for job_run in list_runs(connection, record.run_name, limit=1)), default=0)
            notes = (*record.state.notes, self._redact(note)) if note.strip() else record.state.notes
            state = replace(record.state, notes=notes, retried_after=last_run_id)
            status, state = _record_request(connection, record.status, state)
            return replace(record, status=status, task=task, state=state)

        old_statuses: list[StoredStatus] = ["review", "failed", "done", "cancelled"]
        return self._transition_task(view.id, old_statuses, "todo", "Retried", renew_record)

    def deliver(self, task_id: str) -> TaskView:
        """Retry the undelivered results of `task_id`, without running it."""
        view = self.show(task_id)
        if view.runs:
            with self._open_runner(view.assignee) as runner:
                runner.jobs.deliveries.retry_deliveries(view.runs[0].job)
        return self.show(view.id)

    def store_task(self, task: Task, assignee: str, status: StoredStatus, state: TaskState) -> str:
        """Validate and store `task`, and return its id. The caller has checked that its author may add it."""
        if not task.prompt.strip():
            raise MisuseError("A task needs a prompt.")
        if any(self._redact(value) != value for _, value in task.checks):
            raise MisuseError("A check contains a secret. Replace it with a variable such as $API_KEY.")
        # A task can depend only on existing ones, and never gains a dependency, so there are no cycles.
        dependency_ids = tuple(dict.fromkeys(self.show(task_id).id for task_id in task.depends_on))
        prompt = self._redact(redact_url_targets(task.prompt, task.deliver))
        with self._open_runner(assignee) as runner:
            job = runner.jobs.normalize_job(replace(task, prompt=prompt).to_job())
            with runner.jobs.runner.instructions.open_snapshot() as snapshot:
                for skill in job.skills:
                    if status == "todo" and not snapshot.get_revision("skill", skill):
                        raise NotFoundError(f"The expert {runner.expert_name} has no active skill {skill}.")
            targets = runner.jobs.deliveries.targets
            targets.validate_targets(job.deliver)
            task = replace(
                task,
                prompt=job.prompt,
                depends_on=dependency_ids,
                workspace=job.workspace,
                skills=job.skills,
                deliver=targets.register_targets(job.deliver),
            )
            with runner.database.write() as connection:
                status, state = _record_request(connection, status, state)
                return repository.insert_task(connection, status, task, state).id

    def _transition_task(
        self,
        task_id: str,
        old_statuses: Sequence[StoredStatus],
        new_status: StoredStatus,
        action: str,
        update_record: Callable[[Connection, TaskRecord], TaskRecord] = lambda connection, record: record,
    ) -> TaskView:
        _require_owner()
        view = self.show(task_id)
        with self._open_runner(view.assignee) as runner, runner.database.write() as connection:
            record = repository.get_task(connection, view.id)
            if record.status not in old_statuses:
                raise ScholiastError(
                    f"The task {view.id} has the status {record.status}, but must have one of: "
                    f"{', '.join(old_statuses)}."
                )
            record = replace_status(record, new_status, f"{action} by {get_current_actor().name}.")
            repository.update_task(connection, update_record(connection, record))
        return self.show(view.id)

    def _open_runner(self, assignee: str) -> AbstractContextManager[TaskRunner]:
        name = resolve_expert_name(assignee or self.runner.expert_name)
        return nullcontext(self.runner) if name == self.runner.expert_name else self.runner.open_runner(name)


def _record_request(connection: Connection, status: StoredStatus, state: TaskState) -> tuple[StoredStatus, TaskState]:
    """Return the status and the state of a task that the current actor asks for with `status`."""
    state = replace(state, requested_by=get_current_actor().name)
    if not is_two_person_approval_required(connection):
        return status, state
    reason = f"The team requires two-person approval, so someone other than {state.requested_by} must approve it."
    return "proposed", replace(state, reason=reason)


def _require_second_person(connection: Connection, record: TaskRecord) -> TaskRecord:
    approver = get_current_actor().name
    if is_two_person_approval_required(connection) and is_same_person(approver, record.state.requested_by):
        raise ScholiastError(f"{approver} requested the task {record.id}, so someone else must approve it.")
    return record


def _require_owner() -> None:
    if not get_current_actor().has_role("owner"):
        raise ScholiastError("Only a person with the role owner can change the board.")
