import pytest
from support.model_responses import make_memory_call, make_skill_text

from scholiast import ScholiastError

pytestmark = pytest.mark.slow


@pytest.mark.postgres
def test_the_history_can_be_paged_and_searched(expert):
    for drink in ("tea", "coffee", "cocoa"):
        assert expert.journey.list(search=drink) == []
        expert.memory.add(f"The kitchen stocks {drink}.")
        assert len(expert.journey.list(search=drink.upper())) == 1
    newest, middle, oldest = expert.journey.list()
    assert expert.journey.list(before=newest.id, limit=1) == [middle]
    assert expert.journey.list(before=oldest.id) == []
    with pytest.raises(ScholiastError):
        expert.journey.list(before="nothing")


@pytest.mark.postgres
def test_the_timeline_has_additions_with_their_conversation_titles(model, expert, add_skill):
    add_skill(expert)
    for message in ("I live in Oslo.", "My cat is called Miso."):
        model.queue_responses(make_memory_call(message), "Noted.")
        expert.run(message)
    expert.review.approve(expert.review.list()[0].id)
    expert.skills.disable("publish")
    skill_entry, memory_entry = expert.journey.list_timeline()
    assert skill_entry.step.name == "publish"
    assert skill_entry.conversation_title == ""
    assert memory_entry.conversation_title == "I live in Oslo."
    assert expert.journey.list_timeline(limit=1) == [memory_entry]


@pytest.mark.postgres
def test_blame_attributes_each_line_and_undo_keeps_later_changes(expert, add_skill):
    for body in ("a\nb\nc\nd", "A\nb\nc\nd", "A\nb\nc\nD"):
        add_skill(expert, make_skill_text(body=body))
    third, second, first = expert.journey.list()
    assert [line.step.id for line in expert.journey.blame("publish")[-4:]] == [second.id, first.id, first.id, third.id]
    expert.journey.undo(second.id)
    assert expert.skills.show("publish").files["SKILL.md"] == make_skill_text(body="a\nb\nc\nD")
    add_skill(expert, make_skill_text(body="a\nb\nc\nE"))
    with pytest.raises(ScholiastError, match="Conflict"):
        expert.journey.undo(third.id)


def test_undo_prints_the_reverted_entry_and_the_command_to_redo_it(expert, add_skill, run_cli):
    add_skill(expert)
    [entry] = expert.journey.list()
    result = run_cli("undo")
    assert f"{entry.id} undone by" in result.stdout
    run_cli("undo", result.stderr.split()[-1])
    assert expert.skills.show("publish").enabled
    assert run_cli("journey", "--kind", "job").stderr == "Nothing found.\n"
