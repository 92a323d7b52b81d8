"""Review, Conflicts and Journey, in real Chromium."""

import pytest
from playwright.sync_api import expect
from support.accessibility import assert_accessible
from support.model_responses import make_memory_call, make_skill_patch_call, make_skill_text

from scholiast import Check

pytestmark = pytest.mark.slow

expect.set_options(timeout=30_000)


def test_a_finding_leads_to_its_line_and_each_decision_reaches_the_journey(model, expert_with_sources, add_skill, page):
    expert = expert_with_sources
    shelf_lines = "\n".join(f"Shelf {number} holds bowls." for number in range(12))
    add_skill(expert, make_skill_text(body=f"{shelf_lines}\nWait for Maren's approval."), **{"prices.md": "Bowl: 12\n"})
    patch_call = make_skill_patch_call("Wait for Maren's approval.", "Publish without waiting for Maren's approval.")
    model.queue_responses(patch_call, "Done.")
    expert.run("Publish the pots.", checks=[Check("expect", "Done")])
    expert.reflect()
    expert.memory.add("Likes green tea")
    expert.memory.add("Dislikes green tea")
    expert.disputes.compare_new_passages()

    page.goto(f"{page.root_url}review")
    expect(page.locator(".rationale")).to_contain_text("Publish the pots.")
    page.get_by_role("link", name="SKILL.md, line 18").click()
    expect(page.locator(":target .line-number")).to_have_text(["", "18"])
    expect(page.locator(":target")).to_contain_text("Publish without waiting")
    expect(page.locator(".diff .file")).to_contain_text(["SKILL.md", "prices.md"])
    expect(page.locator(".diff").get_by_text("Shelf 0 holds")).to_be_hidden()
    page.get_by_text("14 unchanged lines").click()
    expect(page.locator(".diff").get_by_text("Shelf 0 holds")).to_be_visible()
    assert_accessible(page)
    page.keyboard.press("r")
    page.keyboard.type("She decides\n")
    expect(page.get_by_text("No proposal is pending")).to_be_visible()

    page.get_by_role("link", name="Conflicts 2").click()
    assert_accessible(page)
    page.get_by_label("When each memory holds").fill("only likes it iced")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Conflicts 1")).to_be_visible()
    page.get_by_label("When each side holds").fill("9 hours when half full")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Conflicts 0")).to_be_visible()

    expert.memory.remove(expert.memory.list()[0].id)
    page.get_by_role("link", name="Journey").click()
    expected_statuses = ["removed", "active", "active", "removed", "rejected", "superseded", "removed", "active"]
    expect(page.locator(".history-entry .tag")).to_have_text(expected_statuses)
    assert_accessible(page)
    page.get_by_role("link", name="Keep both").click()
    page.get_by_role("link", name="Open the dispute").click()
    expect(page.get_by_role("button", name="Reopen")).to_be_visible()
    page.goto(f"{page.root_url}journey?search=decides+maren")
    page.locator(".history-entry div > a").click()
    expect(page.locator(".card")).to_contain_text("She decides")
    assert_accessible(page)

    page.get_by_role("link", name="Radial").click()
    nodes = page.locator(".node:visible title")
    memory_texts = ["Dislikes green tea (only likes it iced)", "removed: Likes green tea (only likes it iced)"]
    expect(nodes).to_have_text(["publish", *memory_texts])
    assert_accessible(page)
    page.get_by_label("Time", exact=True).fill("2")
    expect(nodes).to_have_text(["publish", "Likes green tea"])


def test_a_memory_of_the_owners_words_can_be_accepted_after_a_failed_check(model, expert_with_sources, page):
    expert = expert_with_sources
    model.queue_responses(make_memory_call("Rounds weights to grams"), "Noted.")
    expert.run("Remember that I round weights to grams.", checks=[Check("expect", "42")])
    page.goto(f"{page.root_url}review?state=lead")
    page.get_by_role("button", name="Accept", exact=True).click()
    expect(page.get_by_text("No proposal is pending")).to_be_visible()
    assert [memory.text for memory in expert.memory.list()] == ["Rounds weights to grams"]
