"""Detects the stored sources whose files were renamed or moved, and copies their rules to the new paths."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, select

from scholiast.knowledge.file_discovery import DiscoveredFile
from scholiast.knowledge.source_repository import create_scope_condition
from scholiast.knowledge.source_rules import copy_rules
from scholiast.store.database import Database
from scholiast.store.locations import is_within_scope
from scholiast.store.schema.sources import sources


@dataclass
class Moves:
    """The moves that one ingestion found. Each row is from `sources`, and has the old location."""

    rows_by_new_path: dict[str, Row[Any]] = field(default_factory=dict)
    deleted_rows: list[Row[Any]] = field(default_factory=list)  # files that are missing from a moved directory
    new_directories: dict[str, str] = field(default_factory=dict)  # by old path

    def save_rules(self, connection: Connection) -> None:
        """Copy the trust rules and ratings of the old paths to the new ones."""
        new_paths = {row.location: path for path, row in self.rows_by_new_path.items()}
        copy_rules(connection, new_paths, self.new_directories)


class MoveDetector:
    """Matches new files with stored sources whose files are missing: first by content, then by relative path."""

    def __init__(
        self, database: Database, removed_locations: Collection[str], compute_checksum: Callable[[bytes], str]
    ) -> None:
        self._database = database
        self._removed_locations = removed_locations  # those that the current scan found to be missing
        self._compute_checksum = compute_checksum

    def find_moves(self, roots_by_new_file: Mapping[DiscoveredFile, str]) -> Moves:
        """Return the moves among the files that have no stored source. Each has the root under which it was found."""
        moves = Moves(self._match_by_content(roots_by_new_file))
        roots_by_path = {file.path: root for file, root in roots_by_new_file.items()}
        directory_pairs = Counter(
            pair
            for path, row in moves.rows_by_new_path.items()
            if (pair := _infer_directory_move(Path(row.location), Path(path), Path(roots_by_path[path])))
        )
        for (old_directory, new_directory), _ in directory_pairs.most_common():
            if old_directory not in moves.new_directories:
                self._match_by_path(moves, old_directory, new_directory, roots_by_path)
        return moves

    def _match_by_content(self, new_files: Collection[DiscoveredFile]) -> dict[str, Row[Any]]:
        new_sizes = {str(file.stat_result.st_size) for file in new_files}
        missing_sizes = set()
        missing_rows: dict[str, list[Row[Any]]] = defaultdict(list)  # by checksum
        with self._database.read() as connection:
            for row in connection.execute(select(sources)):
                size = row.stamp.split()[1] if os.path.isabs(row.location) and " " in row.stamp else None
                if size in new_sizes and self._is_missing(row):
                    missing_sizes.add(size)
                    missing_rows[row.checksum].append(row)
        rows_by_new_path = {}
        for file in new_files:
            if str(file.stat_result.st_size) not in missing_sizes:
                continue
            try:
                rows = missing_rows[self._compute_checksum(Path(file.path).read_bytes())]
            except OSError:
                continue  # it is reported when the file is ingested
            if closest_row := self._select_closest_row(rows, file):
                rows.remove(closest_row)
                rows_by_new_path[file.path] = closest_row
        return rows_by_new_path

    def _select_closest_row(self, identical_rows: list[Row[Any]], file: DiscoveredFile) -> Row[Any] | None:
        """Return the one of `identical_rows` whose location has the longest suffix in common with that of `file`."""
        if self._database.is_shared:
            # A path that is missing here can be a copy on another machine. A move keeps the modification time.
            modification_time = str(file.stat_result.st_mtime_ns)
            identical_rows = [
                row
                for row in identical_rows
                if row.location in self._removed_locations or row.stamp.split()[2] == modification_time
            ]
        return max(
            identical_rows,
            key=lambda row: _count_common_trailing_parts(row.location, file.path),
            default=None,
        )

    def _match_by_path(self, moves: Moves, old_directory: str, new_directory: str, new_paths: Collection[str]) -> None:
        """Add the move of `old_directory` to `moves`, if at least half of its sources are in `new_directory`."""
        with self._database.read() as connection:
            rows = connection.execute(select(sources).where(create_scope_condition(old_directory))).all()
        rows_by_path = {new_directory + row.location.removeprefix(old_directory): row for row in rows}
        moved_rows = {row.id: path for path, row in moves.rows_by_new_path.items()}
        moved_count = sum(
            path in new_paths or is_within_scope(moved_rows.get(row.id, ""), new_directory)
            for path, row in rows_by_path.items()
        )
        if moved_count * 2 < len(rows):
            return
        moves.new_directories[old_directory] = new_directory
        for path, row in rows_by_path.items():
            if row.id in moved_rows:
                continue
            if path in new_paths and path not in moves.rows_by_new_path:
                moves.rows_by_new_path[path] = row
            elif not os.path.lexists(path):
                moves.deleted_rows.append(row)

    def _is_missing(self, row: Row[Any]) -> bool:
        """Return whether the file of `row` is missing from a drive that is still mounted."""
        if row.location in self._removed_locations:
            return True
        if os.path.lexists(row.location):
            return False
        ancestor = next((path for path in Path(row.location).parents if os.path.exists(path)), None)
        return (
            ancestor is not None
            and os.access(ancestor, os.X_OK)
            and str(ancestor.stat().st_dev) == row.stamp.partition(" ")[0]
        )


def _count_common_trailing_parts(first_path: str, second_path: str) -> int:
    part_pairs = zip(reversed(first_path.split(os.sep)), reversed(second_path.split(os.sep)), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], part_pairs)))


def _infer_directory_move(old_path: Path, new_path: Path, new_root: Path) -> tuple[str, str] | None:
    """Return the outermost missing directory whose move into `new_root` explains that of `old_path` to `new_path`."""
    pair = None
    for old_directory, new_directory in zip(old_path.parents, new_path.parents, strict=False):
        if os.path.lexists(old_directory) or not new_directory.is_relative_to(new_root):
            break
        pair = (str(old_directory), str(new_directory))
        if old_directory.name != new_directory.name:
            break
    return pair
