"""The `build` commands."""

import sys
from typing import TYPE_CHECKING, Any

import click

from scholiast.cli.confirmation import require_confirmation
from scholiast.cli.consent import get_consent_callback
from scholiast.cli.context import open_expert
from scholiast.cli.groups import DefaultCommandGroup
from scholiast.cli.options import json_option, run_setting_options, yes_option
from scholiast.cli.output.builds import print_build_status, print_builds
from scholiast.cli.output.changes import print_change_preview
from scholiast.cli.output.console import format_hint, print_message, print_result, print_text
from scholiast.cli.signals import exit_on_termination_signals
from scholiast.core.formatting import format_count

if TYPE_CHECKING:
    from scholiast.build.state import ProjectDocument
    from scholiast.expert import Expert

_name_argument = click.argument("name", required=False)


@click.group("build", cls=DefaultCommandGroup, no_arguments_command="list", default_command="start")
def manage_builds() -> None:
    """Build a feature in this repository in eight validated steps.

    `build "FEATURE"` starts a build. Where a subcommand takes a NAME, the default is the latest build.
    """
    exit_on_termination_signals()


@manage_builds.command("start")
@click.argument("words", nargs=-1, required=True, metavar="FEATURE")
@click.option(
    "--test-command",
    default="",
    metavar="COMMAND",
    help="The command that runs the test suite and writes JUnit XML to {junit}.",
)
@click.option(
    "--live",
    "live_check",
    default="",
    metavar="COMMAND",
    help="The command that checks the running software. Without it, you check manually.",
)
@run_setting_options
@json_option
def start_build(words: tuple[str, ...], test_command: str, live_check: str, as_json: bool, **settings: Any) -> None:
    """Start a build on a new branch."""
    with open_expert(settings) as expert:
        build = expert.build.start(" ".join(words), ".", test_command, live_check)
        _run_remaining_steps(expert, build.name, as_json)


@manage_builds.command("resume")
@_name_argument
@run_setting_options
@json_option
def resume_build(name: str | None, as_json: bool, **settings: Any) -> None:
    """Continue a build from its current step."""
    with open_expert(settings) as expert:
        _run_remaining_steps(expert, name, as_json)


@manage_builds.command("approve")
@_name_argument
@yes_option
@run_setting_options
@json_option
def approve_contract(name: str | None, yes: bool, as_json: bool, **settings: Any) -> None:
    """Approve and freeze the contract, then continue."""
    with open_expert(settings) as expert:
        _request_contract_approval(expert, name, yes)
        _run_remaining_steps(expert, name, as_json)


@manage_builds.command("confirm")
@_name_argument
@run_setting_options
@json_option
def confirm_manual_check(name: str | None, as_json: bool, **settings: Any) -> None:
    """Confirm that you checked the running software, then continue."""
    with open_expert(settings) as expert:
        expert.build.confirm(name)
        _run_remaining_steps(expert, name, as_json)


@manage_builds.command("accept")
@_name_argument
@click.option("--by", "person", required=True, metavar="PERSON", help="The person who accepts the risk.")
@click.option("--reason", default="", help="The reason to record.")
@run_setting_options
@json_option
def accept_risk(name: str | None, person: str, reason: str, as_json: bool, **settings: Any) -> None:
    """Accept the reviewer's blocking findings or a failed Verify step, then continue."""
    with open_expert(settings) as expert:
        expert.build.accept_risk(name, person, reason)
        _run_remaining_steps(expert, name, as_json)


@manage_builds.command("report")
@click.argument("name")
@click.argument("words", nargs=-1, required=True, metavar="TEXT")
def report_problem(name: str, words: tuple[str, ...]) -> None:
    """Report a production defect, or object to a contract. Either reopens the Specify step."""
    with open_expert() as expert:
        build = expert.build.reopen(name, " ".join(words))
    click.echo(format_hint(f"The Specify step is reopened. Next: scholiast build resume {build.name}"))


@manage_builds.command("fold")
@_name_argument
@click.option("--delta", "delta_ids", type=int, multiple=True, help="Append only the delta with this number.")
@click.option(
    "--into",
    "document",
    type=click.Choice(["PROJECT.md", "CONVENTIONS.md"]),
    help="Append to this document instead of each delta's default.",
)
@click.option("--by", "person", default="", metavar="PERSON", help="The name to record. [default: your user name]")
@yes_option
def append_deltas(
    name: str | None, delta_ids: tuple[int, ...], document: ProjectDocument | None, person: str, yes: bool
) -> None:
    """Append open deltas to PROJECT.md and CONVENTIONS.md.

    A delta is a defect, an unexpected result or a new requirement that the build recorded.
    """
    with open_expert() as expert:
        updates = expert.build.plan_document_updates(name, delta_ids, document, person)
        for update in updates:
            print_change_preview(update.preview)
            require_confirmation(f"Append {format_count(len(update.deltas), 'delta')} to {update.document}?", yes)
            expert.build.fold(update)
            click.echo(f"{update.document} is at {update.version}, for you to commit.")
    if not updates:
        print_message("The build has no open deltas.")


@manage_builds.command("list")
@json_option
def list_builds(as_json: bool) -> None:
    """List the builds."""
    with open_expert() as expert:
        print_result(expert.build.list(), as_json, print_builds)


@manage_builds.command("show")
@_name_argument
@json_option
def show_build(name: str | None, as_json: bool) -> None:
    """Show a build's artifacts and status."""
    from scholiast.build.artifacts import render_artifacts

    with open_expert() as expert:
        build = expert.build.show(name)
    if not as_json:
        print_text("\n".join(render_artifacts(build).values()))
    print_result(build, as_json, print_build_status)


def _run_remaining_steps(expert: Expert, name: str | None, as_json: bool) -> None:
    from scholiast.cli.output.events import print_event

    build = expert.build.resume(name, get_consent_callback(), print_event)
    awaits_contract_approval = build.step == "contract" and build.status == "waiting"
    if awaits_contract_approval and sys.stdin.isatty() and not as_json:
        _request_contract_approval(expert, build.name, assume_yes=False)
        build = expert.build.resume(build.name, get_consent_callback(), print_event)
    print_result(build, as_json, print_build_status)
    if build.status == "stopped":
        raise SystemExit(1)


def _request_contract_approval(expert: Expert, name: str | None, assume_yes: bool) -> None:
    contract = expert.build.get_contract(name)
    print_message(contract.text)
    require_confirmation("Approve this contract, and freeze it?", assume_yes)
    expert.build.approve(name, contract)
