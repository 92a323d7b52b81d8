import json
import threading
import time

import pytest
from support.fake_model_server import FakeError, FakeReply, RawResponse
from support.model_responses import (
    default_model_response,
    get_system_prompt,
    is_reflection_request,
    make_memory_call,
    make_reflection_response,
    make_tool_call,
)

from scholiast import Check, Expert
from scholiast.admin.registry import ExpertRegistry
from scholiast.core.paths import Home

pytestmark = pytest.mark.slow

MEMORY_REFLECTION = make_reflection_response(
    [{"text": "Drinks only oolong", "about": "user", "quote": "I drink only oolong"}]
)


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_model_review(expert):
    return any(proposal.opinion for proposal in expert.review.list())


def respond_with_memory(request):
    return MEMORY_REFLECTION if is_reflection_request(request) else default_model_response(request)


@pytest.mark.postgres
@pytest.mark.parametrize(
    ("tool_calls", "prompts", "expected_run_count"),
    [
        ([], ["Hi.", "Thanks."], 0),
        ([make_tool_call("read_file", path=".", offset=offset) for offset in range(5)], ["Look."], 1),
        ([make_tool_call("read_file", path="missing"), make_tool_call("read_file", path=".")], ["Look."], 1),
        ([], ["Hi.", "No, in French."], 2),
        ([], ["Hi."] * 10, 10),
    ],
    ids=["no trigger", "many tool calls", "recovery", "correction", "turn limit"],
)
def test_a_trigger_makes_a_reflection_due(model, expert, tool_calls, prompts, expected_run_count):
    model.queue_responses(*tool_calls)
    with expert.converse() as conversation:
        for prompt in prompts:
            conversation.run(prompt)
    assert not any(map(is_reflection_request, model.requests))
    assert expert.reflect().runs == expected_run_count
    assert expert.reflect().runs == 0
    assert expert.count_proposals() == {}


def test_compaction_makes_a_reflection_due(expert):
    with expert.converse() as conversation:
        conversation.run("Hi.")
        list(conversation.compact())
    assert expert.reflect().runs == 1


def test_ten_run_commands_are_reflected_on_in_a_detached_process(model, expert, run_cli):
    model.default = respond_with_memory
    run_cli("run", "I drink only oolong.")
    for _ in range(9):
        run_cli("run", "Hi.")
    wait_until(lambda: has_model_review(expert))
    assert sum(map(is_reflection_request, model.requests)) == 1


def test_a_turn_cancels_a_background_reflection_which_then_restarts(model, expert, run_cli):
    def respond_slowly(request):
        if is_reflection_request(request):
            return MEMORY_REFLECTION
        return FakeReply(default_model_response(request), delay=0.3)

    unblock_response = threading.Event()
    model.queue_responses("Noted.", RawResponse([unblock_response]))
    model.default = respond_slowly
    run_cli("run", "Remember that I drink only oolong.")
    wait_until(lambda: len(model.requests) == 2)
    expert.run("Hello again.")
    wait_until(lambda: has_model_review(expert))
    unblock_response.set()
    assert [is_reflection_request(request) for request in model.requests[:4]] == [False, True, False, True]
    assert "You review" not in json.dumps([*expert.conversations.export()])


def test_a_turn_with_fifty_calls_is_reflected_on_in_under_6000_tokens(model, expert, write_files, add_skill, home):
    write_files({f"{index}.txt": "many words " * 2000 for index in range(50)})
    add_skill(expert, "---\nname: read\ndescription: Read files.\n---\n" + "Read with care. " * 600)
    model.queue_responses(*(make_tool_call("read_file", path=f"{index}.txt", limit=1) for index in range(50)))
    with Expert.open(settings={"model.context_tokens": 1_000_000}) as large_context_expert:
        large_context_expert.run("/read them all. I drink only oolong. " + "And so on. " * 2000)
    model.queue_responses(MEMORY_REFLECTION)
    expert.reflect()
    tokens_by_purpose = {row.purpose: row.input_tokens for row in ExpertRegistry(Home(home)).list_usage(1)}
    assert 0 < tokens_by_purpose["reflection"] + tokens_by_purpose["second opinion"] <= 6000


@pytest.mark.postgres
def test_a_failed_request_stays_due_and_invalid_output_is_reported(model, expert, run_cli):
    expert.run("Remember that I drink only oolong.")
    model.queue_responses(FakeError(401), "", '{"memories": [')
    assert expert.reflect().failed
    assert expert.reflect().failed
    assert "1 failed" in run_cli("doctor", status=1).stdout
    model.queue_responses(f"<think>{{hm}}</think>```json\n{MEMORY_REFLECTION}\n```")
    assert run_cli("review", "reflect", "--json").json["lessons"][0]["state"] == "pending"


def test_a_skill_over_the_word_limit_gets_one_retry(model, expert):
    expert.run("Remember how.", checks=[Check("expect", "Done")])
    for text in ("step " * 400, "Step."):
        skill = {"name": "how", "description": "How.", "instructions": text}
        model.queue_responses(make_reflection_response(skills=[skill]))
    [proposal] = expert.reflect().lessons
    assert "+Step." in proposal.diff
    assert "Shorten it" in json.dumps(model.requests[2])


def test_another_model_can_write_and_another_expert_can_review(model, expert, run_cli, write_config):
    run_cli("experts", "create", "critic", "--persona", "You are a stern critic.")
    write_config('[learning]\nmodel = "compatible:author"\nsecond_opinion = "critic"')
    review_response = '{"verdict": "reject", "reason": "Weak evidence."}'
    model.queue_responses(FakeReply("Noted.", reasoning="PRIVATE THOUGHTS"), MEMORY_REFLECTION, review_response)
    with Expert.open() as reopened_expert:
        reopened_expert.run("Remember that I drink only oolong.")
        [proposal] = reopened_expert.reflect().lessons
    assert proposal.author == "compatible:author"
    assert proposal.state == "pending"
    assert proposal.opinion.by == "the expert critic"
    assert "stern critic" in get_system_prompt(model.requests[-1])
    assert "PRIVATE" not in json.dumps(model.requests[-1])
    assert "will write" in run_cli("teach", "--note", "A note.").stderr


def test_a_failed_check_leaves_a_memory_unverified_even_with_the_owners_quote(model, expert):
    model.queue_responses(make_memory_call("Drinks only oolong"), "Noted.")
    assert expert.run("I drink only oolong.", checks=[Check("expect", "42")]).status == "failed"
    assert expert.count_proposals() == {"lead": 1}


def test_the_reflection_prompt_quotes_the_memory_of_a_pending_removal(model, expert):
    expert.memory.add("The kiln is cold.")
    model.queue_responses(make_tool_call("memory", action="remove", old_text="kiln"), "Noted.")
    expert.run("Remember to forget that the kiln is cold.")
    expert.reflect()
    [request] = filter(is_reflection_request, model.requests)
    assert 'Pending:\n- Forget "The kiln is cold."' in request["messages"][-1]["content"]
