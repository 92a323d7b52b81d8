"""The `purge` subcommand of `sources`, `conversations`, `memory` and `skills`."""

from typing import TYPE_CHECKING

import click

from scholiast.cli.confirmation import require_confirmation
from scholiast.cli.context import open_expert
from scholiast.cli.options import json_option, yes_option
from scholiast.cli.output.console import print_message, print_summary
from scholiast.cli.output.purge import format_purge_report

if TYPE_CHECKING:
    from scholiast.admin.purge.targets import PurgeKind


def create_purge_command(kind: PurgeKind) -> click.Command:
    """Return the command that purges items of `kind`."""
    description = "an entry of feedback" if kind == "feedback" else f"a {kind}"

    @click.command("purge", help=f"Erase {description} and its quotes permanently. This cannot be undone.")
    @click.argument("names", nargs=-1, required=True, metavar="NAME..." if kind in ("source", "skill") else "ID...")
    @click.option("--dry-run", is_flag=True, help="Only list what quotes it, and which backups contain it.")
    @yes_option
    @json_option
    def purge_items(names: tuple[str, ...], dry_run: bool, yes: bool, as_json: bool) -> None:
        with open_expert() as expert:
            if not yes and not dry_run:
                print_message(format_purge_report(expert.purge(kind, *names, dry_run=True)))
                require_confirmation("Erase it permanently?", assume_yes=False)
            report = expert.purge(kind, *names, dry_run=dry_run)
            print_summary(report, as_json, format_purge_report(report))

    return purge_items
