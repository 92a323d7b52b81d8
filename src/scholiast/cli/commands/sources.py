"""The `sources` commands."""

import click

from scholiast.cli.commands.purge import create_purge_command
from scholiast.cli.confirmation import require_confirmation
from scholiast.cli.context import open_expert
from scholiast.cli.groups import ListByDefaultGroup
from scholiast.cli.options import UNCHECKED_PATH, json_option, yes_option
from scholiast.cli.output.console import (
    format_hint,
    print_message,
    print_result,
    print_summary,
    print_text,
    shorten_path,
)
from scholiast.cli.output.sources import (
    format_retraction_impact,
    print_due_sources,
    print_retractions,
    print_source_detail,
    print_sources,
)
from scholiast.core.formatting import format_count


@click.group("sources", cls=ListByDefaultGroup, commands=[create_purge_command("source")])
def manage_sources() -> None:
    """List, show, trust, rate, retract and remove sources.

    A SOURCE is a path or URL, an id from the list, or the end of a path, such as a file name.
    """


@manage_sources.command("list")
@click.argument("scope", type=UNCHECKED_PATH, required=False, metavar="[DIRECTORY]")
@json_option
def list_sources(scope: str | None, as_json: bool) -> None:
    """List all sources, or those in a directory or on a site."""
    with open_expert() as expert:
        print_result(expert.sources.list(scope), as_json, print_sources)
        if status := expert.find_unfinished_study():
            print_message(status.format_summary(), "yellow")


@manage_sources.command("show")
@click.argument("source", type=UNCHECKED_PATH)
@click.option("--text", "show_text", is_flag=True, help="Print the stored text, which offsets refer to.")
@json_option
def show_source(source: str, show_text: bool, as_json: bool) -> None:
    """Show a source and its outline."""
    with open_expert() as expert:
        detail = expert.sources.show(source)
        if show_text:
            print_summary(detail, as_json, detail.text)
        else:
            print_result(detail, as_json, print_source_detail)


@manage_sources.command("trust")
@click.argument("sources", type=UNCHECKED_PATH, nargs=-1, required=True, metavar="SOURCE...")
@click.option("--revoke", is_flag=True, help="Mark it as untrusted instead.")
def trust_sources(sources: tuple[str, ...], revoke: bool) -> None:
    """Trust sources, directories or whole sites from now on, and the files that were written from them."""
    with open_expert() as expert:
        for source in sources:
            scope = expert.sources.trust(source, trusted=not revoke)
            print_text(f"{shorten_path(scope)} is now {'untrusted' if revoke else 'trusted'}.")


@manage_sources.command("remove")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
def remove_sources(sources: tuple[str, ...]) -> None:
    """Remove sources or directories from the knowledge base. The files are not changed.

    A file is added again when its directory is next studied, unless .gitignore excludes it.
    """
    with open_expert() as expert:
        removed_count = expert.sources.remove(*sources)
        click.echo(f"Removed {format_count(removed_count, 'source')}.")


@manage_sources.command("quality")
@click.argument("source", type=UNCHECKED_PATH)
@click.argument("level", type=click.Choice(["low", "normal", "high"], case_sensitive=False))
def set_quality(source: str, level: str) -> None:
    """Set the weight of a source, a directory or a site as evidence. The most specific rule applies."""
    with open_expert() as expert:
        scope = expert.sources.rate(source, level)
        print_text(f"{shorten_path(scope)} is now of {level} quality.")


@manage_sources.command("retract")
@click.argument("source", type=UNCHECKED_PATH)
@click.option("--reason", default="", help="The reason to record.")
@yes_option
@json_option
def retract_source(source: str, reason: str, yes: bool, as_json: bool) -> None:
    """Retract a source, a directory or a site, and all that depends on it. The files are not changed.

    It is excluded from every later study, under any name, until it is reinstated.
    """
    with open_expert() as expert:
        retractions = expert.credence.retractions
        if not yes:
            print_message(format_retraction_impact(retractions.preview(source)))
            require_confirmation("Retract all this?", assume_yes=False)
        impact = retractions.retract(source, reason)
    summary = f"Retracted. To undo: scholiast sources reinstate {shorten_path(impact.scope)}"
    if yes:  # No preview was shown.
        summary = f"{format_retraction_impact(impact)}\n{summary}"
    print_summary(impact, as_json, summary)


@manage_sources.command("retracted")
@json_option
def list_retractions(as_json: bool) -> None:
    """List the retracted sources."""
    with open_expert() as expert:
        print_result(expert.credence.retractions.list(), as_json, print_retractions)


@manage_sources.command("reinstate")
@click.argument("source", type=UNCHECKED_PATH)
def reinstate_source(source: str) -> None:
    """Allow a retracted source to be studied again."""
    with open_expert() as expert:
        scope = expert.credence.retractions.reinstate(source)
    click.echo(format_hint(f"Reinstated. To add it again: scholiast study {shorten_path(scope)}"))


@manage_sources.command("due")
@json_option
def list_due_sources(as_json: bool) -> None:
    """List the web pages that are due to be fetched again."""
    with open_expert() as expert:
        print_result(expert.credence.aged(), as_json, print_due_sources)
