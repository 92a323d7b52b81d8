"""The default backend: one SQLite file in the expert's directory."""

import shutil
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event

from scholiast.core.errors import ScholiastError
from scholiast.core.locks import acquire_file_lock
from scholiast.core.paths import create_private_directory
from scholiast.store.database import Database, StoreError
from scholiast.store.page_cache import enlarge_page_cache

_BUSY_TIMEOUT_SECONDS = 60


class SqliteDatabase(Database):
    is_shared = False
    _BEGIN_READ = "BEGIN"
    _BEGIN_WRITE = "BEGIN IMMEDIATE"  # a deferred transaction that reads first fails instead of waiting for the lock

    def __init__(self, directory: Path) -> None:
        if sqlite3.sqlite_version_info < (3, 35):  # the first version with RETURNING
            raise ScholiastError(f"This Python has SQLite {sqlite3.sqlite_version}, and 3.35 or later is needed.")
        path = directory / "expert.db"
        # Never touch an existing database: closing any file descriptor for it releases this process's SQLite locks.
        if not path.exists():
            path.touch(mode=0o600)
        engine = create_engine(
            URL.create("sqlite", database=str(path)),
            connect_args={"timeout": _BUSY_TIMEOUT_SECONDS, "isolation_level": None},
            max_overflow=-1,  # a thread that holds one connection may need a second, so a limit could deadlock
        )
        event.listen(engine, "connect", _configure_connection)
        super().__init__(directory, str(path), engine)
        self._writer_lock = threading.Lock()

    def write(self) -> AbstractContextManager[Connection]:
        return self._begin_write(synchronous="FULL")

    def write_without_sync(self) -> AbstractContextManager[Connection]:
        return self._begin_write(synchronous="NORMAL")

    @contextmanager
    def _begin_write(self, synchronous: str) -> Iterator[Connection]:
        """Threads queue on a lock, because SQLite's busy handler polls, with sleeps of up to 100 ms."""
        if not self._writer_lock.acquire(timeout=_BUSY_TIMEOUT_SECONDS):
            raise StoreError(f"The database {self.display_name} cannot be used: database is locked.")
        try:
            with self._begin_transaction("") as connection:
                connection.connection.execute(f"PRAGMA synchronous = {synchronous}")  # not allowed in a transaction
                connection.exec_driver_sql(self._BEGIN_WRITE)
                yield connection
        finally:
            self._writer_lock.release()

    def acquire_lock(self, name: str, wait: bool = False) -> AbstractContextManager[bool]:
        return acquire_file_lock(self.directory, name, wait)

    def check_integrity(self) -> list[str]:
        try:
            errors = super().check_integrity()
            with self.read() as connection, enlarge_page_cache(connection):
                check_results = connection.exec_driver_sql("PRAGMA integrity_check(3)").scalars()
                errors += [result for result in check_results if result != "ok"]
                tables_with_orphans = {row[0] for row in connection.exec_driver_sql("PRAGMA foreign_key_check")}
        except StoreError as error:
            cause = getattr(error.__cause__, "orig", None)
            primary_code = getattr(cause, "sqlite_errorcode", 0) & 0xFF
            if primary_code not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise  # the database is busy or inaccessible, and may be intact
            return [str(cause)]
        return errors + [f"rows of {table} refer to rows that are missing" for table in sorted(tables_with_orphans)]

    def quarantine_database(self) -> str:
        """Close the database, copy its files to a new directory under `backups/`, and return that directory.

        The files are copied and not moved, so that the database file exists until another replaces it.
        """
        self.close()
        backup_directory = create_private_directory(self.directory / "backups")
        destination = tempfile.mkdtemp(prefix=time.strftime("damaged-%Y-%m-%d-%H%M%S-"), dir=backup_directory)
        for path in self.directory.glob("expert.db*"):
            shutil.copy(path, destination)
        return destination

    @contextmanager
    def begin_migration(self) -> Iterator[Connection]:
        with self.acquire_lock(".migration", wait=True):  # the busy timeout does not apply to a change of journal mode
            with self._begin_transaction("") as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            with self.write() as connection:
                yield connection

    def _erase_deleted_data(self, connection: Connection) -> None:
        connection.exec_driver_sql("VACUUM")
        is_blocked = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
        if is_blocked:
            raise ScholiastError("The data is deleted, but stays in the journal until other Scholiast processes end.")


def _configure_connection(connection: sqlite3.Connection, connection_record: Any) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")  # overwrites deleted text, even if a purge is killed before VACUUM
