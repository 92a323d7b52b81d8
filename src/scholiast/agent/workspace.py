"""The directory that the agent works in, and the paths in it that tools may not access."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from scholiast.core.errors import ScholiastError
from scholiast.core.paths import create_private_directory

PROJECT_SETTINGS_FILE = ".scholiast.toml"
# Content under these names is executed, or read as configuration, outside the sandbox.
PROTECTED_NAMES = (".git", ".husky", PROJECT_SETTINGS_FILE)

_PROTECTED_GIT_ENTRIES = ("config", "config.worktree", "commondir", "hooks", "modules", "worktrees")
_GIT_PATH_SETTING = re.compile(r'^\s*(?:hookspath|path)\s*=\s*"?([^"\r\n#;]*[^"\s#;])', re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Workspace:
    path: Path
    home: Path  # Scholiast's home, which may be inside `path`
    notice: str = ""  # why `path` is not the requested directory

    def resolve_readable_path(self, requested_path: str) -> Path:
        """Return `requested_path` with symlinks resolved. Raise if it is outside the workspace or inside the home."""
        path = Path(os.path.realpath(self.path / os.path.expanduser(requested_path)))
        if path.is_relative_to(self.home):
            raise ScholiastError(f"{requested_path} is in Scholiast's home, which no tool may access.")
        if not path.is_relative_to(self.path):
            raise ScholiastError(f"{requested_path} is outside the workspace, {self.path}.")
        return path

    def resolve_writable_path(self, requested_path: str) -> Path:
        """Like `resolve_readable_path`, but also raise if `requested_path` is protected."""
        path = self.resolve_readable_path(requested_path)
        components = (*Path(requested_path).parts, *path.relative_to(self.path).parts)
        has_protected_name = any(component.lower() in PROTECTED_NAMES for component in components)
        protected_paths = (
            os.path.realpath(protected_path)
            for directory in path.parents
            for protected_path in list_protected_paths(directory)
        )
        if has_protected_name or any(map(path.is_relative_to, protected_paths)):
            raise ScholiastError(
                f"{requested_path} belongs to git or to Scholiast's settings. Only the owner may change it."
            )
        return path


def choose_workspace(directory: Path, home: Path, expert_name: str) -> Workspace:
    """Use `directory`, unless it is in `home` or contains the user's home directory. Then use the default workspace."""
    directory = directory.resolve()
    if not directory.is_dir():
        raise ScholiastError(f"The workspace {directory} is not a directory.")
    if directory.is_relative_to(home):
        description = "Scholiast's home"
    elif Path.home().resolve().is_relative_to(directory):
        description = "your home directory, or one above it"
    else:
        return Workspace(directory, home)
    default_path = ensure_default_workspace(expert_name)
    notice = f"{directory} is {description}, so it cannot be the workspace. The agent works in {default_path}."
    return Workspace(default_path, home, notice)


def ensure_default_workspace(expert_name: str) -> Path:
    return create_private_directory(Path.home() / "scholiast-work" / expert_name).resolve()


def list_protected_paths(directory: Path) -> list[Path]:
    """Return the paths of the hooks, git configuration and project settings of `directory`, even if they are absent."""
    paths = [directory / ".husky", directory / PROJECT_SETTINGS_FILE]
    git_path = directory / ".git"
    if git_path.is_file() or git_path.is_symlink():
        paths.append(git_path)
    elif git_path.is_dir():
        paths += [git_path / name for name in _PROTECTED_GIT_ENTRIES]
        for config_path in filter(os.path.isfile, (git_path / "config", Path.home() / ".gitconfig")):
            config_text = config_path.read_text("utf-8", "replace")
            for target in map(os.path.expanduser, _GIT_PATH_SETTING.findall(config_text)):
                # `hooksPath` is relative to the work tree, and an include's `path` to the git directory.
                paths += [directory / target, git_path / target]
        if (git_path / "hooks").is_dir():
            paths += [Path(hook) for hook in os.scandir(git_path / "hooks") if hook.is_symlink()]
    return [Path(os.path.normpath(path)) for path in paths]
