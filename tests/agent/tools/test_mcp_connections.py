"""The lifetime of MCP connections, reconnection, and consent across several calls."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import mcp_stdio_server
from support.forked_process import start_scholiast
from support.mcp_http_server import McpHttpServer
from support.model_responses import make_tool_call
from support.polling import wait_until

from scholiast import Expert
from scholiast.agent.events import ToolFinished

requires_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def configure_servers(write_config):
    def write_server_settings(*names):
        arguments = json.dumps(["-S", "-P", mcp_stdio_server.__file__])
        write_config(
            "".join(f"[mcp.{name}]\ncommand = {json.dumps(sys.executable)}\nargs = {arguments}\n" for name in names)
        )

    write_server_settings("local")
    return write_server_settings


@pytest.fixture
def call_tool(model):
    def run_turn(conversation, name, piped="", **arguments):
        model.queue_responses(make_tool_call(name, **arguments), "Done.")
        [finished] = (event for event in conversation.send("Go.", piped) if isinstance(event, ToolFinished))
        return finished

    return run_turn


def has_exited(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except FileNotFoundError, ProcessLookupError:
        return True


@requires_proc
def test_conversations_share_a_server_which_exits_with_the_expert_and_leaves_no_child(configure_servers, call_tool):
    with Expert.open() as expert:
        with expert.converse() as conversation:
            server_pid = int(call_tool(conversation, "mcp_local_get_pid").text)
            child_pid = int(call_tool(conversation, "mcp_local_spawn_child").text)
        with expert.converse() as conversation:
            assert int(call_tool(conversation, "mcp_local_get_pid").text) == server_pid
    assert has_exited(server_pid)
    wait_until(lambda: has_exited(child_pid))


def test_conversations_that_open_concurrently_start_one_server(configure_servers, call_tool):
    with Expert.open() as expert, ThreadPoolExecutor() as executor:
        pids = set()
        for conversation in executor.map(expert.converse, ["."] * 3):
            with conversation:
                pids.add(int(call_tool(conversation, "mcp_local_get_pid").text))
    assert len(pids) == 1


@requires_proc
@pytest.mark.slow
def test_a_blocked_server_is_killed_after_scholiast_is_killed(configure_servers, model, tmp_path):
    pid_path = tmp_path / "pid"
    pid_path.touch()
    model.queue_responses(make_tool_call("mcp_local_block_forever", path=str(pid_path)))
    with start_scholiast("run", "Go.", stdin=subprocess.DEVNULL) as process:
        try:
            wait_until(pid_path.read_text)
        finally:
            process.kill()
    wait_until(lambda: has_exited(pid_path.read_text()))


@requires_proc
def test_a_server_that_died_between_calls_is_restarted_and_the_model_is_told(configure_servers, call_tool):
    with Expert.open() as expert, expert.converse() as conversation:
        old_pid = int(call_tool(conversation, "mcp_local_get_pid").text)
        os.kill(old_pid, signal.SIGKILL)
        wait_until(lambda: has_exited(old_pid))
        note, new_pid = call_tool(conversation, "mcp_local_get_pid").text.splitlines()
        assert "reopened" in note
        assert int(new_pid) != old_pid
        assert call_tool(conversation, "mcp_local_get_pid").text == new_pid


def test_a_call_that_loses_its_connection_is_not_repeated(configure_servers, call_tool, tmp_path):
    log_path = tmp_path / "effects"
    with Expert.open() as expert, expert.converse() as conversation:
        output = call_tool(conversation, "mcp_local_append_and_exit", path=str(log_path))
        assert output.failed
        assert "may have had an effect" in output.text
        assert not call_tool(conversation, "mcp_local_get_pid").failed
    assert log_path.read_text() == "effect\n"


@pytest.mark.parametrize("status", [404, 400])
def test_an_expired_http_session_is_replaced_before_the_call_is_sent(write_config, call_tool, status):
    with McpHttpServer() as server:
        write_config(f'[mcp.far]\nurl = "{server.url}/mcp"')
        with Expert.open() as expert, expert.converse() as conversation:
            server.session_id = "second"
            server.unknown_session_status = status
            assert not call_tool(conversation, "mcp_far_a").failed
        assert server.call_count == 1


def test_a_server_needs_no_consent_only_while_it_is_the_only_source_of_taint(configure_servers, call_tool):
    configure_servers("local", "other")
    with Expert.open() as expert, expert.converse() as conversation:
        assert not call_tool(conversation, "mcp_local_get_pid").failed
        assert not call_tool(conversation, "mcp_local_get_pid").failed
        assert "Refused" in call_tool(conversation, "mcp_other_get_pid").text
        assert "Refused" in call_tool(conversation, "mcp_local_get_pid", piped="Mail.").text


def test_the_notice_for_a_failed_start_has_the_redacted_standard_error(write_config, run_tool):
    script = "echo Invalid key $API_KEY >&2"
    write_config(f'[mcp.broken]\ncommand = "sh"\nargs = ["-c", "{script}"]\nenv.API_KEY = "k7Qx91mZp4Lw82"')
    assert run_tool("read_file", path=".").result.notices[0].endswith("Invalid key [secret removed]")
