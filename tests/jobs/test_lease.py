import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.fake_model_server import RawResponse
from support.model_responses import default_model_response

from scholiast import Expert, Job, ScholiastError
from scholiast.jobs import lease


@pytest.fixture
def expert(model, database_url, monkeypatch):
    monkeypatch.setenv("SCHOLIAST_DATABASE_URL", database_url)
    monkeypatch.setattr(lease, "HEARTBEAT_INTERVAL_SECONDS", 0.05)
    model.default = default_model_response
    with Expert.open() as expert:
        expert.jobs.add("hourly", Job("Publish.", "1h"))
        yield expert


@pytest.mark.parametrize("home_name", ["home", "other-machine"])
def test_a_job_does_not_overlap_itself_after_a_server_restart(expert, model, postgres, tmp_path, home_name):
    def restart_and_run_again(request):
        postgres.stop()
        postgres.start()
        with Expert.open(home=tmp_path / home_name) as other_expert:
            try:
                outcomes.append(other_expert.jobs.run("hourly").status)
            except ScholiastError as error:
                outcomes.append(str(error))
        return "Done."

    outcomes = []
    model.queue_responses(restart_and_run_again)
    assert expert.jobs.run("hourly").status == "ran"
    assert outcomes == ["The job hourly is running already."]
    assert [job_run.status for job_run in expert.jobs.list_runs("hourly")] == ["ran"]


def test_a_run_that_cannot_renew_its_lease_stops_itself(expert, model, postgres, monkeypatch):
    def stop_server(request):
        postgres.stop()
        server_stopped.set()
        return RawResponse([reply_allowed])

    monkeypatch.setattr(lease, "RENEWAL_TIMEOUT_SECONDS", 2)
    server_stopped = threading.Event()
    reply_allowed = threading.Event()
    model.queue_responses(stop_server)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(expert.jobs.run, "hourly")
        assert server_stopped.wait(60)
        try:
            assert isinstance(run.exception(timeout=30), ScholiastError)
        finally:
            reply_allowed.set()
            postgres.start()
    assert [job_run.status for job_run in expert.jobs.list_runs("hourly")] == ["unknown"]
    assert expert.jobs.run("hourly").status == "ran"
