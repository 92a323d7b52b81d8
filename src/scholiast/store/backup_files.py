"""Cleanup of partial archives and staging databases, and preservation of a removed expert's backups."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from scholiast.core.locks import acquire_file_lock
from scholiast.core.paths import Home, create_private_directory, write_private_file
from scholiast.store.database import Database

RESTORE_DIRECTORY = ".restoring"
_PARTIAL_RECORD_DIRECTORY = ".partial-backups"


@contextmanager
def track_partial_archive(database: Database, path: Path) -> Iterator[None]:
    """Record `path` while the block writes it, so that it can be found after a kill. Needs the `.backup` lock."""
    record = database.directory / _PARTIAL_RECORD_DIRECTORY / path.name
    with suppress(OSError):  # a backup to another disk must work when the home's disk is full
        create_private_directory(record.parent)
        write_private_file(record, os.fsencode(path))
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink(missing_ok=True)
            record.unlink()


def list_partial_archives(database: Database) -> dict[Path, Path]:
    """Return the path of each partial archive, keyed by the file that records it."""
    paths = {}
    for record in database.directory.glob(f"{_PARTIAL_RECORD_DIRECTORY}/*.part"):
        with suppress(FileNotFoundError):  # its backup has just ended
            paths[record] = Path(os.fsdecode(record.read_bytes())).with_name(record.name)
    return paths


def delete_partial_archives(database: Database) -> None:
    """Delete killed backups' archives. One on an unmounted drive stays recorded. Needs the `.backup` lock."""
    for path in database.directory.glob("backups/.*.part"):
        path.unlink()
    for record, path in list_partial_archives(database).items():
        with suppress(OSError):
            if path.parent.is_dir():
                path.unlink(missing_ok=True)
                record.unlink()


def delete_restore_directory(home_path: Path) -> None:
    """Delete the staging database of a killed restore, after waiting for any restore that is running."""
    if (home_path / RESTORE_DIRECTORY).exists():
        with acquire_file_lock(home_path, "restore", wait=True), suppress(FileNotFoundError):
            shutil.rmtree(home_path / RESTORE_DIRECTORY)


def preserve_backups(home: Home, expert: str) -> Path | None:
    """Move an expert's backups out of its directory. Returns their new directory, or None if there are none."""
    directory = home.get_expert_directory(expert) / "backups"
    if not any(directory.glob("[!.]*")):
        return None
    if directory.is_symlink():  # removing the expert deletes only the link
        return directory.resolve()
    for path in directory.glob(".*.part"):
        path.unlink()
    prefix = f"{expert}-{time.strftime('%Y-%m-%d')}-"
    destination = tempfile.mkdtemp(prefix=prefix, dir=create_private_directory(home.path / "backups"))
    for path in directory.iterdir():
        shutil.move(path, destination)
    return Path(destination)
