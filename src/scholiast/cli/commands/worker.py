"""The `worker` command."""

import json
import sys
from datetime import datetime
from typing import TYPE_CHECKING

import click

from scholiast.cli.context import get_expert_option
from scholiast.cli.output.jobs import format_job_outcome
from scholiast.core.formatting import replace_control_characters

if TYPE_CHECKING:
    from scholiast.jobs.run_repository import JobRun


@click.command("worker")
@click.option("--once", is_flag=True, help="Do the work that is due, and exit.")
@click.option("--reflect", is_flag=True, hidden=True)
def run_worker(once: bool, reflect: bool) -> None:
    """Run due jobs, board tasks, deliveries, reflection and ingestion tasks.

    It serves every expert, unless -e names one. Ingestion tasks need PostgreSQL.
    """
    from scholiast.cli.log_output import enable_log_messages
    from scholiast.worker import Worker

    enable_log_messages()
    worker = Worker(get_expert_option(), _print_job_run)
    if reflect:
        worker.run_background_reflection(overrides=json.load(sys.stdin))
    else:
        worker.run(once)
    raise SystemExit(1 if worker.has_failures else 0)


def _print_job_run(expert_name: str, job_run: JobRun) -> None:
    line = f"{datetime.now():%Y-%m-%d %H:%M:%S} {expert_name} {job_run.job}: {format_job_outcome(job_run)}"
    click.echo(replace_control_characters(line))
