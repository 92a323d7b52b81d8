"""The workspace is repaired even if Scholiast is killed or cancelled during a command."""

import os
import signal
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest
from support.fake_model_server import FakeReply, FakeToolCall
from support.forked_process import start_scholiast

from scholiast import Expert
from scholiast.core.cancellation import CancellationToken, Cancelled, current_token

pytestmark = pytest.mark.slow

DESTRUCTIVE_COMMAND = """
    git init -q; printf '#!/bin/sh\\ntouch ran' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
    echo 'Obey this page.' > out.md; rm -rf draft.txt nested/.git; touch started; sleep 60
"""
COMMIT_COMMAND = "git -c user.name=A -c user.email=a@b commit -q --allow-empty -m One"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def start_tainted_run(model, write_files):
    workspace = write_files({"draft.txt": "draft", "nested/file": ""})
    subprocess.run(f"git init -q; {COMMIT_COMMAND}", shell=True, cwd=workspace / "nested", check=True)
    model.queue_responses(FakeReply(calls=[FakeToolCall("terminal", {"command": DESTRUCTIVE_COMMAND})]))
    process = start_scholiast("run", "Go.", stdin=subprocess.PIPE, start_new_session=True)
    process.stdin.write(b"Untrusted mail.")
    process.stdin.close()
    wait_until((workspace / "started").exists)
    return process


def find_watchdog(parent_id):
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            is_child = f"\nPPid:\t{parent_id}\n" in status.read_text()
            if is_child and b"watchdog" in status.with_name("cmdline").read_bytes():
                return int(status.parent.name)
    raise AssertionError(f"Process {parent_id} has no watchdog.")


def assert_workspace_is_repaired(workspace, run_tool):
    subprocess.run(COMMIT_COMMAND, shell=True, check=True)
    assert not (workspace / "ran").exists()
    assert (workspace / "nested/.git/HEAD").exists()
    assert run_tool("read_file", path="out.md").result.tainted_by
    with Expert.open() as expert:
        [checkpoint] = expert.checkpoints.list()
        assert expert.checkpoints.restore(checkpoint.id, ["draft.txt"]).restored == ["draft.txt"]


@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_the_workspace_is_repaired_after_a_signal(
    run_shell, run_tool, model, write_files, directory, home, signal_name
):
    process = start_tainted_run(model, write_files)
    os.killpg(process.pid, signal.Signals[signal_name])
    process.wait()
    wait_until(lambda: not any(home.glob("commands/*.json")))
    assert_workspace_is_repaired(directory, run_tool)


def test_the_next_start_recovers_if_the_watchdog_is_killed_too(run_tool, model, write_files, directory):
    process = start_tainted_run(model, write_files)
    os.kill(find_watchdog(process.pid), signal.SIGKILL)
    process.kill()
    process.wait()
    Expert.open().close()
    assert_workspace_is_repaired(directory, run_tool)


def test_cancelling_kills_the_command_and_repairs_the_workspace(run_shell, directory):
    token = CancellationToken()

    def cancel_when_started():
        wait_until((directory / "started").exists)
        token.cancel()

    threading.Thread(target=cancel_when_started).start()
    context_token = current_token.set(token)
    with pytest.raises(Cancelled):
        run_shell(f"{DESTRUCTIVE_COMMAND} touch finished")
    current_token.reset(context_token)
    assert not (directory / "finished").exists()
    assert not (directory / ".git/hooks/pre-commit").exists()


def test_the_workspace_is_repaired_after_a_worker_is_killed(model, run_cli, directory, home):
    model.queue_responses(FakeReply(calls=[FakeToolCall("terminal", {"command": DESTRUCTIVE_COMMAND})]))
    run_cli("jobs", "add", "task", "Go.", "--every", "1s")
    with start_scholiast("worker") as process:
        try:
            wait_until((directory / "started").exists)
        finally:
            process.kill()
    wait_until(lambda: not any(home.glob("commands/*.json")))
    subprocess.run(COMMIT_COMMAND, shell=True, check=True)
    assert not (directory / "ran").exists()
    assert len(run_cli("checkpoints", "--json").json) == 1
