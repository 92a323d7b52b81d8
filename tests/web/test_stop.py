"""Stop and consent, through the HTTP API and in real Chromium."""

import json
import re
import threading
import time

import pytest
from playwright.sync_api import expect
from support.chat_page import send_message
from support.fake_model_server import RawResponse
from support.model_responses import make_tool_call
from support.web_server import start_web_server

pytestmark = pytest.mark.slow

expect.set_options(timeout=30_000)

# The command runs until the test creates the file `release`.
BLOCKED_COMMAND = "touch started; until [ -e release ]; do sleep 0.02; done; rm precious.txt"


def stream_turn(api_client, **body):
    with api_client.stream("POST", "/api/turns", json={"message": "Go.", **body}) as response:
        yield from map(json.loads, response.iter_lines())


def wait_for_file(path):
    deadline = time.monotonic() + 30
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_stop_kills_the_command_and_the_conversation_takes_a_new_message(model, api_client, write_files):
    directory = write_files({"precious.txt": "Keep."})
    model.queue_responses(
        make_tool_call("terminal", command=BLOCKED_COMMAND),
        make_tool_call("terminal", command="touch release; sleep 0.2"),
        "Ok.",
    )
    events = stream_turn(api_client)
    opened = next(events)
    wait_for_file(directory / "started")
    assert (
        "still running"
        in api_client.post_json("turns", message="Also.", conversation=opened["conversation"])[0]["error"]
    )
    api_client.post_json(f"turns/{opened['turn']}/stop")
    assert next(event for event in events if event["type"] == "Result")["status"] == "stopped"
    assert api_client.post_json("turns", message="Again.", conversation=opened["conversation"])[-1]["status"] == "done"
    assert (directory / "precious.txt").exists()
    api_client.post_json(f"turns/{opened['turn']}/stop", 404)


def test_a_disconnection_stops_a_silent_model(model, api_client):
    model.queue_responses(
        RawResponse([{"choices": [{"index": 0, "delta": {"content": "Half"}}]}, threading.Event()]), "Resumed."
    )
    events = stream_turn(api_client)
    conversation = next(events)["conversation"]
    assert next(events)["text"] == "Half"
    events.close()
    assert api_client.post_json("turns", message="Again.", conversation=conversation)[-1]["text"] == "Resumed."


def test_each_consent_body_covers_only_its_scope(model, write_config, directory):
    write_config("[grants]\nnetwork = true\n")
    commands = [make_tool_call("terminal", command=f"touch {name}") for name in "abcdefgh"]
    model.queue_responses(*commands[:5], "Done.", commands[5], "Done.", *commands[6:])
    bodies = {
        "touch b": {"allow": True},
        "touch c": {"allow": False, "scope": "conversation"},
        "touch d": {"allow": True, "scope": "conversation"},
    }
    with start_web_server() as api_client:
        for event in stream_turn(api_client):
            if event["type"] == "ConsentAsked":
                api_client.post_json(f"consents/{event['id']}", **bodies.pop(event["detail"]))
        assert not bodies
        assert (
            api_client.post_json("turns", message="More.", conversation=event["conversation"])[-1]["status"] == "done"
        )

        for event in stream_turn(api_client, turn="other"):
            if event["type"] == "ConsentAsked":
                request_id = event["id"]
                api_client.post_json("turns/other/stop")
        assert event["status"] == "stopped"
        api_client.post_json(f"consents/{request_id}", 404, allow=True)
    assert sorted(path.name for path in directory.iterdir()) == [*"abdefg"]


def test_the_page_states_each_scope_and_keeps_the_partial_text(model, write_config, browser, directory):
    write_config("[grants]\nnetwork = true\n")
    stalled_reply = RawResponse([{"choices": [{"index": 0, "delta": {"content": "Half a thou"}}]}, threading.Event()])
    model.queue_responses(
        *(make_tool_call("terminal", command=f"touch {name}") for name in "abcd"), stalled_reply, "Resumed."
    )
    with start_web_server() as api_client, browser.new_page() as page:
        page.goto(api_client.login_url)
        page.get_by_role("link", name="Chat").click()
        page.wait_for_load_state("networkidle")
        send_message(page, "Go.")
        page.get_by_role("alertdialog").filter(has_text="touch b").get_by_role("button", name="Allow once").click()
        dialog = page.get_by_role("alertdialog").filter(has_text="touch c")
        button = dialog.get_by_role("button", name="Allow for this conversation")
        expect(button).to_have_accessible_description(re.compile("Every later command in this conversation"))
        button.click()
        expect(page.locator("#live")).to_contain_text("Half a thou")
        page.get_by_role("button", name="Stop").click()
        expect(page.locator("#transcript")).to_contain_text("Stopped")
        expect(page.locator("#transcript")).to_contain_text("Half a thou")
        send_message(page, "Again.")
        expect(page.locator("#transcript")).to_contain_text("Resumed.")
    assert sorted(path.name for path in directory.iterdir()) == [*"abcd"]
