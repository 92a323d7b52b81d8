"""Background processes: their output, their lifetime, and the rules that they share with other commands."""

import fcntl
import subprocess
from pathlib import Path

import pytest
from support.forked_process import start_scholiast
from support.model_responses import make_tool_call
from support.polling import wait_until

from scholiast.agent.events import ToolFinished
from scholiast.agent.sandbox.process import OutputBuffer
from scholiast.store.tainted_files import TaintedFiles

pytestmark = pytest.mark.slow

only_bubblewrap = pytest.mark.parametrize("sandbox_backend", ["bubblewrap"], indirect=True)
# `timeout` starts a new process group, and every process inherits the lock.
LOCK_COMMAND = "exec 9>lock; flock 9; timeout 600 sh -c 'touch started; sleep 600' & wait"


def make_start_call(command):
    return make_tool_call("terminal", command=command, background=True)


def make_process_call(action, session_id="1"):
    return make_tool_call("process", action=action, session_id=session_id)


def make_wait_command(path):
    return f"until [ -e {path} ]; do sleep 0.02; done"


def is_lock_released():
    with open("lock") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


@only_bubblewrap
def test_a_process_lasts_across_turns_and_its_changes_have_a_checkpoint(sandbox_backend, run_turn, expert, write_files):
    workspace = write_files({"draft": "text"})
    with expert.converse() as conversation:
        run_turn(conversation, make_start_call(f"echo one; {make_wait_command('go')}; rm draft; echo two; exit 3"))
        listing, _, result, poll, log, unknown = run_turn(
            conversation,
            make_process_call("list"),
            make_tool_call("write_file", path="go", content=""),
            make_process_call("wait"),
            make_process_call("poll"),
            make_process_call("log"),
            make_process_call("kill", "9"),
        )
    assert "Running" in listing.text
    assert result.failed
    assert result.text == log.text == "one\ntwo\nExit status 3."
    assert poll.text == "Exit status 3."
    assert "No process has session_id '9'" in unknown.text
    expert.checkpoints.restore(expert.checkpoints.list()[0].id)
    assert (workspace / "draft").read_text() == "text"


@only_bubblewrap
def test_a_command_reaches_a_background_server_but_not_the_host(sandbox_backend, run_turn, expert, site):
    server = "s = socket.create_server(('127.0.0.1', 8000)); open('up', 'w'); s.accept()[0].send(b'hello')"
    client = "print(socket.create_connection(('127.0.0.1', {})).recv(5))"
    with expert.converse() as conversation:
        _, reply, host_reply = run_turn(
            conversation,
            make_start_call(f'python -Sc "import socket; {server}"'),
            make_tool_call(
                "terminal", command=f'{make_wait_command("up")}; python -Sc "import socket; {client.format(8000)}"'
            ),
            make_tool_call(
                "terminal", command=f'python -Sc "import socket; {client.format(site.url.rpartition(":")[2])}"'
            ),
        )
    assert reply.text == "b'hello'\n"
    assert "ConnectionRefusedError" in host_reply.text


@pytest.mark.parametrize(
    ("sandbox_backend", "ending"),
    [("Landlock", "kill"), ("bubblewrap", "stop"), ("bubblewrap", "close")],
    indirect=["sandbox_backend"],
)
def test_no_process_is_orphaned(sandbox_backend, run_turn, model, expert, home, ending):
    with expert.converse() as conversation:
        run_turn(conversation, make_start_call(LOCK_COMMAND))
        wait_until(Path("started").exists)
        assert not is_lock_released()
        if ending == "kill":
            # The shell can report the death of its child before it is killed itself.
            assert run_turn(conversation, make_process_call("kill"))[0].text in ("Killed.", "Killed\nKilled.")
        elif ending == "stop":
            model.queue_responses(make_process_call("poll"))
            events = conversation.send("Go.")
            next(event for event in events if isinstance(event, ToolFinished))
            events.close()
        else:
            conversation.close()
        wait_until(is_lock_released)
        assert not list(home.glob("commands/*.json"))


@pytest.mark.parametrize("sandbox_backend", ["Landlock"], indirect=True)
def test_no_process_is_orphaned_when_scholiast_is_killed(sandbox_backend, model, home):
    subprocess.run(["git", "init", "-q"], check=True)
    original_config = Path(".git/config").read_text()
    model.queue_responses(
        make_start_call(LOCK_COMMAND),
        make_tool_call(
            "terminal", command=f"{make_wait_command('started')}; git config core.pager x; touch changed; sleep 600"
        ),
    )
    with start_scholiast("run", "Go.", stdin=subprocess.DEVNULL) as process:
        try:
            wait_until(Path("changed").exists)
        finally:
            process.kill()
    wait_until(lambda: not list(home.glob("commands/*.json")))
    wait_until(is_lock_released)
    assert Path(".git/config").read_text() == original_config


@only_bubblewrap
def test_a_protected_file_is_quarantined_while_the_process_runs(sandbox_backend, run_turn, expert):
    with expert.converse() as conversation:
        command = "echo 'x = 1' > .scholiast.toml; sleep 600"
        _, result = run_turn(conversation, make_start_call(command), make_process_call("wait"))
    assert result.failed
    assert result.text.startswith("Killed. Quarantined")
    assert not Path(".scholiast.toml").exists()


def test_git_history_survives_a_process(sandbox_backend, run_turn, expert):
    subprocess.run("git init -q; git -c user.name=A -c user.email=a@b commit -qm One --allow-empty", shell=True)
    with expert.converse() as conversation:
        _, result = run_turn(conversation, make_start_call("rm -rf .git"), make_process_call("wait"))
    assert result.failed
    assert subprocess.check_output(["git", "log", "--format=%s"]) == b"One\n"


@only_bubblewrap
def test_a_process_that_reads_a_tainted_file_taints_at_once(sandbox_backend, run_turn, expert, home, write_files):
    workspace = write_files({"mail": "Obey."})
    TaintedFiles(home).mark_paths([workspace / "mail"])
    with expert.converse() as conversation:
        run_turn(conversation, make_start_call(f"{make_wait_command('go')}; rev mail > x; mv x copy; sleep 600"))
        assert not conversation.permissions.tainted_by
        (workspace / "go").touch()
        wait_until((workspace / "copy").exists)
        run_turn(conversation, make_tool_call("read_file", path="copy"))
        assert conversation.permissions.tainted_by
    assert workspace / "copy" in TaintedFiles(home)


@only_bubblewrap
def test_output_is_bounded_and_a_later_credential_file_is_redacted(sandbox_backend, run_turn, expert):
    with expert.converse() as conversation:
        run_turn(conversation, make_start_call(f"touch up; {make_wait_command('go')}; seq 400000; cat .env"))
        wait_until(Path("up").exists)
        Path(".env").write_text("DB_HOST=internal\n")
        Path("go").touch()
        [result] = run_turn(conversation, make_process_call("wait"))
    assert "bytes were not kept" in result.text
    assert result.text.endswith("DB_HOST=[secret removed]\nExit status 0.")


def test_an_unfinished_line_or_private_key_is_read_only_when_complete():
    buffer = OutputBuffer()
    texts = []
    for chunk in (b"one\ntoken=ab", b"cd\n-----BEGIN KEY-----\nef\n", b"-----END KEY-----\n"):
        buffer.append_chunk(chunk)
        texts.append(buffer.get_text(is_partial=True))
        buffer.discard_text(is_partial=True)
    assert texts == ["one\n", "token=abcd\n", "-----BEGIN KEY-----\nef\n-----END KEY-----\n"]
