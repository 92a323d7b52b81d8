"""The status and confidence of a statement in a stored source."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.disputes.repository import Dispute, DisputeSide
from scholiast.knowledge.disputes.service import DisputeService
from scholiast.knowledge.spans import BlockSpan, split_block
from scholiast.knowledge.verification import repository
from scholiast.knowledge.verification.confidence import (
    EvidenceSource,
    EvidenceSourceLoader,
    compute_confidence,
    get_source_display_name,
    group_dependent_sources,
)
from scholiast.text.tokenization import QueryTerms, extract_index_terms, extract_query_terms

StatementStatus = Literal["supported", "disputed", "refuted", "superseded", "unverified"]

_MAX_SENTENCE_LENGTH = 600
_MAX_SENTENCES = 12
_MIN_SENTENCE_TERMS = 3
_PASSAGES_PER_SENTENCE = 8
_MIN_TERM_OVERLAP = 0.6  # the fraction of a sentence's terms that a candidate needs before it is compared
_MIN_CORROBORATED_FRACTION = 0.5
_MAX_CHECKED_MATCHES = 4


@dataclass(frozen=True)
class StatementAssessment:
    status: StatementStatus
    confidence: float
    why: tuple[str, ...]  # the explanation, one sentence per item


@dataclass(frozen=True)
class OpposingSides:
    """The other sides of the disputes that a span is in, grouped by resolution."""

    unresolved: list[DisputeSide] = field(default_factory=list)
    preferred: list[DisputeSide] = field(default_factory=list)  # the owner kept the other side
    overruled: list[DisputeSide] = field(default_factory=list)  # the owner kept the span
    reconciled: list[DisputeSide] = field(default_factory=list)  # both sides remain valid


class _SentenceMatch(NamedTuple):
    sentence: str  # of the statement
    location: str
    start: int
    other_sentence: str  # at `start` in the source at `location`


class _Corroboration(NamedTuple):
    source: str
    start: int
    quote: str
    coverage: float  # the fraction of the statement's sentences that the source agrees with


def assess_statement(
    knowledge_base: KnowledgeBase, disputes: DisputeService, source: str, start: int, end: int, quote: str
) -> StatementAssessment:
    """Return the status and confidence of `quote`, which spans `start` to `end` in `source`."""
    knowledge_base.index.keyword_index.synchronize()
    opposing_sides = find_opposing_sides(disputes, source, start, end)
    with knowledge_base.database.read() as connection:
        loader = EvidenceSourceLoader(connection, knowledge_base.file_marks)
        supporting = loader.load_sources(source, start, quote)
        if not supporting:
            reason = f"{get_source_display_name(source)} is not among the sources."
            return StatementAssessment("unverified", 0, (reason,))
        if opposing_sides.preferred:
            kept_source = get_source_display_name(opposing_sides.preferred[0].source)
            return StatementAssessment("refuted", 0, (f"The owner kept the other side, from {kept_source}.",))
        for corroboration in _find_corroborations(connection, knowledge_base, source, quote):
            supporting += loader.load_sources(*corroboration)
        opposing = []
        for side in opposing_sides.unresolved:
            opposing += loader.load_sources(side.source, side.start, side.quote)
    confidence, explanation = compute_confidence(supporting, opposing)
    status, reason = _determine_status(supporting, opposing, was_kept=bool(opposing_sides.overruled))
    return StatementAssessment(status, confidence, (reason, *explanation))


def find_opposing_sides(disputes: DisputeService, source: str, start: int, end: int) -> OpposingSides:
    """Detect the disputes of the span from `start` to `end` in `source`, and return their other sides."""
    return classify_opposing_sides(disputes.touching(source, start, end), source, start, end)


def classify_opposing_sides(
    disputes: Sequence[Dispute], source: str, start: int, end: int, quote: str = ""
) -> OpposingSides:
    """Return the other sides of those `disputes` that involve the span from `start` to `end` in `source`.

    If `quote` is given, the span also matches a side that lists `source` as a copy.
    """

    def is_own_side(side: DisputeSide) -> bool:
        is_copy = bool(quote) and source in side.copies and quote in side.quote
        return is_copy or side.overlaps_range(source, start, end)

    result = OpposingSides()
    for dispute in disputes:
        other_sides = [side for side in dispute.sides if not is_own_side(side)]
        if len(other_sides) == len(dispute.sides):
            continue
        if dispute.state == "open":
            result.unresolved.extend(other_sides)
        elif dispute.state == "kept" and dispute.kept is not None:
            kept_side = dispute.sides[dispute.kept - 1]
            if kept_side in other_sides:
                result.preferred.append(kept_side)
            else:
                result.overruled.extend(other_sides)
        else:
            result.reconciled.extend(other_sides)
    return result


def is_superseded(older: Sequence[EvidenceSource], newer: Sequence[EvidenceSource]) -> bool:
    """Return whether one source in `newer` supersedes every source in `older`."""
    return bool(older) and any(all(map(source.supersedes, older)) for source in newer)


def _determine_status(
    supporting: Sequence[EvidenceSource], opposing: Sequence[EvidenceSource], was_kept: bool
) -> tuple[StatementStatus, str]:
    """Return the status and its reason. The first item of `supporting` is the statement's own source."""
    if is_superseded(supporting, opposing):
        return "superseded", "A source with a later date contradicts it."
    if is_superseded(opposing, supporting):
        return "supported", "The sources that contradict it have earlier dates."
    if opposing:
        return "disputed", "Another statement contradicts it, and the owner has not decided."
    if was_kept:
        return "supported", "The owner kept this side of a dispute."
    independent_count = sum(
        any(source.coverage >= _MIN_CORROBORATED_FRACTION for source in group)
        for group in group_dependent_sources(supporting)
    )
    if independent_count > 1:
        return "supported", "Independent sources agree."
    if supporting[0].quality == "high":
        return "supported", "The owner rates its source highly."
    return "unverified", "It rests on one source, and nothing contradicts it."


def _extract_sentence_terms(quote: str) -> dict[str, QueryTerms]:
    """Return the terms of the first sentences of `quote` that are long enough to search for."""
    terms_by_sentence = {}
    for span in split_block(quote, BlockSpan("paragraph", 0, len(quote)), _MAX_SENTENCE_LENGTH):
        sentence = quote[span.start : span.end]
        terms = extract_query_terms(sentence)
        if len(terms.words) >= _MIN_SENTENCE_TERMS:
            terms_by_sentence[sentence] = terms
        if len(terms_by_sentence) == _MAX_SENTENCES:
            break
    return terms_by_sentence


def _find_corroborations(
    connection: Connection, knowledge_base: KnowledgeBase, source: str, quote: str
) -> Iterator[_Corroboration]:
    """Yield each source other than `source` that entails part of `quote`, with its longest such sentence."""
    terms_by_sentence = _extract_sentence_terms(quote)
    words_by_sentence = {sentence: set(terms.words) for sentence, terms in terms_by_sentence.items()}
    passage_ids = {
        passage_id
        for terms in terms_by_sentence.values()
        for passage_id in knowledge_base.index.keyword_index.search(terms, _PASSAGES_PER_SENTENCE)
    }

    def filter_by_overlap(sentences: Iterable[str], text: str) -> list[str]:
        text_terms = extract_index_terms(text)
        return [
            sentence
            for sentence in sentences
            if len(words_by_sentence[sentence] & text_terms) >= _MIN_TERM_OVERLAP * len(words_by_sentence[sentence])
        ]

    matches: list[_SentenceMatch] = []
    for passage in repository.load_passages(connection, passage_ids, excluded_location=source):
        candidates = filter_by_overlap(words_by_sentence, passage.text)
        if not candidates:
            continue
        for block in passage.blocks:
            for span in split_block(passage.text, BlockSpan(*block), _MAX_SENTENCE_LENGTH):
                other_sentence = passage.text[span.start : span.end]
                matches += [
                    _SentenceMatch(sentence, passage.location, passage.start + span.start, other_sentence)
                    for sentence in filter_by_overlap(candidates, other_sentence)
                ]

    # Identical sentences need no model, so they do not count toward the limit.
    reworded = [match for match in matches if match.sentence != match.other_sentence]
    matches = [match for match in matches if match.sentence == match.other_sentence] + reworded[:_MAX_CHECKED_MATCHES]
    pairs = [(match.other_sentence, match.sentence) for match in matches]
    matches_by_location: dict[str, list[_SentenceMatch]] = {}
    for match, judgement in zip(matches, knowledge_base.entailment.check_pairs(pairs, download=False), strict=True):
        if judgement.verdict == "entailed":
            matches_by_location.setdefault(match.location, []).append(match)
    for location, entailing_matches in matches_by_location.items():
        longest = max(entailing_matches, key=lambda match: len(match.other_sentence))
        coverage = len({match.sentence for match in entailing_matches}) / len(terms_by_sentence)
        yield _Corroboration(location, longest.start, longest.other_sentence, coverage)
