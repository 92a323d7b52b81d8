"""The `checkpoints` commands."""

import os

import click

from scholiast.cli.context import open_expert
from scholiast.cli.groups import ListByDefaultGroup
from scholiast.cli.options import UNCHECKED_PATH, json_option
from scholiast.cli.output.checkpoints import print_checkpoints, print_restore_result
from scholiast.cli.output.console import print_failures, print_message, print_result


@click.group("checkpoints", cls=ListByDefaultGroup)
def manage_checkpoints() -> None:
    """List and restore the workspace as it was before a turn."""


@manage_checkpoints.command("list")
@json_option
def list_checkpoints(as_json: bool) -> None:
    """List the checkpoints, newest first."""
    with open_expert() as expert:
        print_result(expert.checkpoints.list(), as_json, print_checkpoints)


@manage_checkpoints.command("restore")
@click.argument("checkpoint_id", metavar="ID")
@click.argument("paths", nargs=-1, type=UNCHECKED_PATH, metavar="[PATH]...")
@json_option
def restore_checkpoint(checkpoint_id: str, paths: tuple[str, ...], as_json: bool) -> None:
    """Restore a workspace, or some paths in it, from a checkpoint.

    Files created since are removed. The current files are checkpointed first, so a restore can be undone.
    """
    with open_expert() as expert:
        result = expert.checkpoints.restore(checkpoint_id, [os.path.abspath(path) for path in paths])
    print_result(result, as_json, print_restore_result)
    print_failures(result.failed)
    if result.undo_id:
        print_message(f"To undo: scholiast checkpoints restore {result.undo_id}")
    if result.failed:
        raise SystemExit(1)
