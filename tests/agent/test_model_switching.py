"""Switching the model between the turns of a conversation."""

import json
import re

from support.fake_model_server import FakeModelServer, FakeReply, FakeToolCall

from scholiast import Expert


def test_another_provider_receives_the_history_but_not_the_configured_key(model, monkeypatch):
    monkeypatch.setenv("SCHOLIAST_API_KEY", "key-of-the-first-server")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key-of-the-second-server")
    call = FakeToolCall("read_file", {"path": "."}, id="functions.read_file:0")
    model.queue_responses(FakeReply(calls=[call]), "It is empty.", "Back again.")
    with FakeModelServer() as second_server, Expert.open() as expert, expert.converse() as conversation:
        second_server.queue_responses("Still empty.")
        conversation.run("List the directory.")
        base_url = second_server.url.removesuffix("/v1")
        conversation.switch_model(expert.services.open_other_model("anthropic:claude-sonnet-4-5", base_url))
        assert conversation.run("And now?").text == "Still empty."
        conversation.switch_model(expert.services.open_other_model("compatible:scripted"))
        assert conversation.run("Once more.").text == "Back again."

    history = json.dumps(second_server.requests[0]["messages"])
    assert "It is empty." in history
    [call_id] = re.findall(r'"tool_use_id": "([^"]*)"', history)
    assert re.fullmatch(r"[a-zA-Z0-9_-]+", call_id)  # Anthropic rejects any other id
    assert "first-server" not in str(second_server.headers)
    assert "Still empty." in json.dumps(model.requests[-1])
