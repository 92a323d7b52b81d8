"""The `recall` and `conversations` commands."""

from functools import partial
from typing import IO

import click

from scholiast.cli.commands.purge import create_purge_command
from scholiast.cli.context import open_expert, select_search_encoders
from scholiast.cli.groups import ListByDefaultGroup
from scholiast.cli.options import FREE_TEXT_SETTINGS, create_limit_option, json_option, quick_option
from scholiast.cli.output.console import print_result, print_search_warnings, print_summary
from scholiast.cli.output.conversations import print_conversation, print_conversations, print_message_hits
from scholiast.core.formatting import format_count
from scholiast.core.serialization import to_json


@click.command("recall", context_settings=FREE_TEXT_SETTINGS)
@click.argument("words", nargs=-1, required=True, metavar="QUERY")
@create_limit_option(10, "messages")
@click.option("--since", metavar="DATE", help="Search from this day, month or time, such as 2027-01-31 or yesterday.")
@click.option("--until", metavar="DATE", help="Search up to and including this day, month or time.")
@click.option("--keywords", "keywords_only", is_flag=True, help="Use only keyword search, which loads no encoder.")
@quick_option
@json_option
def search_messages(
    words: tuple[str, ...],
    limit: int,
    since: str | None,
    until: str | None,
    keywords_only: bool,
    quick: bool,
    as_json: bool,
) -> None:
    """Search past conversations by keywords, meaning and date."""
    query = " ".join(words)
    settings = {"search.embedder": "", "search.reranker": ""} if keywords_only else {}
    with open_expert(settings, preload=select_search_encoders(rerank=not quick)) as expert:
        hits = expert.recall(query, limit, since, until, rerank=not quick)
        print_search_warnings(hits.degraded)
        print_result(hits, as_json, partial(print_message_hits, query=query))


@click.group("conversations", cls=ListByDefaultGroup, commands=[create_purge_command("conversation")])
def manage_conversations() -> None:
    """List, show, export and purge conversations."""


@manage_conversations.command("list")
@create_limit_option(20, "conversations")
@json_option
def list_conversations(limit: int, as_json: bool) -> None:
    """List the latest conversations."""
    with open_expert() as expert:
        print_result(expert.conversations.list(limit), as_json, print_conversations)


@manage_conversations.command("show")
@click.argument("conversation_id", metavar="ID")
@json_option
def show_conversation(conversation_id: str, as_json: bool) -> None:
    """Show every message of a conversation."""
    with open_expert() as expert:
        print_result(expert.conversations.show(conversation_id), as_json, print_conversation)


@manage_conversations.command("export")
@click.argument("conversation_ids", nargs=-1, metavar="[ID]...")
@click.option("-o", "--output", "output_file", type=click.File("wb"), default="-", help="Write to this file.")
def export_conversations(conversation_ids: tuple[str, ...], output_file: IO[bytes]) -> None:
    """Write conversations as JSON Lines that `import` reads. The default is all."""
    with open_expert() as expert:
        for conversation in expert.conversations.export(*conversation_ids):
            output_file.write(to_json(conversation) + b"\n")


@manage_conversations.command("embed")
@json_option
def embed_messages(as_json: bool) -> None:
    """Embed the messages that have no embedding yet."""
    with open_expert() as expert:
        embedded_count = expert.embed_conversations()
        print_summary({"embedded": embedded_count}, as_json, f"Embedded {format_count(embedded_count, 'message')}.")
