"""Detecting, while a question is answered, that another source answers it differently.

The question establishes that two statements describe the same thing, so differing values are a conflict even if the
entailment model is unavailable. If no other source covers the question, the check is one keyword search.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product

from sqlalchemy import Connection

from scholiast.knowledge.disputes.detection import ConflictDetector, DetectedConflict
from scholiast.knowledge.disputes.judging import find_value_conflict
from scholiast.knowledge.disputes.passage_repository import is_large_publication
from scholiast.knowledge.disputes.passages import (
    ParsedPassage,
    Statement,
    extract_identifiers,
    extract_name_terms,
    extract_terms,
)
from scholiast.knowledge.disputes.search import compute_term_overlap, is_variant
from scholiast.knowledge.disputes.subjects import are_same_section, have_different_subjects
from scholiast.search.keyword_index import KeywordIndex
from scholiast.text.tokenization import extract_query_terms, stem_words

_RETRIEVED_PASSAGE_COUNT = 20
_MIN_COVERAGE = 0.6
_MIN_DECISIVE_COVERAGE = 0.95
_MIN_TERM_OVERLAP = 0.4
_MIN_PARAPHRASE_TERM_OVERLAP = 0.5
_MAX_RARE_NAME_FREQUENCY = 12  # passages
_MAX_COMPARISONS = 3


class _Question:
    """The terms of a question, weighted by IDF. A term that occurs in no source has no weight."""

    def __init__(self, keyword_index: KeywordIndex, text: str) -> None:
        self.terms = extract_query_terms(text)
        known_words = filter(keyword_index.get_document_frequency, self.terms.words)
        self._weights = {word: keyword_index.compute_idf(word) for word in known_words}
        self._names = extract_name_terms(text)
        self._identifiers = extract_identifiers(text)
        self._numbers = {word for word in self._weights if word.isdigit()}
        identifier_terms = extract_terms(" ".join(self._identifiers))
        self._subject_terms = ((self._names | identifier_terms) & self._weights.keys()) | self._numbers
        self.has_subject = bool(self._subject_terms)
        self.get_coverage = cache(self._compute_coverage)
        frequencies = map(keyword_index.get_document_frequency, self._names & self._weights.keys())
        self.has_rare_name = any(frequency <= _MAX_RARE_NAME_FREQUENCY for frequency in frequencies)

    def is_about(self, *statements: Statement) -> bool:
        """Return whether the question has identifiers, and each of `statements` has them all."""
        return bool(self._identifiers) and all(self._identifiers <= item.identifiers for item in statements)

    def is_covered_by(self, passage: ParsedPassage) -> bool:
        """Return whether `passage` has the names, identifiers and numbers of the question, or else most terms."""
        if self._subject_terms:
            return self._subject_terms <= passage.terms
        return self._sum_weights(passage.terms) >= _MIN_COVERAGE

    def _compute_coverage(self, statement: Statement) -> float:
        """Return the weight of the terms in `statement` or its headings. A name may be anywhere in its passage."""
        passage = statement.passage
        terms = {*stem_words(f"{passage.context} {statement.text}"), *(self._names & passage.terms)}
        predicate_terms = self._weights.keys() - self._names
        if not self._numbers <= terms or (predicate_terms and predicate_terms.isdisjoint(terms)):
            return 0
        return self._sum_weights(terms)

    def _sum_weights(self, terms: set[str] | frozenset[str]) -> float:
        covered_weight = sum(weight for term, weight in self._weights.items() if term in terms)
        return covered_weight / (sum(self._weights.values()) or 1)


def find_competing_answers(
    connection: Connection, detector: ConflictDetector, question_text: str, cited: Sequence[Statement]
) -> Iterator[DetectedConflict]:
    """Yield the conflicts between the `cited` statements and other sources' statements that answer the question."""
    keyword_index = detector.search.index.keyword_index
    question = _Question(keyword_index, question_text)
    cited = [statement for statement in cited if question.is_covered_by(statement.passage)]
    if not cited:
        return
    retrieved_ids = keyword_index.search(question.terms, _RETRIEVED_PASSAGE_COUNT)
    passage_ids = dict.fromkeys([*(statement.passage.id for statement in cited), *retrieved_ids])
    passages = detector.search.load_passages(connection, list(passage_ids))
    pairs = []
    for statement, other in _list_pairs(connection, question, cited, passages):
        if is_variant(statement, other):
            yield from detector.find_value_conflicts(connection, statement)
        elif not any(is_variant(sibling, other) for sibling in statement.passage.statements):
            pairs.append((statement, other))
    pairs.sort(key=lambda pair: -sum(map(question.get_coverage, pair)))
    pairs.sort(key=lambda pair: not find_value_conflict(pair[0].text, pair[1].text))
    conflicting_source_ids = set()
    for statement, candidate in pairs[:_MAX_COMPARISONS]:
        other = detector.get_newest_version(connection, candidate)
        if other.passage.source_id in conflicting_source_ids:
            continue
        coverage = min(question.get_coverage(statement), question.get_coverage(other))
        is_decisive = question.has_subject and coverage >= _MIN_DECISIVE_COVERAGE
        if conflict := _compare_answers(connection, detector, statement, other, is_decisive):
            conflicting_source_ids.add(other.passage.source_id)
            yield conflict


def _list_pairs(
    connection: Connection, question: _Question, cited: Sequence[Statement], passages: Sequence[ParsedPassage]
) -> Iterator[tuple[Statement, Statement]]:
    is_large = cache(lambda publication: is_large_publication(connection, publication))
    for passage, statement in product(passages, cited):
        if passage.source_id == statement.passage.source_id:
            continue
        # The sections of one manual describe different subjects, unless a rare name shows otherwise.
        is_sibling = passage.publication == statement.passage.publication
        is_same_manual = is_sibling and not question.has_rare_name and is_large(passage.publication)
        if is_same_manual and not _may_be_related_pages(statement.passage, passage):
            continue
        if question.is_covered_by(passage):
            yield from ((statement, other) for other in passage.statements if _can_compete(question, statement, other))


def _may_be_related_pages(cited: ParsedPassage, other: ParsedPassage) -> bool:
    return are_same_section(cited, other) or not other.is_sibling_of(cited) or not cited.is_sibling_of(other)


def _can_compete(question: _Question, first: Statement, second: Statement) -> bool:
    overlap = compute_term_overlap(first, second)
    if overlap < _MIN_TERM_OVERLAP and not (question.has_subject and find_value_conflict(first.text, second.text)):
        return False
    # A paraphrase of an answer is an answer too, although it may lack a term of the question.
    is_paraphrase = overlap >= _MIN_PARAPHRASE_TERM_OVERLAP or question.is_about(first, second)
    coverages = (question.get_coverage(first), question.get_coverage(second))
    coverage = max(coverages) if is_paraphrase else min(coverages)
    return coverage >= _MIN_COVERAGE and not have_different_subjects(first, second)


def _compare_answers(
    connection: Connection, detector: ConflictDetector, first: Statement, second: Statement, is_decisive: bool
) -> DetectedConflict | None:
    """`is_decisive` means that the question names its subject, and both statements have all its terms."""
    judge = detector.judge
    pair = (first.format_as_premise(second), second.standalone_text)
    value_conflict = find_value_conflict(first.text, second.text)
    is_checked = judge.check_pair(*pair).verdict != "not_checked"
    if not is_checked or (value_conflict and is_decisive and judge.has_contradiction(*pair)):
        conflict = value_conflict
    else:
        conflict = judge.find_conflict(*pair)
    if conflict is None:
        return None
    return detector.create_conflict(connection, conflict.kind, first, second, is_checked)
