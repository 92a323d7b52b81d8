"""Editing memories and skills, from given text or in the user's editor."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from scholiast.cli.confirmation import require_confirmation
from scholiast.cli.output.console import print_failures, print_summary, print_verbatim
from scholiast.cli.output.skills import print_skill_previews
from scholiast.core.errors import MisuseError, ScholiastError
from scholiast.core.formatting import format_count

if TYPE_CHECKING:
    from scholiast.expert import Expert
    from scholiast.learning.memories import Memory
    from scholiast.learning.skills import Skill, SkillChangeSet


def edit_in_editor(text: str) -> str:
    """Open `text` in the user's editor. Return the saved text, or `text` if nothing was saved."""
    if not sys.stdin.isatty():
        raise MisuseError("Standard input is not a terminal, so no editor can open. Give the new text, or a file.")
    return click.edit(text, extension=".md") or text


@contextmanager
def print_edit_on_error(text: str) -> Iterator[None]:
    """Print `text` if saving it fails, since the editor's temporary file is already deleted."""
    try:
        yield
    except ScholiastError:
        print_verbatim(f"Your edit was not applied:\n{text}", "yellow")
        raise


def edit_memory_text(expert: Expert, memory_id: str, text: str, revision: str) -> Memory:
    """Replace the text of the memory `memory_id`, provided that `revision`, if given, is current.

    If `text` is empty, open the editor, and by default require the revision that it shows.
    """
    if text:
        return expert.memory.edit(memory_id, text, revision)
    memory = expert.memory.show(memory_id)
    edited_text = edit_in_editor(memory.text)
    with print_edit_on_error(edited_text):
        return expert.memory.edit(memory.id, edited_text, revision or memory.revision)


def edit_skill_file(
    expert: Expert,
    name: str,
    path: str = "SKILL.md",
    text: str | None = None,
    assume_yes: bool = False,
    revision: str = "",
) -> None:
    """Replace the file `path` of the skill `name`, provided that `revision`, if given, is current.

    If `text` is None, open the editor, require the revision that it shows, and ask for confirmation unless
    `assume_yes` is true.
    """
    skill = expert.skills.show(name)
    if revision or text is not None:
        expert.skills.check_revision(skill.name, [revision])
    base_revision = get_current_revision(skill)
    if text is not None:
        change_set = expert.skills.prepare_edit(skill.name, skill.files | {path: text}, base_revision)
        apply_skill_changes(expert, change_set, "edit", assume_yes=True)
        return
    edited_text = edit_in_editor(skill.files.get(path, ""))
    with print_edit_on_error(edited_text):
        change_set = expert.skills.prepare_edit(skill.name, skill.files | {path: edited_text}, base_revision)
        apply_skill_changes(expert, change_set, "edit", assume_yes)


def get_current_revision(skill: Skill) -> str:
    """Return the active revision of `skill`, or `NO_REVISION` if it is disabled."""
    from scholiast.learning.staleness import NO_REVISION

    return skill.revision if skill.enabled else NO_REVISION


def apply_skill_changes(
    expert: Expert, change_set: SkillChangeSet, action: str, assume_yes: bool, as_json: bool = False
) -> None:
    """Preview `change_set`, ask for confirmation, and apply it. `action` is recorded in the audit log.

    Exits with status 1 if a skill could not be read.
    """
    print_failures(change_set.failed)
    if not as_json:
        print_skill_previews(change_set.previews)
    if change_set.changes:
        require_confirmation(f"Activate {format_count(len(change_set.changes), 'skill')}?", assume_yes)
    entries = expert.skills.apply_changes(change_set, action)
    result = {"skills": change_set.previews, "failed": change_set.failed}
    print_summary(result, as_json, f"{format_count(len(entries), 'skill')} activated.")
    if change_set.failed:
        raise SystemExit(1)
