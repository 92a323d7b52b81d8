"""The `import` commands."""

import sys
from contextlib import ExitStack
from functools import cache

import click

from scholiast.cli.confirmation import require_confirmation
from scholiast.cli.context import get_expert_option, open_expert
from scholiast.cli.options import UNCHECKED_PATH, combine_options, json_option, yes_option
from scholiast.cli.output.console import print_result, print_summary, print_verbatim
from scholiast.cli.output.imports import print_agent_import_report, print_conversation_import_report
from scholiast.core.errors import MisuseError

_trust_option = click.option(
    "--trust", is_flag=True, help="Trust the imported conversations, so that recalling them causes no taint."
)
_agent_import_options = combine_options(
    click.argument("path", type=UNCHECKED_PATH),
    click.option("--dry-run", is_flag=True, help="List what would be imported, and change nothing."),
    _trust_option,
    json_option,
)


@click.group("import")
def import_data() -> None:
    """Import another agent, or conversations from a file."""


@import_data.command("conversations")
@click.argument("path", type=UNCHECKED_PATH, metavar="FILE")
@_trust_option
@json_option
def import_conversations(path: str, trust: bool, as_json: bool) -> None:
    """Import JSON Lines, with one conversation on each line.

    Each is {"id", "messages": [{"role", "content"}]}. A message may also have "id", "name" and "time".
    """
    with open_expert() as expert:
        report = expert.import_conversations(path, trust)
        print_result(report, as_json, print_conversation_import_report)
    if report.failed:
        raise SystemExit(1)


@import_data.command("hermes")
@_agent_import_options
def import_hermes(path: str, dry_run: bool, trust: bool, as_json: bool) -> None:
    """Import a Hermes home, with its profiles.

    Its instructions become proposals for `review`, and its kanban tasks wait for `board approve`. Its MCP servers and
    gateway settings are disabled until `import enable`. No secret is copied, and the directory is not modified.
    """
    _run_agent_import("hermes", path, dry_run, trust, as_json)


@import_data.command("openclaw")
@_agent_import_options
def import_openclaw(path: str, dry_run: bool, trust: bool, as_json: bool) -> None:
    """Import an OpenClaw workspace.

    Its instructions become proposals for `review`. The directory is not modified.
    """
    _run_agent_import("openclaw", path, dry_run, trust, as_json)


@import_data.command("enable")
@click.argument("table_name", metavar="TABLE")
@click.option("--owner", "owners", multiple=True, metavar="ID", help="A gateway user who has the owner's authority.")
@click.option("--user", "users", multiple=True, metavar="ID", help="Another gateway user who is heard.")
@yes_option
@json_option
def enable_table(table_name: str, owners: tuple[str, ...], users: tuple[str, ...], yes: bool, as_json: bool) -> None:
    """Enable an imported MCP server or messaging service.

    TABLE is a name such as mcp.github or gateway.telegram. Each secret that it lacks is read from the environment
    variable of that name, or prompted for.
    """
    from scholiast.core.paths import Home, resolve_expert_name
    from scholiast.exchange.importer.enabling import DisabledTable

    table = DisabledTable.load(Home.locate(), resolve_expert_name(get_expert_option()), table_name)
    user_lists = table.merge_users(owners, users)
    missing_values = table.list_missing_values()
    print_verbatim(f"{table.text}\n")
    for key, user_ids in user_lists.items():
        print_verbatim(f"New {key}: {', '.join(user_ids)}")
    values = {value.key: value.read_environment() for value in missing_values}
    if variables := [value.variable for value in missing_values if values[value.key]]:
        print_verbatim(f"From the environment: {', '.join(variables)}")
    absent_values = [value for value in missing_values if not values[value.key]]
    if absent_values and not sys.stdin.isatty():
        names = ", ".join(value.variable or value.key for value in absent_values)
        raise MisuseError(
            f"{table_name} needs {names}. Run this command in a terminal, export each secret, "
            f"or add the values to {table.path}."
        )
    require_confirmation(f"Enable {table_name}?", yes)
    for value in absent_values:
        values[value.key] = click.prompt(value.variable or value.key, hide_input=bool(value.variable), err=True)
    table.enable(values | user_lists)
    next_step = "New conversations have its tools." if table.section == "mcp" else "Start or restart the gateway."
    print_summary({"table": table_name, "enabled": True}, as_json, f"{table_name} is enabled. {next_step}")


def _run_agent_import(layout: str, path: str, dry_run: bool, trust: bool, as_json: bool) -> None:
    from scholiast.cli.output.progress_bar import ProgressBar
    from scholiast.core.paths import Home, resolve_expert_name
    from scholiast.exchange.importer.service import import_agent

    # The expert is not opened here, because a dry run or a wrong path must not create it.
    expert_name = resolve_expert_name(get_expert_option())
    progress_bar = ProgressBar()
    with ExitStack() as stack:
        stack.callback(progress_bar.clear)
        get_board = cache(lambda: stack.enter_context(open_expert()).board)
        report = import_agent(Home.locate(), expert_name, layout, path, get_board, trust, dry_run, progress_bar.update)
    print_result(report, as_json, print_agent_import_report)
    if report.failed:
        raise SystemExit(1)
