"""Printing exam reports and the score history."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from scholiast.cli.output.console import print_message, print_text, shorten_path
from scholiast.cli.output.tables import print_table
from scholiast.core.formatting import format_count, format_dollars, truncate_text

if TYPE_CHECKING:
    from scholiast.curriculum.exams import ExamResult, ExamScore, GradedAnswer, ReportCard

_SPARKLINE_CHARACTERS = "▁▂▃▄▅▆▇█"
_MAX_SPARKLINE_LENGTH = 40
_MAX_LISTED_WRONG_ANSWERS = 10
_MAX_ANSWER_LENGTH = 200

# The display names of the stored question set names.
_SET_LABELS = {"sealed": "held-out", "drill": "quiz"}
_COLUMN_TITLES_BY_FIELD = {
    "score": "score",
    "keyword_search": "keyword search",
    "model_alone": "model alone",
    "model_graded": "graded by a model",
}


def print_exam_report(report: ReportCard) -> None:
    """Print the scores, the metrics and the wrong answers in `report`."""
    print_text(f"{_format_exam_name(report.exam)}: {report.score:.0%}, answered by {report.answered_by}\n", bold=True)
    _print_scores("set", {_format_set_name(name): score for name, score in report.sets.items()})
    is_generated_quiz = list(report.sets) == ["drill"]
    if len(report.topics) > 1 and not is_generated_quiz:
        click.echo()
        _print_scores("topic", report.topics)
    click.echo()
    _print_metrics(report)
    _print_wrong_answers([result for result in report.results if not result.right])


def print_exam_history(results: Sequence[ExamResult]) -> None:
    """Print a table with one row for each question set in each of `results`."""
    if not results:
        print_message("No exam has been run yet. Try: scholiast exam FILE, or scholiast exam drill")
        return
    rows = [
        (
            f"{result.time:%F %R}",
            _format_exam_name(result.exam),
            _format_set_name(set_name),
            result.passages,
            _format_percentage(score.score),
            _format_percentage(score.keyword_search),
        )
        for result in results
        for set_name, score in result.sets.items()
    ]
    print_table(("time", "exam", "set", "passages", "score", "keyword search"), rows)


def _print_scores(title: str, scores: dict[str, ExamScore]) -> None:
    """Print `scores` as a table, without the columns that have no value."""
    field_names = [
        field_name
        for field_name in _COLUMN_TITLES_BY_FIELD
        if any(getattr(score, field_name) is not None for score in scores.values())
    ]
    rows = []
    for name, score in scores.items():
        percentages = [_format_percentage(getattr(score, field_name)) for field_name in field_names]
        rows.append((name, score.questions, *percentages))
    column_titles = [_COLUMN_TITLES_BY_FIELD[field_name] for field_name in field_names]
    print_table((title, "questions", *column_titles), rows)


def _print_metrics(report: ReportCard) -> None:
    metrics = {
        "right refusals": _format_percentage(report.right_refusals),
        "wrong refusals": _format_percentage(report.wrong_refusals),
        "citation accuracy": _format_percentage(report.citation_accuracy),
        "cost": f"{format_dollars(report.cost)}, {format_count(report.tokens, 'token')}",
    }
    history = report.curve
    if len(history) > 1:
        for set_name in report.sets:
            scores = [result.sets[set_name].score for result in history if set_name in result.sets]
            metrics[f"{_format_set_name(set_name)} over time"] = _format_trend(scores[-_MAX_SPARKLINE_LENGTH:])
    for label, value in metrics.items():
        click.echo(f"{label:19}{value}")


def _print_wrong_answers(results: Sequence[GradedAnswer]) -> None:
    for result in results[:_MAX_LISTED_WRONG_ANSWERS]:
        expected = " | ".join(result.expected) or "a refusal"
        actual = "refused"
        if result.status != "unknown":
            actual = f'answered "{truncate_text(result.answer, _MAX_ANSWER_LENGTH)}"'
        print_text(f"\n✗ {result.question}\n  expected {expected}; {actual}")
    omitted_count = len(results) - _MAX_LISTED_WRONG_ANSWERS
    if omitted_count > 0:
        print_message(f"\n{omitted_count} more answers were wrong. --json lists all.")
    if any(result.purpose == "sealed" for result in results):
        print_message("\nHeld-out questions stay out of the plan. To guide study, run other questions with --practice.")


def _format_trend(scores: Sequence[float]) -> str:
    max_index = len(_SPARKLINE_CHARACTERS) - 1
    sparkline = "".join(_SPARKLINE_CHARACTERS[round(score * max_index)] for score in scores)
    return f"{sparkline} {scores[0]:.0%} to {scores[-1]:.0%}"


def _format_exam_name(name: str) -> str:
    """Return the display name of an exam. `name` is its path, or "drills" for a generated quiz."""
    return "generated quiz" if name == "drills" else shorten_path(name)


def _format_set_name(name: str) -> str:
    return _SET_LABELS.get(name, name)


def _format_percentage(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.0%}"
