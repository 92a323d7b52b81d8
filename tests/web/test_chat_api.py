"""Turns, undo and commands, through the HTTP API."""

import base64
import json
import threading

import pytest
from support.fake_model_server import RawResponse

from scholiast.cli.chat.slash_commands import SLASH_COMMANDS
from scholiast.web.chat.commands import CHAT_COMMANDS


def test_the_page_has_every_command_of_the_terminal():
    assert CHAT_COMMANDS.keys() == SLASH_COMMANDS.keys()


@pytest.mark.slow
@pytest.mark.postgres
def test_a_detached_turn_is_rejoined_and_stale_or_unauthorized_requests_change_nothing(model, expert, api_client):
    stalled_reply = RawResponse([{"choices": [{"index": 0, "delta": {"content": "Half"}}]}, threading.Event()])
    model.queue_responses(stalled_reply, "Über 100%.")
    with api_client.stream("POST", "/api/turns", json={"message": "Go.", "turn": "one", "detach": True}) as response:
        conversation_id = json.loads(next(response.iter_lines()))["conversation"]
    path = f"conversations/{conversation_id}"
    with api_client.stream("GET", "/api/turns/one/events") as response:
        events = map(json.loads, response.iter_lines())
        assert [next(events)["type"], next(events)["type"]] == ["Opened", "TextDelta"]
        assert [turn["conversation"] for turn in api_client.get_json("turns")] == [conversation_id]
        api_client.post_json(f"{path}/purge", 409, dry_run=False)
        api_client.post_json("turns/one/steer", message="Faster.")
        api_client.post_json("turns/one/stop")
        *_, returned, result = events
    assert (returned["messages"], result["status"]) == (["Faster."], "stopped")

    def run_command(name, argument=""):
        return api_client.post_json("chat-commands", name=name, argument=argument, conversation=conversation_id)["text"]

    assert "kiln" in run_command("expect", "kiln")
    assert api_client.post_json("turns", message="Again.", conversation=conversation_id)[-1]["status"] == "failed"
    assert conversation_id in run_command("status")
    assert "Pots dry" in run_command("remember", "Pots dry for a week")
    for search, expected_count in (("über again", 1), ("100%", 1), ("1_0", 0), ("again missing", 0)):
        assert len(api_client.get_json("conversations", search=search)) == expected_count, search

    message_count = api_client.get_json(path)["messages"]
    retry_body = {"message": "", "conversation": conversation_id, "turn": "two"}
    api_client.post_json("turns", 409, **retry_body, retry={"message_count": message_count - 1})
    binary_file = {"name": "pot.psd", "data": base64.b64encode(b"8BPS\0\1\0\0").decode()}
    assert "pot.psd" in api_client.post_json("turns", 400, **retry_body, retry={}, files=[binary_file])["error"]
    api_client.post_json(f"{path}/rename", 400, title=" ")
    assert api_client.get_json(path)["messages"] == message_count
    assert [turn["prompt"] for turn in api_client.post_json(f"{path}/undo")] == ["Again."]

    for role, refused_paths in (("reader", ["/api/turns", "/chat/turn?id=one"]), ("approver", [])):
        headers = {"Authorization": f"Bearer {expert.team.add(role, role)}"}
        assert api_client.get(f"/chat?id={conversation_id}", headers=headers).status_code == 200
        assert api_client.post(f"/api/{path}/purge", json={"dry_run": False}, headers=headers).status_code == 403
        assert api_client.post("/api/chat-commands", json={"name": "model"}, headers=headers).status_code == 403
        assert all(api_client.get(url, headers=headers).status_code == 403 for url in refused_paths)
