"""Finding the few statements that are candidates for a conflict with a statement."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from sqlalchemy import Connection

from scholiast.knowledge.disputes.judging import find_value_conflict, get_template
from scholiast.knowledge.disputes.passage_repository import load_passage_rows
from scholiast.knowledge.disputes.passages import ParsedPassage, Statement
from scholiast.knowledge.disputes.subjects import are_same_section, have_different_subjects
from scholiast.search.hybrid_index import HybridIndex, SearchQuery
from scholiast.text.tokenization import QueryTerms

_MAX_CACHED_PASSAGES = 15_000  # bounds the memory use of a long scan
_MIN_TERM_COUNT = 2

_MAX_QUERY_TERMS = 7
_KEYWORD_LIMIT = 6
_MAX_BOILERPLATE_LIMIT = 96
_MIN_TERM_OVERLAP = 0.5
_MAX_RARE_TERM_FREQUENCY = 8  # passages

_HYBRID_LIMIT = 40
_VALUE_RELEVANCE_BONUS = 3  # the reranker scores a statement with a different value far lower
_MAX_RELEVANCE_GAP = 4  # in logits below the most relevant statement


class _SearchLimits(NamedTuple):
    passage_count: int
    min_coverage: float  # the weight of the query's terms in a statement and its headings
    min_term_overlap: float
    reranked_count: int
    min_relevance: float
    result_count: int


# Within one publication, most statements have a loosely related one, and each pair is seen from both sides.
_SIBLING_LIMITS = _SearchLimits(
    passage_count=5, min_coverage=0.3, min_term_overlap=0.4, reranked_count=6, min_relevance=-1, result_count=2
)
_FOREIGN_LIMITS = _SearchLimits(
    passage_count=10, min_coverage=0.12, min_term_overlap=0, reranked_count=24, min_relevance=-5, result_count=7
)


class RelatedStatement(NamedTuple):
    statement: Statement
    relevance: float  # the reranker's logit


def compute_term_overlap(first: Statement, second: Statement) -> float:
    """Return the Dice coefficient of the terms of `first` and `second`."""
    return 2 * len(first.terms & second.terms) / max(len(first.terms) + len(second.terms), 1)


class StatementSearch:
    """Caches passages and term frequencies, so create one per operation, after synchronizing the keyword index."""

    def __init__(self, index: HybridIndex) -> None:
        self.index = index
        self._passages: dict[int, ParsedPassage] = {}
        self._get_frequency = cache(index.keyword_index.get_document_frequency)

    def load_passages(self, connection: Connection, passage_ids: Sequence[int]) -> list[ParsedPassage]:
        """Return the passages in `passage_ids` that still exist, in that order."""
        if len(self._passages) > _MAX_CACHED_PASSAGES:
            self._passages.clear()
        uncached_ids = [passage_id for passage_id in passage_ids if passage_id not in self._passages]
        for row in load_passage_rows(connection, uncached_ids):
            self._passages[row.id] = ParsedPassage(row)
        return [self._passages[passage_id] for passage_id in passage_ids if passage_id in self._passages]

    def find_similar(self, connection: Connection, statement: Statement) -> list[Statement]:
        """Return the statements of other sources that have most terms of `statement`. This uses only keywords."""
        if len(statement.terms) < _MIN_TERM_COUNT:
            return []
        terms = self._select_rarest_terms(statement)
        limit = _KEYWORD_LIMIT
        while True:
            passages = self.load_passages(connection, list(self.index.keyword_index.search(terms, limit)))
            similar = [
                other
                for passage in passages
                if passage.source_id != statement.passage.source_id
                for other in passage.statements
                if compute_term_overlap(statement, other) >= _MIN_TERM_OVERLAP
                if not have_different_subjects(statement, other)
            ]
            variants = [other for other in similar if is_variant(statement, other)]
            if limit >= _MAX_BOILERPLATE_LIMIT:  # otherwise each occurrence of boilerplate would load all the others
                variants = [other for other in variants if self.share_subject(statement, other, limit)]
            variant_count = len({other.passage.id for other in variants})
            if len(passages) < limit or 2 * variant_count < limit:
                return similar
            limit *= 4  # copies and versions must not displace each other, or the one source that differs

    def share_subject(self, first: Statement, second: Statement, variant_count: int = 0) -> bool:
        """Return whether the headings or a rare term show that `first` and `second` describe the same subject.

        The `variant_count` passages that repeat `first` do not make a term common.
        """
        if are_same_section(first.passage, second.passage):
            return True
        shared_terms = first.terms & second.terms
        return any(self._get_frequency(term) <= _MAX_RARE_TERM_FREQUENCY + variant_count for term in shared_terms)

    def find_related(
        self, connection: Connection, statement: Statement, is_eligible: Callable[[ParsedPassage], bool]
    ) -> list[list[RelatedStatement]]:
        """Return the statements of eligible passages that are closest in meaning to `statement`, best first.

        There is one list for other publications and one for its own, so that neither displaces the other.
        """
        if len(statement.terms) < _MIN_TERM_COUNT:
            return []
        own_passage = statement.passage
        query = self.index.prepare_query(statement.standalone_text)
        passages = self.load_passages(connection, list(self.index.find_candidates(query, _HYBRID_LIMIT)))
        passages = [item for item in passages if item.source_id != own_passage.source_id and is_eligible(item)]
        siblings = [passage for passage in passages if own_passage.is_sibling_of(passage)]
        foreign = [passage for passage in passages if not own_passage.is_sibling_of(passage)]
        return [
            self._rerank_statements(statement, _select_statements(statement, query, group, limits), limits)
            for group, limits in ((foreign, _FOREIGN_LIMITS), (siblings, _SIBLING_LIMITS))
        ]

    def _rerank_statements(
        self, statement: Statement, candidates: Sequence[Statement], limits: _SearchLimits
    ) -> list[RelatedStatement]:
        if not candidates:
            return []
        hypothesis = statement.standalone_text
        premises = [candidate.format_as_premise(statement) for candidate in candidates]
        reranker = self.index.encoders.select_reranker(hypothesis, premises[0])
        logits = reranker.score_texts(hypothesis, premises) if reranker else [0.0] * len(candidates)
        related = [
            RelatedStatement(candidate, logit + _VALUE_RELEVANCE_BONUS * _has_other_value(candidate, statement))
            for candidate, logit in zip(candidates, logits, strict=True)
        ]
        related.sort(key=lambda item: -item.relevance)
        min_relevance = max(limits.min_relevance, related[0].relevance - _MAX_RELEVANCE_GAP)
        return [item for item in related[: limits.result_count] if item.relevance >= min_relevance]

    def _select_rarest_terms(self, statement: Statement) -> QueryTerms:
        # A term that occurs only in this passage cannot match another.
        shared_terms = sorted(term for term in statement.terms if self._get_frequency(term) > 1)
        return QueryTerms(tuple(sorted(shared_terms, key=self._get_frequency)[:_MAX_QUERY_TERMS]))


def is_variant(first: Statement, second: Statement) -> bool:
    """Return whether `first` and `second` have the same words, apart from their values."""
    if first.key == second.key:
        return True
    template = get_template(first.text)
    return bool(template) and template == get_template(second.text)


def _has_other_value(first: Statement, second: Statement) -> bool:
    return find_value_conflict(first.text, second.text) is not None


def _select_statements(
    statement: Statement, query: SearchQuery, passages: Sequence[ParsedPassage], limits: _SearchLimits
) -> list[Statement]:
    """Return the distinct statements of `passages` that have most terms of `query`, which represents `statement`."""
    scored: dict[tuple[str, str], tuple[float, Statement]] = {}
    for rank, passage in enumerate(passages[: limits.passage_count]):
        for other in passage.statements:
            coverage = query.compute_coverage(other.terms | other.identifiers | passage.heading_terms)
            if coverage < limits.min_coverage or compute_term_overlap(statement, other) < limits.min_term_overlap:
                continue
            if is_variant(statement, other) or have_different_subjects(statement, other):
                continue
            own_coverage = query.compute_coverage(other.terms)
            score = coverage + 0.3 * own_coverage + 0.15 * _has_other_value(other, statement) - 0.02 * rank
            scored.setdefault((passage.heading, other.key), (score, other))
    ranking = sorted(scored.values(), key=lambda item: -item[0])
    return [other for _, other in ranking[: limits.reranked_count]]
