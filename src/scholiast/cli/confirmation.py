"""Asking the user to confirm an action."""

import sys
from typing import TYPE_CHECKING

import click

from scholiast.cli.output.console import print_message
from scholiast.core.errors import MisuseError
from scholiast.core.formatting import replace_control_characters

if TYPE_CHECKING:
    from scholiast.expert import Expert
    from scholiast.instructions.revisions import InstructionKind


def require_confirmation(question: str, assume_yes: bool) -> None:
    """Ask `question` unless `assume_yes` is true, and abort the command if the user declines.

    Raises `MisuseError` if standard input is not a terminal.
    """
    if assume_yes:
        return
    if not sys.stdin.isatty():
        raise MisuseError(f"{question} Standard input is not a terminal, so pass --yes to confirm.")
    click.confirm(replace_control_characters(question), abort=True, err=True)


def confirm_removal_if_pinned(expert: Expert, kind: InstructionKind, name: str, assume_yes: bool) -> None:
    """If jobs are pinned to the instruction `kind` `name`, list them and require confirmation of its removal."""
    job_names = expert.jobs.find_dependent_jobs(kind, name)
    if job_names:
        print_message(
            f"These jobs are pinned to it, and will fail until they are upgraded: {', '.join(job_names)}", "yellow"
        )
        require_confirmation(f"Remove the {kind} {name} anyway?", assume_yes)
