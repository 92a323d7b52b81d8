import pytest

from scholiast import ScholiastError

pytestmark = pytest.mark.slow

DOCUMENTS = {
    "clinic.md": "# Clinic\n\nJane Roe is a surgeon in Leeds. Jane Roe works on Mondays.\n",
    "band.md": "# Band\n\nJane Roe is a drummer from Cork.\n\n## Crew\n\nJane Roe is a rigger who tours.\n",
}


@pytest.fixture
def concepts(expert, write_files):
    expert.study(write_files(DOCUMENTS))
    return expert.concepts


def join_quotes(page):
    return " ".join(claim.quote for claim in page.list_cited_claims())


@pytest.mark.postgres
def test_split_survives_edits_moves_and_removal_and_can_be_undone(concepts, expert, write_files, directory):
    assert "surgeon" in join_quotes(concepts.show("Jane Roe"))
    name = concepts.split("jane roe", ["clinic.md"], "NHS surgeon")
    assert name == "Jane Roe (NHS surgeon)"
    assert "surgeon" not in join_quotes(concepts.show("Jane Roe"))
    assert concepts.show("Jane Roe").namesakes == [name]

    expert.sources.remove("clinic.md")
    expert.study(write_files({"clinic.md": DOCUMENTS["clinic.md"]}))
    (directory / "clinic.md").rename(directory / "hospital.md")
    expert.study(directory)
    expert.study(write_files({"hospital.md": DOCUMENTS["clinic.md"].replace("Mondays", "Fridays")}))
    assert join_quotes(concepts.show(name)) == "Jane Roe is a surgeon in Leeds. Jane Roe works on Fridays."

    concepts.unsplit(name.lower())
    page = concepts.show("Jane Roe")
    assert (page.namesakes, "Fridays" in join_quotes(page)) == ([], True)
    [split] = concepts.list_splits()
    assert split.source.endswith("hospital.md")
    assert split.person == split.undone_by


@pytest.mark.postgres
def test_section_limits_a_split(concepts):
    name = concepts.split("Jane Roe", ["band.md"], "rigger", section="Crew")
    assert join_quotes(concepts.show(name)) == "Jane Roe is a rigger who tours."
    assert "drummer" in join_quotes(concepts.show("Jane Roe"))


def test_invalid_split_changes_nothing(concepts):
    page = concepts.show("Jane Roe")
    for arguments, message in [
        ((["clinic.md", "band.md"], "all"), "no namesake"),
        ((["clinic.md"], "a (b)"), "label must"),
        ((["clinic.md"], " "), "label must"),
        (([], "surgeon"), "one or more"),
        ((["missing.md"], "surgeon"), "No source"),
        ((["band.md"], "rigger", "Cre"), "does not mention"),
    ]:
        with pytest.raises(ScholiastError, match=message):
            concepts.split("Jane Roe", *arguments)
    with pytest.raises(ScholiastError, match="No split"):
        concepts.unsplit("Jane Roe")
    assert concepts.show("Jane Roe") == page
    assert concepts.list_splits() == []


def test_commands_split_undo_and_list_the_log(concepts, run_cli):
    assert (
        "unsplit 'Jane Roe (surgeon)'"
        in run_cli("concepts", "split", "Jane Roe", "clinic.md", "--label", "surgeon").stdout
    )
    run_cli("concepts", "unsplit", "Jane Roe (surgeon)")
    assert run_cli("concepts", "splits").stdout.count(" by ") == 2
