"""Concepts in narrative prose, which names its subjects repeatedly and seldom defines them."""

import pytest

SECTIONS = [
    "Envoys sailed to Veldra with Torvian troops. They signed the Treaty of Osk, and paid the salt tax.",
    "Grain from Veldra fed the Torvian army. Nobody kept the Treaty of Osk after the salt tax.",
    "A fire in Veldra ruined Torvian merchants. They blamed the Treaty of Osk for the salt tax.",
]


def list_concept_names(expert):
    return [concept.name for concept in expert.concepts.list()]


@pytest.mark.postgres
def test_recurring_terms_precede_terms_that_are_mentioned_once(expert, write_files):
    documents = {f"{index}.txt": text for index, text in enumerate(SECTIONS)}
    expert.study(write_files(documents | {"boats.txt": "Rain fell on Monday. A coracle is a boat made from hide."}))

    *recurring_names, last_name = list_concept_names(expert)

    assert set(recurring_names) == {"Veldra", "Treaty of Osk", "salt tax"}
    assert last_name.lower() == "coracle"


def test_short_name_is_an_alias_only_if_its_definition_completes_the_title(expert, write_files):
    documents = {
        "a.md": "# Marlow University\n\nMarlow is a small, private university in the north.",
        "b.md": "# Osk Castle\n\nOsk is a town with a castle.",
    }
    expert.study(write_files(documents))

    assert expert.concepts.show("Marlow").name == "Marlow University"
    assert expert.concepts.show("Osk").name == "Osk"


def test_past_tense_defines_a_proper_name(expert, write_files):
    expert.study(write_files({"a.txt": "Rain fell. Edda Varn was a cartographer from Osk. Trade was a burden then."}))

    assert list_concept_names(expert) == ["Edda Varn"]
