"""The `feedback` commands."""

from typing import TYPE_CHECKING

import click

from scholiast.cli.commands.purge import create_purge_command
from scholiast.cli.context import open_expert
from scholiast.cli.groups import ListByDefaultGroup
from scholiast.cli.options import FREE_TEXT_SETTINGS, combine_options, json_option
from scholiast.cli.output.console import print_result
from scholiast.cli.output.feedback import print_feedback, print_feedback_list

if TYPE_CHECKING:
    from scholiast.knowledge.feedback.service import FeedbackState

_question_argument = click.argument("words", nargs=-1, metavar="[QUESTION]")
_entry_options = combine_options(click.argument("feedback_id", metavar="ID"), json_option)
_answer_options = combine_options(
    _question_argument,
    click.option("--citation", type=click.IntRange(1), metavar="N", help="Only the answer's citation [N]."),
    json_option,
)


@click.group("feedback", cls=ListByDefaultGroup)
def manage_feedback() -> None:
    """Mark an answer right or wrong, or give the right passage.

    Feedback applies to QUESTION and its paraphrases. The default is the question that was asked last.
    """


@manage_feedback.command("list")
@click.option("--state", type=click.Choice(["pending", "active", "undone"]), help="List only this state.")
@json_option
def list_feedback(state: FeedbackState | None, as_json: bool) -> None:
    """List the feedback, newest first."""
    with open_expert() as expert:
        print_result(expert.feedback.list(state), as_json, print_feedback_list)


@manage_feedback.command("show")
@_entry_options
def show_feedback(feedback_id: str, as_json: bool) -> None:
    """Show an entry's quotes and history."""
    with open_expert() as expert:
        print_result(expert.feedback.show(feedback_id), as_json, print_feedback)


@manage_feedback.command("right", context_settings=FREE_TEXT_SETTINGS)
@_answer_options
def mark_answer_right(words: tuple[str, ...], citation: int | None, as_json: bool) -> None:
    """Keep giving the latest answer to QUESTION."""
    with open_expert() as expert:
        print_result(expert.feedback.mark_right(_join_question(words), citation), as_json, print_feedback)


@manage_feedback.command("wrong", context_settings=FREE_TEXT_SETTINGS)
@_answer_options
def mark_answer_wrong(words: tuple[str, ...], citation: int | None, as_json: bool) -> None:
    """Stop giving the latest answer to QUESTION."""
    with open_expert() as expert:
        print_result(expert.feedback.mark_wrong(_join_question(words), citation), as_json, print_feedback)


@manage_feedback.command("passage", context_settings=FREE_TEXT_SETTINGS)
@_question_argument
@click.option("--quote", default="", metavar="TEXT", help="Some words of the passage.")
@click.option("--source", default="", metavar="SOURCE", help="The file or URL that has the passage.")
@click.option("--section", default="", metavar="HEADING", help="The section that has it, as for `read`.")
@json_option
def give_passage(words: tuple[str, ...], quote: str, source: str, section: str, as_json: bool) -> None:
    """Give the passage that answers QUESTION.

    Without --quote, it is the part of the source or section that fits the question best.
    """
    with open_expert() as expert:
        entry = expert.feedback.give_passage(_join_question(words), quote=quote, source=source, section=section)
        print_result(entry, as_json, print_feedback)


@manage_feedback.command("undo")
@_entry_options
def undo_feedback(feedback_id: str, as_json: bool) -> None:
    """Deactivate an entry, or reject a pending one. It stays in the log."""
    with open_expert() as expert:
        print_result(expert.feedback.undo(feedback_id), as_json, print_feedback)


@manage_feedback.command("approve")
@_entry_options
def approve_feedback(feedback_id: str, as_json: bool) -> None:
    """Activate an entry that is pending or undone."""
    with open_expert() as expert:
        print_result(expert.feedback.approve(feedback_id), as_json, print_feedback)


manage_feedback.add_command(create_purge_command("feedback"))


def _join_question(words: tuple[str, ...]) -> str | None:
    return " ".join(words) if words else None
