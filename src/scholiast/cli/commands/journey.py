"""The `journey` and `undo` commands, for the history of changes to the instructions."""

from typing import TYPE_CHECKING, Any

import click

from scholiast.cli.confirmation import confirm_removal_if_pinned
from scholiast.cli.context import open_expert
from scholiast.cli.editing import edit_memory_text, edit_skill_file
from scholiast.cli.groups import ListByDefaultGroup
from scholiast.cli.options import create_limit_option, json_option, revision_option, skill_file_option, yes_option
from scholiast.cli.output.console import print_message, print_result, print_text
from scholiast.cli.output.history import (
    print_blame_lines,
    print_history_entries,
    print_history_entry_detail,
    print_prune_suggestions,
)
from scholiast.cli.output.memories import print_saved_memory
from scholiast.core.errors import MisuseError

if TYPE_CHECKING:
    from scholiast.learning.history_entries import HistoryEntry

_KIND_FILTERS = ("memory", "skill", "persona", "job", "project", "contract", "document", "dispute", "lead", "rejected")


@click.group("journey", cls=ListByDefaultGroup)
def manage_history() -> None:
    """Show what was learned, when, from where, and who approved it."""


@manage_history.command("list")
@click.option("--kind", type=click.Choice(_KIND_FILTERS), help="Only this kind. `lead` selects unverified proposals.")
@click.option("--name", help="Only entries for this skill name or memory id.")
@click.option("--since", metavar="DATE", help="Only entries from this day on.")
@click.option("--conversation", metavar="ID", help="Only entries from this conversation.")
@click.option("--search", metavar="TEXT", default="", help="Only entries that contain all these words, in any order.")
@click.option("--active", is_flag=True, help="Only entries that still apply.")
@create_limit_option(50, "entries")
@json_option
def list_history(limit: int, as_json: bool, **filters: Any) -> None:
    """List changes, rejections, resolutions and unverified proposals, newest first."""
    with open_expert() as expert:
        entries = expert.journey.list(limit=limit, **filters)
        if entries or as_json or not any(filters.values()):
            print_result(entries, as_json, print_history_entries)
        else:
            print_message("Nothing found.")


@manage_history.command("show")
@click.argument("entry_id", metavar="ID")
@json_option
def show_entry(entry_id: str, as_json: bool) -> None:
    """Show an entry with its diff."""
    with open_expert() as expert:
        print_result(expert.journey.show(entry_id), as_json, print_history_entry_detail)


@manage_history.command("edit")
@click.argument("entry_id", metavar="ID")
@click.argument("words", nargs=-1, metavar="[TEXT]")
@revision_option
def edit_instruction(entry_id: str, words: tuple[str, ...], revision: str) -> None:
    """Edit the memory or skill that an entry changed."""
    text = " ".join(words)
    with open_expert() as expert:
        entry = expert.journey.show(entry_id)
        if _is_unverified_proposal(entry):
            raise MisuseError(
                f"{entry.id} is an unverified proposal. "
                f"Rewrite it as your own note: scholiast teach --from {entry.id} --note TEXT"
            )
        if entry.status == "rejected":
            raise MisuseError(f"{entry.id} is a rejected proposal. Write your own note: scholiast teach --note TEXT")
        if text and not revision:  # No editor shows the current text, so the entry's revision is what the user saw.
            revision = entry.revision or ""
        if entry.kind == "memory":
            print_saved_memory(edit_memory_text(expert, entry.name, text, revision))
        elif entry.kind == "skill":
            edit_skill_file(expert, entry.name, text=text or None, revision=revision)
        else:
            raise MisuseError(f"{entry.id} changed a {entry.kind}. Give an entry for a memory or a skill.")


@manage_history.command("remove")
@click.argument("entry_id", metavar="ID")
@revision_option
@yes_option
def remove_instruction(entry_id: str, revision: str, yes: bool) -> None:
    """Remove the instruction that an entry changed. An unverified proposal is dismissed."""
    with open_expert() as expert:
        entry = expert.journey.show(entry_id)
        if entry.kind != "dispute" and entry.status not in ("unverified", "rejected"):
            confirm_removal_if_pinned(expert, entry.kind, entry.name, yes)
        expert.journey.remove(entry_id, revision)
    if _is_unverified_proposal(entry):
        print_text("Dismissed the unverified proposal.")
    else:
        print_text(f"Removed the {entry.kind} {entry.name}.")


@manage_history.command("blame")
@click.argument("name")
@skill_file_option
@json_option
def blame_skill(name: str, path: str, as_json: bool) -> None:
    """Show which entry added each line of a skill."""
    with open_expert() as expert:
        print_result(expert.journey.blame(name, path), as_json, print_blame_lines)


@manage_history.command("prune")
@json_option
def suggest_removals(as_json: bool) -> None:
    """List old, unused or failing instructions. Nothing is removed."""
    with open_expert() as expert:
        print_result(expert.journey.prune(), as_json, print_prune_suggestions)


@click.command("undo")
@click.argument("entry_id", required=False, metavar="[ID]")
@revision_option
@json_option
def undo_change(entry_id: str | None, revision: str, as_json: bool) -> None:
    """Revert a change that `journey` lists, by default the latest."""
    with open_expert() as expert:
        entries = expert.journey.undo(entry_id, revision)
        print_result(entries, as_json, print_history_entries)
        if len(entries) > 1:
            print_message(
                f"These {len(entries)} were decided together. To remove just one, use `journey remove ID`.", "yellow"
            )
        print_message(f"To redo: scholiast undo {entries[0].id}")
        for job in expert.jobs.list():
            if job.revoked:
                print_message(
                    f"The job {job.name} is pinned to {job.revoked[0]}, and will fail until it is upgraded.", "yellow"
                )


def _is_unverified_proposal(entry: HistoryEntry) -> bool:
    return entry.action == "lead"
