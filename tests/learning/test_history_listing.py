import pytest
from support.model_responses import make_skill_text

from scholiast.core.errors import ScholiastError


def list_actions(expert, **filters):
    return [(entry.action, entry.status) for entry in expert.journey.list(**filters)]


@pytest.mark.postgres
def test_the_history_holds_every_decision_with_its_status(expert, add_skill, write_files, run_cli):
    text = "# Kilns\n\nThe bisque firing takes {} hours in the gas kiln.\n"
    expert.study(write_files({"new.md": text.format(9), "old.md": text.format(14)}))
    [dispute] = expert.disputes.list()
    [proposal] = expert.teach.learn_from_note("The van leaves on Friday").lessons
    add_skill(expert, make_skill_text(body="Dust each pot.\n\nWrap it in Ölpapier."))
    expert.disputes.keep(dispute.id, 1)
    memory = expert.memory.add("Pots dry for two days")
    expert.review.reject(proposal.id, "It goes by rail")
    expert.disputes.scope(dispute.id, "when half full", revision=1)
    expert.memory.edit(memory.id, "Pots dry for a week")
    expert.memory.add("The fair is open", expires="2001-01-01")

    entries = expert.journey.list()
    assert list_actions(expert)[:-1] == [
        ("add", "expired"),
        ("edit", "active"),
        ("resolve", "active"),
        ("reject", "rejected"),
        ("add", "superseded"),
        ("resolve", "superseded"),
    ]
    assert [expert.journey.list(limit=1, before=entry.id)[0] for entry in entries[:-1]] == entries[1:]
    assert expert.journey.list(active=True) == [entry for entry in entries if entry.status == "active"]
    for search, index in (("rail FRIDAY", 3), ("full bisque", 2), ("ölpapier dust", 6), ("week two", 1)):
        assert expert.journey.list(search=search) == [entries[index]]
    assert not expert.journey.list(search="rail bisque")
    assert expert.journey.list("dispute") == [entries[2], entries[5]]
    assert expert.journey.list("rejected") == [entries[3]]
    for entry in entries[2:4]:
        assert expert.journey.show(entry.id).summary == entry.summary
        for operation in (expert.journey.undo, expert.journey.remove):
            with pytest.raises(ScholiastError, match=r"disputes reopen|is rejected"):
                operation(entry.id)
    output = run_cli("journey").stdout
    assert all(text in output for text in ("reason: It goes by rail", "when half full", "○ superseded"))

    expert.disputes.reopen(dispute.id, revision=2)
    assert [status for _, status in list_actions(expert, kind="dispute")] == ["reopened"] * 3


def test_keeping_both_memories_resolves_only_their_contradiction_and_can_be_undone(expert):
    first, second, third = map(expert.memory.add, ("Likes green tea", "Dislikes green tea", "Likes green tea"))
    with pytest.raises(ScholiastError, match="no open contradiction"):
        expert.memory.keep_both(first.id, third.id, "iced")
    with pytest.raises(ScholiastError, match="Conflict"):
        expert.memory.keep_both(first.id, second.id, "iced", [first.revision, "00000000"])
    expert.memory.keep_both(first.id, second.id, "only iced", [first.revision, second.revision])
    assert [{memory.id for memory in pair} for pair in expert.memory.list_contradictions()] == [{second.id, third.id}]
    assert expert.memory.show(first.id).text == "Likes green tea (only iced)"
    expert.journey.undo()
    assert expert.memory.count_contradictions() == 2
