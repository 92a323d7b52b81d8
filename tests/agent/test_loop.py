import json
import signal
import subprocess
import time

import pytest
from support.fake_model_server import THINKING_SIGNATURE, FakeError, FakeReply, FakeToolCall
from support.forked_process import start_scholiast

from scholiast import Expert
from scholiast.agent.events import ToolStarted


def make_read_call(path, **options):
    return FakeReply(calls=[FakeToolCall("read_file", {"path": path}, **options)])


def get_tool_results(request):
    return [message for message in request["messages"] if message["role"] == "tool"]


def assert_valid_history(request):
    """Each call has a unique id, valid JSON arguments, and its result directly after it."""
    pending_ids = []
    seen_ids = set()
    for message in request["messages"]:
        if message["role"] == "tool":
            assert message["tool_call_id"] == pending_ids.pop(0)
            continue
        assert not pending_ids
        for call in message.get("tool_calls", ()):
            assert call["id"]
            assert call["id"] not in seen_ids
            assert json.loads(call["function"]["arguments"]) is not None
            seen_ids.add(call["id"])
            pending_ids.append(call["id"])
    assert not pending_ids


@pytest.mark.slow
@pytest.mark.parametrize("provider", ["compatible", "anthropic"])
def test_parallel_calls_are_run_and_their_results_sent_back(model, write_files, provider):
    directory = write_files({"a.txt": "apples"})
    calls = [
        FakeToolCall("read_file", {"path": "a.txt"}),
        FakeToolCall("write_file", {"path": "b.txt", "content": "pears"}),
    ]
    model.queue_responses(FakeReply(calls=calls), "Both done.")
    with Expert.open(settings={"model.name": f"{provider}:scripted", "model.api_key": "none"}) as expert:
        result = expert.run("Do both.")
    assert (result.status, result.text, result.steps) == ("done", "Both done.", 2)
    assert result.usage.input_tokens
    assert "apples" in json.dumps(model.requests[1])
    assert (directory / "b.txt").read_text() == "pears"


@pytest.mark.slow
@pytest.mark.parametrize(
    "response",
    [
        FakeReply(calls=[FakeToolCall("write_file", '{"path": "x.txt", "content": "half')]),
        FakeReply(calls=[FakeToolCall("write_file", '["x.txt"]')]),
        FakeReply(calls=[FakeToolCall("write_file", {"path": "x.txt"})]),
        FakeReply(calls=[FakeToolCall("write_file", {"path": "x.txt", "content": 7})]),
        FakeReply(calls=[FakeToolCall("wrote_file", {"path": "x.txt", "content": "x"})]),
        FakeReply(calls=[FakeToolCall("write_file", {"path": "x.txt", "content": "whole?"})], finish="length"),
    ],
)
def test_a_malformed_or_incomplete_call_never_runs(model, expert, directory, response):
    model.queue_responses(response, "Sorry.")
    assert expert.run("Write it.").status == "done"
    assert list(directory.iterdir()) == []
    assert_valid_history(model.requests[1])


@pytest.mark.slow
def test_reused_and_empty_ids_still_give_a_valid_history(model, expert, write_files):
    write_files({"a": "one", "b": "two"})
    calls_without_ids = FakeReply(
        calls=[FakeToolCall("read_file", {"path": "a"}, id=""), FakeToolCall("read_file", {"path": "b"}, id="")]
    )
    model.queue_responses(make_read_call("a", id="same"), make_read_call("b", id="same"), calls_without_ids, "Done.")
    expert.run("Read.")
    assert_valid_history(model.requests[-1])
    assert ["one" in result["content"] for result in get_tool_results(model.requests[-1])] == [True, False, True, False]


def test_reasoning_and_signatures_go_back_after_a_restart_and_only_to_their_provider(model, write_files, run_cli):
    write_files({"a": "one"})
    signature = {"extra_content": {"signature": "sk-" + "A1" * 20}}  # it looks like a secret, and is left alone
    model.queue_responses(
        FakeReply(reasoning="Let me look.", calls=[FakeToolCall("read_file", {"path": "a"}, extra=signature)]),
        "1",
        "2",
        "3",
    )
    run_cli("run", "Read a.")
    run_cli("run", "--continue", "Again.")
    sent = next(message for message in model.requests[-1]["messages"] if message.get("tool_calls"))
    assert sent["reasoning_content"] == "Let me look."
    assert sent["tool_calls"][0]["extra_content"] == signature["extra_content"]
    run_cli("run", "--continue", "--model", "vllm:other", "And again.")
    assert "Let me look" not in json.dumps(model.requests[-1])
    assert "A1A1" not in json.dumps(model.requests[-1])


def test_anthropics_thinking_keeps_its_signature_after_a_restart(model, write_files, run_cli, monkeypatch):
    monkeypatch.setenv("SCHOLIAST_MODEL", "anthropic:scripted")
    monkeypatch.setenv("SCHOLIAST_API_KEY", "none")
    model.queue_responses(FakeReply("One.", reasoning="Hm."), "Two.")
    run_cli("run", "Count.")
    run_cli("run", "--continue", "Go on.")
    assert THINKING_SIGNATURE in json.dumps(model.requests[-1])


@pytest.mark.slow
def test_an_empty_reply_is_retried_and_then_reported(model, expert):
    unparsed_call = FakeReply(reasoning='<tool_call>{"name": "read_file"}</tool_call>')
    model.queue_responses(unparsed_call, "Here it is.")
    assert expert.run("Go.").text == "Here it is."
    model.default = unparsed_call
    result = expert.run("Go.")
    assert (result.status, result.steps) == ("failed", 3)
    assert "reasoning" in result.reason


@pytest.mark.slow
def test_a_reply_to_a_truncated_prompt_is_billed_and_fails_the_run(model, expert):
    model.queue_responses(FakeReply("Fine.", prompt_tokens=4096), "Fine.")
    result = expert.run("word " * 6400)
    assert (result.status, result.text, result.usage.input_tokens) == ("failed", "", 4096)
    assert "truncated the prompt" in result.reason
    assert expert.run("word " * 6400).status == "done"


def test_a_history_that_the_server_truncates_is_compacted_and_sent_again(model, expert, write_files):
    write_files({"a": "word " * 500})
    first_reply = FakeReply(calls=[FakeToolCall("read_file", {"path": "a"})], prompt_tokens=4000)
    model.queue_responses(first_reply, FakeReply("What request?", prompt_tokens=4050), "It read a.", "500 words.")
    result = expert.run("Count the words in a.")
    assert (result.status, result.text) == ("done", "500 words.")
    assert "Count the words in a." in json.dumps(model.requests[-1])


def test_a_malformed_call_in_the_text_is_not_an_answer(model, expert):
    model.queue_responses('Reading it.\n<tool_call>{"name": "read_file", "arguments": {"path": </tool_call>', "Sorry.")
    assert expert.run("Go.").text == "Sorry."
    assert "could not be parsed" in model.requests[-1]["messages"][-1]["content"]


def test_the_step_limit_stops_a_run_with_status_1(model, run_cli):
    model.default = lambda request: make_read_call(f"file{len(request['messages'])}")
    process = run_cli("run", "Go.", "--json", status=1)
    assert (process.json["status"], len(model.requests)) == ("stopped", 90)
    assert "90 steps" in process.stderr


@pytest.mark.slow
@pytest.mark.parametrize("cycle", [["a"], ["a", "b"]])
def test_a_run_that_repeats_itself_is_stopped(model, expert, cycle):
    model.queue_responses(*map(make_read_call, cycle * 20))
    result = expert.run("Go.")
    assert (result.status, result.steps) == ("stopped", 4 * len(cycle))
    assert "repeating" in result.reason


def test_the_time_limit_stops_a_run_in_the_middle_of_a_call(model, run_cli):
    model.queue_responses(FakeReply("Too late.", delay=30))
    assert "time" in run_cli("run", "Go.", "--max-seconds", "0.3", "--json", status=1).json["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("response", "status"),
    [
        (FakeError(401, "bad key"), "failed"),
        (FakeReply("No.", finish="content_filter"), "failed"),
        (FakeReply("Ha", finish="length"), "stopped"),
    ],
)
def test_no_failure_looks_like_success(model, expert, response, status):
    model.queue_responses(response)
    result = expert.run("Go.")
    assert result.status == expert.conversations.list()[0].status == status
    assert result.reason


@pytest.mark.slow
@pytest.mark.postgres
def test_a_turn_that_is_abandoned_between_calls_resumes(model, expert):
    model.queue_responses(
        FakeReply(calls=[FakeToolCall("read_file", {"path": "a"}), FakeToolCall("read_file", {"path": "b"})]),
        "Resumed.",
    )
    with expert.converse() as conversation:
        events = conversation.send("Read both.")
        next(event for event in events if isinstance(event, ToolStarted) and "b" in event.call.arguments)
        events.close()
        assert expert.conversations.list()[0].status == "stopped"
        assert conversation.run("Go on.").text == "Resumed."
    assert_valid_history(model.requests[-1])


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_a_process_ended_in_the_middle_of_a_tool_resumes(model, run_cli, directory, signal_number):
    model.queue_responses(
        FakeReply(calls=[FakeToolCall("terminal", {"command": "touch started; sleep 60"})]), "Resumed."
    )
    with start_scholiast("run", "Wait.", stdin=subprocess.DEVNULL) as process:
        while not (directory / "started").exists():
            if process.poll() is not None:
                pytest.skip("there is no sandbox here, so an unattended command is refused")
            time.sleep(0.02)
        process.send_signal(signal_number)
    assert run_cli("run", "--continue", "Go on.").stdout == "Resumed.\n"
    assert_valid_history(model.requests[-1])
    assert "Interrupted" in get_tool_results(model.requests[-1])[0]["content"]


def test_the_prefix_is_the_same_across_time_a_change_of_persona_and_a_resume(model, run_cli, monkeypatch):
    model.default = "Yes."
    run_cli("run", "One.", process_class=subprocess.Popen)  # its hash seed differs from that of the forked processes
    monkeypatch.setenv("TZ", "Pacific/Kiritimati")
    run_cli("experts", "set", "default", "--persona", "You are a pirate.")
    run_cli("run", "--continue", "Two.")
    run_cli("run", "--continue", "Three.")
    run_cli("run", "Anew.")
    first, second, third, new_conversation = model.requests
    assert first["tools"] == third["tools"]
    for earlier, later in ((first, second), (second, third)):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
    assert "pirate" in new_conversation["messages"][0]["content"]
    assert "pirate" not in json.dumps(third)


def test_long_output_is_truncated_and_the_rest_can_be_read(model, expert):
    def read_more_output(request):
        message_id = int(request["messages"][-1]["content"].split("read_output(id=")[1].split(",")[0])
        return FakeReply(calls=[FakeToolCall("read_output", {"id": message_id, "offset": 100_000})])

    model.queue_responses(read_more_output, "Found.")
    expert.run("Find the needle.", piped="hay " * 25_000 + "NEEDLE" + " hay" * 25_000)
    assert "NEEDLE" not in json.dumps(model.requests[0])
    assert "NEEDLE" in get_tool_results(model.requests[1])[0]["content"]


def test_without_a_model_the_error_lists_the_setup_options(run_cli):
    for command in (["run", "Hello."], ["chat"]):
        message = run_cli(*command, status=1).stderr
        assert "three ways" in message
        assert "scholiast setup" in message
