"""Tracks whether a command could have read untrusted text, and marks the files that it then wrote."""

import threading
import time
from pathlib import Path

from scholiast.agent.permissions import PermissionGuard
from scholiast.agent.sandbox.file_tracking import FILE_TIME_RESOLUTION_NS, WorkspaceScanner
from scholiast.agent.sandbox.inotify import OpenedFileTracker
from scholiast.agent.sandbox.search_commands import is_search_without_untrusted_text
from scholiast.store.tainted_files import TaintedFiles

_NETWORK_ORIGIN = "a command with network access"
_FURTHER_FILES_ORIGIN = "further untrusted files"
_MAX_REPORTED_FILES = 20


class CommandTaintTracker:
    """Create it immediately before the command starts."""

    def __init__(
        self, workspace_path: Path, permissions: PermissionGuard, tainted_files: TaintedFiles, is_background: bool
    ) -> None:
        self._workspace_path = workspace_path
        self._permissions = permissions
        self._tainted_files = tainted_files
        self._is_background = is_background
        self._lock = threading.Lock()
        self._opened_paths: list[str] = []
        # A tainted command is watched too: trusting a source clears only the files that have no other source.
        self._watched_paths = set(tainted_files.list_untrusted_paths(workspace_path))
        self._open_tracker: OpenedFileTracker | None = OpenedFileTracker(sorted(self._watched_paths))
        if self._is_tainted or self._watched_paths:
            time.sleep(FILE_TIME_RESOLUTION_NS / 2e9)  # so that a file written just before has an earlier timestamp
        self._unlabelled_since_ns = _get_file_time_ns()

    @property
    def untrusted_since_ns(self) -> int | None:
        """The time from which crash recovery marks written files. It assumes that a watched file was opened."""
        return self._unlabelled_since_ns if self._is_tainted or self._watched_paths else None

    def get_untrusted_origins(self) -> tuple[str, ...]:
        """Return the untrusted sources that the command could have read so far."""
        self._update_opened_paths()
        origins = tuple(self._opened_paths[:_MAX_REPORTED_FILES])
        if len(self._opened_paths) > _MAX_REPORTED_FILES:
            origins += (_FURTHER_FILES_ORIGIN,)
        return (_NETWORK_ORIGIN, *origins) if self._permissions.grants.network else origins

    def disregard_searched_files(self, command: str, output: str) -> None:
        """Count no file as read if the finished `command` only searched them, and `output` has none of their text."""
        self._update_opened_paths()
        self.close()
        opened_paths = self._opened_paths
        if opened_paths and is_search_without_untrusted_text(command, output, self._workspace_path, opened_paths):
            self._opened_paths = []

    def label_written_files(self, scanner: WorkspaceScanner) -> None:
        """If the command is tainted, mark the files that were written since the previous call."""
        now_ns = _get_file_time_ns()
        self._update_opened_paths()
        if self._is_tainted:
            origins = [*self._permissions.tainted_by, *self.get_untrusted_origins()]
            self._tainted_files.mark_paths(scanner.find_files_written_since(self._unlabelled_since_ns), origins=origins)
        self._unlabelled_since_ns = now_ns

    def close(self) -> None:
        with self._lock:
            if self._open_tracker:
                self._open_tracker.close()
            self._open_tracker = None

    @property
    def _is_tainted(self) -> bool:
        return bool(self._permissions.grants.network or self._permissions.tainted_by or self._opened_paths)

    def _update_opened_paths(self) -> None:
        with self._lock:
            if self._open_tracker is None:
                return
            opened_paths = self._open_tracker.read_opened_paths()
            if self._is_background:  # a file that was marked after the start has no watch, so it counts as opened
                marked_paths = self._tainted_files.list_untrusted_paths(self._workspace_path)
                opened_paths += sorted(set(marked_paths) - self._watched_paths)
            self._opened_paths = list(dict.fromkeys([*self._opened_paths, *opened_paths]))


def _get_file_time_ns() -> int:
    """Return a time that is not later than the timestamp of a file that is written now."""
    return time.time_ns() - FILE_TIME_RESOLUTION_NS // 2
