"""Sends the outbox's rows, at least once each, and retries them with exponential backoff."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Row

from scholiast.core.redaction.redactor import Redactor
from scholiast.jobs.delivery import repository
from scholiast.jobs.delivery.message import DeliveryMessage, create_message
from scholiast.jobs.delivery.targets import APPRISE_CHANNEL, TargetRegistry, get_channel
from scholiast.jobs.run_repository import Delivery, DeliveryStatus, JobRun, get_run
from scholiast.store.database import Database

_FIRST_RETRY_SECONDS = 5
_MAX_RETRY_SECONDS = 3600
_RETRY_PERIOD_SECONDS = 3 * 86_400
_MAX_REASON_LENGTH = 500

type Sender = Callable[[str, DeliveryMessage], object]  # takes a chat id or a URL, and raises if it fails


class DeliveryService:
    """The outbox of one expert. `start_time` is when a sending process started: it retries older failures at once."""

    def __init__(self, database: Database, targets: TargetRegistry, redact: Redactor) -> None:
        self.targets = targets
        self._database = database
        self._redact = redact

    def send_pending(self, senders: Mapping[str, Sender], start_time: float = 0) -> list[Delivery]:
        """Send the due deliveries to chats, with the sender of each gateway service. Return those attempted."""
        attempted = []
        for channel, sender in senders.items():
            rows = self._list_due_rows(channel, start_time, None)
            addresses = {row.target: row.target.partition(":")[2] for row in rows}
            attempted += self._send_rows(channel, rows, addresses, sender)
        return attempted

    def has_due_urls(self, start_time: float) -> bool:
        """Return whether `send_to_urls` has anything to send from this machine."""
        rows = self._list_due_rows(APPRISE_CHANNEL, start_time, None)
        return bool(rows) and not self.targets.load_urls().keys().isdisjoint(row.target for row in rows)

    def send_to_urls(self, start_time: float = 0, run_id: int | None = None) -> list[Delivery]:
        """Send the due deliveries to Apprise URLs, optionally only those of `run_id`. Return those attempted."""
        rows = self._list_due_rows(APPRISE_CHANNEL, start_time, run_id)
        if not rows:
            return []
        from scholiast.jobs.delivery.apprise_sender import send_to_url

        return self._send_rows(APPRISE_CHANNEL, rows, self.targets.load_urls(), send_to_url)

    def retry_deliveries(self, job_name: str) -> list[JobRun]:
        """Queue the undelivered results of `job_name` again, send those for URLs now, and return their runs."""
        with self._database.write() as connection:
            run_ids = repository.requeue_deliveries(connection, job_name)
            job_runs = [get_run(connection, run_id) for run_id in run_ids]
        self.send_to_urls()
        return self.attach_deliveries(job_runs)

    def attach_deliveries(self, job_runs: Sequence[JobRun]) -> list[JobRun]:
        """Return `job_runs` with their `deliveries`. Each pending one has a reason."""
        with self._database.read() as connection:
            deliveries_by_run = repository.list_deliveries(connection, [job_run.id for job_run in job_runs])
        urls = self.targets.load_urls() if deliveries_by_run else {}
        return [
            replace(
                job_run,
                deliveries=tuple(_add_reason(delivery, urls) for delivery in deliveries_by_run.get(job_run.id, ())),
            )
            for job_run in job_runs
        ]

    def _list_due_rows(self, channel: str, start_time: float, run_id: int | None) -> Sequence[Row[Any]]:
        with self._database.read() as connection:
            return repository.list_due_rows(connection, channel, start_time, run_id)

    def _send_rows(
        self, channel: str, rows: Sequence[Row[Any]], addresses: Mapping[str, str], sender: Sender
    ) -> list[Delivery]:
        """Send the `rows` whose target is in `addresses`. One call waits for at most one failure of each target."""
        if not rows:
            return []
        attempted = []
        failed_targets = set()
        with self._database.acquire_lock(f".delivery-{channel}") as is_acquired:
            if not is_acquired:
                return []
            for row in rows:
                if row.target not in addresses or row.target in failed_targets:
                    continue
                if delivery := self._send_row(row, addresses[row.target], sender):
                    attempted.append(delivery)
                    if delivery.status != "sent":
                        failed_targets.add(row.target)
        return attempted

    def _send_row(self, row: Row[Any], address: str, sender: Sender) -> Delivery | None:
        """Return None if another process has attempted `row` since it was read."""
        retry_delay = min(_FIRST_RETRY_SECONDS * 2**row.attempts, _MAX_RETRY_SECONDS)
        with self._database.write() as connection:
            if not repository.record_attempt(connection, row, time.time() + retry_delay):
                return None
            job_run = get_run(connection, row.run)
            task_prompt = repository.get_task_prompt(connection, job_run.job)
            files = repository.load_files(connection, row.run)
        expert_name = self.targets.expert_name
        message = create_message(f"{expert_name}-{row.id}", expert_name, job_run, task_prompt, files, self._redact)
        status: DeliveryStatus = "sent"
        reason = ""
        try:
            sender(address, message)
        except Exception as error:  # noqa: BLE001 - each service's library has its own exception types
            status = "failed" if time.time() - row.queued > _RETRY_PERIOD_SECONDS else "pending"
            reason = self._redact(str(error) or type(error).__name__)[:_MAX_REASON_LENGTH].rstrip(". ") + "."
        with self._database.write() as connection:
            delivery = repository.record_outcome(connection, row.id, status, reason)
            repository.delete_delivered_files(connection, row.run)
        return delivery


def _add_reason(delivery: Delivery, urls: Mapping[str, str]) -> Delivery:
    if delivery.status != "pending":
        return delivery
    channel = get_channel(delivery.target)
    if channel != APPRISE_CHANNEL:
        reason = delivery.reason or f"It waits for `scholiast gateway`, with [gateway.{channel}] configured."
    elif delivery.target not in urls:
        reason = f"This machine has no URL for it. Add {delivery.target} to notify.targets."
    else:
        reason = delivery.reason or "It waits for `scholiast worker`."
    return replace(delivery, reason=reason)
