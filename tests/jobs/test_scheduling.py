from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, strategies as st

from scholiast import Job, ScholiastError
from scholiast.instructions.revisions import Change
from scholiast.jobs.scheduling import Schedule

OSLO = ZoneInfo("Europe/Oslo")
TIMES_BEFORE_DAYLIGHT_SAVING_CHANGES = [1806192000, 1824940800]


@pytest.mark.parametrize(
    ("text", "expected_seconds"),
    [
        ("90s", 90),
        ("1.5h", 5400),
        ("0.1h", 360),
        ("every 30 Mins", 1800),
        ("2H", 7200),
        ("1.5d", 129600),
        ("1w", 604800),
    ],
)
def test_an_interval_has_its_stated_length(text, expected_seconds):
    assert next(Schedule(text, "UTC").iterate_due_times(0, 0)) == expected_seconds


@pytest.mark.parametrize(
    "text", ["500ms", "1000MS", "1M", "1mo", "1 month", "1y", "5us", "5µs", "2ds", "1.5s", "0h", "1,5h", "1h30m", "90"]
)
def test_an_unsupported_or_ambiguous_interval_is_rejected(text):
    with pytest.raises(ScholiastError, match=text):
        Schedule(text, "UTC")


@pytest.mark.parametrize(
    "options",
    [
        ["--cron", "61 * * * *"],
        ["--every", "0m"],
        ["--every", "999999w"],
        ["--cron", "0 0 30 2 *"],
        ["--every", "1h", "--zone", "Mars"],
    ],
)
def test_the_command_rejects_an_invalid_schedule(model, run_cli, options):
    run_cli("jobs", "add", "invalid", "Go.", *options, status=2)


@pytest.mark.parametrize(("text", "expected_hours"), [("30 2 * * *", {2, 3}), ("0 18 * * *", {18}), ("1d", {18})])
@pytest.mark.parametrize("month", [3, 10])
def test_daylight_saving_neither_skips_nor_repeats_a_day(text, expected_hours, month):
    start_time = datetime(2027, month, 25, 18, tzinfo=OSLO).timestamp()
    due_times = islice(Schedule(text, "Europe/Oslo").iterate_due_times(start_time, start_time), 10)
    local_times = [datetime.fromtimestamp(due_time, OSLO) for due_time in due_times]
    assert len({local_time.date() for local_time in local_times}) == 10
    assert (local_times[-1].date() - local_times[0].date()).days == 9
    assert {local_time.hour for local_time in local_times} <= expected_hours


@pytest.mark.slow
@given(
    text=st.sampled_from(["30 2 * * *", "*/20 * * * *", "90m", "2d"]),
    resume_index=st.integers(0, 40),
    anchor=st.sampled_from(TIMES_BEFORE_DAYLIGHT_SAVING_CHANGES),
)
def test_due_times_do_not_depend_on_where_iteration_resumes(text, resume_index, anchor):
    schedule = Schedule(text, "Europe/Oslo")
    due_times = list(islice(schedule.iterate_due_times(anchor, anchor), 43))
    assert due_times == sorted(set(due_times))
    resumed_times = list(islice(schedule.iterate_due_times(due_times[resume_index], anchor), 2))
    assert resumed_times == due_times[resume_index + 1 : resume_index + 3]


def test_a_stored_ambiguous_schedule_fails_once_and_blocks_no_other_job(expert, run_cli):
    content = Job("Publish.", "500ms", "UTC").to_content()
    expert.services.instructions.approval.apply_changes("add", [Change("job", "old", None, content)])
    expert.jobs.add("new", Job("Publish.", "1h"))
    assert "unit ms" in run_cli("worker", "--once", status=1).stdout
    assert list(expert.jobs.runner.find_due_jobs()) == []
    assert [overview.name for overview in expert.jobs.list() if overview.next] == ["new"]
