"""Whether a worker is running. Each holds a shared file lock, which stays valid during a long job and ends with it."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

from scholiast.core.locks import acquire_file_lock
from scholiast.core.paths import Home, create_private_directory, open_private_file

WorkerStatus = Literal[
    "running",
    "stopped",
    "unknown",  # none runs on this machine, but the home is on PostgreSQL, which other machines can reach
]


@contextmanager
def register_worker(home: Home, expert_name: str | None) -> Iterator[None]:
    """Mark this process as a worker for `expert_name`, or for every expert if it is None."""
    with _open_lock_file(home.path, expert_name) as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        yield


def get_worker_status(home: Home, expert_name: str) -> WorkerStatus:
    with acquire_file_lock(home.path, "worker-probe", wait=True):  # one probe must not see another as a worker
        for name in (None, expert_name):
            with _open_lock_file(home.path, name) as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    return "running"
                fcntl.flock(file, fcntl.LOCK_UN)
    return "unknown" if home.database_url else "stopped"


def _open_lock_file(home_path: Path, expert_name: str | None) -> IO[bytes]:
    file_name = f"worker.{expert_name}" if expert_name else "worker"
    return open(create_private_directory(home_path / ".locks") / file_name, "ab", opener=open_private_file)
