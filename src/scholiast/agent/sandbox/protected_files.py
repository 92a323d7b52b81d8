"""Copies of hooks, git configuration and project settings, for a sandbox that cannot make them read-only."""

import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from scholiast.agent.sandbox.file_tracking import QUARANTINE_MARKER, quarantine_path

_GIT_DIRECTORY_CONTAINERS = ("modules", "worktrees")
# In those containers, the other files are history and work tree state, which git changes in normal use.
_GIT_CONFIGURATION_NAMES = {"config", "config.worktree", "commondir", "gitdir", "hooks"}
_GIT_DATA_NAMES = {"objects", "refs", "logs"}

type FileState = list[str]  # the octal mode, and the content or link target; a list, so that it is valid JSON


@dataclass(frozen=True)
class ProtectedFiles:
    """The state of each file under `roots`, by path."""

    roots: list[str] = field(default_factory=list)
    files: dict[str, FileState] = field(default_factory=dict)

    def restore_files(self) -> list[Path]:
        """Quarantine each new or changed file, recreate the original ones, and return the paths of both."""
        changed_paths = set()
        for root in self.roots:
            changed_paths.update(_repair_parents(Path(root)))
            for path in list(_iterate_files(root)):
                if _read_state(path) != self.files.get(path):
                    quarantine_path(Path(path))
                    changed_paths.add(Path(path))
        for path, state in self.files.items():
            _repair_parents(Path(path))
            if _read_state(path) != state:
                _write_state(Path(path), state)
                changed_paths.add(Path(path))
        return sorted(changed_paths)


def capture_protected_files(roots: Iterable[str]) -> ProtectedFiles:
    """Read the files under `roots`, whose parent directories must be real paths."""
    unique_roots = sorted(set(roots))
    states = {path: _read_state(path) for root in unique_roots for path in _iterate_files(root)}
    return ProtectedFiles(unique_roots, {path: state for path, state in states.items() if state})


def _iterate_files(path: str, is_in_container: bool = False) -> Iterator[str]:
    """Yield the protected files, links and special files at or under `path`, without following links."""
    parent, name = os.path.split(path)
    if QUARANTINE_MARKER in name or not os.path.lexists(path):
        return
    if is_in_container and name in _GIT_CONFIGURATION_NAMES:
        is_in_container = False
    if os.path.islink(path):
        yield path
    elif not os.path.isdir(path):
        if not is_in_container and not name.endswith(".sample"):
            yield path
    elif not (is_in_container and name in _GIT_DATA_NAMES and os.path.isfile(os.path.join(parent, "HEAD"))):
        is_in_container |= name in _GIT_DIRECTORY_CONTAINERS and os.path.basename(parent) == ".git"
        _restore_access(Path(path))
        for child_name in os.listdir(path):
            yield from _iterate_files(os.path.join(path, child_name), is_in_container)


def _read_state(path: str) -> FileState | None:
    try:
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            return [oct(mode), os.readlink(path)]
        if stat.S_ISREG(mode):
            return [oct(mode), Path(path).read_bytes().decode("latin-1")]
    except OSError:
        pass
    return None


def _write_state(path: Path, state: FileState) -> None:
    mode = int(state[0], 8)
    if os.path.lexists(path):
        quarantine_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if stat.S_ISLNK(mode):
        path.symlink_to(state[1])
        return
    with path.open("xb") as file:
        os.fchmod(file.fileno(), stat.S_IMODE(mode))
        file.write(state[1].encode("latin-1"))


def _repair_parents(path: Path) -> list[Path]:
    """Quarantine and return a link or file that replaced a parent of `path`, so that no write follows it."""
    for parent in reversed(path.parents):
        if parent.is_dir(follow_symlinks=False):
            if not os.access(parent, os.X_OK):
                _restore_access(parent)
        elif os.path.lexists(parent):
            quarantine_path(parent)
            return [parent]
    return []


def _restore_access(directory: Path) -> None:
    if not os.access(directory, os.R_OK | os.W_OK | os.X_OK):
        directory.chmod(directory.stat().st_mode | stat.S_IRWXU)
