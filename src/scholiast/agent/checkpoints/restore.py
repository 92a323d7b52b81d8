"""Changes a workspace's files to match a checkpoint."""

import os
import secrets
import stat
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from scholiast.agent.checkpoints.store import CheckpointStore, FileEntry, Tree
from scholiast.core.errors import ItemFailure, NotFoundError, ScholiastError
from scholiast.core.paths import open_private_file
from scholiast.store.locations import is_within_scope
from scholiast.store.tainted_files import TaintedFiles


@dataclass
class RestoreResult:
    id: str
    workspace: str
    undo_id: str | None = None  # the checkpoint taken before the restore; None if the restore changed nothing
    restored: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    failed: list[ItemFailure] = field(default_factory=list)


def restore_tree(
    store: CheckpointStore,
    current_tree: Tree,
    scopes: Sequence[str],
    tainted_files: TaintedFiles,
    result: RestoreResult,
    selected_paths: Container[str] | None = None,
) -> None:
    """Change `result.workspace` from `current_tree` to the checkpoint `result.id`, and record each file in `result`.

    If `scopes` is not empty, only the files under those absolute paths change. If `selected_paths` is given, only
    exactly those relative paths change.
    """
    workspace = Path(result.workspace)
    checkpoint = store.get_checkpoint(result.id)
    target_tree = store.get_tree(checkpoint.tree_hash)
    target_files = store.get_files(target_tree)
    current_files = store.get_files(current_tree)
    bare_repositories = list_bare_repositories(target_tree, current_tree, target_files)

    def is_selected(path: str) -> bool:
        if selected_paths is not None and path not in selected_paths:
            return False
        if any(is_within_scope(path, repository) for repository in bare_repositories):
            return False  # a restore does not change git history
        return not scopes or any(is_within_scope(str(workspace / path), scope) for scope in scopes)

    for scope in scopes:
        if os.path.relpath(scope, workspace) not in {".", *target_tree, *target_files, *current_files}:
            raise NotFoundError(f"Checkpoint {result.id} has no path {scope}.")

    for path in filter(is_selected, sorted(current_files.keys() - target_files.keys())):
        try:
            _require_stored(current_files[path])
            (workspace / path).unlink()
            result.removed.append(path)
        except (OSError, ScholiastError) as error:
            result.failed.append(ItemFailure(path, str(error)))
    for path in filter(is_selected, sorted(current_tree.keys() - target_tree.keys(), reverse=True)):
        with suppress(OSError):  # not empty
            (workspace / path).rmdir()
    for path in filter(is_selected, sorted(target_tree.keys() - current_tree.keys())):
        with suppress(OSError, ScholiastError):  # reported below, for each file in it
            _create_directory(workspace / path, target_tree[path].mode)

    untrusted_paths = set(checkpoint.details["untrusted"])
    for path in filter(is_selected, sorted(target_files)):
        target = target_files[path]
        current = current_files.get(path)
        if current and is_same_file(target, current):
            continue
        try:
            if current:
                _require_stored(current)
            elif os.path.lexists(workspace / path):
                raise ScholiastError("Another file or a directory has this path.")
            if str(workspace / path) in untrusted_paths:
                tainted_files.mark_paths([workspace / path])
            _write_file(store, workspace / path, target)
            result.restored.append(path)
        except (OSError, ScholiastError) as error:
            result.failed.append(ItemFailure(path, str(error)))


def list_bare_repositories(target_tree: Tree, current_tree: Tree, target_files: Container[str]) -> list[str]:
    """Return the paths of the bare git repositories that are in both trees."""
    return [
        path
        for path in target_tree.keys() & current_tree.keys()
        if path and f"{path}/HEAD" in target_files and {f"{path}/objects", f"{path}/refs"} <= target_tree.keys()
    ]


def is_same_file(target: FileEntry, current: FileEntry) -> bool:
    if target.hash and current.hash:
        return (target.hash, target.mode) == (current.hash, current.mode)
    return target.metadata == current.metadata


def _require_stored(current: FileEntry) -> None:
    if current.hash is None:
        raise ScholiastError("The current file is too large or unreadable to checkpoint, so it is left unchanged.")


def _create_directory(path: Path, mode: int = 0o777) -> None:
    if path.resolve() != path:
        raise ScholiastError(f"{path} leads through a symbolic link.")
    path.mkdir(mode | stat.S_IRWXU, parents=True, exist_ok=True)


def _write_file(store: CheckpointStore, path: Path, entry: FileEntry) -> None:
    if entry.hash is None:
        raise ScholiastError("It is not in the checkpoint: it was too large or unreadable.")
    content = store.get_blob(entry.hash)
    if content is None:
        raise ScholiastError("Its content was purged.")
    _create_directory(path.parent)
    temporary_path = path.with_name(f".scholiast-{secrets.token_hex(4)}")
    try:
        if stat.S_ISLNK(entry.mode):
            temporary_path.symlink_to(os.fsdecode(content))
        else:
            with open(temporary_path, "xb", opener=open_private_file) as file:
                file.write(content)
            temporary_path.chmod(stat.S_IMODE(entry.mode))
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
