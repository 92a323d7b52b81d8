"""The output of the `run` command."""

from support.fake_model_server import FakeReply, FakeToolCall


def test_the_changed_files_are_listed_whatever_the_model_claims(model, run_cli):
    call = FakeToolCall("write_file", {"path": "draft.txt", "content": "text"})
    model.queue_responses(FakeReply(calls=[call]), "I created final.txt.")
    process = run_cli("run", "Create final.txt.")
    assert process.stdout == "I created final.txt.\n"
    assert "Changed: draft.txt" in process.stderr.splitlines()
