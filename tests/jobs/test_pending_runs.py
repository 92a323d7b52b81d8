import time

import pytest

from scholiast import Job

MINUTE = 60
HOUR = 3600
YEAR = 365 * 24 * HOUR
START_TIME = 1_800_000_000  # on the hour

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("schedule", ["1h", "0 * * * *"])]


@pytest.fixture
def set_clock(monkeypatch):
    return lambda offset: monkeypatch.setattr(time, "time", lambda: START_TIME + offset)


@pytest.fixture
def add_job(expert, set_clock, schedule):
    def add_job(offset):
        set_clock(offset)
        expert.jobs.add("hourly", Job("Publish.", schedule, "UTC"))

    return add_job


@pytest.fixture
def run_due_jobs(expert, set_clock):
    """Poll once with the clock at `offset`, and return the due times of the completed runs, as offsets."""

    def run_due_jobs(offset):
        set_clock(offset)
        due_jobs = list(expert.jobs.runner.find_due_jobs())
        job_runs = list(expert.jobs.runner.run_due_jobs(time.time()))
        assert bool(job_runs) == bool(due_jobs)
        return [job_run.due.timestamp() - START_TIME for job_run in job_runs if job_run.status == "ran"]

    return run_due_jobs


@pytest.mark.postgres
@pytest.mark.parametrize("is_added_again", [False, True])
def test_a_job_keeps_running_after_a_forward_clock_jump_is_corrected(expert, add_job, run_due_jobs, is_added_again):
    add_job(0)
    assert run_due_jobs(YEAR) == [YEAR]
    if is_added_again:
        expert.jobs.remove("hourly")
        add_job(0)
    assert run_due_jobs(MINUTE) == []
    assert expert.jobs.show("hourly").next.timestamp() == START_TIME + HOUR
    assert run_due_jobs(HOUR + MINUTE) == [HOUR]
    assert run_due_jobs(2 * HOUR) == [2 * HOUR]
    assert [job_run.status for job_run in expert.jobs.list_runs("hourly")] == ["ran"] * 3


def test_a_run_that_was_missed_only_on_a_wrong_clock_still_starts(add_job, run_due_jobs):
    add_job(0)
    assert run_due_jobs(HOUR + 30 * MINUTE) == []
    assert run_due_jobs(HOUR + MINUTE) == [HOUR]


def test_a_job_that_was_added_on_a_wrong_clock_runs(add_job, run_due_jobs):
    add_job(3 * HOUR)
    assert [run_due_jobs(hour * HOUR + MINUTE) for hour in range(1, 5)] == [[hour * HOUR] for hour in range(1, 5)]


@pytest.mark.parametrize("is_added_again", [False, True])
def test_a_backward_clock_jump_repeats_no_run(expert, add_job, run_due_jobs, is_added_again):
    add_job(0)
    assert run_due_jobs(HOUR) + run_due_jobs(2 * HOUR) == [HOUR, 2 * HOUR]
    if is_added_again:
        expert.jobs.remove("hourly")
        add_job(0)
    assert run_due_jobs(HOUR - MINUTE) == []
    assert expert.jobs.show("hourly").next.timestamp() == START_TIME + 3 * HOUR
    assert [run_due_jobs(hour * HOUR) for hour in (1, 2, 3)] == [[], [], [3 * HOUR]]


def test_correcting_a_clock_that_was_behind_records_no_missed_runs(expert, add_job, run_due_jobs):
    add_job(0)
    assert run_due_jobs(-YEAR) == [-YEAR]
    assert run_due_jobs(HOUR + MINUTE) == [HOUR]
    assert [job_run.status for job_run in expert.jobs.list_runs("hourly")] == ["ran", "ran"]
