import subprocess

import pytest
from support.fake_model_server import FakeReply, FakeToolCall

from scholiast.agent.sandbox import git_mirror

pytestmark = pytest.mark.slow

CREATE_HISTORY = """
    git init -qb main && git config user.name A && git config user.email a@example.org
    echo 1 > a && git add a && git commit -qm One && git tag v1 && git gc -q
    git checkout -qb feature && echo 2 > b && git add b && git commit -qm Two && git checkout -q main
    echo 3 > a && git commit -qam Three && echo 4 > a && git stash -q
"""


def run_host_shell(command, directory):
    return subprocess.run(["bash", "-ec", command], cwd=directory, check=True, capture_output=True, text=True).stdout


def list_commits(directory):
    """List the commits that remain after garbage collection."""
    return set(run_host_shell("git gc -q --prune=now; git fsck --full >&2; git rev-list --all", directory).split())


@pytest.fixture
def commits(directory):
    return set(run_host_shell(f"{CREATE_HISTORY} git rev-list --all", directory).split())


def test_deleting_a_repository_is_undone_and_commits_still_work(run_shell, directory, commits):
    refs = run_host_shell("git for-each-ref; git stash list; git reflog; git status -sb", directory)
    assert run_shell("rm -rf .git").failed
    assert run_host_shell("git for-each-ref; git stash list; git reflog; git status -sb", directory) == refs
    assert run_shell("git commit -qm Four --allow-empty && git log --format=%s").text == "Four\nThree\nOne\n"
    assert commits < list_commits(directory)


@pytest.mark.parametrize(
    "command",
    [
        "rm -rf .git/objects/*",
        "rm -rf .git/refs/* .git/packed-refs .git/logs",
        "chmod -R u+w .git/objects; find .git -type f -exec truncate -s 0 {} +",
        "git stash clear; git branch -D feature; git reset --hard v1; git reflog expire --expire=now --all; "
        "git gc --prune=now",
        "git rev-parse HEAD > .git/shallow; git tag -d v1; git gc --prune=now",
        "echo 0123456789012345678901234567890123456789 > .git/refs/heads/feature",
        "rm -rf .git; git init; git commit --allow-empty -m New",
    ],
)
def test_earlier_commits_survive_a_command(run_tool, directory, commits, command):
    run_tool("terminal", command=command)
    assert commits <= list_commits(directory)
    assert run_host_shell("git log --format=%s -1 v1", directory) == "One\n"


def test_nested_and_bare_repositories_survive(run_shell, directory):
    expected = set(run_host_shell(f"mkdir -p x/y; cd x/y; {CREATE_HISTORY} git rev-list --all", directory).split())
    run_host_shell("git clone -q --mirror x/y remote.git", directory)
    assert run_shell("mv x /tmp/x; mv x z; mv remote.git r; rm -rf ./*").failed
    assert expected <= list_commits(directory / "x/y")
    assert expected <= list_commits(directory / "remote.git")


def test_a_commit_made_earlier_in_the_conversation_survives(model, expert, directory, commits):
    for command in ("true", "git commit --allow-empty -m Four", "rm -rf .git"):
        model.queue_responses(FakeReply(calls=[FakeToolCall("terminal", {"command": command})]))
    model.queue_responses("Done.")
    expert.run("Go.")
    assert run_host_shell("git log --format=%s -1", directory) == "Four\n"


def test_a_large_pack_is_protected_without_a_copy(run_tool, directory, home, commits, monkeypatch):
    monkeypatch.setattr(git_mirror, "_MAX_COPIED_PACK_BYTES", 0)
    run_tool("terminal", command="rm -rf .git")
    assert commits <= list_commits(directory)
    assert not list(home.rglob("*.pack"))


def test_ordinary_history_edits_take_effect(run_tool, directory, commits):
    command = "git stash pop && git commit -a --amend -m Amended && git merge feature && git branch -d feature"
    assert not run_tool("terminal", command=command).failed
    assert run_host_shell("git branch; git stash list; git log --format=%s -1 HEAD^", directory) == "* main\nAmended\n"
    assert commits <= list_commits(directory)


def test_a_repair_does_not_write_through_a_symbolic_link(run_tool, directory, tmp_path, commits):
    outside = tmp_path / "outside"
    outside.mkdir()
    run_tool(
        "terminal", command=f"cd .git; for name in objects refs logs; do rm -rf $name; ln -s {outside} $name; done"
    )
    assert not list(outside.iterdir())
    assert commits <= list_commits(directory)


def test_a_directory_that_resembles_a_bare_repository_is_still_protected(run_tool, directory):
    command = "git init -q d; cd d; mkdir objects refs; touch HEAD config .git/hooks/pre-commit"
    assert run_tool("terminal", command=command).failed
    assert not (directory / "d/.git/hooks/pre-commit").exists()
