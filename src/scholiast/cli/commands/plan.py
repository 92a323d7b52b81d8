"""The `plan` commands."""

import click

from scholiast.cli.context import open_expert
from scholiast.cli.groups import ListByDefaultGroup
from scholiast.cli.options import json_option
from scholiast.cli.output.console import print_result
from scholiast.cli.output.study import print_plan
from scholiast.core.formatting import format_count

_MAX_ITEM_ID = 2**62  # Fits the database's 64-bit integers.


@click.group("plan", cls=ListByDefaultGroup)
def manage_plan() -> None:
    """Show and edit the study goal, syllabus and open questions."""


@manage_plan.command("list")
@json_option
def show_plan(as_json: bool) -> None:
    """Show the study plan."""
    with open_expert() as expert:
        print_result(expert.plan.show(), as_json, print_plan)


@manage_plan.command("goal")
@click.argument("words", nargs=-1, required=True, metavar="TEXT")
def set_goal(words: tuple[str, ...]) -> None:
    """Set the study goal."""
    with open_expert() as expert:
        expert.plan.set_goal(" ".join(words))
    click.echo("The goal is set.")


@manage_plan.command("add")
@click.argument("words", nargs=-1, required=True, metavar="TEXT")
@click.option("--topic", "is_topic", is_flag=True, help="Add TEXT to the syllabus as a topic.")
def add_item(words: tuple[str, ...], is_topic: bool) -> None:
    """Add an open question, or a topic."""
    with open_expert() as expert:
        expert.plan.add(" ".join(words), is_topic)
    click.echo("Added.")


@manage_plan.command("drop")
@click.argument("item_ids", nargs=-1, required=True, type=click.IntRange(1, _MAX_ITEM_ID), metavar="ID...")
def drop_items(item_ids: tuple[int, ...]) -> None:
    """Remove items from the plan permanently."""
    with open_expert() as expert:
        for item_id in item_ids:
            expert.plan.drop(item_id)
    click.echo(f"Dropped {format_count(len(item_ids), 'item')}.")
