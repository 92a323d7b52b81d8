"""Translating Hermes's cron expressions, compared against croniter."""

import json
import random
from datetime import UTC, datetime
from itertools import islice

import pytest
from croniter import CroniterError, croniter

from scholiast import ScholiastError
from scholiast.exchange.importer.cron import translate_cron
from scholiast.jobs.scheduling import CRON_ALIASES, Schedule

START = datetime(2027, 1, 30, 12, tzinfo=UTC)
MONTHS = ["jan", "FEB", "mar", "apr", "May", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
WEEKDAYS = ["sun", "MON", "tue", "wed", "Thu", "fri", "sat", "7"]


def compute_expected_times(expression, start=START):
    iterator = croniter(expression, start)
    return [iterator.get_next(float) for _ in range(12)]


def compute_actual_times(schedule, start=START):
    return list(islice(Schedule(schedule, "UTC").iterate_due_times(start.timestamp(), 0), 12))


def generate_field(generator, low, high, names=(), special_terms=()):
    def generate_term():
        first, last = generator.choices([*range(low, high + 1), *names], k=2)
        step = generator.randint(1, high + 2 if generator.random() < 0.2 else 4)
        terms = [first, first, f"{first}-{last}", f"{first}-{last}/{step}", f"*/{step}", f"{first}/{step}"]
        rare_terms = ["*", f"{first}-{first}", f"{low}-{high}", *special_terms]
        return str(generator.choice(terms if generator.random() < 0.75 else rare_terms))

    if generator.random() < 0.3:
        return "*"
    return ",".join(generate_term() for _ in range(generator.choice([1, 1, 1, 2, 3])))


def generate_expression(generator):
    fields = [
        generate_field(generator, 0, 59),
        generate_field(generator, 0, 23),
        generate_field(generator, 1, 31, special_terms=["L", "?", "15W", "31W", "20-L", "31-L"]),
        generate_field(generator, 1, 12, MONTHS),
        generate_field(generator, 0, 6, WEEKDAYS, ["?", "L5", "L7", "2#3", "sun#1", "7#2", "mon-wed#2", "6-1#4"]),
        generate_field(generator, 0, 59),
        generator.choice(["*", "*", "1970-2099", "2030", "*/2"]),
    ]
    if generator.random() < 0.6:  # one time a day, so that the compared times span many days
        fields[:2] = ["0", "9"]
        fields[5] = generator.choice(["0", "30"])
    return " ".join(fields[: generator.choice([5, 5, 5, 6, 7])])


@pytest.mark.slow
def test_random_expressions_keep_their_due_times_or_are_refused_by_name():
    generator = random.Random(14)
    compared_count = 0
    for _ in range(1500):
        expression = generate_expression(generator)
        start = datetime.fromtimestamp(START.timestamp() + generator.randrange(10**8), UTC)
        try:
            expected = compute_expected_times(expression, start)
        except CroniterError:
            continue
        try:
            schedule = translate_cron(expression)
        except ScholiastError as error:
            assert any(name in str(error) for name in ("year field", "nearest weekday", "# or L")), expression
            continue
        assert compute_actual_times(schedule, start) == expected, (expression, schedule)
        compared_count += 1
    assert compared_count > 1000


@pytest.mark.parametrize("alias", [*CRON_ALIASES, "@DAILY"])
def test_an_alias_keeps_its_due_times(alias):
    assert compute_actual_times(translate_cron(alias)) == compute_expected_times(alias)


@pytest.mark.parametrize(
    "expression, expected",
    [
        ("0 9 * * 1 2 2030", "year field"),
        ("0 9 15W * *", "nearest weekday"),
        ("0 9 13 * 5#2", "# or L"),
        ("H 9 * * *", "hashed or random minute"),
        ("0 R(1-5) * * *", "hashed or random hour"),
        ("@reboot", "@alias"),
        ("0 24 * * *", "'24' is not a valid hour"),
        ("*/0 9 * * *", "not a valid minute"),
    ],
)
def test_an_expression_with_no_equivalent_is_refused_by_name(expression, expected):
    with pytest.raises(ScholiastError, match=expected):
        translate_cron(expression)


@pytest.mark.slow
def test_import_translates_schedules_and_names_the_refused_job(expert, write_files):
    expressions = ["0 9 * * * 0", "0 9 */2 * 1", "0 9 * * 6-1", "*/15 9-17 * * mon-fri", "0 9 15W * *"]
    jobs = [
        {"name": f"job{index}", "prompt": "Publish.", "schedule": {"kind": "cron", "expr": expression}}
        for index, expression in enumerate(expressions)
    ]
    report = expert.import_agent("hermes", write_files({"cron/jobs.json": json.dumps({"jobs": jobs})}))
    for proposal in report.experts[0].proposals:
        expert.review.approve(proposal.id)
    schedules = [expert.jobs.show(f"job{index}").job.schedule for index in range(4)]
    assert schedules == ["0 9 * * *", "0 9 1-31/2 * 1", "0 9 * * 0,1,6", "*/15 9-17 * * mon-fri"]
    [failure] = report.failed
    assert "job4" in failure.source
    assert "15W" in failure.reason


@pytest.mark.slow
def test_each_imported_job_gets_a_distinct_name(expert, write_files):
    schedule = {"kind": "cron", "expr": "0 9 * * *"}
    jobs = [{"name": name, "prompt": "Publish.", "schedule": schedule} for name in ("news", "news 3", "news")]
    expert.import_agent("hermes", write_files({"cron/jobs.json": json.dumps({"jobs": jobs})}))
    assert len({summary.name for summary in expert.review.list_summaries()}) == 3
