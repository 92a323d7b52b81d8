"""Printing the history of changes to the instructions."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

import click

from scholiast.cli.output.changes import print_diff
from scholiast.cli.output.console import format_hint, print_message, print_text
from scholiast.cli.output.tables import print_table
from scholiast.core.formatting import replace_control_characters

if TYPE_CHECKING:
    from scholiast.learning.change_history import BlameLine, HistoryEntryDetail, PruneSuggestion
    from scholiast.learning.history_entries import HistoryEntry

_MAX_SUGGESTION_TEXT_LENGTH = 80
_ACTION_LABELS = {
    "approve": "approved",
    "adopt": "edits imported",
    "reject": "rejected",
    "resolve": "resolved",
    "reopen": "reopened",
}
_STATUS_COLORS = {"active": "green", "unverified": "yellow", "rejected": "red"}


def print_history_entries(entries: Sequence[HistoryEntry]) -> None:
    """Print `entries`, grouped by day."""
    if not entries:
        print_message("Nothing has been learned yet. Try `scholiast teach` or `scholiast memory add`.")
    for day, day_entries in groupby(entries, lambda entry: f"{entry.time:%A %Y-%m-%d}"):
        click.secho(day, bold=True)
        for entry in day_entries:
            label = "●" if entry.status == "active" else f"○ {entry.status}"
            marker = click.style(label, fg=_STATUS_COLORS.get(entry.status))
            summary = replace_control_characters(entry.summary)
            click.echo(f"  {entry.time:%H:%M} {click.style(entry.id, fg='cyan')} {marker} {summary}")
            print_text(f"        {_format_provenance(entry)}", dim=True)


def print_history_entry_detail(entry: HistoryEntryDetail) -> None:
    """Print `entry` with its diff, and the diff from it to the current revision."""
    print_history_entries([entry])
    print_diff(entry.diff)
    if entry.later_diff:
        click.secho(f"Changed since this entry. The current revision is {entry.current_revision}:", fg="yellow")
        print_diff(entry.later_diff)


def print_blame_lines(lines: Sequence[BlameLine]) -> None:
    """Print each of `lines` after the id, date and author of the history entry that added it."""
    author_width = max(len(line.step.author_name) for line in lines)
    for line in lines:
        entry = line.step
        origin = f"{entry.id} {entry.time:%Y-%m-%d} {entry.author_name:{author_width}} {line.number:3}"
        print_text(origin, dim=True, nl=False)
        print_text(f" {line.text}")


def print_prune_suggestions(suggestions: Sequence[PruneSuggestion]) -> None:
    """Print `suggestions` as a table."""
    if not suggestions:
        print_message("Nothing is old, unused or failing.")
        return
    rows = [
        (suggestion.kind, suggestion.name, suggestion.reason, suggestion.text[:_MAX_SUGGESTION_TEXT_LENGTH])
        for suggestion in suggestions
    ]
    print_table(("kind", "name", "reason", "text"), rows)
    print_message("Nothing was removed. To remove one, run `skills disable NAME` or `memory remove ID`.")


def _format_provenance(entry: HistoryEntry) -> str:
    origin = f"by {entry.author_name}"
    if entry.conversation:
        origin += f", in conversation {entry.conversation}"
    if entry.approver is None:
        return f"{origin}. {entry.reason} " + format_hint(f"Next: scholiast teach --from {entry.id}")
    parts = []
    if entry.conversation or entry.author_name != entry.approver:
        parts.append(origin)
    parts.append(_format_action(entry.action) + (f" by {entry.approver}" if entry.approver else ""))
    if entry.reason:
        parts.append(f"reason: {entry.reason}")
    elif entry.revision and entry.status != "rejected":
        parts.append(f"revision {entry.revision}")
    return "; ".join(parts)


def _format_action(action: str) -> str:
    """Return the display text of an audit log action, such as "approve ID" or "undo ID"."""
    verb, _, target = action.partition(" ")
    if verb == "undo":
        return f"{target} undone"
    return _ACTION_LABELS.get(verb, f"`{action}`")
