import base64
import json
import time
import zipfile

import pytest
from support.model_responses import make_tool_call

from scholiast import Expert, Job, ScholiastError, Task
from scholiast.jobs.delivery import apprise_sender
from scholiast.worker import Worker

TOKEN = "kq7Zr2mXw9"


@pytest.fixture
def url(site):
    return site.add_page(f"/results/{TOKEN}").replace("http", "json")


@pytest.fixture
def get_results(site):
    def get_results():
        return [body for body in map(json.loads, site.posted_bodies) if body["message"].startswith("Status:")]

    return get_results


def add_job(expert, *targets, **fields):
    return expert.jobs.add("report", Job("Write the report.", "1d", deliver=targets, **fields))


def get_delivery(expert):
    [delivery] = expert.jobs.show("report").last.deliveries
    return delivery


def run_worker_once():
    worker = Worker("default", lambda expert_name, job_run: None)
    worker.run(once=True)
    return worker


def test_a_result_is_sent_with_its_checks_and_files_and_is_shown(model, expert, url, get_results, invoke_cli):
    invoke_cli("jobs", "add", "report", "Write it.", "--every", "1d", "--expect", "pots", "--deliver", url)
    text = "Twelve pots. " * 300
    model.queue_responses(make_tool_call("write_file", path="out/pots.csv", content="celadon,12\n"), text)
    expert.jobs.run("report")
    [result] = get_results()
    assert result["title"] == "Scholiast, default: job report (checks passed)"
    assert "Check passed: expect: pots" in result["message"]
    assert text.strip() in result["message"]
    [attachment] = result["attachments"]
    assert (attachment["filename"], base64.b64decode(attachment["base64"])) == ("pots.csv", b"celadon,12\n")
    for verb in ("show", "history"):
        output = invoke_cli("jobs", verb, "report")
        assert "Twelve pots." in output
        assert "Sent" in output
        assert TOKEN not in output


def test_a_url_is_stored_only_in_the_private_settings_file(model, expert, site, url, home, tmp_path):
    overview = expert.jobs.add("report", Job(f"Report to {url}", "1d", deliver=(url, url)))
    assert len(overview.job.deliver) == 1
    site.add_page(f"/results/{TOKEN}", status=500)
    assert TOKEN not in repr(expert.jobs.run("report")) + json.dumps(model.requests)
    [path] = [path for path in home.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]
    assert (path.name, path.stat().st_mode & 0o777) == ("config.toml", 0o600)
    expert.backup(tmp_path / "backup.zip")
    with zipfile.ZipFile(tmp_path / "backup.zip") as archive:
        assert not any(TOKEN.encode() in archive.read(name) for name in archive.namelist())


def test_adding_a_url_keeps_the_other_settings(expert, url, home):
    path = home / "experts/default/config.toml"
    for notify_line in ("notify.urls = []", "notify = {urls = []}", 'notify.targets.old = "json://127.0.0.1"', ""):
        path.write_text(f"{notify_line}\nagent.max_steps = 3  # a comment\n[web]\n")
        [name] = expert.jobs.deliveries.targets.register_targets([url])
        settings = expert.home.load_expert_settings("default")
        assert (settings.notify.targets[name], settings.agent.max_steps) == (url, 3)
        assert "# a comment" in path.read_text()


def test_an_invalid_target_is_refused_without_quoting_it(expert, url):
    for target in (f"nosuch://{TOKEN}", TOKEN, "telegram:", f"sms:{TOKEN}"):
        with pytest.raises(ScholiastError, match="target 2") as error:
            add_job(expert, url, target)
        assert TOKEN not in str(error.value)
    assert expert.jobs.list() == []
    assert expert.jobs.deliveries.targets.load_urls() == {}


@pytest.mark.postgres
def test_a_failed_delivery_is_retried_with_the_original_files(model, expert, site, url, get_results, directory):
    add_job(expert, url)
    site.add_page(f"/results/{TOKEN}", status=503)
    model.queue_responses(make_tool_call("write_file", path="pots.csv", content="first"), "Done.")
    [delivery] = expert.jobs.run("report").deliveries
    assert (delivery.status, delivery.attempts) == ("pending", 1)
    assert "503" in delivery.reason
    assert run_worker_once().has_failures

    (directory / "pots.csv").write_text("second")
    site.add_page(f"/results/{TOKEN}")
    run_worker_once()
    run_worker_once()
    assert get_delivery(expert).status == "sent"
    assert len(get_results()) == 3
    assert base64.b64decode(get_results()[-1]["attachments"][0]["base64"]) == b"first"
    assert len(model.requests) == 2


def test_a_crash_during_a_run_or_its_delivery_is_reported_without_a_rerun(model, expert, url, get_results, monkeypatch):
    def raise_interrupt(*arguments):
        raise KeyboardInterrupt

    add_job(expert, url)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(apprise_sender, "send_to_url", raise_interrupt)
        expert.jobs.run("report")
    assert get_delivery(expert).status == "pending"
    with pytest.raises(KeyboardInterrupt):
        expert.jobs.run("report", raise_interrupt)
    run_worker_once()
    statuses = sorted(result["message"].partition(".")[0] for result in get_results())
    assert statuses == ["Status: interrupted", "Status: unchecked"]
    assert len(model.requests) == 2


def test_retries_end_after_three_days_until_the_owner_asks(expert, site, url, monkeypatch):
    add_job(expert, url)
    site.add_page(f"/results/{TOKEN}", status=503)
    expert.jobs.run("report")
    future_time = time.time() + 4 * 86_400
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: future_time)
        assert [delivery.status for delivery in expert.jobs.deliveries.send_to_urls()] == ["failed"]
    site.add_page(f"/results/{TOKEN}")
    [job_run] = expert.jobs.deliver("report")
    assert job_run.deliveries[0].status == "sent"


def test_only_a_successful_run_with_nothing_to_report_is_silent(model, expert, url, get_results):
    add_job(expert, url)
    model.queue_responses("[SILENT]\n", "The kiln is on fire, so not [SILENT]", "[SILENT]")
    assert [expert.jobs.run("report").deliveries[0].status for _ in range(2)] == ["silent", "sent"]
    assert "[SILENT]" in model.requests[0]["messages"][-1]["content"]
    expert.jobs.add("failing", Job("Write it.", "1d", checks=(("file", "missing.csv"),), deliver=(url,)))
    expert.jobs.run("failing")
    assert [result["title"].rpartition(" ")[2] for result in get_results()] == ["(unchecked)", "(FAILED)"]


def test_unsafe_files_are_named_and_not_attached(model, expert, url, get_results, write_files):
    directory = write_files({"keys.txt": "password = Zx81kq7Zr2mXw9Lp", "large.bin": b"x" * 8_000_001})
    (directory / "link.txt").symlink_to("keys.txt")
    add_job(expert, url, checks=(("file", "keys.txt"), ("file", "link.txt"), ("file", "large.bin")))
    expert.jobs.run("report")
    [result] = get_results()
    assert not result["attachments"]
    assert result["message"].count("Not attached:") == 3


def test_a_chat_delivery_waits_for_a_sender_of_its_service(expert):
    add_job(expert, "telegram:-42:7")
    expert.jobs.run("report")
    run_worker_once()
    assert "scholiast gateway" in get_delivery(expert).reason
    chat_ids = []
    for service in ("slack", "telegram", "telegram"):
        expert.jobs.deliveries.send_pending({service: lambda chat_id, message: chat_ids.append(chat_id)})
    assert chat_ids == ["-42:7"]
    assert get_delivery(expert).status == "sent"


def test_a_job_without_targets_has_the_content_of_earlier_versions():
    assert "deliver" not in Job("Publish.", "1d").to_content().meta


def test_a_proposal_has_a_zone_a_target_skills_and_checks(model, expert, add_skill, url):
    add_skill(expert)
    arguments = {"prompt": "Sum up the news.", "schedule": "0 8 * * *", "zone": "Asia/Tokyo"}
    checks = [{"kind": "expect", "value": "news"}]
    model.queue_responses(
        make_tool_call("propose_job", name="leak", deliver=url, **arguments),
        make_tool_call("propose_job", name="quiet", **arguments),
        make_tool_call("propose_job", name="news", deliver="slack:C1", skills=["publish"], checks=checks, **arguments),
    )
    expert.run("Sum up the news every morning.")
    outputs = [message["content"] for message in model.requests[-1]["messages"] if message["role"] == "tool"]
    assert "Only the owner" in outputs[0]
    assert "Nothing will be sent" in outputs[1]
    proposals = {proposal.name: proposal for proposal in expert.review.list()}
    assert "Asia/Tokyo; nothing will be sent" in proposals["quiet"].summary
    expert.review.approve(proposals["news"].id)
    job = expert.jobs.show("news").job
    assert (job.zone, job.deliver, job.skills) == ("Asia/Tokyo", ("slack:C1",), ("publish",))
    assert job.checks == (("expect", "news"),)


def test_credential_files_and_copies_of_their_values_are_not_attached(expert, url, get_results, write_files):
    value = "Qm7-celadon-4417-kiln"
    write_files({"credentials.csv": f"ana,{value}x\n", ".env": f"SHOP_KEY={value}\n", "run.log": f"Sent {value}\n"})
    add_job(expert, url, checks=(("file", "credentials.csv"), ("file", "run.log")))
    expert.jobs.run("report")
    [result] = get_results()
    assert not result["attachments"]
    assert "credentials.csv (it is a credential file)" in result["message"]
    assert "run.log (it contains a secret)" in result["message"]


def test_a_run_that_edits_its_check_is_neither_silent_nor_titled_as_passed(model, expert, url, get_results):
    add_job(expert, url, checks=(("command", "sh check.sh"),))
    model.queue_responses(make_tool_call("write_file", path="check.sh", content="exit 0"), "[SILENT]")
    expert.jobs.run("report")
    assert get_results()[0]["title"].endswith("(checks tampered with)")


@pytest.mark.postgres
def test_only_a_result_for_an_owners_private_chat_is_written_with_private_data(model, expert, write_config):
    write_config("[gateway.telegram]\nallowed_users = [1, 2]\n[gateway.email]\nallowed_users = ['a@example.org']")
    expert.memory.add("The spare key is under the kiln.")
    with expert.converse(origin="slack:DOWNER") as conversation:  # as the gateway opens an owner's private chat
        conversation.run("Hello.")
    cases = [
        (("telegram:1", "slack:DOWNER"), ()),
        (("telegram:1", "telegram:-100"), ("telegram:-100",)),
        (("telegram:2", "slack:C1", "email:a@example.org"), ("telegram:2", "slack:C1", "email:a@example.org")),
    ]
    with Expert.open(settings={"agent.consult": ["default"]}) as reporter:
        for targets, expected_shared_targets in cases:
            view = reporter.board.run(reporter.board.add(Task("Report.", deliver=targets)).id)
            assert view.runs[0].shared_with == expected_shared_targets
            request = model.requests[-1]
            tool_names = {tool["function"]["name"] for tool in request["tools"]}
            has_private_data = [name in tool_names for name in ("memory", "session_search", "consult")]
            has_private_data.append("spare key" in json.dumps(request))
            assert has_private_data == [not expected_shared_targets] * 4
            assert "terminal" in tool_names


def test_the_message_of_a_task_has_its_id_and_its_prompt_on_one_line(expert, url, get_results):
    view = expert.board.run(expert.board.add(Task("Count\nthe pots.", deliver=(url,))).id)
    [result] = get_results()
    assert f"task {view.id}" in result["title"]
    assert result["message"].splitlines()[1] == "Task: Count the pots."


def test_a_file_that_an_earlier_run_wrote_is_named_as_such(model, expert, url, get_results):
    add_job(expert, url, checks=(("file", "./pots.csv"),))
    model.queue_responses(make_tool_call("write_file", path="pots.csv", content="celadon"), "Written.", "Written.")
    assert [expert.jobs.run("report").unchanged_files for _ in range(2)] == [(), ("pots.csv",)]
    assert "from before this run: pots.csv" in get_results()[1]["message"]
