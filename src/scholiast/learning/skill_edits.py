"""Applying a model's edit to a skill, to get the exact files that would result."""

import re
from dataclasses import dataclass

from scholiast.core.errors import ScholiastError
from scholiast.instructions.revisions import Content
from scholiast.instructions.skills import SKILL_FILE, parse_skill_header
from scholiast.learning.screening import elisions


@dataclass(frozen=True)
class SkillEdit:
    action: str
    name: str
    path: str = SKILL_FILE
    text: str = ""
    old_text: str = ""  # the text that a patch replaces
    replace_all: bool = False

    def apply_to(self, skill: Content | None) -> Content | None:
        """Return `skill` after the edit, or None for a deletion. `skill` is None if it does not exist yet.

        Raises an error that is addressed to the model, unless the result is a complete and valid skill.
        """
        if self.action == "create" and skill:
            raise ScholiastError(f"The skill {self.name} exists. Patch it.")
        if self.action != "create" and not skill:
            raise ScholiastError(f"The skill {self.name} does not exist.")
        if self.action == "delete":
            return None
        old_files = skill.files if skill else {}
        files = self._edit_files(old_files)
        if placeholders := elisions(old_files.get(self.path, ""), files.get(self.path, "")):
            raise ScholiastError(f'"{placeholders[0]}" would stand in place of real text. Give it whole, or use patch.')
        declared_name = parse_skill_header(files, self.name).name
        if declared_name != self.name:
            raise ScholiastError(f"The front matter names {declared_name}, not {self.name}.")
        if files == old_files:
            raise ScholiastError("That changes nothing.")
        return Content(files, skill.meta if skill else {})

    def _edit_files(self, old_files: dict[str, str]) -> dict[str, str]:
        if self.action in ("patch", "remove_file") and self.path not in old_files:
            raise ScholiastError(f"The skill {self.name} has no file {self.path}.")
        files = dict(old_files)
        match self.action:
            case "create" | "edit" | "write_file":
                files[self.path] = self.text
            case "append":
                files[self.path] = f"{files.get(self.path, '').rstrip()}\n\n{self.text.strip()}\n"
            case "patch":
                files[self.path] = self._apply_patch(files[self.path])
            case "remove_file":
                del files[self.path]
            case _:
                raise ScholiastError("The action is one of create, patch, edit, write_file, remove_file and delete.")
        return files

    def _apply_patch(self, text: str) -> str:
        """`old_text` may differ from `text` in spacing. The proposal's diff shows what actually changes."""
        if self.old_text.strip() and self.old_text in text:
            pattern = re.escape(self.old_text)
            replacement = self.text
        else:
            pattern = r"\s+".join(map(re.escape, self.old_text.split()))
            replacement = self.text.strip()
        match_count = len(re.findall(pattern, text)) if pattern else 0
        if match_count == 0 or (match_count > 1 and not self.replace_all):
            raise ScholiastError(f"The text to replace occurs {match_count} times in {self.path}, and must occur once.")
        return re.sub(pattern, lambda _: replacement, text)
