"""The contents of another agent's directory, in any layout. All paths are relative to that directory."""

import posixpath
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from scholiast.core.errors import ItemFailure
from scholiast.instructions.memories import MemorySubject
from scholiast.instructions.revisions import Content, InstructionKind
from scholiast.instructions.skills import SKILL_FILE
from scholiast.learning.screening import count_words


@dataclass(frozen=True)
class SkippedItem:
    """Something that is intentionally not imported."""

    source: str
    reason: str


@dataclass(frozen=True)
class ExternalMemory:
    file: str
    lines: range
    about: MemorySubject
    text: str
    date: str

    @property
    def location(self) -> str:
        return f"{self.file}:{self.lines[0]}"

    def to_content(self) -> Content:
        """Return the revision content. Its length is not validated, so that an oversized memory can be screened."""
        return Content({"memory": self.text}, {"about": self.about, "date": self.date})


@dataclass(frozen=True)
class ExternalSkill:
    directory: str
    name: str
    description: str
    files: dict[str, str]
    load_error: str  # empty if the skill is valid

    @cached_property
    def word_count(self) -> int:
        return count_words(self.files.get(SKILL_FILE, ""))

    def get_file_path(self, file: str) -> str:
        """Return the path of the skill's `file`, relative to the agent's directory."""
        return posixpath.normpath(f"{self.directory}/{file}")


@dataclass(frozen=True)
class PendingWrite:
    """A change that was waiting for approval in the other agent."""

    file: str
    kind: InstructionKind
    name: str  # empty for a memory
    before: Content | None
    after: Content | None


@dataclass
class ExternalPlatform:
    """A messaging service of Hermes."""

    settings: dict[str, Any] = field(default_factory=dict)
    paired_users: list[str] = field(default_factory=list)
    channels: list[Any] = field(default_factory=list)  # its entries in channel_directory.json


@dataclass
class ExternalAgent:
    profile: str
    prompt_files: dict[str, str] = field(default_factory=dict)  # the persona, memory files and daily notes, by path
    persona_files: list[str] = field(default_factory=list)  # keys of `prompt_files`
    daily_note_files: list[str] = field(default_factory=list)  # keys of `prompt_files`
    memories: list[ExternalMemory] = field(default_factory=list)
    skills: list[ExternalSkill] = field(default_factory=list)
    pending_writes: list[PendingWrite] = field(default_factory=list)
    skipped: list[SkippedItem] = field(default_factory=list)
    failures: list[ItemFailure] = field(default_factory=list)
    unaudited: list[ItemFailure] = field(default_factory=list)  # loaded by the agent, but not readable by the audit
    # The remaining fields apply only to Hermes.
    path_prefix: str | None = None  # of the files in the profile's home
    config: dict[str, Any] = field(default_factory=dict)
    skill_usage: dict[str, Any] = field(default_factory=dict)
    jobs: list[dict[str, Any]] = field(default_factory=list)
    platforms: dict[str, ExternalPlatform] = field(default_factory=dict)

    @property
    def is_hermes(self) -> bool:
        return self.path_prefix is not None


def get_nested_value(data: Any, *keys: str) -> Any:
    """Return the value at the path `keys` in unvalidated JSON or YAML `data`, or None if it is absent."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def get_nested_text(data: Any, *keys: str) -> str:
    """Return the string at the path `keys` in `data`, or "" if it is absent or has another type."""
    return coerce_to_text(get_nested_value(data, *keys))


def coerce_to_list(value: Any) -> list[Any]:
    """Return `value` if it is a list. Otherwise wrap it in a list, which is empty if `value` is falsy."""
    if isinstance(value, list):
        return value
    return [value] if value else []


def coerce_to_text(value: Any) -> str:
    """Return `value` with lone surrogates replaced, or "" if it is not a string."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def coerce_to_scalar(value: Any) -> str:
    """Return the string or integer `value` as text. A null, which the YAML loader leaves as a string, gives ""."""
    text = str(value) if isinstance(value, int) else coerce_to_text(value)
    return "" if text in ("null", "~") else text


def get_nested_scalar(data: Any, *keys: str) -> str:
    """Return the string or integer at the path `keys` in `data`, as stripped text."""
    return coerce_to_scalar(get_nested_value(data, *keys)).strip()


def coerce_to_mapping(value: Any) -> dict[str, Any]:
    """Return a copy of `value` with text keys, or an empty mapping if `value` has another type."""
    return {coerce_to_text(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def split_values(value: Any) -> list[str]:
    """Return the items of `value`, which is a list or a comma-separated string."""
    items = (item.strip() for text in coerce_to_list(value) for item in coerce_to_scalar(text).split(","))
    return [item for item in items if item]
