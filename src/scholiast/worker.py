"""The background loop, which runs jobs, board tasks, deliveries, reflection, digests and dispatched tasks."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from typing import Any

from sqlalchemy.exc import IntegrityError

from scholiast.admin.registry import ExpertRegistry
from scholiast.core.errors import ItemFailure, NotFoundError, ScholiastError
from scholiast.core.paths import Home
from scholiast.expert import Expert
from scholiast.jobs.run_repository import JobRun
from scholiast.jobs.worker_presence import register_worker
from scholiast.store.database import StoreError
from scholiast.tasks.consumer import POLL_INTERVAL_SECONDS, TaskConsumer, create_consumer
from scholiast.tasks.definition import TaskType

logger = logging.getLogger(__name__)

_DIGEST_CHECK_INTERVAL_SECONDS = 300
_REFLECTION_RETRY_SECONDS = 300
_DUPLICATE_ERROR_WINDOW_SECONDS = 300


class Worker:
    """Serves the expert `expert_name`, or every expert if it is None.

    `on_job_run` receives the expert's name and each job run that this worker records. Errors are logged.
    """

    def __init__(self, expert_name: str | None, on_job_run: Callable[[str, JobRun], None]) -> None:
        self.has_failures = False
        self._home = Home.locate()
        self._expert_name = expert_name
        self._on_job_run = on_job_run
        self._start_time = time.time()
        self._open_experts: dict[str, Expert] = {}
        self._may_have_ready_tasks = False  # after this poll, on the board
        # These hold values of time.monotonic().
        self._last_error_times: dict[str, float] = {}  # by message
        self._next_digest_times: dict[str, float] = {}  # by expert name
        self._next_reflection_times: dict[str, float] = {}  # by expert name

    def run(self, once: bool = False) -> None:
        """Poll for work until interrupted. With `once`, do the work that is due, and return."""
        with (
            nullcontext() if once else register_worker(self._home, self._expert_name),
            closing(create_consumer(self._home, self._log_error)) as consumer,
        ):
            while True:
                self._may_have_ready_tasks = False
                try:
                    consumer.connect()
                    self._poll_experts(consumer, once)
                    consumer.run_tasks(until_idle=once)
                except (StoreError, IntegrityError) as error:
                    # IntegrityError: this process was suspended for so long that its registration expired.
                    if once:
                        raise
                    consumer.disconnect()
                    self._log_error(f"{error} Trying again.")
                    time.sleep(POLL_INTERVAL_SECONDS)
                if once and not self._may_have_ready_tasks:
                    return

    def run_background_reflection(self, overrides: Mapping[str, Any]) -> None:
        """Reflect once with the settings `overrides`, as the process that `Expert.reflect_later` starts."""
        with Expert.open(self._expert_name, settings=dict(overrides), create=False) as expert:
            self._log_failures(expert, expert.reflect_when_idle().failed)

    def _poll_experts(self, consumer: TaskConsumer, once: bool) -> None:
        expert_names = self._list_expert_names()
        for removed_name in self._open_experts.keys() - expert_names:
            self._open_experts.pop(removed_name).close()
        for name in expert_names:
            try:
                with self._open_expert(name) as expert:
                    for task_type in self._iterate_task_types(expert, once):
                        consumer.add_task_type(task_type)
                    self._send_digest(expert)
            except (ScholiastError, OSError) as error:  # invalid settings, for example, must not stop other experts
                was_removed = isinstance(error, NotFoundError) and name not in self._list_expert_names()
                if not was_removed:
                    self._log_error(f"{name}: {error}")

    def _list_expert_names(self) -> list[str]:
        if self._expert_name:
            return [self._expert_name]
        return ExpertRegistry(self._home).list_names()

    @contextmanager
    def _open_expert(self, name: str) -> Iterator[Expert]:
        """On PostgreSQL, the expert stays open, with its encoders loaded, until its settings change.

        On SQLite it is closed after each poll, because an open expert cannot be removed, renamed or restored.
        """
        if not self._home.database_url:
            with Expert.open(name, create=False) as expert:
                yield expert
            return
        if name in self._open_experts and self._open_experts[name].is_stale():
            self._open_experts.pop(name).close()
        if name not in self._open_experts:
            expert = Expert.open(name, create=False)
            self._open_experts[name] = expert
            expert.allow_removal()
            task_kinds = " and ".join(task_type.kind for task_type in expert.list_task_types())
            logger.info("%s: accepts %s tasks.", name, task_kinds or "no ingestion")
        yield self._open_experts[name]

    def _iterate_task_types(self, expert: Expert, once: bool) -> Iterator[TaskType]:
        """Yield lazily: without a queue, the jobs have run by the time that reflection is considered."""
        if self._home.database_url:
            yield from expert.list_task_types()
        for job_name in expert.jobs.runner.find_due_jobs():
            yield TaskType(expert.name, "job", job_name, partial(self._run_job, expert, job_name), is_due=True)
        if expert.jobs.deliveries.has_due_urls(self._start_time):
            yield TaskType(expert.name, "delivery", "", partial(self._send_deliveries, expert), is_due=True)
        if task_id := expert.board.runner.find_next_task():  # one in each poll, so that a backlog delays no job
            yield TaskType(expert.name, "board", task_id, partial(self._run_board_task, expert, task_id), is_due=True)
        if handler := self._select_reflection_handler(expert, once):
            yield TaskType(expert.name, "reflection", "", partial(handler, expert), is_due=True)

    def _select_reflection_handler(self, expert: Expert, once: bool) -> Callable[[Expert], None] | None:
        """Return the function that reflects for `expert`, or None if no reflection is due."""
        is_retry_allowed = time.monotonic() > self._next_reflection_times.get(expert.name, -math.inf)
        if self._home.database_url:
            return self._reflect_when_idle if is_retry_allowed and expert.can_reflect() else None
        if once:
            return self._reflect_now if expert.has_pending_reflection() else None
        return self._start_reflection_process if is_retry_allowed else None

    def _run_job(self, expert: Expert, job_name: str) -> None:
        for job_run in expert.jobs.runner.run_due_jobs(self._start_time, job_name):
            self._report_run(expert, job_run)
        self._log_notification_errors(expert)

    def _run_board_task(self, expert: Expert, task_id: str) -> None:
        runner = expert.board.runner
        if job_run := runner.run_task(task_id):
            self._report_run(expert, job_run)
        if job_run or runner.find_next_task() not in (None, task_id):
            self._may_have_ready_tasks = True
        self._log_notification_errors(expert)

    def _report_run(self, expert: Expert, job_run: JobRun) -> None:
        self._on_job_run(expert.name, job_run)
        if job_run.status == "failed" or any(delivery.has_failed_attempt for delivery in job_run.deliveries):
            self.has_failures = True
        # The run may need reflection, or have created a proposal.
        self._next_digest_times.pop(expert.name, None)
        if not self._home.database_url:
            self._next_reflection_times.pop(expert.name, None)

    def _send_deliveries(self, expert: Expert) -> None:
        for delivery in expert.jobs.deliveries.send_to_urls(self._start_time):
            if delivery.has_failed_attempt:
                self._log_error(f"{expert.name}: a result was not delivered to {delivery.target}. {delivery.reason}")
            else:
                logger.info("%s: delivered a result to %s.", expert.name, delivery.target)
            if delivery.status == "failed":
                title = f"a result for {delivery.target} is no longer retried"
                expert.jobs.runner.notify_owner(title, f"{delivery.reason}\nTo retry it: scholiast jobs deliver NAME")

    def _reflect_now(self, expert: Expert) -> None:
        self._log_failures(expert, expert.reflect().failed)

    def _start_reflection_process(self, expert: Expert) -> None:
        """Reflect in a detached process, so that the only worker stays free for scheduled jobs."""
        self._next_reflection_times[expert.name] = time.monotonic() + _REFLECTION_RETRY_SECONDS
        expert.reflect_later()

    def _reflect_when_idle(self, expert: Expert) -> None:
        """A failed reflection stays due, so this worker waits before it tries again."""
        self._next_reflection_times[expert.name] = time.monotonic() + _REFLECTION_RETRY_SECONDS
        failures = expert.reflect_when_idle().failed if expert.can_reflect() else []
        self._log_failures(expert, failures)
        if not failures:
            del self._next_reflection_times[expert.name]

    def _send_digest(self, expert: Expert) -> None:
        if time.monotonic() > self._next_digest_times.get(expert.name, -math.inf):
            self._next_digest_times[expert.name] = time.monotonic() + _DIGEST_CHECK_INTERVAL_SECONDS
            expert.jobs.runner.send_digest(expert.review)
        self._log_notification_errors(expert)

    def _log_notification_errors(self, expert: Expert) -> None:
        errors = expert.jobs.runner.notification_errors
        while errors:
            self.has_failures = True
            logger.error("%s", errors.pop(0))

    def _log_failures(self, expert: Expert, failures: Iterable[ItemFailure]) -> None:
        for failure in failures:
            self._log_error(f"{expert.name}: {failure.source}: {failure.reason}")

    def _log_error(self, message: str) -> None:
        """Log `message`, unless it also occurred recently: a persistent error recurs in every poll."""
        self.has_failures = True
        now = time.monotonic()
        if now > self._last_error_times.get(message, -math.inf) + _DUPLICATE_ERROR_WINDOW_SECONDS:
            logger.error("%s", message)
        self._last_error_times[message] = now
