"""Reads the versions that files had before given runs changed them."""

import os
import stat
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

from scholiast.agent.checkpoints.store import open_store


class FileVersion(NamedTuple):
    path: str  # relative to the workspace
    mode: int
    content: bytes | None  # None unless it was a trusted regular file that the checkpoint has


def iterate_earlier_versions(store_path: Path, run_ids: Container[int]) -> Iterator[FileVersion]:
    """Yield each path that the runs in `run_ids` changed, as it was before the first of them that changed it."""
    if not store_path.exists():
        return
    visited_paths: set[str] = set()
    with open_store(store_path, write=False) as store:
        for checkpoint in reversed(store.list_checkpoints()):
            details = checkpoint.details
            if details.get("run") not in run_ids:
                continue
            files = store.get_files(store.get_tree(checkpoint.tree_hash))
            untrusted_paths = set(details["untrusted"])
            changed_paths = set(details["changed"] or files) - visited_paths  # a killed run recorded no changes
            visited_paths |= changed_paths
            for path in sorted(changed_paths):
                entry = files.get(path)
                is_trusted = os.path.join(details["workspace"], path) not in untrusted_paths
                if entry and entry.hash and stat.S_ISREG(entry.mode) and is_trusted:
                    yield FileVersion(path, entry.mode & 0o777, store.get_blob(entry.hash))
                else:
                    yield FileVersion(path, 0, None)
