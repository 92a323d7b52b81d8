"""Why each tainted file is marked: the sources that its writers had read, and the text that their edits added."""

import hashlib
import os
import re
import threading
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from scholiast.store.json_log import JsonLog

UNKNOWN_ORIGIN = ""  # no rule can trust it
MAX_EDITED_FILE_BYTES = 1 << 20

_MAX_ADDED_SHINGLES = 2000
_TOKEN = re.compile(r"\w+|\S")


@dataclass(frozen=True)
class _Edit:
    """The tainted changes to a file that was trusted before them."""

    digest: str  # of the content after the latest change
    added_shingles: frozenset[str]
    is_current: bool = True  # false after a tainted write that this record does not cover


class TaintHistory:
    def __init__(self, home: Path) -> None:
        self._log = JsonLog(home / "untrusted-history.jsonl")
        self._lock = threading.RLock()
        self._origins: dict[str, set[str]] = {}
        self._edits: dict[str, _Edit] = {}
        # By path: the edit, the file's ctime, and whether that version is free of the edit.
        self._comparisons: dict[str, tuple[_Edit, int, bool]] = {}

    def get_origins(self, path: str) -> set[str]:
        with self._lock:
            self._load_records()
            return set(self._origins.get(path, [UNKNOWN_ORIGIN]))

    def record_writes(self, paths: Iterable[str], origins: Collection[str], marked_paths: Collection[str]) -> None:
        """Record that a writer that had read `origins` changed `paths`, of which `marked_paths` were tainted."""
        with self._lock:
            self._load_records()
            records = []
            for path in paths:
                all_origins = {
                    *(origins or [UNKNOWN_ORIGIN]),
                    *(self.get_origins(path) if path in marked_paths else ()),
                }
                edit = self._edits.get(path)
                if all_origins != self._origins.get(path) or (edit and edit.is_current):
                    records.append(["write", path, sorted(all_origins)])
            self._log.append(records)

    def record_edit(self, path: str, old_content: bytes, was_trusted: bool) -> None:
        """Record the text that `path` has gained since `old_content`, unless that has untrusted text with no record."""
        with self._lock:
            self._load_records()
            earlier_edit = self._edits.get(path)
            earlier_shingles: frozenset[str] = frozenset()
            if not was_trusted:
                if not earlier_edit or earlier_edit.digest != _compute_digest(old_content):
                    return
                earlier_shingles = earlier_edit.added_shingles
            content = _read_file(path)
            old_shingles, shingles = _compute_shingles(old_content), _compute_shingles(content)
            if content is None or old_shingles is None or shingles is None:
                return
            added_shingles = earlier_shingles | (shingles - old_shingles)
            if len(added_shingles) <= _MAX_ADDED_SHINGLES:
                self._log.append([["edit", path, _compute_digest(content), sorted(added_shingles)]])

    def record_replacement(self, path: str) -> None:
        """Record that an untainted writer replaced all of `path`."""
        self._log.append([["edit", path, "", []]])

    def is_untrusted_text_removed(self, path: str) -> bool:
        """Return whether `path` has changed since its tainted edits, and has nothing left of what they added."""
        with self._lock:
            self._load_records()
            edit = self._edits.get(path)
            if edit is None or not edit.is_current:
                return False
            try:
                ctime = os.stat(path).st_ctime_ns
            except OSError:
                return False
            comparison = self._comparisons.get(path)
            if comparison is None or comparison[:2] != (edit, ctime):
                comparison = (edit, ctime, _is_free_of_edit(_read_file(path), edit))
                self._comparisons[path] = comparison
            return comparison[2]

    def _load_records(self) -> None:
        for record in self._log.read_new_records():
            match record:
                case ["write", path, origins]:
                    self._origins[path] = set(origins)
                    if edit := self._edits.get(path):
                        self._edits[path] = _Edit(edit.digest, edit.added_shingles, is_current=False)
                case ["edit", path, digest, shingles]:
                    self._edits[path] = _Edit(digest, frozenset(shingles))


def _is_free_of_edit(content: bytes | None, edit: _Edit) -> bool:
    shingles = _compute_shingles(content)
    if content is None or shingles is None:
        return False
    return _compute_digest(content) != edit.digest and shingles.isdisjoint(edit.added_shingles)


def _read_file(path: str) -> bytes | None:
    try:
        if os.path.isfile(path) and os.path.getsize(path) <= MAX_EDITED_FILE_BYTES:
            return Path(path).read_bytes()
    except OSError:
        pass
    return None


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _compute_shingles(content: bytes | None) -> set[str] | None:
    """Return a hash of each three adjacent tokens, so that reformatting hides none, or None unless it is UTF-8 text."""
    if content is None or b"\0" in content:
        return None
    try:
        tokens = ["", "", *_TOKEN.findall(content.decode().casefold()), "", ""]
    except UnicodeDecodeError:
        return None
    shingles = {" ".join(tokens[index : index + 3]) for index in range(len(tokens) - 2)}
    return {hashlib.blake2b(shingle.encode(), digest_size=6).hexdigest() for shingle in shingles}
