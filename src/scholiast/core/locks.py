"""Named file locks between the processes of one machine."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from scholiast.core.paths import create_private_directory


@contextmanager
def acquire_file_lock(directory: Path, name: str, wait: bool = False) -> Iterator[bool]:
    """Try to acquire the lock `name` in `directory`, and yield whether it was acquired.

    If `wait` is true, block until the lock is free. The operating system releases the lock if the process dies.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(create_private_directory(directory / ".locks") / name, mode=0o600)
    with suppress(Timeout):
        lock.acquire(blocking=wait)
    try:
        yield lock.is_locked
    finally:
        lock.release()
