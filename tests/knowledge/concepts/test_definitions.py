import pytest
from sqlalchemy import delete, insert, update

from scholiast.knowledge.concepts.rule_extraction import extract_claims
from scholiast.store.schema.concepts import claim_extraction_state, claims, concept_merges

MANUAL = """# Settings

## Memory

### sort_memory (integer)

Sets the memory for one sort. Sorts are common. It can be at most 2 GB. The default is 4 MB.

### owner (string)

The account that runs the server. The default is nobody.

## Commands

### sort_memory

Prints a report on sorts.
"""


def extract_definitions(context, text):
    extraction = extract_claims(context, text, [("paragraph", 0, len(text))], is_section_start=True)
    return {claim.subject: text[claim.start : claim.stop] for claim in extraction.claims if claim.defines}


@pytest.mark.parametrize(
    ("context", "text", "name"),
    [
        ("Ada Lovelace", "Augusta Ada Lovelace (born Byron (1815)) was an English mathematician.", "Ada Lovelace"),
        ("War and Peace", "War and Peace, first serialized in 1865, is a novel by Tolstoy.", "War and Peace"),
        ("Mercury (planet)", "Mercury is a planet near the Sun.", "Mercury (planet)"),
        ("Law > Tort", "Tort refers to a civil wrong.", "Tort"),
        ("Notes", "A table can get a second name. This is called an alias.", "alias"),
    ],
)
def test_definition_is_attached_to_its_term(context, text, name):
    assert extract_definitions(context, text) == {name: text}


@pytest.mark.parametrize(
    ("context", "text"),
    [
        ("Notes", "The club joined the National Hockey League (NHL) in 1979."),
        ("Notes", "He became known as the founder, and later left."),
        ("Notes", "Mercury is the working fluid in this turbine."),
        ("Notes", "Polygons are represented by lists of points."),
        ("Yale University", "The Yale University Library holds many books."),
        ("Packet switching", "Packet switching contrasts with circuit switching."),
        ("Guide > Inheritance", "Inheritance is a concept from other databases."),
    ],
)
def test_sentence_that_only_names_a_term_does_not_define_it(context, text):
    assert extract_definitions(context, text) == {}


@pytest.mark.slow
def test_key_facts_are_the_default_and_limits_of_the_defining_entry(expert, write_files):
    expert.study(write_files({"manual.md": MANUAL}))
    page = expert.concepts.show("sort_memory")
    assert page.definition.quote == "Sets the memory for one sort."
    assert [claim.quote for claim in page.claims] == ["The default is 4 MB.", "It can be at most 2 GB."]
    assert expert.concepts.show("owner").name == "owner (Memory)"


@pytest.mark.slow
@pytest.mark.postgres
def test_keyword_is_not_ranked_by_the_uses_of_the_ordinary_word(expert, write_files):
    documents = {f"{number}.md": f"Wait for the end of run {number}." for number in range(5)}
    documents["end.md"] = "# END\n\nEND — commit the transaction"
    documents["run.md"] = "# Kiln\n\nA kiln is an oven.\n\n## Notes\n\nLoad the kiln."
    expert.study(write_files(documents))
    assert [concept.name.lower() for concept in expert.concepts.list()] == ["kiln", "end"]


@pytest.mark.slow
def test_new_algorithm_version_keeps_merges_and_the_claims_of_a_model(expert, write_files):
    expert.study(write_files({"manual.md": MANUAL, "a.md": "An operator is a person on call."}))
    with expert.services.database.write() as connection:
        connection.execute(update(claim_extraction_state).values(algorithm_version=1))
        connection.execute(update(claims).where(claims.c.key == "operator").values(author="a model", defines=0))
        connection.execute(delete(claims).where(claims.c.author.is_(None)))
        connection.execute(insert(concept_merges), {"key": "owner", "target": "operator"})
    assert expert.concepts.show("sort_memory").claims
    page = expert.concepts.show("operator")
    assert "a model" in {claim.author for claim in page.list_cited_claims()}
    assert page == expert.concepts.show("owner (Memory)")
