"""Restoring a backup. The archive is loaded into a staging database, which is installed only if it is valid."""

import hashlib
import io
import json
import shutil
import socket
import tempfile
import time
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Annotated, cast

from pydantic import Field, TypeAdapter
from sqlalchemy import Connection, Table, delete, select, update
from sqlalchemy.exc import IntegrityError

from scholiast.core.errors import ScholiastError
from scholiast.core.locks import acquire_file_lock
from scholiast.core.paths import Home, create_private_directory, open_private_file
from scholiast.store.archive_rows import MAX_ROW_BYTES, decode_rows, read_line_chunks
from scholiast.store.backends import connect_database, create_current_schema
from scholiast.store.backup import (
    ARCHIVE_COMMENT_PREFIX,
    BackupRecord,
    fsync_path,
    insert_backup_record,
    list_backup_records,
    reflect_tables,
    write_archive,
)
from scholiast.store.backup_files import RESTORE_DIRECTORY
from scholiast.store.database import SCHEMA_VERSION, Database, get_schema_version
from scholiast.store.schema.common import id_sequence, metadata
from scholiast.store.schema.jobs import board_tasks, deliveries
from scholiast.store.schema.team import members
from scholiast.store.sqlite import SqliteDatabase
from scholiast.store.table_rows import ValueBatch, copy_rows, load_rows

if TYPE_CHECKING:
    from scholiast.store.postgres import PostgresDatabase

_MAX_MANIFEST_BYTES = 2**26
_STAGING_CACHE_KIB = 8192
_EDITS_DIRECTORY = "restored-edits"
# The errors that zipfile, json and the database driver raise for corrupted data.
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    LookupError,
    ValueError,
    TypeError,
    OverflowError,
)


@dataclass(frozen=True)
class TableManifest:
    columns: list[str]
    sha256: str


@dataclass(frozen=True)
class BackupManifest:
    """The content of `manifest.json`. The field names are its keys."""

    format: Annotated[str, Field(pattern="^[0-9]{4}$")]  # the schema version
    expert: str
    time: float
    tick: int  # the last allocated id
    head: str  # the hash of the audit log's last entry
    config: str
    left_out: list[str]  # the secrets that were omitted, by name
    untrusted: list[str]  # the paths of tainted files
    tables: dict[str, TableManifest]
    edits: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each file, by its path


def read_manifest(path: Path) -> BackupManifest:
    """Read and verify the manifest of the archive `path`."""
    with _open_archive(path) as archive:
        if not archive.comment.startswith(ARCHIVE_COMMENT_PREFIX):
            raise ScholiastError(f"{path} is not a Scholiast backup, or has been repacked.")
        with _open_member(archive, "manifest.json") as member:
            text = member.read(_MAX_MANIFEST_BYTES)
        if archive.comment != ARCHIVE_COMMENT_PREFIX + hashlib.sha256(text).hexdigest().encode():
            raise ValueError("the manifest does not match its hash")
        values = json.loads(text)
        if values["format"] > SCHEMA_VERSION:
            raise ScholiastError(f"{path} was written by a newer Scholiast. Upgrade to restore it.")
        if values["format"] < "0001":
            raise ValueError(f"there is no format {values['format']!r}")
        return TypeAdapter(BackupManifest).validate_python(values)


@contextmanager
def stage_backup(path: Path, manifest: BackupManifest, home: Home) -> Iterator[Database]:
    """Yield the archive `path` as a private staging database in `home`, at the current schema version."""
    directory = home.path / RESTORE_DIRECTORY
    with acquire_file_lock(home.path, "restore", wait=True):
        shutil.rmtree(directory, ignore_errors=True)  # a killed restore may have left it
        try:
            with closing(SqliteDatabase(create_private_directory(directory))) as staged:
                with _open_archive(path) as archive, staged.write() as connection:
                    connection.exec_driver_sql(f"PRAGMA cache_size = -{_STAGING_CACHE_KIB}")
                    connection.exec_driver_sql("PRAGMA threads = 2")  # for the sorts that build indexes
                    if manifest.format == SCHEMA_VERSION:
                        create_current_schema(connection)
                    else:
                        _migrate_schema(connection, manifest.format)
                    _load_tables(archive, manifest, connection)
                    _extract_edits(archive, manifest, directory / _EDITS_DIRECTORY)
                    _migrate_schema(connection, SCHEMA_VERSION)
                    _suspend_pending_work(connection)
                    connection.execute(update(id_sequence).values(store=uuid.uuid4().hex))
                    insert_backup_record(
                        connection, BackupRecord(str(path), socket.gethostname(), manifest.time, manifest.tick)
                    )
                yield staged
        finally:
            shutil.rmtree(directory, ignore_errors=True)


def _migrate_schema(connection: Connection, version: str) -> None:
    """Alembic is slow to import, and a database that already has `version` does not need it."""
    if get_schema_version(connection) != version:
        from scholiast.store.migrations.runner import run_migrations

        run_migrations(connection, version)


def _suspend_pending_work(connection: Connection) -> None:
    """It may have been done since the backup, so it waits for the owner."""
    pending_deliveries = update(deliveries).where(deliveries.c.status == "pending")
    connection.execute(pending_deliveries.values(status="failed", reason="It was restored from a backup."))
    open_tasks = update(board_tasks).where(board_tasks.c.status.in_(("todo", "running")))
    connection.execute(open_tasks.values(status="proposed"))


def install_staged_database(
    staged: Database, home: Home, name: str, verify: Callable[[Connection], None]
) -> str | None:
    """Atomically make `staged` the database of the expert `name`, and return the location of the replaced data.

    If an existing database is overwritten, `verify` is called before the commit, and can raise to roll it back.
    """
    directory = create_private_directory(home.get_expert_directory(name))
    replaced_location = None
    if (staged.directory / _EDITS_DIRECTORY).exists():
        prefix = time.strftime("%Y-%m-%d-%H%M%S-restored-")
        destination = tempfile.mkdtemp(prefix=prefix, dir=create_private_directory(directory / "edited"))
        shutil.copytree(staged.directory / _EDITS_DIRECTORY, destination, dirs_exist_ok=True)
    if home.database_url or (directory / "expert.db").exists():
        with closing(connect_database(home, name)) as target:
            is_damaged = bool(target.check_integrity())
            if is_damaged and isinstance(target, SqliteDatabase):
                replaced_location = target.quarantine_database()
            else:
                with staged.read() as source, target.begin_migration() as connection:
                    if is_damaged:
                        replaced_location = cast("PostgresDatabase", target).quarantine_schema(connection)
                    replaced_location = _overwrite_tables(source, target, connection) or replaced_location
                    verify(connection)
                return replaced_location
    with staged.begin_migration():  # sets the journal mode
        pass
    staged.close()
    for journal in directory.glob("expert.db-*"):  # SQLite would apply the old database's journal to the new one
        journal.unlink()
    (staged.directory / "expert.db").replace(directory / "expert.db")
    fsync_path(directory)
    return replaced_location


def _overwrite_tables(source: Connection, target: Database, connection: Connection) -> str | None:
    """`target` is backed up inside the same write transaction, so that no change can come between the two."""
    backup_report = (
        write_archive(target, connection, name_suffix="-replaced") if get_schema_version(connection) else None
    )
    _migrate_schema(connection, SCHEMA_VERSION)
    earlier_backups = [*list_backup_records(connection), backup_report] if backup_report else []
    previous_last_id = connection.execute(select(id_sequence.c.last_id)).scalar_one()
    for table in reversed(metadata.sorted_tables):
        if table is not members:
            connection.execute(delete(table))
    for table in metadata.sorted_tables:
        if table is not members:
            copy_rows(source, connection, table)
    # The sequence never decreases, so that no id is used twice.
    connection.execute(
        update(id_sequence).where(id_sequence.c.last_id < previous_last_id).values(last_id=previous_last_id)
    )
    restored_backups = {(backup.path, backup.time) for backup in list_backup_records(connection)}
    for backup in earlier_backups:
        if (backup.path, backup.time) not in restored_backups:
            insert_backup_record(connection, backup)
    return backup_report.path if backup_report else None


def _load_tables(archive: zipfile.ZipFile, manifest: BackupManifest, connection: Connection) -> None:
    """The names in the archive are only compared with the schema's. None of them reaches SQL or the file system."""
    tables = reflect_tables(connection)
    listed_columns = {name: table.columns for name, table in manifest.tables.items()}
    if listed_columns != {name: table.c.keys() for name, table in tables.items()}:
        raise ValueError(f"its tables are not those of format {manifest.format}")
    connection.execute(delete(id_sequence))
    for name, table in tables.items():
        load_rows(connection, table, _read_table(archive, table, manifest.tables[name].sha256))
    if connection.scalars(select(id_sequence.c.last_id)).all() != [manifest.tick]:
        raise ValueError("its id sequence does not match the manifest")


def _read_table(archive: zipfile.ZipFile, table: Table, expected_digest: str) -> Iterator[ValueBatch]:
    digest = hashlib.sha256()
    with _open_member(archive, f"tables/{table.name}.jsonl") as member:
        for lines in read_line_chunks(member):
            digest.update(lines)
            yield decode_rows(table, lines)
    if digest.hexdigest() != expected_digest:
        raise ValueError(f"the table {table.name} does not match its hash")


def _extract_edits(archive: zipfile.ZipFile, manifest: BackupManifest, directory: Path) -> None:
    for name, digest in manifest.edits.items():
        parts = PurePosixPath(name).parts
        if not parts or any(part in ("/", "//", "..") or Path(part).name != part for part in parts):
            raise ValueError(f"the edit {name!r} is not a relative path")
        with _open_member(archive, f"edits/{digest}") as member:
            data = member.read(MAX_ROW_BYTES)
        if hashlib.sha256(data).hexdigest() != digest:
            raise ValueError(f"the edit {name!r} does not match its hash")
        file = directory.joinpath(*parts)
        create_private_directory(file.parent)
        with open(file, "wb", opener=open_private_file) as output:
            output.write(data)


def _open_member(archive: zipfile.ZipFile, name: str) -> io.BufferedReader:
    entry = archive.getinfo(name)
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.header_offset < 0:
        # zipfile decompresses the other methods with no size limit.
        raise ValueError(f"{name} has an unsupported compression method or an invalid offset")
    return io.BufferedReader(archive.open(entry))  # type: ignore[arg-type]


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    if not path.is_file():
        raise ScholiastError(f"There is no file {path}.")
    if not zipfile.is_zipfile(path):
        raise ScholiastError(f"{path} is not a Scholiast backup, or is truncated. Nothing was changed.")
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (*_CORRUPTION_ERRORS, IntegrityError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")[:200]
        raise ScholiastError(f"{path} is damaged or altered: {cause}. Nothing was changed.") from error
