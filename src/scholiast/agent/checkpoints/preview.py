"""What a restore would change in the workspace as it is now."""

import hashlib
import json
from dataclasses import dataclass
from typing import Literal

from scholiast.agent.checkpoints.capture import format_file_version
from scholiast.agent.checkpoints.restore import is_same_file, list_bare_repositories
from scholiast.agent.checkpoints.store import CheckpointStore, FileEntry, Tree
from scholiast.instructions.diff import format_diff
from scholiast.instructions.revisions import Content
from scholiast.store.locations import is_within_scope

_MAX_DIFF_FILE_BYTES = 50_000
_MAX_DIFF_FILE_COUNT = 20


@dataclass(frozen=True)
class FileChange:
    path: str  # relative to the workspace
    action: Literal["create", "overwrite", "remove", "skip"]  # "skip" if either version is too large or unreadable


@dataclass(frozen=True)
class RestorePreview:
    id: str
    workspace: str
    changes: tuple[FileChange, ...]
    diff: str  # from the current files to the checkpoint, for the first few small text files
    version: str  # identifies `changes` and the current content of those files


def create_preview(
    store: CheckpointStore, current_tree: Tree, checkpoint_id: str, workspace: str, includes_diff: bool = True
) -> RestorePreview:
    """Compare `current_tree` of `workspace` with the checkpoint `checkpoint_id`."""
    target_tree = store.get_tree(store.get_checkpoint(checkpoint_id).tree_hash)
    target_files = store.get_files(target_tree)
    current_files = store.get_files(current_tree)
    bare_repositories = list_bare_repositories(target_tree, current_tree, target_files)
    changes = []
    versions = []
    current_texts: dict[str, str] = {}
    target_texts: dict[str, str] = {}
    for path in sorted(target_files.keys() | current_files.keys()):
        current, target = current_files.get(path), target_files.get(path)
        if current and target and is_same_file(target, current):
            continue
        if any(is_within_scope(path, repository) for repository in bare_repositories):
            continue
        if any(entry and entry.hash is None for entry in (current, target)):
            changes.append(FileChange(path, "skip"))
            continue
        changes.append(FileChange(path, "create" if not current else "overwrite" if target else "remove"))
        versions.append([path, current and format_file_version(current)])
        if not includes_diff or len(versions) > _MAX_DIFF_FILE_COUNT:
            continue
        current_text, target_text = _read_text(store, current), _read_text(store, target)
        if current_text is not None and target_text is not None:
            if current:
                current_texts[path] = current_text
            if target:
                target_texts[path] = target_text
    version = hashlib.sha256(json.dumps([checkpoint_id, versions]).encode()).hexdigest()[:16]
    diff = format_diff(Content(current_texts), Content(target_texts))
    return RestorePreview(checkpoint_id, workspace, tuple(changes), diff, version)


def _read_text(store: CheckpointStore, entry: FileEntry | None) -> str | None:
    """Return the text of `entry`: "" if there is no file, and None if it is large, binary or purged."""
    if entry is None:
        return ""
    content = store.get_blob(entry.hash) if entry.hash and entry.size <= _MAX_DIFF_FILE_BYTES else None
    if content is None or b"\0" in content:
        return None
    return content.decode(errors="replace")
