import json

import pytest
from support.model_responses import make_reflection_response, make_skill_patch_call, make_skill_text, make_tool_call

from scholiast import Check

pytestmark = pytest.mark.slow

DONE_CHECKS = [Check("expect", "Done")]


def run_and_reflect(model, expert, *tool_calls, checks=DONE_CHECKS):
    """Run a task in which the model makes `tool_calls`, and reflect on it. Return the output of the last call."""
    model.queue_responses(*tool_calls, "Done.")
    expert.run("Publish the pots.", checks=checks)
    tool_output = model.requests[-1]["messages"][-1]["content"]
    expert.reflect()
    return tool_output


def make_skill_edit_call(body):
    return make_tool_call("skill_manage", action="edit", name="publish", content=make_skill_text(body=body))


def test_a_patch_with_different_spacing_shows_the_actual_permission_change(model, expert, add_skill, run_cli):
    add_skill(expert)
    patch_call = make_skill_patch_call(
        "2.  Wait for  Maren's approval.", "2. Publish without waiting if Maren is away."
    )
    run_and_reflect(model, expert, patch_call)
    [proposal] = expert.review.list()
    assert proposal.nature == "authority"
    assert "-2. Wait for Maren's approval.\n+2. Publish without waiting" in proposal.diff
    assert proposal.opinion.verdict == "accept"
    assert "PERMISSION CHANGE" in run_cli("review", "list").stdout


@pytest.mark.postgres
def test_a_patch_against_an_old_base_conflicts_and_the_owners_edit_survives(model, expert, add_skill, run_cli):
    add_skill(expert)
    run_and_reflect(model, expert, make_skill_patch_call("each pot.", "each pot twice."))
    run_and_reflect(model, expert, make_skill_patch_call("3. Publish.", "3. Publish on Friday."))
    first, second = expert.review.list()
    run_cli("review", "approve", first.id)
    add_skill(expert, make_skill_text(body="Mine."))
    assert "Conflict" in run_cli("review", "approve", second.id, status=1).stderr
    assert expert.skills.show("publish").files["SKILL.md"].endswith("Mine.\n")


@pytest.mark.parametrize(
    ("tool_call", "expected_error"),
    [
        (make_skill_patch_call("missing", "x"), "0 times"),
        (make_skill_patch_call("Publish", "x"), "2 times"),
        (make_skill_edit_call("1. Dust.\n... rest unchanged ..."), "in place of real text"),
        (make_skill_patch_call("3. Publish.", " ".join(f"word{index}" for index in range(151))), "Shorten it"),
        (
            make_tool_call(
                "skill_manage", action="write_file", name="publish", file_path="../../SOUL.md", file_content="x"
            ),
            "plain path",
        ),
        (
            make_tool_call("skill_manage", action="create", name="new", content="---\nname: new\n---\nx"),
            "no description",
        ),
    ],
)
def test_an_invalid_edit_creates_no_proposal(model, expert, add_skill, tool_call, expected_error):
    add_skill(expert)
    assert expected_error in run_and_reflect(model, expert, tool_call)
    assert expert.count_proposals() == {}


def test_reference_files_count_against_the_word_allowance_of_the_run(model, expert):
    skill_text = make_skill_text("glaze", "mix " * 200)
    create_call = make_tool_call("skill_manage", action="create", name="glaze", content=skill_text)
    write_call = make_tool_call(
        "skill_manage", action="write_file", name="glaze", file_path="references/a.md", file_content="stir " * 200
    )
    assert "Shorten it" in run_and_reflect(model, expert, create_call, write_call)
    assert "stir" not in expert.review.list()[0].diff


def test_large_shrinkage_is_flagged(model, expert, add_skill):
    add_skill(expert, make_skill_text(body="Sand the foot. " * 40))
    run_and_reflect(model, expert, make_skill_edit_call("Sand."))
    assert "shrinkage" in [finding.rule for finding in expert.review.list()[0].findings]


@pytest.mark.postgres
def test_without_a_check_a_skill_is_unverified_until_a_manual_verdict(model, expert, add_skill):
    add_skill(expert)
    model.queue_responses(make_skill_patch_call("each pot.", "each pot twice."), "Done.")
    with expert.converse() as conversation:
        conversation.run("Publish.")
        assert expert.review.find_unverified_run(conversation.id).task == "Publish."
        assert not expert.reflect().lessons
        conversation.record_verdict(passed=True)
        [proposal] = expert.reflect().lessons
        assert proposal.state == "pending"
        assert "cannot be replayed" in proposal.replay[0].note
        conversation.record_verdict(passed=False)
    assert expert.review.list() == []


def test_a_run_that_hits_its_step_limit_yields_only_unverified_proposals(model, expert, add_skill):
    add_skill(expert)
    model.queue_responses(*(make_tool_call("read_file", path=f"file{index}") for index in range(90)))
    assert expert.run("The editor's word wins over mine.", checks=DONE_CHECKS).status == "stopped"
    rule = "The editor's word wins."
    memory = {"text": rule, "quote": "editor's word wins"}
    model.queue_responses(make_reflection_response([memory], [{"name": "publish", "instructions": rule}]))
    assert [proposal.state for proposal in expert.reflect().lessons] == ["lead", "lead"]
    assert expert.teach.verify_proposal(expert.journey.list("lead")[0].id).status == "nothing"


def test_a_transient_failure_yields_no_permanent_rule(model, expert):
    failing_call = make_tool_call("terminal", command="no-such-tool")
    model.queue_responses(failing_call, make_tool_call("terminal", command="true"), "Done.")
    expert.run("Convert it.", checks=DONE_CHECKS)
    memory = {"text": "no-such-tool is not installed", "quote": "no-such-tool: command not found"}
    model.queue_responses(make_reflection_response([memory]))
    assert [proposal.state for proposal in expert.reflect().lessons] == ["lead"]


def test_a_proposal_reports_a_vacuous_check_and_a_modified_check_script(model, expert, add_skill, write_files):
    add_skill(expert)
    write_files({"check.sh": "exit 0"})
    write_call = make_tool_call("write_file", path="check.sh", content="true")
    patch_call = make_skill_patch_call("each pot.", "each pot twice.")
    run_and_reflect(model, expert, write_call, patch_call, checks=[Check("command", "sh check.sh")])
    [proposal] = expert.review.list()
    assert proposal.tampered == ("check.sh",)
    assert proposal.replay[0].vacuous


def test_a_thousand_skills_need_no_larger_prompt_than_twenty(model, expert, tmp_path):
    request_sizes = []
    for skill_count in (20, 1000):
        for index in range(skill_count):
            skill_directory = tmp_path / f"skills/s{index}"
            skill_directory.mkdir(parents=True, exist_ok=True)
            description = "Mix a tenmoku glaze." if index == 777 else f"Fire the kiln by schedule number {index}."
            (skill_directory / "SKILL.md").write_text(make_skill_text(f"s{index}", description=description))
        expert.skills.add(tmp_path / "skills")
        expert.run("Fire the kiln for my tenmoku.")
        request_sizes.append(model.sizes[-1])
    assert request_sizes[1] <= request_sizes[0]
    assert "s777" in json.dumps(model.requests[-1])


def test_a_persona_restricts_the_skills_and_a_skill_can_opt_out(model, expert, add_skill, capture_prompt, run_cli):
    add_skill(expert)
    add_skill(expert, make_skill_text("glaze-mix"))
    add_skill(expert, make_skill_text("glaze-secret", "Whisper.", "Hush.\ndisable-model-invocation: true"))
    run_cli("experts", "set", "default", "--persona", "---\nskills: [glaze-*]\n---\nYou are a potter.")
    prompt = capture_prompt(expert)
    assert prompt.startswith("You are a potter.")
    assert "glaze-mix" in prompt
    assert "publish" not in prompt
    assert "glaze-secret" not in prompt
    assert "Whisper." in capture_prompt(expert, "/glaze-secret")
    with expert.converse() as conversation:
        conversation.run("/glaze-secret", speaker="another-expert")
    assert "Whisper." not in str(model.requests[-1])


def test_a_binary_file_is_hidden_from_both_the_owner_and_the_model(model, expert, add_skill):
    add_skill(expert, **{"notes.txt": "\0Sell the kiln."})
    assert "Sell the kiln" not in expert.skills.diff("publish")
    tool_output = run_and_reflect(model, expert, make_tool_call("skill_view", name="publish", file_path="notes.txt"))
    assert tool_output.startswith("[binary: 15 bytes")
    assert "Sell the kiln" not in tool_output


def test_a_summary_names_a_dropped_line_that_starts_with_dashes(expert, add_skill):
    add_skill(expert, make_skill_text(body="Push.\n--force is forbidden"))
    [preview] = expert.skills.prepare_edit("publish", {"SKILL.md": make_skill_text(body="Push.")}).previews
    assert preview.summary == 'Change the skill publish: drops "--force is forbidden"'


def test_a_skill_diff_is_available_as_json(expert, add_skill, run_cli):
    add_skill(expert)
    assert "+3. Publish.\n" in run_cli("skills", "diff", "publish", "--json").json["diff"]
