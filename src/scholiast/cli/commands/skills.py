"""The `skills` commands."""

from functools import partial
from typing import IO

import click

from scholiast.cli.commands.purge import create_purge_command
from scholiast.cli.commands.skill_sharing import SHARING_COMMANDS
from scholiast.cli.confirmation import confirm_removal_if_pinned
from scholiast.cli.context import open_expert
from scholiast.cli.editing import apply_skill_changes, edit_skill_file, get_current_revision
from scholiast.cli.groups import ListByDefaultGroup
from scholiast.cli.options import (
    CURRENT_REVISION_HELP,
    UNCHECKED_PATH,
    json_option,
    revision_option,
    revisions_option,
    skill_file_option,
    yes_option,
)
from scholiast.cli.output.changes import print_diff
from scholiast.cli.output.console import print_result, print_text
from scholiast.cli.output.history import print_history_entries
from scholiast.cli.output.skills import print_skill_file, print_skill_statistics, print_skills

_MAX_HISTORY_ENTRIES = 10_000


@click.group("skills", cls=ListByDefaultGroup, commands=[create_purge_command("skill"), *SHARING_COMMANDS])
def manage_skills() -> None:
    """List, add, install, edit, restore and publish skills."""


@manage_skills.command("list")
@json_option
def list_skills(as_json: bool) -> None:
    """List the skills."""
    with open_expert() as expert:
        print_result(expert.skills.list(), as_json, print_skills)


@manage_skills.command("add")
@click.argument("path", type=UNCHECKED_PATH)
@revisions_option
@yes_option
@json_option
def add_skills(path: str, revisions: tuple[str, ...], yes: bool, as_json: bool) -> None:
    """Add the skill in a directory, or every skill below it."""
    # A user who confirms a diff has seen the current revision, and need not name it.
    will_confirm_diff = not (yes or as_json or revisions)
    with open_expert() as expert:
        change_set = expert.skills.prepare_add(path, None if will_confirm_diff else revisions)
        apply_skill_changes(expert, change_set, "add", yes, as_json)


@manage_skills.command("show")
@click.argument("name")
@click.argument("revision", required=False)
@skill_file_option
@json_option
def show_skill(name: str, revision: str | None, path: str, as_json: bool) -> None:
    """Show a skill, or an earlier revision of it."""
    with open_expert() as expert:
        print_result(expert.skills.show(name, revision), as_json, partial(print_skill_file, path=path))


@manage_skills.command("edit")
@click.argument("name")
@skill_file_option
@click.option("--from", "input_file", type=click.File("rb"), help="Read the new text from this file.")
@revision_option
@yes_option
def edit_skill(name: str, path: str, input_file: IO[bytes] | None, revision: str, yes: bool) -> None:
    """Edit a skill in your editor."""
    with open_expert() as expert:
        text = input_file.read().decode(errors="surrogateescape") if input_file else None
        edit_skill_file(expert, name, path, text, yes, revision)


@manage_skills.command("diff")
@click.argument("name")
@click.argument("old_revision", required=False, metavar="[OLD]")
@click.argument("new_revision", required=False, metavar="[NEW]")
@json_option
def show_skill_diff(name: str, old_revision: str | None, new_revision: str | None, as_json: bool) -> None:
    """Show the diff of an edit on disk, the last change, or two revisions."""
    with open_expert() as expert:
        diff = expert.skills.diff(name, old_revision, new_revision)
        print_result({"diff": diff}, as_json, lambda _: print_diff(diff))


@manage_skills.command("history")
@click.argument("name")
@json_option
def list_skill_revisions(name: str, as_json: bool) -> None:
    """List a skill's revisions."""
    with open_expert() as expert:
        entries = expert.journey.list("skill", expert.skills.show(name).name, limit=_MAX_HISTORY_ENTRIES)
        approved_entries = [entry for entry in entries if entry.approver]
        print_result(approved_entries, as_json, print_history_entries)


@manage_skills.command("disable")
@click.argument("name")
@revision_option
@yes_option
def disable_skill(name: str, revision: str, yes: bool) -> None:
    """Disable a skill. `restore` enables it again."""
    with open_expert() as expert:
        skill = expert.skills.show(name)
        confirm_removal_if_pinned(expert, "skill", skill.name, yes)
        was_enabled = expert.skills.disable(name, revision or get_current_revision(skill))
    print_text(f"Disabled {name}." if was_enabled else f"{name} is already disabled. Nothing was changed.")


@manage_skills.command("adopt")
@click.argument("name")
@yes_option
def import_skill_edits(name: str, yes: bool) -> None:
    """Import your edits to a skill's files on disk."""
    with open_expert() as expert:
        apply_skill_changes(expert, expert.skills.prepare_working_copy_import(name), "adopt", yes)


@manage_skills.command("restore")
@click.argument("name")
@click.argument("revision", required=False)
@click.option("--revision", "base_revision", default="", metavar="HASH", help=CURRENT_REVISION_HELP)
def restore_skill(name: str, revision: str | None, base_revision: str) -> None:
    """Restore a revision, by default the last approved one."""
    with open_expert() as expert:
        expert.skills.restore(name, revision, base_revision)
        print_text(f"{name} is at revision {expert.skills.show(name).revision}.")


@manage_skills.command("stats")
@click.argument("name", required=False)
@json_option
def show_skill_statistics(name: str | None, as_json: bool) -> None:
    """Show usage, pass rate and cost, by revision."""
    with open_expert() as expert:
        print_result(expert.skills.stats(name), as_json, print_skill_statistics)
