"""Scans the workspace before and after a command, for paths to protect and for files that the command wrote."""

import os
import re
import secrets
import stat
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from scholiast.agent.sandbox.inotify import DirectoryWatcher
from scholiast.agent.sandbox.masking import is_credential_name
from scholiast.agent.workspace import PROJECT_SETTINGS_FILE, Workspace, list_protected_paths
from scholiast.core.git import GitExecutionError, run_git

FILE_TIME_RESOLUTION_NS = 20_000_000  # how far a file's timestamp can lag behind the clock
QUARANTINE_MARKER = ".blocked-"
_SKIPPED_DIRECTORIES = {"node_modules", "site-packages", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
# The keys that `git init`, `git clone` and setting an identity write. Many other keys name programs to run.
_SAFE_GIT_CONFIG_KEY = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf)"
    r"|user\.(name|email)|remote\..*\.(url|fetch|tagopt)|branch\..*\.(remote|merge)|commit\.gpgsign"
    r"|extensions\.(objectformat|refstorage)|init\.defaultbranch"
)
_BARE_REPOSITORY_NAMES = {"HEAD", "objects", "refs", "config"}

type ProtectedPaths = Mapping[Path, str | None]  # the target of each path, or None if it does not exist


@dataclass(frozen=True, eq=False)
class DirectoryListing:
    """One directory. While `WorkspaceScanner.is_watching`, any change to it or to its files replaces the instance."""

    path: str
    ctime_ns: int  # 0 if it is too recent to reveal a further change
    subdirectories: list[str]
    is_project: bool  # it contains a repository or Scholiast's settings
    is_git_directory: bool  # a .git directory or a bare repository
    is_in_dot_git: bool
    credential_files: list[str]


class WorkspaceScanner:
    """Caches the directory listings of `workspace`. The public attributes are as of the latest `refresh`."""

    def __init__(self, workspace: Workspace) -> None:
        self._root = str(workspace.path)
        self._home = str(workspace.home)
        self._watcher: DirectoryWatcher | None = None
        self._root_inode = 0
        self._listings: dict[str, DirectoryListing] = {}
        self._projects: list[Path] = []  # the root is first
        # All directories outside .git. Bare repositories are included, because any directory can imitate one.
        self.directories: list[DirectoryListing] = []
        self.repositories: dict[str, list[DirectoryListing]] = {}  # by git directory
        self.credential_files: list[str] = []

    @property
    def is_watching(self) -> bool:
        return self._watcher is not None and self._watcher.is_active

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()

    def find_protected_paths(self) -> ProtectedPaths:
        """Return the paths of each project's git hooks, git configuration and Scholiast settings."""
        self.refresh()
        paths = (path for project in self._projects for path in list_protected_paths(project))
        return {path: _get_target(path) if os.path.lexists(path) else None for path in paths}

    def quarantine_protected_paths(self, before: ProtectedPaths, excluded_directories: Sequence[str]) -> list[Path]:
        """Rename and return the protected paths that differ from `before`. A mount protects only existing paths.

        The command could not write to `excluded_directories`, so the changes in them are the owner's.
        """
        # The root is first, because a full scan can be slow.
        quarantined = self.quarantine_project_paths(Path(self._root), before, excluded_directories)
        self.refresh()
        for project in self._projects[1:]:
            quarantined += self.quarantine_project_paths(project, before, excluded_directories)
        return quarantined

    def quarantine_project_paths(
        self, project: Path, before: ProtectedPaths, excluded_directories: Sequence[str]
    ) -> list[Path]:
        """Rename and return the protected paths of `project` that differ from `before`, without a scan."""
        quarantined = []
        for path in list_protected_paths(project):
            if not os.path.lexists(path) or before.get(path) == _get_target(path):
                continue
            if any(map(path.is_relative_to, excluded_directories)):
                continue
            # Rename only what a mount would have protected: a new repository can point to any other directory.
            is_project_path = path in before or path.parent in (project, project / ".git")
            is_in_workspace = Path(os.path.realpath(path.parent)).is_relative_to(self._root)
            if is_project_path and is_in_workspace and not _is_safe_git_path(path):
                quarantine_path(path)
                quarantined.append(path)
        return quarantined

    def find_submodule_repositories(self) -> list[str]:
        """Return the git directories under each `.git/modules`, as of the latest `refresh`."""
        return [
            listing.path
            for listings in self.repositories.values()
            for listing in listings
            if "/.git/modules/" in listing.path and os.path.join(listing.path, "objects") in listing.subdirectories
        ]

    def iterate_files(self) -> Iterator[tuple[str, os.stat_result]]:
        """Yield the path and status of each regular file outside .git, caches and installed packages."""
        self.refresh()
        for listing in self.directories:
            with suppress(OSError), os.scandir(listing.path) as entries:
                yield from ((entry.path, entry.stat()) for entry in entries if entry.is_file(follow_symlinks=False))

    def find_files_written_since(self, time_ns: int) -> Iterator[str]:
        """Return the files whose ctime is at least `time_ns`."""
        return (path for path, status in self.iterate_files() if status.st_ctime_ns >= time_ns)

    def refresh(self) -> None:
        """List the directories that changed since the previous call."""
        if not self._invalidate_listings():
            return
        previous_listings = self._listings
        self._listings = {}
        is_watching = self.is_watching
        directories = []
        repositories: dict[str, list[DirectoryListing]] = {}
        pending: list[tuple[str, str | None]] = [(self._root, None)]
        try:
            while pending:
                path, git_directory = pending.pop()
                listing = previous_listings.get(path)
                try:
                    if listing is None or not (is_watching or listing.ctime_ns == os.lstat(path).st_ctime_ns):
                        listing = self._list_directory(path)
                except OSError:
                    continue
                self._listings[path] = listing
                if listing.is_git_directory:
                    git_directory = path
                if git_directory:
                    repositories.setdefault(git_directory, []).append(listing)
                if not listing.is_in_dot_git:
                    directories.append(listing)
                for subdirectory in listing.subdirectories:
                    pending.append((subdirectory, git_directory))
        except BaseException:
            self._listings = {}  # an interrupted scan must not be mistaken for a complete one
            raise
        self.directories = directories
        self.repositories = repositories
        self._projects = [
            Path(listing.path) for listing in directories if listing.is_project or listing.path == self._root
        ]
        self.credential_files = [path for listing in directories for path in listing.credential_files]

    def _invalidate_listings(self) -> bool:
        """Drop the stale listings, and return whether a scan is needed."""
        if self._watcher is None:
            self._watcher = DirectoryWatcher()
        if not self._watcher.is_active:
            return True
        changes = self._watcher.read_changes()
        root_inode = os.stat(self._root).st_ino if os.path.isdir(self._root) else 0
        if not changes.is_complete or root_inode != self._root_inode:
            self._root_inode = root_inode
            self._listings = {}
        if changes.moved_trees:
            prefixes = tuple(os.path.join(path, "") for path in changes.moved_trees)
            changes.directories.update(path for path in self._listings if path.startswith(prefixes))
        for path in changes.directories:
            self._listings.pop(path, None)
        return bool(changes.directories) or not self._listings

    def _list_directory(self, path: str) -> DirectoryListing:
        assert self._watcher
        status = os.lstat(path)
        is_ctime_reliable = status.st_ctime_ns < time.time_ns() - FILE_TIME_RESOLUTION_NS
        self._watcher.add_watch(path, status.st_dev)
        entries = list(os.scandir(path))
        names = {entry.name for entry in entries}
        components = path[len(self._root) :].split(os.sep)
        is_in_dot_git = ".git" in components
        is_repository = components[-1] == ".git" or names >= _BARE_REPOSITORY_NAMES
        subdirectories = [
            entry.path
            for entry in entries
            if entry.is_dir(follow_symlinks=False)
            and (is_in_dot_git or entry.name not in _SKIPPED_DIRECTORIES)
            and entry.path != self._home
        ]
        credential_names = () if is_in_dot_git else filter(is_credential_name, names)
        return DirectoryListing(
            path=path,
            ctime_ns=status.st_ctime_ns if is_ctime_reliable else 0,
            subdirectories=subdirectories,
            is_project=".git" in names or PROJECT_SETTINGS_FILE in names,
            is_git_directory=is_repository and ".git" not in components[:-1] and path != self._root,
            is_in_dot_git=is_in_dot_git,
            credential_files=[os.path.join(path, name) for name in credential_names],
        )


def quarantine_path(path: Path) -> None:
    """Rename `path`, so that neither git nor Scholiast reads it."""
    if not os.access(path.parent, os.W_OK):  # the command may have removed the permission to make the rename fail
        path.parent.chmod(path.parent.stat().st_mode | stat.S_IRWXU)
    path.rename(path.with_name(f"{path.name}{QUARANTINE_MARKER}{secrets.token_hex(2)}"))


def wait_for_timestamp_change(newest_ctime_ns: int) -> None:
    """Sleep until a write would get a later timestamp than `newest_ctime_ns`, so that comparing ctimes detects it."""
    delay_ns = newest_ctime_ns + FILE_TIME_RESOLUTION_NS // 2 - time.time_ns()
    if 0 < delay_ns <= FILE_TIME_RESOLUTION_NS:  # a longer delay means that the timestamp is from another clock
        time.sleep(delay_ns / 1e9)


def _get_target(path: Path) -> str:
    return os.path.realpath(path) if path.is_symlink() else str(path)


def _is_safe_git_path(path: Path) -> bool:
    """Return whether `path` is a hooks directory or a git configuration that cannot make git run a program."""
    if path.parent.name != ".git" or path.is_symlink():
        return False
    if path.name == "hooks" and path.is_dir():
        return all(hook.name.endswith(".sample") for hook in path.iterdir())
    if path.name == "config" and path.is_file():
        try:
            process = run_git("/", "config", "--file", str(path), "--no-includes", "--list", "--name-only")
        except GitExecutionError:
            return False
        keys = process.stdout.decode(errors="replace").splitlines()
        return process.returncode == 0 and all(_SAFE_GIT_CONFIG_KEY.fullmatch(key) for key in keys)
    return False
