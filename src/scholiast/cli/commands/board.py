"""The `board` commands."""

from typing import Any

import click

from scholiast.cli.commands.jobs import has_failed_delivery, job_options, parse_job_options
from scholiast.cli.confirmation import require_confirmation
from scholiast.cli.context import open_expert, parse_setting_options
from scholiast.cli.groups import ListByDefaultGroup
from scholiast.cli.options import json_option, limit_options, yes_option
from scholiast.cli.output.board import print_task, print_task_status, print_tasks
from scholiast.cli.output.console import print_message, print_result
from scholiast.cli.output.jobs import print_notification_errors

_STATUSES = ("proposed", "blocked", "todo", "running", "review", "failed", "done", "cancelled")

_task_argument = click.argument("task_id", metavar="ID")


@click.group("board", cls=ListByDefaultGroup)
def manage_board() -> None:
    """Assign durable tasks to experts."""


@manage_board.command("list")
@click.option("--status", "statuses", multiple=True, type=click.Choice(_STATUSES), help="List only these tasks.")
@click.option("--assignee", metavar="EXPERT", help="List only this expert's tasks.")
@json_option
def list_tasks(statuses: tuple[str, ...], assignee: str | None, as_json: bool) -> None:
    """List the tasks of every expert."""
    with open_expert() as expert:
        views = [view for view in expert.board.list() if not statuses or view.status in statuses]
    if assignee:
        views = [view for view in views if view.assignee == assignee.lower()]
    print_result(views, as_json, print_tasks)


@manage_board.command("add")
@click.argument("words", nargs=-1, required=True, metavar="PROMPT")
@click.option("--assignee", default="", metavar="EXPERT", help="The expert that does it. [default: the current one]")
@click.option("--after", "dependency_ids", multiple=True, metavar="ID", help="Wait for this task, and read its result.")
@job_options
@json_option
def add_task(
    words: tuple[str, ...], assignee: str, dependency_ids: tuple[str, ...], as_json: bool, **options: Any
) -> None:
    """Add a task, which the worker runs when its dependencies are done."""
    from scholiast.jobs.board.task import Task

    task = Task(" ".join(words), dependency_ids, **parse_job_options(options))
    with open_expert() as expert:
        print_result(expert.board.add(task, assignee), as_json, print_task)
    print_message("Tasks run only while `scholiast worker` is running.")


@manage_board.command("show")
@_task_argument
@json_option
def show_task(task_id: str, as_json: bool) -> None:
    """Show a task, its spend and its last result."""
    with open_expert() as expert:
        print_result(expert.board.show(task_id), as_json, print_task)


@manage_board.command("run")
@_task_argument
@json_option
def run_task(task_id: str, as_json: bool) -> None:
    """Run a task now, exactly as the worker would."""
    from scholiast.cli.output.events import print_event

    with open_expert() as expert:
        view = expert.board.run(task_id, print_event)
        print_result(view, as_json, print_task)
        print_notification_errors(expert)
    if view.status not in ("done", "review") or has_failed_delivery(view.runs[:1]):
        raise SystemExit(1)


@manage_board.command("approve")
@_task_argument
@yes_option
@json_option
def approve_task(task_id: str, yes: bool, as_json: bool) -> None:
    """Allow an imported or restored task to run."""
    with open_expert() as expert:
        view = expert.board.show(task_id)
        if view.status == "proposed":
            if not as_json:
                print_task(view)
            require_confirmation("Run this task unattended?", yes)
        print_result(expert.board.approve(view.id), as_json, print_task_status)


@manage_board.command("done")
@_task_argument
@json_option
def complete_task(task_id: str, as_json: bool) -> None:
    """Mark a task as done, whatever its checks found."""
    with open_expert() as expert:
        print_result(expert.board.complete(task_id), as_json, print_task_status)


@manage_board.command("retry")
@_task_argument
@click.option("--note", default="", help="Add this text to the task's prompt.")
@limit_options
@json_option
def retry_task(task_id: str, note: str, as_json: bool, **options: Any) -> None:
    """Queue a task again, with a new budget."""
    limits = {key: value for key, value in parse_setting_options(options).items() if value is not None}
    with open_expert() as expert:
        print_result(expert.board.retry(task_id, note, limits), as_json, print_task_status)


@manage_board.command("cancel")
@_task_argument
@json_option
def cancel_task(task_id: str, as_json: bool) -> None:
    """Cancel a task. The tasks that depend on it stay blocked."""
    with open_expert() as expert:
        print_result(expert.board.cancel(task_id), as_json, print_task_status)


@manage_board.command("deliver")
@_task_argument
@json_option
def retry_deliveries(task_id: str, as_json: bool) -> None:
    """Retry a task's undelivered results, without running it."""
    with open_expert() as expert:
        view = expert.board.deliver(task_id)
    print_result(view, as_json, print_task)
    if has_failed_delivery(view.runs):
        raise SystemExit(1)
