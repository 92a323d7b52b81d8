"""Snapshots of a workspace from before a task, which are stored so that the task can be replayed."""

import hashlib
import io
import os
import time
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

from sqlalchemy import Connection, delete, insert, select

from scholiast.agent.checkpoints.history import FileVersion
from scholiast.agent.recording import Recording
from scholiast.agent.shell import Shell
from scholiast.core.errors import ScholiastError
from scholiast.core.redaction.redactor import PLACEHOLDER, Redactor
from scholiast.instructions.proposals import list_proposals
from scholiast.instructions.revisions import decode_lossless
from scholiast.knowledge.file_discovery import is_key_file_name
from scholiast.store.schema.instructions import proposals
from scholiast.store.schema.jobs import job_runs
from scholiast.store.schema.learning import snapshots
from scholiast.store.tainted_files import TaintedFiles

_MAX_FILES = 5000
_MAX_BYTES = 20 << 20
_MAX_TRACKED_FILES = 200_000
_MAX_UNREFERENCED_SNAPSHOTS = 10  # kept for the proposals that a later reflection may create
_RECORDING_PREFIX = ".scholiast-recording/"  # of the archive members that are not files of the workspace
_ZIP_MODE_SHIFT = 16  # a ZIP entry stores the Unix mode in the upper half of its external attributes


@dataclass(frozen=True)
class WorkspaceSnapshot:
    signatures: dict[str, tuple[int, int]]  # the size and ctime of each file
    files: dict[str, tuple[int, bytes]] | None  # the mode and content of each file; None if a limit is exceeded

    @classmethod
    def capture(cls, shell: Shell, tainted_files: TaintedFiles) -> Self:
        """Read the workspace of `shell`, without key files and `tainted_files`.

        This delays a turn, so redaction and compression are left to `create_archive`, after the run has passed.
        """
        root = shell.workspace.path
        signatures = _read_signatures(shell)
        if len(signatures) > _MAX_FILES or sum(size for size, _ in signatures.values()) > _MAX_BYTES:
            return cls(signatures, None)
        untrusted_paths = set(tainted_files.list_untrusted_paths(root))
        files = {}
        for relative_path in signatures:
            path = root / relative_path
            if not is_key_file_name(path.name) and str(path) not in untrusted_paths:
                with suppress(OSError):
                    files[relative_path] = (path.stat().st_mode & 0o777, path.read_bytes())
        return cls(signatures, files)

    def list_changed_files(self, shell: Shell) -> list[str]:
        """Return the relative paths in the workspace of `shell` that were added, changed or removed since."""
        current = _read_signatures(shell)
        return [path for path in self.signatures | current if self.signatures.get(path) != current.get(path)]

    def create_archive(self, redact: Redactor, recording: Recording) -> bytes | None:
        """Return a ZIP archive of the files and `recording`, or None if either was too large.

        `redact` replaces the secrets in text files, so a task that needs one cannot be replayed.
        """
        if self.files is None or not recording.is_complete:
            return None
        return _write_archive(self.files, recording, redact)


def revert_archive(archive: bytes, versions: Iterable[FileVersion], redact: Redactor) -> bytes | None:
    """Return `archive` with its files replaced by their earlier `versions`, or None if those are too large."""
    files, recording = _read_archive(archive)
    restored_bytes = 0
    for path, mode, content in versions:
        if content is None or is_key_file_name(os.path.basename(path)):
            files.pop(path, None)
            continue
        files[path] = (mode, content)
        restored_bytes += len(content)
        if restored_bytes > _MAX_BYTES or len(files) > _MAX_FILES:
            return None
    return _write_archive(files, recording, redact)


def load_archive(connection: Connection, key: str | None) -> bytes | None:
    """Return the archive of the snapshot `key`, or None if it is not stored."""
    archive: bytes | None = connection.scalar(select(snapshots.c.archive).where(snapshots.c.key == key))
    return archive


def save_snapshot(connection: Connection, archive: bytes) -> str:
    """Store `archive` and return its key. Delete the oldest snapshots that nothing refers to."""
    key = hashlib.sha256(archive).hexdigest()
    connection.execute(delete(snapshots).where(snapshots.c.key == key))
    connection.execute(insert(snapshots), {"key": key, "time": time.time(), "archive": archive})
    referenced_keys = _list_referenced_keys(connection)
    stored_keys = connection.scalars(select(snapshots.c.key).order_by(snapshots.c.time.desc()))
    unreferenced_keys = [stored_key for stored_key in stored_keys if stored_key not in referenced_keys]
    connection.execute(delete(snapshots).where(snapshots.c.key.in_(unreferenced_keys[_MAX_UNREFERENCED_SNAPSHOTS:])))
    return key


def extract_snapshot(connection: Connection, key: str | None, output_directory: Path) -> Recording:
    """Write the files of the snapshot `key` into `output_directory`, and return its recording. Raise if missing."""
    if not key:
        raise ScholiastError(f"its workspace was over {_MAX_FILES:,} files or {_MAX_BYTES >> 20} MiB")
    data = load_archive(connection, key)
    if data is None:
        raise ScholiastError("its workspace is no longer kept")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in _list_workspace_members(archive):
            os.chmod(archive.extract(member, output_directory), member.external_attr >> _ZIP_MODE_SHIFT)
        return _read_recording(archive)


def _write_archive(files: dict[str, tuple[int, bytes]], recording: Recording, redact: Redactor) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, (mode, data) in sorted(files.items()):
            if path.isprintable() and not path.startswith(_RECORDING_PREFIX):
                member = zipfile.ZipInfo(path)
                member.external_attr = mode << _ZIP_MODE_SHIFT
                archive.writestr(member, _redact_file(data, redact), zipfile.ZIP_DEFLATED, compresslevel=1)
        for name, data in recording.to_files().items():
            member = zipfile.ZipInfo(_RECORDING_PREFIX + name)
            archive.writestr(member, _redact_file(data, redact), zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def _read_archive(data: bytes) -> tuple[dict[str, tuple[int, bytes]], Recording]:
    files = {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in _list_workspace_members(archive):
            files[member.filename] = (member.external_attr >> _ZIP_MODE_SHIFT, archive.read(member))
        return files, _read_recording(archive)


def _list_workspace_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    return [member for member in archive.infolist() if not member.filename.startswith(_RECORDING_PREFIX)]


def _read_recording(archive: zipfile.ZipFile) -> Recording:
    names = (name for name in archive.namelist() if name.startswith(_RECORDING_PREFIX))
    return Recording.from_files({name.removeprefix(_RECORDING_PREFIX): archive.read(name) for name in names})


def _list_referenced_keys(connection: Connection) -> set[str | None]:
    keys = set(connection.scalars(select(job_runs.c.snapshot).distinct()))
    for proposal in list_proposals(connection, proposals.c.kind == "skill", proposals.c.state != "rejected"):
        if proposal.details.replay_case:
            keys.add(proposal.details.replay_case["snapshot"])
    return keys


def _read_signatures(shell: Shell) -> dict[str, tuple[int, int]]:
    prefix_length = len(str(shell.workspace.path)) + 1
    files = islice(shell.sandbox.scanner.iterate_files(), _MAX_TRACKED_FILES)
    return {path[prefix_length:]: (status.st_size, status.st_ctime_ns) for path, status in files}


def _redact_file(data: bytes, redact: Redactor) -> bytes:
    if b"\0" in data:
        return data
    redacted_text = redact(decode_lossless(data))
    return redacted_text.encode() if PLACEHOLDER in redacted_text else data
