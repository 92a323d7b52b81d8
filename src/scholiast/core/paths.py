"""The home directory, which holds the settings and one subdirectory for each expert, and private file operations."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scholiast.core.errors import MisuseError, ScholiastError
from scholiast.core.settings.files import load_settings
from scholiast.core.settings.schema import Settings

_EXPERT_NAME_PATTERN = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


@dataclass(frozen=True)
class Home:
    """Where experts are stored. An empty `database_url` means one SQLite file for each expert."""

    path: Path
    database_url: str = field(default_factory=lambda: os.environ.get("SCHOLIAST_DATABASE_URL", "").strip(), repr=False)

    @classmethod
    def locate(cls, path: str | os.PathLike[str] | None = None) -> Home:
        """Return the home at `path`, which defaults to `SCHOLIAST_HOME` and then to `~/.scholiast`."""
        return cls(Path(path or os.environ.get("SCHOLIAST_HOME") or "~/.scholiast").expanduser().resolve())

    def get_expert_directory(self, expert: str) -> Path:
        return self.path / "experts" / resolve_expert_name(expert)

    def load_expert_settings(self, expert: str, flags: Mapping[str, Any] | None = None) -> Settings:
        """Load the home's settings, overridden by those of `expert`, then the environment, then `flags`."""
        paths = [self.path / "config.toml", self.get_expert_directory(expert) / "config.toml"]
        return load_settings(paths, flags or {})


def resolve_expert_name(name: str | None) -> str:
    """Validate `name`, which defaults to `SCHOLIAST_EXPERT` and then to "default".

    The result is in lower case, so that it identifies the same expert on every file system.
    """
    name = (name or os.environ.get("SCHOLIAST_EXPERT") or "default").lower()
    if not _EXPERT_NAME_PATTERN.fullmatch(name):
        raise MisuseError(f"{name!r} cannot name an expert. Use up to 64 letters, digits, '-' and '_'.")
    return name


def create_private_directory(path: Path) -> Path:
    """Create the directory `path` and its missing parents with mode 0700. Return `path`."""
    if not path.parent.exists():
        create_private_directory(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)
    if not os.access(path, os.W_OK):  # SQLite would only report that it cannot open its file
        raise ScholiastError(f"{path} is read-only. Make it writable, or set SCHOLIAST_HOME to a writable copy.")
    return path


def open_private_file(path: str, flags: int) -> int:
    """An `opener` for `open` that creates the file `path` with mode 0600."""
    return os.open(path, flags, 0o600)


def write_private_file(path: Path, content: bytes) -> None:
    """Replace the file `path` with `content` atomically, so that a crash leaves the old content or the new."""
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with open(temporary_path, "wb", opener=open_private_file) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except BaseException:
        with suppress(OSError):
            temporary_path.unlink()
        raise
