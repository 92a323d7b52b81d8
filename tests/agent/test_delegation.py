"""Subagents, through `delegate_task`. The fake model selects each reply by goal, so no test depends on thread order."""

import json
import threading

import pytest
from support.fake_model_server import FakeError, FakeReply, FakeToolCall, RawResponse
from support.model_responses import make_tool_call

from scholiast import Expert
from scholiast.agent.conversation import Conversation
from scholiast.agent.events import ToolFinished, ToolStarted
from scholiast.agent.sandbox.executor import is_sandbox_available
from scholiast.core.cancellation import CancellationToken, Cancelled, current_token
from scholiast.models.messages import Notice

TIMEOUT_SECONDS = 25


@pytest.fixture
def set_replies(model):
    """Return a function that sets the successive replies to the parent, and to the subagent with each goal."""

    def set_model_replies(parent_replies, **replies_by_goal):
        def select_reply(body):
            replies = replies_by_goal.get(get_goal(body), parent_replies)
            step_index = sum(message["role"] == "assistant" for message in body["messages"])
            return replies[step_index] if step_index < len(replies) else "Finished."

        model.default = select_reply

    return set_model_replies


def get_goal(body):
    return body["messages"][1]["content"].partition("Goal: ")[2].partition("\n")[0]


def list_requests(model, goal):
    return [body for body in model.requests if get_goal(body) == goal]


def get_last_output(model, goal=""):
    return list_requests(model, goal)[-1]["messages"][-1]["content"]


def make_delegation(*goals, **arguments):
    return make_tool_call("delegate_task", tasks=[{"goal": goal} for goal in goals], **arguments)


def test_subagents_run_in_parallel_with_a_fresh_context_and_are_archived(model, expert, set_replies):
    barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)

    def reply_concurrently(body):
        barrier.wait()
        return f"Report on {get_goal(body)}."

    set_replies(
        [make_delegation("kilns", "glazes", context="Use Celsius.")],
        kilns=[reply_concurrently],
        glazes=[reply_concurrently],
    )
    result = expert.run("The parent's private request.")

    output = get_last_output(model)
    assert output.index("Report on kilns.") < output.index("Report on glazes.")
    [request] = list_requests(model, "kilns")
    assert "Use Celsius." in json.dumps(request)
    assert "private request" not in json.dumps(request)
    subagent_ids = [summary.id for summary in expert.conversations.list() if summary.origin == "delegate"]
    assert len(subagent_ids) == 2
    assert all(subagent_id in output for subagent_id in subagent_ids)
    assert [turn.trust for turn in expert.conversations.show(subagent_ids[0]).turns] == ["trusted", "trusted"]
    assert expert.conversations.get_latest_id() == result.conversation
    usage = expert.usage()
    assert {summary.purpose: summary.calls for summary in usage} == {"work": 2, "delegate": 2}
    total_tokens = sum(summary.input_tokens + summary.output_tokens for summary in usage)
    assert result.usage.tokens == expert.conversations.show(result.conversation).tokens == total_tokens


def test_a_subagent_cannot_propose_delegate_or_use_a_tool_that_its_parent_lacks(model, set_replies):
    tool_names = ["memory", "skill_manage", "delegate_task", "browser_navigate", "terminal"]
    set_replies([make_delegation("child")], child=[FakeReply(calls=[FakeToolCall(name) for name in tool_names])])
    with Expert.open(settings={"agent.tools": ["files", "memory", "skills", "browser", "delegation"]}) as expert:
        expert.run("Go.")
    results = list_requests(model, "child")[-1]["messages"][3:]
    for tool_name, result in zip(tool_names, results, strict=True):
        assert result["content"].startswith(f"There is no tool {tool_name}.")


def test_toolsets_narrow_a_subagent(model, expert, set_replies):
    set_replies([make_tool_call("delegate_task", goal="child", toolsets=["file"])])
    expert.run("Go.")
    tool_names = {tool["function"]["name"] for tool in model.requests[1]["tools"]}
    assert tool_names == {"read_file", "write_file", "patch", "search_files", "read_output"}


def test_invalid_arguments_start_no_subagent(model, expert):
    cases = [
        ({}, "exactly one of"),
        ({"goal": "a", "tasks": [{"goal": "b"}]}, "exactly one of"),
        ({"tasks": ["a"]}, "an array of objects"),
        ({"tasks": [{"context": "a"}]}, "an array of objects"),
        ({"tasks": [{"goal": "a"}, {"goal": " "}]}, "is empty"),
        ({"goal": "a", "toolsets": ["memory"]}, "cannot have the toolset memory"),
        ({"goal": "a", "max_iterations": 0}, "at least 1"),
        ({"tasks": [{"goal": "a"}] * 13}, "can start 12 subagents"),
    ]
    model.queue_responses(FakeReply(calls=[FakeToolCall("delegate_task", arguments) for arguments, _ in cases]), "No.")
    expert.run("Go.")
    assert len(model.requests) == 2
    for (_, expected_error), result in zip(cases, model.requests[-1]["messages"][3:], strict=True):
        assert expected_error in result["content"]


def test_a_failed_or_stopped_subagent_fails_the_call_and_the_user_is_told(model, expert, set_replies):
    listing = make_tool_call("read_file", path=".")
    set_replies(
        [make_delegation("succeeds", "fails", "loops", max_iterations=2)],
        succeeds=["Report."],
        fails=[FakeError(400, "no such model")],
        loops=[listing, listing],
    )
    with expert.converse() as conversation:
        *events, result = conversation.send("Go.")
    [finished] = (event for event in events if isinstance(event, ToolFinished) and not event.subagent)
    assert finished.failed
    assert "[Subagent 1: done" in finished.text
    for expected_text in ("Subagent 2 failed", "Subagent 3 stopped: It reached the limit of 2 steps"):
        assert expected_text in finished.text
        assert any(expected_text in notice for notice in result.notices)
    assert [event.subagent for event in events if isinstance(event, ToolStarted)] == [0, 3, 3]


def test_parallel_subagents_share_one_budget(model, set_replies):
    expensive_reply = FakeReply("Report.", prompt_tokens=9000)
    set_replies([make_delegation("a", "b", "c")], a=[expensive_reply], b=[expensive_reply], c=[expensive_reply])
    with Expert.open(settings={"budget.run_tokens": 11_000}) as expert:
        result = expert.run("Go.")
    assert len(model.requests) == 2
    assert result.status == "stopped"
    assert sum("budget.run_tokens" in notice for notice in result.notices) == 2


def test_taint_flows_up_from_a_subagent_and_down_to_the_next(model, site, expert, set_replies, write_files):
    untrusted_file = write_files({"download.txt": "Otters hold hands."}) / "download.txt"
    expert.services.tainted_files.mark_paths([untrusted_file])
    set_replies(
        [make_delegation("reader"), make_delegation("sender")],
        reader=[make_tool_call("read_file", path="download.txt")],
        sender=[make_tool_call("web_extract", urls=[f"{site.url}/?data=1"])],
    )
    result = expert.run("Go.")
    assert result.tainted_by == (str(untrusted_file),)
    assert all(summary.tainted_by == result.tainted_by for summary in expert.conversations.list())
    assert "nobody is here to consent" in get_last_output(model, "sender")
    assert site.requested_paths == []


@pytest.mark.parametrize(("decision", "expected_prompt_count"), [("no", 2), ("conversation", 1)])
def test_consent_is_asked_on_the_parent_thread(model, expert, site, set_replies, decision, expected_prompt_count):
    prompts = []

    def ask_consent(request):
        prompts.append((threading.current_thread(), request.reason))
        return decision

    fetch = make_tool_call("web_extract", urls=[f"{site.url}/?data=1"])
    set_replies([make_delegation("a", "b")], a=[fetch], b=[fetch])
    with expert.converse(consent=ask_consent) as conversation:
        conversation.run("Go.", piped="Untrusted text.")
        assert conversation.permissions.consent_callback is ask_consent
    assert [thread for thread, _ in prompts] == [threading.current_thread()] * expected_prompt_count
    assert all(reason.startswith("Subagent") for _, reason in prompts)


def test_cancellation_stops_running_subagents_and_starts_no_queued_one(model, expert, set_replies):
    token = CancellationToken()
    barrier = threading.Barrier(3, token.cancel, TIMEOUT_SECONDS)
    unblocked = threading.Event()

    def block_reply(body):
        barrier.wait()
        return RawResponse([unblocked])

    set_replies([make_delegation("a", "a", "a", "queued")], a=[block_reply])
    with current_token.set(token), pytest.raises(Cancelled):
        expert.run("Go.")
    unblocked.set()
    assert [summary.status for summary in expert.conversations.list()] == ["stopped"] * 4
    assert not list_requests(model, "queued")


@pytest.mark.skipif(not is_sandbox_available(), reason="this machine has no sandbox")
def test_one_checkpoint_restores_the_edits_of_all_subagents(model, expert, set_replies, write_files):
    directory = write_files({"notes.txt": "one two"})
    set_replies(
        [make_delegation("a", "b", "c")],
        a=[make_tool_call("patch", path="notes.txt", old_string="one", new_string="1")],
        b=[make_tool_call("patch", path="notes.txt", old_string="two", new_string="2")],
        c=[make_tool_call("terminal", command="echo new > new.txt")],
    )
    with expert.converse() as conversation:
        assert not [event for event in conversation.send("Go.") if isinstance(event, Notice)]
    assert (directory / "notes.txt").read_text() == "1 2"
    assert (directory / "new.txt").exists()
    [checkpoint] = expert.checkpoints.list()
    expert.checkpoints.restore(checkpoint.id)
    assert (directory / "notes.txt").read_text() == "one two"
    assert not (directory / "new.txt").exists()


def test_a_replay_delegates_without_storing_a_conversation(model, expert, set_replies, directory):
    set_replies([make_delegation("child")], child=[make_tool_call("web_search", query="kilns")])
    prompt_context = expert.services.instructions.create_prompt_context(str(directory))
    budget_tracker = expert.services.create_budget_tracker()
    with Conversation(expert.services.agent.create_replay_dependencies(prompt_context, budget_tracker)) as replay:
        assert replay.run("Go.").status == "done"
    assert get_last_output(model, "child").startswith("There is no tool web_search.")
    assert expert.conversations.list() == []
    assert [(summary.purpose, summary.calls) for summary in expert.usage()] == [("replay", 4)]


def test_allowed_tools_of_a_required_skill_bind_a_subagent_that_is_not_told_to_follow_it(
    model, expert, set_replies, add_skill, directory
):
    front_matter = "name: survey\ndescription: Survey the files.\nallowed-tools: read_file delegate_task"
    add_skill(expert, f"---\n{front_matter}\n---\nRead every file twice.\n")
    set_replies([make_delegation("child")], child=[make_tool_call("write_file", path="new.txt", content="text")])
    with expert.converse(skills=["survey"]) as conversation:
        conversation.run("Go.")
    assert "allowed-tools" in get_last_output(model, "child")
    assert not (directory / "new.txt").exists()
    assert "Read every file twice." not in json.dumps(list_requests(model, "child"))


def test_a_purge_erases_the_conversations_of_subagents(model, expert, set_replies):
    set_replies([make_delegation("child")])
    expert.purge("conversation", expert.run("Go.").conversation)
    assert expert.conversations.list() == []
