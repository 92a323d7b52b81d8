"""Verdicts and reflection states of runs. Other packages update the `runs` table only through this module."""

import time
from collections.abc import Sequence
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, func, select, update

from scholiast.store.schema.conversations import runs

# A run is "waiting" until something triggers a reflection, and then "due" until the reflection has run.
ReflectionState = Literal["waiting", "due", "done", "failed"]

_ABANDONED_RUN_SECONDS = 6 * 3600  # after this time, a run that has no status is assumed to have been killed
_WAITING_COUNT_QUERY = select(func.count()).where(runs.c.reflection == "waiting")


def save_verdict(connection: Connection, run_id: int, passed: bool, check_results: dict[str, Any]) -> None:
    """Store whether the run `run_id` has `passed`, with the `check_results` that decided it."""
    verdict = "passed" if passed else "failed"
    connection.execute(update(runs).where(runs.c.id == run_id).values(verdict=verdict, check_results=check_results))


def save_check_results(connection: Connection, run_id: int, check_results: dict[str, Any]) -> None:
    """Replace the `check_results` of the run `run_id`, without changing its verdict."""
    connection.execute(update(runs).where(runs.c.id == run_id).values(check_results=check_results))


def mark_run_failed(connection: Connection, run_id: int, reason: str) -> None:
    """Change the status of the finished run `run_id` to "failed", for `reason`."""
    connection.execute(update(runs).where(runs.c.id == run_id).values(status="failed", reason=reason))


def find_latest_run_id(connection: Connection, conversation_id: int | None) -> int | None:
    """Return the id of the latest run in the conversation `conversation_id`, or None if it has no run."""
    run_id: int | None = connection.scalar(select(func.max(runs.c.id)).where(runs.c.conversation == conversation_id))
    return run_id


def count_waiting_runs(connection: Connection) -> int:
    """Return the number of runs, in all conversations, whose reflection is not yet due."""
    return connection.scalar(_WAITING_COUNT_QUERY) or 0


def list_due_run_ids(connection: Connection, limit: int) -> Sequence[int]:
    """Return the ids of the oldest `limit` finished runs whose reflection is due."""
    is_finished = runs.c.status.is_not(None) | (runs.c.started < time.time() - _ABANDONED_RUN_SECONDS)
    query = select(runs.c.id).where(runs.c.reflection == "due", is_finished).order_by(runs.c.id).limit(limit)
    return connection.scalars(query).all()


def update_reflection_state(
    connection: Connection,
    new_state: ReflectionState | None,
    *,
    old_state: ReflectionState | None = None,
    run_ids: Sequence[int] | None = None,
    conversation_id: int | None = None,
) -> None:
    """Set the reflection state of runs to `new_state`. None excludes them from reflection.

    Each of `old_state`, `run_ids` and `conversation_id` that is given restricts which runs are updated.
    """
    conditions: list[ColumnElement[bool]] = []
    if old_state is not None:
        conditions.append(runs.c.reflection == old_state)
    if run_ids is not None:
        conditions.append(runs.c.id.in_(run_ids))
    if conversation_id is not None:
        conditions.append(runs.c.conversation == conversation_id)
    connection.execute(update(runs).where(*conditions).values(reflection=new_state))
