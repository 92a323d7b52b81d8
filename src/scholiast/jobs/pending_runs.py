"""Determines which runs of a job are pending, on a clock that can jump forward or back.

A run that has been started is never pending again. Any other run is pending once the clock reaches its due time,
regardless of what was recorded while the clock showed a later time.
"""

from collections.abc import Iterator
from itertools import takewhile

from sqlalchemy import ColumnElement, Connection, and_, delete, func, select

from scholiast.instructions.audit_log import AuditEntry, get_instruction_history
from scholiast.instructions.revisions import load_revision
from scholiast.jobs.definition import Job
from scholiast.jobs.scheduling import Schedule
from scholiast.store.schema.jobs import job_runs

GRACE_SECONDS = 15 * 60  # how late a run may start, if no worker was running at its due time
_CLOCK_SKEW_SECONDS = 60  # between machines; a job that was scheduled further in the future indicates a clock jump


def iterate_pending_times(connection: Connection, job_name: str, job: Job, now: float) -> Iterator[float]:
    """Return the pending due times in order, from when the job was last added, resumed or rescheduled."""
    if job.paused:
        return iter(())
    schedule = Schedule(job.schedule, job.zone)
    entry = _find_scheduling_entry(connection, job_name, job)
    is_valid = and_(job_runs.c.job == job_name, ~_build_premature_miss_filter(connection, job_name, now))
    latest_record = connection.execute(
        select(job_runs.c.id, job_runs.c.due)
        .where(is_valid, job_runs.c.due <= now)
        .order_by(job_runs.c.due.desc())
        .limit(1)
    ).first()
    if latest_record and latest_record.id > entry.id:
        # The record's due time precedes the entry only after a clock jump. A run that is due at the entry's time then
        # starts if it is within the grace period, and no earlier run is recorded as missed.
        start_time = min(entry.time, now - GRACE_SECONDS) if entry.time <= now else 0
    elif entry.time > now + _CLOCK_SKEW_SECONDS:
        due_times = schedule.iterate_due_times(now - GRACE_SECONDS, entry.time)
        recent_times = takewhile(lambda due_time: due_time <= now, due_times)
        start_time = max(recent_times, default=now) - 1
    else:
        start_time = entry.time
    if latest_record:
        start_time = max(start_time, latest_record.due)
    started_times = set(connection.scalars(select(job_runs.c.due).where(is_valid, job_runs.c.due > start_time)))
    due_times = schedule.iterate_due_times(start_time, entry.time)
    return (due_time for due_time in due_times if due_time not in started_times)


def get_next_due_time(connection: Connection, job_name: str, job: Job, now: float) -> float | None:
    """Return the first time after `now` at which the job will run, or None if it is paused."""
    if job.paused:
        return None
    anchor = _find_scheduling_entry(connection, job_name, job).time
    start_time = anchor if now < anchor <= now + _CLOCK_SKEW_SECONDS else now
    query = select(job_runs.c.due).where(
        job_runs.c.job == job_name, job_runs.c.status != "missed", job_runs.c.due > now
    )
    started_times = set(connection.scalars(query))
    for due_time in Schedule(job.schedule, job.zone).iterate_due_times(start_time, anchor):
        if due_time not in started_times:
            return due_time
    return None


def delete_premature_misses(connection: Connection, job_name: str, now: float) -> None:
    """Delete the `missed` records of runs that can still start at `now`, because the clock has gone back."""
    connection.execute(delete(job_runs).where(_build_premature_miss_filter(connection, job_name, now)))


def _build_premature_miss_filter(connection: Connection, job_name: str, now: float) -> ColumnElement[bool]:
    latest_started_time = connection.scalar(
        select(func.max(job_runs.c.due)).where(
            job_runs.c.job == job_name, job_runs.c.status != "missed", job_runs.c.due <= now
        )
    )
    cutoff_time = max(now - GRACE_SECONDS, latest_started_time or 0)
    return and_(job_runs.c.job == job_name, job_runs.c.status == "missed", job_runs.c.due > cutoff_time)


def _find_scheduling_entry(connection: Connection, job_name: str, job: Job) -> AuditEntry:
    """Find the audit log entry that last added, resumed or rescheduled the job."""
    entries = get_instruction_history(connection, "job", job_name)
    for entry in reversed(entries):
        content = load_revision(connection, entry.base)
        if not content:
            return entry
        previous = Job.from_content(content)
        if previous.paused or previous.schedule != job.schedule or previous.zone != job.zone:
            return entry
    return entries[0]
