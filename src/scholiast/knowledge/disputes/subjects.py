"""Structural detection of similar statements with different subjects, which the model does not distinguish."""

import re
from functools import lru_cache
from itertools import takewhile
from pathlib import PurePath

from scholiast.knowledge.disputes.judging import find_value_conflict
from scholiast.knowledge.disputes.passages import ParsedPassage, Statement, extract_terms
from scholiast.text.tokenization import extract_query_terms

_MAX_REWORDED_TERMS = 2
_MIN_SHARED_TERMS = 3
_MAX_NAME_TERMS = 3
_VERSION = re.compile(r"(?:\b(?:v|version |release )|(?<=[a-z] )(?=\d+\.\d))(\d+(?:\.\d+)*)", re.IGNORECASE)


def have_different_subjects(first: Statement, second: Statement) -> bool:
    """Return whether `first` and `second` each name a subject that the other does not."""
    if _differ_mutually(_extract_versions(first.passage.context), _extract_versions(second.passage.context)):
        return True
    if _differ_mutually(first.identifiers, second.identifiers):
        return True
    if _names_own_subject(first, second) and _names_own_subject(second, first):
        return True
    # For example "The plan has five seats", under "Basic plan" and under "Team plan".
    first_heading = extract_terms(first.passage.heading)
    second_heading = extract_terms(second.passage.heading)
    common_terms = first_heading & second_heading & first.terms & second.terms
    return bool(common_terms and first_heading - _get_terms(second) and second_heading - _get_terms(first))


def differ_only_in_subject(first: str, second: str) -> bool:
    """Return whether `first` and `second` start with different terms and then have the same ones."""
    first_terms = extract_query_terms(first).words
    second_terms = extract_query_terms(second).words
    first_subject = list(takewhile(lambda term: term not in second_terms, first_terms))
    second_subject = list(takewhile(lambda term: term not in first_terms, second_terms))
    predicate = first_terms[len(first_subject) :]
    return bool(first_subject and second_subject and predicate) and predicate == second_terms[len(second_subject) :]


def differ_in_one_detail(first: Statement, second: Statement) -> bool:
    """Return whether only a value, a name or added words, such as a negation, distinguish `first` from `second`.

    The pages of one manual have many parallel sentences, in which a replaced word means another subject.
    """
    first_terms = first.terms - _get_terms(second)
    second_terms = second.terms - _get_terms(first)
    if first_terms & first.passage.heading_terms or second_terms & second.passage.heading_terms:
        return False
    if min(len(first.terms), len(second.terms)) < _MIN_SHARED_TERMS:
        return False
    first_names = first_terms & first.name_terms
    second_names = second_terms & second.name_terms
    if find_value_conflict(first.text, second.text):
        return not first_names and not second_names
    if first_names and second_names:
        reworded_count = len(first_terms - first_names) + len(second_terms - second_names)
        return (
            reworded_count <= _MAX_REWORDED_TERMS
            and len(first.terms & second.terms) >= _MIN_SHARED_TERMS
            and max(len(first_names), len(second_names)) <= _MAX_NAME_TERMS
        )
    smaller_terms, larger_terms = sorted((first.terms, second.terms), key=len)
    return smaller_terms <= larger_terms and len(larger_terms - smaller_terms) <= _MAX_REWORDED_TERMS


def are_same_section(first: ParsedPassage, second: ParsedPassage) -> bool:
    """Return whether the titles and headings of `first` and `second` have the same words."""
    return first.heading_terms == second.heading_terms


def _differ_mutually(first: frozenset[str], second: frozenset[str]) -> bool:
    return bool(first - second and second - first)


@lru_cache(maxsize=4096)
def _extract_versions(headings: str) -> frozenset[str]:
    return frozenset(_VERSION.findall(headings))


def _get_terms(statement: Statement) -> frozenset[str]:
    return statement.terms | statement.passage.heading_terms


def _names_own_subject(statement: Statement, other: Statement) -> bool:
    """Return whether `statement` has a name from its own headings or file name that `other` lacks."""
    passage = statement.passage
    names = statement.name_terms - _get_terms(other)
    return bool(names and names & (passage.heading_terms | extract_terms(PurePath(passage.row.location).stem)))
