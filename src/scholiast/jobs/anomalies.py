"""Detects a job run that uses far more steps or money than the job's recent runs."""

import math
from collections.abc import Sequence
from statistics import median

from scholiast.core.settings.schema import Settings
from scholiast.jobs.run_repository import JobRun

BASELINE_RUN_COUNT = 20
_MIN_BASELINE_RUN_COUNT = 3
_ANOMALY_FACTOR = 3
_STEP_TOLERANCE = 2


def detect_anomaly(baseline_runs: Sequence[JobRun], step_count: int, cost: float, settings: Settings) -> str:
    """Describe how `step_count` or `cost` exceeds that of `baseline_runs`, or return "" if neither does."""
    if len(baseline_runs) < _MIN_BASELINE_RUN_COUNT:
        return ""
    median_steps = median(run.steps for run in baseline_runs)
    step_threshold = max(_compute_threshold(median_steps, settings.agent.max_steps), median_steps + _STEP_TOLERANCE)
    if median_steps and step_count > step_threshold:
        return f"It has taken {step_count:.4g} steps, and usually takes {median_steps:.4g}."
    median_cost = median(run.cost or 0 for run in baseline_runs)
    cost_threshold = max(_compute_threshold(median_cost, settings.budget.run_dollars), median_cost)
    if median_cost and cost > cost_threshold:
        return f"It has taken {cost:.4g} dollars, and usually takes {median_cost:.4g}."
    return ""


def _compute_threshold(median_value: float, limit: float | None) -> float:
    """Return a multiple of `median_value`, or the midpoint between it and `limit` if that is lower."""
    midpoint = (median_value + limit) / 2 if limit else math.inf
    return min(_ANOMALY_FACTOR * median_value, midpoint)
