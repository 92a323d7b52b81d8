"""Stale tabs and repeated input, in real Chromium."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

expect.set_options(timeout=30_000)


def open_tab(page, path):
    tab = page.context.new_page()
    tab.goto(page.root_url + path)
    return tab


def click_button(page, name):
    page.get_by_role("button", name=name).click()


def expect_toast(page, text):
    expect(page.locator("#toast")).to_contain_text(text)


def list_memory_texts(expert):
    return [memory.text for memory in expert.memory.list()]


def test_a_second_tab_cannot_overwrite_resolutions(expert_with_sources, api_client, page):
    expert_with_sources.memory.add("Likes green tea")
    expert_with_sources.memory.add("Dislikes green tea")
    [dispute] = expert_with_sources.disputes.list()
    first_tab = open_tab(page, "review/conflicts")
    stale_tab = open_tab(page, "review/conflicts")

    first_tab.get_by_role("button", name="Keep this one").first.click()
    expect_toast(first_tab, "The other is removed")
    stale_tab.get_by_role("button", name="Keep this one").last.click()
    expect_toast(stale_tab, 'Forget "Dislikes green tea"')
    assert list_memory_texts(expert_with_sources) == ["Likes green tea"]

    first_tab.get_by_label("When each side holds").fill("9 hours when half full")
    click_button(first_tab, "Keep both")
    expect_toast(first_tab, "Both sides are kept")
    click_button(stale_tab, "They do not conflict")
    expect_toast(stale_tab, 'scoped as "9 hours when half full"')
    api_client.post_json(f"disputes/{dispute.id}/keep", 409, side=1)
    assert api_client.post(f"/api/disputes/{dispute.id}/reopen").status_code == 200
    history = api_client.get_json(f"disputes/{dispute.id}")["history"]
    assert [resolution["state"] for resolution in history] == ["scoped", "open"]
    assert history[0]["scope"] == "9 hours when half full"


def test_stale_journey_and_review_tabs_remove_nothing(expert, page):
    memory = expert.memory.add("Likes green tea")
    [entry] = expert.journey.list()
    expert.teach.learn_from_note("Dislikes green tea")
    journey_tab = open_tab(page, f"journey/step?id={entry.id}")
    review_tab = open_tab(page, "review")
    expert.memory.edit(memory.id, "Pots dry for a week")
    for tab, name in ((journey_tab, "Remove"), (journey_tab, "Undo"), (review_tab, "Keep only the new")):
        with tab.expect_response("**/api/**") as response:
            click_button(tab, name)
        assert response.value.status == 409
        expect_toast(tab, "Pots dry for a week")
    assert list_memory_texts(expert) == ["Pots dry for a week"]

    journey_tab.reload()
    expect(journey_tab.locator(".diff").last).to_contain_text("Pots dry for a week")
    click_button(journey_tab, "Remove")
    expect_toast(journey_tab, "Removed")
    assert list_memory_texts(expert) == []


def test_accept_never_discards_an_edit(expert, page):
    expert.teach.learn_from_note("Pots dry for two days")
    page.goto(f"{page.root_url}review")
    page.keyboard.press("e")
    page.locator("#edit textarea").fill("Pots dry for a week")
    page.keyboard.press("Escape")
    page.keyboard.press("a")
    expect_toast(page, "unsaved edit")
    expect(page.locator("#edit textarea")).to_be_visible()
    assert list_memory_texts(expert) == []
    page.get_by_role("button", name="Accept", exact=True).click()
    expect_toast(page, "Accepted as edited")
    assert list_memory_texts(expert) == ["Pots dry for a week"]


def test_repeated_input_does_not_approve_the_next_proposal(expert, page):
    for note in ("Pots dry for two days", "The van leaves on Friday", "Kiln shelves are washed monthly"):
        expert.teach.learn_from_note(note)
    page.clock.install(time=0)
    page.clock.pause_at(60)
    page.goto(f"{page.root_url}review")
    accept_button = page.get_by_role("button", name="Accept", exact=True)
    for approved_count, press_accept in enumerate(
        (lambda: page.keyboard.press("a"), lambda: accept_button.click(force=True)), 1
    ):
        with page.expect_navigation():
            press_accept()
        press_accept()
        expect_toast(page, "repeated press was ignored")
        assert len(expert.memory.list()) == approved_count
        page.clock.run_for(2000)
        expect(accept_button).to_be_enabled()
