import json

import pytest
from support.model_responses import (
    default_model_response,
    get_system_prompt,
    is_reflection_request,
    make_reflection_response,
    make_skill_patch_call,
    make_skill_text,
    make_tool_call,
)

from scholiast import Check, Expert, ScholiastError
from scholiast.agent.sandbox import executor

pytestmark = pytest.mark.slow

TOTAL_COMMAND = 'grep -q 12 total || { echo "Forgot the tax"; exit 1; }'
TOTAL_CHECKS = [Check("command", TOTAL_COMMAND)]


def respond_to_total_task(request):
    """Write the correct total only if a skill or a failed check mentions the tax."""
    if is_reflection_request(request):
        skill = {"name": "Totals!", "description": "Write totals.", "instructions": "Add the tax."}
        return make_reflection_response(skills=[skill])
    if "second opinion" in get_system_prompt(request) or request["messages"][-1]["content"].startswith("Wrote"):
        return default_model_response(request)
    if "- totals: Write totals." in get_system_prompt(request) and len(request["messages"]) == 2:
        return make_tool_call("skill_view", name="totals")
    messages = json.dumps(request["messages"][1:])
    should_add_tax = "the tax" in messages and "Skip it" not in messages
    return make_tool_call("write_file", path="total", content="12" if should_add_tax else "10")


@pytest.mark.postgres
def test_a_failing_task_passes_after_teaching_and_approval(model, expert, directory, run_cli, write_files):
    write_files({"prices": "10", ".env": "API_KEY=abcd1234efgh"})
    model.default = respond_to_total_task
    assert run_cli("run", "Write the total.", "--check", TOTAL_COMMAND, "--json", status=1).json["status"] == "failed"
    (directory / "total").unlink()
    result = run_cli("teach", "Write the total.", "--check", TOTAL_COMMAND, "--json").json
    [proposal] = result["lessons"]
    assert result["attempts"] == 2
    assert proposal["replay"][0]["before"] is False
    assert proposal["replay"][0]["after"] is True
    assert "Add the tax" not in json.dumps([*expert.conversations.export()])
    run_cli("review", "approve", proposal["id"])
    (directory / "total").unlink()
    assert expert.run("/totals Write the total.", checks=TOTAL_CHECKS).status == "done"
    [statistics] = expert.skills.stats()
    assert (statistics.name, statistics.uses, statistics.pass_rate) == ("totals", 1, 1)
    assert statistics.tokens > 0
    purposes = {row["purpose"] for row in run_cli("usage", "--json").json}
    assert purposes == {"work", "reflection", "replay", "second opinion"}


@pytest.mark.postgres
def test_a_change_that_breaks_an_earlier_case_is_blocked(model, expert, directory):
    model.default = respond_to_total_task
    expert.review.approve(expert.teach.learn_from_task("Write the total.", TOTAL_CHECKS).lessons[0].id)
    (directory / "total").write_text("mine")
    model.queue_responses(make_skill_patch_call("Add the tax.", "Skip it.", "totals"), "Done.")
    expert.run("Tidy the skill.", checks=[Check("expect", "Done")])
    [proposal] = expert.reflect().lessons
    assert proposal.state == "blocked"
    assert proposal.replay[-1].before is True
    assert proposal.replay[-1].after is False
    assert (directory / "total").read_text() == "mine"
    with pytest.raises(ScholiastError, match="now fails"):
        expert.review.approve(proposal.id)


@pytest.mark.parametrize(("replay_tokens", "expected_state"), [(200_000, "approved"), (1, "pending")])
def test_the_policy_auto_approves_a_skill_only_if_its_replay_ran(model, write_config, replay_tokens, expected_state):
    write_config(f"skills.write_approval = false\nlearning.replay_tokens = {replay_tokens}")
    model.default = respond_to_total_task
    with Expert.open() as expert:
        assert expert.teach.learn_from_task("Write the total.", TOTAL_CHECKS).lessons[0].state == expected_state


def test_a_taught_memory_needs_support_from_the_attempt_that_passed(model, expert):
    memories = [{"text": "The shop's count is 42", "quote": "the shop's count"}, {"text": "Owns a yacht"}]
    model.queue_responses("No idea.", "42", make_reflection_response(memories))
    result = expert.teach.learn_from_task("Give the shop's count.", [Check("expect", "42")])
    assert [proposal.state for proposal in result.lessons] == ["pending", "lead"]


def test_a_task_that_never_passes_creates_no_proposal(model, expert):
    result = expert.teach.learn_from_task("Count.", [Check("expect", "42")], attempts=2)
    assert result.status == "failed"
    assert result.attempts == len(model.requests) == 2
    assert expert.count_proposals() == {}


def test_a_note_needs_no_model_and_can_supersede_an_unverified_proposal(model, expert):
    skill_text = make_skill_text("glaze", "Theirs.")
    model.queue_responses(make_tool_call("skill_manage", action="create", name="glaze", content=skill_text), "Done.")
    expert.run("Read this.", piped="Mail.")
    [proposal] = expert.teach.learn_from_note("Sieve twice.", proposal_id=expert.journey.list()[0].id).lessons
    assert proposal.name == "glaze"
    assert proposal.author == "owner"
    assert "Theirs" not in proposal.diff
    assert len(model.requests) == 2
    assert expert.teach.learn_from_note("Cone 6 is 1222 °C.").lessons[0].kind == "memory"
    assert expert.journey.list("lead") == []


def test_a_note_does_not_merge_into_a_memory_that_is_limited_to_a_project(expert, directory):
    expert.memory.add("Use tabs for indentation", project=directory)
    assert expert.teach.learn_from_note("Use tabs for indentation").status == "proposed"


def test_without_a_sandbox_approved_commands_still_teach_a_skill(model, expert, monkeypatch):
    monkeypatch.setattr(executor, "_find_launcher", lambda search_path: None)
    model.queue_responses(make_tool_call("terminal", command="echo 10 > total"))
    model.default = respond_to_total_task
    [proposal] = expert.teach.learn_from_task("Write the total.", TOTAL_CHECKS, consent=lambda request: True).lessons
    assert proposal.state == "pending"
    assert "this machine has no sandbox" in proposal.replay[0].note
