"""Printing a change to an instruction: its headline, its diff and its screening findings."""

import re
import shutil
import sys
import textwrap
from typing import TYPE_CHECKING

import click

from scholiast.core.formatting import (
    collapse_whitespace,
    escape_invisible_characters,
    format_count,
    replace_control_characters,
)

if TYPE_CHECKING:
    from scholiast.instructions.proposal_details import PermissionChange
    from scholiast.learning.proposal_views import ChangePreview
    from scholiast.learning.review import ProposalSummary

SEVERITY_COLORS = {"high": "red", "medium": "yellow"}

_PERMISSION_CHANGE_TYPE = "authority"  # The stored value of the field `nature`, which is the change type.
_DIFF_HEADER_PATTERN = re.compile(r"(?m)^--- .*\n\+\+\+ .*\n@@ .*\n")
_DIFF_COLORS = {"+": "green", "-": "red"}
_DIRECTION_COLORS = {"loosens": "red", "tightens": "green", "unknown": "yellow"}
_LABEL_WIDTH = 14
_MIN_WRAP_WIDTH = 20


def format_headline(change: ChangePreview | ProposalSummary) -> str:
    """Return the summary of `change`. A permission change gets a label that is visible with or without color."""
    summary = replace_control_characters(change.summary)
    if change.nature == _PERMISSION_CHANGE_TYPE:
        label = click.style(" PERMISSION CHANGE ", fg="white", bg="red", bold=True)
        return f"{label} {summary}"
    return click.style(summary, bold=True)


def print_change_preview(preview: ChangePreview) -> None:
    """Print the headline, the diff, the findings and the contradictions of `preview`."""
    click.echo(format_headline(preview))
    change_type = "permission change" if preview.nature == _PERMISSION_CHANGE_TYPE else preview.nature
    click.secho(f"{change_type}, adds {format_count(preview.words, 'word')}\n", dim=True)
    if preview.kind in ("memory", "job"):  # These are too short for file names and line numbers to help.
        print_diff(_DIFF_HEADER_PATTERN.sub("", preview.diff))
    else:
        print_diff(preview.diff)
    click.echo()
    for permission_change in preview.permission_changes:
        _print_permission_change(permission_change)
    for finding in preview.list_other_findings():
        location = f"{finding.file}:{finding.line}: " if finding.file not in ("", "memory") else ""
        quote = f' "{finding.quote}"' if finding.quote else ""
        print_labeled_row(finding.level, f"{location}{finding.reason}{quote}", SEVERITY_COLORS.get(finding.level))
    for contradicted in preview.contradicts:
        if contradicted.pending:
            reference = f"proposed as {contradicted.memory}"
        else:
            reference = f"{contradicted.memory}, revision {contradicted.revision}"
        print_labeled_row("contradicts", f'"{contradicted.text}" ({reference})', "yellow")
    if preview.conflict:
        message = f"The {preview.kind} has changed since this was proposed, so it cannot be applied."
        print_labeled_row("conflict", message, "red")


def print_diff(diff: str) -> None:
    """Print the unified `diff` in color, with invisible characters escaped."""
    for line in diff.removesuffix("\n").split("\n"):
        is_header = line.startswith(("+++ ", "--- ", "@@ "))
        color = None if is_header else _DIFF_COLORS.get(line[:1])
        click.secho(f"  {escape_invisible_characters(line)}", fg=color, dim=is_header)


def print_labeled_row(label: str, text: str, color: str | None = None) -> None:
    """Print `label` in `color`, followed by `text`. It is wrapped only in a terminal, so that grep sees one line."""
    text = escape_invisible_characters(collapse_whitespace(text))
    if sys.stdout.isatty():
        indent = " " * (_LABEL_WIDTH + 2)
        width = max(shutil.get_terminal_size().columns - len(indent) - 1, _MIN_WRAP_WIDTH)
        text = f"\n{indent}".join(textwrap.wrap(text, width, break_on_hyphens=False))
    styled_label = click.style(label.ljust(_LABEL_WIDTH), fg=color, dim=not color)
    click.echo(f"  {styled_label}{text}")


def _print_permission_change(change: PermissionChange) -> None:
    location = f"{change.file}:{change.new_line or change.old_line}: " if change.file not in ("", "memory") else ""
    print_labeled_row(change.label, f"{location}{change.reason}", _DIRECTION_COLORS[change.direction])
    if change.old or change.new:
        print_labeled_row("  old rule", f'"{change.old}"' if change.old else "none")
        print_labeled_row("  new rule", f'"{change.new}"' if change.new else "none")
