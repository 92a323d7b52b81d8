"""The wording of a progress report, which the command line and the web app share."""

from scholiast.core.formatting import format_count, format_dollars
from scholiast.learning.progress.changes import Changes
from scholiast.learning.progress.comparison import Comparison
from scholiast.learning.progress.exam_trends import ExamTrend
from scholiast.learning.progress.task_trends import TaskTrend

_METRIC_LABELS = {
    "score": "held-out score",
    "pass_rate": "first-attempt pass rate",
    "steps": "median steps",
    "tokens": "median tokens",
    "cost": "median cost",
}
_MIN_SHOWN_P_VALUE = 0.001


def format_metric(comparison: Comparison) -> str:
    return _METRIC_LABELS[comparison.metric]


def format_samples(comparison: Comparison) -> tuple[str, str]:
    """Return the earlier and the later value of `comparison`, each with its sample size."""

    def format_sample(value: float | None, count: int) -> str:
        if value is None:
            return "-"
        if comparison.is_rate:
            return f"{value:.0%} ({round(value * count)} of {count})"
        text = format_dollars(value) if comparison.metric == "cost" else f"{value:,.1f}".removesuffix(".0")
        return f"{text} ({format_count(count, 'attempt')})"

    before = format_sample(comparison.before, comparison.before_count)
    return before, format_sample(comparison.after, comparison.after_count)


def format_verdict(comparison: Comparison) -> str:
    return comparison.verdict.replace("_", " ")


def format_evidence(comparison: Comparison) -> str:
    """Return the p-value of `comparison`, or why it has none."""
    if comparison.p_value is None:
        return comparison.reason
    if comparison.p_value < _MIN_SHOWN_P_VALUE:
        return f"p < {_MIN_SHOWN_P_VALUE}"
    return f"p = {comparison.p_value:.3f}"


def format_changes(changes: Changes) -> str:
    counts = {
        "new or updated source": changes.source_count,
        "instruction change": changes.instruction_count,
        "feedback change": changes.feedback_count,
    }
    return ", ".join(format_count(count, noun) for noun, count in counts.items() if count) or "none recorded"


def list_exam_notes(trend: ExamTrend) -> list[str]:
    notes = []
    if trend.run_count > 1:
        notes.append(f"Since the first run: {trend.gained_count} newly right, {trend.lost_count} newly wrong.")
    if trend.feedback_question_count:
        questions = format_count(trend.feedback_question_count, "question")
        notes.append(f"Left out of every run: {questions} with feedback, and so no longer held out.")
        if trend.score.verdict == "no_clear_change":
            notes.append("In the test, such a question counts only against a difference.")
    if trend.changed_question_count:
        notes.append(f"Left out: {format_count(trend.changed_question_count, 'new or edited question')}.")
    if trend.omitted_run_count:
        notes.append(f"Left out: {format_count(trend.omitted_run_count, 'run')} with mostly different questions.")
    return notes


def list_task_notes(trend: TaskTrend) -> list[str]:
    notes = []
    if len(trend.models) > 1:
        notes.append(f"The model changed: {', then '.join(trend.models)}.")
    if trend.unfinished_count and trend.checks:
        notes.append(f"Counted as not passed: {format_count(trend.unfinished_count, 'unfinished attempt')}.")
    if trend.idle_count:
        attempts = format_count(trend.idle_count, "attempt")
        notes.append(f"{attempts} passed without changing a file, perhaps on earlier work. That is no improvement.")
    if trend.is_job and trend.changes.instruction_count:
        notes.append("A job sees changed instructions only after `jobs upgrade`.")
    return notes
