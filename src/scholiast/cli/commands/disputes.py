"""The `disputes` commands."""

from functools import partial
from typing import TYPE_CHECKING

import click

from scholiast.cli.context import open_expert
from scholiast.cli.groups import ListByDefaultGroup
from scholiast.cli.options import CURRENT_REVISION_HELP, combine_options, json_option
from scholiast.cli.output.console import print_message, print_result

if TYPE_CHECKING:
    from scholiast.knowledge.disputes.repository import Dispute

_STATE_FILTERS = ("open", "kept", "scoped", "dismissed", "all")

_dispute_id_argument = click.argument("dispute_id", metavar="ID")
_resolution_options = combine_options(
    _dispute_id_argument,
    json_option,
    click.option("--revision", type=click.IntRange(0), metavar="N", help=CURRENT_REVISION_HELP),
)


@click.group("disputes", cls=ListByDefaultGroup)
def manage_disputes() -> None:
    """List and resolve contradictions between sources.

    An ID is an id from the list, or a prefix of one.
    """


@manage_disputes.command("list")
@click.option(
    "--state", type=click.Choice(_STATE_FILTERS), default="open", show_default=True, help="The state to list."
)
@json_option
def list_disputes(state: str, as_json: bool) -> None:
    """List disputes with both quotes. Passages added since the last call are compared first."""
    from scholiast.cli.output.disputes import print_disputes

    with open_expert() as expert:
        disputes = expert.disputes.list(state)
    print_result(disputes, as_json, partial(print_disputes, state=state))
    for warning in disputes.not_checked:
        print_message(f"The list is incomplete. {warning}", "yellow")


@manage_disputes.command("show")
@_dispute_id_argument
@json_option
def show_dispute(dispute_id: str, as_json: bool) -> None:
    """Show both sides of a dispute, and its resolution history."""
    with open_expert() as expert:
        _print_dispute_result(expert.disputes.show(dispute_id), as_json)


@manage_disputes.command("keep")
@_resolution_options
@click.argument("side", type=click.IntRange(1, 2))
def keep_side(dispute_id: str, side: int, revision: int | None, as_json: bool) -> None:
    """Use only side 1 or side 2 in answers."""
    with open_expert() as expert:
        _print_dispute_result(expert.disputes.keep(dispute_id, side, revision), as_json)


@manage_disputes.command("scope")
@_resolution_options
@click.argument("words", nargs=-1, required=True, metavar="TEXT...")
def scope_dispute(dispute_id: str, words: tuple[str, ...], revision: int | None, as_json: bool) -> None:
    """Keep both sides, and record when each applies."""
    with open_expert() as expert:
        _print_dispute_result(expert.disputes.scope(dispute_id, " ".join(words), revision), as_json)


@manage_disputes.command("dismiss")
@_resolution_options
def dismiss_dispute(dispute_id: str, revision: int | None, as_json: bool) -> None:
    """Record that the two sides do not conflict."""
    with open_expert() as expert:
        _print_dispute_result(expert.disputes.dismiss(dispute_id, revision), as_json)


@manage_disputes.command("reopen")
@_resolution_options
def reopen_dispute(dispute_id: str, revision: int | None, as_json: bool) -> None:
    """Undo a resolution."""
    with open_expert() as expert:
        _print_dispute_result(expert.disputes.reopen(dispute_id, revision), as_json)


def _print_dispute_result(dispute: Dispute, as_json: bool) -> None:
    from scholiast.cli.output.disputes import print_dispute

    print_result(dispute, as_json, print_dispute)
