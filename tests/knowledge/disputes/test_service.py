"""Detecting disputes, resolving them, and their effect on answers."""

import pytest

from scholiast import Expert
from scholiast.core.errors import MisuseError, ScholiastError

pytestmark = pytest.mark.slow

CLAIM_1962 = "The Marlow Institute was founded by Ada Finch in 1962."
CLAIM_1971 = "In 1971, Ada Finch established the Marlow Institute."
DATE_QUESTION = "When was the Marlow Institute founded?"
FILES = {
    "history.md": f"# History\n\nThe town grew slowly. {CLAIM_1962} Its library is open to all.\n",
    "guide.md": f"# Visitor guide\n\nBuses stop at the gate. {CLAIM_1971} Tea is served at the lodge.\n",
    "soup.md": "# Soup\n\nSimmer the lentils with an onion until they are soft.\n",
}


@pytest.fixture
def dispute(expert, write_files):
    expert.study(write_files(FILES))
    [dispute] = expert.disputes.list()
    return dispute


def get_side_number(dispute, quote):
    return [side.quote for side in dispute.sides].index(quote) + 1


@pytest.mark.postgres
def test_dispute_quotes_both_sides_exactly(expert, dispute):
    assert dispute.kind == "date"
    assert dispute.state == "open"
    assert {side.quote for side in dispute.sides} == {CLAIM_1962, CLAIM_1971}
    for side in dispute.sides:
        assert expert.sources.show(side.source).text[side.start : side.end] == side.quote
        assert expert.disputes.touching(side.source, side.start, side.end) == [dispute]
        assert expert.disputes.touching(side.source, 0, side.start) == []


def test_copies_neither_duplicate_nor_hide_a_dispute(expert, write_files):
    expert.study(write_files(FILES | {f"mirror{index}.md": f"# Mirror\n\n{CLAIM_1962}\n" for index in range(12)}))
    assert expert.ask(DATE_QUESTION).status == "disputed"
    [dispute] = expert.disputes.list()
    assert len(dispute.sides[get_side_number(dispute, CLAIM_1962) - 1].copies) == 12


def test_only_the_affected_question_is_answered_as_disputed(expert, write_files):
    expert.study(write_files(FILES))
    answer = expert.ask(DATE_QUESTION)
    assert answer.status == "disputed"
    assert {citation.quote for citation in answer.citations} == {CLAIM_1962, CLAIM_1971}
    assert CLAIM_1962 in answer.text
    assert CLAIM_1971 in answer.text
    assert expert.ask("Who founded the Marlow Institute?").status == "answered"


def test_question_reveals_competing_answers_in_dissimilar_sentences(expert, write_files):
    first = "Adel Courthouse stands on the square. The hall was built in 1902 from white stone shipped up the river."
    second = "Tours of Adel Courthouse run daily. Built in 1885, it has a copper dome and a famous clock."
    expert.study(write_files({"a.txt": first, "b.txt": second, "soup.md": FILES["soup.md"]}))
    answer = expert.ask("When was Adel Courthouse built?")
    assert answer.status == "disputed"
    assert expert.disputes.show(answer.contests[0].dispute).kind == "date"


def test_resolutions_change_the_answer(expert, dispute):
    expert.disputes.keep(dispute.id[:4], get_side_number(dispute, CLAIM_1971))
    answer = expert.ask(DATE_QUESTION)
    assert answer.status == "answered"
    assert [citation.quote for citation in answer.citations] == [CLAIM_1971]
    assert "1962" not in answer.text

    expert.disputes.scope(dispute.id, "The charter came nine years after the first classes.", revision=1)
    answer = expert.ask(DATE_QUESTION)
    assert answer.status == "answered"
    assert len(answer.citations) == 2
    assert "nine years after" in answer.text

    expert.disputes.dismiss(dispute.id, revision=2)
    assert expert.ask(DATE_QUESTION).contests == ()
    assert expert.disputes.list() == []
    expert.disputes.reopen(dispute.id, revision=3)
    assert expert.ask(DATE_QUESTION).status == "disputed"


@pytest.mark.postgres
def test_resolution_survives_a_nearby_edit_and_a_rename(expert, dispute, directory, write_files):
    expert.disputes.keep(dispute.id, get_side_number(dispute, CLAIM_1962))
    (directory / "guide.md").rename(directory / "visiting.md")
    expert.study(write_files({"history.md": FILES["history.md"].replace("slowly", "at a great pace")}))
    assert expert.disputes.list() == []
    [kept] = expert.disputes.list("kept")
    assert kept.id == dispute.id
    assert kept.sides[kept.kept - 1].quote == CLAIM_1962
    assert {side.source for side in kept.sides} == {str(directory / "history.md"), str(directory / "visiting.md")}


@pytest.mark.postgres
def test_dispute_is_deleted_with_its_text_or_source(expert, dispute, write_files):
    expert.study(write_files({"guide.md": FILES["guide.md"].replace("1971", "1962")}))
    assert expert.disputes.list("all") == []
    expert.study(write_files(FILES))
    assert expert.disputes.list() == [dispute]
    expert.sources.remove("guide.md")
    assert expert.disputes.list("all") == []


def test_new_sentence_is_compared_with_an_earlier_negation(expert, write_files):
    expert.study(write_files({"a.md": "Interns cannot approve customer refunds."}))
    assert expert.disputes.list() == []
    expert.study(write_files({"b.md": "Customer refunds can be approved by interns."}))
    assert [dispute.kind for dispute in expert.disputes.list()] == ["negation"]


@pytest.mark.parametrize(
    ("first", "second", "expected_count"),
    [
        ("`open_file()`", "`open_socket()`", 0),
        ("Gateway v1", "Gateway v2", 0),
        ("Upload timeout", "Download timeout", 0),
        ("Gateway", "Gateway", 1),
        ("notes-1", "notes-2", 1),
        ("Staff handbook", "Onboarding notes", 1),
    ],
)
def test_headings_distinguish_subjects(expert, write_files, first, second, expected_count):
    text = "# {}\n\nThe default request timeout is {} seconds.\n"
    expert.study(write_files({"a.md": text.format(first, 30), "b.md": text.format(second, 60)}))
    assert len(expert.disputes.list()) == expected_count


def test_only_new_passages_are_compared(write_files):
    progress_events = []
    with Expert.open(on_progress=progress_events.append) as expert:
        for files in (FILES, {}, {"bread.md": "Knead the dough well."}):
            expert.study(write_files(files))
            expert.disputes.list()
    assert [event.total for event in progress_events if event.stage == "Comparing sources" and not event.done] == [3, 1]


@pytest.mark.postgres
def test_invalid_arguments_are_refused(expert, dispute):
    with pytest.raises(ScholiastError, match="no dispute"):
        expert.disputes.show("%")
    for invalid_call in (
        lambda: expert.disputes.keep(dispute.id, 0),
        lambda: expert.disputes.scope(dispute.id, " "),
        lambda: expert.disputes.show(""),
        lambda: expert.disputes.list("closed"),
    ):
        with pytest.raises(MisuseError):
            invalid_call()


def test_command_lists_and_resolves_disputes(run_cli, dispute):
    [listed] = run_cli("disputes", "--json").json
    assert {side["quote"] for side in listed["sides"]} == {CLAIM_1962, CLAIM_1971}
    assert all(part in run_cli("disputes").stdout for part in (CLAIM_1962, CLAIM_1971, "history.md", dispute.id))
    assert all(
        part in run_cli("ask", DATE_QUESTION).stdout for part in ("Disputed", CLAIM_1962, CLAIM_1971, dispute.id)
    )
    assert "\x1b" not in run_cli("disputes", "scope", dispute.id, "both\x1b[2J", "hold").stdout
    assert run_cli("disputes", "keep", dispute.id, 2, "--revision", 1, "--json").json["kept"] == 2
    run_cli("disputes", "keep", dispute.id, 3, status=2)


@pytest.mark.parametrize(("first", "second", "expected_count"), [("gin-design", "brin-design", 0), ("old", "new", 1)])
def test_file_names_distinguish_subjects(expert, write_files, first, second, expected_count):
    text = "# Design\n\nThe representation of the key in {} is flexible and may depend on parameters.\n"
    expert.study(write_files({f"{first}.md": text.format("GIN"), f"{second}.md": text.format("BRIN")}))
    assert len(expert.disputes.list()) == expected_count
