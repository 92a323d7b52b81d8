"""The `teach` command."""

from typing import IO, Any

import click

from scholiast.cli.consent import get_consent_callback
from scholiast.cli.context import open_expert
from scholiast.cli.options import check_options, json_option, pop_checks, run_setting_options
from scholiast.cli.output.console import print_result
from scholiast.cli.output.proposals import print_learning_model_warning, print_teaching_result
from scholiast.cli.signals import exit_on_termination_signals
from scholiast.core.errors import MisuseError


@click.command("teach")
@click.argument("words", nargs=-1, metavar="[TASK]")
@check_options
@click.option("--note", metavar="TEXT", default="", help="A hint for the task. With no task, the text to learn.")
@click.option("--note-file", type=click.File("rb"), help="Read the note from this file.")
@click.option("--skill", "skill_name", metavar="NAME", help="The skill that the note creates or is added to.")
@click.option(
    "--from",
    "proposal_id",
    metavar="ID",
    help="An unverified proposal, to verify with checks or --good, or to rewrite as your own --note.",
)
@click.option("--good", "mark_passed", is_flag=True, help="With --from: confirm that the proposal's run was right.")
@click.option(
    "--attempts",
    "max_attempts",
    type=click.IntRange(1),
    metavar="N",
    default=3,
    show_default=True,
    help="The maximum number of attempts.",
)
@run_setting_options
@json_option
def teach_expert(
    words: tuple[str, ...],
    note: str,
    note_file: IO[bytes] | None,
    skill_name: str | None,
    proposal_id: str | None,
    mark_passed: bool,
    max_attempts: int,
    as_json: bool,
    **options: Any,
) -> None:
    """Teach a task until its checks pass, or teach from a note."""
    from scholiast.cli.output.events import print_event
    from scholiast.documents.decoding import decode_text

    exit_on_termination_signals()
    checks = pop_checks(options)
    if note_file:
        note = decode_text(note_file.read())
    if not (words or note or proposal_id):
        raise MisuseError("Give a TASK with a check, a --note, or --from ID.")
    if mark_passed and not proposal_id:
        raise MisuseError("--good requires --from ID, the unverified proposal to confirm.")
    with open_expert(options) as expert:
        print_learning_model_warning(expert)
        if mark_passed and proposal_id:
            result = expert.teach.verify_proposal(proposal_id)
        elif note and not words and not checks:
            result = expert.teach.learn_from_note(note, skill_name, proposal_id)
        else:
            task = " ".join(words)
            result = expert.teach.learn_from_task(
                task, checks, note, proposal_id, max_attempts, consent=get_consent_callback(), on_event=print_event
            )
        print_result(result, as_json, print_teaching_result)
    if result.status == "failed":
        raise SystemExit(1)
