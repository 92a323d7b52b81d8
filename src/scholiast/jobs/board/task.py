"""A board task: its definition, its provenance and its state. The field names are stored as JSON keys."""

from dataclasses import asdict, dataclass, field
from typing import Literal

from scholiast.jobs.definition import Job
from scholiast.jobs.run_repository import TASK_PREFIX

StoredStatus = Literal["proposed", "todo", "running", "review", "failed", "done", "cancelled"]


@dataclass(frozen=True)
class Task:
    """What to do. The fields from `workspace` on have the same meaning as in `Job`."""

    prompt: str
    depends_on: tuple[str, ...] = ()  # the ids of the tasks that must be done first
    workspace: str = "."
    skills: tuple[str, ...] = ()
    tools: tuple[str, ...] | None = None
    hosts: tuple[str, ...] = ()
    granted_tools: tuple[str, ...] = ()
    network: bool = False
    checks: tuple[tuple[str, str], ...] = ()
    limits: dict[str, float] = field(default_factory=dict)  # tokens and dollars cover all of its attempts
    model: str = ""  # by default the assignee's, at the time of the run
    deliver: tuple[str, ...] = ()

    def to_job(self) -> Job:
        """Return the job, without a schedule or a pin, that performs this task."""
        fields = asdict(self)
        del fields["depends_on"]
        return Job(schedule="", **fields)


@dataclass(frozen=True)
class TaskState:
    """Where a task came from, and what has happened to it apart from its runs."""

    created: float
    filed_by: str = ""  # the expert that filed it; empty if the owner added or imported it
    requested_by: str = ""  # the person who last added or retried it, or whose run filed it
    conversation: str = ""  # the conversation of `filed_by`
    parent: str = ""  # the task whose run filed it
    depth: int = 0  # the number of experts' filings from the owner's request to this task
    source: str = ""  # identifies an imported task in its original system
    tainted_by: tuple[str, ...] = ()
    reason: str = ""  # why it has its status
    notes: tuple[str, ...] = ()  # the owner's, from each retry
    retried_after: int = 0  # the id of the last run before the owner's latest retry, which renews the budget


@dataclass(frozen=True)
class TaskRecord:
    id: str
    status: StoredStatus
    task: Task
    state: TaskState

    @property
    def run_name(self) -> str:
        return get_run_name(self.id)


def get_run_name(task_id: str) -> str:
    """Return the `JobRun.job` of the runs of `task_id`, which also names its lock."""
    return TASK_PREFIX + task_id
