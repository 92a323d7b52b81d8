"""The paths that a sandboxed command can read and write, for every backend."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from scholiast.agent.workspace import Workspace
from scholiast.core.settings.schema import GrantSettings

_SYSTEM_PATHS = "/usr /bin /sbin /lib /lib32 /lib64 /etc /opt /nix/store /var/lib/dpkg /sys/devices/system/cpu"
_TOOLCHAIN_PATHS = """
    ~/.pyenv ~/.rustup ~/.local/lib ~/.local/share/uv/python ~/.local/share/uv/tools ~/.local/share/pipx ~/.local/pipx
"""
_CREDENTIAL_PATHS = """
    ~/.ssh ~/.gnupg ~/.aws ~/.azure ~/.kube ~/.docker ~/.netrc ~/.git-credentials ~/.npmrc ~/.pypirc ~/.pgpass
    ~/.config/gh ~/.config/gcloud ~/.cargo/credentials ~/.cargo/credentials.toml ~/.local/share/keyrings
    /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private /etc/environment
"""


class PathPolicy:
    """Makes `workspace` writable and the toolchains readable, plus `grants`. `secret_paths` must stay hidden."""

    def __init__(self, workspace: Workspace, grants: GrantSettings) -> None:
        self.has_network = grants.network
        self.writable_paths = [str(workspace.path), *resolve_existing_paths(grants.write)]
        default_paths = [*_SYSTEM_PATHS.split(), *_find_toolchain_paths(), *find_enclosing_repository(workspace.path)]
        if grants.network:
            default_paths.append(os.path.realpath("/etc/resolv.conf"))
        self.top_level_links = [path for path in default_paths if os.path.islink(path) and path.count("/") == 1]

        user_home = str(Path.home().resolve())
        granted_paths = list(resolve_existing_paths(grants.read))
        candidates = set(granted_paths)
        for path in resolve_existing_paths(default_paths):
            if not is_within(user_home, path) and path != "/tmp":
                candidates.add(path)
        self.readable_paths: list[str] = []
        for path in sorted(candidates):
            if not self.is_visible(path):
                self.readable_paths.append(path)

        self.secret_paths = [str(workspace.home)]
        for path in resolve_existing_paths(_CREDENTIAL_PATHS.split()):
            if path not in granted_paths and path not in self.writable_paths and os.access(path, os.R_OK):
                self.secret_paths.append(path)

    def is_visible(self, path: str) -> bool:
        """Return whether `path` is under a readable or writable path."""
        return any(is_within(path, root) for root in (*self.readable_paths, *self.writable_paths))

    def find_writable_parents(self, paths: Iterable[str]) -> set[str]:
        return {str(parent) for path in paths for parent in Path(path).parents if self.is_writable(str(parent))}

    def is_writable(self, path: str) -> bool:
        return any(is_within(path, root) for root in self.writable_paths)


def find_enclosing_repository(workspace: Path) -> Iterator[str]:
    """Yield the top level of the repository that contains `workspace`, and for a linked worktree, its git directory.

    Git must be able to read these to show the history.
    """
    directories = (workspace, *workspace.parents)
    top_level = next((directory for directory in directories if (directory / ".git").exists()), None)
    if top_level is None:
        return
    yield str(top_level)
    git_file = top_level / ".git"
    if git_file.is_file():
        target = (top_level / git_file.read_text("utf-8", "replace").removeprefix("gitdir:").strip()).resolve()
        yield from (str(parent) for parent in target.parents if parent.name == ".git")


def is_within(path: str, directory: str) -> bool:
    """Compare strings, which is much faster than `Path.is_relative_to`."""
    return path == directory or path.startswith(os.path.join(directory, ""))


def resolve_existing_paths(paths: Iterable[str]) -> Iterator[str]:
    return filter(os.path.exists, (os.path.realpath(os.path.expanduser(path)) for path in paths))


def _find_toolchain_paths() -> Iterator[str]:
    """Yield the directories on PATH, and the installations that they belong to."""
    yield sys.base_prefix
    yield from _TOOLCHAIN_PATHS.split()
    for directory in map(Path, filter(os.path.isabs, os.get_exec_path())):
        yield str(directory)
        if directory.name in ("bin", "shims"):
            prefix = directory.parent
            yield from (str(prefix / name) for name in ("lib", "lib64", "libexec", "include", "pyvenv.cfg"))
            if prefix.name != ".local" and (directory.name == "shims" or (prefix / "lib").is_dir()):
                yield str(prefix)
