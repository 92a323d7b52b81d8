"""The outbox: one row for each run and target, and the files of the runs that are not yet delivered."""

import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, exists, insert, or_, select, update

from scholiast.jobs.delivery.message import DeliveryFile
from scholiast.jobs.delivery.targets import get_channel
from scholiast.jobs.run_repository import TASK_PREFIX, Delivery, DeliveryStatus
from scholiast.store.database import allocate_ids, split_into_batches
from scholiast.store.schema.jobs import board_tasks, deliveries, delivery_files, job_runs
from scholiast.text.dates import to_local_datetime


def insert_deliveries(connection: Connection, run_id: int, targets: Sequence[str]) -> None:
    """Call this in the transaction that starts the run, so that even an interrupted run is reported."""
    for target in targets:
        [delivery_id] = allocate_ids(connection, 1)
        row = {"id": delivery_id, "run": run_id, "target": target, "channel": get_channel(target)}
        row |= {"status": "pending", "attempts": 0, "queued": time.time(), "next_attempt": 0, "reason": ""}
        connection.execute(insert(deliveries), row)


def insert_files(connection: Connection, run_id: int, files: Sequence[DeliveryFile]) -> None:
    for file in files:
        [file_id] = allocate_ids(connection, 1)
        row = {"id": file_id, "run": run_id, "name": file.name, "content": file.content}
        connection.execute(insert(delivery_files), row)


def load_files(connection: Connection, run_id: int) -> list[DeliveryFile]:
    query = select(*delivery_files.c["name", "content"]).where(delivery_files.c.run == run_id)
    return [DeliveryFile(*row) for row in connection.execute(query.order_by(delivery_files.c.id))]


def get_task_prompt(connection: Connection, job_name: str) -> str:
    """Return the prompt of the board task whose runs have `job_name`, or "" if that is the name of a job."""
    if not job_name.startswith(TASK_PREFIX):
        return ""
    query = select(board_tasks.c.definition).where(board_tasks.c.name == job_name.removeprefix(TASK_PREFIX))
    definition = connection.scalar(query)
    return str(definition["prompt"]) if definition else ""


def delete_delivered_files(connection: Connection, run_id: int) -> None:
    """Delete the files of `run_id`, unless one of its deliveries can still be retried."""
    is_needed = exists().where(deliveries.c.run == run_id, deliveries.c.status.in_(("pending", "failed")))
    connection.execute(delete(delivery_files).where(delivery_files.c.run == run_id, ~is_needed))


def mark_silent(connection: Connection, run_id: int) -> None:
    connection.execute(update(deliveries).where(deliveries.c.run == run_id).values(status="silent"))


def requeue_deliveries(connection: Connection, job_name: str) -> list[int]:
    """Make the pending and failed deliveries of `job_name` due, and return the ids of their runs."""
    is_of_job = deliveries.c.run.in_(select(job_runs.c.id).where(job_runs.c.job == job_name))
    statement = update(deliveries).where(is_of_job, deliveries.c.status.in_(("pending", "failed")))
    values = {"status": "pending", "queued": time.time(), "next_attempt": 0}
    return sorted(set(connection.scalars(statement.values(values).returning(deliveries.c.run))))


def list_due_rows(connection: Connection, channel: str, start_time: float, run_id: int | None) -> Sequence[Row[Any]]:
    """Return the rows to send on `channel`, optionally only for `run_id`.

    A row that was last tried before `start_time` is due at once. Rows with fewer attempts come first, so that a
    message which its service always rejects does not block the later ones.
    """
    conditions: list[ColumnElement[bool]] = [
        deliveries.c.status == "pending",
        deliveries.c.channel == channel,
        job_runs.c.status != "running",
        or_(deliveries.c.next_attempt <= time.time(), deliveries.c.last_attempt < start_time),
    ]
    if run_id is not None:
        conditions.append(deliveries.c.run == run_id)
    query = select(deliveries).join(job_runs).where(*conditions)
    return connection.execute(query.order_by(deliveries.c.attempts, deliveries.c.id)).all()


def record_attempt(connection: Connection, row: Row[Any], next_attempt: float) -> bool:
    """Count an attempt for `row` before it is made. Return False if another process has changed the row."""
    is_unchanged = (deliveries.c.id == row.id, deliveries.c.attempts == row.attempts, deliveries.c.status == "pending")
    values = {
        "attempts": row.attempts + 1,
        "last_attempt": time.time(),
        "next_attempt": next_attempt,
        "reason": "The last attempt has not finished.",
    }
    return connection.execute(update(deliveries).where(*is_unchanged).values(values)).rowcount == 1


def record_outcome(connection: Connection, delivery_id: int, status: DeliveryStatus, reason: str) -> Delivery:
    statement = update(deliveries).where(deliveries.c.id == delivery_id).values(status=status, reason=reason)
    return _create_delivery(connection.execute(statement.returning(deliveries)).one())


def list_deliveries(connection: Connection, run_ids: Sequence[int]) -> dict[int, list[Delivery]]:
    """Return the deliveries of each of `run_ids` that has any."""
    deliveries_by_run: dict[int, list[Delivery]] = {}
    for batch in split_into_batches(run_ids):
        for row in connection.execute(select(deliveries).where(deliveries.c.run.in_(batch)).order_by(deliveries.c.id)):
            deliveries_by_run.setdefault(row.run, []).append(_create_delivery(row))
    return deliveries_by_run


def _create_delivery(row: Row[Any]) -> Delivery:
    return Delivery(row.target, row.status, row.attempts, to_local_datetime(row.last_attempt), row.reason)
