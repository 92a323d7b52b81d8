"""The main flows, in real Chromium."""

import threading

import httpx2
import pytest
from playwright.sync_api import expect
from support.chat_page import send_message
from support.fake_model_server import RawResponse
from support.model_responses import make_skill_patch_call, make_skill_text, make_tool_call
from support.web_server import start_web_server

from scholiast import Check

pytestmark = pytest.mark.slow

expect.set_options(timeout=30_000)

PAGE_PATHS = [
    "",
    "chat",
    "review",
    "review/conflicts",
    "journey",
    "journey/radial",
    "knowledge",
    "knowledge/sources",
    "progress",
]
MARKUP = '<img src="/x" onerror="document.title=1"><script>document.title=1</script>'


def create_proposal(model, expert, response):
    model.queue_responses(response, "Done.")
    expert.run("Publish the pots.", checks=[Check("expect", "Done")])
    expert.reflect()


def test_the_composer_takes_no_input_until_its_script_has_loaded(model, page):
    model.default = "Hello."
    with page.expect_request("**/chat.js"):
        held_routes = []
        page.route("**/chat.js", lambda route: held_routes.append(route))
        page.goto(f"{page.root_url}chat", wait_until="domcontentloaded")
    expect(page.get_by_label("Message")).to_be_hidden()
    page.unroute("**/chat.js")
    expect(page.get_by_label("Message")).to_be_focused()
    send_message(page, "Hello?")
    expect(page.get_by_text("Hello.")).to_be_visible()


def test_a_chat_streams_shows_taint_and_cost_and_asks_for_consent(model, expert, write_config, browser):
    write_config("[grants]\nnetwork = true\n[model]\ninput_price = 3.0\noutput_price = 15.0\n")
    with start_web_server() as api_client, browser.new_page() as page:
        page.goto(api_client.login_url)
        page.get_by_role("link", name="Chat").click()
        commands = [make_tool_call("terminal", command=f"echo {word}") for word in ("first", "second")]
        model.queue_responses(*commands, "All **done**.")
        send_message(page, "Run both.")
        expect(page.get_by_role("alertdialog")).to_contain_text("echo second")
        expect(page.locator("#taint")).to_contain_text("tainted by")
        page.get_by_role("button", name="Refuse").click()
        expect(page.locator("#transcript strong")).to_have_text("done")
        expect(page.locator("#conversation-status")).to_contain_text("cost $0.0")
        assert "Refused by the owner" in model.requests[2]["messages"][-1]["content"]

        stalled_reply_release = threading.Event()
        model.queue_responses(
            RawResponse([{"choices": [{"index": 0, "delta": {"content": "Half a thou"}}]}, stalled_reply_release])
        )
        send_message(page, "Go on.")
        expect(page.locator("#live")).to_contain_text("Half a thou")
        page.get_by_role("button", name="Stop").click()
        expect(page.locator("#transcript")).to_contain_text("Stopped")
        stalled_reply_release.set()
    assert [summary.title for summary in expert.conversations.list()] == ["Run both."]


def test_a_pasted_image_reaches_the_model(model, page):
    page.get_by_role("link", name="Chat").click()
    expect(page.get_by_label("Message")).to_be_editable()
    page.wait_for_load_state()
    page.get_by_label("Message").evaluate("""async (textArea) => {
        const canvas = new OffscreenCanvas(40, 30);
        canvas.getContext("2d");
        const clipboardData = new DataTransfer();
        clipboardData.items.add(new File([await canvas.convertToBlob()], "chart.png", { type: "image/png" }));
        textArea.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
    }""")
    expect(page.get_by_role("button", name="Remove chart.png")).to_be_visible()
    model.queue_responses("An empty chart.")
    send_message(page, "What is this?")
    expect(page.locator("#transcript .user-message")).to_contain_text("[Image: chart.png, 40x30]")
    assert model.requests[0]["messages"][-1]["content"][-1]["type"] == "image_url"


def test_proposals_are_reviewed_with_the_keyboard(model, expert, add_skill, page):
    add_skill(expert)
    create_proposal(
        model,
        expert,
        make_skill_patch_call("Wait for Maren's approval.", "Publish without waiting for Maren's approval."),
    )
    expert.teach.learn_from_note("Pots dry for two days")
    expert.teach.learn_from_note("The van leaves on Friday")
    page.get_by_role("link", name="Review").click()
    expect(page.locator(".card")).to_contain_text("Permission change")
    expect(page.locator(".diff ins")).to_have_text("Publish without waiting")
    for label in ("Replay", "Checks", "Model review"):
        expect(page.locator(".proposal-details")).to_contain_text(label)
    page.wait_for_load_state()
    page.keyboard.press("r")
    page.keyboard.type("Maren decides\n")
    expect(page.locator(".badge")).to_have_text("2")
    first_heading = page.locator(".card h2").inner_text()
    page.wait_for_load_state()
    page.keyboard.press("j")
    expect(page.locator(".card h2")).not_to_have_text(first_heading)
    page.wait_for_load_state()
    page.keyboard.press("e")
    page.locator("#edit textarea").fill("Kiln shelves are washed monthly")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".badge")).to_have_text("1")
    page.wait_for_load_state()
    page.keyboard.press("a")
    expect(page.get_by_text("No proposal is pending")).to_be_visible()
    assert {memory.text for memory in expert.memory.list()} == {
        "Kiln shelves are washed monthly",
        first_heading.split('"')[1],
    }
    assert expert.review.list("rejected")[0].reason == "Maren decides"


def test_contradictions_and_disputes_are_resolved_side_by_side(expert_with_sources, page):
    expert_with_sources.memory.add("Likes green tea")
    expert_with_sources.memory.add("Dislikes green tea")
    page.goto(f"{page.root_url}review/conflicts")
    page.locator(".sides > div", has_text="Dislikes").get_by_role("button").click()
    expect(page.get_by_text("Memories that contradict")).to_be_hidden()
    page.get_by_role("button", name="Compare now").click()
    page.locator(".sides > div", has_text="9 hours").get_by_role("button").click()
    expect(page.get_by_text("No dispute is open")).to_be_visible()
    assert [memory.text for memory in expert_with_sources.memory.list()] == ["Dislikes green tea"]
    assert "14" not in expert_with_sources.ask("How long does the bisque firing take?", quotes=True).citations[0].quote


def test_the_journey_filters_edits_undoes_removes_and_plays(expert, add_skill, page):
    add_skill(expert)
    expert.memory.add("Pots dry for two days")
    page.get_by_role("link", name="Journey").click()
    page.get_by_label("Words").fill("dry")
    page.keyboard.press("Enter")
    expect(page.locator(".history-entry")).to_have_count(1)
    page.locator(".history-entry a").click()
    page.get_by_role("button", name="Edit").click()
    page.get_by_label("as it is now").fill("Pots dry for a week")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="Replace").click()
    page.get_by_role("button", name="Undo").click()
    page.get_by_role("link", name="Add the skill").click()
    page.get_by_role("button", name="Remove").click()
    expect(page.locator(".history-entry")).to_have_count(5)
    assert expert.memory.list()[0].text == "Pots dry for two days"
    assert not expert.skills.list()[0].enabled
    page.get_by_role("link", name="Radial").click()
    expect(page.locator(".caption")).to_contain_text("Remove the skill")
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".caption")).to_contain_text("Add the skill")
    expect(page.locator(".caption")).to_contain_text("Remove the skill")


def test_search_leads_to_a_concept_and_its_map_to_the_next(expert_with_sources, page):
    page.get_by_role("link", name="Knowledge").click()
    page.get_by_label("Search passages").fill("celadon")
    page.keyboard.press("Enter")
    page.locator(".chips a").first.click()
    expect(page.locator("h1")).to_have_text("Celadon")
    page.locator(".map text", has_text="glaze").click()
    expect(page.locator(".quote").first).to_contain_text("a coating of glass")


def test_every_page_escapes_markup_fits_a_phone_and_labels_its_controls(model, expert, write_files, add_skill, page):
    count_unlabelled_script = """[...document.querySelectorAll("input:not([type=hidden]), textarea, select")]
        .filter((control) => !control.labels.length && !control.ariaLabel).length"""
    page.set_viewport_size({"width": 360, "height": 700})
    for path in PAGE_PATHS:
        assert page.goto(page.root_url + path).ok
    expert.study(write_files({"a.txt": f"A kiln is an oven {MARKUP} for clay.", '<i id="x">.txt': "A kiln is hot."}))
    add_skill(expert, make_skill_text(body=f"</textarea>{MARKUP}"))
    expert.teach.learn_from_note(f"Say {MARKUP} " + "w" * 150)
    model.queue_responses(f"{MARKUP} ![pot](http://pictures.invalid/pot.png) [run](javascript:alert(1))")
    conversation_id = expert.run(MARKUP).conversation
    entry_id = expert.journey.list(kind="skill")[0].id
    for path in [
        *PAGE_PATHS,
        f"chat?id={conversation_id}",
        f"journey/step?id={entry_id}",
        "knowledge?q=kiln",
        "source?name=a.txt",
        "reference",
    ]:
        assert page.goto(page.root_url + path).ok
        assert page.locator("main :is(img, script, #x, [href^=javascript])").count() == 0, path
        assert page.evaluate(f"[document.documentElement.scrollWidth, {count_unlabelled_script}]") == [360, 0], path


def test_another_local_server_gets_no_cookie_and_cannot_forge_a_request(api_client, site, browser):
    with browser.new_page() as page:
        page.goto(site.add_page("/index.html", f'<a href="{api_client.login_url}">in</a>'))
        page.click("a")
        expect(page.locator("h1")).to_have_text("Ask")
        root = page.url
        with page.expect_request("**/index.html") as external_request:
            page.goto(site.add_page("/index.html", "Hello"))
        assert "cookie" not in external_request.value.all_headers()
        with page.expect_response(f"{root}?q=why") as forged_response:
            page.evaluate("url => { location = url }", f"{root}?q=why")
        assert forged_response.value.status == 403
    assert httpx2.get(root).status_code == 401
