"""Detecting the conflicts of a statement with the statements of other sources."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from sqlalchemy import Connection

from scholiast.knowledge.disputes.judging import (
    MIN_LIKELY_PROBABILITY,
    Conflict,
    ConflictJudge,
    ConflictKind,
    describe_difference,
    find_template_conflict,
    find_value_conflict,
    get_template,
)
from scholiast.knowledge.disputes.passages import ParsedPassage, Statement
from scholiast.knowledge.disputes.publications import Publication
from scholiast.knowledge.disputes.search import RelatedStatement, StatementSearch, compute_term_overlap, is_variant
from scholiast.knowledge.disputes.subjects import are_same_section, differ_in_one_detail, differ_only_in_subject
from scholiast.knowledge.duplicates import are_versions, sort_newest_first

type Copies = tuple[Statement, ...]  # the occurrences of one statement

_MAX_SEPARATE_VALUES = 3  # more values of one fact are one dispute, even if the sources are not evidently versions
_MAX_SIMILAR_COMPARISONS = 2
_MIN_CERTAIN_CONTRADICTION = 0.97
_MIN_LIKELY_RELEVANCE = 0
_MIN_ONE_WAY_RELEVANCE = 5  # from this logit, a contradiction in one direction suffices
_MAX_CONTEXT_DEPENDENT_TERMS = 4


@dataclass(frozen=True)
class DetectedConflict:
    kind: ConflictKind
    sides: tuple[Copies, Copies]
    versions: tuple[Statement, ...] = ()  # older values of the same fact, newest first
    is_confirmed: bool = True  # false if only the values were compared, because the model was unavailable

    def __post_init__(self) -> None:
        """Order the sides by their text alone, so that each keeps its number."""
        object.__setattr__(self, "sides", tuple(sorted(self.sides, key=lambda copies: copies[0].key)))

    @property
    def distinguishing_heading(self) -> str:
        """The heading of both sides, if they are so short that other sections could have the same two."""
        first, second = (copies[0] for copies in self.sides)
        is_short = min(len(first.terms), len(second.terms)) <= _MAX_CONTEXT_DEPENDENT_TERMS
        return first.passage.heading if is_short and first.passage.heading == second.passage.heading else ""

    @property
    def dispute_id(self) -> str:
        keys = "".join(copies[0].key for copies in self.sides)
        return hashlib.sha256((keys + self.distinguishing_heading).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class _Fact:
    """The statements that have the same words apart from their values."""

    wordings: list[Copies]  # one item for each distinct text, newest first
    is_versioned: bool
    similar: list[Statement]  # the statements that share most terms, and are not among `wordings`

    def get_copies(self, statement: Statement) -> Copies:
        return next(copies for copies in self.wordings if copies[0].key == statement.key)

    def is_representative(self, statement: Statement) -> bool:
        """Return whether `statement` represents its copies or older versions in comparisons."""
        copies = self.wordings[0] if self.is_versioned else self.get_copies(statement)
        return statement.position == copies[0].position


class ConflictDetector:
    """Detects conflicts during one operation. It reports the conflicts among the variants of a statement once."""

    def __init__(self, search: StatementSearch, judge: ConflictJudge) -> None:
        self.search = search
        self.judge = judge
        self._facts: dict[tuple[int, int], _Fact] = {}  # by passage id and offset; only those with several statements
        self._reported_facts: set[int] = set()

    def find_value_conflicts(self, connection: Connection, statement: Statement) -> Iterator[DetectedConflict]:
        """Yield the conflicts among `statement` and the statements that differ from it only in a value."""
        if not get_template(statement.text):
            return
        fact = self._load_fact(connection, statement)
        if len(fact.wordings) < 2 or id(fact) in self._reported_facts:
            return
        self._reported_facts.add(id(fact))
        if not fact.is_versioned:
            for first, second in combinations(fact.wordings, 2):
                if conflict := find_template_conflict(first[0].text, second[0].text):
                    yield DetectedConflict(conflict.kind, (first, second))
            return
        newest, *older = fact.wordings
        conflicts = {copies: find_template_conflict(newest[0].text, copies[0].text) for copies in older}
        if differing := [(copies, conflict) for copies, conflict in conflicts.items() if conflict]:
            (previous, conflict), *earlier = differing
            versions = tuple(statement for copies, _ in earlier for statement in copies)
            yield DetectedConflict(conflict.kind, (newest, previous), versions)

    def find_similar_conflicts(self, connection: Connection, statement: Statement) -> Iterator[DetectedConflict]:
        """Yield a conflict with a statement in nearly the same words. This is cheap enough for every statement."""
        fact = self._load_fact(connection, statement)
        if statement.columns or not fact.is_representative(statement):
            return
        candidates = [
            other
            for other in fact.similar
            if not other.columns and self.search.share_subject(statement, other)
            if other.passage.source_id != statement.passage.source_id and not _states_both_cases(statement, other)
            if other.passage.publication != statement.passage.publication or differ_in_one_detail(statement, other)
        ]
        candidates.sort(key=lambda other: -compute_term_overlap(statement, other))
        for candidate in candidates[:_MAX_SIMILAR_COMPARISONS]:
            other = self.get_newest_version(connection, candidate)
            # A fixed order lets the checker reuse its result when `other` finds `statement`.
            premise, hypothesis = sorted((statement.text, other.text))
            if differ_only_in_subject(premise, hypothesis):
                continue
            if conflict := self.judge.find_conflict(premise, hypothesis):
                yield self.create_conflict(connection, conflict.kind, statement, other)
                return

    def find_related_conflicts(
        self,
        connection: Connection,
        statement: Statement,
        after_id: int = 0,
        excluded_publication: Publication | None = None,
    ) -> Iterator[DetectedConflict]:
        """Yield conflicts with statements in any words. This runs several models for each statement.

        Only the passages with an id above `after_id` and outside `excluded_publication` are considered.
        """
        fact = self._load_fact(connection, statement)
        if statement.columns or not fact.is_representative(statement):
            return

        def is_eligible(passage: ParsedPassage) -> bool:
            return passage.id > after_id and passage.publication != excluded_publication

        for related in self.search.find_related(connection, statement, is_eligible):
            current = [item._replace(statement=self.get_newest_version(connection, item.statement)) for item in related]
            if result := self._select_conflict(statement, current):
                conflict, other = result
                yield self.create_conflict(connection, conflict.kind, statement, other)

    def _select_conflict(
        self, statement: Statement, related: Sequence[RelatedStatement]
    ) -> tuple[Conflict, Statement] | None:
        """Return the first certain conflict of `statement` with `related`, or else the first likely one."""
        likely: tuple[Conflict, Statement] | None = None
        agreeing_authors: set[int | Publication] = set()
        for other, relevance in related:
            # A manual that agrees on one page has a special case on another, but a sibling note may still conflict.
            is_sibling = statement.passage.is_sibling_of(other.passage)
            author = other.passage.source_id if is_sibling else other.passage.publication
            if author in agreeing_authors or differ_only_in_subject(statement.text, other.text):
                continue
            pair = (other.format_as_premise(statement), statement.standalone_text)
            judgement = self.judge.check_pair(*pair)
            if judgement.entailment >= MIN_LIKELY_PROBABILITY and not find_value_conflict(*pair):
                agreeing_authors.add(author)
            elif _states_both_cases(statement, other):
                continue
            elif conflict := self.judge.find_conflict(*pair, _MIN_CERTAIN_CONTRADICTION):
                return conflict, other
            elif not likely and relevance >= _MIN_LIKELY_RELEVANCE:
                conflict = self.judge.find_conflict(*pair)
                is_one_way = judgement.contradiction >= _MIN_CERTAIN_CONTRADICTION and not find_value_conflict(*pair)
                if not conflict and is_one_way and relevance >= _MIN_ONE_WAY_RELEVANCE:
                    conflict = describe_difference(other.text, statement.text)
                likely = (conflict, other) if conflict else None
        return likely

    def get_newest_version(self, connection: Connection, statement: Statement) -> Statement:
        """Return the newest version of `statement`, which represents all of them in a conflict with other words."""
        fact = self._load_fact(connection, statement)
        return fact.wordings[0][0] if fact.is_versioned else statement

    def create_conflict(
        self, connection: Connection, kind: ConflictKind, first: Statement, second: Statement, is_confirmed: bool = True
    ) -> DetectedConflict:
        """Return the conflict between `first` and `second`, with the copies of each."""
        first_copies = self._load_fact(connection, first).get_copies(first)
        second_copies = self._load_fact(connection, second).get_copies(second)
        return DetectedConflict(kind, (first_copies, second_copies), is_confirmed=is_confirmed)

    def _load_fact(self, connection: Connection, statement: Statement) -> _Fact:
        if fact := self._facts.get(statement.position):
            return fact
        variants = [statement]
        similar = []
        matches = self.search.find_similar(connection, statement)
        variant_count = sum(is_variant(statement, other) for other in matches)
        for other in matches:
            if not is_variant(statement, other):
                similar.append(other)
            elif self.search.share_subject(statement, other, variant_count) and _is_comparable(statement, other):
                variants.append(other)
        if len(variants) == 1:
            return _Fact([(statement,)], False, similar)
        fact = _create_fact(connection, variants, similar)
        for variant in variants:
            self._facts.setdefault(variant.position, fact)
        return fact


def _create_fact(connection: Connection, variants: Sequence[Statement], similar: list[Statement]) -> _Fact:
    rows = list({variant.passage.id: variant.passage.row for variant in variants}.values())
    ranks = {row.id: rank for rank, row in enumerate(sort_newest_first(connection, rows))}
    copies_by_key: dict[str, list[Statement]] = {}
    for variant in sorted(variants, key=lambda variant: ranks[variant.passage.id]):
        copies_by_key.setdefault(variant.key, []).append(variant)
    wording_count = len(copies_by_key)
    is_versioned = wording_count > _MAX_SEPARATE_VALUES or (wording_count > 2 and are_versions(connection, rows))
    return _Fact([tuple(copies) for copies in copies_by_key.values()], is_versioned, similar)


def _is_comparable(statement: Statement, variant: Statement) -> bool:
    """Return whether `variant` states the same fact, and is not another item of a list or a table."""
    if statement.key == variant.key:
        return True
    if statement.columns or variant.columns:
        return are_same_section(statement.passage, variant.passage) and statement.row_label == variant.row_label
    return not _has_sibling_variant(statement) and not _has_sibling_variant(variant)


def _has_sibling_variant(statement: Statement) -> bool:
    siblings = statement.passage.statements
    return any(other.key != statement.key and is_variant(statement, other) for other in siblings)


def _states_both_cases(first: Statement, second: Statement) -> bool:
    """Return whether one passage has both statements, in which case it distinguishes them."""
    return any(other.key == first.key for other in second.passage.statements) or any(
        other.key == second.key for other in first.passage.statements
    )
