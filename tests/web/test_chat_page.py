"""The Chat page, in real Chromium."""

import json
import re
import threading

import pytest
from playwright.sync_api import expect
from support.accessibility import assert_accessible
from support.chat_page import send_message
from support.fake_model_server import FakeError, RawResponse
from support.model_responses import make_memory_call, make_tool_call
from support.web_server import start_web_server

from scholiast import Check

pytestmark = pytest.mark.slow

expect.set_options(timeout=30_000)


@pytest.fixture(autouse=True)
def chat_settings(write_config):
    write_config("[grants]\nnetwork = true\n[learning]\nreflect = false\n")


def create_chunk(text, finish_reason=None):
    return {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": finish_reason}]}


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def wait_for_reply(page, text):
    expect(page.locator("#transcript .turn:not(.undone) .reply").last).to_contain_text(text)
    expect(page.locator("#stop")).to_be_hidden()


def list_user_texts(request):
    return [str(message["content"]) for message in request["messages"] if message["role"] == "user"]


def test_a_turn_survives_a_double_click_and_a_reload_and_is_shared_with_a_second_tab(model, page):
    first_token_release, last_token_release = threading.Event(), threading.Event()
    chunks = [first_token_release, create_chunk("Half **bold**"), last_token_release, create_chunk(" done.", "stop")]
    commands = [make_tool_call("terminal", command=command) for command in ("exit 3", "echo second")]
    model.queue_responses(RawResponse(chunks), *commands, "All run.")
    page.goto(f"{page.root_url}chat")
    page.get_by_label("Message").fill("Go.")
    page.get_by_role("button", name="Send").dblclick()
    expect(page.locator("#activity")).to_have_text("Waiting for the model")
    first_token_release.set()
    expect(page.locator("#live strong")).to_have_text("bold")

    page.get_by_label("Message").fill("Then run both.")
    page.reload()
    expect(page.locator("#live strong")).to_have_text("bold")
    expect(page.locator(".user-message")).to_have_text(["Go."])
    expect(page.get_by_label("Message")).to_be_focused()
    page.keyboard.press("Enter")  # the draft was kept; this reply is the turn's last, so it becomes the next turn
    expect(page.locator("#live")).to_contain_text("Queued for the next step")
    second_tab = page.context.new_page()
    second_tab.goto(page.url)
    expect(second_tab.locator("#live strong")).to_have_text("bold")
    last_token_release.set()

    expect(page.get_by_role("alertdialog")).to_contain_text("echo second")
    assert_accessible(page)
    click_button(second_tab, "Refuse")
    for tab in (page, second_tab):
        wait_for_reply(tab, "All run.")
        expect(tab.locator(".user-message")).to_have_text(["Go.", "Then run both."])
        expect(tab.locator(".tool-call .tag")).to_have_text(["failed", "refused"])
        expect(tab.get_by_role("alertdialog")).to_have_count(0)


def test_a_turn_is_copied_retried_and_edited_with_its_attachment_and_its_files(model, page, directory):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"{page.root_url}chat")
    expect(page.get_by_label("Message")).to_be_focused()
    attachment = {"name": "rota.yaml", "mimeType": "text/yaml", "buffer": b"kiln:\n  - Maren\n"}
    page.get_by_label("Files to attach").set_input_files(attachment)
    reply = "Wrote **it**:\n\n```\ncat plan.txt\n```"
    model.queue_responses(make_tool_call("write_file", path="plan.txt", content="Fire on <b>Monday</b>\n"), reply)
    send_message(page, "Write the plan.")
    wait_for_reply(page, "Wrote it")
    page.reload()
    expect(page.locator(".tool-call summary")).to_have_text("done write_file plan.txt")
    expect(page.locator(".diff .new")).to_have_text("1Fire on <b>Monday</b>")
    for button_name, expected_text in (("Copy", reply), ("Copy code", "cat plan.txt\n")):
        click_button(page, button_name)
        expect(page.locator("#toast")).to_have_text("Copied.")
        assert page.evaluate("navigator.clipboard.readText()") == expected_text
    page.locator(".tool-call summary").click()
    assert_accessible(page)

    model.queue_responses(FakeError(400, "The model is unwell"), "Second try.", "Later reply.", "Edited reply.")
    click_button(page, "Retry")
    expect(page.locator("#transcript .notice.bad")).to_contain_text("The model is unwell")
    expect(page.locator("#live")).to_contain_text("Removed: plan.txt")
    assert not (directory / "plan.txt").exists()
    page.reload()
    expect(page.locator("#transcript .notice.bad")).to_contain_text("Failed")
    send_message(page, "/retry Be brief.")
    wait_for_reply(page, "Second try.")
    send_message(page, "And then?")
    wait_for_reply(page, "Later reply.")
    page.get_by_role("button", name="Edit").first.click()
    expect(page.get_by_label("Your request")).to_have_value("Write the plan.\n\nBe brief.")
    page.get_by_label("Your request").fill("Write the rota.")
    page.keyboard.press("Control+Enter")
    wait_for_reply(page, "Edited reply.")
    expect(page.locator(".turn.undone")).to_have_count(4)
    sent_text = "\n".join(list_user_texts(model.requests[-1]))
    assert "Write the rota." in sent_text
    assert sent_text.count("[File: rota.yaml]\nkiln:\n  - Maren") == 1
    assert not re.search("the plan|And then", sent_text)


def test_history_is_searched_paged_renamed_and_deleted_and_commands_stay_local(model, expert, page, tmp_path):
    archive = tmp_path / "archive.jsonl"
    messages = [{"role": "user", "content": f"Pot {index}", "time": 1e9 + index} for index in range(23)]
    archive.write_text(
        "\n".join(json.dumps({"id": f"old/{index}", "messages": [message]}) for index, message in enumerate(messages))
    )
    expert.import_conversations(archive)
    model.queue_responses("Céladon is green.", "It ran.")
    conversation_id = expert.run("Which glaze?").conversation
    with expert.converse(origin="job") as conversation:
        conversation.run("Nightly report")
    page.goto(f"{page.root_url}chat")
    links = page.get_by_label("Conversations", exact=True).get_by_role("link")
    expect(links).to_have_text([re.compile("Which glaze")])
    page.get_by_label("Kind of conversation").select_option("Job runs")
    expect(links).to_have_text([re.compile("Nightly report")])
    page.get_by_label("Kind of conversation").select_option("Everything")
    page.get_by_role("link", name="Older").click()
    expect(links).to_have_count(5)
    page.get_by_label("Search conversations").fill("green céladon")
    expect(links).to_have_count(1)
    links.click()

    request_count = len(model.requests)
    send_message(page, "/help")
    expect(page.locator(".command-output")).to_contain_text("/undo")
    send_message(page, "/hlep")
    expect(page.locator("#toast")).to_contain_text("Try /help")
    assert len(model.requests) == request_count

    model.queue_responses(make_memory_call("Prefers celadon"), "Done.")
    with expert.converse(resume=conversation_id, checks=[Check("expect", "Done")]) as conversation:
        conversation.run("I prefer celadon.")
    expect(page.locator(".proposal")).to_contain_text("Prefers celadon")  # without a reload

    click_button(page, "Rename")
    page.get_by_label("Title").fill("Glazes <i>")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Glazes <i>")
    page.get_by_label("Message").fill("/re")
    assert_accessible(page)
    click_button(page, "Delete")
    click_button(page, "Delete permanently")
    expect(page.locator("#toast")).to_contain_text("deleted")
    assert not expert.conversations.list(group="chats")


def test_a_page_reports_a_turn_that_a_restart_ended_and_continues_the_conversation(model, browser):
    model.queue_responses(RawResponse([create_chunk("Half"), threading.Event()]), "Resumed.")
    with browser.new_page() as page:
        with start_web_server() as api_client:
            page.goto(api_client.login_url)
            page.get_by_role("link", name="Chat").click()
            send_message(page, "Go.")
            expect(page.locator("#live")).to_contain_text("Half")
        expect(page.locator("#activity")).to_contain_text("Reconnecting")
        with start_web_server("--port", api_client.origin.rpartition(":")[2]):
            expect(page.locator("#transcript")).to_contain_text("Not finished")
            click_button(page, "Retry")
            wait_for_reply(page, "Resumed.")
