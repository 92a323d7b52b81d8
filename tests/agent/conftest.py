import os
import shutil
import sys

import pytest
from support.fake_model_server import FakeReply, FakeToolCall

from scholiast import Expert
from scholiast.agent.events import ToolFinished
from scholiast.agent.sandbox import executor


@pytest.fixture
def run_tool(model):
    """Return a function that has the model call one tool. It returns `ToolFinished`, with the run's `result` added."""

    def call_tool(name, prompt="Go.", piped="", consent=None, settings=None, workspace=".", **arguments):
        model.queue_responses(FakeReply(calls=[FakeToolCall(name, arguments)]), "Done.")
        with Expert.open(settings=settings) as expert, expert.converse(workspace, consent=consent) as conversation:
            events = list(conversation.send(prompt, piped))
        [finished] = (event for event in events if isinstance(event, ToolFinished))
        vars(finished)["result"] = events[-1]
        return finished

    return call_tool


@pytest.fixture
def run_turn(model):
    """Return a function that has the model make `calls` in one turn of `conversation`, and returns their outputs."""

    def run_calls(conversation, *calls, prompt="Go."):
        model.queue_responses(*calls, "Done.")
        return [event for event in conversation.send(prompt) if isinstance(event, ToolFinished)]

    return run_calls


@pytest.fixture(params=["bubblewrap", "Landlock"])
def sandbox_backend(request, monkeypatch, tmp_path):
    """Select each Linux backend in turn, and return its name."""
    if request.param == "Landlock":
        stub_directory = tmp_path / "programs"
        stub_directory.mkdir()
        (stub_directory / "bwrap").symlink_to(shutil.which("false"))
        monkeypatch.setenv("PATH", str(stub_directory), prepend=os.pathsep)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    if f"sandbox: {request.param}" not in executor.describe_sandbox()[0]:
        pytest.skip(f"{request.param} does not work on this machine")
    return request.param


@pytest.fixture
def run_shell(sandbox_backend, run_tool):
    """Return a function that runs a command with the terminal tool, once for each sandbox backend."""
    return lambda command, **options: run_tool("terminal", command=command, **options)
