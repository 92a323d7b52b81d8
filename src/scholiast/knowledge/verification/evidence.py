"""Deciding which premises support or oppose a claim, with the entailment checker."""

from collections.abc import Sequence
from typing import Literal

from scholiast.entailment.checker import EntailmentChecker, Judgement
from scholiast.entailment.values import compare_values
from scholiast.knowledge.verification.premises import Premise

type Stance = Literal["for", "against"]
type Judgements = dict[Premise, Judgement]

# These values were tuned with benchmarks/verify.py.
_MAX_SENTENCE_PREMISES = 4
_MAX_EXPANDED_PREMISES = 3
_RELEVANCE_WINDOW = 4  # in logits below the most relevant premise
_MIN_RELEVANCE = -4
_MIN_COVERAGE = 0.25
_MIN_UNOPPOSED_ENTAILMENT = 0.6
_MIN_STRONG_ENTAILMENT = 0.8
_MAX_CONFIRMATIONS = 3
_MIN_REVERSE_CONTRADICTION = 0.1
_MIN_VALUE_CONTRADICTION = 0.95
_MIN_RELEVANCE_LEAD = 0.5  # by which one premise counts as more relevant than another
_MIN_VETO_PROBABILITY = 0.45
_MIN_PASSAGE_RELEVANCE = 0
_MIN_REFUTING_PASSAGE_RELEVANCE = 3.5
_MIN_PASSAGE_ENTAILMENT = 0.7
_MIN_PASSAGE_CONTRADICTION = 0.975
_MAX_CONTRADICTION_OF_PASSAGE_SUPPORT = 0.5
_MAX_CONTRADICTION_OF_SUPPORT = 0.3


def judge_premises(
    checker: EntailmentChecker, claim: str, sentences: Sequence[Premise], expanded: Sequence[Premise]
) -> Judgements:
    """Judge the most relevant of `sentences`, and then of `expanded` unless the sentence alone was clear.

    Both must be sorted by relevance.
    """
    top_relevance = max((premise.relevance for premise in (*sentences, *expanded)), default=0)
    min_relevance = max(top_relevance - _RELEVANCE_WINDOW, _MIN_RELEVANCE)

    def judge_relevant(premises: Sequence[Premise]) -> Judgements:
        selected = [premise for premise in premises if premise.relevance >= min_relevance or premise is sentences[0]]
        pairs = [(premise.text, claim) for premise in selected]
        return dict(zip(selected, checker.check_pairs(pairs, min_entailment=_MIN_UNOPPOSED_ENTAILMENT), strict=True))

    judgements = judge_relevant(sentences[:_MAX_SENTENCE_PREMISES])
    entailing_anchors = {premise.anchor for premise in judgements if _is_strong_support(judgements[premise])}
    contradicting_anchors = {premise.anchor for premise in judgements if judgements[premise].verdict == "contradicted"}
    undecided = [premise for premise in expanded[:_MAX_EXPANDED_PREMISES] if premise.anchor not in entailing_anchors]
    for premise, judgement in judge_relevant(undecided).items():
        if judgement.verdict != "entailed" or premise.anchor not in contradicting_anchors:
            judgements[premise] = judgement
    return judgements


def classify_premises(checker: EntailmentChecker, claim: str, judgements: Judgements) -> dict[Premise, Stance]:
    """Return the stance of each premise in `judgements` that counts as evidence, most relevant first."""
    ranking = [
        premise
        for premise in sorted(judgements, key=lambda premise: -premise.relevance)
        if premise.coverage >= _MIN_COVERAGE and premise.relevance >= _MIN_RELEVANCE
    ]
    entailing = [premise for premise in ranking if judgements[premise].verdict == "entailed"]
    contradicting = [
        premise
        for premise in ranking
        if judgements[premise].verdict == "contradicted" and premise.has_subject and _is_comparable(premise, claim)
    ]
    opposing = _confirm_contradictions(checker, claim, contradicting, judgements)
    supporting = [premise for premise in entailing if _is_strong_support(judgements[premise])]
    if not supporting and not opposing:
        supporting = entailing
    if not (supporting and opposing and _is_disagreement(checker, supporting, opposing)):
        is_supported = _outweighs_side(
            supporting, opposing, {other: judgements[other].contradiction for other in ranking}
        )
        is_refuted = _outweighs_side(opposing, supporting, {other: judgements[other].entailment for other in ranking})
        supporting = supporting if is_supported else []
        opposing = opposing if is_refuted else []
    stances: dict[Premise, Stance] = dict.fromkeys(supporting, "for")
    stances.update(dict.fromkeys(opposing, "against"))
    return stances


def classify_passage(
    checker: EntailmentChecker, claim: str, passage: Premise, judgements: Judgements
) -> dict[Premise, Stance]:
    """Return the stance of the whole `passage`, if it has one that agrees with the indecisive `judgements`."""
    is_new = all(premise.text != passage.text for premise in judgements)
    if not is_new or passage.relevance < _MIN_PASSAGE_RELEVANCE or passage.coverage < _MIN_COVERAGE:
        return {}
    max_contradiction = max(judgement.contradiction for judgement in judgements.values())
    can_support = max_contradiction < _MAX_CONTRADICTION_OF_PASSAGE_SUPPORT
    can_refute = (
        max_contradiction >= _MIN_PASSAGE_CONTRADICTION
        and passage.relevance >= _MIN_REFUTING_PASSAGE_RELEVANCE
        and _is_comparable(passage, claim)
    )
    if not can_support and not can_refute:
        return {}
    [judgement] = checker.check_pairs([(passage.text, claim)], min_entailment=_MIN_PASSAGE_ENTAILMENT)
    if can_support and judgement.verdict == "entailed":
        return {passage: "for"}
    if can_refute and judgement.contradiction >= _MIN_PASSAGE_CONTRADICTION:
        return {passage: "against"}
    return {}


def filter_chat_stances(
    checker: EntailmentChecker, claim: str, chat_stances: dict[Premise, Stance], local_stances: dict[Premise, Stance]
) -> dict[Premise, Stance]:
    """Return those of `chat_stances` that the checker can read and that neither it nor `local_stances` contradicts."""
    judgements = checker.check_pairs([(premise.text, claim) for premise in chat_stances])
    accepted = {}
    for (premise, stance), judgement in zip(chat_stances.items(), judgements, strict=True):
        if judgement.verdict == "not_checked" or (local_stances and stance not in local_stances.values()):
            continue
        if stance == "against":
            is_plausible = judgement.verdict != "entailed"
        else:
            has_values = compare_values(premise.text, claim).is_supported
            is_plausible = has_values and judgement.contradiction <= _MAX_CONTRADICTION_OF_SUPPORT
        if is_plausible:
            accepted[premise] = stance
    return accepted


def _is_strong_support(judgement: Judgement) -> bool:
    return judgement.verdict == "entailed" and judgement.entailment >= _MIN_STRONG_ENTAILMENT


def _is_comparable(premise: Premise, claim: str) -> bool:
    """The model finds a contradiction between any two subjects or quantities, such as the ports of two programs."""
    values = compare_values(premise.text, claim)
    has_other_quantity = not values.conflicting and any(value.units for value in values.unsupported)
    return premise.passage_has_names and not has_other_quantity


def _confirm_contradictions(
    checker: EntailmentChecker, claim: str, premises: Sequence[Premise], judgements: Judgements
) -> list[Premise]:
    """Return the `premises` that differ from `claim` in a value, or that `claim` contradicts in turn.

    A real contradiction is symmetric. The model's false ones, which a negation in `claim` provokes, mostly are not.
    """
    confirmed_statements = {
        premise.statement
        for premise in premises
        if judgements[premise].contradiction >= _MIN_VALUE_CONTRADICTION
        and not premise.missing_name_fraction
        and compare_values(premise.text, claim).conflicting
    }
    statements = list(dict.fromkeys(premise.statement for premise in premises))[:_MAX_CONFIRMATIONS]
    pairs = [(claim, statement) for statement in statements if statement not in confirmed_statements]
    for (_, statement), judgement in zip(pairs, checker.check_pairs(pairs), strict=True):
        if judgement.contradiction >= _MIN_REVERSE_CONTRADICTION:
            confirmed_statements.add(statement)
    return [premise for premise in premises if premise.statement in confirmed_statements]


def _is_disagreement(checker: EntailmentChecker, supporting: Sequence[Premise], opposing: Sequence[Premise]) -> bool:
    """Return whether the best premises of the two sides contradict each other, and their sources differ."""
    first, second = supporting[0], opposing[0]
    if any(premise.source == second.source for premise in supporting):
        return False
    if first.missing_name_fraction != second.missing_name_fraction:
        return False
    [judgement] = checker.check_pairs([(first.text, second.statement)])
    return judgement.verdict == "contradicted"


def _outweighs_side(side: Sequence[Premise], other_side: Sequence[Premise], objections: dict[Premise, float]) -> bool:
    """Return whether `side` is more relevant than `other_side`, and no better premise objects to it.

    `objections` has the probability that each premise takes the other side.
    """
    if not side:
        return False
    best = side[0]
    if other_side and best.relevance < other_side[0].relevance + _MIN_RELEVANCE_LEAD:
        return False
    return not any(
        probability >= _MIN_VETO_PROBABILITY
        for premise, probability in objections.items()
        if premise.relevance >= best.relevance + _MIN_RELEVANCE_LEAD and premise.coverage >= best.coverage
    )
