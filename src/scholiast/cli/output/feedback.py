"""Printing the owner's feedback on answers."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from scholiast.cli.output.console import format_hint, print_message, print_text, shorten_path
from scholiast.cli.output.tables import print_table
from scholiast.core.formatting import truncate_text

if TYPE_CHECKING:
    from scholiast.knowledge.feedback.service import Feedback

_MAX_QUESTION_CHARACTERS = 100
_NEXT_STEPS = {
    "pending": "It has no effect until you run: scholiast feedback approve",
    "active": "To undo it: scholiast feedback undo",
    "undone": "To apply it again: scholiast feedback approve",
}


def print_feedback_list(entries: Sequence[Feedback]) -> None:
    if not entries:
        print_message("There is no feedback. To give some after `ask`: scholiast feedback right|wrong|passage")
        return
    rows = [
        (
            entry.id,
            f"{entry.history[0].time.astimezone():%Y-%m-%d}",
            entry.kind,
            entry.state if all(quote.is_current for quote in entry.confirmed) else f"{entry.state}, outdated",
            truncate_text(entry.question, _MAX_QUESTION_CHARACTERS),
        )
        for entry in entries
    ]
    print_table(("id", "date", "kind", "state", "question"), rows)


def print_feedback(entry: Feedback) -> None:
    """Print the question, the quotes and the history of `entry`."""
    print_text(f"Feedback {entry.id} on: {entry.question}", bold=True)
    for title, quotes in (("Answers it", entry.confirmed), ("Does not answer it", entry.rejected)):
        for quote in quotes:
            location = ", ".join(filter(None, [shorten_path(quote.source), quote.heading]))
            print_text(f"\n{title}: {location}", fg="cyan")
            print_text(textwrap.indent(quote.quote, "    "))
            if not quote.is_current:
                print_text("    The source no longer has this text.", fg="yellow")
    print_text("")
    for event in entry.history:
        print_text(f"{event.time.astimezone():%Y-%m-%d %H:%M}  {event.state}, by {event.person}", dim=True)
    print_text(format_hint(f"{_NEXT_STEPS[entry.state]} {entry.id}"))
