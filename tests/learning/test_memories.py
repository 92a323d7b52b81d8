import json

import pytest
from support.model_responses import get_system_prompt

pytestmark = pytest.mark.slow


@pytest.mark.postgres
def test_a_memory_beyond_the_core_limit_is_retrieved_by_search(expert, capture_prompt):
    for number in range(30):
        expert.memory.add(f"Shelf {number} of the studio holds the glazes of series {number}.", "user")
    core_ids = [memory.id for memory in expert.memory.list() if memory.core]
    assert len(core_ids) < 30
    expert.memory.add("I am allergic to sesame, and must avoid tahini and halva.", "user")
    assert [memory.id for memory in expert.memory.list() if memory.core] == core_ids
    assert "sesame" not in capture_prompt(expert)
    assert "sesame" in capture_prompt(expert, "Do I have any allergic reactions?")
    assert "sesame" in expert.memory.search("which foods are dangerous for me")[0].text


@pytest.mark.postgres
def test_a_memory_can_be_limited_to_a_project_and_can_expire(expert, capture_prompt, directory):
    (directory / "shop").mkdir()
    expert.memory.add("Prices are in kroner.", project=directory / "shop")
    expert.memory.add("The sale is on.", expires="2020-01-31")
    assert "kroner" in capture_prompt(expert, workspace=directory / "shop")
    assert {"kroner.", "sale"}.isdisjoint(capture_prompt(expert, "Prices? On?").split())
    assert [suggestion.reason for suggestion in expert.journey.prune()] == ["expired on 2020-01-31"]


def test_a_conversation_keeps_the_instructions_that_it_began_with(model, expert):
    result = expert.run("One.")
    expert.memory.add("The kiln is called Bertha.")
    with expert.converse(resume=result.conversation) as conversation:
        conversation.run("What is the kiln called?")
    assert get_system_prompt(model.requests[0]) == get_system_prompt(model.requests[1])
    assert "Bertha" not in json.dumps(model.requests)


def test_an_edit_of_the_memory_file_is_reported_and_applies_only_once_imported(expert, home, capture_prompt, run_cli):
    expert.memory.add("The kiln is Bertha.\nShe is electric.")
    file = home / "experts/default/MEMORY.md"
    file.write_text(file.read_text().replace("Bertha", "Brunhild") + "- The wheel is Otto.\n")
    assert "edited on disk" in expert.run("Hi.").notices[0]
    assert "Brunhild" not in capture_prompt(expert)
    assert "memory adopt" in run_cli("doctor", status=1).stdout
    run_cli("memory", "adopt", "--yes")
    expected_texts = ["The kiln is Brunhild.\nShe is electric.", "The wheel is Otto."]
    assert [memory.text for memory in expert.memory.list()] == expected_texts
    run_cli("doctor")


def test_editing_one_side_ends_a_contradiction(expert):
    likes = expert.memory.add("Likes green tea")
    expert.memory.add("Dislikes green tea")
    expert.memory.edit(likes.id, "The kiln is in the shed")
    assert [memory.unresolved for memory in expert.memory.list()] == [(), ()]


def test_each_contradiction_is_listed_once_until_it_is_resolved(expert):
    older, newer = (expert.memory.add(f"The server listens on port {port}.") for port in (8080, 9090))
    assert [(first.id, second.id) for first, second in expert.memory.list_contradictions()] == [(older.id, newer.id)]
    expert.memory.keep(newer.id)
    assert expert.memory.list_contradictions() == []
