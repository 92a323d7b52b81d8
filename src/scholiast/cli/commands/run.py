"""The `chat`, `run` and `usage` commands."""

from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from scholiast.cli.consent import get_consent_callback
from scholiast.cli.context import get_expert_option, open_expert, open_expert_registry
from scholiast.cli.options import check_options, combine_options, json_option, pop_checks, run_setting_options
from scholiast.cli.output.checkpoints import print_changed_files
from scholiast.cli.output.console import print_message, print_result, print_text
from scholiast.cli.output.experts import print_usage
from scholiast.cli.output.proposals import print_conversation_proposals
from scholiast.cli.piped_input import read_piped_input
from scholiast.cli.signals import exit_on_termination_signals
from scholiast.core.errors import MisuseError

if TYPE_CHECKING:
    from scholiast.agent.conversation import Conversation
    from scholiast.agent.events import Result
    from scholiast.expert import Expert
    from scholiast.models.messages import ImagePart

_conversation_options = combine_options(
    click.option("-c", "--continue", "resume_latest", is_flag=True, help="Resume the latest conversation."),
    click.option("-r", "--resume", "resume_id", metavar="ID", help="Resume this conversation."),
    check_options,
    run_setting_options,
)


@click.command("chat")
@_conversation_options
def start_chat(resume_latest: bool, resume_id: str | None, **options: Any) -> None:
    """Chat with the expert, which works in the current directory.

    The limits apply to each turn.
    """
    exit_on_termination_signals()
    checks = pop_checks(options)
    with open_expert(options) as expert:
        from scholiast.cli.chat.repl import run_repl
        from scholiast.cli.chat.session import ChatSession

        resume_id = _resolve_resume_id(expert, resume_latest, resume_id)
        run_repl(ChatSession(expert, resume_id, checks))


@click.command("run")
@click.argument("words", nargs=-1, metavar="[PROMPT]")
@click.option("--image", "image_paths", multiple=True, metavar="FILE", help="Attach an image. Can be repeated.")
@_conversation_options
@json_option
def run_prompt(
    words: tuple[str, ...],
    image_paths: tuple[str, ...],
    resume_latest: bool,
    resume_id: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Run one task in the current directory, and print the answer.

    Standard input is appended to the prompt, or replaces it, as untrusted text. End with - to wait for a slow pipe.
    """
    from scholiast.cli.output.events import print_event, print_run_failure

    exit_on_termination_signals()
    ends_with_dash = words[-1:] == ("-",)
    prompt = " ".join(words[:-1] if ends_with_dash else words)
    checks = pop_checks(options)
    with open_expert(options) as expert:
        resume_id = _resolve_resume_id(expert, resume_latest, resume_id)
        consent_callback = get_consent_callback()
        with expert.converse(resume=resume_id, consent=consent_callback, checks=checks, origin="run") as conversation:
            images = [conversation.load_image(path) for path in image_paths]
            piped_text = read_piped_input(wait_indefinitely=ends_with_dash or not (prompt or images))
            result = _run_turn(conversation, prompt, piped_text, images)
        print_result(result, as_json, lambda _: print_text(result.text, nl=bool(result.text)))
        print_event(result)
        print_changed_files(result.changed_files)
        print_conversation_proposals(expert, result.conversation)
        expert.reflect_later()
    if result.status != "done":
        print_run_failure(result)
        raise SystemExit(1)


@click.command("usage")
@click.option(
    "--days",
    type=click.IntRange(1, 36500),
    metavar="N",
    default=30,
    show_default=True,
    help="The number of days to include.",
)
@json_option
def show_usage(days: int, as_json: bool) -> None:
    """Show model usage and cost, by expert, day and purpose.

    It covers every expert, unless -e names one.
    """
    print_result(open_expert_registry().list_usage(days, get_expert_option()), as_json, print_usage)


def _resolve_resume_id(expert: Expert, resume_latest: bool, resume_id: str | None) -> str | None:
    if resume_latest and resume_id:
        raise MisuseError("Give --continue or --resume, not both.")
    return expert.conversations.get_latest_id() if resume_latest else resume_id


def _run_turn(conversation: Conversation, prompt: str, piped_text: str, images: list[ImagePart]) -> Result:
    """Print the events of one turn, and return its result. Ctrl-C exits with status 1."""
    from scholiast.agent.events import Result
    from scholiast.cli.output.events import print_event

    try:
        with closing(conversation.send(prompt, piped_text, images=images)) as events:
            for event in events:
                if isinstance(event, Result):
                    result = event
                else:
                    print_event(event)
    except KeyboardInterrupt:
        print_message(f"Stopped. To continue: scholiast chat --resume {conversation.id}", "yellow")
        raise SystemExit(1) from None
    return result
