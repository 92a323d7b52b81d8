"""The `team` commands."""

import click

from scholiast.cli.context import open_expert
from scholiast.cli.groups import ListByDefaultGroup
from scholiast.cli.options import json_option
from scholiast.cli.output.console import print_message, print_result, print_summary, print_text
from scholiast.cli.output.experts import print_team


@click.group("team", cls=ListByDefaultGroup)
def manage_team() -> None:
    """Manage access to the web app, and two-person approval."""


@manage_team.command("list")
@json_option
def list_members(as_json: bool) -> None:
    """List the members, and the changes to two-person approval."""
    with open_expert() as expert:
        print_result(expert.team.show(), as_json, print_team)


@manage_team.command("add")
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(["reader", "proposer", "approver"]),
    default="reader",
    show_default=True,
    help="What the member may do.",
)
@json_option
def add_member(name: str, role: str, as_json: bool) -> None:
    """Print a new token for a member. Their previous token stops working."""
    with open_expert() as expert:
        token = expert.team.add(name, role)
        print_summary({"token": token}, as_json, token)
    print_message("The token is not shown again. To log in, append /?token=TOKEN to the server's URL.")


@manage_team.command("remove")
@click.argument("name")
def remove_member(name: str) -> None:
    """Revoke a member's access to the web app immediately."""
    with open_expert() as expert:
        expert.team.remove(name)
    print_text(f"Removed {name}.")


@manage_team.command("second-person")
@click.argument("state", type=click.Choice(["on", "off"]))
def set_two_person_approval(state: str) -> None:
    """Turn two-person approval on or off.

    When it is on, the person who approves a change cannot be the one who proposed it.
    """
    with open_expert() as expert:
        expert.team.require_second_person(state == "on")
        print_team(expert.team.show())
