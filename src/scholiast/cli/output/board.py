"""Printing the board and its tasks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from scholiast.cli.output.console import print_message, print_text
from scholiast.cli.output.jobs import format_job_fields, format_preview, print_fields, print_run_result
from scholiast.cli.output.tables import print_table
from scholiast.core.formatting import format_count, format_dollars

if TYPE_CHECKING:
    from scholiast.jobs.board.views import TaskView


def print_tasks(views: Sequence[TaskView]) -> None:
    """Print `views` as a table."""
    if not views:
        print_message('There are no such tasks. Try: scholiast board add "PROMPT" --assignee EXPERT')
        return
    rows = [
        (view.id, view.status, view.assignee, format_dollars(view.cost), format_preview(view.task.prompt), view.reason)
        for view in views
    ]
    print_table(("id", "status", "assignee", "cost", "task", "reason"), rows)


def print_task(view: TaskView) -> None:
    """Print the definition, the provenance, the spend and the last result of the task in `view`."""
    filed_by = f"{view.filed_by}, in task {view.parent}" if view.parent else view.filed_by
    spend = f"{view.tokens:,} tokens, {format_dollars(view.cost)}; {format_count(len(view.runs), 'run')}"
    click.secho(view.id, bold=True)
    print_fields(
        {
            "prompt": view.task.prompt,
            "notes": "\n".join(view.notes),
            "status": f"{view.status}. {view.reason}".strip(),
            "assignee": view.assignee,
            "filed by": filed_by,
            "source": view.source,
            "after": ", ".join(view.task.depends_on),
            "in": view.task.workspace,
            "model": view.task.model,
            **format_job_fields(view.task.to_job()),
            "tainted": ", ".join(view.tainted_by),
            "spent": spend if view.runs else "",
        }
    )
    if view.runs:
        print_run_result(view.runs[0])


def print_task_status(view: TaskView) -> None:
    print_text(f"{view.id}: {view.status}. {view.reason}".strip())
