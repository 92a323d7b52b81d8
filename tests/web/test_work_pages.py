"""Progress, jobs, the board and checkpoints, in real Chromium. The tests share one server, and run in any order."""

import os
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from support.accessibility import assert_accessible
from support.fake_model_server import FakeModelServer
from support.model_responses import make_tool_call
from support.web_server import ApiClient, start_web_server

from scholiast import Check, Expert
from scholiast.jobs.board.task import Task
from scholiast.jobs.definition import Job
from scholiast.jobs.worker_presence import register_worker
from scholiast.models.messages import Usage
from scholiast.models.usage_repository import delete_usage_record, insert_usage_record

pytestmark = pytest.mark.slow

expect.set_options(timeout=30_000)

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SCHOLIAST_")}
    with FakeModelServer() as model:
        model.default = "Done."
        (home / "config.toml").write_text(
            f'[model]\nname = "compatible:scripted"\nbase_url = "{model.url}"\n'
            "[learning]\nreflect = false\nevery_turns = 0\n[budget]\nmonth_tokens = 5000000\n"
        )
        options = {"env": {**environment, "SCHOLIAST_HOME": str(home)}, "cwd": tmp_path_factory.mktemp("workspace")}
        with start_web_server(**options) as client:
            yield SimpleNamespace(client=client, model=model, home=home)


@pytest.fixture
def api_client(server):
    return server.client


@pytest.fixture
def expert(server):
    with Expert.open(home=server.home) as expert:
        yield expert


def press_button(page, name):
    """Activate the button `name` by keyboard, once the page accepts a decision."""
    page.wait_for_selector("html[data-ready]", state="attached")
    button = page.get_by_role("button", name=name, exact=True)
    expect(button).to_be_enabled()
    button.press("Enter")


def test_progress_shows_the_figures_of_the_api_and_an_exhausted_budget(server, expert, page, directory):
    for reply in ["No."] * 5 + ["Done."] * 5:
        server.model.queue_responses(reply)
        expert.run(f"Publish {MARKUP}", directory, checks=[Check("expect", "Done")])
    exam_path = directory / "exam.yaml"
    exam_path.write_text("- question: Which clay suits raku?\n  answer: stoneware")
    for _ in range(2):
        expert.exam.run_exam(exam_path, quotes=True)
    with Expert.open(home=server.home, settings={"model.input_price": 10**6, "model.output_price": 0}) as priced_expert:
        priced_expert.run("Hello", directory)
    with expert.services.database.write() as connection:
        record_id = insert_usage_record(connection, "exam", "compatible:scripted", None, Usage(5_000_000, cost=None))
    try:
        page.goto(f"{page.root_url}progress")
    finally:
        with expert.services.database.write() as connection:
            delete_usage_record(connection, record_id)
    report = server.client.get_json("progress")
    assert report["verdict"] == "improved"
    expect(page.locator("#verdict")).to_have_text(report["summary"])
    expect(page.locator(".trend", has_text=MARKUP)).to_contain_text("100% (5 of 5)")
    expect(page.locator(".trend", has_text="exam.yaml")).to_contain_text("too little data")
    expect(page.locator("#usage .total")).to_contain_text(
        f"${server.client.get_json('spending')['total']['cost']:,.2f}"
    )
    expect(page.get_by_text("The budget for this month is exhausted")).to_be_visible()
    assert_accessible(page)


def test_a_job_is_created_run_diagnosed_paused_and_resumed(server, expert, page):
    page.goto(f"{page.root_url}jobs")
    expect(page.locator("#worker")).to_contain_text("No worker is running")
    fields = {"Name": "report", "Schedule": "never", "Time zone": "Asia/Tokyo", "Prompt": MARKUP}
    for label, value in (fields | {"Command, phrase": "Done", "Deliver to": "telegram:42"}).items():
        page.get_by_role("textbox" if label != "Time zone" else "combobox", name=label).first.fill(value)
    page.get_by_label("Kind of check").select_option("expect")
    press_button(page, "Create the job")
    expect(page.locator("#new-job .result")).to_contain_text("never")
    page.get_by_label("Schedule").fill("0 18 * * *")
    press_button(page, "Create the job")
    expect(page.locator("dl")).to_contain_text("18:00 JST")
    expect(page.locator("dl")).to_contain_text(MARKUP)

    for run_count, reply in enumerate(["Done.", "No."], 1):
        server.model.queue_responses(reply)
        press_button(page, "Run now")
        expect(page.locator(".run")).to_have_count(run_count)
    expect(page.locator(".run").first).to_contain_text("A check failed")
    expect(page.locator(".delivery").first).to_contain_text("not sent yet to telegram:42")
    press_button(page, "Diagnose")
    expect(page.locator("#diagnose .result")).to_contain_text("instructions and model are the same")
    assert_accessible(page)

    press_button(page, "Pause")
    expect(page.locator("dl")).to_contain_text("paused")
    expert.jobs.add("report", Job("Another prompt", "2h", paused=True), replace_existing=True)
    press_button(page, "Resume")
    expect(page.locator("#toast")).to_contain_text("has changed since it was shown")
    assert expert.jobs.show("report").job.paused
    page.reload()
    press_button(page, "Resume")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    with register_worker(expert.home, None):
        page.goto(f"{page.root_url}jobs")
    expect(page.locator("#worker")).to_have_text("A worker is running.")
    assert_accessible(page)
    assert server.client.get_json("worker") == {"status": "stopped"}

    page.get_by_role("link", name="report").press("Enter")
    page.on("dialog", lambda dialog: dialog.accept())
    press_button(page, "Remove")
    expect(page.get_by_text("Nothing is scheduled")).to_be_visible()


def test_a_task_is_approved_run_retried_and_unblocks_another(server, expert, page, directory):
    task = Task(f"Count {MARKUP}", workspace=str(directory), hosts=("example.org",), checks=(("expect", "Done"),))
    task_id = expert.board.propose(task, source="")
    page.goto(f"{page.root_url}board")
    page.get_by_label("Prompt", exact=True).fill("Report the count")
    page.get_by_label("After these tasks").fill(task_id)
    assert_accessible(page)
    press_button(page, "Add the task")
    expect(page.locator("#task-status")).to_contain_text("blocked")
    page.get_by_role("link", name=task_id).press("Enter")
    expect(page.locator("dl")).to_contain_text("example.org")
    server.client.post_json(f"board/{task_id}/approve", status=409, version="stale")
    press_button(page, "Approve")
    expect(page.locator("#task-status")).to_contain_text("todo")
    press_button(page, "Run now")
    expect(page.locator("#task-status")).to_contain_text("done")
    assert expert.board.list()[-1].status == "todo"
    assert_accessible(page)
    page.get_by_label("A note").fill("Count the lids too.")
    press_button(page, "Retry")
    expect(page.locator("dl")).to_contain_text("Count the lids too.")
    press_button(page, "Cancel")
    expect(page.locator("#task-status")).to_contain_text("cancelled")


def test_a_checkpoint_is_restored_as_previewed_and_the_restore_is_undone(server, expert, page, directory):
    notes_path = directory / "notes.txt"
    server.model.queue_responses(make_tool_call("write_file", path="notes.txt", content="by the agent\n"))
    expert.run("Write the notes.", directory)
    page.goto(f"{page.root_url}checkpoints")
    assert_accessible(page)
    page.get_by_role("link", name=expert.checkpoints.list()[0].id).press("Enter")
    expect(page.locator(".diff")).to_contain_text("by the agent")

    (directory / "mine.txt").write_text("written after the preview\n")
    press_button(page, "Restore")
    expect(page.locator(".result")).to_contain_text("has changed since the preview")
    assert notes_path.exists()
    page.reload()
    page.get_by_role("checkbox", name="mine.txt").press("Space")
    assert_accessible(page)
    press_button(page, "Restore")
    expect(page.locator(".result")).to_contain_text("Removed: 1")
    assert [path.name for path in directory.iterdir()] == ["mine.txt"]

    page.get_by_role("link", name="Undo this restore").press("Enter")
    expect(page.locator("#restore-plan")).to_contain_text("bring back")
    press_button(page, "Restore")
    expect(page.locator(".result")).to_contain_text("Files restored: 1")
    assert notes_path.read_text() == "by the agent\n"


def test_only_the_owner_changes_jobs_or_sees_the_board_and_checkpoints(server, expert):
    operations = server.client.get("/api/openapi.json").json()["paths"]
    with ApiClient(f"{server.client.origin}/?token={expert.team.add('maren', 'approver')}") as member:
        for path, methods in operations.items():
            for method in methods:
                is_job_change = path.startswith("/api/jobs") and method == "post"
                if is_job_change or path.startswith(("/api/board", "/api/checkpoints")):
                    assert member.request(method, path, json={}).status_code == 403, path
        for path in ("/board", "/board/task?id=1", "/checkpoints", "/checkpoints/checkpoint?id=1"):
            assert member.get(path).status_code == 403
        assert "<form id=" not in member.get("/jobs").raise_for_status().text
