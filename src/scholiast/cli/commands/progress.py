"""The `progress` command."""

import click

from scholiast.cli.context import open_expert
from scholiast.cli.options import json_option
from scholiast.cli.output.console import print_result


@click.command("progress")
@json_option
def show_progress(as_json: bool) -> None:
    """Show whether the expert is improving.

    It compares runs of the same held-out exam questions, and first attempts at the same task. No model is called.
    """
    from scholiast.cli.output.progress import print_progress_report

    with open_expert() as expert:
        print_result(expert.progress(), as_json, print_progress_report)
