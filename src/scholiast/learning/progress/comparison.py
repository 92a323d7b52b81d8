"""Comparisons of an earlier sample with a later one, by exact two-sided tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import comb
from statistics import median
from typing import Literal

SIGNIFICANCE_LEVEL = 0.05  # for all comparisons of one report together

Metric = Literal["score", "pass_rate", "steps", "tokens", "cost"]
Verdict = Literal["improved", "worse", "no_clear_change", "too_little_data"]


@dataclass(frozen=True)
class Comparison:
    """One metric, earlier and later. A score or a pass rate is a fraction, and any other value is a median."""

    metric: Metric
    before: float | None  # None if `before_count` is 0
    after: float | None
    before_count: int  # the sample size: questions or attempts
    after_count: int
    p_value: float | None = None  # None if it was not tested; not adjusted for the number of comparisons
    verdict: Verdict = "too_little_data"
    reason: str = ""  # why it was not tested

    @property
    def is_rate(self) -> bool:
        return self.metric in ("score", "pass_rate")


def decide_verdict(comparison: Comparison, test_count: int) -> Comparison:
    """Return `comparison` with its verdict, with a Bonferroni correction for `test_count` tests in the report."""
    if comparison.p_value is None or comparison.before is None or comparison.after is None:
        return comparison
    if comparison.p_value * test_count > SIGNIFICANCE_LEVEL or comparison.before == comparison.after:
        return replace(comparison, verdict="no_clear_change")
    has_increased = comparison.after > comparison.before
    return replace(comparison, verdict="improved" if has_increased == comparison.is_rate else "worse")


def compute_sign_test(gained_count: int, lost_count: int) -> float:
    """Return the p-value of the exact McNemar test, given the pairs that changed in each direction."""
    changed_count = gained_count + lost_count
    tail = sum(comb(changed_count, count) for count in range(min(gained_count, lost_count) + 1))
    return min(1.0, 2 * tail / (1 << changed_count))


def compute_fisher_test(before: Sequence[bool], after: Sequence[bool]) -> float:
    """Return the p-value of Fisher's exact test that `before` and `after` have the same rate."""
    true_count = sum(before) + sum(after)

    def count_arrangements(true_count_before: int) -> int:
        return comb(len(before), true_count_before) * comb(len(after), true_count - true_count_before)

    observed_count = count_arrangements(sum(before))
    counts = [count_arrangements(count) for count in range(true_count + 1)]
    return sum(count for count in counts if count <= observed_count) / sum(counts)


def compute_median_test(before: Sequence[float], after: Sequence[float]) -> float:
    """Return the p-value of Mood's exact median test. Ties with the median join the smaller side."""
    values = [*before, *after]
    pooled_median = median(values)
    are_ties_high = sum(value > pooled_median for value in values) < sum(value < pooled_median for value in values)

    def is_high(value: float) -> bool:
        return value > pooled_median or (are_ties_high and value == pooled_median)

    return compute_fisher_test([is_high(value) for value in before], [is_high(value) for value in after])
