"""A readable copy of the instructions on disk. Prompts never load it: an edit is reported until it is imported."""

import json
import os
import re
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from sqlalchemy import Connection, select

from scholiast.core.errors import ScholiastError
from scholiast.core.paths import create_private_directory, write_private_file
from scholiast.instructions.audit_log import get_head_entry, list_entries
from scholiast.instructions.memories import MEMORY_FILES, MemoryNote
from scholiast.instructions.revisions import InstructionKind, decode_lossless, encode_lossless, hash_text
from scholiast.instructions.skills import read_skill_directory
from scholiast.instructions.snapshot import PERSONA_FILE, InstructionSnapshot
from scholiast.store.database import Database
from scholiast.store.schema.common import id_sequence
from scholiast.store.schema.instructions import audit_log

# The kind and name of what is written as a unit. All memories form one unit, whose name is empty.
_Target = tuple[InstructionKind, str]

_MANIFEST_FILE = "skills.lock"
_PATHS_BY_KIND = {"persona": [PERSONA_FILE], "memory": list(MEMORY_FILES.values())}
_STORE_ID_QUERY = select(id_sequence.c.store)
_LIST_ITEM = re.compile(r"^[-*] (.*(?:\n(?![-*] ).*)*)", re.MULTILINE)
_MEMORY_ID_COMMENT = re.compile(r"<!-- (\w++)[^<>]*-->\s*\Z")


@dataclass
class _Manifest:
    """The content of skills.lock: the audit entry up to which the files were written, and their hashes."""

    store_id: str | None = None
    entry_id: int = 0
    entry_hash: str = ""
    skills: dict[str, dict[str, Any]] = field(default_factory=dict)  # each skill's revision, metadata and file hashes
    file_hashes: dict[str, str] = field(default_factory=dict)  # of the persona and memory files

    @classmethod
    def read_file(cls, path: Path) -> Self:
        """Return an empty manifest if `path` is missing or invalid. The manifest is derived, and is then rebuilt."""
        try:
            stored = json.loads(path.read_bytes())
            skills = {name: {**skill, "files": dict(skill["files"])} for name, skill in dict(stored["skills"]).items()}
            file_hashes = dict(stored.get("files", {}))
            return cls(stored.get("store"), int(stored["entry"]), str(stored["head"]), skills, file_hashes)
        except OSError, ValueError, KeyError, TypeError:
            return cls()

    def write_file(self, path: Path) -> None:
        stored = {
            "store": self.store_id,
            "entry": self.entry_id,
            "head": self.entry_hash,
            "skills": self.skills,
            "files": self.file_hashes,
        }
        write_private_file(path, json.dumps(stored, indent=1, sort_keys=True).encode())

    def get_hashes_by_path(self) -> dict[str, str]:
        hashes = dict(self.file_hashes)
        for name, skill in self.skills.items():
            hashes |= {f"skills/{name}/{path}": file_hash for path, file_hash in skill["files"].items()}
        return hashes

    def record_files(self, snapshot: InstructionSnapshot, kind: InstructionKind, name: str) -> dict[str, str]:
        """Record the hashes of a target's approved files, and return the files."""
        files = _render_files(snapshot, kind, name)
        if kind != "skill":
            for path in _PATHS_BY_KIND.get(kind, []):
                self.file_hashes.pop(path, None)
            self.file_hashes |= {path: hash_text(text) for path, text in files.items()}
        elif skill := snapshot.get_instruction(kind, name):
            hashes = {path: hash_text(text) for path, text in skill.content.files.items()}
            self.skills[name] = {"revision": skill.revision, **skill.content.meta, "files": hashes}
        else:
            self.skills.pop(name, None)
        return files


class WorkingCopy:
    """The files under `directory`. `on_change` is called after they are updated from `database`."""

    def __init__(self, database: Database, directory: Path, on_change: Callable[[], None]) -> None:
        self.directory = directory
        self._database = database
        self._on_change = on_change
        self._manifest_path = directory / _MANIFEST_FILE

    @contextmanager
    def synchronize(self) -> Iterator[None]:
        """Lock the working copy, and update it before and after the block. The next call recovers from a crash."""
        from filelock import FileLock

        with FileLock(self.directory / ".checkout.lock", mode=0o600):
            self._apply_new_entries()
            yield
            self._apply_new_entries()

    def read_files(self, kind: InstructionKind, name: str) -> dict[str, str]:
        """Return the files of the instruction of `kind` and `name`, by path relative to the expert's directory."""
        if kind == "skill":
            files = read_skill_directory(self.directory / "skills" / name)
            return {f"skills/{name}/{path}": text for path, text in files.items()}
        return {
            path: decode_lossless((self.directory / path).read_bytes())
            for path in _PATHS_BY_KIND.get(kind, [])
            if (self.directory / path).is_file()
        }

    def is_edited(self, connection: Connection, kind: InstructionKind, name: str) -> bool:
        """Return whether an edit on disk blocks changes to the instruction of `kind` and `name`.

        All memories share two files, so an edit there blocks nothing. The next change moves it to `edited/`.
        """
        return kind != "memory" and bool(self._find_edited_paths(InstructionSnapshot(connection), kind, name))

    def list_edited_paths(self, target: _Target | None = None) -> list[str]:
        """Return the paths that differ from the approved text, for the kind and name in `target` or else for all."""
        with self.synchronize(), self._database.read() as connection:
            snapshot = InstructionSnapshot(connection)
            if target:
                return self._find_edited_paths(snapshot, *target)
            targets = _list_targets(snapshot, (path.name for path in self.directory.glob("skills/[!.]*/")))
            return [path for kind, name in targets for path in self._find_edited_paths(snapshot, kind, name)]

    def list_touched_paths(self, *paths: str) -> list[str]:
        """Return those of `paths` that are newer than the manifest. It reads no file, so each turn can call it."""
        modified_times = {
            path: (self.directory / path).stat().st_mtime_ns
            for path in (_MANIFEST_FILE, *paths)
            if (self.directory / path).exists()
        }
        manifest_time = modified_times.get(_MANIFEST_FILE, 0)
        return [path for path, modified_time in modified_times.items() if modified_time > manifest_time]

    def reset_files(self, kind: InstructionKind, name: str) -> None:
        """Write the approved files of the instruction of `kind` and `name`. Edited files are kept under `edited/`."""
        with self.synchronize(), self._database.read() as connection:
            current_files = self._read_or_quarantine_files(kind, name)
            self._replace_files(current_files, {}, _render_files(InstructionSnapshot(connection), kind, name))
            self._manifest_path.touch(0o600)

    def repair_files(self) -> list[str]:
        """Write the missing files, and the manifest if it is wrong. Return their paths. Edited files are skipped."""
        initial_manifest = _Manifest.read_file(self._manifest_path)
        written_paths = []
        with self.synchronize(), self._database.read() as connection:
            manifest = _Manifest.read_file(self._manifest_path)
            head_id, _ = get_head_entry(connection)
            if manifest.entry_id != head_id:
                # Another machine has just appended an entry, or the manifest is the evidence that entries were lost.
                return []
            snapshot = InstructionSnapshot(connection)
            expected_manifest = replace(manifest, skills={}, file_hashes={})
            for kind, name in _list_targets(snapshot):
                for path, text in expected_manifest.record_files(snapshot, kind, name).items():
                    if self._restore_missing_file(path, text):
                        written_paths.append(path)
            if expected_manifest != manifest:
                expected_manifest.write_file(self._manifest_path)
        if expected_manifest != initial_manifest:
            written_paths.append(_MANIFEST_FILE)
        return written_paths

    def get_recorded_head(self) -> tuple[int, str]:
        """Return the id and hash of the audit entry in the manifest, or `(0, "")` if it is for another database."""
        manifest = _Manifest.read_file(self._manifest_path)
        with self._database.read() as connection:
            if manifest.store_id != connection.scalar(_STORE_ID_QUERY):
                return 0, ""
        return manifest.entry_id, manifest.entry_hash

    def _find_edited_paths(self, snapshot: InstructionSnapshot, kind: InstructionKind, name: str) -> list[str]:
        approved_files = _render_files(snapshot, kind, name)
        try:
            current_files = self.read_files(kind, name)
        except ScholiastError:  # a symlink that leaves the skill, or a file over the size limit
            return [f"skills/{name}"]
        paths = approved_files | current_files
        return sorted(path for path in paths if approved_files.get(path) != current_files.get(path))

    def _apply_new_entries(self) -> None:
        manifest = _Manifest.read_file(self._manifest_path)
        with self._database.read() as connection:
            store_id = connection.scalar(_STORE_ID_QUERY)
            is_other_store = bool(manifest.entry_id) and manifest.store_id != store_id  # a restore, or a new database
            new_entries = list_entries(connection, audit_log.c.id > (0 if is_other_store else manifest.entry_id))
            if not new_entries and not is_other_store:
                return
            targets = {(entry.kind, "" if entry.kind == "memory" else entry.name) for entry in new_entries}
            written_hashes = manifest.get_hashes_by_path()
            if is_other_store:
                targets |= self._list_recorded_targets(manifest)
                manifest = _Manifest()
            snapshot = InstructionSnapshot(connection)
            for kind, name in targets:
                current_files = self._read_or_quarantine_files(kind, name)
                self._replace_files(current_files, written_hashes, manifest.record_files(snapshot, kind, name))
            manifest.store_id = store_id
            manifest.entry_id, manifest.entry_hash = get_head_entry(connection)
        self._on_change()
        manifest.write_file(self._manifest_path)

    def _list_recorded_targets(self, manifest: _Manifest) -> set[_Target]:
        targets: set[_Target] = {
            ("skill", path.name) for path in self.directory.glob("skills/*/") if path.name in manifest.skills
        }
        for path in manifest.file_hashes:
            targets.add(("persona", PERSONA_FILE) if path == PERSONA_FILE else ("memory", ""))
        return targets

    def _read_or_quarantine_files(self, kind: InstructionKind, name: str) -> dict[str, str]:
        """A skill directory that cannot be read, because of a symlink or its size, is moved to `edited/`."""
        try:
            return self.read_files(kind, name)
        except ScholiastError:
            backup_directory = create_private_directory(self.directory / _format_backup_path(secrets.token_hex(2)))
            (self.directory / "skills" / name).rename(backup_directory / name)
            return {}

    def _replace_files(
        self, current_files: dict[str, str], written_hashes: Mapping[str, str], new_files: dict[str, str]
    ) -> None:
        """Replace `current_files` by `new_files`. A file that differs from `written_hashes` is backed up first."""
        for path, text in current_files.items():
            if text != new_files.get(path) and hash_text(text) != written_hashes.get(path):
                self._write_file(f"{_format_backup_path(hash_text(text)[:4])}/{path}", text)
            if path not in new_files:
                (self.directory / path).unlink()
                for parent in Path(path).parents[:-1]:
                    with suppress(OSError):  # the directory is not empty
                        (self.directory / parent).rmdir()
        for path, text in new_files.items():
            if current_files.get(path) != text:
                self._write_file(path, text)

    def _restore_missing_file(self, path: str, text: str) -> bool:
        """Write `text` to `path` unless it exists or is under a symlink, and return whether it was written."""
        is_under_symlink = any((self.directory / parent).is_symlink() for parent in Path(path).parents[:-1])
        if is_under_symlink or os.path.lexists(self.directory / path):
            return False
        self._write_file(path, text)
        # With the manifest's modification time, `list_touched_paths` does not report the file.
        manifest_time = self._manifest_path.stat().st_mtime_ns
        os.utime(self.directory / path, ns=(manifest_time, manifest_time))
        return True

    def _write_file(self, path: str, text: str) -> None:
        file = self.directory / path
        write_private_file(create_private_directory(file.parent) / file.name, encode_lossless(text))


def parse_memory_file(text: str) -> Iterator[tuple[str | None, str]]:
    """Yield the id, or None, and the text of each list item in `text`, the content of MEMORY.md or USER.md."""
    for item in _LIST_ITEM.findall(text.replace("\r\n", "\n").lstrip("\ufeff")):
        id_comment = _MEMORY_ID_COMMENT.search(item)
        memory_id = id_comment.group(1) if id_comment else None
        yield memory_id, _MEMORY_ID_COMMENT.sub("", item).replace("\n  ", "\n").strip()


def _format_backup_path(suffix: str) -> str:
    return f"edited/{time.strftime('%Y-%m-%d-%H%M%S')}-{suffix}"


def _list_targets(snapshot: InstructionSnapshot, extra_skill_names: Iterable[str] = ()) -> list[_Target]:
    skill_names = {row.name for row in snapshot.list_rows("skill")}.union(extra_skill_names)
    return [("persona", PERSONA_FILE), ("memory", ""), *(("skill", name) for name in sorted(skill_names))]


def _render_files(snapshot: InstructionSnapshot, kind: InstructionKind, name: str) -> dict[str, str]:
    """Return the approved text of a target's files, by path relative to the expert's directory."""
    if kind == "memory":
        return _render_memory_files(snapshot)
    if kind not in ("skill", "persona"):
        return {}
    instruction = snapshot.get_instruction(kind, name)
    if instruction is None:
        return {}
    prefix = f"skills/{name}/" if kind == "skill" else ""
    return {prefix + path: text for path, text in instruction.content.files.items()}


def _render_memory_files(snapshot: InstructionSnapshot) -> dict[str, str]:
    items_by_path: dict[str, list[str]] = {}
    for memory in snapshot.list_instructions("memory"):
        note = MemoryNote.from_content(memory.content)
        indented_text = note.text.replace("\n", "\n  ")
        item = f"- {indented_text} <!-- {memory.name} {note.date} -->\n"
        items_by_path.setdefault(MEMORY_FILES[note.about], []).append(item)
    return {path: "".join(items) for path, items in items_by_path.items()}
