"""No upload is lost or replaced without confirmation, in real Chromium."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

expect.set_options(timeout=30_000)


def choose_files(page, files):
    payloads = [{"name": name, "mimeType": "text/plain", "buffer": text.encode()} for name, text in files.items()]
    page.wait_for_load_state("networkidle")
    page.get_by_label("Choose files").set_input_files(payloads)


def get_uploads(expert):
    names = [source.source for source in expert.sources.list()]
    return {name.removeprefix("upload:/"): expert.sources.show(name).text for name in names}


def test_asking_a_question_loses_no_queued_file(expert_with_sources, page):
    with expert_with_sources.services.database.acquire_lock(".study"):  # the first upload waits for this lock
        choose_files(page, {"a.md": "Ash melts.", "b.md": "Ball clay is plastic.", "c.md": "Cobalt is blue."})
        page.get_by_label("Question", exact=True).fill("What is a glaze?")
        page.get_by_label("Quotes alone").check()
        page.get_by_role("button", name="Ask").click()
        expect(page.locator("#thread")).to_contain_text("a coating of glass")
    expect(page.locator("#source-counts")).to_contain_text("6 sources")
    expect(page.locator("#thread")).to_contain_text("a coating of glass")
    expect(page.get_by_text("c.md: 1 added")).to_be_visible()


def test_leaving_the_page_asks_first_and_the_unsent_files_are_named(expert, page):
    dialog_types = []

    def accept_dialog(dialog):
        dialog_types.append(dialog.type)
        dialog.accept()

    page.on("dialog", accept_dialog)
    with expert.services.database.acquire_lock(".study"):
        choose_files(page, {"a.md": "Ash melts.", "b.md": "Ball clay is plastic."})
        page.get_by_role("link", name="Review").click()
        page.wait_for_url("**/review")
        page.goto(page.root_url)
        expect(page.locator(".log")).to_contain_text("b.md: the page was left")
    assert dialog_types == ["beforeunload"]
    choose_files(page, {"b.md": "Ball clay is plastic."})
    expect(page.locator("#source-counts")).to_contain_text("2 sources")


def test_a_name_conflict_is_decided_by_the_user(expert, page):
    expert.study_upload("README.md", b"First.")
    expert.study_upload("README (2).md", b"Second.")
    choose_files(page, {"README.md": "Third."})
    page.get_by_role("button", name="Keep both").click()
    expect(page.get_by_text("README (3).md: 1 added")).to_be_visible()
    assert get_uploads(expert)["README.md"] == "First."
    choose_files(page, {"README.md": "Fourth."})
    page.get_by_role("button", name="Replace").click()
    expect(page.get_by_text("README.md: 1 updated")).to_be_visible()
    assert get_uploads(expert) == {"README.md": "Fourth.", "README (2).md": "Second.", "README (3).md": "Third."}
