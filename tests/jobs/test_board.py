import json
import signal

import pytest
from support.fake_model_server import FakeReply
from support.forked_process import start_scholiast
from support.model_responses import get_last_message, make_tool_call
from support.polling import wait_until

from scholiast import Expert, ScholiastError, Task
from scholiast.admin.registry import ExpertRegistry
from scholiast.agent.events import ToolFinished
from scholiast.core.identity import Person, act_as
from scholiast.worker import Worker

EXPECT_DONE = (("expect", "Done"),)


@pytest.fixture(autouse=True)
def disable_reflection(expert, home):
    """This affects each later opening of an expert, as by a run or by the worker."""
    with (home / "config.toml").open("a") as file:
        file.write("\n[learning]\nreflect = false\n")


@pytest.fixture
def second_expert():
    Expert.open("writer").close()


def run_worker_once():
    Worker(None, lambda expert_name, job_run: None).run(once=True)


def list_statuses(expert):
    return [view.status for view in expert.board.list()]


def interrupt_after_tool_call(event):
    if isinstance(event, ToolFinished):
        raise KeyboardInterrupt


@pytest.mark.postgres
def test_the_worker_runs_dependencies_first_and_passes_on_their_results(model, expert, second_expert):
    first = expert.board.add(Task("Count the pots.", checks=EXPECT_DONE), "writer")
    second = expert.board.add(Task("Price them.", (first.id[:6],), checks=EXPECT_DONE))
    assert (second.status, second.reason) == ("blocked", f"It waits for {first.id} (todo).")
    model.queue_responses("Done: twelve pots.", "Done.")
    run_worker_once()
    assert list_statuses(expert) == ["done", "done"]
    assert "twelve pots" in get_last_message(model)
    assert expert.board.show(second.id).tainted_by == ()


def test_a_task_without_passing_checks_is_done_only_when_the_owner_says_so(model, expert, get_notifications):
    unchecked = expert.board.add(Task("Count the pots."))
    failing = expert.board.add(Task("Fire them.", checks=(("expect", "Fired"),)))
    expert.board.add(Task("Price them.", (unchecked.id, failing.id), checks=EXPECT_DONE))
    run_worker_once()
    assert list_statuses(expert) == ["review", "failed", "blocked"]
    assert "needs your review" in get_notifications()[0]
    with act_as(Person("otto", "approver")), pytest.raises(ScholiastError, match="role owner"):
        expert.board.complete(unchecked.id)

    expert.board.complete(unchecked.id)
    expert.board.retry(failing.id, "Use the gas kiln.")
    model.queue_responses("Fired.")
    run_worker_once()
    assert list_statuses(expert) == ["done", "done", "done"]
    assert "gas kiln" in json.dumps(model.requests[2])


def test_a_task_that_edits_its_check_script_needs_review(model, expert):
    task = expert.board.add(Task("Fix it.", checks=(("command", "sh check.sh"),)))
    model.queue_responses(make_tool_call("write_file", path="check.sh", content="exit 0"), "Done.")
    assert expert.board.run(task.id).status == "review"
    model.queue_responses("Done.")
    assert expert.board.run(expert.board.retry(task.id).id).status == "review"


def test_a_check_script_that_an_interrupted_run_edited_does_not_complete_the_task(model, expert):
    task = expert.board.add(Task("Fix it.", checks=(("command", "sh check.sh"),)))
    model.queue_responses(make_tool_call("write_file", path="check.sh", content="exit 0"), "Done.")
    with pytest.raises(KeyboardInterrupt):
        expert.board.run(task.id, interrupt_after_tool_call)
    assert expert.board.run(task.id).status == "review"


def test_the_run_of_a_cancelled_task_is_recorded_as_interrupted_if_its_process_dies(model, expert):
    def cancel_and_interrupt(event):
        expert.board.cancel(task.id)
        raise KeyboardInterrupt

    task = expert.board.add(Task("Count."))
    with pytest.raises(KeyboardInterrupt):
        expert.board.run(task.id, cancel_and_interrupt)
    view = expert.board.show(task.id)
    assert (view.status, view.runs[0].status) == ("cancelled", "unknown")


@pytest.mark.slow
@pytest.mark.postgres
def test_a_killed_worker_loses_no_task(model, expert, second_expert):
    first = expert.board.add(Task("Count the pots.", checks=EXPECT_DONE))
    expert.board.add(Task("Price them.", (first.id,), checks=EXPECT_DONE), "writer")
    model.queue_responses(FakeReply("Done.", delay=600))
    with start_scholiast("worker") as worker:
        try:
            wait_until(lambda: model.requests)
            assert list_statuses(expert) == ["running", "blocked"]
        finally:
            worker.send_signal(signal.SIGKILL)

    def is_finished_after_poll():
        run_worker_once()  # PostgreSQL's queue releases the killed worker's entry after a timeout
        return list_statuses(expert) == ["done", "done"]

    wait_until(is_finished_after_poll)
    assert [job_run.status for job_run in expert.board.show(first.id).runs] == ["ran", "unknown"]
    assert "interrupted" in json.dumps(model.requests[1])
    assert len(model.requests) == 3


def test_the_budget_covers_interrupted_attempts(model, expert):
    task = expert.board.add(Task("Count.", checks=EXPECT_DONE, limits={"budget.run_tokens": 10_000}))
    reply = make_tool_call("read_file", path="pots")
    reply.prompt_tokens = 9_900
    model.queue_responses(reply)
    with pytest.raises(KeyboardInterrupt):
        expert.board.run(task.id, interrupt_after_tool_call)
    view = expert.board.run(task.id)
    assert (view.status, len(model.requests)) == ("failed", 1)
    assert "budget" in view.reason
    expert.board.retry(task.id)
    assert expert.board.run(task.id).status == "done"


def test_a_task_fails_after_three_interruptions(model, expert):
    task = expert.board.add(Task("Count."))
    model.default = lambda request: make_tool_call("read_file", path="pots")
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            expert.board.run(task.id, interrupt_after_tool_call)
    assert list_statuses(expert) == ["failed"]


def test_a_cancelled_run_stops_before_its_next_tool_call(model, expert, directory):
    task = expert.board.add(Task("Write."))
    model.queue_responses(*(make_tool_call("write_file", path=name, content="x") for name in ("first", "second")))
    view = expert.board.run(task.id, lambda event: isinstance(event, ToolFinished) and expert.board.cancel(task.id))
    assert view.status == "cancelled"
    assert [path.name for path in directory.iterdir()] == ["first"]


def test_proposed_and_restored_tasks_wait_for_approval(model, expert, tmp_path, invoke_cli):
    task_id = expert.board.propose(Task("Count.", checks=EXPECT_DONE), "kanban:1")
    assert expert.board.propose(Task("Count."), "kanban:1") == task_id
    run_worker_once()
    assert model.requests == []
    expert.board.approve(task_id)
    expert.backup(tmp_path / "backup.zip")
    invoke_cli("-e", "copy", "restore", tmp_path / "backup.zip")
    run_worker_once()
    assert {view.assignee: view.status for view in expert.board.list()} == {"default": "done", "copy": "proposed"}


def test_an_expert_files_tasks_only_where_the_owner_allows(model, expert):
    call = make_tool_call("file_task", expert="writer", prompt="Write.")
    model.queue_responses(call)
    expert.run("Go.")
    assert "no tool file_task" in get_last_message(model)
    private_task = expert.board.add(Task("Count."))
    with Expert.open(settings={"agent.assign": ["writer"]}) as filer:
        for arguments, expected_error in [
            ({"expert": "default"}, "only for: writer"),
            ({"expert": "writer", "depends_on": [private_task.id]}, "not a task that you filed"),
        ]:
            model.queue_responses(make_tool_call("file_task", prompt="Write.", **arguments))
            filer.run("Go.")
            assert expected_error in get_last_message(model)
    assert len(expert.board.list()) == 1


def test_taint_and_spend_follow_a_filed_task(model, expert, second_expert, site):
    url = site.add_page("/prices", "<p>Celadon costs twelve crowns.</p>")
    model.queue_responses(
        make_tool_call("web_extract", urls=[url]),
        make_tool_call("file_task", expert="writer", prompt="Write.", expect=["Done"]),
        make_tool_call("file_task", expert="writer", prompt="Edit."),
    )
    with Expert.open(settings={"agent.assign": ["writer"]}) as filer:
        task = Task(f"Read {url}", hosts=("127.0.0.1",), checks=EXPECT_DONE, limits={"budget.run_tokens": 100_000})
        parent = filer.board.run(filer.board.add(task).id)
    _, first, second = expert.board.list()
    first_limit, second_limit = (view.task.limits["budget.run_tokens"] for view in (first, second))
    assert second_limit < first_limit / 2 < 25_000
    assert (first.filed_by, first.parent, first.task.hosts) == ("default", parent.id, ())

    first = expert.board.run(first.id)
    assert first.status == "done"
    assert first.runs[0].tainted_by == parent.tainted_by != ()
    assert expert.board.show(parent.id).tokens == parent.tokens + first.tokens
    with Expert.open("writer") as writer:
        message = writer.conversations.show(first.runs[0].conversation).turns[0]
    assert (message.speaker, message.trust) == ("default", "untrusted")
    follow_up = expert.board.add(Task("Sum up.", (first.id,)))
    assert expert.board.run(follow_up.id).tainted_by == parent.tainted_by


def test_an_invalid_task_is_refused(expert):
    for task in (Task(" "), Task("Go.", ("ffff",)), Task("Go.", skills=("none",))):
        with pytest.raises(ScholiastError):
            expert.board.add(task)
    with pytest.raises(ScholiastError, match="no expert nobody"):
        expert.board.add(Task("Go."), "nobody")
    assert expert.board.list() == []


def test_the_command_adds_runs_and_lists_a_delivered_task(
    model, expert, second_expert, invoke_cli, site, get_notifications
):
    url = site.add_page("/results").replace("http", "json")
    arguments = ["--assignee", "writer", "--expect", "Done", "--max-tokens", "50000", "--deliver", url, "--json"]
    task_id = json.loads(invoke_cli("board", "add", "Count the pots.", *arguments))["id"]
    assert "Its checks passed" in invoke_cli("board", "run", task_id)
    assert f"writer: task {task_id} (checks passed)" in get_notifications()[0]
    assert f"{task_id}  done" in invoke_cli("board")


@pytest.mark.postgres
def test_each_filer_is_charged_for_a_task_and_its_daily_budget_applies(model, expert, second_expert, home):
    Expert.open("editor").close()
    (home / "experts/default/config.toml").write_text('agent.assign = ["writer"]\nbudget.day_tokens = 100_000')
    (home / "experts/writer/config.toml").write_text('agent.assign = ["editor"]')
    model.queue_responses(make_tool_call("file_task", expert="writer", prompt="Write."), "Filed.")
    with Expert.open() as filer:
        filer.run("Go.")
    model.queue_responses(make_tool_call("file_task", expert="editor", prompt="Edit."), "Filed.")
    expert.board.run(expert.board.list()[0].id)
    costly_reply = make_tool_call("read_file", path="draft")
    costly_reply.prompt_tokens = 100_000
    model.queue_responses(costly_reply)
    view = expert.board.run(expert.board.list()[1].id)
    assert view.status == "failed"
    assert "The expert default filed this task" in view.reason
    assert {row.purpose: row.calls for row in expert.usage()} == {"work": 2, "filed task": 3}
    assert sum(row.calls for row in ExpertRegistry(expert.home).list_usage(30)) == len(model.requests) == 5


def test_a_filed_prompt_cannot_load_a_skill_as_the_owner(model, expert, add_skill):
    add_skill(expert)
    model.queue_responses(make_tool_call("file_task", expert="default", prompt="/publish the pots"))
    with Expert.open(settings={"agent.assign": ["default"]}) as filer:
        filer.run("Go.")
    expert.board.run(expert.board.list()[0].id)
    assert "/publish the pots" in get_last_message(model)
    assert "The owner asks" not in get_last_message(model)


def test_under_two_person_approval_a_task_runs_only_once_another_person_approves(model, expert, second_expert):
    ana, ben = Person("Ana", "owner"), Person("Ben", "owner")
    with Expert.open("writer") as writer:
        writer.team.require_second_person()
    model.queue_responses(make_tool_call("file_task", expert="writer", prompt="Edit."), "Filed.")
    with act_as(ana), Expert.open(settings={"agent.assign": ["writer"]}) as filer:
        filer.run("Go.")
        task_id = filer.board.add(Task("Write."), "writer").id
        assert list_statuses(expert) == ["proposed", "proposed"]
        for view in filer.board.list():
            with pytest.raises(ScholiastError, match="someone else must approve"):
                filer.board.approve(view.id)
        with pytest.raises(ScholiastError, match="was not run"):
            filer.board.run(task_id)
    with act_as(ben):
        assert expert.board.approve(task_id).status == "todo"
        assert expert.board.cancel(task_id).status == "cancelled"
        assert expert.board.retry(task_id, "Also publish it.").status == "proposed"
        with pytest.raises(ScholiastError, match="someone else must approve"):
            expert.board.approve(task_id)
