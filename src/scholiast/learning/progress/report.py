"""The report that `Expert.progress` returns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from scholiast.core.formatting import format_count
from scholiast.curriculum.exam_outcomes import list_held_out_runs
from scholiast.learning.progress.attempts import load_first_attempts
from scholiast.learning.progress.changes import ChangeLog
from scholiast.learning.progress.comparison import Comparison, Verdict, decide_verdict
from scholiast.learning.progress.exam_trends import MIN_QUESTION_COUNT, ExamTrend, compute_exam_trends
from scholiast.learning.progress.task_trends import MIN_SAMPLE_SIZE, TaskTrend, compute_task_trends
from scholiast.store.database import Database

OverallVerdict = Verdict | Literal["mixed"]


@dataclass(frozen=True)
class ProgressReport:
    verdict: OverallVerdict
    summary: str
    comparison_count: int  # that had enough data for a test
    exams: tuple[ExamTrend, ...]
    tasks: tuple[TaskTrend, ...]
    notes: tuple[str, ...]  # what was left out


def create_progress_report(database: Database) -> ProgressReport:
    """Compare the earlier with the later results in `database`. No model is called."""
    with database.read() as connection:
        change_log = ChangeLog(connection)
        exam_runs = list_held_out_runs(connection)
        exams = compute_exam_trends([run for run in exam_runs if run.outcomes], change_log)
        tasks, omitted_task_count = compute_task_trends(load_first_attempts(connection), change_log)

    test_count = sum(comparison.p_value is not None for comparison in _list_comparisons(exams, tasks))
    exams = [replace(trend, score=decide_verdict(trend.score, test_count)) for trend in exams]
    tasks = [
        replace(
            trend,
            pass_rate=decide_verdict(trend.pass_rate, test_count),
            steps=decide_verdict(trend.steps, test_count),
            cost=decide_verdict(trend.cost, test_count),
        )
        for trend in tasks
    ]
    notes = []
    if old_run_count := sum(not run.outcomes for run in exam_runs):
        notes.append(
            f"Left out: {format_count(old_run_count, 'exam run')} from an earlier version, which did not record "
            "the questions or the grader."
        )
    if omitted_task_count:
        notes.append(f"Left out: {format_count(omitted_task_count, 'recurring task')} with fewer checked attempts.")
    verdict, summary = _summarize_verdicts(_list_comparisons(exams, tasks), test_count)
    return ProgressReport(verdict, summary, test_count, tuple(exams), tuple(tasks), tuple(notes))


def _list_comparisons(exams: Sequence[ExamTrend], tasks: Sequence[TaskTrend]) -> list[Comparison]:
    task_comparisons = [comparison for task in tasks for comparison in (task.pass_rate, task.steps, task.cost)]
    return [*(exam.score for exam in exams), *task_comparisons]


def _summarize_verdicts(comparisons: Sequence[Comparison], test_count: int) -> tuple[OverallVerdict, str]:
    if not test_count:
        return "too_little_data", (
            f"There is too little data to tell. Run one exam of at least {MIN_QUESTION_COUNT} held-out questions "
            f"twice, or one task with a check {2 * MIN_SAMPLE_SIZE} times."
        )
    counts = Counter(comparison.verdict for comparison in comparisons)
    tested = format_count(test_count, "comparison")
    if counts["improved"] and counts["worse"]:
        return "mixed", f"The results are mixed: {counts['improved']} better and {counts['worse']} worse, of {tested}."
    if counts["improved"]:
        return "improved", f"It has improved in {counts['improved']} of {tested}, and is clearly worse in none."
    if counts["worse"]:
        return "worse", f"It has become worse in {counts['worse']} of {tested}, and is clearly better in none."
    return "no_clear_change", f"There is no clear change in {tested}: chance could explain any difference."
