"""The content of a memory: one note about the work or the user."""

import re
import secrets
from dataclasses import dataclass
from datetime import date
from typing import Literal, Self

from scholiast.core.errors import MisuseError
from scholiast.instructions.revisions import Content
from scholiast.store.locations import is_within_scope

MemorySubject = Literal["work", "user"]

MEMORY_FILES: dict[MemorySubject, str] = {"work": "MEMORY.md", "user": "USER.md"}
MAX_MEMORY_CHARACTERS = 2000

_FIRST_PERSON_PATTERN = re.compile(r"\b(I|[Mm]y|me)\b")


def infer_memory_subject(text: str) -> MemorySubject:
    """Return the subject of the memory `text`, which the owner gave without one."""
    return "user" if _FIRST_PERSON_PATTERN.search(text) else "work"


def generate_memory_id() -> str:
    """Return a random id, which is also the memory's instruction name."""
    return secrets.token_hex(4)


@dataclass(frozen=True)
class MemoryNote:
    text: str
    about: MemorySubject
    date: str  # the ISO date on which it was stated
    project: str | None = None  # the directory to which it is restricted
    expires: str | None = None  # the ISO date of the last day on which it applies

    @classmethod
    def from_content(cls, content: Content) -> Self:
        """Parse the stored `content` of a memory."""
        metadata = content.meta
        return cls(content.text, metadata["about"], metadata["date"], metadata.get("project"), metadata.get("expires"))

    def to_content(self) -> Content:
        """Return the content to store. Its file name and metadata keys are input to the revision hash."""
        text = self.text.strip()
        if not 0 < len(text) <= MAX_MEMORY_CHARACTERS:
            raise MisuseError(
                f"A memory must have 1 to {MAX_MEMORY_CHARACTERS:,} characters, and this one has {len(text):,}. "
                "Add a longer text as a skill."
            )
        metadata = {"about": self.about, "date": self.date, "project": self.project, "expires": self.expires}
        return Content({"memory": text}, metadata)

    def is_applicable(self, workspace: str) -> bool:
        """Return whether the memory applies today in the directory `workspace`."""
        if self.expires is not None and self.expires < date.today().isoformat():
            return False
        return self.project is None or is_within_scope(workspace, self.project)

    def is_applicable_with(self, other: MemoryNote) -> bool:
        """Return whether the memory applies today in the project of `other`, or anywhere if `other` has none."""
        return self.is_applicable(other.project or self.project or "")
