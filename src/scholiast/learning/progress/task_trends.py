"""The pass rate, steps and cost of each recurring task: the same request, workspace and checks."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from statistics import fmean, median

from scholiast.core.formatting import truncate_text
from scholiast.learning.progress.attempts import Attempt
from scholiast.learning.progress.changes import ChangeLog, Changes
from scholiast.learning.progress.comparison import Comparison, Metric, compute_fisher_test, compute_median_test
from scholiast.text.dates import to_local_datetime

MIN_SAMPLE_SIZE = 5  # attempts on each side of a comparison
_MAX_SAMPLE_SIZE = 20
_MAX_LISTED_TASKS = 30
_MAX_REQUEST_LENGTH = 300


@dataclass(frozen=True)
class TaskTrend:
    """The earliest attempts at a task, compared with as many of the latest."""

    request: str
    workspace: str
    checks: tuple[str, ...]
    is_job: bool  # a job does not see changes to instructions until it is upgraded
    attempt_count: int
    unfinished_count: int  # ended before their checks, and count as not passed
    idle_count: int  # passed a check of the workspace without changing a file, which shows no improvement
    first_time: datetime | None
    latest_time: datetime | None
    models: tuple[str, ...]  # in the order of their first use
    pass_rate: Comparison
    steps: Comparison  # this and `cost` cover the attempts that passed, since a failure can be cheap
    cost: Comparison  # in tokens if a call had no price, or if all were free
    changes: Changes


def compute_task_trends(attempts: Sequence[Attempt], change_log: ChangeLog) -> tuple[list[TaskTrend], int]:
    """Return the trends of the recurring tasks with the most `attempts`, and the number of other recurring tasks."""
    tasks = [(checks, group) for checks, group in _group_attempts(attempts) if len(group) > 1]
    tasks.sort(key=lambda task: (bool(task[0]), len(task[1])), reverse=True)
    trends = [_compute_trend(checks, group, change_log) for checks, group in tasks[:_MAX_LISTED_TASKS]]
    return trends, len(tasks) - len(trends)


def _group_attempts(attempts: Sequence[Attempt]) -> Iterator[tuple[tuple[str, ...], list[Attempt]]]:
    """Yield the checks and the attempts of each task.

    The checks of an unfinished attempt are not stored, so it joins the previous attempt, or else the next one.
    """
    attempts_by_request = defaultdict(list)
    for attempt in attempts:
        attempts_by_request[attempt.request.strip(), attempt.workspace].append(attempt)
    for group in attempts_by_request.values():
        checks = next((attempt.checks for attempt in group if attempt.checks is not None), ())
        attempts_by_checks = defaultdict(list)
        for attempt in group:
            if attempt.checks is not None:
                checks = attempt.checks
            attempts_by_checks[checks].append(attempt)
        yield from attempts_by_checks.items()


def _compute_trend(checks: tuple[str, ...], attempts: Sequence[Attempt], change_log: ChangeLog) -> TaskTrend:
    sample_size = min(len(attempts) // 2, _MAX_SAMPLE_SIZE)
    samples = (attempts[:sample_size], attempts[-sample_size:])
    has_costs = all(attempt.cost is not None for attempt in attempts) and any(attempt.cost for attempt in attempts)

    def is_measured(attempt: Attempt) -> bool:
        return not checks or (attempt.passed and not attempt.is_idle)

    def compare_medians(metric: Metric, get_value: Callable[[Attempt], float]) -> Comparison:
        before, after = ([get_value(each) for each in sample if is_measured(each)] for sample in samples)
        comparison = Comparison(
            metric, median(before) if before else None, median(after) if after else None, len(before), len(after)
        )
        if not checks:
            return replace(comparison, reason="Without a check, less work may mean a worse result.")
        if min(len(before), len(after)) < MIN_SAMPLE_SIZE:
            return replace(comparison, reason=f"A comparison needs {MIN_SAMPLE_SIZE} passed attempts on each side.")
        return replace(comparison, p_value=compute_median_test(before, after))

    if has_costs:
        cost = compare_medians("cost", lambda attempt: attempt.cost or 0)
    else:
        cost = compare_medians("tokens", lambda attempt: attempt.tokens)
    return TaskTrend(
        request=truncate_text(attempts[-1].request, _MAX_REQUEST_LENGTH),
        workspace=attempts[-1].workspace,
        checks=checks,
        is_job=attempts[-1].is_job,
        attempt_count=len(attempts),
        unfinished_count=sum(attempt.checks is None for attempt in attempts),
        idle_count=sum(attempt.passed and attempt.is_idle for attempt in attempts),
        first_time=to_local_datetime(attempts[0].time),
        latest_time=to_local_datetime(attempts[-1].time),
        models=tuple(dict.fromkeys(attempt.model for attempt in attempts)),
        pass_rate=_compare_pass_rates(*samples, has_checks=bool(checks)),
        steps=compare_medians("steps", lambda attempt: attempt.steps),
        cost=cost,
        changes=change_log.find_changes(attempts[0].time, attempts[-1].time),
    )


def _compare_pass_rates(earlier: Sequence[Attempt], later: Sequence[Attempt], has_checks: bool) -> Comparison:
    if not has_checks:
        return Comparison("pass_rate", None, None, 0, 0, reason="The task has no check.")
    before = [attempt.passed for attempt in earlier]
    after = [attempt.passed for attempt in later]
    comparison = Comparison("pass_rate", fmean(before), fmean(after), len(before), len(after))
    if len(before) < MIN_SAMPLE_SIZE:
        return replace(comparison, reason=f"A comparison needs {MIN_SAMPLE_SIZE} attempts on each side.")
    if sum(after) > sum(before):
        after = [attempt.passed and not attempt.is_idle for attempt in later]
        if sum(after) <= sum(before):
            return replace(comparison, reason="Later attempts passed without changing a file.")
    return replace(comparison, p_value=compute_fisher_test(before, after))
