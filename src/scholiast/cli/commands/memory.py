"""The `memory` commands."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import click

from scholiast.cli.commands.purge import create_purge_command
from scholiast.cli.confirmation import confirm_removal_if_pinned, require_confirmation
from scholiast.cli.context import open_expert
from scholiast.cli.editing import edit_memory_text
from scholiast.cli.groups import ListByDefaultGroup
from scholiast.cli.options import json_option, revision_option, revisions_option, yes_option
from scholiast.cli.output.changes import format_headline
from scholiast.cli.output.console import print_result
from scholiast.cli.output.memories import print_memories, print_memory_detail, print_saved_memory
from scholiast.core.formatting import format_count

if TYPE_CHECKING:
    from scholiast.expert import Expert
    from scholiast.learning.memories import Memory


@click.group("memory", cls=ListByDefaultGroup, commands=[create_purge_command("memory")])
def manage_memories() -> None:
    """List, add, edit and remove memories."""


@manage_memories.command("list")
@json_option
def list_memories(as_json: bool) -> None:
    """List the memories."""
    with open_expert() as expert:
        print_result(expert.memory.list(), as_json, print_memories)


@manage_memories.command("search")
@click.argument("words", nargs=-1, required=True, metavar="QUERY")
@json_option
def search_memories(words: tuple[str, ...], as_json: bool) -> None:
    """Search memories by keywords and meaning."""
    with open_expert() as expert:
        memories = expert.memory.search(" ".join(words))
        print_result(memories, as_json, partial(print_memories, empty_message="Nothing found."))


@manage_memories.command("show")
@click.argument("memory_id", metavar="ID")
@json_option
def show_memory(memory_id: str, as_json: bool) -> None:
    """Show a memory, its evidence and its earlier revisions."""
    with open_expert() as expert:
        print_result(expert.memory.show(memory_id), as_json, print_memory_detail)


@manage_memories.command("add")
@click.argument("words", nargs=-1, required=True, metavar="TEXT")
@click.option("--user", "is_about_user", is_flag=True, help="The memory is about you, not the work.")
@click.option(
    "--project",
    "project_directory",
    type=click.Path(exists=True, file_okay=False),
    help="The memory applies only in this directory.",
)
@click.option("--expires", "expiry_date", metavar="DATE", help="The last day on which the memory applies.")
@json_option
def add_memory(
    words: tuple[str, ...], is_about_user: bool, project_directory: str | None, expiry_date: str | None, as_json: bool
) -> None:
    """Add a memory."""
    with open_expert() as expert:
        memory = expert.memory.add(" ".join(words), "user" if is_about_user else "work", project_directory, expiry_date)
        print_result(memory, as_json, print_saved_memory)


@manage_memories.command("edit")
@click.argument("memory_id", metavar="ID")
@click.argument("words", nargs=-1, metavar="[TEXT]")
@revision_option
@json_option
def edit_memory(memory_id: str, words: tuple[str, ...], revision: str, as_json: bool) -> None:
    """Change a memory's text, in your editor if no TEXT is given."""
    with open_expert() as expert:
        memory = edit_memory_text(expert, memory_id, " ".join(words), revision)
        print_result(memory, as_json, print_saved_memory)


@manage_memories.command("remove")
@click.argument("memory_ids", nargs=-1, required=True, metavar="ID...")
@revisions_option
@yes_option
def remove_memories(memory_ids: tuple[str, ...], revisions: tuple[str, ...], yes: bool) -> None:
    """Remove memories. `undo` restores them."""
    with open_expert() as expert:
        memories = [expert.memory.show(memory_id) for memory_id in memory_ids]
        shown_revisions = _confirm_removal(expert, memories, yes)
        expert.memory.remove(*memory_ids, revisions=revisions or shown_revisions)
    click.echo(f"Removed {', '.join(memory_ids)}.")


@manage_memories.command("keep")
@click.argument("memory_id", metavar="ID")
@revisions_option
@yes_option
def resolve_contradiction(memory_id: str, revisions: tuple[str, ...], yes: bool) -> None:
    """Keep this memory, and remove those that contradict it."""
    with open_expert() as expert:
        kept_memory = expert.memory.show(memory_id)
        contradicting_memories = [expert.memory.show(other_id) for other_id in kept_memory.unresolved]
        shown_revisions = _confirm_removal(expert, contradicting_memories, yes)
        if shown_revisions:
            shown_revisions.append(kept_memory.revision)
        removed_ids = expert.memory.keep(memory_id, revisions or shown_revisions, kept_memory.unresolved)
    click.echo(f"Kept {memory_id}, and removed {', '.join(removed_ids)}.")


@manage_memories.command("keep-both")
@click.argument("memory_id", metavar="ID")
@click.argument("other_id", metavar="OTHER_ID")
@click.argument("words", nargs=-1, required=True, metavar="TEXT")
@revisions_option
def keep_both_memories(memory_id: str, other_id: str, words: tuple[str, ...], revisions: tuple[str, ...]) -> None:
    """Keep two contradictory memories. TEXT says when each holds, and is added to both."""
    with open_expert() as expert:
        expert.memory.keep_both(memory_id, other_id, " ".join(words), revisions)
    click.echo(f"Kept {memory_id} and {other_id}.")


@manage_memories.command("adopt")
@yes_option
def import_memory_edits(yes: bool) -> None:
    """Import your edits to MEMORY.md and USER.md."""
    with open_expert() as expert:
        changes = expert.memory.read_working_copy_changes()
        for change in changes:
            click.echo(format_headline(expert.review.preview_change(change)))
            if change.content is None:  # A removal. One confirmation below covers all the changes.
                confirm_removal_if_pinned(expert, change.kind, change.name, assume_yes=True)
        change_count = format_count(len(changes), "change")
        if changes:
            require_confirmation(f"Apply {change_count}?", yes)
        expert.memory.adopt(changes)
        click.echo(f"Applied {change_count}.")


def _confirm_removal(expert: Expert, memories: Sequence[Memory], assume_yes: bool) -> list[str]:
    """Ask for confirmation if jobs depend on `memories`. Return the revisions that were shown with the question."""
    will_ask = not assume_yes and any(expert.jobs.find_dependent_jobs("memory", memory.id) for memory in memories)
    shown_revisions = []
    if will_ask:
        print_memories(memories)
        shown_revisions = [memory.revision for memory in memories]
    for memory in memories:
        confirm_removal_if_pinned(expert, "memory", memory.id, assume_yes)
    return shown_revisions
