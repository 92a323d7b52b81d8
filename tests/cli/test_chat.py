"""The interactive chat, on a pseudo-terminal."""

import json
import threading

import pytest
from support.fake_model_server import FakeReply, FakeToolCall, RawResponse
from support.model_responses import default_model_response, get_last_message, make_skill_text, make_tool_call
from support.pseudo_terminal import press_key, wait_for_prompt

pytestmark = pytest.mark.slow


@pytest.fixture
def start_chat(model, spawn_cli):
    def spawn_chat(*options):
        terminal = spawn_cli("chat", *options)
        wait_for_prompt(terminal)
        return terminal

    return spawn_chat


def submit_line(terminal, keys, expected_output):
    terminal.send(keys + "\r")
    terminal.expect_exact(expected_output)
    wait_for_prompt(terminal)


def test_markdown_is_rendered_and_input_may_have_several_lines(model, start_chat):
    model.queue_responses(
        FakeReply("Looking.", calls=[FakeToolCall("read_file", {"path": "a.txt"})]),
        "It is **gone** \x1b]0;owned\x07now.",
    )
    terminal = start_chat()
    terminal.send("one\x1b\rtwo\\\rthree\r")
    terminal.expect_exact("read_file a.txt")
    terminal.expect_exact("\x1b[1mgone")
    wait_for_prompt(terminal)
    assert "\x1b]0;" not in terminal.before
    assert model.requests[0]["messages"][-1]["content"].endswith("one\ntwo\nthree")
    terminal.sendeof()
    terminal.expect_exact("--resume")


def test_ctrl_c_stops_the_turn_and_keeps_the_conversation(model, start_chat):
    release_stream = threading.Event()
    first_chunk = {"choices": [{"index": 0, "delta": {"content": "Once upon a time"}}]}
    model.queue_responses(RawResponse([first_chunk, release_stream]), "Very well.")
    terminal = start_chat()
    terminal.send("Tell a tale.\r")
    terminal.expect_exact("Once upon")
    terminal.sendintr()
    terminal.expect_exact("conversation is kept")
    wait_for_prompt(terminal)
    release_stream.set()
    submit_line(terminal, "Shorter.", "Very well.")
    last_request = json.dumps(model.requests[-1])
    assert "Tell a tale." in last_request
    assert "Once upon" in last_request


def test_slash_commands_complete_and_input_history_persists_across_processes(model, start_chat):
    model.default = "Noted."
    first_terminal = start_chat()
    submit_line(first_terminal, "Remember the kiln.", "Noted.")
    first_terminal.send("/sta")
    first_terminal.expect_exact("Show the model")
    submit_line(first_terminal, "\t", "tainted by")
    submit_line(first_terminal, "/nwe", "Try /new")

    second_terminal = start_chat("--continue")
    up_arrow = "\x1b[A"
    second_terminal.send(up_arrow)
    second_terminal.expect_exact("kiln")
    submit_line(second_terminal, "", "Noted.")
    assert json.dumps(model.requests[-1]).count("Remember the kiln.") == 2

    submit_line(second_terminal, "/new", "Scholiast")
    submit_line(second_terminal, "/etc/hosts is a path", "Noted.")
    assert "kiln" not in json.dumps(model.requests[-1])
    assert "/etc/hosts" in get_last_message(model)


def test_an_unverified_proposal_is_verified_by_a_verdict_and_approved_with_one_key(model, start_chat, run_cli):
    model.default = default_model_response
    model.queue_responses(
        make_tool_call("skill_manage", action="create", name="publish", content=make_skill_text(body="Dust first.")),
        "Done.",
    )
    terminal = start_chat()
    terminal.send("Publish the pots.\r")
    terminal.expect_exact("Unverified (")
    terminal.expect_exact("done right?")
    wait_for_prompt(terminal)
    submit_line(terminal, "/good", "Verdict recorded")
    while not run_cli("review", "list", "--json").json:
        assert terminal.isalive()

    terminal.send("/review\r")
    terminal.expect_exact("+Dust first.")
    terminal.expect_exact("[a]ccept")
    press_key(terminal, "a")
    terminal.expect_exact("is active")
    wait_for_prompt(terminal)

    submit_line(terminal, "/remember I fire on Fridays.", "Saved as")
    submit_line(terminal, "When?", "Done.")
    assert "Fridays" in get_last_message(model)
    submit_line(terminal, "/new", "Scholiast")
    submit_line(terminal, "/publish now", "Done.")
    assert "Dust first." in get_last_message(model)


def test_a_file_is_completed_edited_retried_on_another_model_and_restored(model, start_chat, write_files, directory):
    write_files({"notes/kiln.md": "cone six\n"})
    patch_call = make_tool_call("patch", path="notes/kiln.md", old_string="six", new_string="ten")
    model.queue_responses(patch_call, "Edited.", patch_call, "Edited again.")
    terminal = start_chat()
    terminal.send("Fix @kil")
    terminal.expect_exact("notes/kiln.md")
    submit_line(terminal, "\t now", "+cone ten")
    assert "cone six" in json.dumps(model.requests[0])
    submit_line(terminal, "/model compatible:other", "is now compatible:other")
    submit_line(terminal, "/retry", "Edited again.")
    assert model.requests[2]["model"] == "other"
    assert "Edited." not in json.dumps(model.requests[2])
    submit_line(terminal, "/undo", "Restored: notes/kiln.md")
    assert (directory / "notes/kiln.md").read_text() == "cone six\n"


def test_typing_steers_the_turn_and_never_answers_a_later_consent_request(model, start_chat, write_config, directory):
    write_config("[grants]\nnetwork = true\n")
    release_reply = threading.Event()

    def wait_and_call_terminal(request):
        release_reply.wait()
        return make_tool_call("terminal", command="touch refused")

    model.queue_responses(make_tool_call("terminal", command="true"), wait_and_call_terminal, "Understood.")
    terminal = start_chat()
    terminal.send("Go.\r")
    terminal.expect_exact("Read untrusted text")
    terminal.send("ye")
    terminal.expect(r"› (\x1b\[0m)?ye")
    release_reply.set()
    terminal.expect_exact("first send your message")
    terminal.send("s\r")
    terminal.expect_exact("Allow?")
    terminal.send("\rUse tabs.\rn\r")
    terminal.expect_exact("Understood.")
    assert not (directory / "refused").exists()
    assert "Use tabs." in get_last_message(model)
    assert r"]\nyes" in json.dumps(model.requests[-1])


def test_feedback_applies_to_the_latest_answer_of_the_model_or_of_ask(model, expert, write_files, start_chat):
    expert.study(write_files({"pay.md": "# Salary\n\nSalaries are transferred on the 25th."}))
    model.queue_responses("I do not know.")
    terminal = start_chat()
    submit_line(terminal, "payday", "I do not know.")
    submit_line(terminal, "/feedback passage the 25th", "To undo it")
    submit_line(terminal, "/ask payday", "The owner gave this passage")
    submit_line(terminal, "/feedback wrong 1", "Does not answer it")
    assert [(entry.kind, entry.question) for entry in expert.feedback.list()] == [
        ("wrong", "payday"),
        ("passage", "payday"),
    ]
