"""The task queue on PostgreSQL.

Procrastinate's tables are accessed only through its `JobManager`. It neither stores results nor lists which queues a
worker serves, so two tables of our own hold those.

The methods that a dispatcher calls use only the synchronous API, so they also work inside a running event loop.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import timedelta
from typing import cast

from procrastinate.jobs import Job as Task, Status
from procrastinate.manager import JobManager
from procrastinate.schema import SchemaManager
from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    DateTime,
    MetaData,
    Table,
    Text,
    any_,
    delete,
    func,
    insert,
    literal,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB
from sqlalchemy.exc import IntegrityError
from sqlalchemy.schema import CreateSchema

from scholiast.core.paths import Home
from scholiast.store.postgres import PostgresDatabase
from scholiast.tasks.connector import TransactionConnector, run_coroutine
from scholiast.tasks.definition import QUEUE_SCHEMA, WORKERS_TABLE_NAME, TaskArguments, TaskResult, TaskType

logger = logging.getLogger(__name__)

_HEARTBEAT_TIMEOUT = timedelta(seconds=6)  # after this, a worker is considered dead
_RETENTION_HOURS = 24
_MAX_ATTEMPTS = 3  # without a limit, a task that crashes its worker would crash every worker

_metadata = MetaData(schema=QUEUE_SCHEMA)
_worker_queues = Table(
    WORKERS_TABLE_NAME,
    _metadata,
    Column("worker_id", BigInteger, primary_key=True, autoincrement=False),
    Column("queues", ARRAY(Text)),  # NULL until the worker has opened its experts
    Column("last_heartbeat", DateTime(timezone=True), nullable=False, server_default=func.now()),
)
_task_results = Table(
    "task_results",
    _metadata,
    Column("task_id", BigInteger, primary_key=True, autoincrement=False),
    Column("result", JSONB),  # null if the task failed
    Column("finished_at", DateTime(timezone=True), nullable=False, server_default=func.now()),
)


class _QueueDatabase(PostgresDatabase):
    def __init__(self, home: Home) -> None:
        super().__init__(home.path, home.database_url, "")
        self._schema = QUEUE_SCHEMA


class TaskQueue:
    """The queue on the server of `home`. A task is a Procrastinate job, and is unrelated to a scheduled `Job`."""

    def __init__(self, home: Home) -> None:
        self._database = _QueueDatabase(home)

    def close(self) -> None:
        self._database.close()

    def register_worker(self) -> int:
        """Create any missing tables, delete expired rows, and return the id of a new worker."""
        self._create_tables()
        self._delete_expired_rows()
        with self._begin_transaction() as (connection, manager):
            worker_id = run_coroutine(manager.register_worker())
            connection.execute(insert(_worker_queues).values(worker_id=worker_id))
        return worker_id

    def unregister_worker(self, worker_id: int) -> None:
        with self._begin_transaction() as (connection, manager):
            run_coroutine(manager.unregister_worker(worker_id))
            connection.execute(delete(_worker_queues).where(_worker_queues.c.worker_id == worker_id))

    def set_worker_queues(self, worker_id: int, queue_names: Sequence[str]) -> None:
        with self._begin_transaction() as (connection, _):
            worker_update = update(_worker_queues).where(_worker_queues.c.worker_id == worker_id)
            connection.execute(worker_update.values(queues=queue_names))

    def send_heartbeat(self, worker_id: int) -> None:
        with self._begin_transaction() as (connection, manager):
            run_coroutine(manager.update_heartbeat(worker_id))
            worker_update = update(_worker_queues).where(_worker_queues.c.worker_id == worker_id)
            connection.execute(worker_update.values(last_heartbeat=func.now()))

    def count_workers(self, task_type: TaskType | None = None) -> int:
        """Count the live workers that serve `task_type`, or that serve any queue if it is None."""
        query = select(_worker_queues.c.queues).where(_worker_queues.c.last_heartbeat > func.now() - _HEARTBEAT_TIMEOUT)
        with self._begin_transaction() as (connection, _):
            queues_by_worker = [queue_names for queue_names in connection.scalars(query) if queue_names]
        if task_type is None:
            return len(queues_by_worker)
        return sum(task_type.queue_name in queue_names for queue_names in queues_by_worker)

    def enqueue_tasks(self, task_type: TaskType, task_arguments: Sequence[TaskArguments]) -> list[int]:
        """Enqueue one task for each item of `task_arguments`, and return their ids in the same order."""
        if not task_arguments:
            return []
        queue_name = task_type.queue_name
        tasks = [
            Task(queue=queue_name, task_name=task_type.kind, task_kwargs=arguments, lock=None, queueing_lock=None)
            for arguments in task_arguments
        ]
        with self._begin_transaction() as (_, manager):
            return [cast(int, task.id) for task in manager.batch_defer_jobs(tasks)]

    def enqueue_unique_task(self, task_type: TaskType) -> None:
        """Enqueue a task of `task_type` ahead of all dispatched tasks, unless one is already waiting."""
        queue_name = task_type.queue_name
        task = Task(queue=queue_name, task_name=task_type.kind, priority=1, lock=None, queueing_lock=queue_name)
        # IntegrityError: another worker enqueued it after the check.
        with suppress(IntegrityError), self._begin_transaction() as (_, manager):
            if not manager.list_jobs(queueing_lock=queue_name, status=Status.TODO.value):
                manager.defer_job(task)

    def fetch_task(self, worker_id: int, queue_names: Sequence[str]) -> Task | None:
        """Assign the next waiting task in `queue_names` to `worker_id`, and return it."""
        if not queue_names:
            return None
        with self._begin_transaction() as (_, manager):
            return run_coroutine(manager.fetch_job(list(queue_names), worker_id))

    def finish_task(self, task: Task, result: TaskResult | None) -> None:
        """Replace `task` with its `result`, which is None for a failure. A reassigned task is left unchanged."""
        with self._acquire_task_lock(task, wait=True), self._begin_transaction() as (connection, manager):
            if current_task := _reload_running_task(manager, task):
                _replace_task_with_result(connection, manager, current_task, result)

    def retry_stalled_tasks(self) -> None:
        """Requeue the tasks of dead workers. A unique task is dropped, because it is enqueued again if still due."""
        with self._database.acquire_lock("rescue") as is_acquired:
            if not is_acquired:
                return
            with self._begin_transaction() as (_, manager):
                timeout_seconds = _HEARTBEAT_TIMEOUT.total_seconds()
                stalled_tasks = run_coroutine(manager.get_stalled_jobs(seconds_since_heartbeat=timeout_seconds))
            for task in stalled_tasks:
                self._retry_task(task)

    def collect_results(self, task_ids: Sequence[int]) -> dict[int, TaskResult | None]:
        """Remove and return the results of the finished tasks among `task_ids`. None means that a task failed."""
        statement = (
            delete(_task_results)
            .where(_task_results.c.task_id == any_(literal(list(task_ids), ARRAY(BigInteger))))
            .returning(_task_results.c.task_id, _task_results.c.result)
        )
        with self._begin_transaction() as (connection, _):
            return {row.task_id: row.result for row in connection.execute(statement)}

    def reclaim_task(self, task_ids: Sequence[int]) -> int | None:
        """Remove the newest of `task_ids` that no worker has started, and return its id."""
        with self._begin_transaction() as (_, manager):
            for task_id in sorted(task_ids, reverse=True):
                if manager.cancel_job_by_id(task_id, delete_job=True):
                    return task_id
        return None

    def cancel_tasks(self, task_ids: Sequence[int]) -> None:
        """Remove the waiting tasks among `task_ids`. A running one is not retried, and its result is discarded."""
        with self._begin_transaction() as (_, manager):
            for task_id in task_ids:
                manager.cancel_job_by_id(task_id, abort=True, delete_job=True)
        self.collect_results(task_ids)

    @contextmanager
    def _begin_transaction(self) -> Iterator[tuple[Connection, JobManager]]:
        with self._database.write_without_lock() as connection:
            yield connection, JobManager(TransactionConnector(connection))

    def _acquire_task_lock(self, task: Task, wait: bool) -> AbstractContextManager[bool]:
        """Prevent a slow worker from finishing `task` while another worker requeues it."""
        return self._database.acquire_lock(f"task {task.id}", wait=wait)

    def _create_tables(self) -> None:
        with self._database.acquire_lock("schema", wait=True), self._begin_transaction() as (connection, manager):
            if not manager.check_connection():
                connection.execute(CreateSchema(QUEUE_SCHEMA, if_not_exists=True))
                SchemaManager(manager.connector).apply_schema()
            _metadata.create_all(connection)  # a queue from an earlier version has only Procrastinate's tables

    def _delete_expired_rows(self) -> None:
        retention = timedelta(hours=_RETENTION_HOURS)
        with self._begin_transaction() as (connection, manager):
            run_coroutine(manager.prune_stalled_workers(retention.total_seconds()))
            run_coroutine(manager.delete_old_jobs(_RETENTION_HOURS, include_failed=True))
            connection.execute(delete(_worker_queues).where(_worker_queues.c.last_heartbeat < func.now() - retention))
            connection.execute(delete(_task_results).where(_task_results.c.finished_at < func.now() - retention))

    def _retry_task(self, stalled_task: Task) -> None:
        with (
            self._acquire_task_lock(stalled_task, wait=False) as is_acquired,
            self._begin_transaction() as (connection, manager),
        ):
            task = _reload_running_task(manager, stalled_task) if is_acquired else None
            if task is None:
                return
            if task.queueing_lock or task.abort_requested or task.attempts + 1 >= _MAX_ATTEMPTS:
                logger.debug("Dropping %s task %s of dead worker %s", task.task_name, task.id, task.worker_id)
                _replace_task_with_result(connection, manager, task, None)
            else:
                logger.debug("Requeuing %s task %s of dead worker %s", task.task_name, task.id, task.worker_id)
                server_time = connection.execute(select(func.now())).scalar_one()
                manager.retry_job_by_id(cast(int, task.id), retry_at=server_time)


def _reload_running_task(manager: JobManager, task: Task) -> Task | None:
    """Return the current state of `task`, or None if its worker no longer holds it."""
    for current_task in manager.list_jobs(id=task.id, status=Status.DOING.value):
        if current_task.worker_id == task.worker_id:
            return current_task
    return None


def _replace_task_with_result(
    connection: Connection, manager: JobManager, task: Task, result: TaskResult | None
) -> None:
    status = Status.FAILED if result is None else Status.SUCCEEDED
    run_coroutine(manager.finish_job(task, status, delete_job=True))
    has_waiting_dispatcher = not task.queueing_lock and not task.abort_requested
    if has_waiting_dispatcher:
        connection.execute(insert(_task_results).values(task_id=task.id, result=result))
