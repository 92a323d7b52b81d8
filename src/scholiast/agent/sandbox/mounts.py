"""Plans a sandboxed command's file system, as bubblewrap arguments. A path that is not mounted does not exist."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from scholiast.agent.sandbox.path_policy import PathPolicy, is_within, resolve_existing_paths

_SOCKET_PATH_COLUMN = 7  # in /proc/net/unix

type _Mounts = dict[str, list[str]]  # for each mount point, the arguments that precede it


class MountPlanner:
    """Mounts the paths of `policy`. `temporary_directory` becomes /tmp."""

    def __init__(self, policy: PathPolicy, temporary_directory: Path) -> None:
        self._policy = policy
        self._temporary_directory = temporary_directory
        self._get_cached_arguments = lru_cache(maxsize=1)(self._compute_arguments)

    def build_arguments(self, protected_paths: Iterable[str], replacements: Mapping[str, str]) -> list[str]:
        """Return the mount arguments for one command.

        `protected_paths` are read-only. Each key of `replacements` shows the file that is its value, read-only.
        """
        return self._get_cached_arguments(tuple(protected_paths), _find_unix_sockets(), tuple(replacements.items()))

    def _compute_arguments(
        self, protected_paths: Sequence[str], socket_paths: Iterable[str], replacements: Sequence[tuple[str, str]]
    ) -> list[str]:
        roots = [*self._policy.readable_paths, *self._policy.writable_paths]
        hidden_paths = [path for path in (*self._policy.secret_paths, *socket_paths) if self._policy.is_visible(path)]
        read_only_paths = [
            path
            for path in protected_paths
            if self._policy.is_writable(path) and path not in self._policy.writable_paths
        ]
        # A mount point cannot be renamed, so these are made mount points. Otherwise a command could move the parent
        # of a protected path, and create a replacement.
        unmovable_parents = self._policy.find_writable_parents([*hidden_paths, *read_only_paths])
        # A command could also create symbolic links in /tmp, where the next command's mount points will be created.
        parents_in_tmp = {"/".join(path.split("/")[:3]) for path in roots if path.startswith("/tmp/")}
        tmpfs_paths = [*parents_in_tmp.difference(roots), *filter(os.path.isdir, hidden_paths)]

        # A later entry replaces an earlier one for the same path.
        mounts: _Mounts = {"/tmp": ["--bind", str(self._temporary_directory)], "/dev": ["--dev"], "/proc": ["--proc"]}
        mounts |= {path: ["--symlink", os.readlink(path)] for path in self._policy.top_level_links}
        mounts |= {path: ["--bind", path] for path in (*self._policy.writable_paths, *unmovable_parents)}
        masked_parents = self._policy.find_writable_parents(path for path, _ in replacements) - mounts.keys()
        mounts |= self._plan_covered_mounts(masked_parents)
        mounts |= {path: ["--ro-bind", path] for path in (*self._policy.readable_paths, *read_only_paths)}
        mounts |= {path: ["--ro-bind", source] for path, source in replacements}
        mounts |= {path: ["--ro-bind", "/dev/null"] for path in hidden_paths}
        mounts |= {path: ["--tmpfs"] for path in tmpfs_paths}

        mount_points = [
            path
            for path in sorted(mounts)
            if not any(is_within(os.path.dirname(path), hidden_path) for hidden_path in hidden_paths)
        ]
        arguments = []
        for path in mount_points:
            arguments += [*mounts[path], path]
        arguments += ["--remount-ro", "/"]
        for path in tmpfs_paths:
            if path in mount_points:
                arguments += ["--remount-ro", path]
        return arguments

    def _plan_covered_mounts(self, directories: Collection[str]) -> _Mounts:
        """Make `directories` mount points, and cover them with a second mount of their writable root.

        They still cannot be renamed, but rename(2) between them and the rest of the root does not fail with EXDEV.
        """
        mounts = {}
        for root in self._policy.writable_paths:
            directories_in_root = sorted(path for path in directories if is_within(path, root))
            if directories_in_root:
                arguments = []
                for path in (root, *directories_in_root):
                    arguments += ["--bind", path, path]
                mounts[root] = [*arguments, "--bind", root]
        return mounts


def _find_unix_sockets() -> frozenset[str]:
    """These must be hidden, because a read-only mount does not prevent connecting to a socket."""
    paths = set()
    for line in os.fsdecode(Path("/proc/net/unix").read_bytes()).splitlines():
        columns = line.split(maxsplit=_SOCKET_PATH_COLUMN)
        if len(columns) > _SOCKET_PATH_COLUMN and columns[_SOCKET_PATH_COLUMN].startswith("/"):
            paths.add(columns[_SOCKET_PATH_COLUMN])
    return frozenset(resolve_existing_paths(paths))
