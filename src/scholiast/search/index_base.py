"""The base class of the keyword and vector indexes: files derived from the database, and rebuilt when corrupt."""

import json
import os
import re
import shutil
import threading
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from sqlalchemy import Connection, FromClause, func, select

from scholiast.core.errors import ScholiastError
from scholiast.core.paths import create_private_directory, write_private_file
from scholiast.store.database import Database
from scholiast.store.schema.common import id_sequence

_CHECKPOINT_FILENAME = "mark.json"
_ALWAYS_VERIFY_MAX_BYTES = 256 << 10  # a larger file is checksummed only when its size or mtime has changed
_READ_CHUNK_BYTES = 1 << 20
_TRANSFER_TIMEOUT_SECONDS = 1


class FileChecksum(NamedTuple):
    """The CRC-32 of the first `size` bytes of a file. It is stored as a JSON array, so the field order is fixed."""

    size: int
    mtime_ns: int
    crc32: int


_EMPTY_CHECKSUM = FileChecksum(0, 0, 0)


@dataclass(frozen=True)
class IndexCheckpoint:
    """The state of an index after an update. The fields are the keys of `mark.json`."""

    store: str  # the id of the database
    tick: int = 0  # the last sequence number that was indexed
    entries: int = 0  # the number of entries in the index
    seals: dict[str, FileChecksum] = field(default_factory=dict)  # checksums by file name
    created: int = 0  # the sequence number when it was last empty: it has no trace of a row deleted before that


class _DatabaseState(NamedTuple):
    database_id: str
    sequence_number: int
    last_change_id: int  # the greatest id in the index's source tables


class DerivedIndex(ABC):
    """An index of `source_tables` in `directory`, whose files may be deleted or corrupted at any time."""

    _APPEND_ONLY_FILENAMES: tuple[str, ...] = ()

    def __init__(self, database: Database, directory: Path, source_tables: Sequence[FromClause]) -> None:
        self._database = database
        self._directory = directory
        self._lock_path = f"{directory}.lock"
        self._checkpoint: IndexCheckpoint | None = None
        self._thread_lock = threading.Lock()  # acquired before the file lock, which waits by polling
        max_ids = [select(func.max(table.c.id)).scalar_subquery() for table in source_tables]
        self._state_query = select(id_sequence, *max_ids)

    def synchronize(self, allow_stale: bool = False) -> None:
        """Index every change that any process has committed.

        With `allow_stale`, an open and intact index only reloads what other processes have already indexed.
        """
        if self._check_current():
            return
        if allow_stale and self._checkpoint:
            try:
                self._reload_if_unlocked()
                return
            except OSError, ValueError:
                pass  # the files are corrupt, so they must be rebuilt
        with self._thread_lock:
            if not self._check_current():
                self._update_index()

    def is_current(self, connection: Connection) -> bool:
        """Return whether the index is open and unmodified, and has every change that `connection` sees."""
        checkpoint = self._checkpoint
        if checkpoint is None:
            return False
        state = self._read_database_state(connection)
        return (
            checkpoint.store == state.database_id
            and state.last_change_id <= checkpoint.tick
            and self._are_files_unmodified(checkpoint)
        )

    @abstractmethod
    def _open_files(self, checkpoint: IndexCheckpoint) -> None:
        """Open the files at `checkpoint`. Raise `OSError` or `ValueError` to trigger a rebuild."""

    @abstractmethod
    def _apply_changes(self, connection: Connection, checkpoint: IndexCheckpoint) -> int:
        """Write all changes after `checkpoint`, replacing any interrupted update. Return the number of entries."""

    @abstractmethod
    def _publish_snapshot(self) -> None:
        """Atomically make the opened and updated files visible to searches."""

    def _check_current(self) -> bool:
        with self._database.read() as connection:
            return self.is_current(connection)

    def _are_files_unmodified(self, checkpoint: IndexCheckpoint) -> bool:
        """This runs before each search, because reading a truncated memory-mapped file kills the process."""
        for filename, expected in checkpoint.seals.items():
            try:
                file_stat = os.stat(f"{self._directory}/{filename}")
            except OSError:
                return False
            if file_stat.st_size < expected.size or file_stat.st_mtime_ns != expected.mtime_ns:
                return False
        return True

    def _reload_if_unlocked(self) -> None:
        with suppress(Timeout), FileLock(self._lock_path, timeout=0, mode=0o600):
            saved_checkpoint = _load_checkpoint(self._directory)
            if saved_checkpoint == self._checkpoint and self._are_files_unmodified(saved_checkpoint):
                return
            checkpoint = self._verify_checksums(saved_checkpoint)
            self._open_files(checkpoint)
            self._publish_snapshot()
            self._checkpoint = checkpoint

    def _update_index(self) -> None:
        create_private_directory(self._directory.parent)
        with FileLock(self._lock_path, mode=0o600), self._database.read() as connection:
            state = self._read_database_state(connection)
            try:
                saved_checkpoint = _load_checkpoint(self._directory)
                if saved_checkpoint.store != state.database_id or saved_checkpoint.tick > state.sequence_number:
                    raise ValueError("the index was built from another database")
                checkpoint = self._verify_checksums(saved_checkpoint)
                self._open_files(checkpoint)
            except OSError, ValueError:
                # The index is missing, corrupt or mostly deleted entries. The database has all data for a rebuild.
                empty_checkpoint = self._reset_index(state.database_id)
                saved_checkpoint = checkpoint = replace(empty_checkpoint, created=state.sequence_number)
            with self._translate_write_errors():
                if state.last_change_id > checkpoint.tick:
                    entry_count = self._apply_changes(connection, checkpoint)
                    checksums = self._compute_checksums(checkpoint.seals)
                    checkpoint = replace(checkpoint, tick=state.sequence_number, entries=entry_count, seals=checksums)
                if checkpoint != saved_checkpoint:
                    _save_checkpoint(self._directory, checkpoint)
            self._publish_snapshot()
            self._checkpoint = checkpoint

    def _reset_index(self, database_id: str) -> IndexCheckpoint:
        shutil.rmtree(self._directory, ignore_errors=True)
        create_private_directory(self._directory)
        checkpoint = IndexCheckpoint(database_id)
        with self._translate_write_errors():
            self._open_files(checkpoint)
        return checkpoint

    def _read_database_state(self, connection: Connection) -> _DatabaseState:
        database_id, sequence_number, *max_ids = connection.execute(self._state_query).one()
        return _DatabaseState(database_id, sequence_number, max(max_id or 0 for max_id in max_ids))

    def _verify_checksums(self, checkpoint: IndexCheckpoint) -> IndexCheckpoint:
        """Return `checkpoint` with the files' current mtimes. Raise `ValueError` if a file's content differs."""
        checksums = {}
        for filename, expected in checkpoint.seals.items():
            path = self._directory / filename
            file_stat = path.stat()
            if not _can_skip_checksum(file_stat, expected):
                was_appended = filename in self._APPEND_ONLY_FILENAMES and file_stat.st_size > expected.size
                has_valid_size = was_appended or file_stat.st_size == expected.size
                if not has_valid_size or _compute_crc32(path, 0, expected.size) != expected.crc32:
                    raise ValueError(f"{filename} is corrupt")
            checksums[filename] = expected._replace(mtime_ns=file_stat.st_mtime_ns)
        return replace(checkpoint, seals=checksums)

    def _compute_checksums(self, previous_checksums: dict[str, FileChecksum]) -> dict[str, FileChecksum]:
        """Checksum every file, reading only the bytes that `previous_checksums` does not already cover."""
        checksums = {}
        for filename in sorted(os.listdir(self._directory)):
            if filename.startswith(".") or filename == _CHECKPOINT_FILENAME:
                continue
            path = self._directory / filename
            file_stat = path.stat()
            previous = previous_checksums.get(filename, _EMPTY_CHECKSUM)
            if filename not in self._APPEND_ONLY_FILENAMES and not _can_skip_checksum(file_stat, previous):
                previous = _EMPTY_CHECKSUM
            crc32 = _compute_crc32(path, previous.size, file_stat.st_size, previous.crc32)
            checksums[filename] = FileChecksum(file_stat.st_size, file_stat.st_mtime_ns, crc32)
        return checksums

    @contextmanager
    def _translate_write_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # tantivy raises ValueError for a full disk
            errno_match = re.search(r"(?:Errno|os error|code:) (\d+)", str(error))
            cause = os.strerror(int(errno_match[1])) if errno_match else error
            raise ScholiastError(f"The index {self._directory} cannot be written: {cause}. Nothing is lost.") from error


def transfer_index(directory: Path, old_database_id: str, new_database_id: str, last_deletion_id: int) -> bool:
    """Keep the index in `directory` valid after its database's id has changed, and return whether that was done.

    It is not done if the index is locked or corrupt, or was created before `last_deletion_id`, as its files can then
    contain deleted text.
    """
    try:
        with FileLock(f"{directory}.lock", timeout=_TRANSFER_TIMEOUT_SECONDS, mode=0o600):
            checkpoint = _load_checkpoint(directory)
            if checkpoint.store != old_database_id or checkpoint.created < last_deletion_id:
                return False
            _save_checkpoint(directory, replace(checkpoint, store=new_database_id))
    except OSError, ValueError:  # `Timeout` is an `OSError`
        return False
    return True


def _load_checkpoint(directory: Path) -> IndexCheckpoint:
    fields = json.loads((directory / _CHECKPOINT_FILENAME).read_bytes())
    if not isinstance(fields, dict):
        raise ValueError(f"{_CHECKPOINT_FILENAME} is not a JSON object")
    expected_crc32 = fields.pop("checksum", None)
    if zlib.crc32(json.dumps(fields).encode()) != expected_crc32:
        raise ValueError(f"{_CHECKPOINT_FILENAME} is corrupt")
    checksums = {filename: FileChecksum(*values) for filename, values in fields.pop("seals").items()}
    return IndexCheckpoint(**fields, seals=checksums)


def _save_checkpoint(directory: Path, checkpoint: IndexCheckpoint) -> None:
    fields = asdict(checkpoint)
    fields["checksum"] = zlib.crc32(json.dumps(fields).encode())
    write_private_file(directory / _CHECKPOINT_FILENAME, json.dumps(fields).encode())


def _can_skip_checksum(file_stat: os.stat_result, checksum: FileChecksum) -> bool:
    is_unmodified = file_stat.st_size == checksum.size and file_stat.st_mtime_ns == checksum.mtime_ns
    return is_unmodified and file_stat.st_size > _ALWAYS_VERIFY_MAX_BYTES


def _compute_crc32(path: Path, start: int, stop: int, crc32: int = 0) -> int:
    """Extend `crc32` over the bytes of `path` from offset `start` to offset `stop`."""
    with path.open("rb") as file:
        file.seek(start)
        while chunk := file.read(min(stop - file.tell(), _READ_CHUNK_BYTES)):
            crc32 = zlib.crc32(chunk, crc32)
    return crc32
