"""Duplicates, contradictions and replacements among memories."""

import pytest

from scholiast.core.settings.schema import SearchSettings
from scholiast.instructions.memory_comparison import MemoryComparator
from scholiast.learning.screening import relate, related_pairs


@pytest.mark.parametrize(
    ("old", "new", "relation"),
    [
        ("Likes green tea", "She is fond of green tea.", "duplicate"),
        ("The kiln cools for 2 minutes", "The kiln cools for 120 seconds", "duplicate"),
        ("The kiln cools for 30 minutes", "The kiln cools for 30 seconds", "contradiction"),
        ("Likes green tea", "Dislikes green tea", "contradiction"),
        ("Lives in Oslo", "Moved to Lyon", "replacement"),
        ("Likes green tea", "Likes green tea with honey", None),
        ("Likes green tea with honey", "Likes green tea", None),
        ("Allergic to sesame", "Allergic to peanuts", None),
        ("Kiln 1 is at 900°C", "Kiln 2 is at 20°C", None),
    ],
)
def test_relation_between_two_memories_is_classified(old, new, relation):
    assert relate(old, new) == relation


def test_event_does_not_replace_another_event():
    assert relate("Issue 12 fixed", "Issue 13 fixed") != "replacement"


def test_related_pairs_are_listed_in_order():
    texts = ["Likes green tea", "The staging port is 5433", "Dislikes green tea", "The staging port is 5434"]
    assert list(related_pairs(texts)) == [(0, 2, "contradiction"), (1, 3, "contradiction")]


@pytest.mark.parametrize("embedder", [SearchSettings().embedder, ""])
def test_only_text_and_values_are_compared_without_the_model(embedder):
    comparator = MemoryComparator.from_settings(SearchSettings(embedder=embedder, entailment_model=""))
    old_texts = ["Likes green tea", "The staging port is 5433"]
    assert comparator.find_relations(old_texts, "likes  green tea.") == {0: "duplicate"}
    assert comparator.find_relations(old_texts, "Enjoys green tea") == {0: "not_checked"}
    assert comparator.find_relations(old_texts, "The staging port is 5434") == {1: "contradiction"}


def test_similar_memory_in_another_language_is_not_checked():
    comparator = MemoryComparator.from_settings(SearchSettings())
    old_text = "Sie trinkt jeden Morgen gerne grünen Tee"
    assert comparator.find_relations([old_text], "Sie trinkt am Morgen nie grünen Tee") == {0: "not_checked"}
