"""Mutual exclusion for a job's runs, which outlasts the loss of a database connection.

A lock file is enough for SQLite. PostgreSQL drops an advisory lock with its connection while the run goes on, so there
a run also holds a lease: it renews a heartbeat in its record, and cancels itself well before an unrenewed lease
expires. Only then can another machine treat the run as dead.
"""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from sqlalchemy import Connection, select, text

from scholiast.core.cancellation import CancellationToken, Cancelled, current_token, get_cancellation_token
from scholiast.core.errors import ScholiastError
from scholiast.core.locks import acquire_file_lock
from scholiast.core.paths import create_private_directory, write_private_file
from scholiast.store.database import Database, StoreError
from scholiast.store.schema.jobs import job_runs

if TYPE_CHECKING:
    from scholiast.store.postgres import PostgresDatabase

HEARTBEAT_INTERVAL_SECONDS = 1.0
RENEWAL_TIMEOUT_SECONDS = 10.0
LEASE_SECONDS = 15.0  # the difference from RENEWAL_TIMEOUT_SECONDS is the time that a cancelled run has to stop

# Every time is the server's, so the clocks of the workers do not matter.
_SERVER_TIME = "CAST(extract(epoch FROM clock_timestamp()) AS float8)"
_SERVER_START_TIME = "CAST(extract(epoch FROM pg_postmaster_start_time()) AS float8)"
_RENEW_STATEMENT = text(
    "UPDATE job_runs "
    f"SET facts = CAST(jsonb_set(CAST(facts AS jsonb), '{{lease,heartbeat}}', to_jsonb({_SERVER_TIME})) AS json) "
    "WHERE id = :id AND status = 'running'"
)


class LeaseLostError(ScholiastError):
    """The run was cancelled, because another one could soon have started."""


@contextmanager
def acquire_job_lock(database: Database, job_name: str) -> Iterator[bool]:
    """Try to acquire the lock of `job_name`, and yield whether it was acquired."""
    local_lock = acquire_file_lock(database.directory, job_name) if database.is_shared else nullcontext(True)
    with local_lock as is_locally_acquired:
        if not is_locally_acquired:
            yield False
            return
        with database.acquire_lock(job_name) as is_acquired:
            yield is_acquired


def create_lease(database: Database, connection: Connection, job_name: str) -> dict[str, Any] | None:
    """Return the lease to store in a new run's record. The caller holds the job's lock."""
    if not database.is_shared:
        return None
    owner = secrets.token_hex(8)
    write_private_file(_get_owner_path(database, job_name), owner.encode())
    return {"owner": owner, "heartbeat": connection.scalar(text(f"SELECT {_SERVER_TIME}"))}


def is_lease_active(database: Database, connection: Connection, job_name: str, run_id: int) -> bool:
    """Return whether the run `run_id`, recorded as running, may be alive, although the caller holds the job's lock.

    The row stays locked until `connection` commits, so no renewal can come between this check and the caller's update.
    """
    facts = connection.execute(select(job_runs.c.facts).where(job_runs.c.id == run_id).with_for_update()).scalar_one()
    lease = facts.get("lease")
    if not database.is_shared or not lease:
        return False
    with suppress(FileNotFoundError):
        if _get_owner_path(database, job_name).read_text() == lease["owner"]:
            return False  # it ran on this machine, where a live process would still hold the lock file
    now, start_time = connection.execute(text(f"SELECT {_SERVER_TIME}, {_SERVER_START_TIME}")).one()
    # A restart can change the server's clock, so each run then gets a full lease period in which to renew.
    return any(abs(now - reference_time) < LEASE_SECONDS for reference_time in (lease["heartbeat"], start_time))


@contextmanager
def maintain_lease(database: Database, run_id: int) -> Iterator[None]:
    """Renew the lease of `run_id` while the block runs. If that fails, cancel the block and raise `LeaseLostError`."""
    if not database.is_shared:
        yield
        return
    token = CancellationToken()
    renewer = _LeaseRenewer(cast("PostgresDatabase", database), run_id, token)
    with get_cancellation_token().interrupt_with(token.cancel):
        previous_token = current_token.set(token)
        try:
            renewer.start()
            yield
        except Cancelled:
            if not renewer.is_lost:
                raise
            raise LeaseLostError("It was stopped, because its lease in the database could not be renewed.") from None
        finally:
            renewer.stop()
            current_token.reset(previous_token)


class _LeaseRenewer:
    """Uses two threads, because a renewal can block for longer than the lease lasts."""

    def __init__(self, database: PostgresDatabase, run_id: int, token: CancellationToken) -> None:
        self.is_lost = False
        self._database = database
        self._run_id = run_id
        self._token = token
        self._stopped = threading.Event()
        self._deadline = time.monotonic() + RENEWAL_TIMEOUT_SECONDS

    def start(self) -> None:
        if not self._renew_lease():  # the caller may have been delayed since it created the lease
            self._cancel_run()
            raise Cancelled
        threading.Thread(target=self._send_heartbeats, daemon=True).start()
        threading.Thread(target=self._enforce_deadline, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _renew_lease(self) -> bool:
        """Return False if the run is no longer recorded as running."""
        request_time = time.monotonic()
        with self._database.write_without_lock() as connection:
            is_running = connection.execute(_RENEW_STATEMENT, {"id": self._run_id}).rowcount == 1
        self._deadline = request_time + RENEWAL_TIMEOUT_SECONDS
        return is_running

    def _send_heartbeats(self) -> None:
        while not self._stopped.wait(HEARTBEAT_INTERVAL_SECONDS):
            with suppress(StoreError):
                if not self._renew_lease():
                    self._cancel_run()

    def _enforce_deadline(self) -> None:
        while not self._stopped.wait(self._deadline - time.monotonic()):
            if time.monotonic() >= self._deadline:
                self._cancel_run()

    def _cancel_run(self) -> None:
        self.is_lost = True
        self._stopped.set()
        self._token.cancel()


def _get_owner_path(database: Database, job_name: str) -> Path:
    return create_private_directory(database.directory / ".locks") / f".{job_name}.owner"
