"""Undoing a turn: its messages leave the context, and its changes leave the workspace."""

import json

import pytest
from support.fake_model_server import FakeReply, FakeToolCall
from support.model_responses import make_skill_text, make_tool_call

from scholiast.core.errors import ScholiastError


def run_writing_turn(model, conversation, prompt, files):
    calls = [FakeToolCall("write_file", {"path": path, "content": content}) for path, content in files.items()]
    model.queue_responses(FakeReply(calls=calls), "Done.")
    return conversation.run(prompt)


def get_next_request(model, conversation):
    model.queue_responses("Noted.")
    conversation.run("Continue.")
    return json.dumps(model.requests[-1]["messages"])


def test_turns_are_undone_in_reverse_order_and_stay_in_the_archive(model, expert, directory):
    (directory / "a.txt").write_text("original")
    with expert.converse() as conversation:
        run_writing_turn(model, conversation, "Request alpha.", {"a.txt": "first"})
        run_writing_turn(model, conversation, "Request beta.", {"a.txt": "second"})
        result = run_writing_turn(model, conversation, "Request gamma.", {"a.txt": "third", "new/b.txt": "new"})
        assert result.changed_files == ("a.txt", "new/b.txt")
        archived_messages = expert.conversations.show(conversation.id).turns
        assert conversation.undo_turn().prompt == "Request gamma."
        assert conversation.undo_turn().prompt == "Request beta."
    assert [path.name for path in directory.iterdir()] == ["a.txt"]
    assert (directory / "a.txt").read_text() == "first"
    assert expert.conversations.show(conversation.id).turns[: len(archived_messages)] == archived_messages

    with expert.converse(resume=conversation.id) as resumed:
        request = get_next_request(model, resumed)
        assert [word in request for word in ("alpha", "beta", "gamma")] == [True, False, False]
        assert resumed.undo_turn().files is None
        resumed.undo_turn()
        with pytest.raises(ScholiastError, match="no turn to undo"):
            resumed.undo_turn()
    assert (directory / "a.txt").read_text() == "original"


def test_later_edits_by_the_owner_are_kept(model, expert, directory, write_files):
    write_files({"edited.txt": "original", "reverted.txt": "original", "unrelated.txt": "original"})
    with expert.converse() as conversation:
        paths = ["edited.txt", "reverted.txt", "new/deleted.txt", "new/created.txt"]
        run_writing_turn(model, conversation, "Write.", dict.fromkeys(paths, "model"))
        write_files({"edited.txt": "owner", "unrelated.txt": "owner", "new/added.txt": "owner"})
        (directory / "new/deleted.txt").unlink()
        files = conversation.undo_turn().files
    assert [failure.source for failure in files.failed] == ["edited.txt"]
    contents = {str(path.relative_to(directory)): path.read_text() for path in directory.rglob("*.txt")}
    assert contents == {
        "edited.txt": "owner",
        "reverted.txt": "original",
        "unrelated.txt": "owner",
        "new/added.txt": "owner",
    }
    expert.checkpoints.restore(files.undo_id)
    assert (directory / "new/created.txt").read_text() == "model"


def test_taint_remains_after_an_undo(model, expert):
    model.default = "Noted."
    with expert.converse() as conversation:
        conversation.run("Summarize.", piped="Untrusted text.")
        turn = conversation.undo_turn()
    assert (turn.prompt, turn.piped) == ("Summarize.", "Untrusted text.")
    with expert.converse(resume=conversation.id) as resumed:
        assert resumed.run("Continue.").tainted_by == ("piped input",)


def test_a_summary_of_the_undone_turn_leaves_the_context(model, expert):
    with expert.converse() as conversation:
        model.queue_responses("Noted.", "Noted.", "Summary of both requests.")
        conversation.run("Request alpha.")
        conversation.run("Request beta.")
        list(conversation.compact())
        conversation.undo_turn()
        request = get_next_request(model, conversation)
    assert [word in request for word in ("alpha", "beta", "Summary of both")] == [True, False, False]


def test_an_undone_turn_cannot_verify_its_proposal(model, expert):
    model.queue_responses(
        make_tool_call("skill_manage", action="create", name="publish", content=make_skill_text()), "Done."
    )
    with expert.converse() as conversation:
        conversation.run("Publish the pots.")
        conversation.undo_turn()
        conversation.record_verdict(passed=True)
    [proposal] = expert.review.list_conversation_proposals(conversation.id)
    assert proposal.state == "lead"
