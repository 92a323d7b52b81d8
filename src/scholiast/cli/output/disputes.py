"""Printing disputes."""

from itertools import permutations
from typing import TYPE_CHECKING

import click
from rich.text import Text

from scholiast.cli.output.answers import print_source_location
from scholiast.cli.output.console import print_message, print_text, shorten_path
from scholiast.cli.output.rich_text import INDENT, QUOTE_MARGIN, create_console, highlight_query_terms, print_wrapped
from scholiast.core.formatting import collapse_whitespace, format_count, replace_control_characters
from scholiast.text.tokenization import stem_words

if TYPE_CHECKING:
    from scholiast.knowledge.disputes.repository import Dispute
    from scholiast.knowledge.disputes.service import DisputeList

_RESOLUTION_HINT = "Resolve with: scholiast disputes keep ID SIDE, scope ID TEXT, or dismiss ID"


def print_disputes(disputes: DisputeList, state: str) -> None:
    """Print `disputes`, which were selected by the `--state` value `state`, and their count."""
    noun = "dispute" if state == "all" else f"{state} dispute"
    if not disputes:
        if not disputes.not_checked:
            print_message(f"No {noun}s.")
        return
    for index, dispute in enumerate(disputes):
        if index > 0:
            click.echo()
        _print_sides(dispute)
        if dispute.versions:
            print_text(f"and {format_count(len(dispute.versions), 'older value')}", dim=True)
    summary = f"\n{format_count(len(disputes), noun)}."
    if any(dispute.state == "open" for dispute in disputes):
        summary += f" {_RESOLUTION_HINT}"
    print_message(summary)


def print_dispute(dispute: Dispute) -> None:
    """Print both sides of `dispute`, and its resolution history."""
    _print_sides(dispute)
    if dispute.versions:
        click.secho("Older values", bold=True)
    for version in dispute.versions:
        print_text(f"  {shorten_path(version.source)}: {collapse_whitespace(version.quote)}")
    if dispute.history:
        click.secho("History", bold=True)
    for resolution in dispute.history:
        print_text(f"  revision {resolution.revision}: {resolution.format_summary()}")
    if dispute.state == "open":
        print_message(f"\n{_RESOLUTION_HINT}")


def _print_sides(dispute: Dispute) -> None:
    """Print both quotes, with the words in which they differ in bold."""
    console = create_console()
    state = f"kept side {dispute.kept}" if dispute.kept else dispute.state
    console.print(Text.assemble((dispute.id, "bold yellow"), f"  {dispute.kind}, {state}, revision {dispute.revision}"))
    for number, (side, other_side) in enumerate(permutations(dispute.sides), 1):
        other_stems = set(stem_words(other_side.quote))
        differing_words = [word for word in side.quote.split() if not other_stems.issuperset(stem_words(word))]
        quote = collapse_whitespace(replace_control_characters(side.quote))
        print_wrapped(console, highlight_query_terms(quote, " ".join(differing_words)), QUOTE_MARGIN)
        print_source_location(console, f"[{number}]", side)
        if side.copies:
            copy_paths = ", ".join(map(shorten_path, side.copies))
            print_wrapped(console, Text(replace_control_characters(f"also in {copy_paths}"), "dim"), INDENT)
    if dispute.scope:
        print_wrapped(console, Text(replace_control_characters(f"Scope: {dispute.scope}")))
