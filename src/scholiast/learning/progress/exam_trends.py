"""Held-out exam scores over time, on the questions that every compared run shares."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from scholiast.curriculum.exam_outcomes import ExamRun
from scholiast.learning.progress.changes import ChangeLog, Changes
from scholiast.learning.progress.comparison import Comparison, compute_sign_test
from scholiast.text.dates import to_local_datetime

MIN_QUESTION_COUNT = 10
_MAX_LISTED_RUNS = 12


@dataclass(frozen=True)
class ExamPoint:
    time: datetime | None
    right_count: int
    score: float | None  # None if no question is comparable
    passage_count: int
    changes: Changes | None  # since the previous point; None for the first


@dataclass(frozen=True)
class ExamTrend:
    """The runs of one exam file with one answering model and one grader."""

    exam: str
    answered_by: str
    grader: str
    run_count: int  # that were compared
    question_count: int  # that each of those runs asked, and that are still held out
    feedback_question_count: int  # left out, as the owner gave feedback on them or on a paraphrase
    changed_question_count: int  # of the latest run: left out, as an earlier run lacks them or expects other answers
    omitted_run_count: int  # earlier runs that share too few questions with the latest
    gained_count: int  # wrong in the first run and right in the latest
    lost_count: int
    points: tuple[ExamPoint, ...]  # the first run and the latest ones, oldest first
    score: Comparison  # of the first run with the latest


def compute_exam_trends(exam_runs: Sequence[ExamRun], change_log: ChangeLog) -> list[ExamTrend]:
    """Return a trend for each series in `exam_runs`, which are oldest first. The latest series is first."""
    series = defaultdict(list)
    for exam_run in exam_runs:
        series[exam_run.exam, exam_run.answered_by, exam_run.grader].append(exam_run)
    ordered_series = sorted(series.values(), key=lambda runs: runs[-1].time, reverse=True)
    return [_compute_trend(runs, change_log) for runs in ordered_series]


def _compute_trend(all_runs: Sequence[ExamRun], change_log: ChangeLog) -> ExamTrend:
    runs, shared_versions = _select_comparable_runs(all_runs)
    latest_run = runs[-1]
    feedback_versions = shared_versions & {
        outcome.version
        for run in runs
        for outcome in run.outcomes
        if outcome.used_feedback or outcome.key in change_log.feedback_question_keys
    }
    versions = shared_versions - feedback_versions

    points = []
    listed_runs = [runs[0], *runs[1:][1 - _MAX_LISTED_RUNS :]]
    for index, run in enumerate(listed_runs):
        right_count = len(versions - _get_wrong_versions(run))
        changes = change_log.find_changes(listed_runs[index - 1].time, run.time) if index else None
        score = right_count / len(versions) if versions else None
        points.append(ExamPoint(to_local_datetime(run.time), right_count, score, run.passage_count, changes))

    gained = (_get_wrong_versions(runs[0]) - _get_wrong_versions(latest_run)) & shared_versions
    lost = (_get_wrong_versions(latest_run) - _get_wrong_versions(runs[0])) & shared_versions
    comparison = Comparison("score", points[0].score, points[-1].score, len(versions), len(versions))
    if len(runs) == 1:
        reason = "There is one comparable run. Run the same exam again after a change."
        comparison = replace(comparison, before=None, before_count=0, reason=reason)
    elif len(versions) < MIN_QUESTION_COUNT:
        comparison = replace(comparison, reason=f"A comparison needs {MIN_QUESTION_COUNT} held-out questions.")
    else:
        comparison = replace(comparison, p_value=_compute_p_value(gained, lost, feedback_versions))
    return ExamTrend(
        exam=latest_run.exam,
        answered_by=latest_run.answered_by,
        grader=latest_run.grader,
        run_count=len(runs),
        question_count=len(versions),
        feedback_question_count=len(feedback_versions),
        changed_question_count=len(_get_versions(latest_run) - shared_versions),
        omitted_run_count=len(all_runs) - len(runs),
        gained_count=len(gained & versions),
        lost_count=len(lost & versions),
        points=tuple(points),
        score=comparison,
    )


def _compute_p_value(gained: set[str], lost: set[str], feedback_versions: set[str]) -> float:
    """A question in `feedback_versions` can count against a difference, but never for it.

    Feedback goes to missed questions, so dropping those would turn equal gains and losses into an improvement.
    """
    has_increased = len(gained - feedback_versions) > len(lost - feedback_versions)
    supporting, opposing = (gained, lost) if has_increased else (lost, gained)
    supporting_count = len(supporting - feedback_versions)
    return compute_sign_test(supporting_count, len(opposing)) if supporting_count > len(opposing) else 1.0


def _get_wrong_versions(run: ExamRun) -> set[str]:
    return {outcome.version for outcome in run.outcomes if not outcome.right}


def _select_comparable_runs(runs: Sequence[ExamRun]) -> tuple[list[ExamRun], set[str]]:
    """Return the `runs` that together share at least half of the latest run's questions, and those questions."""
    shared_versions = _get_versions(runs[-1])
    min_count = len(shared_versions) / 2
    comparable_runs = []
    for run in reversed(runs):
        remaining_versions = shared_versions & _get_versions(run)
        if len(remaining_versions) >= min_count:
            shared_versions = remaining_versions
            comparable_runs.append(run)
    return comparable_runs[::-1], shared_versions


def _get_versions(run: ExamRun) -> set[str]:
    """Return the versions of the questions of `run`. A question that the file repeats counts once."""
    return set({outcome.key: outcome.version for outcome in run.outcomes}.values())
