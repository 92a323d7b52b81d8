"""Check each value of a hypothesis against the values of a premise."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from scholiast.entailment.values.equality import convert_amounts, relate_values
from scholiast.entailment.values.extraction import extract_values
from scholiast.entailment.values.types import Value
from scholiast.entailment.values.units import get_units

_DIRECTIONS = {"at_most": -1, "less_than": -1, "at_least": 1, "more_than": 1}
_NEGATION_PATTERN = re.compile(r"\b(?:no|not|never|cannot|without|unless)\b|n['’]t\b", re.IGNORECASE)
_WORD_PATTERN = re.compile(r"[^\W\d]+|[%$€£]")
_CONTEXT_LENGTH = 40
# These keep the time linear. Further values of a premise support nothing, and those of a hypothesis are unsupported.
_MAX_PREMISE_VALUES = 512
_MAX_HYPOTHESIS_VALUES = 64


class ValuePair(NamedTuple):
    """A value of the premise, and the value of the hypothesis that it matches or conflicts with."""

    premise: Value
    hypothesis: Value


@dataclass(frozen=True, slots=True)
class ValueComparison:
    """The values of a hypothesis, grouped by how they compare with those of the premise.

    Attributes:
        matched: The values that the premise also has.
        conflicting: The values for which the premise has a different one of the same dimension. These are candidates
            only, because the premise's value may describe something else.
        unsupported: The other values that the premise lacks.
        reason: A description of the first conflicting or unsupported value, or "" if there is none.
        rewritten_hypothesis: The hypothesis with each equal value in the premise's notation.
    """

    matched: tuple[ValuePair, ...]
    conflicting: tuple[ValuePair, ...]
    unsupported: tuple[Value, ...]
    reason: str
    rewritten_hypothesis: str

    @property
    def is_supported(self) -> bool:
        """Whether the premise has every value of the hypothesis, which is necessary for entailment."""
        return not self.conflicting and not self.unsupported


def compare_values(premise: str, hypothesis: str) -> ValueComparison:
    """Compare the values in `hypothesis` with those in `premise`."""
    premise_values = _extract_cached_values(premise)[:_MAX_PREMISE_VALUES]
    hypothesis_values = _extract_cached_values(hypothesis)
    # "Cannot have more than 5" agrees with "at most 5", so the bounds of a negated text are left to the model.
    compares_bounds = not _NEGATION_PATTERN.search(f"{premise}\n{hypothesis}")
    matched: list[ValuePair] = []
    unmatched: list[Value] = []
    for value in hypothesis_values[:_MAX_HYPOTHESIS_VALUES]:
        if premise_value := _find_match(premise, premise_values, value, compares_bounds):
            matched.append(ValuePair(premise_value, value))
        else:
            unmatched.append(value)

    matched_values = [pair.premise for pair in matched]
    conflicting: list[ValuePair] = []
    unsupported: list[Value] = []
    for value in unmatched:
        if candidates := _find_conflicts(premise_values, value, matched_values):
            conflicting.append(ValuePair(_select_by_context(premise, candidates, hypothesis, value), value))
        elif not value.is_implicit:
            unsupported.append(value)
    unsupported += hypothesis_values[_MAX_HYPOTHESIS_VALUES:]
    reason = _format_reason(conflicting, unsupported)
    rewritten_hypothesis = _rewrite_hypothesis(hypothesis, matched)
    return ValueComparison(tuple(matched), tuple(conflicting), tuple(unsupported), reason, rewritten_hypothesis)


@lru_cache(maxsize=2048)
def _extract_cached_values(text: str) -> tuple[Value, ...]:
    return tuple(extract_values(text, include_implicit=True))


def _find_match(premise: str, premise_values: Sequence[Value], value: Value, compares_bounds: bool) -> Value | None:
    """Return the premise's value that supports `value`, preferring one with the same text."""
    matches = [
        candidate
        for candidate in premise_values
        if relate_values(candidate, value) in ("equal", "implied") or _has_detached_unit(premise, candidate, value)
        if not (compares_bounds and _have_opposite_bounds(candidate, value))
    ]
    if matches:
        return min(matches, key=lambda candidate: (candidate.text != value.text, candidate.is_implicit))
    return _find_spaced_code(premise, value) if value.dimension == "code" else None


def _has_detached_unit(premise: str, candidate: Value, value: Value) -> bool:
    """Return whether `candidate` is `value` with its unit stated elsewhere, as in "Timeout (seconds): 30"."""
    if candidate.dimension != "count" or candidate.is_implicit or not value.units or candidate.amount != value.amount:
        return False
    context = premise[max(candidate.start - 5 * _CONTEXT_LENGTH, 0) : candidate.end + _CONTEXT_LENGTH]
    return any(len(word) > 1 and get_units(word) == value.units for word in _WORD_PATTERN.findall(context))


def _find_spaced_code(premise: str, code: Value) -> Value | None:
    """Return the occurrence of `code` that `premise` writes with a space, such as "SHA 256" for "SHA-256"."""
    parts = re.findall(r"[\d.]+|[^\d.-]+", code.text)[:8]
    match = re.search(rf"\b{'[- ]?'.join(map(re.escape, parts))}(?!\.?\w)", premise, re.IGNORECASE)
    if match is None or re.sub("[- ]", "", match[0]).casefold() != code.name:
        return None
    return Value(match[0], match.start(), match.end(), "identifier", "code", name=code.name)


def _have_opposite_bounds(first: Value, second: Value) -> bool:
    return _DIRECTIONS.get(first.bound, 0) * _DIRECTIONS.get(second.bound, 0) < 0


def _find_conflicts(premise_values: Sequence[Value], value: Value, matched_values: Sequence[Value]) -> list[Value]:
    """Return the premise's values that differ from `value` and are not accounted for by a match."""
    if (value.is_implicit and value.dimension != "duration") or _is_in_any_range(value, premise_values):
        return []
    conflicts = []
    for candidate in premise_values:
        if candidate.is_implicit and candidate.dimension != "duration":
            continue
        relation = relate_values(candidate, value)
        if relation == "equal":  # it did not match, so the bounds are opposite
            return [candidate]
        if relation != "different" or _satisfies_bound(candidate, value) or _satisfies_bound(value, candidate):
            continue
        if not any(relate_values(candidate, matched_value) == "equal" for matched_value in matched_values):
            conflicts.append(candidate)
    return conflicts


def _compare_magnitudes(first: Value, second: Value) -> int:
    """Return 1 if `first` is greater, -1 if it is less, and 0 if the values are equal or have no order."""
    if first.kind != second.kind or first.period != second.period:
        return 0
    if first.kind == "quantity":
        first_amount, second_amount, _ = next(convert_amounts(first, second), (0, 0, 0))
        return (first_amount > second_amount) - (first_amount < second_amount)
    return (first.fields > second.fields) - (first.fields < second.fields)


def _satisfies_bound(value: Value, limit: Value) -> bool:
    """Return whether `value` is within `limit`, as 42 is "under 50". "At most 50" states a maximum, which 42 is not."""
    if value.bound in _DIRECTIONS or limit.bound not in ("less_than", "more_than"):
        return False
    return _compare_magnitudes(value, limit) == _DIRECTIONS[limit.bound]


def _is_in_any_range(value: Value, premise_values: Sequence[Value]) -> bool:
    return value.bound in ("exact", "approximate") and any(
        start.bound == "range_start" and _compare_magnitudes(start, value) == _compare_magnitudes(value, end) == -1
        for start, end in pairwise(premise_values)
    )


def _select_by_context(premise: str, candidates: Sequence[Value], hypothesis: str, value: Value) -> Value:
    """Return the candidate whose surrounding words are most like those of `value`."""
    words = _get_context_words(hypothesis, value)
    return max(candidates, key=lambda candidate: len(words & _get_context_words(premise, candidate)))


def _get_context_words(text: str, value: Value) -> set[str]:
    context = text[max(value.start - _CONTEXT_LENGTH, 0) : value.end + _CONTEXT_LENGTH // 2]
    return set(_WORD_PATTERN.findall(context.casefold()))


def _format_reason(conflicting: Sequence[ValuePair], unsupported: Sequence[Value]) -> str:
    if conflicting:
        return f"{_format_value(conflicting[0].hypothesis)} differs from {_format_value(conflicting[0].premise)}"
    if unsupported:
        return f"the source does not state {_format_value(unsupported[0])}"
    return ""


def _format_value(value: Value) -> str:
    if value.bound not in _DIRECTIONS:
        return value.text
    if value.kind != "quantity" and value.bound in ("less_than", "more_than"):
        return f"{'before' if value.bound == 'less_than' else 'after'} {value.text}"
    return f"{value.bound.replace('_', ' ')} {value.text}"


def _rewrite_hypothesis(hypothesis: str, matched: Sequence[ValuePair]) -> str:
    parts = []
    offset = 0
    for premise_value, value in matched:
        # An implicit value has its own grammar, and one end of a range may omit the unit.
        is_range_end = "range" in premise_value.bound or "range" in value.bound
        if premise_value.is_implicit or value.is_implicit or (is_range_end and premise_value.bound != value.bound):
            continue
        if relate_values(premise_value, value) == "equal":
            parts += [hypothesis[offset : value.start], premise_value.text]
            offset = value.end
    return "".join([*parts, hypothesis[offset:]])
