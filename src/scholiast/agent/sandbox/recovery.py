"""A write-ahead record of each running command, and the cleanup that follows if its process is killed."""

import fcntl
import json
import os
import secrets
import shlex
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from scholiast.agent.sandbox.file_tracking import ProtectedPaths, WorkspaceScanner
from scholiast.agent.sandbox.git_mirror import GitMirror, repair_repository
from scholiast.agent.sandbox.protected_files import ProtectedFiles
from scholiast.agent.workspace import Workspace
from scholiast.core.errors import ScholiastError
from scholiast.core.paths import create_private_directory, open_private_file

_WATCHDOG_COMMAND = [sys.executable, "-P", "-m", "scholiast.agent.sandbox.watchdog"]


class _Watchdog:
    """The child process that runs `recover_commands` when this process exits, however that happens."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._process = subprocess.Popen(
                    _WATCHDOG_COMMAND,
                    cwd="/",
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            return self._process

    def send_message(self, record_path: Path, group_id: int | None) -> None:
        """Wait until the watchdog is ready, so that no command runs without one."""
        process = self.start()
        assert process.stdin
        assert process.stdout
        with self._lock:
            if not process.stdout.closed:
                if not process.stdout.read(1):
                    raise ScholiastError(f"The watchdog did not start. To see why: {shlex.join(_WATCHDOG_COMMAND)}")
                process.stdout.close()
            process.stdin.write(json.dumps([str(record_path), group_id]).encode() + b"\n")


_watchdog = _Watchdog()


def start_watchdog() -> None:
    """Start the watchdog early, so that its start-up overlaps the scan of the workspace."""
    _watchdog.start()


@dataclass(frozen=True)
class WorkspaceBaseline:
    """The state of the workspace before a command."""

    protected_paths: ProtectedPaths
    mirrors: Sequence[GitMirror]
    protected_files: ProtectedFiles  # empty if the sandbox makes them read-only
    read_only_repositories: Sequence[str]  # the git directories that the command cannot write to

    def revert_protected_paths(self, scanner: WorkspaceScanner) -> list[Path]:
        """Revert the changes to hooks, git configuration and project settings, and return their paths."""
        restored_paths = self.protected_files.restore_files()
        return restored_paths + scanner.quarantine_protected_paths(self.protected_paths, self.read_only_repositories)


class CommandRecord:
    """A JSON Lines file in the home that is locked while its command runs, and deleted after the cleanup."""

    def __init__(self, workspace: Workspace, untrusted_since_ns: int | None) -> None:
        self.workspace = workspace
        self._untrusted_since_ns = untrusted_since_ns
        self._path = workspace.home / "commands" / f"{secrets.token_hex(8)}.json"
        self._is_saved = False
        self.is_repaired = False  # new hooks are quarantined, and git history is restored
        self.is_labelled = False  # the files that the command wrote are labelled, if they are untrusted

    def __enter__(self) -> Self:
        create_private_directory(self._path.parent)
        self._file = open(self._path, "xb", buffering=0, opener=open_private_file)
        fcntl.flock(self._file, fcntl.LOCK_EX)
        return self

    def __exit__(self, *exception: object) -> None:
        """If the cleanup failed or was interrupted, the record stays for `recover_commands`."""
        if not self._is_saved or (self.is_repaired and self.is_labelled):
            self._path.unlink(missing_ok=True)
        self._file.close()
        if self._path.exists():
            with suppress(OSError, ScholiastError):
                _watchdog.send_message(self._path, None)  # the process group's id can be reused from now on

    def save(self, baseline: WorkspaceBaseline) -> None:
        """Write the `baseline`, which is the workspace's state before the command."""
        self._append_state(
            {
                "workspace": str(self.workspace.path),
                "untrusted_since_ns": self._untrusted_since_ns,
                "guarded": {str(path): target for path, target in baseline.protected_paths.items()},
                "mirrors": {str(mirror.git_directory): str(mirror.path) for mirror in baseline.mirrors},
                "protected_files": asdict(baseline.protected_files),
                "read_only_repositories": baseline.read_only_repositories,
            }
        )
        self._is_saved = True
        _watchdog.send_message(self._path, None)

    def set_untrusted_since(self, time_ns: int | None) -> None:
        """Record that a background command has become tainted at `time_ns`, unless an earlier time is recorded."""
        if self._untrusted_since_ns is None and time_ns is not None:
            self._untrusted_since_ns = time_ns
            self._append_state({"untrusted_since_ns": time_ns})

    def watch_process(self, group_id: int) -> None:
        """Have the watchdog kill the process group `group_id` if this process dies."""
        _watchdog.send_message(self._path, group_id)

    def _append_state(self, state: dict[str, Any]) -> None:
        self._file.write(json.dumps(state).encode() + b"\n")


def find_running_baseline(workspace: Workspace) -> WorkspaceBaseline | None:
    """Return the baseline of a command that is still running in `workspace`, if it has copies of protected files."""
    for record_path in workspace.home.glob("commands/*.json"):
        with suppress(FileNotFoundError):
            state = _parse_state(record_path.read_bytes())
            if state.get("workspace") == str(workspace.path):
                baseline = _parse_baseline(state)
                if baseline.protected_files.roots:
                    return baseline
    return None


def quarantine_workspace_root(record_path: Path) -> None:
    """Do the most urgent step of the recovery, which needs no scan of the workspace."""
    state = _parse_state(record_path.read_bytes())
    if not state:
        return
    baseline = _parse_baseline(state)
    workspace = Workspace(Path(state["workspace"]), record_path.parent.parent)
    scanner = WorkspaceScanner(workspace)
    scanner.quarantine_project_paths(workspace.path, baseline.protected_paths, baseline.read_only_repositories)


def recover_commands(home: Path) -> None:
    """Finish the cleanup of each command whose process was killed. Waits for a recovery that is already running."""
    records = list(home.glob("commands/*.json"))
    if not records:
        return
    with open(home / "commands/recovery.lock", "ab", opener=open_private_file) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for record in records:
            # BlockingIOError: the command is still running. An empty record is one whose command has not started.
            with suppress(FileNotFoundError, BlockingIOError), open(record, "rb") as file:
                if not os.fstat(file.fileno()).st_size:
                    continue
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                try:
                    state = _parse_state(file.read())
                    if record.exists() and state:
                        _recover_command(home, state)
                except (OSError, ScholiastError) as error:  # reported once, so that it cannot block every start
                    failed_record = record.rename(record.with_suffix(".failed"))
                    raise ScholiastError(f"Cannot clean up after the command in {failed_record}: {error}") from error
                record.unlink()


def _recover_command(home: Path, state: dict[str, Any]) -> None:
    workspace = Workspace(Path(state["workspace"]), home)
    if not workspace.path.is_dir():
        return
    with closing(WorkspaceScanner(workspace)) as scanner:
        baseline = _parse_baseline(state)
        baseline.revert_protected_paths(scanner)
        try:
            for mirror in baseline.mirrors:
                repair_repository(mirror)
        finally:
            if state["untrusted_since_ns"] is not None:
                from scholiast.store.tainted_files import TaintedFiles

                TaintedFiles(home).mark_paths(scanner.find_files_written_since(state["untrusted_since_ns"]))


def _parse_state(content: bytes) -> dict[str, Any]:
    """Merge the complete lines of a record. The result is empty if its command has not started."""
    state: dict[str, Any] = {}
    for line in content.split(b"\n")[:-1]:
        state |= json.loads(line)
    return state


def _parse_baseline(state: dict[str, Any]) -> WorkspaceBaseline:
    return WorkspaceBaseline(
        {Path(path): target for path, target in state["guarded"].items()},
        [GitMirror(Path(git_directory), Path(path)) for git_directory, path in state["mirrors"].items()],
        ProtectedFiles(**state.get("protected_files", {})),
        state.get("read_only_repositories", []),
    )
