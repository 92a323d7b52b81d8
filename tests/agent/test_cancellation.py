"""Cancelling a turn while it is blocked. Nothing here ever unblocks by itself, so no test measures time."""

import json
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from support.fake_model_server import FakeError, RawResponse
from support.model_responses import make_tool_call

from scholiast import Check, Expert
from scholiast.admin.registry import ExpertRegistry
from scholiast.agent.events import ToolStarted
from scholiast.agent.sandbox.executor import is_sandbox_available
from scholiast.core.cancellation import CancellationToken, Cancelled, current_token
from scholiast.core.paths import Home
from scholiast.models.messages import Notice, TextDelta

TIMEOUT_SECONDS = 25  # below every timeout of the code under test

MCP_SERVER = """
import pathlib, sys, anyio
from mcp.server import MCPServer

server = MCPServer("slow")

@server.tool()
async def wait() -> str:
    pathlib.Path(sys.argv[1], "started").touch()
    try:
        await anyio.sleep_forever()
    finally:
        pathlib.Path(sys.argv[1], "cancelled").touch()

server.run()
"""


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def cancel_on_exit(function):
    """Run `function` in a thread during the block. Then cancel it, and expect it to raise `Cancelled`."""
    token = CancellationToken()
    executor = ThreadPoolExecutor(1, initializer=current_token.set, initargs=(token,))
    future = executor.submit(function)
    executor.shutdown(wait=False)
    try:
        yield
    finally:
        token.cancel()
    assert isinstance(future.exception(TIMEOUT_SECONDS), Cancelled)


@contextmanager
def cancel_turn_on_exit(expert, **options):
    """Yields the list of the turn's events so far."""
    events = []
    with expert.converse(**options) as conversation:
        with cancel_on_exit(lambda: events.extend(conversation.send("Go."))):
            yield events
        assert expert.conversations.show(conversation.id).status == "stopped"


def contains_event(events, event_type):
    return any(isinstance(event, event_type) for event in events)


@pytest.fixture
def silent_server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(180)  # the client first imports its SDK, which is slow on a loaded machine
        yield listener


def get_url(listener):
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def accept_request(listener):
    connection, _ = listener.accept()
    connection.settimeout(TIMEOUT_SECONDS)
    assert connection.recv(1)
    return connection


def wait_for_disconnection(connection):
    with closing(connection):
        while connection.recv(1 << 16):
            pass


@pytest.mark.slow
@pytest.mark.parametrize("model_name", ["compatible:silent", "anthropic:silent"])
def test_a_model_that_sends_no_headers_is_disconnected(model, silent_server, model_name):
    settings = {"model.name": model_name, "model.base_url": get_url(silent_server)}
    with Expert.open(settings=settings) as expert:
        with cancel_turn_on_exit(expert):
            connection = accept_request(silent_server)
        wait_for_disconnection(connection)


@pytest.mark.slow
def test_a_reused_connection_is_disconnected_too(model, silent_server):
    body = json.dumps({"choices": [{"message": {"content": "Hello."}, "finish_reason": "stop"}]})
    with Expert.open(settings={"model.base_url": get_url(silent_server)}) as expert, ThreadPoolExecutor(1) as executor:
        first_turn = executor.submit(expert.run, "Hello.")
        connection = accept_request(silent_server)
        received = b""
        while b"Hello." not in received:
            received += connection.recv(1 << 16)
        connection.sendall(f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        assert first_turn.result().text == "Hello."
        with cancel_turn_on_exit(expert):
            while b"POST" not in connection.recv(1 << 16):
                pass
        wait_for_disconnection(connection)


@pytest.mark.slow
def test_a_model_that_stalls_in_its_reply_keeps_the_partial_text(model, expert):
    model.queue_responses(
        RawResponse([{"choices": [{"index": 0, "delta": {"content": "Half a"}}]}, threading.Event()]), "Resumed."
    )
    with cancel_turn_on_exit(expert) as events:
        wait_until(lambda: contains_event(events, TextDelta))
    with expert.converse(resume=expert.conversations.get_latest_id()) as conversation:
        assert conversation.run("Go on.").text == "Resumed."
    assert model.requests[-1]["messages"][-2]["content"] == "Half a [interrupted]"


def test_a_retry_wait_is_cancelled(model, expert):
    model.queue_responses(FakeError(429, headers={"Retry-After": 100}))
    with cancel_turn_on_exit(expert) as events:
        wait_until(lambda: contains_event(events, Notice))
    assert len(model.requests) == 1


@pytest.mark.slow
@pytest.mark.parametrize("tool_name", ["web_extract", "web_search"])
def test_a_web_request_is_disconnected(model, silent_server, tool_name):
    url = get_url(silent_server)
    model.queue_responses(
        make_tool_call(tool_name, urls=[url])
        if tool_name == "web_extract"
        else make_tool_call(tool_name, query="kilns")
    )
    with Expert.open(settings={"grants.hosts": ["127.0.0.1"], "web.searxng": url}) as expert:
        with cancel_turn_on_exit(expert):
            connection = accept_request(silent_server)
        wait_for_disconnection(connection)


@pytest.mark.slow
def test_an_mcp_call_is_cancelled_on_the_server(model, write_config, tmp_path):
    arguments = json.dumps(["-c", MCP_SERVER, str(tmp_path)])
    write_config(f"[mcp.slow]\ncommand = {json.dumps(sys.executable)}\nargs = {arguments}\n")
    model.queue_responses(make_tool_call("mcp_slow_wait"))
    with Expert.open() as expert, expert.converse() as conversation:
        with cancel_on_exit(lambda: conversation.run("Go.")):
            wait_until((tmp_path / "started").exists)
        wait_until((tmp_path / "cancelled").exists)


@pytest.mark.slow
def test_the_start_of_a_silent_mcp_server_is_cancelled(model, write_config, silent_server):
    write_config(f'[mcp.silent]\nurl = "{get_url(silent_server)}"\n')
    with Expert.open() as expert:
        with cancel_on_exit(expert.converse):
            connection = accept_request(silent_server)
        wait_for_disconnection(connection)


@pytest.mark.slow
def test_a_consultation_is_stopped_with_its_caller(model, home):
    registry = ExpertRegistry(Home(home))
    registry.create_expert("vet", {})
    registry.create_expert("default", {"agent.consult": ["vet"]})
    model.queue_responses(make_tool_call("consult", expert="vet", question="Why?"), RawResponse([threading.Event()]))
    with Expert.open() as expert, cancel_turn_on_exit(expert):
        wait_until(lambda: len(model.requests) == 2)
    with Expert.open("vet") as consulted_expert:
        assert consulted_expert.conversations.list()[0].status == "stopped"


@pytest.mark.slow
@pytest.mark.skipif(not is_sandbox_available(), reason="an unattended command needs a sandbox")
def test_a_run_that_is_cancelled_in_a_check_is_recorded_as_stopped(model, expert, directory):
    model.queue_responses("Done.")
    with cancel_turn_on_exit(expert, checks=[Check("command", "touch started; sleep 60")]):
        wait_until((directory / "started").exists)


def test_no_tool_starts_after_cancellation(model, expert, directory):
    model.queue_responses(make_tool_call("write_file", path="late.txt", content="late"))
    token = CancellationToken()
    with current_token.set(token), expert.converse() as conversation, pytest.raises(Cancelled):
        for event in conversation.send("Go."):
            if isinstance(event, ToolStarted):
                token.cancel()
    assert not (directory / "late.txt").exists()
