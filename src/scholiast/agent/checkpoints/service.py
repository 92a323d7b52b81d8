"""Lists, restores and purges an expert's checkpoints."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from scholiast.agent.checkpoints.capture import Checkpointer
from scholiast.agent.checkpoints.preview import RestorePreview, create_preview
from scholiast.agent.checkpoints.restore import RestoreResult, restore_tree
from scholiast.agent.checkpoints.revert import select_revertible_paths
from scholiast.agent.checkpoints.store import list_store_paths, open_store
from scholiast.agent.sandbox.file_tracking import WorkspaceScanner
from scholiast.agent.sandbox.git_mirror import delete_mirrors
from scholiast.agent.workspace import Workspace
from scholiast.core.errors import MisuseError, NotFoundError, ScholiastError
from scholiast.store.tainted_files import TaintedFiles


@dataclass(frozen=True)
class Checkpoint:
    id: str
    time: datetime
    workspace: str
    conversation: str | None  # None if it was taken before a restore
    changed: list[str] | None  # by the turn; None if the turn is running or was killed
    skipped: list[str]  # too large or unreadable, and so not stored


class CheckpointService:
    """The checkpoints of the expert in `expert_directory`, available as `Expert.checkpoints`."""

    def __init__(self, home: Path, expert_directory: Path, tainted_files: TaintedFiles) -> None:
        self._home = home
        self._expert_directory = expert_directory
        self._tainted_files = tainted_files

    def preview(self, checkpoint_id: str) -> RestorePreview:
        """Return what `restore` would change now. The workspace is not changed."""
        store_path, checkpoint = self._find_checkpoint(checkpoint_id)
        workspace = Path(checkpoint.workspace)
        _reject_link(workspace)
        if not workspace.exists():
            with open_store(store_path, write=False) as store:
                return create_preview(store, {}, checkpoint.id, checkpoint.workspace)
        with self._open_checkpointer(store_path, workspace) as checkpointer:
            checkpointer.ensure_checkpoint()
            try:
                with open_store(store_path, write=False) as store:
                    return create_preview(store, checkpointer.tree, checkpoint.id, checkpoint.workspace)
            finally:
                checkpointer.discard_checkpoint()

    def restore(
        self, checkpoint_id: str, paths: Sequence[str | os.PathLike[str]] = (), version: str = ""
    ) -> RestoreResult:
        """Return the workspace, or only `paths` in it, to a checkpoint. The current files are checkpointed first.

        With the `version` of a preview, nothing is restored if the changes differ from those in that preview.
        """
        return self._restore_files(checkpoint_id, paths, is_revert=False, version=version)

    def revert_run(self, conversation_id: str, run_id: int) -> RestoreResult | None:
        """Revert the changes of the run `run_id`, except in files that changed since, which are reported as failed.

        Return None if the run has no checkpoint.
        """
        for store_path in list_store_paths(self._expert_directory):
            with open_store(store_path, write=False) as store:
                rows = store.list_checkpoints()
            for row in reversed(rows):
                if row.details["conversation"] == conversation_id and row.details.get("run") == run_id:
                    return self._restore_files(row.id, (), is_revert=True)
        return None

    def _restore_files(
        self, checkpoint_id: str, paths: Sequence[str | os.PathLike[str]], is_revert: bool, version: str = ""
    ) -> RestoreResult:
        store_path, checkpoint = self._find_checkpoint(checkpoint_id)
        workspace = Path(checkpoint.workspace)
        _reject_link(workspace)
        workspace.mkdir(parents=True, exist_ok=True)
        scopes = [os.path.normpath(workspace / path) for path in paths]
        result = RestoreResult(checkpoint.id, checkpoint.workspace)
        with self._open_checkpointer(store_path, workspace) as checkpointer:
            checkpointer.ensure_checkpoint()
            try:
                with open_store(store_path, write=False) as store:
                    if version:
                        preview = create_preview(store, checkpointer.tree, checkpoint.id, "", includes_diff=False)
                        if preview.version != version:
                            raise ScholiastError(
                                "The workspace has changed since the preview, so nothing was restored. Load it again."
                            )
                    selected_paths = select_revertible_paths(store, checkpointer.tree, result) if is_revert else None
                    restore_tree(store, checkpointer.tree, scopes, self._tainted_files, result, selected_paths)
            finally:
                result.undo_id = checkpointer.finish_turn()
        return result

    @contextmanager
    def _open_checkpointer(self, store_path: Path, workspace: Path) -> Iterator[Checkpointer]:
        with closing(WorkspaceScanner(Workspace(workspace, self._home))) as scanner:
            yield Checkpointer(store_path, workspace, scanner, self._tainted_files)

    def _find_checkpoint(self, prefix: str) -> tuple[Path, Checkpoint]:
        matches = [
            (path, checkpoint)
            for path in list_store_paths(self._expert_directory)
            for checkpoint in _read_checkpoints(path)
            if prefix and checkpoint.id.startswith(prefix)
        ]
        if not matches:
            raise NotFoundError(f"There is no checkpoint {prefix!r}. See: scholiast checkpoints")
        if len(matches) > 1:
            raise MisuseError(f"{len(matches)} checkpoint ids start with {prefix!r}. Give more characters.")
        return matches[0]

    def list(self) -> Sequence[Checkpoint]:
        """Return the checkpoints of all workspaces, newest first."""
        store_paths = list_store_paths(self._expert_directory)
        checkpoints = (checkpoint for path in store_paths for checkpoint in _read_checkpoints(path))
        return sorted(checkpoints, key=lambda checkpoint: checkpoint.time, reverse=True)


def purge_checkpoints(
    expert_directory: Path, paths: Collection[str], matches: Callable[[bytes], bool], dry_run: bool
) -> list[str]:
    """Erase each stored version of `paths` and each file whose content `matches`. Return their absolute paths."""
    erased_paths = set()
    for store_path in list_store_paths(expert_directory):
        with open_store(store_path, write=not dry_run) as store:
            workspace = next((row.details["workspace"] for row in store.list_checkpoints()), "")
            paths_by_hash: dict[str, set[str]] = {}
            for directory, manifest in store.list_manifests():
                for name, entry in store.get_manifest(manifest).items():
                    if entry.hash:
                        paths_by_hash.setdefault(entry.hash, set()).add(os.path.join(workspace, directory, name))
            erased_hashes = set()
            for digest, file_paths in paths_by_hash.items():
                content = store.get_blob(digest)
                if content and (any(path in paths for path in file_paths) or matches(content)):
                    erased_hashes.add(digest)
                    erased_paths |= file_paths
            if not dry_run:
                store.erase_blobs(erased_hashes)
    if not dry_run:
        delete_mirrors(expert_directory.parent.parent)
    return sorted(erased_paths)


def _reject_link(workspace: Path) -> None:
    if workspace.resolve() != workspace:
        raise ScholiastError(f"The workspace {workspace} now leads to {workspace.resolve()}. Remove that link.")


def _read_checkpoints(store_path: Path) -> list[Checkpoint]:
    with open_store(store_path, write=False) as store:
        return [
            Checkpoint(
                checkpoint_id,
                datetime.fromtimestamp(created).astimezone(),
                details["workspace"],
                details["conversation"],
                details["changed"],
                details["skipped"],
            )
            for checkpoint_id, created, _, details in store.list_checkpoints()
        ]
