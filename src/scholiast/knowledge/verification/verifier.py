"""Verifying a claim: classifying the evidence for and against it, and computing a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

from scholiast.core.errors import MisuseError
from scholiast.core.prompts import create_prompt_loader
from scholiast.knowledge.answers import Citation, create_citation
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.disputes.repository import DisputeSide
from scholiast.knowledge.disputes.service import DisputeService
from scholiast.knowledge.verification.confidence import (
    EvidenceSource,
    EvidenceSourceLoader,
    compute_confidence,
    get_source_display_name,
    is_one_ordinary_source,
)
from scholiast.knowledge.verification.counterevidence import has_counterevidence
from scholiast.knowledge.verification.evidence import (
    Judgements,
    Stance,
    classify_passage,
    classify_premises,
    filter_chat_stances,
    judge_premises,
)
from scholiast.knowledge.verification.premises import Premise, PremiseRetriever
from scholiast.knowledge.verification.statement_status import (
    OpposingSides,
    StatementStatus,
    classify_opposing_sides,
    is_superseded,
)
from scholiast.models.messages import Message, Request
from scholiast.models.structured import StructuredOutput, request_structured_output
from scholiast.store.trust import TrustRules

_MAX_CLAIM_LENGTH = 2000
_MAX_RELATED_CITATIONS = 3
_MAX_CHAT_PREMISES = 12
_OFF_TOPIC_LOGIT = -6


@dataclass(frozen=True)
class ClaimVerdict:
    status: StatementStatus
    confidence: float  # in the claim, according to the sources
    why: tuple[str, ...]  # the explanation, one sentence per item
    supporting: tuple[Citation, ...] = ()
    opposing: tuple[Citation, ...] = ()
    related: tuple[Citation, ...] = ()  # the closest passages, when the status is `unverified`
    author: str = ""  # the chat model that classified the evidence, if one did
    degraded: tuple[str, ...] = ()


class _EvidenceClassification(StructuredOutput):
    supporting: list[int]
    opposing: list[int]


def verify_claim(knowledge_base: KnowledgeBase, disputes: DisputeService, claim: str, quotes: bool) -> ClaimVerdict:
    """Return the verdict of the sources on `claim`. With `quotes`, the chat model is not called."""
    claim = claim.strip().encode(errors="replace").decode()
    if not claim:
        raise MisuseError("The claim is empty. Give a statement to verify.")
    if len(claim) > _MAX_CLAIM_LENGTH:
        raise MisuseError(
            f"The claim is too long: {len(claim):,} characters, with a limit of {_MAX_CLAIM_LENGTH:,}. "
            "Verify one statement at a time."
        )
    with knowledge_base.database.read() as connection:
        trust_rules = TrustRules(connection, knowledge_base.file_marks)
        retriever = PremiseRetriever(connection, knowledge_base.index, claim)
        premises = retriever.retrieve_premises()
        expanded_premises = retriever.expand_premises(premises)
        candidates = sorted([*premises, *expanded_premises], key=lambda premise: -premise.relevance)
        passages = [retriever.expand_to_passage(premise) for premise in candidates[:1]]
        citations = {premise: create_citation(list(premise.excerpts), trust_rules) for premise in candidates + passages}
    checker = knowledge_base.entailment
    judgements = judge_premises(checker, claim, premises, expanded_premises)
    stances = classify_premises(checker, claim, judgements)
    if passages and not stances:
        stances = classify_passage(checker, claim, passages[0], judgements)
    if set(stances.values()) == {"for"}:
        entailment = max(judgements[premise].entailment if premise in judgements else 0 for premise in stances)
        if has_counterevidence(knowledge_base, claim, entailment):
            stances = {}
    unchecked_reason = _find_unchecked_reason(judgements)
    model_name = ""
    if premises and knowledge_base.has_model and not quotes and not unchecked_reason:
        chat_stances, model_name = _classify_with_model(knowledge_base, claim, premises[:_MAX_CHAT_PREMISES])
        stances = filter_chat_stances(checker, claim, chat_stances, stances)
    degraded = knowledge_base.index.list_degradation_warnings()
    if not stances:
        on_topic = [citations[premise] for premise in premises if premise.relevance > _OFF_TOPIC_LOGIT]
        related = tuple(_remove_overlaps(on_topic)[:_MAX_RELATED_CITATIONS])
        explanation = (_explain_missing_verdict(knowledge_base, unchecked_reason),)
        return ClaimVerdict("unverified", 0, explanation, related=related, author=model_name, degraded=degraded)

    supporting_premises, opposing_premises, overruled_premises = _apply_disputes(disputes, judgements, stances)
    supporting = _remove_overlaps([citations[premise] for premise in supporting_premises])
    opposing = _remove_overlaps([citations[premise] for premise in opposing_premises])
    overruled = [citations[premise] for premise in overruled_premises]
    supporting_sources = _load_evidence_sources(knowledge_base, supporting, overruled)
    opposing_sources = _load_evidence_sources(knowledge_base, opposing, overruled)
    status, reason = _determine_status(supporting_sources, opposing_sources)
    confidence, calculation = compute_confidence(supporting_sources, opposing_sources)
    if is_one_ordinary_source([*supporting_sources, *opposing_sources]):
        calculation = []
    notes = dict.fromkeys(
        f"The owner ruled against {get_source_display_name(citation.source)}, so it counts for nothing."
        for citation in overruled
    )
    return ClaimVerdict(
        status=status,
        confidence=confidence,
        why=(reason, *notes, *calculation),
        supporting=tuple(supporting),
        opposing=tuple(opposing),
        author=model_name,
        degraded=degraded,
    )


def _classify_with_model(
    knowledge_base: KnowledgeBase, claim: str, premises: Sequence[Premise]
) -> tuple[dict[Premise, Stance], str]:
    """Return the stances and the model's name. A number that is unknown, or listed on both sides, is ignored."""
    numbered_premises = dict(enumerate(premises, 1))
    lines = [f"[{number}] {premise.text}" for number, premise in numbered_premises.items()]
    message = Message("user", "\n\n".join(["Evidence:", *lines, f"Claim: {claim}"]))
    request = Request(create_prompt_loader(__file__)("classify_evidence"), [message])
    budget_tracker = knowledge_base.create_budget_tracker()
    classification = request_structured_output(_EvidenceClassification, budget_tracker, request, "verify")
    stances: dict[Premise, Stance] = {}
    for number, premise in numbered_premises.items():
        is_supporting = number in classification.supporting
        is_opposing = number in classification.opposing
        if is_supporting != is_opposing:
            stances[premise] = "for" if is_supporting else "against"
    return stances, budget_tracker.model.name


def _apply_disputes(
    disputes: DisputeService, judgements: Judgements, stances: dict[Premise, Stance]
) -> tuple[list[Premise], list[Premise], list[Premise]]:
    """Return the supporting and opposing premises, and those of either list that the owner overruled."""
    stances = _remove_redundant_premises(stances)
    other_sides = {premise: _load_opposing_sides(disputes, premise) for premise in stances}
    supporting = [premise for premise, stance in stances.items() if stance == "for"]
    opposing = [premise for premise, stance in stances.items() if stance == "against"]
    reconciled_sides: list[DisputeSide] = []
    contradicting_sides: list[DisputeSide] = []
    for premise in supporting:
        reconciled_sides += other_sides[premise].reconciled
        contradicting_sides += other_sides[premise].unresolved + other_sides[premise].preferred
    # A stored dispute confirms a contradiction that was too uncertain on its own.
    opposing += [
        premise
        for premise, judgement in judgements.items()
        if judgement.verdict == "contradicted" and _overlaps_any_side(premise, contradicting_sides)
    ]
    opposing = [premise for premise in opposing if not _overlaps_any_side(premise, reconciled_sides)]
    return supporting, opposing, [premise for premise in stances if other_sides[premise].preferred]


def _remove_redundant_premises(stances: dict[Premise, Stance]) -> dict[Premise, Stance]:
    """Drop each premise that owes its stance to its context: a sentence that has that stance on its own."""
    sentence_stances = {
        (premise.source, premise.statement): stance for premise, stance in stances.items() if len(premise.excerpts) == 1
    }
    return {
        premise: stance
        for premise, stance in stances.items()
        if len(premise.excerpts) == 1
        or all(sentence_stances.get((premise.source, excerpt.text)) != stance for excerpt in premise.excerpts)
    }


def _load_opposing_sides(disputes: DisputeService, premise: Premise) -> OpposingSides:
    stored_disputes = disputes.touching(premise.source, *premise.span, compare=False)
    return classify_opposing_sides(stored_disputes, premise.source, *premise.span)


def _overlaps_any_side(premise: Premise, sides: list[DisputeSide]) -> bool:
    return any(side.overlaps_range(premise.source, *premise.span) for side in sides)


def _remove_overlaps(citations: Sequence[Citation]) -> list[Citation]:
    """Return `citations` without those that overlap a shorter one, in their original order."""
    kept: list[Citation] = []
    for citation in sorted(citations, key=lambda citation: len(citation.quote)):
        same_source = (other for other in kept if other.source == citation.source)
        if not any(other.start < citation.end and citation.start < other.end for other in same_source):
            kept.append(citation)
    return sorted(kept, key=citations.index)


def _load_evidence_sources(
    knowledge_base: KnowledgeBase, citations: list[Citation], excluded: list[Citation]
) -> list[EvidenceSource]:
    with knowledge_base.database.read() as connection:
        loader = EvidenceSourceLoader(connection, knowledge_base.file_marks)
        return [
            source
            for citation in citations
            if citation not in excluded
            for source in loader.load_sources(citation.source, citation.start, citation.quote)
        ]


def _determine_status(supporting: list[EvidenceSource], opposing: list[EvidenceSource]) -> tuple[StatementStatus, str]:
    if not supporting and not opposing:
        return "unverified", "No evidence remains."
    if not supporting:
        return "refuted", "The sources say otherwise."
    if is_superseded(supporting, opposing):
        return "superseded", "A source with a later date contradicts it."
    if is_superseded(opposing, supporting):
        return "supported", "The sources that deny it have earlier dates than one that says so."
    if opposing:
        return "disputed", "The sources disagree."
    return "supported", "The sources say so."


def _find_unchecked_reason(judgements: Judgements) -> str:
    """Return why no premise could be checked, or "" if one was."""
    if any(judgement.verdict != "not_checked" for judgement in judgements.values()):
        return ""
    return next((judgement.reason for judgement in judgements.values()), "")


def _explain_missing_verdict(knowledge_base: KnowledgeBase, unchecked_reason: str) -> str:
    if len(knowledge_base.index.keyword_index) == 0:
        return "Nothing has been studied yet."
    if unchecked_reason:
        return f"Not checked: {unchecked_reason}."
    if knowledge_base.index.list_degradation_warnings():
        return "Too little evidence was found, but the search is degraded, so the sources may have more."
    return "There is too little evidence either way."
