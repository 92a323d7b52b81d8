"""The lock on an expert as a whole. Its users share it; removing or renaming the expert takes it exclusively."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from scholiast.core.errors import ScholiastError
from scholiast.core.paths import Home, create_private_directory, open_private_file, resolve_expert_name

_EXCLUSIVE_TIMEOUT_SECONDS = 2  # longer than a polling worker keeps an idle expert open
_RETRY_INTERVAL_SECONDS = 0.05


class ExpertInUseError(ScholiastError):
    """The exclusive lock was not acquired, and nothing was changed."""


@contextmanager
def acquire_shared_lock(home: Home, name: str) -> Iterator[None]:
    """Wait for any removal or rename of the expert `name` to end, and prevent another."""
    with _acquire_lock(home, name, exclusive=False):
        yield


@contextmanager
def acquire_exclusive_lock(home: Home, name: str, timeout: float = _EXCLUSIVE_TIMEOUT_SECONDS) -> Iterator[None]:
    """Exclude every other user from the expert `name`, or raise `ExpertInUseError` after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while True:
        with _acquire_lock(home, name, exclusive=True) as is_acquired:
            if is_acquired:
                yield
                return
        if time.monotonic() >= deadline:
            break
        _get_request_path(home, name).touch(mode=0o600)
        time.sleep(_RETRY_INTERVAL_SECONDS)
    raise ExpertInUseError(
        f"The expert {name} is in use, so nothing was changed. Close the chats, servers and programs that have it "
        "open, or wait for its job or reflection to end, and try again."
    )


def watch_exclusive_requests(home: Home, name: str, on_request: Callable[[], object]) -> None:
    """Call `on_request` in a daemon thread as soon as any process is waiting for the exclusive lock on `name`."""
    path = _get_request_path(home, name)

    def get_request_time() -> int | None:
        return path.stat().st_mtime_ns if path.exists() else None

    def wait_for_request(previous_time: int | None) -> None:
        while get_request_time() == previous_time:
            time.sleep(_RETRY_INTERVAL_SECONDS)
        on_request()

    threading.Thread(target=wait_for_request, args=[get_request_time()], daemon=True).start()


def _get_request_path(home: Home, name: str) -> Path:
    return create_private_directory(home.path / ".locks") / f"exclusive-request-{resolve_expert_name(name)}"


def _acquire_lock(home: Home, name: str, exclusive: bool) -> AbstractContextManager[bool]:
    """A shared request blocks, and an exclusive one yields False instead. The lock ends with its process."""
    if home.database_url:
        from scholiast.store.postgres import acquire_schema_lock

        return acquire_schema_lock(home.database_url, name, exclusive)
    # The file is outside the expert's directory, which is moved or deleted while the lock is held.
    return _acquire_file_lock(
        create_private_directory(home.path / ".locks") / f"expert-{resolve_expert_name(name)}", exclusive
    )


@contextmanager
def _acquire_file_lock(path: Path, exclusive: bool) -> Iterator[bool]:
    with open(path, "a+b", opener=open_private_file) as file:
        is_acquired = True
        if sys.platform != "win32":  # Windows itself refuses to move or delete an open database file
            import fcntl

            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH)
            except BlockingIOError:
                is_acquired = False
        yield is_acquired
