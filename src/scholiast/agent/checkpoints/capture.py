"""Stores the files of a workspace before a turn changes them."""

import hashlib
import marshal
import os
import secrets
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from scholiast.agent.checkpoints.store import (
    CheckpointStore,
    DirectoryEntry,
    FileEntry,
    Tree,
    compute_blob_hash,
    open_store,
)
from scholiast.agent.sandbox.file_tracking import DirectoryListing, WorkspaceScanner, wait_for_timestamp_change
from scholiast.core.cancellation import get_cancellation_token
from scholiast.store.taint_history import MAX_EDITED_FILE_BYTES
from scholiast.store.tainted_files import TaintedFiles

MAX_FILE_BYTES = 256 << 20
MAX_CHECKPOINT_BYTES = 2 << 30
_MAX_RECORDED_EDITS = 100  # in one turn; further files stay untrusted until the owner trusts them
_MARSHAL_VERSION = 2  # later versions encode object identity, so equal values can serialize differently


class _FileMetadata(NamedTuple):
    name: str
    mode: int
    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int


@dataclass(frozen=True)
class _DirectoryState:
    listing: DirectoryListing
    signature: str
    sizes: list[int]
    storable_bytes: int
    has_hard_links: bool  # inotify misses a write through a link in another directory


class Checkpointer:
    """Takes at most one checkpoint in each turn, before the first tool call that can change a file."""

    def __init__(
        self, store_path: Path, workspace: Path, scanner: WorkspaceScanner, tainted_files: TaintedFiles
    ) -> None:
        self._store_path = store_path
        self._workspace = workspace
        self._scanner = scanner
        self._tainted_files = tainted_files
        self._states: dict[str, _DirectoryState] = {}
        self._details: dict[str, Any] = {}
        self._tree_hash: str | None = None
        self.tree: Tree = {}
        self.checkpoint_id: str | None = None  # of the current turn
        self.conversation_id: str | None = None  # None for the checkpoint that precedes a restore
        self.get_run_id: Callable[[], int | None] = lambda: None
        self.skipped_paths: list[str] = []
        self.changed_paths: list[str] = []  # by the turn that `finish_turn` ended last

    def ensure_checkpoint(self) -> None:
        """Store the workspace's files, unless the current turn already has a checkpoint."""
        if self.checkpoint_id:
            return
        self._scan_workspace()
        with open_store(self._store_path) as store:
            latest_hash = store.get_latest_tree_hash()
            previous = self.tree
            if latest_hash != self._tree_hash:
                previous = store.get_tree(latest_hash) if latest_hash else {}
            tree = self._store_tree(store, previous)
            tree_hash = latest_hash if latest_hash and tree == previous else store.put_json(tree)
            self.skipped_paths = [os.path.join(path, name) for path, entry in tree.items() for name in entry.skipped]
            self._details = {
                "workspace": str(self._workspace),
                "conversation": self.conversation_id,
                "run": self.get_run_id(),
                "changed": None,
                "skipped": self.skipped_paths,
                "untrusted": self._tainted_files.list_untrusted_paths(self._workspace),
            }
            checkpoint_id = secrets.token_hex(4)
            store.add_checkpoint(checkpoint_id, tree_hash, self._details)
        self.tree = tree
        self._tree_hash = tree_hash
        self.checkpoint_id = checkpoint_id

    def finish_turn(self) -> str | None:
        """Record the paths that changed and return the checkpoint's id, or delete the checkpoint if none did."""
        checkpoint_id = self.checkpoint_id
        self.checkpoint_id = None
        self.changed_paths = []
        if checkpoint_id is None:
            return None
        self._scan_workspace()
        with open_store(self._store_path) as store:
            changed_paths = self._find_changed_paths(store)
            if changed_paths:
                changes = {
                    "changed": changed_paths,
                    "versions": self._read_file_versions(changed_paths),
                    "directories": sorted(self.tree.keys() ^ self._states.keys()),  # created or deleted
                }
                store.set_details(checkpoint_id, self._details | changes)
                self._record_tainted_edits(store, changed_paths)
            else:
                store.delete_checkpoint(checkpoint_id)
            store.prune()
        self.changed_paths = changed_paths
        return checkpoint_id if changed_paths else None

    def discard_checkpoint(self) -> None:
        """Delete the current checkpoint, without pruning any other."""
        if self.checkpoint_id:
            with open_store(self._store_path) as store:
                store.delete_checkpoint(self.checkpoint_id)
        self.checkpoint_id = None

    def _record_tainted_edits(self, store: CheckpointStore, changed_paths: list[str]) -> None:
        """Record what the turn added to existing files that are marked, so that its removal makes them trusted."""
        untrusted_paths = set(self._tainted_files.list_untrusted_paths(self._workspace))
        tainted_paths = [path for path in changed_paths if str(self._workspace / path) in untrusted_paths]
        if not tainted_paths:
            return
        old_files = store.get_files(self.tree)
        earlier_untrusted_paths = set(self._details["untrusted"])
        for path in [path for path in tainted_paths if path in old_files][:_MAX_RECORDED_EDITS]:
            entry = old_files[path]
            if not (entry.hash and stat.S_ISREG(entry.mode) and entry.size <= MAX_EDITED_FILE_BYTES):
                continue
            if (old_content := store.get_blob(entry.hash)) is not None:
                absolute_path = str(self._workspace / path)
                self._tainted_files.record_edit(
                    absolute_path, old_content, absolute_path not in earlier_untrusted_paths
                )

    def _read_file_versions(self, paths: list[str]) -> dict[str, str | None]:
        """Return the current version of each file in `paths`, or None if there is no such file."""
        size_limit = self._compute_size_limit()
        versions: dict[str, str | None] = {path: None for path in paths if os.path.basename(path)}
        for directory in {os.path.dirname(path) for path in versions} & self._states.keys():
            files, _ = _read_metadata(self._states[directory].listing.path)
            for file in files:
                path = os.path.join(directory, file.name)
                if path in versions:
                    content = _read_content(str(self._workspace / path), file.mode) if file.size <= size_limit else None
                    digest = None if content is None else compute_blob_hash(content)
                    entry = FileEntry(file.mode, file.size, file.mtime_ns, file.ctime_ns, file.inode, digest)
                    versions[path] = format_file_version(entry)
        return versions

    def _scan_workspace(self) -> None:
        self._scanner.refresh()
        is_watching = self._scanner.is_watching
        prefix_length = len(str(self._workspace)) + 1
        states = {}
        for listing in self._scanner.directories:
            path = listing.path[prefix_length:]
            state = self._states.get(path)
            if not (state and is_watching and state.listing is listing and not state.has_hard_links):
                files, has_hard_links = _read_metadata(listing.path)
                sizes = [file.size for file in files if file.size <= MAX_FILE_BYTES]
                state = _DirectoryState(listing, _compute_signature(files), sizes, sum(sizes), has_hard_links)
            states[path] = state
        self._states = states

    def _compute_size_limit(self) -> int:
        """Return the size of the largest file to store. The largest files are the first to be skipped."""
        if sum(state.storable_bytes for state in self._states.values()) <= MAX_CHECKPOINT_BYTES:
            return MAX_FILE_BYTES
        total_bytes = 0
        for size in sorted(size for state in self._states.values() for size in state.sizes):
            total_bytes += size
            if total_bytes > MAX_CHECKPOINT_BYTES:
                return size - 1
        return MAX_FILE_BYTES

    def _store_tree(self, store: CheckpointStore, previous: Tree) -> Tree:
        size_limit = self._compute_size_limit()
        tree = {}
        for path, state in self._states.items():
            entry = previous.get(path)
            if entry is None or entry.signature != state.signature or entry.skipped:
                manifest = store.get_manifest(entry.manifest) if entry else {}
                entry = _store_directory(store, state.listing.path, manifest, size_limit)
            tree[path] = entry
        return tree

    def _find_changed_paths(self, store: CheckpointStore) -> list[str]:
        changed: list[str] = []
        for path in self.tree.keys() | self._states.keys():
            entry = self.tree.get(path)
            state = self._states.get(path)
            if entry and state and entry.signature == state.signature:
                continue
            manifest = store.get_manifest(entry.manifest) if entry else {}
            before = {(name, *file.metadata) for name, file in manifest.items()}
            after = set(_read_metadata(state.listing.path)[0]) if state else set()
            changed += {os.path.join(path, name) for name, *_ in before ^ after}
            if entry and not state and not manifest:
                changed.append(os.path.join(path, ""))
        return sorted(changed)


def format_file_version(entry: FileEntry) -> str:
    """Return a string that identifies the content and the mode of `entry`, or its metadata if it was skipped."""
    return f"{entry.mode:o} {entry.hash}" if entry.hash else str(entry.metadata)


def _read_metadata(directory: str) -> tuple[list[_FileMetadata], bool]:
    """Return the regular files and symbolic links in `directory`, and whether any has several hard links."""
    files = []
    has_hard_links = False
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in os.listdir(descriptor):
                try:
                    status = os.lstat(name, dir_fd=descriptor)
                except FileNotFoundError:
                    continue
                mode = status.st_mode
                if (stat.S_ISREG(mode) or stat.S_ISLNK(mode)) and name != ".git":
                    files.append(
                        _FileMetadata(name, mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
                    )
                    has_hard_links = has_hard_links or status.st_nlink > 1
        finally:
            os.close(descriptor)
    return sorted(files), has_hard_links


def _compute_signature(files: list[_FileMetadata]) -> str:
    rows = [tuple(file) for file in files]  # marshal accepts only plain tuples
    return hashlib.sha256(marshal.dumps(rows, _MARSHAL_VERSION)).hexdigest()[:24]


def _store_directory(
    store: CheckpointStore, directory: str, previous: dict[str, FileEntry], size_limit: int
) -> DirectoryEntry:
    files, _ = _read_metadata(directory)
    wait_for_timestamp_change(max((file.ctime_ns for file in files), default=0))
    token = get_cancellation_token()
    manifest = {}
    for file in files:
        metadata = (file.mode, file.size, file.mtime_ns, file.ctime_ns, file.inode)
        entry = previous.get(file.name)
        if entry is None or entry.hash is None or entry.metadata != metadata:
            token.raise_if_cancelled()
            content = _read_content(os.path.join(directory, file.name), file.mode) if file.size <= size_limit else None
            entry = FileEntry(*metadata, hash=None if content is None else store.put_blob(content))
        manifest[file.name] = entry
    skipped = [name for name, entry in manifest.items() if entry.hash is None]
    directory_mode = stat.S_IMODE(os.stat(directory).st_mode) if os.path.isdir(directory) else stat.S_IRWXU
    return DirectoryEntry(_compute_signature(files), store.put_json(manifest), directory_mode, skipped)


def _read_content(path: str, mode: int) -> bytes | None:
    try:
        if stat.S_ISLNK(mode):
            return os.fsencode(os.readlink(path))
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return None
