import pytest

from scholiast import ScholiastError

pytestmark = pytest.mark.slow

DOCUMENTS = {
    "enzymes.md": """# Enzymes

An enzyme is a protein that speeds up a reaction. Enzymes require water.

## Notes

The first enzyme was isolated in 1833. See [[Catalysis]].

## Examples

Amylase is a digestive enzyme found in saliva. It was named early.
""",
    "cells.md": """# Cell biology

Enzymes are sensitive to heat. Cells store adenosine triphosphate (ATP) for later. ATP is unstable in water.
The inner fluid is called the cytosol.

## Glossary

- **Protein**: A chain of amino acids.
- Ribosome: The site of translation.
""",
    "languages.md": "C is a language from Bell Labs.\n\nC++ is a language with classes.\n",
}


@pytest.fixture
def concepts(expert, write_files):
    expert.study(write_files(DOCUMENTS))
    return expert.concepts


def list_concept_names(concepts):
    return {concept.name.lower() for concept in concepts.list(None)}


def test_concepts_are_extracted_from_headings_definitions_and_links(concepts):
    assert list_concept_names(concepts) == {
        "adenosine triphosphate",
        "amylase",
        "c",
        "c++",
        "catalysis",
        "cell biology",
        "cytosol",
        "enzyme",
        "protein",
        "ribosome",
    }


def test_concept_keys_ignore_case_and_plurals_but_not_symbols(concepts):
    assert concepts.show("ENZYME") == concepts.show("enzymes")
    assert "Bell Labs" in concepts.show("C").definition.quote
    assert "classes" in concepts.show("c++").definition.quote


@pytest.mark.postgres
def test_page_has_the_definition_relations_claims_and_aliases(concepts):
    page = concepts.show("enzyme")
    assert page.definition.quote == "An enzyme is a protein that speeds up a reaction."
    assert [relation.target for relation in page.broader] == ["Protein"]
    assert [relation.subject for relation in page.narrower] == ["Amylase"]
    assert "Enzymes are sensitive to heat." in [claim.quote for claim in page.claims]
    assert concepts.show("atp").aliases == ["ATP"]


def test_claim_has_the_date_in_its_sentence(expert, write_files):
    expert.study(write_files({"a.md": "Hermod is a queue. Hermod was retired on 3 March 2021."}))
    assert [claim.date for claim in expert.concepts.show("Hermod").list_cited_claims()] == [None, "2021-03-03"]


@pytest.mark.postgres
def test_claim_offsets_stay_exact_when_a_passage_moves(concepts, expert, write_files):
    edited_text = DOCUMENTS["enzymes.md"].replace("require water.", "require wärme 🔥 and water.")
    expert.study(write_files({"enzymes.md": edited_text}))
    for concept in concepts.list(None):
        for claim in concepts.show(concept.name).list_cited_claims():
            assert expert.sources.show(claim.source).text[claim.start : claim.end] == claim.quote


@pytest.mark.postgres
def test_concept_is_removed_with_its_last_source(concepts, expert, directory):
    initial_names = list_concept_names(concepts)
    claim_count, dependent_names = concepts.compute_source_impact([expert.sources.show("cells.md").id])
    (directory / "cells.md").unlink()
    expert.study()
    removed_names = initial_names - list_concept_names(concepts)
    assert claim_count > 0
    assert removed_names == {name.lower() for name in dependent_names}
    assert "cytosol" in removed_names
    assert "heat" not in str(concepts.show("enzyme"))


@pytest.mark.postgres
def test_merge_persists_across_ingestions_and_can_be_undone(concepts, expert, write_files):
    concepts.merge("amylase", "enzyme")
    expert.study(write_files({"enzymes.md": DOCUMENTS["enzymes.md"].replace("saliva", "spit")}))
    assert concepts.show("amylase").aliases == ["Amylase"]
    with pytest.raises(ScholiastError, match="already"):
        concepts.merge("enzyme", "amylase")
    concepts.unmerge("amylase")
    assert concepts.show("amylase").name == "Amylase"
    with pytest.raises(ScholiastError, match="not merged"):
        concepts.unmerge("amylase")


def test_abbreviation_can_be_unmerged_and_an_ambiguous_one_merges_nothing(concepts, expert, write_files):
    concepts.unmerge("ATP")
    assert concepts.show("ATP").name == "ATP"
    expert.study(write_files({"pc.md": "Buy a personal computer (PC).\n\nRead the program counter (PC)."}))
    assert {"personal computer", "program counter"} <= list_concept_names(concepts)


def test_section_topics_and_aliases_are_extracted(expert, write_files):
    text = (
        "# Billing service\n\nA chargeback, also called a dispute, reverses a payment.\n\n"
        "## Dunning\n\nDunning chases unpaid invoices.\n\n## Creating invoices\n\nCreating invoices is easy.\n"
    )
    expert.study(write_files({"billing.md": text, "zh.md": "# 服务\n\n先重启nginx服务再说。"}))
    assert list_concept_names(expert.concepts) == {"billing service", "chargeback", "dunning", "服务"}
    assert expert.concepts.show("dispute").name == "chargeback"
    assert [relation.target for relation in expert.concepts.show("dunning").broader] == ["Billing service"]


def test_concept_commands_list_show_merge_and_unmerge(concepts, run_cli):
    assert run_cli("concepts", "--json").json[0]["name"].lower() == "enzyme"
    output = run_cli("concepts", "show", "enzymes").stdout
    assert "[1] “An enzyme is a protein" in output
    assert "unverified" not in output
    assert run_cli("concepts", "show", "cell", "biology", "--json").json["name"] == "Cell biology"
    assert "Amylase" in run_cli("concepts", "show", "amilase", status=1).stderr
    assert run_cli("concepts", "merge", "amylase", "enzyme", "--json").json["aliases"] == ["Amylase"]
    run_cli("concepts", "unmerge", "amylase")
