"""`Expert.progress` and `Expert.spending`."""

import json
import random

import pytest
from click.testing import CliRunner
from support.fake_model_server import FakeError
from support.model_responses import make_tool_call

from scholiast import Check, Expert
from scholiast.cli.main import scholiast as root_command
from scholiast.learning.progress.comparison import compute_fisher_test, compute_median_test, compute_sign_test

LOCATIONS = ["Oslo", "Lima", "Cairo", "Quito", "Dublin", "Hanoi", "Tunis", "Sofia", "Riga", "Accra", "Bern", "Doha"]
CHECKS = [Check("expect", "Done")]


def invoke_progress(*arguments):
    return CliRunner().invoke(root_command, ["progress", *arguments], catch_exceptions=False).stdout


def write_exam(path, answers):
    items = [
        {"question": f"How many kilns does the {location} studio have?", "answer": answers[location]}
        for location in answers
    ]
    path.write_text("\n".join(map(json.dumps, items)))
    return path


def run_attempts(model, expert, replies, checks=CHECKS, **options):
    for reply in replies:
        model.queue_responses(reply)
        expert.run("Publish the pots.", checks=checks, **options)


def test_a_new_expert_has_too_little_data():
    assert json.loads(invoke_progress("--json"))["verdict"] == "too_little_data"


def test_exams_are_compared_on_the_same_questions_that_are_still_held_out(expert, write_files, tmp_path, execute_sql):
    answers = {location: str(index + 21) for index, location in enumerate(LOCATIONS)}
    exam_path = write_exam(tmp_path / "exam.jsonl", answers)
    expert.study(write_files({"clay.md": "Clay is dug in spring."}))
    expert.exam.run_exam(exam_path, quotes=True)
    assert expert.progress().verdict == "too_little_data"

    expert.study(
        write_files(
            {f"{location}.md": f"The {location} studio has {answers[location]} kilns." for location in LOCATIONS}
        )
    )
    expert.exam.run_exam(write_exam(exam_path, answers | {"Oslo": "studio"}), quotes=True)
    report = expert.progress()
    [trend] = report.exams
    assert (report.verdict, trend.question_count, trend.changed_question_count) == ("improved", 11, 1)
    assert (trend.score.before, trend.score.after, trend.points[1].changes.source_count) == (0, 1, 12)
    assert "100% (11 of 11)" in invoke_progress()

    for location in ("Lima", "Cairo"):
        question = f"how many kilns does the {location} studio have"
        expert.feedback.give_passage(question, quote=f"The {location} studio has {answers[location]} kilns.")
    report = expert.progress()
    assert report.verdict == "too_little_data"
    assert (report.exams[0].question_count, report.exams[0].feedback_question_count) == (9, 2)

    first_run = "id = (SELECT min(id) FROM exam_results)"
    execute_sql(f"UPDATE exam_results SET outcomes = json_set(outcomes, '$.grader', 'other') WHERE {first_run}")
    assert [trend.run_count for trend in expert.progress().exams] == [1, 1]
    execute_sql(f"UPDATE exam_results SET outcomes = NULL WHERE {first_run}")
    assert "1 exam run from an earlier version" in invoke_progress()


def test_feedback_on_the_latest_misses_does_not_turn_noise_into_an_improvement(expert, execute_sql):
    questions = [f"Question {index}" for index in range(20)]
    for run_id, right_indexes in [(1, range(8)), (2, range(8, 16))]:
        grades = [
            {"key": text, "version": text, "right": index in right_indexes, "used_feedback": index < 8}
            for index, text in enumerate(questions)
        ]
        outcomes = json.dumps({"answered_by": "quotes", "grader": "one", "questions": grades})
        execute_sql(
            f"""INSERT INTO exam_results VALUES ({run_id}, {run_id}, 'a', 0, '{{"sealed": {{}}}}', '{outcomes}')"""
        )
    [trend] = expert.progress().exams
    assert (trend.gained_count, trend.lost_count, trend.score.verdict) == (8, 0, "no_clear_change")


def test_passing_on_a_file_that_was_already_there_is_no_improvement(model, expert, write_files):
    checks = [Check("file", "report.txt")]
    run_attempts(model, expert, ["Done."] * 5, checks)
    write_files({"report.txt": "Nine pots."})
    run_attempts(model, expert, ["Done."] * 5, checks)
    report = expert.progress()
    assert (report.verdict, report.tasks[0].pass_rate.after, report.tasks[0].idle_count) == ("too_little_data", 1, 5)


@pytest.mark.postgres
def test_a_recurring_task_improves_only_with_enough_first_attempts(model, expert, add_skill):
    run_attempts(model, expert, ["No."] * 5)
    add_skill(expert)
    run_attempts(model, expert, ["Done."] * 4)
    assert expert.progress().verdict == "too_little_data"
    run_attempts(model, expert, ["Done."])
    report = expert.progress()
    [trend] = report.tasks
    assert (report.verdict, trend.pass_rate.before, trend.pass_rate.after) == ("improved", 0, 1)
    assert trend.steps.verdict == trend.cost.verdict == "too_little_data"
    assert "publish" in trend.changes.instructions[0].summary
    assert "100% (5 of 5)" in invoke_progress()
    assert expert.spending().total.calls == 10


def test_easier_checks_other_workspaces_outages_and_second_turns_are_no_improvement(model, expert, tmp_path):
    run_attempts(model, expert, ["No."] * 5)
    run_attempts(model, expert, ["No."] * 5, [Check("expect", "No")])
    (tmp_path / "other").mkdir()
    run_attempts(model, expert, [FakeError(400)] * 5 + ["Done."] * 5, workspace=tmp_path / "other")
    with expert.converse(checks=CHECKS) as conversation:
        for reply in ["No."] + ["Done."] * 5:
            model.queue_responses(reply)
            conversation.run("Publish the pots.")
    report = expert.progress()
    assert report.verdict == "too_little_data"
    assert [trend.attempt_count for trend in report.tasks] == [6, 5, 5]
    assert all(trend.pass_rate.before == trend.pass_rate.after for trend in report.tasks)


def test_more_steps_for_the_same_result_are_worse(model, expert):
    run_attempts(model, expert, ["Done."] * 5)
    for _ in range(5):
        model.queue_responses(make_tool_call("read_file", path="missing.txt"))
        run_attempts(model, expert, ["Done."])
    report = expert.progress()
    steps = report.tasks[0].steps
    assert (report.verdict, steps.verdict, steps.before, steps.after) == ("worse", "worse", 1, 2)


def test_the_exact_tests_match_known_values_and_rarely_reject_equal_distributions():
    assert compute_sign_test(6, 0) == 2 / 64
    assert compute_sign_test(0, 0) == 1
    tea_tasting = ([True, True, True, False], [True, False, False, False])
    assert compute_fisher_test(*tea_tasting) == pytest.approx(34 / 70)
    generator = random.Random(1)
    samples = [[generator.randint(1, 4) for _ in range(20)] for _ in range(500)]
    assert sum(compute_median_test(sample[:10], sample[10:]) <= 0.05 for sample in samples) <= 25


def test_spending_keeps_known_costs_and_reports_budgets_that_refuse_calls(model, expert):
    model.default = "Done."
    expert.run("Hello")
    with Expert.open(settings={"model.input_price": 1, "model.output_price": 1}) as priced_expert:
        priced_expert.run("Hello")
    total = expert.spending().total
    assert (total.calls, total.unpriced_calls) == (2, 1)
    assert total.cost > 0
    for settings, state in [
        ({"budget.day_tokens": 10**7}, "available"),
        ({"budget.month_tokens": total.tokens + 20}, "exhausted"),
        ({"budget.day_dollars": 5}, "unpriced"),
        ({"budget.day_dollars": 5, "model.input_price": 1, "model.output_price": 1}, "available"),
    ]:
        with Expert.open(settings=settings) as limited_expert:
            assert [budget.state for budget in limited_expert.spending().budgets] == [state]
            assert (limited_expert.run("Hello").status == "done") == (state == "available")
