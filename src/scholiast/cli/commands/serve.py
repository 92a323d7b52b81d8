"""The `serve` command."""

from contextlib import suppress

import click

from scholiast.cli.context import get_expert_option
from scholiast.cli.options import create_port_option
from scholiast.cli.output.console import print_message


@click.command("serve")
@create_port_option(8642)
@click.option(
    "--origin", "origins", multiple=True, metavar="URL", help="Also accept requests for this origin, such as a proxy's."
)
@click.option("--new-token", is_flag=True, help="Replace the token. Old links stop working.")
def start_web_app(port: int, origins: tuple[str, ...], new_token: bool) -> None:
    """Serve the web app and its JSON API on the loopback interface."""
    from scholiast.expert import Expert
    from scholiast.web.app import serve_web_app
    from scholiast.web.streams import relay_progress

    def print_login_url(url: str) -> None:
        print_message(f"Serving the expert {expert.name} until Ctrl-C. Open this link, and keep it secret:")
        click.echo(url)

    with Expert.open(get_expert_option(), on_progress=relay_progress) as expert, suppress(KeyboardInterrupt):
        serve_web_app(expert, port, origins, new_token, print_login_url)
