"""The `mcp` commands, including the hidden ones that the Hermes plugin runs."""

import sys
from contextlib import suppress

import click

from scholiast.cli.context import open_expert
from scholiast.cli.groups import DefaultCommandGroup
from scholiast.cli.options import UNCHECKED_PATH, create_port_option, json_option
from scholiast.cli.output.console import print_json, print_message, print_summary
from scholiast.core.formatting import replace_control_characters

_HERMES_RESULT_LIMIT = 5


@click.group("mcp", cls=DefaultCommandGroup, no_arguments_command="serve", default_command="serve")
def manage_mcp() -> None:
    """Serve the expert to other agents, install it in Hermes, or log in to an MCP server.

    With no subcommand it serves MCP on standard input and output, or with --http on the loopback interface.
    """


@manage_mcp.command("serve")
@click.option(
    "--http", "use_http", is_flag=True, help="Serve HTTP on loopback, with a bearer token, instead of standard input."
)
@create_port_option(8765)
def serve_mcp(use_http: bool, port: int) -> None:
    """Serve the expert over MCP. This is the default subcommand."""
    with open_expert() as expert, suppress(KeyboardInterrupt):
        if use_http:
            from scholiast.mcp.http_transport import serve_mcp_http

            def print_server_url(url: str) -> None:
                print_message(f"Serving at {url}. To get the token: scholiast -e {expert.name} mcp token")

            serve_mcp_http(expert, port, print_server_url)
        else:
            from scholiast.mcp.server import serve_mcp_stdio

            serve_mcp_stdio(expert)


@manage_mcp.command("token")
@click.option("--new", "rotate", is_flag=True, help="Replace the token. The old one stops working immediately.")
@json_option
def print_token(rotate: bool, as_json: bool) -> None:
    """Print the bearer token for --http."""
    from scholiast.mcp.http_transport import get_bearer_token

    with open_expert() as expert:
        token = get_bearer_token(expert, rotate)
        print_summary({"token": token}, as_json, token)


@manage_mcp.command("login")
@click.argument("server")
@json_option
def log_in(server: str, as_json: bool) -> None:
    """Log in to the MCP server SERVER from the settings, with OAuth in your browser."""
    with open_expert() as expert:
        expert.mcp_oauth.log_in(server)
    print_summary({"server": server}, as_json, f"The expert {expert.name} is logged in to {server}.")


@manage_mcp.command("logout")
@click.argument("server")
@json_option
def log_out(server: str, as_json: bool) -> None:
    """Revoke and delete the OAuth tokens for the MCP server SERVER."""
    with open_expert() as expert:
        is_revoked = expert.mcp_oauth.log_out(server)
    revocation = "The server revoked them." if is_revoked else "The server confirmed no revocation."
    summary = f"The expert {expert.name} no longer has tokens for {server}. {revocation}"
    print_summary({"server": server, "revoked": is_revoked}, as_json, summary)


@manage_mcp.command("install-hermes")
@click.argument("hermes_home", type=UNCHECKED_PATH, required=False)
@click.option("--replace", is_flag=True, help="Replace another memory provider.")
@json_option
def install_hermes_plugin(hermes_home: str | None, replace: bool, as_json: bool) -> None:
    """Install this expert as the memory provider of Hermes."""
    with open_expert() as expert:
        plugin_path = str(expert.install_in_hermes(hermes_home, replace))
    summary = (
        f"Installed in {plugin_path}. Hermes's next turns are archived in the expert {expert.name}, and get its quotes."
    )
    print_summary({"plugin": plugin_path, "expert": expert.name}, as_json, summary)
    print_message(
        "Hermes's own memories and skills do not go through Scholiast's approval. To check them: scholiast audit PATH"
    )


@manage_mcp.command("hermes-quotes", hidden=True)
def print_hermes_quotes() -> None:
    """For the plugin: print the quotes that are relevant to the message on standard input."""
    message = sys.stdin.buffer.read().decode(errors="replace").strip()
    if message:
        with open_expert() as expert:
            click.echo(replace_control_characters(expert.format_hermes_quotes(message)).encode())


@manage_mcp.command("hermes-tool", hidden=True)
@click.argument("tool", type=click.Choice(["search", "recall"]))
def run_hermes_tool(tool: str) -> None:
    """For the plugin: print the redacted results of TOOL for the query on standard input."""
    query = sys.stdin.buffer.read().decode(errors="replace")
    with open_expert() as expert:
        search = expert.search if tool == "search" else expert.recall
        print_json(expert.serialize_redacted(search(query, _HERMES_RESULT_LIMIT)))


@manage_mcp.command("hermes-archive", hidden=True)
@click.argument("spool_directory")
def archive_hermes_turns(spool_directory: str) -> None:
    """For the plugin: archive the turns in SPOOL_DIRECTORY."""
    with open_expert() as expert:
        expert.archive_hermes_turns(spool_directory)
