"""The record of the sends in progress, which survives the death of the process.

It is a memory-mapped file, because a store into one neither blocks nor releases the GIL. A database commit does both,
and under load a kill would then often fall between the record and the request.
"""

import mmap
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

from scholiast.core.paths import write_private_file

_ID_FORMAT: Final = "q"


def read_interrupted_ids(path: Path) -> list[int]:
    """Return the ids of the outbox entries that the last process was sending when it ended."""
    return list(filter(None, array(_ID_FORMAT, path.read_bytes()))) if path.exists() else []


class SendJournal:
    def __init__(self, path: Path, slot_count: int) -> None:
        """Replace the file `path` with an empty journal for up to `slot_count` concurrent sends."""
        write_private_file(path, array(_ID_FORMAT, [0] * slot_count).tobytes())
        with path.open("r+b") as file:
            self._mapping = mmap.mmap(file.fileno(), 0)
        self._slots = memoryview(self._mapping).cast(_ID_FORMAT)
        self._free_indexes = list(range(slot_count))

    @contextmanager
    def reserve_slot(self, entry_id: int) -> Iterator[Callable[[], None]]:
        """Yield the function that records `entry_id`. If the block raises or is cancelled, the record stays."""
        index = self._free_indexes.pop()

        def record_send() -> None:
            self._slots[index] = entry_id

        yield record_send
        self._slots[index] = 0
        self._free_indexes.append(index)

    def close(self) -> None:
        self._slots.release()
        self._mapping.close()
