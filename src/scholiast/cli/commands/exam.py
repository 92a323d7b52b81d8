"""The `exam` commands."""

from typing import IO, Any

import click

from scholiast.cli.context import open_expert
from scholiast.cli.groups import DefaultCommandGroup
from scholiast.cli.options import combine_options, json_option, model_option
from scholiast.cli.output.console import print_message, print_result
from scholiast.cli.output.exams import print_exam_history, print_exam_report
from scholiast.core.serialization import to_json

_SCORE_TOLERANCE = 1e-9  # For floating-point rounding.

_question_count_argument = click.argument(
    "question_count", type=click.IntRange(1, 1000), default=20, metavar="[NUMBER]"
)
_exam_options = combine_options(
    click.option(
        "--min",
        "min_score",
        type=click.FloatRange(0, 100),
        metavar="SCORE",
        help="Exit with status 1 below this score, given as 0.8 or 80.",
    ),
    click.option(
        "--quotes", "quotes_only", is_flag=True, help="Answer with quotes only, even if there is a chat model."
    ),
    model_option,
    json_option,
)


@click.group("exam", cls=DefaultCommandGroup, no_arguments_command="history", default_command="sit")
def manage_exams() -> None:
    """Test the expert's answers, and show the scores.

    `exam FILE` runs the questions in a YAML, JSON Lines or CSV file. With no FILE, it shows the scores so far.
    `exam sit --help` lists the options.
    """


@manage_exams.command("sit")
@click.argument("path", type=click.Path(exists=True, dir_okay=False), metavar="FILE")
@click.option("--practice", is_flag=True, help="Let the questions guide study. Otherwise they are held out.")
@click.option("--model-grades", is_flag=True, help="Also have the chat model grade the answers that code marked wrong.")
@_exam_options
def run_exam(
    path: str,
    practice: bool,
    model_grades: bool,
    min_score: float | None,
    quotes_only: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Run the exam questions in a file."""
    with open_expert(settings) as expert:
        report = expert.exam.run_exam(path, practice, quotes_only, model_grades)
        print_result(report, as_json, print_exam_report)
        _require_min_score(report.score, min_score)


@manage_exams.command("drill")
@_question_count_argument
@_exam_options
def run_quiz(question_count: int, min_score: float | None, quotes_only: bool, as_json: bool, **settings: Any) -> None:
    """Run a quiz that is generated from the sources."""
    with open_expert(settings) as expert:
        report = expert.exam.run_quiz(question_count, quotes_only)
        print_result(report, as_json, print_exam_report)
        _require_min_score(report.score, min_score)


@manage_exams.command("write")
@_question_count_argument
@click.option("-o", "--output", "output_file", type=click.File("xb"), default="-", help="Write to this new file.")
@model_option
def write_quiz(question_count: int, output_file: IO[bytes], **settings: Any) -> None:
    """Write generated questions as JSON Lines, to edit and run later."""
    with open_expert(settings) as expert:
        lines = [to_json(question) + b"\n" for question in expert.exam.write(question_count)]
        output_file.writelines(lines)


@manage_exams.command("history")
@json_option
def show_exam_history(as_json: bool) -> None:
    """Show the scores so far."""
    with open_expert() as expert:
        print_result(expert.exam.list_results(), as_json, print_exam_history)


def _require_min_score(score: float, min_score: float | None) -> None:
    """Exit with status 1 if `score` is below `min_score`, which is a percentage if it is greater than 1."""
    if min_score is None:
        return
    threshold = min_score if min_score <= 1 else min_score / 100
    if score < threshold - _SCORE_TOLERANCE:
        print_message(f"The score, {score:.1%}, is below {threshold:.1%}.", "red")
        raise SystemExit(1)
