"""Printing conversations and message search results."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from scholiast.cli.output.citation_checks import print_citation_checks
from scholiast.cli.output.console import print_message, print_text
from scholiast.cli.output.tables import print_table
from scholiast.core.formatting import replace_control_characters

if TYPE_CHECKING:
    from scholiast.conversations.repository import ConversationDetails, ConversationSummary
    from scholiast.conversations.search import MessageHit

_MAX_SNIPPET_SOURCE_LENGTH = 20_000  # Only this much of a message is searched for a snippet.


def print_conversations(summaries: Sequence[ConversationSummary]) -> None:
    """Print `summaries` as a table."""
    if not summaries:
        print_message("There are no conversations yet.")
        return
    rows = [
        (
            summary.id,
            _format_time(summary.updated),
            summary.origin,
            summary.messages,
            summary.status or "",
            summary.title,
        )
        for summary in summaries
    ]
    print_table(("id", "updated", "origin", "messages", "status", "title"), rows)


def print_conversation(conversation: ConversationDetails) -> None:
    """Print every message and tool call of `conversation`."""
    print_text(f"{conversation.id}  {conversation.title}", bold=True)
    if conversation.tainted_by:
        print_text(f"Tainted by {', '.join(conversation.tainted_by)}", fg="yellow")
    for message in conversation.turns:
        print_text(f"\n{message.speaker}  {_format_time(message.time)}", fg="cyan")
        lines = [message.text] if message.text else []
        lines.extend(f"• {call}" for call in message.calls)
        print_text("\n".join(lines))
        print_citation_checks(message.citation_checks)


def print_message_hits(hits: Sequence[MessageHit], query: str) -> None:
    """Print each of `hits` between its neighboring messages, and highlight the words of `query`."""
    from rich.text import Text

    from scholiast.cli.output.rich_text import (
        INDENT,
        create_console,
        extract_snippet,
        highlight_query_terms,
        print_wrapped,
    )

    if not hits:
        print_message("Nothing found.")
        return
    console = create_console()
    for number, hit in enumerate(hits, 1):
        if number > 1:
            console.print()
        location = replace_control_characters(f"{hit.conversation}  {_format_time(hit.time)}")
        console.print(Text.assemble((f"{number:>2}. ", "bold cyan"), (location, "cyan")))
        for message in (*hit.before, hit, *hit.after):
            snippet = extract_snippet(message.text[:_MAX_SNIPPET_SOURCE_LENGTH], query)
            line = f"{replace_control_characters(message.speaker)}: {snippet}"
            if message is hit:
                print_wrapped(console, highlight_query_terms(line, query), "  │ ")
            else:
                print_wrapped(console, Text(line, "dim"), INDENT)


def _format_time(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M}" if time else ""
