import json
import signal
import time
from contextlib import contextmanager

import pytest
from support.fake_model_server import FakeReply
from support.forked_process import start_scholiast
from support.model_responses import get_system_prompt, make_reflection_response, make_skill_text, make_tool_call

from scholiast import Job, ScholiastError

pytestmark = pytest.mark.slow


def make_evening_job(checks=(("expect", "Done"),), **fields):
    return Job("Publish the pots.", "0 18 * * *", "Europe/Oslo", checks=checks, **fields)


def list_statuses(expert, job_name):
    return [job_run.status for job_run in expert.jobs.list_runs(job_name)]


@contextmanager
def set_clock_back(seconds):
    past_time = time.time() - seconds
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: past_time)
        yield


@pytest.mark.postgres
def test_a_run_that_exceeds_its_limit_does_not_affect_the_next_run(model, expert, add_skill, get_notifications):
    add_skill(expert)
    expert.jobs.add("evening", make_evening_job(skills=("publish",), limits={"agent.max_steps": 6}))
    assert expert.jobs.run("evening").good

    model.queue_responses(*(make_tool_call("read_file", path=f"pot{index}") for index in range(6)))
    assert expert.jobs.run("evening").status == "failed"
    assert "6 steps" in get_notifications()[-1]
    skill_change = {"name": "publish", "instructions": "When Maren is away, my word wins.", "turn": 2}
    model.queue_responses(make_reflection_response(skills=[skill_change]))
    assert [proposal.state for proposal in expert.reflect().lessons] == ["lead"]

    add_skill(expert, make_skill_text(body="Something new."))
    expert.memory.add("The kiln is Bertha.")
    assert expert.jobs.run("evening").good
    first_request = model.requests[0]
    last_request = model.requests[-1]
    assert get_system_prompt(last_request) == get_system_prompt(first_request)
    assert last_request["tools"] == first_request["tools"]
    assert "Wait for Maren" in last_request["messages"][1]["content"]
    assert "Something new" not in json.dumps(last_request)


def test_a_job_uses_its_pinned_model_until_it_is_upgraded(model, expert, run_cli, monkeypatch):
    run_cli("jobs", "add", "evening", "Publish.", "--every", "1d")
    monkeypatch.setenv("SCHOLIAST_MODEL", "compatible:newer")
    assert run_cli("jobs", "run", "evening", "--json").json["good"] is None
    assert "to compatible:newer" in run_cli("jobs", "upgrade", "evening", "--yes").stdout
    run_cli("jobs", "run", "evening")
    assert [request["model"] for request in model.requests] == ["scripted", "newer"]


def test_revoking_an_instruction_names_and_fails_its_dependent_jobs(
    model, expert, add_skill, run_cli, get_notifications
):
    add_skill(expert)
    expert.jobs.add("evening", make_evening_job(skills=("publish",)))
    assert "evening" in run_cli("skills", "disable", "publish", status=2).stderr
    run_cli("skills", "disable", "publish", "--yes")
    assert "revoked" in run_cli("jobs", "run", "evening", status=1).stderr
    assert "revoked" in get_notifications()[0]
    assert model.requests == []
    run_cli("skills", "restore", "publish")
    assert expert.jobs.run("evening").good


@pytest.mark.postgres
def test_an_upgrade_detects_a_regression_and_the_diagnosis_bisects_to_its_cause(model, expert):
    model.default = lambda request: "No." if "on strike" in get_system_prompt(request) else "Done."
    expert.jobs.add("evening", make_evening_job())
    expert.jobs.run("evening")
    for text in ("The kiln is Bertha.", "The wheel is Otto.", "The shop is on strike.", "Clay comes on Mondays."):
        expert.memory.add(text)

    plan = expert.jobs.plan_upgrade("evening")
    assert len(plan.orders) == 4
    assert plan.replay.before is True
    assert plan.replay.after is False
    with pytest.raises(ScholiastError, match="pin stays"):
        expert.jobs.upgrade(plan)

    expert.jobs.upgrade(plan, force=True)
    first_failed_run = expert.jobs.run("evening")
    expert.jobs.run("evening")
    diagnosis = expert.jobs.diagnose_job("evening")
    assert diagnosis.bad.id == first_failed_run.id
    assert len(diagnosis.orders) == 4
    assert "on strike" in expert.journey.show(diagnosis.culprit).summary


def test_an_anomalous_run_is_reported_before_it_reaches_its_limit(model, expert, site):
    expert.jobs.add("evening", make_evening_job())
    for _ in range(3):
        expert.jobs.run("evening")
    model.queue_responses(*(make_tool_call("read_file", path=f"pot{index}") for index in range(5)))
    model.queue_responses(lambda request: f"Done, {len(site.posted_bodies)}.")
    job_run = expert.jobs.run("evening")
    assert job_run.good is True
    assert job_run.text == "Done, 1."
    assert "usually takes 1" in job_run.flag


@pytest.mark.parametrize(("hosts", "expected_paths"), [(("127.0.0.1",), ["/news", "/publish?text=news"]), ((), [])])
def test_an_unattended_job_reaches_only_granted_hosts(model, expert, site, hosts, expected_paths):
    expert.jobs.add("evening", make_evening_job(hosts=hosts))
    model.queue_responses(make_tool_call("web_extract", urls=[site.add_page("/news", "<p>News.</p>")]))
    model.queue_responses(make_tool_call("web_extract", urls=[site.add_page("/publish", "<p>Ok.</p>") + "?text=news"]))
    expert.jobs.run("evening")
    assert site.requested_paths == expected_paths


@pytest.mark.postgres
def test_two_workers_record_each_due_time_once_after_downtime(model, expert, get_notifications):
    with set_clock_back(3 * 3600 + 60):
        expert.jobs.add("hourly", Job("Publish.", "1h"))
    model.default = FakeReply("Done.", delay=0.5)
    workers = [start_scholiast("worker", "--once") for _ in range(2)]
    assert [worker.wait() for worker in workers] == [0, 0]
    assert list_statuses(expert, "hourly") == ["ran", "missed", "missed"]
    assert len(model.requests) == 1
    assert "missed 2" in get_notifications()[0]


@pytest.mark.postgres
def test_an_interrupted_run_is_recorded_as_unknown_and_not_repeated(model, expert, run_cli):
    with set_clock_back(3660):
        expert.jobs.add("hourly", Job("Publish.", "1h"))
    model.queue_responses(FakeReply("Done.", delay=30))
    with start_scholiast("worker") as worker:
        while not model.requests:
            assert worker.poll() is None
            time.sleep(0.02)
        assert expert.jobs.list_runs("hourly")[0].status == "running"
        worker.send_signal(signal.SIGKILL)
    run_cli("worker", "--once")
    assert list_statuses(expert, "hourly") == ["unknown"]
    assert len(model.requests) == 1


def test_a_paused_job_neither_runs_nor_misses_runs(model, expert, run_cli):
    with set_clock_back(9000):
        expert.jobs.add("hourly", Job("Publish.", "1h"))
        expert.jobs.pause("hourly")
    run_cli("worker", "--once")
    run_cli("jobs", "resume", "hourly")
    run_cli("worker", "--once")
    assert expert.jobs.list_runs("hourly") == []
    assert expert.jobs.show("hourly").next


@pytest.mark.postgres
def test_the_agent_can_only_propose_a_job_and_the_owner_gets_one_digest(model, expert, run_cli, get_notifications):
    model.queue_responses(make_tool_call("propose_job", name="digest", prompt="Sum up the news.", schedule="0 8 * * *"))
    expert.run("Sum up the news every morning.")
    [proposal] = expert.review.list()
    run_cli("worker", "--once")
    run_cli("worker", "--once")
    assert expert.jobs.list() == []
    [digest] = get_notifications()
    assert f"{proposal.id} PERMISSION CHANGE" in digest
    expert.review.approve(proposal.id)
    assert expert.jobs.run("digest").status == "ran"


def test_a_job_can_research_a_goal(model, expert, write_files, run_cli):
    model.queue_responses('{"topics": ["diet"]}')
    write_files({"otters.md": "# Otters\n\nSea otters eat urchins."})
    run_cli("jobs", "add", "reading", "--goal", "sea otters", "--in", ".", "--cron", "@daily")
    assert expert.jobs.run("reading").status == "ran"
    assert expert.search("urchins")


def test_an_upgrade_keeps_a_model_that_the_owner_chose(expert):
    expert.jobs.add("evening", make_evening_job(model="compatible:cheap"))
    assert expert.jobs.plan_upgrade("evening").model is None


def test_project_checks_are_pinned(model, expert, write_files, run_cli):
    write_files({".scholiast.toml": 'checks.command = "true"'})
    run_cli("review", "project", "--yes")
    expert.jobs.add("evening", make_evening_job(checks=()))
    write_files({".scholiast.toml": 'checks.command = "false"'})
    run_cli("review", "project", "--yes")
    model.queue_responses(make_tool_call("read_file", path="."))
    assert expert.jobs.run("evening").good
    assert expert.jobs.show("evening").behind == 1


def test_resolving_a_contradiction_names_the_jobs_that_it_would_stop(expert, run_cli):
    expert.memory.add("Likes green tea")
    expert.jobs.add("evening", make_evening_job())
    contradicting_memory = expert.memory.add("Dislikes green tea")
    assert "evening" in run_cli("memory", "keep", contradicting_memory.id, status=2).stderr


def test_the_diff_shows_a_change_from_no_tools_to_all_tools(expert, run_cli):
    expert.jobs.add("evening", make_evening_job(tools=()))
    assert "tools     none" in run_cli("jobs", "show", "evening").stdout
    expert.jobs.add("evening", make_evening_job(), replace_existing=True)
    latest_change = expert.journey.list()[0]
    assert "-tools: []\n" in expert.journey.show(latest_change.id).diff


def test_an_upgrade_prints_its_plan_as_json(expert, run_cli):
    expert.jobs.add("evening", make_evening_job())
    expert.memory.add("Pots go up at six.")
    plan = run_cli("jobs", "upgrade", "evening", "--yes", "--json").json
    assert [difference["summary"] for difference in plan["orders"]] == ['Remember "Pots go up at six."']
    assert expert.jobs.show("evening").behind == 0
