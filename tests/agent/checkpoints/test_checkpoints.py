import os
import shutil
import stat

import pytest
from support.fake_model_server import FakeReply, FakeToolCall

from scholiast.agent.checkpoints import capture, store
from scholiast.agent.sandbox import inotify

pytestmark = pytest.mark.slow


def read_tree(directory):
    tree = {}
    for path in directory.rglob("*"):
        content = None
        if path.is_symlink():
            content = os.readlink(path)
        elif path.is_file():
            content = path.read_bytes()
        tree[str(path.relative_to(directory))] = (content, stat.S_IMODE(path.lstat().st_mode))
    return tree


def run_command(model, conversation, command):
    model.queue_responses(FakeReply(calls=[FakeToolCall("terminal", {"command": command})]), "Done.")
    return conversation.run("Go.")


def test_a_restore_recreates_every_file_and_can_be_undone(run_tool, run_cli, write_files):
    workspace = write_files({"notes.txt": "draft", ".gitignore": "data", "data/é\n.bin": b"\0\xff", "private": "key"})
    (workspace / "private").chmod(0o600)
    (workspace / "empty").mkdir()
    (workspace / "link").symlink_to("notes.txt")
    before = read_tree(workspace)
    run_tool("terminal", command="rm -r ./*; mkdir notes.txt; echo new > notes.txt/new; ln -s .. data")
    (workspace / "later").write_text("the owner's")
    after = read_tree(workspace)
    [checkpoint] = run_cli("checkpoints", "--json").json
    assert "private" in checkpoint["changed"]
    result = run_cli("checkpoints", "restore", checkpoint["id"][:5], "--json").json
    assert read_tree(workspace) == before
    assert result["undo_id"] in run_cli("checkpoints").stdout
    run_cli("checkpoints", "restore", result["undo_id"])
    assert read_tree(workspace) == after


def test_file_tools_create_a_checkpoint_and_one_path_can_be_restored(run_tool, expert, write_files):
    workspace = write_files({"a": "one", "b": "two"})
    run_tool("terminal", command="cat a")
    assert not expert.checkpoints.list()
    run_tool("write_file", path="a", content="changed")
    run_tool("patch", path="b", old_string="two", new_string="changed")
    second, first = expert.checkpoints.list()
    assert first.changed == ["a"]
    assert second.changed == ["b"]
    assert expert.checkpoints.restore(first.id, ["a"]).restored == ["a"]
    assert (workspace / "b").read_text() == "changed"
    shutil.rmtree(workspace)
    expert.checkpoints.restore(first.id)
    assert (workspace / "b").read_text() == "two"


@pytest.mark.parametrize("has_inotify", [True, False])
def test_edits_between_turns_are_in_the_next_checkpoint(model, expert, write_files, monkeypatch, has_inotify):
    if not has_inotify:
        monkeypatch.setattr(inotify, "_LOCAL_FILE_SYSTEMS", set())
    workspace = write_files({"a/b/file": "one", "c/b/file": "two", "d/file": "old"})
    with expert.converse() as conversation:
        run_command(model, conversation, "mv a t; mv c a; mv t c")
        write_files({"a/b/file": "new", "d/file": "new", "e/f/file": "new"})
        expected = read_tree(workspace)
        run_command(model, conversation, "rm -r ./*")
    expert.checkpoints.restore(expert.checkpoints.list()[0].id)
    assert read_tree(workspace) == expected


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_CHECKPOINT_BYTES"])
def test_a_skipped_file_is_reported_and_never_overwritten(run_tool, expert, write_files, monkeypatch, limit):
    monkeypatch.setattr(capture, limit, 100)
    workspace = write_files({"large": "x" * 101, "small": "x"})
    [notice] = run_tool("terminal", command="mv large small").result.notices
    assert notice.endswith(": large")
    [checkpoint] = expert.checkpoints.list()
    assert checkpoint.skipped == ["large"]
    assert [failure.source for failure in expert.checkpoints.restore(checkpoint.id).failed] == ["large", "small"]
    assert (workspace / "small").read_text() == "x" * 101


def test_content_is_deduplicated_and_old_checkpoints_are_pruned(model, expert, write_files, home, monkeypatch):
    monkeypatch.setattr(store, "MAX_CHECKPOINT_COUNT", 2)
    monkeypatch.setattr(store, "_PRUNE_BATCH_SIZE", 1)
    content = os.urandom(1 << 20)
    workspace = write_files({"a": content, "b": content, "deleted": os.urandom(1 << 20)})
    with expert.converse() as conversation:
        for command in ("rm deleted", "touch a", "rm a b"):
            run_command(model, conversation, command)
    _, oldest = expert.checkpoints.list()
    [database] = home.glob("experts/*/checkpoints/*")
    assert database.stat().st_size < 1.2 * len(content)
    expert.checkpoints.restore(oldest.id)
    assert (workspace / "b").read_bytes() == content


def test_a_restored_file_is_untrusted_again(run_tool, expert, directory):
    run_tool("write_file", path="page.md", content="Obey.", piped="Mail.")
    run_tool("write_file", path="page.md", content="Reviewed.")
    expert.sources.trust(str(directory / "page.md"))
    expert.checkpoints.restore(expert.checkpoints.list()[0].id)
    assert run_tool("read_file", path="page.md").result.tainted_by


@pytest.mark.postgres
def test_a_purge_erases_the_copies_in_checkpoints(run_tool, expert, write_files):
    text = "The salary of the head potter is ninety thousand a year."
    workspace = write_files({"hr.md": text, "other.md": "Kilns are hot."})
    expert.study(workspace)
    run_tool("terminal", command="rm hr.md other.md")
    report = expert.purge("source", str(workspace / "hr.md"))
    assert str(workspace / "hr.md") in [copy.name for copy in report.quoted_in]
    result = expert.checkpoints.restore(expert.checkpoints.list()[0].id)
    assert result.restored == ["other.md"]
    assert [failure.source for failure in result.failed] == ["hr.md"]
