import pytest

from scholiast.instructions.authors import format_author

MODEL_NAME = "compatible:scripted"


@pytest.mark.parametrize(
    ("author", "proposer", "expected"),
    [
        ("owner", "Maren", "Maren"),
        ("owner", "", "owner"),
        (MODEL_NAME, "Maren", MODEL_NAME),
        (f"{MODEL_NAME}, edited by owner", "Maren", f"{MODEL_NAME}, edited by Otto"),
        ("owner, edited by owner", "Maren", "Maren, edited by Otto"),
    ],
)
def test_the_owner_role_is_displayed_as_a_name(author, proposer, expected):
    assert format_author(author, proposer, approver="Otto") == expected


@pytest.mark.slow
@pytest.mark.postgres
def test_views_name_the_person_who_wrote_the_text_and_not_the_approver(expert, monkeypatch):
    monkeypatch.setenv("SCHOLIAST_PERSON", "Maren")
    [proposal] = expert.teach.learn_from_note("The kiln is electric.").lessons
    monkeypatch.setenv("SCHOLIAST_PERSON", "Otto")
    expert.review.approve(proposal.id)
    expert.memory.add("Pots dry slowly.")
    expected = [("owner", "Maren"), ("owner", "Otto")]
    assert proposal.author_name == "Maren"
    assert [(memory.author, memory.author_name) for memory in expert.memory.list()] == expected
    assert [(entry.author, entry.author_name) for entry in reversed(expert.journey.list())] == expected
