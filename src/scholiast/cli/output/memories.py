"""Printing memories."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import TYPE_CHECKING

import click

from scholiast.cli.output.console import print_message, print_text
from scholiast.cli.output.proposals import print_contradiction_warning
from scholiast.cli.output.tables import print_table
from scholiast.instructions.authors import format_evidence_source

if TYPE_CHECKING:
    from scholiast.learning.memories import Memory, MemoryDetail


def print_memories(
    memories: Sequence[Memory], empty_message: str = "There are no memories. Add one with: scholiast memory add TEXT"
) -> None:
    """Print `memories` as a table, or `empty_message` if there are none."""
    if not memories:
        print_message(empty_message)
        return
    rows = [
        (memory.id, memory.revision, memory.date, memory.about, ", ".join(_list_notes(memory)), memory.text)
        for memory in memories
    ]
    print_table(("id", "revision", "date", "about", "notes", "text"), rows)


def print_saved_memory(memory: Memory) -> None:
    """Confirm that `memory` was saved, and warn of a redacted secret or a contradiction."""
    from scholiast.core.redaction.redactor import PLACEHOLDER

    usage = "in every new conversation's prompt" if memory.core else "to be retrieved when it is relevant"
    click.echo(f"Saved as {memory.id}, {usage}.")
    if PLACEHOLDER in memory.text:
        print_message(f"A secret in the text was replaced with {PLACEHOLDER}.", "yellow")
    if memory.unresolved:
        print_contradiction_warning(", ".join(memory.unresolved))


def print_memory_detail(memory: MemoryDetail) -> None:
    """Print `memory` with its evidence and its earlier revisions."""
    print_text(memory.text, bold=True)
    attributes = [
        memory.id,
        f"revision {memory.revision}",
        f"about the {memory.about}",
        memory.date,
        f"by {memory.author_name}",
        *_list_notes(memory),
    ]
    print_text("  " + ", ".join(attribute for attribute in attributes if attribute))
    for evidence in memory.sources:
        source = format_evidence_source(evidence.source, evidence.conversation)
        origin = f"{datetime.fromtimestamp(evidence.time):%Y-%m-%d}, {evidence.conversation or 'a note'}"
        print_text(f'  {source}: "{evidence.quote}" ({origin})')
    for earlier_note in reversed(memory.earlier):
        print_text(f'  before, from {earlier_note.date}: "{earlier_note.text}"')


def _list_notes(memory: Memory) -> list[str]:
    notes = []
    if memory.core:
        notes.append("core")
    if len(memory.sources) > 1:
        notes.append(f"{len(memory.sources)} sources")
    if memory.project:
        notes.append(f"only in {memory.project}")
    if memory.expires:
        is_expired = memory.expires < date.today().isoformat()
        notes.append(f"expired {memory.expires}" if is_expired else f"until {memory.expires}")
    if memory.unresolved:
        notes.append(f"unresolved with {' '.join(memory.unresolved)}")
    return notes
