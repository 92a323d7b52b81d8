"""The definition of a task type, and a check for the queue that does not import Procrastinate."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select

from scholiast.store.database import Database

QUEUE_SCHEMA = "scholiast_queue"
WORKERS_TABLE_NAME = "worker_queues"

type TaskArguments = dict[str, Any]
type TaskResult = dict[str, int]


@dataclass(frozen=True)
class TaskType:
    """One kind of task for one expert.

    A purge does not search the queue, so a task's arguments and result must contain only numbers, never text.
    """

    expert_name: str
    kind: str
    compatibility_key: str  # what two processes must share to run each other's tasks, such as the embedder
    handler: Callable[..., TaskResult | None]
    is_due: bool = False  # the worker enqueues one task itself, as for a scheduled job

    @property
    def queue_name(self) -> str:
        return hashlib.sha256(f"{self.expert_name} {self.kind} {self.compatibility_key}".encode()).hexdigest()[:32]


def has_queue(database: Database) -> bool:
    """Return whether a worker has created the queue on the server of `database`."""
    if not database.is_shared:
        return False
    with database.read() as connection:
        return connection.scalar(select(func.to_regclass(f"{QUEUE_SCHEMA}.{WORKERS_TABLE_NAME}"))) is not None
