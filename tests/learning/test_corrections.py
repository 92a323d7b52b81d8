import json

import pytest
from support.model_responses import (
    default_model_response,
    get_system_prompt,
    is_reflection_request,
    make_memory_call,
    make_reflection_response,
    make_skill_patch_call,
    make_tool_call,
)

from scholiast import Check, ScholiastError
from scholiast.learning.rebase import merge_texts

pytestmark = pytest.mark.slow

REQUEST = "Write shelf labels."
CORRECTION = "No, put the glaze first."
LABEL_CHECKS = [Check("json", "labels.json:first=glaze")]


def create_label_model(loads_skill=True, **skill_fields):
    """The model writes the right label only if its conversation has the rule."""

    def respond(request):
        if is_reflection_request(request):
            skill = {"name": "labels", "description": "Shelf labels.", "instructions": "Put the glaze first."}
            return make_reflection_response(skills=[skill | skill_fields])
        messages = request["messages"]
        if "second opinion" in get_system_prompt(request) or messages[-1]["content"].startswith("Wrote"):
            return default_model_response(request)
        if loads_skill and len(messages) == 2 and "- labels: Shelf labels." in json.dumps(messages):
            return make_tool_call("skill_view", name="labels")
        first_field = "glaze" if "glaze first" in json.dumps(messages) else "name"
        return make_tool_call("write_file", path="labels.json", content=json.dumps({"first": first_field}))

    return respond


def run_corrected_task(expert, correction=CORRECTION, first_checks=(), checks=LABEL_CHECKS):
    with expert.converse(checks=first_checks) as conversation:
        conversation.run(REQUEST)
        conversation.checks = checks
        conversation.run(correction)
        return list(conversation.compact())  # it makes the reflection due


def list_outcomes(proposal):
    return [(result.task, result.before, result.after) for result in proposal.replay]


@pytest.mark.parametrize(
    ("correction", "first_checks", "skill_fields"),
    [
        pytest.param(CORRECTION, (), {}, marks=pytest.mark.postgres),
        ("We have the glaze first.", LABEL_CHECKS, {"turn": 1, "request_turn": 2}),
        ("We have the glaze first.", (), {"turn": 2, "request_turn": 1}),
    ],
)
def test_a_correction_is_replayed_as_the_original_request(model, expert, correction, first_checks, skill_fields):
    model.default = create_label_model(**skill_fields)
    run_corrected_task(expert, correction, first_checks)
    [proposal] = expert.reflect().lessons
    assert list_outcomes(proposal) == [(REQUEST, False, True)]
    assert [(item.source, item.quote) for item in proposal.evidence] == [("task", REQUEST), ("owner", correction)]
    review_text = model.requests[-1]["messages"][-1]["content"]
    assert "Wrote 18 characters" in review_text
    assert "before: failed; after: passed" in review_text


def test_the_replay_has_the_workspace_from_before_the_first_attempt(model, expert, write_files):
    write_files({"stock.txt": "original"})
    model.default = create_label_model()
    model.queue_responses(make_tool_call("terminal", command="echo changed > stock.txt; touch draft.txt"), "Done.")
    with expert.converse() as conversation:
        conversation.run(REQUEST)
        write_files({"added-by-owner.txt": "kept"})
        conversation.checks = LABEL_CHECKS
        conversation.run(CORRECTION)
    model.queue_responses(model.default, make_tool_call("terminal", command="grep -r . .; ls"))
    request_count = len(model.requests)
    expert.reflect()
    listing = model.requests[request_count + 2]["messages"][-1]["content"]
    assert sorted(listing.split()) == [
        "./added-by-owner.txt:kept",
        "./stock.txt:original",
        "added-by-owner.txt",
        "stock.txt",
    ]


def test_reflection_removes_the_link_of_a_new_task_that_is_worded_as_a_correction(model, expert):
    model.default = create_label_model(turn=2, request_turn=2)
    run_corrected_task(expert, "No more of that. Now list the pots, glaze first.")
    [proposal] = expert.reflect().lessons
    assert proposal.replay[0].task.startswith("No more of that.")


def test_teaching_from_a_corrected_run_repeats_the_original_request(model, expert):
    model.default = create_label_model()
    run_corrected_task(expert, checks=())
    [unverified] = expert.reflect().lessons
    request_count = len(model.requests)
    result = expert.teach.learn_from_task(checks=LABEL_CHECKS, proposal_id=unverified.id)
    assert model.requests[request_count]["messages"][-1]["content"].strip().endswith(REQUEST)
    assert list_outcomes(result.lessons[0]) == [(REQUEST, False, True)]
    expert.review.approve(result.lessons[0].id)
    assert expert.journey.list("lead") == []


def test_the_replay_reports_a_skill_that_the_model_does_not_select(model, expert):
    model.default = create_label_model(loads_skill=False)
    run_corrected_task(expert)
    [proposal] = expert.reflect().lessons
    assert list_outcomes(proposal) == [(REQUEST, False, False), (REQUEST, False, True)]
    assert "did not select" in proposal.replay[0].note
    assert "loaded by name" in proposal.replay[1].note


@pytest.mark.parametrize(
    ("answer", "expected", "passes"),
    [("2792.0", "2792", True), ("[1.50]", "[ 1.5 ]", True), ("2792.1", "2792", False), ("true", "1", False)],
)
def test_a_json_check_compares_numbers_by_value(model, expert, answer, expected, passes):
    model.queue_responses(f'{{"total": {answer}}}')
    assert expert.run("Total.", checks=[Check("json", f"total={expected}")]).checks[0].passed == passes


def test_the_owner_can_approve_a_memory_of_their_words_after_a_failed_check(model, expert):
    for _ in range(2):
        model.queue_responses(make_memory_call("Rounds weights to grams"), "Noted.")
        expert.run("Remember that I round weights to grams.", checks=[Check("expect", "42")])
    assert "applies now" in model.requests[-1]["messages"][-1]["content"]
    expert.review.approve(expert.review.list("lead")[0].id)
    assert expert.count_proposals() == {"approved": 1, "merged": 1}


def test_a_later_attempt_that_passes_verifies_a_memory_of_the_owners_words(model, expert):
    model.queue_responses(make_memory_call("Rounds weights to grams"), "41", "42")
    with expert.converse(checks=[Check("expect", "42")]) as conversation:
        conversation.run("I round weights to grams. Weigh it.")
        conversation.run("Once more.")
    assert expert.count_proposals() == {"pending": 1}


@pytest.mark.postgres
def test_an_approval_rebases_the_patches_that_change_other_lines(model, expert, add_skill):
    add_skill(expert)
    for old_text, new_text in [
        ("each pot.", "each lid."),
        ("3. Publish.", "3. Publish on Friday."),
        ("pot.", "2 jugs."),
    ]:
        model.queue_responses(make_skill_patch_call(old_text, new_text), "Done.")
        expert.run("Publish the pots.", checks=[Check("expect", "Done")])
        expert.reflect()
    first, second, overlapping = (
        next(proposal for proposal in expert.review.list() if word in proposal.diff)
        for word in ("lid", "Friday", "jugs")
    )
    expert.review.approve(first.id)
    rebased_id = expert.review.find_rebased_id(second.id)
    with pytest.raises(ScholiastError, match=rebased_id):
        expert.review.approve(second.id)
    assert expert.review.show(overlapping.id).conflict
    assert expert.review.show(rebased_id).replay[0].after is None
    expert.reflect()
    assert expert.review.show(rebased_id).replay[0].after is True
    expert.review.approve(rebased_id)
    text = expert.skills.show("publish").files["SKILL.md"]
    assert text.endswith("1. Photograph each lid.\n2. Wait for Maren's approval.\n3. Publish on Friday.\n")


@pytest.mark.parametrize(
    ("active", "proposed", "expected"),
    [
        ("A\nb\n", "a\nB\n", "A\nB\n"),
        ("a\nb\nc\n", "a\nb\nd\n", "a\nb\nc\nd\n"),
        ("A\nb\n", "A\nb\nc\n", "A\nb\nc\n"),
        ("b\n", "A\nb\n", None),
        ("A\nB\n", "a\nx\nb\n", None),
    ],
)
def test_texts_merge_unless_both_change_the_same_lines(active, proposed, expected):
    assert merge_texts("a\nb\n", active, proposed) == expected
