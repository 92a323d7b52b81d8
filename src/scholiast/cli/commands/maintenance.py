"""The `backup`, `restore` and `doctor` commands."""

import os

import click

from scholiast.cli.context import get_expert_option, open_expert, open_expert_registry
from scholiast.cli.options import UNCHECKED_PATH, json_option
from scholiast.cli.output.console import print_message, print_result, print_summary
from scholiast.cli.output.experts import print_health_checks


@click.command("backup")
@click.argument("path", type=UNCHECKED_PATH, required=False, metavar="[FILE]")
@json_option
def back_up_expert(path: str | None, as_json: bool) -> None:
    """Write the expert to one portable archive.

    The expert may be in use. FILE can be a directory. The default is `backups/` in the expert's directory.
    """
    # Fails for an unknown name, which `open_expert` would create.
    open_expert_registry().resolve_existing_name(_get_requested_expert_name() or "default")
    with open_expert() as expert:
        report = expert.backup(path)
        print_summary(report, as_json, report.path)
    size_megabytes = max(report.size / 1e6, 0.1)
    print_message(f"Backed up {expert.name} in {size_megabytes:,.1f} MB.")
    if report.left_out:
        print_message(f"Excluded: {', '.join(report.left_out)}.")
    for warning in report.warnings:
        print_message(warning, "yellow")
    if report.warnings:
        raise SystemExit(1)


@click.command("restore")
@click.argument("path", type=UNCHECKED_PATH, metavar="FILE")
@click.option("--replace", is_flag=True, help="Back up and replace an existing expert with the same name.")
@json_option
def restore_backup(path: str, replace: bool, as_json: bool) -> None:
    """Restore an expert from a backup, to SQLite or PostgreSQL.

    It gets its original name, unless -e gives another.
    """
    report = open_expert_registry().restore_backup(path, get_expert_option(), replace)
    print_summary(report, as_json, f"Restored {report.name}.")
    if report.replaced:
        print_message(f"The replaced expert is kept in {report.replaced}.")
    for warning in report.warnings:
        print_message(warning, "yellow")


@click.command("doctor")
@click.option("--call", "call_model", is_flag=True, help="Also make one small call to the chat model.")
@json_option
def check_health(call_model: bool, as_json: bool) -> None:
    """Check the expert's health, and rebuild derived data."""
    from scholiast.admin.health_checks import run_health_checks
    from scholiast.core.paths import Home, resolve_expert_name

    results = run_health_checks(Home.locate(), resolve_expert_name(_get_requested_expert_name()), call_model)
    print_result(results, as_json, print_health_checks)
    if not all(result.ok for result in results):
        raise SystemExit(1)


def _get_requested_expert_name() -> str | None:
    return get_expert_option() or os.environ.get("SCHOLIAST_EXPERT")
