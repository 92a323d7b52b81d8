"""Ask, Knowledge, Goal, Exams and Settings, in real Chromium. The tests share one server, and can run in any order."""

import os
import re
from contextlib import contextmanager
from types import SimpleNamespace

import httpx2
import pytest
from playwright.sync_api import expect
from support.accessibility import PHONE_VIEWPORT, assert_accessible
from support.fake_model_server import FakeError, FakeModelServer
from support.model_responses import make_tool_call
from support.web_server import ApiClient, start_web_server

from scholiast import Expert

pytestmark = pytest.mark.slow

expect.set_options(timeout=30_000)

STORED_KEY = "stored-key-0123456789"
DOCUMENTS = {
    "glazes.md": "# Glazes\n\n"
    + "🏺 Pots are stacked here.\n\n" * 60
    + "## Celadon\n\nA glaze is a coating of glass. Celadon is a glaze that turns **green** in a kiln.\n",
    "hotels.md": "# Hotel limits\n\n| City | Hotel limit |\n|---|---|\n| London | £180 |\n| Berlin | €140 |\n",
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A server whose expert has studied `DOCUMENTS`, with a fake chat model in the home's settings."""
    home = tmp_path_factory.mktemp("home")
    library = tmp_path_factory.mktemp("library")
    for name, text in DOCUMENTS.items():
        (library / name).write_text(text)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SCHOLIAST_")}
    with FakeModelServer() as model:
        settings = f'[model]\nname = "compatible:scripted"\nbase_url = "{model.url}"\napi_key = "{STORED_KEY}"\n'
        (home / "config.toml").write_text(settings)
        with start_web_server(env={**environment, "SCHOLIAST_HOME": str(home)}, cwd=library) as client:
            client.post_json("study", source=str(library))
            yield SimpleNamespace(client=client, model=model, home=home)


@pytest.fixture
def api_client(server):
    server.client.post_json("questions/clear")
    return server.client


@contextmanager
def sign_in_member(server, role):
    with Expert.open(home=server.home) as expert:
        token = expert.team.add(f"the {role}", role)
    with ApiClient(f"{server.client.origin}/?token={token}") as client:
        yield client


def ask_question(page, question):
    """Ask `question`, and return its entry of the thread."""
    entry_count = page.locator(".entry").count()
    page.get_by_label("Question", exact=True).fill(question)
    page.keyboard.press("Enter")
    expect(page.locator(".entry")).to_have_count(entry_count + 1)
    return page.locator(".entry").nth(entry_count)


def test_a_thread_shows_answers_refusals_and_written_answers_and_opens_their_sources(server, page):
    page.get_by_label("Quotes alone").check()
    table_entry = ask_question(page, "What is the hotel limit in London?")
    expect(table_entry).to_have_class("entry answered")
    expect(table_entry.locator("th, td")).to_contain_text(["City", "Hotel limit", "London", "£180"])
    expect(ask_question(page, "What is innodb_log_size?")).to_have_class("entry declined")

    page.get_by_label("Quotes alone").uncheck()
    server.model.queue_responses("Celadon is a glaze that turns green in a kiln [1]. It was invented on the moon.")
    written_entry = ask_question(page, "What colour is celadon?")
    expect(written_entry).to_have_class("entry unsure")
    expect(written_entry.locator(".notice")).to_contain_text("No quote supports this: It was invented on the moon")
    expect(written_entry.locator(".quote strong")).to_have_text("green")
    assert_accessible(page)

    written_entry.locator(".cited").press("Enter")
    marks = page.locator("#source-viewer mark")
    expect(marks.first).to_be_in_viewport()
    assert "".join(marks.all_text_contents()) == written_entry.locator("blockquote").inner_text()
    page.go_back()
    expect(page.locator("#source-viewer")).to_be_hidden()

    server.model.queue_responses(FakeError(400, "no such model"))
    page.get_by_label("Question", exact=True).fill("What is a glaze?")
    page.keyboard.press("Enter")
    expect(page.locator("#ask-status")).to_contain_text("no such model")
    expect(page.get_by_label("Question", exact=True)).to_have_value("What is a glaze?")

    second_tab = page.context.new_page()
    second_tab.goto(page.root_url)
    expect(second_tab.locator(".entry")).to_have_count(3)
    with sign_in_member(server, "reader") as member:
        assert member.get_json("questions") == []


def test_a_citation_into_a_replaced_source_says_so_and_a_purge_erases_it(server, api_client, page, tmp_path):
    (tmp_path / "notes/van").mkdir(parents=True)
    (tmp_path / "notes/van/README.md").write_text("# Van\n\nThe delivery van leaves on Friday.\n")
    (tmp_path / "notes/README.md").write_text("# Notes\n\nThese notes belong to the studio.\n")
    (tmp_path / "notes/.hidden.md").write_text("Hidden.")
    expect(page.locator("#study")).to_be_visible()
    session = page.context.new_cdp_session(page)
    panel = page.locator("#study").bounding_box()
    drag_data = {"items": [], "files": [str(tmp_path / "notes")], "dragOperationsMask": 1}
    for event_type in ("dragEnter", "dragOver", "drop"):
        event = {"type": event_type, "x": panel["x"] + 9, "y": panel["y"] + 9, "data": drag_data}
        session.send("Input.dispatchDragEvent", event)
    expect(page.locator(".log li")).to_have_text([re.compile(r"notes/(van/)?README.md: 1 added")] * 2)

    page.get_by_label("Quotes alone").check()
    entry = ask_question(page, "When does the delivery van leave?")
    upload = {"name": "README.md", "directory": "notes/van", "replace": True}
    response = api_client.post("/api/uploads", params=upload, content=b"# Van\n\nNobody may park beside the gate.\n")
    assert '"item": "upload:/notes/van/README.md"' in response.text
    entry.locator("blockquote").first.click()
    expect(page.locator("#source-viewer")).to_contain_text("has changed since it was quoted")
    assert "".join(page.locator("#source-viewer mark").all_text_contents()) == ""
    page.keyboard.press("Escape")
    page.wait_for_function("() => history.state === null")
    page.reload()
    expect(entry).to_contain_text("Out of date")
    expect(entry).to_contain_text("This source has been replaced")

    with Expert.open(home=server.home) as expert:
        expert.purge("source", "upload:/notes")
    assert api_client.get_json("questions") == []


def test_feedback_is_given_on_an_answer_and_undone(api_client, page):
    page.get_by_label("Quotes alone").check()
    entry = ask_question(page, "What is the hotel limit in Berlin?")
    entry.get_by_role("button", name="Wrong").click()
    expect(entry).to_contain_text("Marked wrong")
    page.keyboard.press("Enter")
    expect(entry.get_by_role("button", name="Wrong")).to_be_focused()
    assert api_client.get_json("feedback")[0]["state"] == "undone"

    entry = ask_question(page, "Which finish does Maren prefer?")
    entry.get_by_role("link", name="Choose the right passage").click()
    page.get_by_label("Search passages").fill("celadon")
    page.keyboard.press("Enter")
    expect(page.locator("mark").first).to_have_text("Celadon")
    page.get_by_role("button", name="This passage answers it").first.click()
    expect(page.locator(".entry").last.locator("blockquote")).to_contain_text("coating of glass")
    page.goto(f"{page.root_url}knowledge/feedback")
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("button", name="Restore")).to_have_count(2)


def test_search_and_concepts_lead_to_the_matching_text(page):
    page.goto(f"{page.root_url}knowledge?q=zxqv+blorf")
    expect(page.get_by_text("No passage has these words")).to_be_visible()
    expect(page.locator(".quote:visible")).to_have_count(0)
    page.set_viewport_size(PHONE_VIEWPORT)
    page.goto(f"{page.root_url}knowledge/concept?name=Celadon")
    expect(page.locator(".neighbour-list")).to_contain_text("Celadon is a glaze", ignore_case=True)
    assert_accessible(page)
    page.locator("h2:text('Discussed in') + ul a").first.click()
    expect(page.locator("#source-viewer mark")).to_have_text("Celadon")
    expect(page.locator("#source-viewer mark")).to_be_in_viewport()


def test_sources_are_added_filtered_rated_trusted_synced_and_removed(api_client, page, site, write_files):
    directory = write_files({"ash.md": "Wood ash melts.", "frit.md": "Frit is ground glass."})
    page.goto(f"{page.root_url}knowledge/sources")
    for source in (str(directory), site.add_page("/clay", "<h1>Stoneware</h1><p>It matures at cone ten.")):
        page.get_by_label("URL or path").fill(source)
        page.keyboard.press("Enter")
    page.get_by_label("Select ash.md").check()
    expect(page.get_by_role("link", name="Stoneware")).to_be_visible()
    page.get_by_role("button", name="Rate low").click()
    expect(page.locator("tr", has_text="ash.md")).to_contain_text("low quality")
    page.get_by_role("button", name="Distrust").click()
    expect(page.locator("tr", has_text="ash.md")).to_contain_text("untrusted")
    assert_accessible(page)
    (directory / "frit.md").unlink()
    page.get_by_role("button", name="Sync", exact=True).click()
    expect(page.locator(".log")).to_contain_text("1 unchanged, 1 removed")

    page.get_by_role("combobox", name="Trust").select_option("untrusted")
    page.get_by_role("button", name="Filter").click()
    expect(page.get_by_text("2 sources", exact=True)).to_be_visible()
    page.get_by_label("Select all").check()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Remove").click()
    expect(page.get_by_text("No source matches")).to_be_visible()
    assert (directory / "ash.md").exists()
    assert api_client.get_json("sources", search="hotel")


def test_an_exam_shows_each_miss_and_the_score_of_the_report(api_client, page):
    rows = [
        "question,answer,set",
        "What is the hotel limit in London?,£180,sealed",
        "Who built the <b>shed</b>?,Maren,practice",
        "Who fired the raku bowl?,Tove,practice",
    ]
    exam_text = "\n".join(rows)
    api_client.post("/api/uploads", params={"name": "answers.csv"}, content=exam_text.encode())
    page.goto(f"{page.root_url}exams")
    page.get_by_label("Quotes alone").check()
    page.get_by_role("button", name="Run the exam").click()
    expect(page.get_by_role("alert")).to_contain_text("contains no questions")
    page.get_by_label("Or type the questions").fill(exam_text)
    page.get_by_role("button", name="Run the exam").click()
    expect(page.locator("#missed summary")).to_have_text(["Who built the <b>shed</b>?", "Who fired the raku bowl?"])
    expect(page.locator(".big")).to_have_text("33%")
    assert api_client.get_json("sources", search="answers.csv") == []
    page.get_by_role("button", name="Run again").click()
    expect(page.locator(".curve .score circle")).to_have_count(2)
    assert_accessible(page)
    page.get_by_role("link", name="Goal").click()
    page.locator("tr", has_text="raku bowl").get_by_role("button", name="Drop").click()
    expect(page.get_by_text("raku bowl")).to_be_hidden()


def test_a_new_expert_connects_a_model_and_studies_towards_a_goal(server, api_client, page, write_files):
    page.goto(f"{page.root_url}settings/experts")
    page.get_by_label("Name").fill("Kilns")
    page.get_by_role("button", name="Create and open").click()
    expect(page.get_by_text("It has studied nothing yet")).to_be_visible()
    assert page.url == f"{page.root_url}experts/kilns/"

    page.get_by_role("link", name="Settings").click()
    server.model.queue_responses(make_tool_call("clock"))
    page.get_by_role("button", name="Test it").click()
    expect(page.locator("#test-model")).to_contain_text("compatible:scripted responds")
    assert STORED_KEY in str(server.model.headers[-1])
    assert STORED_KEY not in page.content() + api_client.get("/experts/kilns/api/model").text
    with FakeModelServer() as other_model:
        other_model.queue_responses(FakeError(400, "no such model"), make_tool_call("clock"))
        page.get_by_label("Model name").fill("other")
        page.get_by_label("Address").fill(other_model.url)
        page.get_by_role("button", name="Test and save").click()
        expect(page.locator("#connect-model")).to_contain_text("no such model")
        assert api_client.get("/experts/kilns/api/model").json()["name"] == "compatible:scripted"
        page.get_by_role("button", name="Test and save").click()
        expect(page.locator("#current-model")).to_contain_text("compatible:other")
        assert_accessible(page)

        other_model.queue_responses('{"topics": ["firing a kiln"]}')
        page.get_by_role("link", name="Goal").click()
        page.get_by_label("expert in").fill("Firing a kiln")
        directory = write_files({"kiln.md": "# Firing a kiln\n\nFire the kiln slowly at first."})
        page.get_by_label("Directories and sites").fill(str(directory))
        page.get_by_role("button", name="Study towards").click()
        expect(page.locator(".result")).to_contain_text("Read 1 source")
        expect(page.locator("#plan")).to_contain_text("firing a kiln")
        assert_accessible(page)
        assert len(other_model.requests) == 3
        assert STORED_KEY not in str(other_model.headers)
    assert api_client.get_json("model")["name"] == "compatible:scripted"
    assert api_client.get_json("sources", search="kiln.md") == []


def test_only_the_owner_changes_settings_or_reaches_another_expert(server):
    post_paths = "experts model model/test goal research exams exams/uploads"
    post_paths += " sources/trust sources/quality sources/remove sources/sync"
    with sign_in_member(server, "approver") as member:
        for path in post_paths.split():
            member.post_json(path, 403)
        for path in ("settings", "settings/experts", "api/model", "api/experts", "experts/default/api/sources"):
            assert member.get(f"/{path}").status_code == 403, path
        for path in ("", "knowledge/sources", "knowledge/feedback", "goal", "exams"):
            assert member.get(f"/{path}").status_code == 200, path
    assert "no expert" in server.client.get("/experts/missing/api/sources").json()["error"]


def test_the_bare_address_shows_a_page_that_signs_in(api_client, browser):
    with browser.new_page() as page:
        assert page.goto(api_client.origin).status == 401
        page.get_by_label("Link or token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("not valid")
        page.get_by_label("Link or token").fill(api_client.login_url)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Ask")
    assert "error" in httpx2.get(f"{api_client.origin}/api/sources", headers={"Accept": "text/html"}).json()
