"""Finds the names and phrases that are concepts because they recur. Narrative prose seldom defines its terms."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from scholiast.knowledge.concepts.definitions import PARTICIPLE_PATTERN
from scholiast.knowledge.concepts.terms import is_generic, is_identifier

_MIN_PASSAGE_COUNT = 3
_MIN_PASSAGE_FRACTION = 0.002  # in a large collection, most names occur a few times
_MIN_NAME_FRACTION = 0.6  # below this, the word is mainly an adjective ("French") or a common noun ("State")
_MIN_FULL_NAME_FRACTION = 0.3
_MIN_KEY_CHARACTERS = 3  # a shorter one is usually a fragment of a name, such as "St" or the "U" of "U.S."


class TermUsage(NamedTuple):
    """The numbers of passages that mention a key."""

    passage_count: int
    name_count: int  # those in which it is a proper name that does not modify a noun
    compound_count: int  # those in which it is a lowercase phrase of several words


def compute_recurrence_threshold(total_passage_count: int) -> int:
    """Return the number of passages that must mention a term without a definition for it to be a concept."""
    return max(_MIN_PASSAGE_COUNT, round(_MIN_PASSAGE_FRACTION * total_passage_count))


def select_recurring_terms(usages: Mapping[str, TermUsage], concept_counts: Mapping[str, int]) -> dict[str, int]:
    """Return the passage count of each key in `usages` that is a recurring proper name or compound noun.

    `concept_counts` has the passage counts of the concepts that have a definition, a heading or a link.
    """
    counts = {key: usage.passage_count for key, usage in usages.items() if _is_recurring_term(key, usage)}
    counts_by_last_word: Counter[str] = Counter()
    for key, passage_count in (counts | dict(concept_counts)).items():
        if " " in key:
            last_word = key.rpartition(" ")[2]
            counts_by_last_word[last_word] = max(counts_by_last_word[last_word], passage_count)
    # "Parliament" is omitted if "Scottish Parliament" is frequent, because it is probably its short form.
    return {
        key: passage_count
        for key, passage_count in counts.items()
        if counts_by_last_word[key] < _MIN_FULL_NAME_FRACTION * passage_count
    }


def _is_recurring_term(key: str, usage: TermUsage) -> bool:
    if len(key) < _MIN_KEY_CHARACTERS or is_identifier(key):
        return False
    if usage.name_count >= max(_MIN_NAME_FRACTION * usage.passage_count, _MIN_PASSAGE_COUNT):
        return True
    head_word = key.rpartition(" ")[2]
    is_compound = usage.compound_count >= _MIN_PASSAGE_COUNT
    return is_compound and not is_generic(head_word) and not PARTICIPLE_PATTERN.search(head_word)
