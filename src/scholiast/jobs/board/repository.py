"""Stores the tasks that are assigned to one expert."""

import secrets
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from sqlalchemy import ColumnElement, Connection, insert, select, update

from scholiast.jobs.board.task import StoredStatus, Task, TaskRecord, TaskState
from scholiast.jobs.definition import convert_lists_to_tuples
from scholiast.store.database import allocate_ids
from scholiast.store.schema.jobs import board_tasks


def insert_task(connection: Connection, status: StoredStatus, task: Task, state: TaskState) -> TaskRecord:
    [row_id] = allocate_ids(connection, 1)
    record = TaskRecord(secrets.token_hex(5), status, task, state)
    connection.execute(insert(board_tasks), {"id": row_id, "name": record.id, **_serialize_record(record)})
    return record


def update_task(connection: Connection, record: TaskRecord) -> None:
    """Store `record`, which must have been read in the write transaction of `connection`."""
    connection.execute(update(board_tasks).where(board_tasks.c.name == record.id).values(_serialize_record(record)))


def list_tasks(connection: Connection, statuses: Sequence[StoredStatus] = ()) -> list[TaskRecord]:
    """Return the tasks, oldest first. If `statuses` is given, return only those."""
    return _select_tasks(connection, [board_tasks.c.status.in_(statuses)] if statuses else [])


def find_task(connection: Connection, task_id: str) -> TaskRecord | None:
    return next(iter(_select_tasks(connection, [board_tasks.c.name == task_id])), None)


def get_task(connection: Connection, task_id: str) -> TaskRecord:
    [record] = _select_tasks(connection, [board_tasks.c.name == task_id])
    return record


def _select_tasks(connection: Connection, conditions: Sequence[ColumnElement[bool]]) -> list[TaskRecord]:
    rows = connection.execute(select(board_tasks).where(*conditions).order_by(board_tasks.c.id))
    return [
        TaskRecord(row.name, row.status, Task(**_parse_fields(row.definition)), TaskState(**_parse_fields(row.state)))
        for row in rows
    ]


def _serialize_record(record: TaskRecord) -> dict[str, Any]:
    return {"status": record.status, "definition": asdict(record.task), "state": asdict(record.state)}


def _parse_fields(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: convert_lists_to_tuples(value) for key, value in fields.items()}
