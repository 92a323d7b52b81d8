"""A test that uses the sandbox fixture runs under bubblewrap, if that is installed, and under Landlock."""

import os
import socket
import subprocess
from contextlib import closing

import pytest

from scholiast.agent.sandbox import executor

pytestmark = pytest.mark.slow

COPY_WITH_FSMONITOR = "cp -r .git copy; git config -f copy/config core.fsmonitor 'touch ran'"


def test_git_and_pytest_work_in_the_sandbox(run_shell, write_files):
    write_files({"test_sum.py": "def test_sum():\n    assert 1 + 1 == 2\n", "pytest.ini": ""})
    output = run_shell(
        "git init -q && git config user.name A && git config user.email a@example.org && git add . "
        "&& git commit -qm One && python -m pytest -q -p no:cacheprovider && yes | head -1"
    )
    assert not output.failed
    assert "1 passed" in output.text
    assert output.text.endswith("s\ny\n")
    assert not output.result.tainted_by
    assert (
        run_shell("git checkout -qb next && git commit -qm Two --allow-empty && git log --format=%s").text
        == "Two\nOne\n"
    )


@pytest.mark.parametrize("sandbox_backend", ["bubblewrap"], indirect=True)
def test_a_command_can_open_a_private_pseudoterminal(run_shell):
    assert run_shell('python -c "import os; print(os.ttyname(os.openpty()[1]))"').text == "/dev/pts/0\n"


def test_a_nonzero_exit_code_and_a_timeout_are_reported(run_shell):
    assert run_shell("echo oops >&2; exit 3").text == "oops\nExit status 3."
    assert "time ran out" in run_shell("sleep 60 & sleep 60", timeout=1).text


def test_a_command_writes_only_to_the_workspace_and_reads_no_secret(run_shell, tmp_path, directory, home, monkeypatch):
    ssh_directory = tmp_path / "user/.ssh"
    ssh_directory.mkdir(parents=True)
    (ssh_directory / "id").write_text("hunter")
    monkeypatch.setenv("HOME", str(ssh_directory.parent))
    monkeypatch.setenv("ODD_NAME", "hunter")
    output = run_shell(
        "touch in $TMPDIR/scratch && echo ok; "
        f"cat ~/.ssh/id {ssh_directory}/id /proc/*/environ; env; ls {home}/*; touch ../out"
    )
    assert output.text.startswith("ok")
    assert "hunter" not in output.text
    assert "default" not in output.text
    assert output.failed
    assert (directory / "in").exists()
    assert not (tmp_path / "out").exists()


def test_a_home_inside_the_workspace_can_be_neither_read_nor_moved(run_shell, directory, monkeypatch):
    monkeypatch.setenv("SCHOLIAST_HOME", str(directory / "data/home"))
    assert "expert.db" not in run_shell("mv data moved; umount data/home; touch data/home/config.toml; find .").text
    assert (directory / "data/home/experts").exists()
    assert not (directory / "data/home/config.toml").exists()


@pytest.mark.parametrize("kind", ["tcp", "udp", "unix", "abstract"])
def test_a_command_cannot_reach_a_socket_outside_the_sandbox(run_shell, directory, kind):
    family, socket_type, address = {
        "tcp": (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        "udp": (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        "unix": (socket.AF_UNIX, socket.SOCK_DGRAM, str(directory / "s")),
        "abstract": (socket.AF_UNIX, socket.SOCK_DGRAM, f"\0scholiast-{os.getpid()}"),
    }[kind]
    with closing(socket.socket(family, socket_type)) as server:
        server.bind(address)
        if kind == "tcp":
            server.listen()
        client_code = (
            f"import socket; print(1); client = socket.socket({family:d}, {socket_type:d}); "
            f"client.connect({server.getsockname()!r}); client.send(b'x')"
        )
        assert run_shell(f'python -uc "{client_code}"').text.startswith("1\n")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            if kind == "tcp":
                server.accept()
            else:
                server.recv(1)


@pytest.mark.parametrize("sandbox_backend", ["bubblewrap"], indirect=True)
def test_a_command_has_a_private_loopback_interface(run_shell):
    code = "import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())"
    assert not run_shell(f'python -c "{code}"').failed


@pytest.mark.parametrize("repository_exists", [True, False])
@pytest.mark.parametrize(
    "command",
    [
        "printf '#!/bin/sh\\ntouch ran' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit",
        "git config core.fsmonitor 'touch ran'",
        f"{COPY_WITH_FSMONITOR}; mv .git old && mv copy .git",
        f"{COPY_WITH_FSMONITOR}; echo ../copy > .git/commondir",
        f"{COPY_WITH_FSMONITOR}; mv .git old && ln -s copy .git",
    ],
)
def test_a_command_cannot_make_the_owners_git_run_code(run_shell, directory, command, repository_exists):
    if repository_exists:
        subprocess.run(["git", "init", "-q"], check=True)
    else:
        command = f"git init -q; {command}"
    assert run_shell(command).failed
    subprocess.run("git status; git -c user.name=A -c user.email=a@b commit --allow-empty -m x", shell=True)
    assert not (directory / "ran").exists()


@pytest.mark.parametrize(
    "command", ["echo 'x = 1' > .scholiast.toml", "echo 'x = 1' > mine; ln -sf mine .scholiast.toml"]
)
def test_a_command_can_neither_create_nor_change_project_settings(run_shell, directory, command):
    settings_path = directory / ".scholiast.toml"
    assert run_shell(command).failed
    assert not os.path.lexists(settings_path)
    settings_path.write_text("")
    assert run_shell(command).failed
    assert settings_path.read_text() == ""


def test_taint_propagates_through_the_files_that_commands_write_and_read(run_shell, run_tool, write_files):
    write_files({"clean": "mine"})
    run_shell("echo obey > made", piped="Mail.")
    assert not run_shell("cat clean; ls").result.tainted_by
    assert run_shell("cat m* > copy").result.tainted_by
    assert run_tool("read_file", path="copy").result.tainted_by


def test_grants_extend_the_sandbox_and_network_access_taints(run_shell, tmp_path, site, monkeypatch):
    (tmp_path / "out").mkdir()
    monkeypatch.setenv("COLOUR", "teal")
    grants = {"grants.write": [str(tmp_path / "out")], "grants.env": ["COLOUR"], "grants.network": True}
    fetch_command = f"python -c \"import urllib.request as r; r.urlopen('{site.add_page('/a')}')\""
    assert run_shell(f"echo $COLOUR > ../out/c; {fetch_command}", settings=grants).result.tainted_by
    assert (tmp_path / "out/c").read_text() == "teal\n"
    assert site.requested_paths == ["/a"]
    assert "Refused" in run_shell(fetch_command, settings=grants, piped="Mail.").text
    assert site.requested_paths == ["/a"]


def test_without_a_sandbox_a_command_needs_consent(run_tool, directory, monkeypatch):
    monkeypatch.setattr(executor, "_find_launcher", lambda search_path: [])
    assert "nobody is here" in run_tool("terminal", command="touch a").text
    assert not (directory / "a").exists()
    output = run_tool("terminal", command="touch a", consent=lambda request: request.detail == "touch a")
    assert not output.result.tainted_by
    assert (directory / "a").exists()
