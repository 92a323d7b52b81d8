"""Copies of the workspace's git directories, from which history is restored after a command.

A commit must be able to write objects and refs, so a read-only mount cannot protect them.
"""

import fcntl
import filecmp
import hashlib
import json
import os
import re
import shutil
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple

from scholiast.agent.sandbox.file_tracking import DirectoryListing, WorkspaceScanner, wait_for_timestamp_change
from scholiast.agent.sandbox.git_repair import GitRepair, has_valid_refs, read_refs, remove_path, restore_refs
from scholiast.core.cancellation import get_cancellation_token
from scholiast.core.paths import create_private_directory, open_private_file, write_private_file

_MIRRORS_DIRECTORY = "git-mirrors"
_MANIFEST_FILE = "manifest.json"
_RETENTION_SECONDS = 7 * 86_400
_MAX_COPIED_PACK_BYTES = 32 << 20  # a larger pack is mounted read-only instead
_OBJECT_FILE = re.compile(
    r"objects/([0-9a-f]{2}/[0-9a-f]+|pack/\w+-\w+\.(pack|idx|promisor|mtimes)|info/alternates)|(lfs|annex)/objects/.*"
)
_REF_FILE = re.compile(r"HEAD|packed-refs|shallow|(refs|reftable)/.*(?<!\.lock)")
_OTHER_FILE = re.compile(r"config|index|sharedindex\.\w+|description|(info|logs)/.*(?<!\.lock)")


class _FileSignature(NamedTuple):
    mode: int
    size: int
    inode: int
    ctime_ns: int


type Manifest = dict[str, _FileSignature]  # by path relative to the git directory


@dataclass(frozen=True)
class GitMirror:
    """A copy of `git_directory` at `path`. The sandbox must mount `read_only_paths` read-only."""

    git_directory: Path
    path: Path
    read_only_paths: Sequence[Path] = ()


class GitMirrorManager:
    """The mirrors of one sandbox. They persist between commands, so that only changed files are copied."""

    def __init__(self, home: Path) -> None:
        self._home = home
        # By mirror path: the mirror, the listings that it was updated from, and its manifest's mtime.
        self._synchronized: dict[Path, tuple[GitMirror, list[DirectoryListing], int]] = {}

    @contextmanager
    def synchronize(self, scanner: WorkspaceScanner, can_mount: bool) -> Iterator[list[GitMirror]]:
        """Update and lock a mirror of each repository in `scanner`. Concurrent commands get separate mirrors.

        If the sandbox `can_mount`, large packs and submodules are made read-only instead of being copied.
        """
        with ExitStack() as locks:
            mirrors = []
            repositories = dict(scanner.repositories)
            if not can_mount:
                repositories |= {path: [] for path in scanner.find_submodule_repositories()}
            for git_directory, listings in repositories.items():
                path = self._acquire_mirror(git_directory, locks)
                if not self._is_current(path, scanner, git_directory):
                    mirror = _update_mirror(Path(git_directory), path, can_mount)
                    self._synchronized[path] = (mirror, listings, (path / _MANIFEST_FILE).stat().st_mtime_ns)
                mirrors.append(self._synchronized[path][0])
            yield mirrors

    def repair(self, scanner: WorkspaceScanner, mirrors: Sequence[GitMirror]) -> list[GitRepair]:
        """Repair each repository that has changed since its mirror in `mirrors` was updated."""
        repairs = []
        for mirror in mirrors:
            if not self._is_current(mirror.path, scanner, str(mirror.git_directory)):
                repairs += repair_repository(mirror)
        return repairs

    def _is_current(self, path: Path, scanner: WorkspaceScanner, git_directory: str) -> bool:
        if not (scanner.is_watching and path in self._synchronized and (path / _MANIFEST_FILE).exists()):
            return False
        _, listings, manifest_time = self._synchronized[path]
        is_unchanged = listings == scanner.repositories.get(git_directory)
        return is_unchanged and manifest_time == (path / _MANIFEST_FILE).stat().st_mtime_ns

    def _acquire_mirror(self, git_directory: str, locks: ExitStack) -> Path:
        root = self._home / _MIRRORS_DIRECTORY
        if not self._synchronized:
            create_private_directory(root)
            delete_mirrors(self._home, _RETENTION_SECONDS)
        key = hashlib.sha256(os.fsencode(git_directory)).hexdigest()[:16]
        paths = (root / f"{key}-{index}" for index in count())
        return next(path for path in paths if _try_lock(path, locks) and not is_in_use(path))


def is_in_use(mirror_path: Path) -> bool:
    """Return whether an interrupted command that has not been recovered yet still needs `mirror_path`."""
    for record in mirror_path.parent.parent.glob("commands/*.json"):
        with suppress(FileNotFoundError):
            if f'{mirror_path.name}"' in record.read_text("utf-8"):
                return True
    return False


def delete_mirrors(home: Path, min_age_seconds: float = 0) -> None:
    """Delete the mirrors that no command is using, and that were last updated at least `min_age_seconds` ago."""
    for path in home.glob(f"{_MIRRORS_DIRECTORY}/*/"):
        with ExitStack() as locks, suppress(FileNotFoundError):
            is_expired = time.time() - path.stat().st_mtime >= min_age_seconds
            if is_expired and _try_lock(path, locks) and not is_in_use(path):
                (path / _MANIFEST_FILE).unlink(missing_ok=True)
                shutil.rmtree(path)


def repair_repository(mirror: GitMirror) -> list[GitRepair]:
    """Restore what the repository lost since `mirror` was updated, and keep what it gained."""
    git_directory = mirror.git_directory
    if os.path.realpath(git_directory) != str(git_directory) or not (mirror.path / _MANIFEST_FILE).exists():
        return []
    before = _load_manifest(mirror.path)
    after = _scan_files(git_directory, restore_access=True)
    _remove_unsafe_files(git_directory, before, after)
    changed_names = [name for name in before if before[name] != after.get(name) and (mirror.path / name).is_file()]
    is_destroyed = "HEAD" in before and ("HEAD" not in after or not (git_directory / "refs").is_dir())
    for name in changed_names:
        is_missing = name not in after or after[name].size == 0
        is_missing_state = is_missing and (is_destroyed or name == "index" or name.startswith("info/"))
        if is_missing_state or (_OBJECT_FILE.fullmatch(name) and not _has_same_content(mirror, name)):
            _restore_file(mirror, name)
    if "HEAD" not in before:
        return []
    for name in ("objects", "refs"):
        _create_directories(git_directory, name)
    for name in ("objects/info/commit-graph", "objects/pack/multi-pack-index"):  # caches, which git rebuilds
        if (git_directory / name).is_file() and not (git_directory / name).stat().st_size:
            remove_path(git_directory / name)

    repairs = []
    added_names = after.keys() - before.keys()
    if any(_REF_FILE.fullmatch(name) for name in (*changed_names, *added_names)):
        object_directory = git_directory / "objects"
        if not has_valid_refs(git_directory, object_directory):
            is_destroyed |= _restore_ref_files(mirror, changed_names, before, after)
        previous_refs = read_refs(mirror.path, object_directory)
        repairs = restore_refs(git_directory, previous_refs, read_refs(git_directory, object_directory))
    if "logs/HEAD" in changed_names:
        _merge_reflog(mirror, "logs/HEAD")
    if is_destroyed:
        repairs.append(GitRepair(f"Restored {git_directory}: only the owner may delete git history.", is_reverted=True))
    return repairs


def _remove_unsafe_files(git_directory: Path, before: Manifest, after: Manifest) -> None:
    """Delete new links, special files and a new `shallow` file, from `git_directory` and from `after`.

    Restoring a file must not follow a link that the command created, or block on a FIFO.
    """
    for name, signature in list(after.items()):
        is_new_shallow_file = name == "shallow" and name not in before
        if is_new_shallow_file or (not stat.S_ISREG(signature.mode) and before.get(name) != signature):
            (git_directory / name).unlink()
            del after[name]


def _restore_ref_files(mirror: GitMirror, changed_names: Sequence[str], before: Manifest, after: Manifest) -> bool:
    """Restore the ref files of a repository whose refs are invalid, and return whether any was restored."""
    # If the refs were invalid before too, or git is not installed, only the deleted files can be restored.
    was_valid = has_valid_refs(mirror.path, mirror.git_directory / "objects")
    restored_names = [name for name in changed_names if _REF_FILE.fullmatch(name) and (was_valid or name not in after)]
    for name in restored_names:
        _restore_file(mirror, name)
    if was_valid and "packed-refs" not in before:
        remove_path(mirror.git_directory / "packed-refs")
    if was_valid and "logs/refs/stash" in changed_names:
        _restore_file(mirror, "logs/refs/stash")
    return bool(restored_names)


def _try_lock(path: Path, locks: ExitStack) -> bool:
    descriptor = open_private_file(f"{path}.lock", os.O_CREAT | os.O_RDWR)
    locks.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _update_mirror(git_directory: Path, path: Path, can_mount: bool) -> GitMirror:
    for name in ("objects", "refs"):
        create_private_directory(path / name)
    previous = _load_manifest(path)
    current = _scan_files(git_directory)
    wait_for_timestamp_change(max((signature.ctime_ns for signature in current.values()), default=0))
    read_only_paths = [git_directory / "config", git_directory / "hooks"]
    token = get_cancellation_token()
    if previous != current:
        (path / _MANIFEST_FILE).unlink(missing_ok=True)  # so that an interrupted update is redone in full
    for name in _scan_files(path).keys() - current.keys():
        (path / name).unlink()
    for name, signature in current.items():
        if can_mount and name.endswith(".pack") and signature.size > _MAX_COPIED_PACK_BYTES:
            read_only_paths.append(git_directory / name)
        elif stat.S_ISREG(signature.mode) and previous.get(name) != signature:
            token.raise_if_cancelled()
            create_private_directory((path / name).parent)
            remove_path(path / name)
            with suppress(FileNotFoundError):  # removed by a concurrent `git gc`
                (git_directory / name).copy(path / name)
                (path / name).chmod(0o600)
    if not (path / _MANIFEST_FILE).exists():
        write_private_file(path / _MANIFEST_FILE, json.dumps(current).encode())
    return GitMirror(git_directory, path, read_only_paths)


def _load_manifest(mirror_path: Path) -> Manifest:
    manifest_path = mirror_path / _MANIFEST_FILE
    if not manifest_path.exists():
        return {}
    return {name: _FileSignature(*fields) for name, fields in json.loads(manifest_path.read_bytes()).items()}


def _scan_files(git_directory: Path, restore_access: bool = False) -> Manifest:
    """List the files that hold history, and all links and special files."""
    manifest = {}
    pending = [""]
    while pending:
        prefix = pending.pop()
        directory = os.path.join(git_directory, prefix)
        with suppress(OSError):
            if restore_access and not os.access(directory, os.R_OK | os.W_OK | os.X_OK):
                os.chmod(directory, os.stat(directory).st_mode | stat.S_IRWXU)
            for entry in list(os.scandir(directory)):
                name = prefix + entry.name
                if (
                    name in ("hooks", "modules", "worktrees") or ".blocked-" in name
                ):  # mounted read-only, or quarantined
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{name}/")
                    continue
                is_history = _OBJECT_FILE.fullmatch(name) or _REF_FILE.fullmatch(name) or _OTHER_FILE.fullmatch(name)
                if is_history or entry.is_symlink():
                    with suppress(FileNotFoundError):
                        status = entry.stat(follow_symlinks=False)
                        manifest[name] = _FileSignature(
                            status.st_mode, status.st_size, status.st_ino, status.st_ctime_ns
                        )
    return manifest


def _has_same_content(mirror: GitMirror, name: str) -> bool:
    """Git updates the timestamp of an existing object when it would write it again."""
    with suppress(OSError):
        filecmp.clear_cache()
        return filecmp.cmp(mirror.path / name, mirror.git_directory / name, shallow=False)
    return False


def _create_directories(git_directory: Path, name: str) -> None:
    git_directory.mkdir(parents=True, exist_ok=True)
    for relative_path in [*reversed(Path(name).parents), Path(name)]:
        directory = git_directory / relative_path
        if not directory.is_dir():
            directory.unlink(missing_ok=True)
            directory.mkdir()


def _restore_file(mirror: GitMirror, name: str) -> None:
    _create_directories(mirror.git_directory, os.path.dirname(name))
    remove_path(mirror.git_directory / name)
    (mirror.path / name).copy(mirror.git_directory / name)


def _merge_reflog(mirror: GitMirror, name: str) -> None:
    """Restore expired reflog entries, because they prevent unreachable commits from being pruned."""
    log = mirror.git_directory / name
    old_entries = (mirror.path / name).read_bytes()
    new_entries = log.read_bytes() if log.is_file() else b""
    if not new_entries.startswith(old_entries):
        _restore_file(mirror, name)
        log.write_bytes(b"".join(dict.fromkeys((old_entries + new_entries).splitlines(keepends=True))))
