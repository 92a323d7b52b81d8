"""Stopping a command with a signal, on a pseudo-terminal."""

import signal
import subprocess
import threading
import time

import pexpect
import pytest
from support.fake_model_server import RawResponse
from support.pseudo_terminal import wait_for_prompt

pytestmark = pytest.mark.slow


def signal_during_model_call(model, terminal, signal_number):
    """Send `signal_number` once `model` has received a request, and return the command's exit status."""
    while not model.requests:
        assert terminal.isalive()
        time.sleep(0.01)
    terminal.kill(signal_number)
    terminal.expect(pexpect.EOF)
    return terminal.wait()


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_a_termination_signal_ends_the_chat_and_stores_the_partial_text(model, spawn_cli, expert, signal_number):
    first_chunk = {"choices": [{"index": 0, "delta": {"content": "Once upon"}}]}
    model.queue_responses(RawResponse([first_chunk, threading.Event()]))
    terminal = spawn_cli("chat")
    wait_for_prompt(terminal)
    terminal.send("Tell a tale.\r")
    terminal.expect_exact("Once upon")
    if signal_number == signal.SIGHUP:
        terminal.ptyproc.fileobj.close()  # As when the window closes: later writes to the terminal fail.
    else:
        terminal.kill(signal_number)
        terminal.expect(pexpect.EOF)
    terminal.wait()
    conversation = expert.conversations.show(expert.conversations.get_latest_id())
    assert conversation.status == "stopped"
    assert conversation.turns[-1].text == "Once upon [interrupted]"


@pytest.mark.parametrize(
    ("signal_number", "expected_status"),
    [(signal.SIGINT, 1), (signal.SIGTERM, 128 + signal.SIGTERM), (signal.SIGHUP, 128 + signal.SIGHUP)],
)
def test_a_signal_closes_a_run_as_stopped(model, spawn_cli, expert, signal_number, expected_status):
    model.queue_responses(RawResponse([threading.Event()]))
    terminal = spawn_cli("run", "Go.")
    assert signal_during_model_call(model, terminal, signal_number) == expected_status
    assert expert.conversations.list()[0].status == "stopped"


def test_sigterm_closes_a_teaching_run_as_stopped(model, spawn_cli, expert):
    model.queue_responses(RawResponse([threading.Event()]))
    terminal = spawn_cli("teach", "Go.", "--expect", "Done")
    assert signal_during_model_call(model, terminal, signal.SIGTERM) == 128 + signal.SIGTERM
    assert expert.conversations.list()[0].status == "stopped"


def test_sigterm_ends_a_build_through_the_cleanup_path(model, spawn_cli, write_files):
    write_files({"calc.py": "def add(a, b):\n    return a + b\n"})
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for git_arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Add calc"]):
        subprocess.run(["git", *git_arguments], check=True, capture_output=True)
    model.queue_responses(RawResponse([threading.Event()]))
    terminal = spawn_cli("build", "Add subtraction", "--test-command", "pytest --junitxml {junit}")
    assert signal_during_model_call(model, terminal, signal.SIGTERM) == 128 + signal.SIGTERM
