import pytest

from scholiast import Expert, ScholiastError


@pytest.mark.postgres
@pytest.mark.usefixtures("directory")
def test_exported_conversation_imports_into_another_expert(expert, import_lines, trip_conversation, run_cli):
    import_lines(trip_conversation)
    run_cli("conversations", "export", "-o", "out.jsonl")
    run_cli("-e", "other", "import", "conversations", "out.jsonl")
    with Expert.open("other") as other_expert:
        assert other_expert.conversations.show("trip").turns == expert.conversations.show("trip").turns


def test_purge_requires_confirmation_and_erases_the_text_from_every_file(model, run_cli, home):
    model.default = "Noted."
    conversation_id = run_cli("run", "The password hint is zeppelin.", "--json").json["conversation"]
    run_cli("run", "Keep this one.")
    run_cli("recall", "zeppelin")
    run_cli("conversations", "purge", conversation_id, status=2)
    run_cli("conversations", "purge", conversation_id, "--yes")
    assert not any(b"zeppelin" in path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert run_cli("recall", "keep", "--json").json[0]["text"] == "Keep this one."
    assert run_cli("usage", "--json").json[0]["calls"] == 2


@pytest.mark.postgres
def test_unknown_conversation_id_raises_an_error(expert):
    with pytest.raises(ScholiastError, match="no conversation"):
        expert.conversations.show("missing")
