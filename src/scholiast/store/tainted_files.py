"""The record of files that tainted conversations wrote, which also recognizes their renames and copies."""

import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from scholiast.store.json_log import JsonLog
from scholiast.store.locations import is_within_scope
from scholiast.store.taint_history import TaintHistory
from scholiast.text.signatures import FileContent, FileSignature, SignatureIndex, read_content

_MAX_SAMPLED_FILES = 1000  # for each call; further files, such as installed packages, get only a digest


class _MarkedContent:
    """The content of marked files, and the owner's later decisions to trust some of it."""

    def __init__(self, home: Path) -> None:
        self._log = JsonLog(home / "untrusted-content.jsonl")
        self._lock = threading.Lock()
        self._index = SignatureIndex()
        self._record_count = 0
        self._marked_records: dict[tuple[str, str], tuple[int, int]] = {}  # (path, digest) to (record number, ctime)
        self._trusted_records: dict[str, int] = {}  # path or digest to record number

    def is_empty(self) -> bool:
        with self._lock:
            self._load_records()
            return not self._index

    def record_files(self, paths: Iterable[str]) -> None:
        with self._lock:
            self._load_records()
            self._log.append(self._create_marked_records(sorted(paths, key=lambda path: path.count(os.sep))))

    def trust_files(self, paths: Iterable[str]) -> None:
        if not self.is_empty():
            contents = ((path, read_content(path)) for path in paths)
            self._log.append(["trusted", path, content.digest] for path, content in contents if content)

    def find_origins(self, content: FileContent, path: str | None) -> Iterator[str]:
        """Yield the paths where `content` was marked. A file that is older than a marked one is not a copy of it."""
        ctime = _get_ctime(path) if path else None
        with self._lock:
            self._load_records()
            signatures = list(self._index.find_copies(content))
            if path:
                signatures += self._index.find_renamed(content)
        for signature in signatures:
            record_number, marked_ctime = self._marked_records[signature.origin, signature.digest]
            is_trusted = any(
                self._trusted_records.get(key, 0) > record_number for key in (signature.digest, path) if key
            )
            if not is_trusted and (ctime is None or ctime >= marked_ctime):
                yield signature.origin

    def _create_marked_records(self, paths: list[str]) -> Iterator[list[Any]]:
        for index, path in enumerate(paths):
            if content := read_content(path):
                record_number, _ = self._marked_records.get((path, content.digest), (0, 0))
                if record_number <= self._trusted_records.get(content.digest, 0):
                    sample = content.compute_sample() if index < _MAX_SAMPLED_FILES else b""
                    yield ["marked", path, content.digest, sample.hex(), _get_ctime(path) or 0]

    def _load_records(self) -> None:
        for record in self._log.read_new_records():
            self._record_count += 1
            match record:
                case ["trusted", path, digest]:
                    self._trusted_records |= dict.fromkeys((path, digest), self._record_count)
                case ["marked", path, digest, sample, ctime]:
                    if (path, digest) not in self._marked_records:
                        self._index.add(FileSignature(path, digest, bytes.fromhex(sample)))
                    self._marked_records[path, digest] = (self._record_count, ctime)


def _get_ctime(path: str) -> int | None:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return None


class TaintedFiles:
    """The files that tainted conversations wrote. Experts share workspaces, so each home has one record.

    A path stays marked after its untrusted text is gone, because ingested passages and copies can still have that text.
    `check_file` and `list_untrusted_paths` describe the files as they are now.
    """

    def __init__(self, home: Path) -> None:
        self._log = JsonLog(home / "untrusted-files.jsonl")
        self._content = _MarkedContent(home)
        self._history = TaintHistory(home)
        self._paths: set[str] = set()
        self._lock = threading.Lock()

    def __contains__(self, path: object) -> bool:
        return str(path) in self._load_paths()

    def is_empty(self) -> bool:
        return not self._load_paths()

    def list_paths_under(self, directory: str | Path) -> list[str]:
        """Return the marked paths in `directory` and its subdirectories."""
        return [path for path in self._load_paths() if is_within_scope(path, str(directory))]

    def list_untrusted_paths(self, directory: str | Path) -> list[str]:
        """Like `list_paths_under`, but without the files whose untrusted text was removed."""
        return [path for path in self.list_paths_under(directory) if not self._history.is_untrusted_text_removed(path)]

    def mark_paths(
        self, paths: Iterable[str | Path], record_content: bool = True, origins: Collection[str] = ()
    ) -> None:
        """Mark `paths` as tainted by `origins`, which are all the untrusted sources that their writer had read.

        With `record_content`, also record the signatures that identify their copies.
        """
        names = {str(path) for path in paths}
        marked_paths = self._load_paths()
        self._history.record_writes(names, origins, marked_paths)
        self._log.append([name, True] for name in names - marked_paths)
        if record_content and names:
            self._content.record_files(names)

    def record_edit(self, path: str, old_content: bytes, was_trusted: bool) -> None:
        """Record what tainted writes added to the marked `path` since `old_content`, so that its removal is noticed."""
        self._history.record_edit(path, old_content, was_trusted)

    def record_replacement(self, path: str | Path) -> None:
        """Record that an untainted conversation replaced all of `path`."""
        if path in self:
            self._history.record_replacement(str(path))

    def unmark_derived_files(self, get_rule: Callable[[str], bool | None]) -> None:
        """Unmark the files whose origins are all trusted. `get_rule` returns the owner's rule for one, if any."""
        marked_paths = self._load_paths()
        blocked_paths = []
        dependents: dict[str, list[str]] = {}
        for path in marked_paths:
            for origin in self._history.get_origins(path):
                if origin in marked_paths and get_rule(origin) is not False:
                    dependents.setdefault(origin, []).append(path)
                elif not get_rule(origin):
                    blocked_paths.append(path)
        cleared_paths = set(marked_paths)
        while blocked_paths:
            path = blocked_paths.pop()
            cleared_paths.discard(path)
            blocked_paths += dependents.pop(path, [])
        self._content.trust_files(cleared_paths)
        self._log.append([path, False] for path in cleared_paths)

    def unmark_scope(self, scope: str | Path) -> None:
        """Unmark the file or directory `scope`, and trust its current content."""
        paths = self.list_paths_under(scope)
        self._content.trust_files({*paths, str(scope)})
        self._log.append([path, False] for path in paths)

    def check_file(self, path: str | Path) -> bool:
        """Return whether `path` has untrusted text. A rename or a copy of a marked file does, and becomes marked."""
        if path in self and not self._history.is_untrusted_text_removed(str(path)):
            self._content.record_files([str(path)])
            return True
        content = None if self._content.is_empty() else read_content(str(path))
        if not content or not self.has_content(content, str(path)):
            return False
        self.mark_paths([path])
        return True

    def has_content(self, content: FileContent, path: str | None = None) -> bool:
        """Return whether `content` comes from a file that is still marked. `path` is its file, if it has one."""
        return any(origin in self for origin in self._content.find_origins(content, path))

    def _load_paths(self) -> set[str]:
        with self._lock:
            if records := self._log.read_new_records():
                self._paths = set(self._paths)  # another thread may be iterating over the old set
                for path, is_marked in records:
                    if is_marked:
                        self._paths.add(path)
                    else:
                        self._paths.discard(path)
            return self._paths
