"""Stores one record for each job run, and reads what a run refers to."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, func, insert, select, update

from scholiast.agent.events import Checked
from scholiast.store.database import allocate_ids, split_into_batches
from scholiast.store.schema.conversations import runs
from scholiast.store.schema.jobs import job_runs
from scholiast.store.schema.sources import passages, sources
from scholiast.text.dates import to_local_datetime

JobRunStatus = Literal["running", "ran", "failed", "missed", "unknown"]
DeliveryStatus = Literal["pending", "sent", "failed", "silent"]

TASK_PREFIX = "task."  # with a board task's id, the `job` of its runs; a job's name cannot contain a dot

_INSERT_BATCH_SIZE = 2000


@dataclass(frozen=True)
class Delivery:
    """The state of one run's result for one target."""

    target: str
    status: DeliveryStatus  # "failed" if it is no longer retried; "silent" if the run had nothing to report
    attempts: int
    time: datetime | None  # of the last attempt
    reason: str  # why it is not sent

    @property
    def has_failed_attempt(self) -> bool:
        return self.attempts > 0 and self.status != "sent"


@dataclass(frozen=True)
class JobRun:
    """One run of a job, including a missed one. The fields from `started` to `shared_with` are keys in `facts`."""

    id: int
    job: str  # the job's name
    due: datetime | None  # None for a manual run
    status: JobRunStatus  # "unknown" if its process died
    started: datetime | None = None
    good: bool | None = None  # whether its checks passed; None if it has no checks
    reason: str = ""
    flag: str = ""  # describes an anomaly: far more steps or cost than usual
    text: str = ""
    conversation: str | None = None
    run: int | None = None  # the id of the agent run
    steps: int = 0
    tokens: int = 0
    cost: float | None = 0
    revision: str = ""  # the job's revision
    knowledge: tuple[int, int] = (0, 0)  # the passage count, and the newest passage's id
    checks: tuple[Checked, ...] = ()
    tampered_files: tuple[str, ...] = ()  # changed by the run, and executed by its checks
    tainted_by: tuple[str, ...] = ()
    files: tuple[str, ...] = ()  # attached to its deliveries
    unchanged_files: tuple[str, ...] = ()  # its file checks require them, and it did not write them
    omitted_files: tuple[str, ...] = ()  # each with the reason why it is not attached
    shared_with: tuple[str, ...] = ()  # the targets that others than an owner can read; if any, it had no memories
    deliveries: tuple[Delivery, ...] = ()  # set by `DeliveryService.attach_deliveries`


def describe_run_owner(job_name: str) -> str:
    """Return "job NAME", or "task ID" if `job_name` belongs to a board task."""
    if job_name.startswith(TASK_PREFIX):
        return f"task {job_name.removeprefix(TASK_PREFIX)}"
    return f"job {job_name}"


def get_run(connection: Connection, run_id: int) -> JobRun:
    [job_run] = _select_runs(connection, [job_runs.c.id == run_id])
    return job_run


def list_runs(
    connection: Connection, job_name: str, statuses: Sequence[JobRunStatus] = (), limit: int | None = None
) -> list[JobRun]:
    """Return up to `limit` runs of `job_name`, newest first. If `statuses` is given, return only those."""
    conditions = [job_runs.c.job == job_name]
    if statuses:
        conditions.append(job_runs.c.status.in_(statuses))
    return _select_runs(connection, conditions, limit)


def list_task_runs(connection: Connection) -> list[JobRun]:
    """Return the runs of all board tasks, newest first."""
    return _select_runs(connection, [job_runs.c.job.startswith(TASK_PREFIX)])


def is_job_running(connection: Connection, job_name: str) -> bool:
    """Return whether a run of `job_name` is recorded as running. Its process may have died."""
    return bool(list_runs(connection, job_name, ["running"], limit=1))


def insert_run(connection: Connection, job_name: str, due_time: float | None, **facts: Any) -> int:
    """Record that a run has started, and return its id. `due_time` is None for a manual run."""
    [run_id] = allocate_ids(connection, 1)
    facts["started"] = time.time()
    row = {"id": run_id, "job": job_name, "due": due_time, "status": "running", "facts": facts}
    connection.execute(insert(job_runs), row)
    return run_id


def insert_missed_runs(connection: Connection, job_name: str, due_times: Sequence[float], **facts: Any) -> None:
    """Record a missed run for each of `due_times`."""
    rows = [
        {"id": run_id, "job": job_name, "due": due_time, "status": "missed", "facts": facts}
        for run_id, due_time in zip(allocate_ids(connection, len(due_times)), due_times, strict=True)
    ]
    for batch in split_into_batches(rows, _INSERT_BATCH_SIZE):
        connection.execute(insert(job_runs), batch)


def update_run(connection: Connection, run_id: int, status: JobRunStatus | None = None, **facts: Any) -> JobRun:
    """Merge `facts` into a run's record, change its `status` if one is given, and return the result."""
    is_this_run = job_runs.c.id == run_id
    row = connection.execute(select(job_runs).where(is_this_run).with_for_update()).one()
    connection.execute(update(job_runs).where(is_this_run).values(status=status or row.status, facts=row.facts | facts))
    return get_run(connection, run_id)


def retain_snapshot(connection: Connection, job_run: JobRun) -> None:
    """Keep the workspace snapshot of `job_run` for replays, and release that of the job's earlier runs."""
    check_results = connection.execute(select(runs.c.check_results).where(runs.c.id == job_run.run)).scalar_one()
    earlier_runs = update(job_runs).where(job_runs.c.job == job_run.job, job_runs.c.snapshot.is_not(None))
    connection.execute(earlier_runs.values(snapshot=None))
    this_run = update(job_runs).where(job_runs.c.id == job_run.id)
    connection.execute(this_run.values(snapshot=check_results["case"]["snapshot"]))


def get_check_results(connection: Connection, job_run: JobRun) -> dict[str, Any] | None:
    """Return the stored check results of the agent run that `job_run` performed."""
    query = select(runs.c.check_results).where(runs.c.id == job_run.run)
    check_results: dict[str, Any] | None = connection.scalar(query)
    return check_results


def list_tampered_files(connection: Connection, agent_run_id: int | None) -> list[str]:
    """Return the files that the agent run `agent_run_id` changed and its checks executed."""
    check_results = connection.scalar(select(runs.c.check_results).where(runs.c.id == agent_run_id))
    return list((check_results or {}).get("tampered", ()))


def get_knowledge_state(connection: Connection) -> tuple[int, int]:
    """Return the current value for `JobRun.knowledge`."""
    passage_count, newest_id = connection.execute(select(func.count(), func.max(passages.c.id))).one()
    return passage_count, newest_id or 0


def list_sources_added_between(connection: Connection, earlier: JobRun, later: JobRun, limit: int) -> Sequence[str]:
    """Return up to `limit` locations of sources with passages that were stored between two runs."""
    is_new_passage = passages.c.id.between(earlier.knowledge[1] + 1, later.knowledge[1])
    query = select(sources.c.location).join(passages).where(is_new_passage).distinct().limit(limit)
    return connection.scalars(query).all()


def _select_runs(
    connection: Connection, conditions: Sequence[ColumnElement[bool]], limit: int | None = None
) -> list[JobRun]:
    selected_runs = []
    for row in connection.execute(select(job_runs).where(*conditions).order_by(job_runs.c.id.desc()).limit(limit)):
        facts = dict(row.facts)
        facts.pop("lease", None)
        facts["started"] = to_local_datetime(facts.get("started"))
        facts["knowledge"] = tuple(facts.get("knowledge", (0, 0)))
        facts["checks"] = tuple(Checked(**check) for check in facts.get("checks", ()))
        for key in ("tampered_files", "tainted_by", "files", "unchanged_files", "omitted_files", "shared_with"):
            facts[key] = tuple(facts.get(key, ()))
        selected_runs.append(JobRun(row.id, row.job, to_local_datetime(row.due), row.status, **facts))
    return selected_runs
