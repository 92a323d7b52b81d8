"""Writing a whole expert to one ZIP archive, which can be restored to either database backend."""

import hashlib
import json
import os
import socket
import time
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, MetaData, Table, func, insert, select

from scholiast.core.errors import ScholiastError
from scholiast.core.paths import create_private_directory, open_private_file
from scholiast.store.archive_rows import encode_rows, list_binary_column_indexes
from scholiast.store.backup_files import delete_partial_archives, list_partial_archives, track_partial_archive
from scholiast.store.backup_settings import export_settings
from scholiast.store.database import SCHEMA_VERSION, Database, allocate_ids, get_schema_version
from scholiast.store.schema.backups import backups
from scholiast.store.schema.common import id_sequence, metadata
from scholiast.store.schema.sources import sources
from scholiast.store.schema.team import members

ARCHIVE_COMMENT_PREFIX = b"scholiast backup sha256:"  # followed by the hash of the manifest
_SELECT_QUARANTINED_SCHEMAS = (
    "SELECT nspname FROM pg_namespace WHERE nspname ~ ('^damaged_' || left(current_schema(), 40) || '_[0-9a-f]{8}$')"
)


@dataclass(frozen=True)
class BackupRecord:
    path: str
    machine: str
    time: float
    tick: int  # a sequence number: the backup contains all rows with ids up to it


@dataclass(frozen=True)
class BackupReport(BackupRecord):
    size: int
    head: str  # the hash of the audit log's last entry
    left_out: list[str]  # the secrets that were omitted, by name
    warnings: list[str]


def create_backup(
    database: Database, path: str | os.PathLike[str] | None = None, edited_paths: Sequence[str] = ()
) -> BackupReport:
    """Write an archive of `database` to the file or directory `path`, by default to the expert's `backups/`.

    `edited_paths` are the paths in the working copy that differ from the approved revisions. They are included.
    """
    edited_files = _list_edited_files(database.directory, edited_paths)
    with database.read() as connection:
        report = write_archive(database, connection, Path(path) if path else None, edited_files=edited_files)
    try:
        with database.write() as connection:
            insert_backup_record(connection, report)
    except ScholiastError as error:  # a backup to another disk must succeed when the database's disk is full
        report.warnings.append(f"The backup is complete, but it is not recorded, so a purge will not list it. {error}")
    return report


def insert_backup_record(connection: Connection, backup: BackupRecord) -> None:
    """Record `backup`. The row's id is its sequence number, or the next id that no other backup has."""
    allocate_ids(connection, 1)
    used_ids = set(connection.scalars(select(backups.c.id)))
    row_id = backup.tick
    while row_id in used_ids:
        row_id += 1
    connection.execute(insert(backups).values(id=row_id, time=backup.time, machine=backup.machine, path=backup.path))


def list_backup_records(connection: Connection) -> list[BackupRecord]:
    return [BackupRecord(row.path, row.machine, row.time, row.id) for row in connection.execute(select(backups))]


def list_known_backups(database: Database) -> list[BackupRecord]:
    """Return every known copy of `database`, oldest first.

    A copy that has no record, such as a quarantined database, may contain any row, so it gets the last allocated id.
    """
    with database.read() as connection:
        records = list_backup_records(connection)
        last_id = connection.execute(select(id_sequence.c.last_id)).scalar_one()
        if database.is_shared:
            for schema in connection.exec_driver_sql(_SELECT_QUARANTINED_SCHEMAS).scalars():
                records.append(BackupRecord(f"the schema {schema}", database.display_name, time.time(), last_id))
    hostname = socket.gethostname()
    for path in list_partial_archives(database).values():
        records.append(BackupRecord(str(path), hostname, time.time(), last_id))
    records.sort(key=lambda record: record.time)
    latest_by_location = {(record.machine, record.path): record for record in records}
    for path in database.directory.glob("backups/*"):
        unrecorded_backup = BackupRecord(str(path), hostname, path.lstat().st_mtime, last_id)
        latest_by_location.setdefault((hostname, str(path)), unrecorded_backup)
    return sorted(latest_by_location.values(), key=lambda record: record.time)


def write_archive(
    database: Database,
    connection: Connection,
    path: Path | None = None,
    name_suffix: str = "",
    edited_files: Mapping[str, Path] | None = None,
) -> BackupReport:
    """Archive the rows that the transaction of `connection` sees, at any schema version, and `edited_files`.

    If `path` is a directory or None, the file name is generated, and ends in `name_suffix`.
    """
    database_id, last_id = connection.execute(select(id_sequence)).one()
    backup_time = time.time()
    path = path.expanduser() if path else create_private_directory(database.directory / "backups")
    path = Path(os.path.realpath(path))
    if path.is_dir():
        path /= f"{database.directory.name}-{time.strftime('%Y-%m-%d-%H%M%S')}-{last_id}{name_suffix}.zip"
    tables = reflect_tables(connection)
    head_hash = _get_head_hash(connection, tables)
    settings_text, omitted_names = export_settings(database.directory / "config.toml")
    if members.name in tables and connection.scalar(select(func.count()).select_from(members)):
        omitted_names.append("the members' tokens")  # otherwise a restore would readmit members removed since
    manifest: dict[str, Any] = {
        "format": get_schema_version(connection),
        "expert": database.directory.name,
        "time": backup_time,
        "tick": last_id,
        "head": head_hash,
        "config": settings_text,
        "left_out": omitted_names,
        "untrusted": _list_tainted_source_paths(database, connection),
    }
    with database.acquire_lock(".backup", wait=True), _create_archive(database, path, database_id) as archive:
        manifest["edits"] = {name: _write_edited_file(archive, file) for name, file in (edited_files or {}).items()}
        manifest["tables"] = {name: _write_table(archive, connection, table) for name, table in tables.items()}
        manifest_text = json.dumps(manifest, indent=1)
        archive.writestr("manifest.json", manifest_text)
        archive.comment = ARCHIVE_COMMENT_PREFIX + hashlib.sha256(manifest_text.encode()).hexdigest().encode()
    size = path.stat().st_size
    return BackupReport(str(path), socket.gethostname(), backup_time, last_id, size, head_hash, omitted_names, [])


def reflect_tables(connection: Connection) -> dict[str, Table]:
    """Return the tables as they exist in the database, by name. Each follows the tables that it references."""
    is_current = get_schema_version(connection) == SCHEMA_VERSION

    def is_included(name: str, _: MetaData) -> bool:
        return name in metadata.tables if is_current else name != "alembic_version"

    reflected_metadata = MetaData()
    reflected_metadata.reflect(connection, only=is_included)
    return {table.name: table for table in reflected_metadata.sorted_tables}


def fsync_path(path: Path) -> None:
    """Flush `path` to disk. For a directory, this makes a rename inside it survive a power failure."""
    with suppress(OSError):  # not every system can flush a directory
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _get_head_hash(connection: Connection, tables: Mapping[str, Table]) -> str:
    audit_log = tables.get("audit_log", tables.get("ledger"))  # its name before schema version 0011
    if audit_log is None:
        return ""
    return connection.scalar(select(audit_log.c.hash).order_by(audit_log.c.id.desc()).limit(1)) or ""


def _write_table(archive: zipfile.ZipFile, connection: Connection, table: Table) -> dict[str, Any]:
    digest = hashlib.sha256()
    entry = zipfile.ZipInfo(f"tables/{table.name}.jsonl")
    # Deflate takes longer on binary data, such as embeddings, than the rest of the backup, and saves only a quarter.
    entry.compress_type = zipfile.ZIP_STORED if list_binary_column_indexes(table) else zipfile.ZIP_DEFLATED
    entry.compress_level = archive.compresslevel
    with archive.open(entry, "w", force_zip64=True) as member, ThreadPoolExecutor(1) as executor:

        def write_chunk(chunk: bytes) -> None:
            """Both calls release the GIL, so the next chunk is encoded meanwhile."""
            member.write(chunk)
            digest.update(chunk)

        for _ in executor.map(write_chunk, encode_rows(connection, table), buffersize=4):
            pass
    return {"columns": table.c.keys(), "sha256": digest.hexdigest()}


def _list_edited_files(directory: Path, edited_paths: Sequence[str]) -> dict[str, Path]:
    """Return the files in `edited_paths` and under `edited/`, by their path relative to `directory`. Skip symlinks."""
    real_directory = directory.resolve()
    files_by_name = {}
    for relative_path in (*edited_paths, "edited"):
        root = directory / relative_path
        for file in (root, *root.rglob("*")):
            name = file.relative_to(directory).as_posix()
            if file.is_file() and file.resolve() == real_directory / name:
                files_by_name[name] = file
    return files_by_name


def _write_edited_file(archive: zipfile.ZipFile, file: Path) -> str:
    data = file.read_bytes()
    digest = hashlib.sha256(data).hexdigest()
    if f"edits/{digest}" not in archive.namelist():
        archive.writestr(f"edits/{digest}", data)
    return digest


@contextmanager
def _create_archive(database: Database, path: Path, database_id: str) -> Iterator[zipfile.ZipFile]:
    """Yield a new archive that atomically replaces `path` when the block succeeds."""
    partial_path = path.with_name(f".{database_id}.{os.getpid()}.part")
    try:
        if path.exists() and not _is_backup_or_empty(path):
            raise ScholiastError(f"{path} exists and is not a backup. Name another file.")
        for stale_path in path.parent.glob(f".{database_id}.*.part"):
            stale_path.unlink()
        delete_partial_archives(database)
        with track_partial_archive(database, partial_path):
            with open(partial_path, "xb", opener=open_private_file) as file:
                with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                    yield archive
                file.flush()
                os.fsync(file.fileno())
            partial_path.replace(path)
        fsync_path(path.parent)
    except OSError as error:
        raise ScholiastError(f"The backup {path} cannot be written: {error.strerror or error}.") from error


def _is_backup_or_empty(path: Path) -> bool:
    if not path.is_file():
        return False
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.comment.startswith(ARCHIVE_COMMENT_PREFIX)
    return path.stat().st_size == 0


def _list_tainted_source_paths(database: Database, connection: Connection) -> list[str]:
    """Return the paths in the log of `TaintedFiles` that are sources, or are in an ingested directory."""
    log_path = database.directory.parent.parent / "untrusted-files.jsonl"
    lines = log_path.read_bytes().splitlines() if log_path.exists() else []
    is_tainted_by_path = dict(json.loads(line) for line in lines if line.endswith((b" true]", b" false]")))
    locations = {location for row in connection.execute(select(sources.c.origin, sources.c.root)) for location in row}
    return [
        path
        for path, is_tainted in is_tainted_by_path.items()
        if is_tainted and not locations.isdisjoint({path, *map(str, Path(path).parents)})
    ]
