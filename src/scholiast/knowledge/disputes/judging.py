"""Deciding whether two texts conflict, from the judgements of the entailment checker."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from scholiast.entailment.checker import EntailmentChecker, Judgement
from scholiast.entailment.values import Value, ValuePair, compare_values, extract_values

ConflictKind = Literal["number", "date", "name", "negation"]
ModelAccess = Literal["download", "cached", "none"]

MODEL_NOT_RUN_REASON = "the entailment model has not been run"
MIN_MUTUAL_CONTRADICTION = 0.8
MIN_LIKELY_PROBABILITY = 0.5

_WORD = re.compile(r"\w+")
_CAPITALIZED_WORD = re.compile(r"\b[A-Z]\w+")


@dataclass(frozen=True)
class Conflict:
    kind: ConflictKind
    details: tuple[str, str]  # the text that differs, from each statement


@lru_cache(maxsize=20_000)
def get_template(text: str) -> str:
    """Return the words of `text` with a placeholder for each value, or "" if it has no value."""
    values = [value for value in extract_values(text) if value.kind != "identifier"]
    for value in reversed(values):
        text = f"{text[: value.start]} _ {text[value.end :]}"
    return " ".join(_WORD.findall(text.casefold())) if values else ""


def find_value_conflict(first: str, second: str) -> Conflict | None:
    """Return a quantity or date in which `first` and `second` differ. They may still describe different subjects."""
    pairs = _list_conflicting_values(first, second)
    if not pairs or not _list_conflicting_values(second, first):
        return None
    kinds = {_get_value_kind(pair.premise) for pair in pairs}
    if len(kinds) > 1:
        return None  # one difference explains the other: another year has another total
    return Conflict(kinds.pop(), (pairs[0].premise.text, pairs[0].hypothesis.text))


def find_template_conflict(first: str, second: str) -> Conflict | None:
    """Return the value in which `first` and `second` differ, if their words are the same. This needs no model."""
    template = get_template(first)
    return find_value_conflict(first, second) if template and template == get_template(second) else None


def describe_difference(first: str, second: str) -> Conflict:
    """Return the names in which `first` and `second` differ or, if they differ in none, the words."""
    first_words = _list_exclusive_words(first, second)
    second_words = _list_exclusive_words(second, first)
    first_names = _select_names(first, first_words)
    second_names = _select_names(second, second_words)
    if first_names and second_names:
        return Conflict("name", (" ".join(first_names), " ".join(second_names)))
    return Conflict("negation", (" ".join(first_words), " ".join(second_words)))


class ConflictJudge:
    """Compares texts during one operation. `skip_reasons` collects why pairs were not checked."""

    def __init__(self, checker: EntailmentChecker, model_access: ModelAccess) -> None:
        self.model_access = model_access
        self.skip_reasons: list[str] = []
        self._checker = checker

    def check_pair(self, premise: str, hypothesis: str) -> Judgement:
        """Return the checker's judgement. Only the first call may download the model, so a failure is not retried."""
        if self.model_access == "none":
            judgement = Judgement("not_checked", MODEL_NOT_RUN_REASON)
        else:
            [judgement] = self._checker.check_pairs([(premise, hypothesis)], self.model_access == "download")
            if premise.split() != hypothesis.split():
                self.model_access = "cached"
        if judgement.verdict == "not_checked":
            self.skip_reasons.append(judgement.reason)
        return judgement

    def find_conflict(
        self, premise: str, hypothesis: str, min_contradiction: float = MIN_MUTUAL_CONTRADICTION
    ) -> Conflict | None:
        """Return how `premise` and `hypothesis` conflict. The caller has established that they are related.

        Unless they differ in a value, the probability must reach `min_contradiction` in both directions. A
        contradiction is symmetric, and most of the model's false ones are not.
        """
        forward = self.check_pair(premise, hypothesis)
        if forward.verdict in ("entailed", "not_checked"):
            return None
        if _list_conflicting_values(premise, hypothesis):
            conflict = find_value_conflict(premise, hypothesis)
            if conflict and self.has_contradiction(premise, hypothesis) and self._are_same_fact(premise, hypothesis):
                return conflict
            return None
        if _lacks_quantity(premise, hypothesis) and _lacks_quantity(hypothesis, premise):
            return None  # the model would compare quantities whose units do not convert
        if forward.contradiction < min_contradiction:
            return None
        if self.check_pair(hypothesis, premise).contradiction < min_contradiction:
            return None
        return describe_difference(premise, hypothesis)

    def has_contradiction(self, first: str, second: str) -> bool:
        """Return whether the model finds a contradiction likely in either direction."""
        pairs = ((first, second), (second, first))
        return any(self.check_pair(*pair).contradiction >= MIN_LIKELY_PROBABILITY for pair in pairs)

    def _are_same_fact(self, premise: str, hypothesis: str) -> bool:
        """Return whether one text entails the other once `hypothesis` has the value of `premise`.

        The model calls any two numbers a contradiction. "The default is 4MB" entails "it is 4MB out of the box", but
        not "our server uses 4MB".
        """
        premise_value, value = _list_conflicting_values(premise, hypothesis)[0]
        substituted = hypothesis[: value.start] + premise_value.text + hypothesis[value.end :]
        pairs = [(premise, substituted)]
        if not _lacks_quantity(premise, substituted):  # otherwise `hypothesis` describes something more specific
            pairs.append((substituted, premise))
        return any(self.check_pair(*pair).entailment >= MIN_LIKELY_PROBABILITY for pair in pairs)


def _list_conflicting_values(premise: str, hypothesis: str) -> list[ValuePair]:
    return [pair for pair in compare_values(premise, hypothesis).conflicting if pair.premise.kind != "identifier"]


def _lacks_quantity(premise: str, hypothesis: str) -> bool:
    """Return whether `hypothesis` has a quantity for which `premise` has none of the same dimension."""
    return any(value.kind == "quantity" for value in compare_values(premise, hypothesis).unsupported)


def _get_value_kind(value: Value) -> ConflictKind:
    return "number" if value.kind in ("quantity", "version") else "date"


def _list_exclusive_words(text: str, other: str) -> list[str]:
    other_words = set(_WORD.findall(other.casefold()))
    return [word for word in _WORD.findall(text) if word.casefold() not in other_words]


def _select_names(text: str, words: list[str]) -> list[str]:
    """Return those of `words` that are capitalized, and are not merely the first word of `text`."""
    names = {match[0] for match in _CAPITALIZED_WORD.finditer(text) if text[: match.start()][-2:] not in ("", ": ")}
    return [word for word in words if word in names]
