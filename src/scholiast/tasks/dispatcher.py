"""Dispatches tasks to the workers. The caller afterwards does whatever they left, as it would without workers."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING

from scholiast.core.errors import ScholiastError
from scholiast.core.paths import Home
from scholiast.core.progress import Progress, ProgressCallback
from scholiast.store.database import Database, StoreError
from scholiast.tasks.definition import TaskArguments, TaskResult, TaskType, has_queue

if TYPE_CHECKING:
    from scholiast.tasks.queue import TaskQueue

_POLL_INTERVAL_SECONDS = 0.1
_MAX_CONSECUTIVE_FAILURES = 3


class TaskDispatcher:
    """Enqueues tasks of `task_type` and collects their results. With `run_locally`, it also runs waiting tasks."""

    def __init__(self, queue: TaskQueue, task_type: TaskType, run_locally: bool) -> None:
        self._queue = queue
        self._task_type = task_type
        self._run_locally = run_locally
        self._backlog: deque[TaskArguments] = deque()
        self._enqueued_tasks: dict[int, TaskArguments] = {}

    def submit_tasks(self, tasks: Iterable[TaskArguments], tasks_per_worker: int) -> bool:
        """Add `tasks` to the backlog, and fill the queue to `tasks_per_worker`. Return whether any worker is alive."""
        self._backlog.extend(tasks)
        worker_count = self._queue.count_workers(self._task_type)
        free_capacity = tasks_per_worker * worker_count - len(self._enqueued_tasks)
        batch = [self._backlog.popleft() for _ in range(min(len(self._backlog), free_capacity))]
        task_ids = self._queue.enqueue_tasks(self._task_type, batch)
        self._enqueued_tasks.update(zip(task_ids, batch, strict=True))
        return worker_count > 0

    def iterate_results(self, tasks: Iterable[TaskArguments] = (), tasks_per_worker: int = 2) -> Iterator[TaskResult]:
        """Submit `tasks`, and yield the result of each submitted task. A failed task yields an empty result.

        Iteration ends when all tasks have finished, too many have failed consecutively, or no worker is alive.
        """
        self._backlog.extend(tasks)
        consecutive_failures = 0
        while True:
            has_workers = self.submit_tasks((), tasks_per_worker)
            results = self._queue.collect_results(list(self._enqueued_tasks))
            if not results and self._run_locally:
                results = self._run_waiting_task()
            for task_id, result in results.items():
                del self._enqueued_tasks[task_id]
                consecutive_failures = consecutive_failures + 1 if result is None else 0
                if consecutive_failures >= _MAX_CONSECUTIVE_FAILURES:
                    self._backlog.clear()
                yield result or {}
            if not has_workers or not (self._enqueued_tasks or self._backlog):
                return
            if not results:
                time.sleep(_POLL_INTERVAL_SECONDS)

    def cancel_tasks(self) -> None:
        """Cancel the tasks whose results have not been collected."""
        self._queue.cancel_tasks(list(self._enqueued_tasks))

    def _run_waiting_task(self) -> dict[int, TaskResult | None]:
        task_id = self._queue.reclaim_task(list(self._enqueued_tasks))
        if task_id is None:
            return {}
        try:
            return {task_id: self._task_type.handler(**self._enqueued_tasks[task_id])}
        except ScholiastError:
            return {task_id: None}  # the error recurs, and is reported, when the caller does the remaining work


@contextmanager
def open_dispatcher(
    home: Home,
    database: Database,
    get_task_type: Callable[[], TaskType],
    run_locally: bool,
    on_progress: ProgressCallback,
) -> Iterator[TaskDispatcher | None]:
    """Yield a dispatcher, or None if no live worker accepts the task type. Unfinished tasks are cancelled on exit.

    `get_task_type` is called only if a worker is alive, because it can load a model.
    """
    if not has_queue(database):
        yield None
        return
    from scholiast.tasks.queue import TaskQueue

    with closing(TaskQueue(home)) as queue:
        worker_count = queue.count_workers()
        if not worker_count:
            yield None
            return
        task_type = get_task_type()
        compatible_count = queue.count_workers(task_type)
        if compatible_count < worker_count:
            message = (
                f"{worker_count - compatible_count} of {worker_count} workers cannot help with {task_type.kind}: "
                "another model, or another expert"
            )
            on_progress(Progress(message, 0, 0, "passages"))
        if not compatible_count:
            yield None
            return
        dispatcher = TaskDispatcher(queue, task_type, run_locally)
        try:
            yield dispatcher
        finally:
            with suppress(StoreError):
                dispatcher.cancel_tasks()
