"""The content-addressed store of one workspace's checkpoints: a SQLite file of compressed blobs.

A checkpoint names a tree blob, a tree names a manifest blob for each directory, and a manifest names a blob for each
file. Git is not used: it need not be installed, drops permissions and empty directories, and cannot erase one blob.
"""

import hashlib
import json
import os
import sqlite3
import time
from collections.abc import Iterator
from compression import zstd
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from scholiast.core.errors import ScholiastError
from scholiast.core.paths import create_private_directory

MAX_CHECKPOINT_COUNT = 100
MAX_AGE_SECONDS = 30 * 86_400
MAX_STORE_BYTES = 5 << 30
_PRUNE_BATCH_SIZE = 20  # garbage collection reads every manifest, so it does not run for each checkpoint
_LOCK_TIMEOUT_SECONDS = 600
_SCHEMA = """
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE IF NOT EXISTS blobs (hash TEXT PRIMARY KEY, data BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS latest_tree (id INTEGER PRIMARY KEY, tree TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS checkpoints (
        id TEXT PRIMARY KEY, time REAL NOT NULL, tree TEXT NOT NULL, details TEXT NOT NULL
    );
    PRAGMA user_version = 1;
"""


class FileEntry(NamedTuple):
    mode: int
    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int
    hash: str | None  # None if the file was skipped

    @property
    def metadata(self) -> tuple[int, int, int, int, int]:
        return self.mode, self.size, self.mtime_ns, self.ctime_ns, self.inode


class DirectoryEntry(NamedTuple):
    signature: str  # a hash of its files' metadata
    manifest: str
    mode: int
    skipped: list[str]


class CheckpointRow(NamedTuple):
    id: str
    time: float
    tree_hash: str
    details: dict[str, Any]


type Tree = dict[str, DirectoryEntry]  # by path relative to the workspace; the root is ""


class CheckpointStore:
    """The queries on one store, inside the transaction of `open_store`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def put_blob(self, content: bytes) -> str:
        digest = compute_blob_hash(content)
        if not self._connection.execute("SELECT 1 FROM blobs WHERE hash = ?", (digest,)).fetchone():
            self._connection.execute("INSERT INTO blobs VALUES (?, ?)", (digest, zstd.compress(content, 1)))
        return digest

    def get_blob(self, digest: str) -> bytes | None:
        row = self._connection.execute("SELECT data FROM blobs WHERE hash = ?", (digest,)).fetchone()
        return zstd.decompress(row[0]) if row else None

    def put_json(self, value: object) -> str:
        return self.put_blob(json.dumps(value).encode())

    def get_tree(self, digest: str) -> Tree:
        return {path: DirectoryEntry(*fields) for path, fields in self._get_json(digest).items()}

    def get_manifest(self, digest: str) -> dict[str, FileEntry]:
        return {name: FileEntry(*fields) for name, fields in self._get_json(digest).items()}

    def get_files(self, tree: Tree) -> dict[str, FileEntry]:
        return {
            os.path.join(path, name): entry
            for path, directory in tree.items()
            for name, entry in self.get_manifest(directory.manifest).items()
        }

    def get_latest_tree_hash(self) -> str | None:
        """Return the tree of the latest scan. Files whose metadata matches it are not read again."""
        row = self._connection.execute("SELECT tree FROM latest_tree").fetchone()
        return row[0] if row else None

    def add_checkpoint(self, checkpoint_id: str, tree_hash: str, details: dict[str, Any]) -> None:
        self._connection.execute("REPLACE INTO latest_tree VALUES (1, ?)", (tree_hash,))
        row = (checkpoint_id, time.time(), tree_hash, json.dumps(details))
        self._connection.execute("INSERT INTO checkpoints VALUES (?, ?, ?, ?)", row)

    def set_details(self, checkpoint_id: str, details: dict[str, Any]) -> None:
        row = (json.dumps(details), checkpoint_id)
        self._connection.execute("UPDATE checkpoints SET details = ? WHERE id = ?", row)

    def delete_checkpoint(self, checkpoint_id: str) -> None:
        self._connection.execute("DELETE FROM checkpoints WHERE id = ?", (checkpoint_id,))

    def get_checkpoint(self, checkpoint_id: str) -> CheckpointRow:
        [checkpoint] = (row for row in self.list_checkpoints() if row.id == checkpoint_id)
        return checkpoint

    def list_checkpoints(self) -> list[CheckpointRow]:
        """Return all checkpoints, newest first."""
        rows = self._connection.execute("SELECT id, time, tree, details FROM checkpoints ORDER BY rowid DESC")
        return [
            CheckpointRow(checkpoint_id, created, tree_hash, json.loads(details))
            for checkpoint_id, created, tree_hash, details in rows
        ]

    def list_manifests(self) -> set[tuple[str, str]]:
        """Return the directory path and hash of each manifest that is in use."""
        trees = (self.get_tree(digest) for digest in self._list_tree_hashes())
        return {(path, directory.manifest) for tree in trees for path, directory in tree.items()}

    def erase_blobs(self, digests: set[str]) -> None:
        self._connection.executemany("DELETE FROM blobs WHERE hash = ?", ((digest,) for digest in digests))
        self._connection.execute("DELETE FROM latest_tree")  # it may name the erased blobs
        self.collect_garbage()

    def prune(self) -> None:
        """Apply the retention limits. The newest checkpoint is always kept."""
        rows = self._connection.execute("SELECT id, time FROM checkpoints ORDER BY rowid DESC").fetchall()
        cutoff = time.time() - MAX_AGE_SECONDS
        retained = [checkpoint_id for checkpoint_id, created in rows[1:MAX_CHECKPOINT_COUNT] if created >= cutoff]
        expired = {checkpoint_id for checkpoint_id, _ in rows[1:]}.difference(retained)
        has_old_checkpoint = len(rows) > 1 and rows[-1][1] < cutoff
        if len(expired) >= _PRUNE_BATCH_SIZE or has_old_checkpoint or self._get_size() > MAX_STORE_BYTES:
            for checkpoint_id in expired:
                self.delete_checkpoint(checkpoint_id)
            self.collect_garbage()
        while retained and self._get_size() > MAX_STORE_BYTES:
            self.delete_checkpoint(retained.pop())
            self.collect_garbage()

    def collect_garbage(self) -> None:
        manifests = {digest for _, digest in self.list_manifests()}
        contents = {entry.hash for digest in manifests for entry in self.get_manifest(digest).values()}
        reachable = {*self._list_tree_hashes(), *manifests, *contents}
        stored = self._connection.execute("SELECT hash FROM blobs").fetchall()
        unreachable = [(digest,) for (digest,) in stored if digest not in reachable]
        self._connection.executemany("DELETE FROM blobs WHERE hash = ?", unreachable)

    def _list_tree_hashes(self) -> list[str]:
        rows = self._connection.execute("SELECT tree FROM checkpoints UNION SELECT tree FROM latest_tree")
        return [digest for (digest,) in rows]

    def _get_size(self) -> int:
        query = (
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        return int(self._connection.execute(query).fetchone()[0])

    def _get_json(self, digest: str) -> Any:
        return json.loads(self.get_blob(digest) or b"{}")


def compute_blob_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def get_store_path(expert_directory: Path, workspace: Path) -> Path:
    """Return the path of the store for `workspace`."""
    return expert_directory / "checkpoints" / f"{hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]}.db"


def list_store_paths(expert_directory: Path) -> list[Path]:
    return sorted(expert_directory.glob("checkpoints/*.db"))


@contextmanager
def open_store(path: Path, write: bool = True) -> Iterator[CheckpointStore]:
    """Run the block in one transaction, so that a kill leaves a whole checkpoint or none."""
    if not path.exists():
        create_private_directory(path.parent)
        path.touch(0o600)
    try:
        with closing(sqlite3.connect(path, timeout=_LOCK_TIMEOUT_SECONDS, isolation_level=None)) as connection:
            if not connection.execute("PRAGMA user_version").fetchone()[0]:
                connection.executescript(_SCHEMA)
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield CheckpointStore(connection)
            connection.execute("COMMIT")
    except (sqlite3.Error, zstd.ZstdError) as error:
        raise ScholiastError(f"Cannot use the checkpoint store {path}: {error}.") from error
