"""All file access to another agent's directory. It refuses paths outside the directory, and key files."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any

import yaml

from scholiast.core.errors import ItemFailure, ScholiastError
from scholiast.documents.decoding import decode_text
from scholiast.exchange.readers.agent import ExternalAgent, ExternalSkill, SkippedItem
from scholiast.instructions.skills import (
    EXCLUDED_DIRECTORIES,
    MAX_SKILL_FILE_BYTES,
    find_skill_directories,
    parse_skill_header,
    read_skill_directory,
)
from scholiast.text.yaml_loader import load_yaml_documents

_KEY_FILE_NAMES = (".env", "auth.json", "credentials", "secrets.json", "openclaw.sqlite")
_ENV_FILE_VARIANT = re.compile(r"\.env\.(?!(?:example|sample|template)$).*")


class AgentDirectory:
    """Methods take paths relative to `root`. Those that take an `agent` record errors in it instead of raising."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.root = Path(os.path.realpath(Path(path).expanduser()))
        if not self.root.is_dir():
            raise ScholiastError(f"There is no directory {self.root}. Check the path.")
        self._visited_skills: set[str] = set()

    def resolve_path(self, file: str | Path) -> Path:
        """Return the real path of `file`. Raise if it is outside `root`, a key file or a special file."""
        real_path = Path(os.path.realpath(self.root / file))
        if not real_path.is_relative_to(self.root):
            raise ScholiastError(f"{self._get_relative_path(file)} is a link that leads out of the directory.")
        parts = real_path.relative_to(self.root).parts
        if any(part.lower() in _KEY_FILE_NAMES or _ENV_FILE_VARIANT.fullmatch(part) for part in parts):
            raise ScholiastError(
                f"{self._get_relative_path(file)} is, or leads to, a key file, and those are never opened."
            )
        if real_path.exists() and not (real_path.is_file() or real_path.is_dir()):
            raise ScholiastError(f"{self._get_relative_path(file)} is not a regular file.")
        return real_path

    def contains_any(self, *files: str) -> bool:
        """Return whether any of `files` exists. A broken link counts."""
        return any(os.path.lexists(self.root / file) for file in files)

    def read_text(self, file: str) -> str:
        """Return the text of `file`, or "" if it does not exist."""
        if not self.contains_any(file):
            return ""
        path = self.resolve_path(file)
        if path.stat().st_size > MAX_SKILL_FILE_BYTES:
            raise ScholiastError(f"It is larger than the limit of {MAX_SKILL_FILE_BYTES >> 20} MiB.")
        return decode_text(path.read_bytes())

    def read_mapping(self, file: str) -> dict[str, Any]:
        """Parse the JSON or YAML object in `file`. YAML scalars remain strings."""
        text = self.read_text(file)
        error_location = ""
        try:
            if file.endswith(".yaml"):
                [parsed] = load_yaml_documents(text) or [{}]
            else:
                parsed = json.loads(text or "{}")
        except ScholiastError as error:
            raise ScholiastError(f"It is refused: {error}.") from None
        except (ValueError, RecursionError, yaml.YAMLError) as error:
            # Only the line number is reported, because the parser's message can quote a secret.
            mark = getattr(error, "problem_mark", None)
            line_number = mark.line + 1 if mark else getattr(error, "lineno", None)
            if line_number:
                error_location = f": see line {line_number}"
            parsed = text
        if not parsed:
            return {}
        if not isinstance(parsed, dict):
            format_name = file.rpartition(".")[2].upper()
            raise ScholiastError(f"It is not a valid {format_name} object{error_location}.")
        return parsed

    def get_modified_date(self, file: str) -> str:
        """Return the modification date of `file` in ISO format."""
        return date.fromtimestamp(self.resolve_path(file).stat().st_mtime).isoformat()

    def find_paths(self, agent: ExternalAgent, subdirectory: str, pattern: str) -> list[str]:
        """Return the sorted paths in `subdirectory` that match the glob `pattern`."""
        with record_failure(agent, subdirectory):
            real_path = self.resolve_path(subdirectory)
            if real_path.is_dir():
                os.listdir(real_path)  # glob ignores a directory that cannot be listed
            matches = sorted(real_path.glob(pattern))
            return [Path(subdirectory, path.relative_to(real_path)).as_posix() for path in matches]
        return []

    def read_prompt_file(self, agent: ExternalAgent, file: str) -> str:
        """Add `file` to `agent.prompt_files` and return its text. Return "" if it is blank, absent or unreadable."""
        with record_failure(agent, file):
            text = self.read_text(file)
            if text.strip():
                agent.prompt_files[file] = text
        return agent.prompt_files.get(file, "")

    def read_skills(self, agent: ExternalAgent, subdirectory: str, excluded: Sequence[str] = ()) -> None:
        """Add the skills in `subdirectory` to `agent`, except those already read and those in an `excluded` path."""
        if not self.contains_any(subdirectory):
            return
        with record_failure(agent, subdirectory):
            for skill_directory in find_skill_directories(self.resolve_path(subdirectory), self.root):
                relative_path = self._get_relative_path(skill_directory)
                real_path = os.path.realpath(skill_directory)
                if real_path in self._visited_skills or any(map(Path(relative_path).is_relative_to, excluded)):
                    continue
                self._visited_skills.add(real_path)
                with record_failure(agent, relative_path):
                    agent.skills.append(self._read_skill(skill_directory))

    def read_hidden_files(self, agent: ExternalAgent, skill: ExternalSkill) -> dict[str, str]:
        """Return the dot-files of `skill`, which are not imported but can be run. Errors go to `agent.unaudited`."""
        skill_directory = self.root / skill.directory
        files = {}
        for directory, subdirectories, filenames in skill_directory.walk():
            if "node_modules" in subdirectories:
                packages_path = self._get_relative_path(directory / "node_modules")
                agent.unaudited.append(ItemFailure(packages_path, "Installed packages are not screened."))
            subdirectories[:] = [name for name in subdirectories if name not in (".git", *EXCLUDED_DIRECTORIES)]
            for filename in filenames:
                path = directory / filename
                path_in_skill = path.relative_to(skill_directory)
                if filename == ".DS_Store" or not any(part.startswith(".") for part in path_in_skill.parts):
                    continue
                try:
                    files[path_in_skill.as_posix()] = self.read_text(self._get_relative_path(path))
                except (ScholiastError, OSError) as error:
                    agent.unaudited.append(ItemFailure(self._get_relative_path(path), str(error)))
        return files

    def record_skipped_files(self, agent: ExternalAgent, prefix: str, reasons: dict[str, str]) -> None:
        """Add the key files and the names in `reasons` that exist under `prefix` to `agent.skipped`."""
        key_file_reasons = dict.fromkeys((*_KEY_FILE_NAMES, "state/openclaw.sqlite"), "Key files are never opened.")
        for name, reason in (key_file_reasons | reasons).items():
            if self.contains_any(prefix + name):
                agent.skipped.append(SkippedItem(prefix + name, reason))

    def _read_skill(self, skill_directory: Path) -> ExternalSkill:
        self.resolve_path(skill_directory)  # these calls raise for a path that must not be read
        for path in _iterate_visible_paths(skill_directory):
            if path.is_symlink() or path.name.lower() in _KEY_FILE_NAMES:
                self.resolve_path(path)
        files = read_skill_directory(skill_directory)
        relative_path = self._get_relative_path(skill_directory)
        try:
            header = parse_skill_header(files, skill_directory.name)
        except ScholiastError as error:
            return ExternalSkill(relative_path, skill_directory.name, "", files, load_error=str(error))
        return ExternalSkill(relative_path, header.name, header.description, files, load_error="")

    def _get_relative_path(self, file: str | Path) -> str:
        return (self.root / file).relative_to(self.root).as_posix()


@contextmanager
def record_failure(agent: ExternalAgent, source: str) -> Iterator[None]:
    """Add an error in the block to `agent.failures` under `source`, so that the other files are still processed."""
    try:
        yield
    except (ScholiastError, OSError) as error:
        agent.failures.append(ItemFailure(source, str(error)))


def _iterate_visible_paths(root: Path) -> Iterator[Path]:
    for directory, subdirectories, filenames in os.walk(root):
        subdirectories[:] = [
            name for name in subdirectories if not name.startswith(".") and name not in EXCLUDED_DIRECTORIES
        ]
        yield from (Path(directory, name) for name in (*subdirectories, *filenames) if not name.startswith("."))
