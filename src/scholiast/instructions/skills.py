"""The Agent Skills format, parsed as leniently as published skills require."""

import json
import os
import re
import sys
from collections import deque
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from scholiast.core.errors import ScholiastError
from scholiast.core.formatting import collapse_whitespace
from scholiast.instructions.revisions import Content, decode_lossless

SKILL_FILE = "SKILL.md"
MAX_SKILL_FILE_BYTES = 10 << 20
EXCLUDED_DIRECTORIES = ("node_modules", "__pycache__")  # never part of a skill

_MAX_SKILL_BYTES = 50 << 20
_MAX_SKILL_FILES = 1000
_MAX_NAME_LENGTH = 64
_MAX_DERIVED_NAME_WORDS = 6
_VALID_NAME = re.compile(r"[^\W_][\w.-]{0,63}")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_UNQUOTED_FIELD = re.compile(r"^([\w-]+):[ \t]+([^\s\"'|>].*(?:\n[ \t]+\S.*)*)", re.MULTILINE)
_SAFE_YAML_VALUE = re.compile(r"\[[^\[\]]*\]|\{.*\}|[^\[{*&@`%!:]*")  # a flow collection, or text with no indicator
# Version control, installed packages, and the directories where Hermes keeps skills that it does not load.
_UNSEARCHED_DIRECTORIES = (*EXCLUDED_DIRECTORIES, ".git", ".hg", ".venv", ".archive", ".hub", ".curator_backups")
_PLATFORM_NAMES = {"darwin": "macos", "win32": "windows"}


@dataclass(frozen=True)
class SkillHeader:
    name: str
    description: str
    body: str
    fields: dict[str, Any]  # all of the front matter

    @property
    def is_model_invocable(self) -> bool:
        """Whether the model may select the skill by itself on this platform."""
        platforms = str(self.fields.get("platforms") or "").lower()
        if platforms and _PLATFORM_NAMES.get(sys.platform, sys.platform) not in platforms:
            return False
        return str(self.fields.get("disable-model-invocation")).lower() != "true"


def parse_front_matter(text: str) -> tuple[dict[str, Any], str]:
    """Split `text` into its front matter fields, whose scalars are all strings, and its body."""
    text = _UNDECODED_BYTE.sub("\ufffd", text)
    text = re.sub("\r\n?", "\n", text).replace("\xa0", " ").lstrip("\ufeff\n")
    if not re.match(r"---[ \t]*\n", text):
        return {}, text
    block = _FRONT_MATTER.match(text)
    if not block:
        raise ScholiastError("its front matter is not closed by a line of ---")
    return _parse_yaml_fields(block.group(1)), text[block.end() :]


def parse_skill_header(files: dict[str, str], fallback_name: str) -> SkillHeader:
    """Validate the skill in `files` and return its header, or raise an error that names the skill and the cause.

    `fallback_name` is used in that error, and as the name if the front matter has none.
    """
    try:
        header = _parse_skill_file(files.get(SKILL_FILE), fallback_name)
        _validate_paths(files)
    except ScholiastError as error:
        raise ScholiastError(f"The skill {fallback_name} is refused: {error}.") from None
    return header


def normalize_skill_name(name: str) -> str:
    """Return `name` in lower case with hyphens for spaces, or raise if it is not a valid skill name."""
    normalized_name = "-".join(name.lower().split())
    if not _VALID_NAME.fullmatch(normalized_name):
        raise ScholiastError(
            f"{name!r} is not a valid skill name, which has up to {_MAX_NAME_LENGTH} letters, digits, '.', '-' and '_'"
        )
    return normalized_name


def derive_skill_name(title: str) -> str:
    """Return a skill name made of the first words of `title`."""
    words = re.findall(r"[^\W_]+", re.sub("['’]", "", title))
    return normalize_skill_name("-".join(words[:_MAX_DERIVED_NAME_WORDS])[:_MAX_NAME_LENGTH])


def create_skill_content(name: str, description: str, body: str) -> Content:
    """Return a single-file skill with `name` and `description` in its front matter, followed by `body`."""
    quoted_description = json.dumps(collapse_whitespace(description), ensure_ascii=False)
    return Content({SKILL_FILE: f"---\nname: {name}\ndescription: {quoted_description}\n---\n\n{body.strip()}\n"})


def find_skill_directories(root: Path, boundary: Path | None = None) -> list[Path]:
    """Find the skill directories at any depth under `root`, also in dot-directories and behind symlinks.

    A skill's own subdirectories hold no further skills. A directory that cannot be listed, or a symlink that leaves
    `boundary`, is returned as if it were a skill, so that the caller reports it when reading it fails.
    """
    skill_directories: list[Path] = []
    visited: set[str] = set()
    pending = deque([root])  # symlinks are deferred, so that a skill under `root` is found by its real path

    def add_unreadable_directory(error: OSError) -> None:
        skill_directories.append(Path(error.filename))

    while pending:
        top = pending.popleft()
        if boundary and not Path(os.path.realpath(top)).is_relative_to(boundary):
            skill_directories.append(top)
            continue
        for directory, subdirectories, filenames in os.walk(top, onerror=add_unreadable_directory):
            real_path = os.path.realpath(directory)
            if real_path in visited:
                subdirectories.clear()
            elif SKILL_FILE.lower() in map(str.lower, filenames):
                skill_directories.append(Path(directory))
                subdirectories.clear()
            else:
                subdirectories[:] = sorted(name for name in subdirectories if name not in _UNSEARCHED_DIRECTORIES)
                pending.extend(filter(Path.is_symlink, (Path(directory, name) for name in subdirectories)))
            visited.add(real_path)
    return skill_directories


def read_skill_directory(root: Path) -> dict[str, str]:
    """Return the text of each non-hidden file under `root` by its relative path. A single file is read as SKILL.md.

    Raises if a symlink leads out of `root`, or if the skill exceeds a size limit.
    """
    if root.is_file() and root.stat().st_size <= MAX_SKILL_FILE_BYTES:
        return {SKILL_FILE: decode_lossless(root.read_bytes())}
    files: dict[str, str] = {}
    total_bytes = 0
    for directory, subdirectories, filenames in os.walk(root, onerror=_raise_unless_missing):
        subdirectories[:] = sorted(
            name for name in subdirectories if not name.startswith(".") and name not in EXCLUDED_DIRECTORIES
        )
        visible_filenames = sorted(name for name in filenames if not name.startswith("."))
        for name in [*subdirectories, *visible_filenames]:
            path = Path(directory, name)
            relative_path = path.relative_to(root).as_posix()
            if not Path(os.path.realpath(path)).is_relative_to(root.resolve()):
                raise ScholiastError(
                    f"The skill {root.name} is refused: {relative_path} is a link that leads out of it."
                )
            if not path.is_file():
                continue
            file_bytes = path.stat().st_size
            total_bytes += file_bytes
            if file_bytes > MAX_SKILL_FILE_BYTES or total_bytes > _MAX_SKILL_BYTES or len(files) >= _MAX_SKILL_FILES:
                raise ScholiastError(
                    f"The skill {root.name} is refused at {relative_path}: the limits are {MAX_SKILL_FILE_BYTES >> 20} "
                    f"MiB a file, {_MAX_SKILL_BYTES >> 20} MiB in all and {_MAX_SKILL_FILES:,} files."
                )
            if relative_path.lower() == SKILL_FILE.lower():
                relative_path = SKILL_FILE
            files[relative_path] = decode_lossless(path.read_bytes())
    return files


def _parse_yaml_fields(source: str) -> dict[str, Any]:
    import yaml

    from scholiast.text.yaml_loader import load_yaml_documents

    try:
        documents = load_yaml_documents(_UNQUOTED_FIELD.sub(_quote_prose_field, source))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        location = f", at line {mark.line + 2}" if mark else ""
        raise ScholiastError(f"its front matter is not YAML{location}") from None
    fields = documents[0] if documents and documents[0] else {}
    if len(documents) > 1 or not isinstance(fields, dict):
        raise ScholiastError("its front matter is not a list of `key: value` lines")
    return {str(key).lower(): value for key, value in fields.items()}


def _quote_prose_field(field: re.Match[str]) -> str:
    """Quote a value that YAML would reject, such as `Use when: disk is low`, or truncate, such as `Fix issue #12`."""
    key = field.group(1)
    value = " ".join(field.group(2).split())
    if key != "description" and _SAFE_YAML_VALUE.fullmatch(value):
        return field.group()
    padding = "\n" * field.group().count("\n")  # keeps the line numbers in error messages correct
    return f"{key}: {json.dumps(value, ensure_ascii=False)}{padding}"


def _parse_skill_file(text: str | None, fallback_name: str) -> SkillHeader:
    if text is None:
        raise ScholiastError(f"its {SKILL_FILE} is missing")
    if not text.strip():
        raise ScholiastError(f"its {SKILL_FILE} is empty")
    if "\0" in text or _UNDECODED_BYTE.search(text):
        raise ScholiastError(f"its {SKILL_FILE} is not UTF-8; save it as UTF-8")
    fields, body = parse_front_matter(text)
    description = fields.get("description")
    if not isinstance(description, str) or not description.strip():
        raise ScholiastError("it has no description in its front matter")
    name = normalize_skill_name(str(fields.get("name") or fallback_name))
    if not body.strip():
        raise ScholiastError("it has no instructions after its front matter")
    return SkillHeader(name, collapse_whitespace(description), body, fields)


def _validate_paths(files: dict[str, str]) -> None:
    for path in files:
        parts = PurePosixPath(path).parts
        has_unsafe_part = any(part.startswith((".", "/")) or re.search(r"[\\\0:]", part) for part in parts)
        if has_unsafe_part or "/".join(parts) != path:
            raise ScholiastError(f"{path!r} is not a plain path inside it")
        if not parts or any(str(parent) in files for parent in PurePosixPath(path).parents):
            raise ScholiastError(f"{path!r} is not a path that a file can have")


def _raise_unless_missing(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error
