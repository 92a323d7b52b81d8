"""Runs a worker's tasks: from the shared queue on PostgreSQL, or directly on SQLite."""

import logging
import math
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

from scholiast.core.errors import ScholiastError
from scholiast.core.paths import Home
from scholiast.store.database import StoreError
from scholiast.tasks.definition import TaskType

if TYPE_CHECKING:
    from scholiast.tasks.queue import TaskQueue

logger = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 1
_HEARTBEAT_INTERVAL_SECONDS = 1
_IDLE_DELAY_SECONDS = 0.2


class TaskConsumer(Protocol):
    """In each iteration, the worker calls `connect`, then `add_task_type` for each task type, then `run_tasks`."""

    def connect(self) -> None:
        """Register with the queue, unless already registered."""

    def add_task_type(self, task_type: TaskType) -> None:
        """Accept tasks of `task_type` in this iteration."""

    def run_tasks(self, until_idle: bool) -> None:
        """Run queued tasks for one poll interval, or with `until_idle`, until none is waiting."""

    def disconnect(self) -> None:
        """Unregister from the queue, which releases an unfinished task to the other workers."""

    def close(self) -> None:
        """Disconnect, and close the database connections."""


class InlineConsumer:
    """For SQLite, which has no queue: a due task runs as soon as its type is added."""

    def connect(self) -> None:
        pass

    def add_task_type(self, task_type: TaskType) -> None:
        if task_type.is_due:
            logger.debug("%s: running a %s task", task_type.expert_name, task_type.kind)
            task_type.handler()

    def run_tasks(self, until_idle: bool) -> None:
        if not until_idle:
            time.sleep(POLL_INTERVAL_SECONDS)

    def disconnect(self) -> None:
        pass

    def close(self) -> None:
        pass


class QueueConsumer:
    """Fetches one task at a time from `queue`, so that a busy worker withholds none from the others.

    `on_error` receives a message for each task that fails.
    """

    def __init__(self, queue: TaskQueue, on_error: Callable[[str], None]) -> None:
        self._queue = queue
        self._on_error = on_error
        self._worker_id: int | None = None
        self._disconnected = threading.Event()
        self._task_types: dict[str, TaskType] = {}  # by queue name

    def connect(self) -> None:
        if self._worker_id is not None:
            return
        self._worker_id = self._queue.register_worker()
        logger.debug("Registered as worker %s", self._worker_id)
        self._disconnected = threading.Event()
        threading.Thread(target=self._send_heartbeats, args=(self._worker_id, self._disconnected), daemon=True).start()

    def add_task_type(self, task_type: TaskType) -> None:
        self._task_types[task_type.queue_name] = task_type

    def run_tasks(self, until_idle: bool) -> None:
        assert self._worker_id is not None
        task_types = self._task_types
        self._task_types = {}
        self._queue.set_worker_queues(self._worker_id, list(task_types))
        self._queue.retry_stalled_tasks()
        for task_type in task_types.values():
            if task_type.is_due:
                self._queue.enqueue_unique_task(task_type)

        deadline = math.inf if until_idle else time.monotonic() + POLL_INTERVAL_SECONDS
        while time.monotonic() < deadline:
            if self._run_next_task(self._worker_id, task_types):
                continue
            if until_idle:
                return
            time.sleep(_IDLE_DELAY_SECONDS)

    def disconnect(self) -> None:
        self._disconnected.set()
        self._task_types = {}
        if self._worker_id is not None:
            with suppress(StoreError):
                self._queue.unregister_worker(self._worker_id)
            self._worker_id = None

    def close(self) -> None:
        self.disconnect()
        self._queue.close()

    def _run_next_task(self, worker_id: int, task_types: Mapping[str, TaskType]) -> bool:
        """Return False if no task is waiting."""
        task = self._queue.fetch_task(worker_id, list(task_types))
        if task is None:
            return False
        task_type = task_types[task.queue]
        logger.debug("%s: running %s task %s", task_type.expert_name, task_type.kind, task.id)
        arguments = dict(task.task_kwargs)
        arguments.pop("result", None)  # earlier versions stored a task's result among its arguments
        result = None
        try:
            result = task_type.handler(**arguments) or {}
        except (ScholiastError, OSError) as error:
            self._on_error(f"{task_type.expert_name}: {task_type.kind}: {error}")
        self._queue.finish_task(task, result)
        return True

    def _send_heartbeats(self, worker_id: int, disconnected: threading.Event) -> None:
        while not disconnected.wait(_HEARTBEAT_INTERVAL_SECONDS):
            with suppress(StoreError):
                self._queue.send_heartbeat(worker_id)


def create_consumer(home: Home, on_error: Callable[[str], None]) -> TaskConsumer:
    """Return the consumer for the database of `home`. `on_error` receives a message for each failed queued task."""
    if not home.database_url:
        return InlineConsumer()
    import scholiast.store.postgres  # noqa: F401  (first, because its error names the extra to install)
    from scholiast.tasks.queue import TaskQueue

    return QueueConsumer(TaskQueue(home), on_error)
