"""Selects the changes of one turn that can be reverted without overwriting a later edit."""

from scholiast.agent.checkpoints.capture import format_file_version
from scholiast.agent.checkpoints.restore import RestoreResult
from scholiast.agent.checkpoints.store import CheckpointStore, FileEntry, Tree
from scholiast.core.errors import ItemFailure


def select_revertible_paths(store: CheckpointStore, current_tree: Tree, result: RestoreResult) -> set[str]:
    """Return the paths that the turn of the checkpoint `result.id` changed, and that have not changed since.

    Each other file of that turn is added to `result.failed`.
    """
    checkpoint = store.get_checkpoint(result.id)
    if "versions" not in checkpoint.details:
        reason = "The turn did not finish, so its changes cannot be distinguished from later ones."
        result.failed.append(ItemFailure(".", reason))
        return set()
    original_files = store.get_files(store.get_tree(checkpoint.tree_hash))
    current_files = store.get_files(current_tree)
    paths = set(checkpoint.details["directories"])
    for path, version_after_turn in checkpoint.details["versions"].items():
        current_version = _get_version(current_files.get(path))
        original_version = _get_version(original_files.get(path))
        if current_version == version_after_turn:
            paths.add(path)
        elif original_version not in (current_version, version_after_turn):
            result.failed.append(ItemFailure(path, "It was changed after the turn."))
    return paths


def _get_version(entry: FileEntry | None) -> str | None:
    return format_file_version(entry) if entry else None
