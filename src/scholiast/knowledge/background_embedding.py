"""The state of the detached process that finishes a study, which is kept in its log file.

The file is locked exclusively while the process runs. The parent takes the lock and the process inherits it with its
standard error, so there is no interval in which a starting process looks dead. The file is empty once the work is done.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, BinaryIO

from scholiast.core.paths import open_private_file

_START_LINE = "Embedding started in the background."


class EmbeddingLog:
    """The log file of the background process of the expert in `directory`."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / "embedding.log"

    @contextmanager
    def open_for_new_process(self) -> Iterator[BinaryIO | None]:
        """Yield the locked file, to become a new process's standard error, or None if a process is running."""
        with open(self.path, "ab", opener=open_private_file) as log_file:
            if not self.acquire_lock(log_file):
                yield None
                return
            self.mark_started()
            yield log_file

    def acquire_lock(self, log_file: IO[Any]) -> bool:
        """Lock the open `log_file` and return True, unless another background process holds the lock."""
        while not _try_lock(log_file, exclusive=True):
            if self.is_process_running():  # otherwise only a concurrent probe was in the way
                return False
        return True

    def release_lock(self, log_file: IO[Any]) -> None:
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(log_file, fcntl.LOCK_UN)

    def is_process_running(self) -> bool:
        with suppress(FileNotFoundError), self.path.open("rb") as log_file:
            return not _try_lock(log_file, exclusive=False)
        return False

    def is_unfinished(self) -> bool:
        """Return whether a process was started, and neither it nor a later study has finished its work."""
        return bool(self._read_lines())

    def read_error(self) -> str:
        """Return the last message of the process, or "" if it left none, as after `kill -9`."""
        messages = [line for line in self._read_lines() if line != _START_LINE]
        return messages[-1] if messages else ""

    def mark_started(self) -> None:
        self.path.write_text(f"{_START_LINE}\n", encoding="utf-8")

    def mark_finished(self) -> None:
        with suppress(FileNotFoundError), self.path.open("r+b") as log_file:
            log_file.truncate()

    def _read_lines(self) -> list[str]:
        with suppress(FileNotFoundError):
            return self.path.read_text(encoding="utf-8", errors="replace").strip().splitlines()
        return []


def _try_lock(file: IO[Any], exclusive: bool) -> bool:
    """Windows has no inheritable lock. There, processes are serialized only by the embedding lock."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True
