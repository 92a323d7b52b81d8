"""Printing the report on whether an expert is improving."""

from collections.abc import Iterable, Sequence

import click

from scholiast.cli.output.console import print_text, shorten_path
from scholiast.cli.output.tables import print_table
from scholiast.core.formatting import collapse_whitespace, format_count
from scholiast.learning.progress import formatting
from scholiast.learning.progress.changes import Changes
from scholiast.learning.progress.comparison import Comparison
from scholiast.learning.progress.exam_trends import ExamTrend
from scholiast.learning.progress.report import ProgressReport
from scholiast.learning.progress.task_trends import TaskTrend


def print_progress_report(report: ProgressReport) -> None:
    print_text(report.summary, bold=True)
    _print_lines(report.notes)
    for exam_trend in report.exams:
        _print_exam_trend(exam_trend)
    for task_trend in report.tasks:
        _print_task_trend(task_trend)


def _print_exam_trend(trend: ExamTrend) -> None:
    print_text(f"\nExam {shorten_path(trend.exam)}, answered by {trend.answered_by}", bold=True)
    _print_comparisons([trend.score])
    click.echo()
    rows = [
        (
            f"{point.time:%F %R}",
            f"{point.right_count} of {trend.question_count}",
            point.passage_count,
            "" if point.changes is None else _format_changes(point.changes),
        )
        for point in trend.points
    ]
    print_table(("run", "right", "passages", "changes before it"), rows)
    _print_lines(formatting.list_exam_notes(trend))


def _print_task_trend(trend: TaskTrend) -> None:
    print_text(f"\nTask: {collapse_whitespace(trend.request)}", bold=True)
    period = f"{trend.first_time:%F} to {trend.latest_time:%F}"
    _print_lines([f"{format_count(trend.attempt_count, 'attempt')} in {shorten_path(trend.workspace)}, {period}"])
    _print_lines(f"Check: {check}" for check in trend.checks)
    _print_comparisons([trend.pass_rate, trend.steps, trend.cost])
    _print_lines([f"Changes in between: {_format_changes(trend.changes)}", *formatting.list_task_notes(trend)])


def _print_comparisons(comparisons: Sequence[Comparison]) -> None:
    rows = [
        (
            formatting.format_metric(comparison),
            *formatting.format_samples(comparison),
            formatting.format_verdict(comparison),
            formatting.format_evidence(comparison),
        )
        for comparison in comparisons
    ]
    print_table(("measure", "earlier", "later", "verdict", "why"), rows)


def _format_changes(changes: Changes) -> str:
    summaries = [f"{change.id} {change.summary}" for change in changes.instructions]
    return "; ".join([formatting.format_changes(changes), *summaries])


def _print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print_text(collapse_whitespace(line))
