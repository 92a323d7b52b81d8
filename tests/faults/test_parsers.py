import json
from datetime import date

import pytest
from faults.child_processes import ChildProcess
from faults.fuzzing import FUZZ_TARGETS, LONG_INPUTS, fuzz_target, parse_long_input

from scholiast.core.errors import MisuseError
from scholiast.curriculum.questions import read_questions
from scholiast.documents.registry import read_document
from scholiast.entailment.values import extract_values
from scholiast.instructions.skills import parse_front_matter
from scholiast.jobs.scheduling import Schedule
from scholiast.text.dates import find_time_range, parse_time


@pytest.mark.parametrize("target", FUZZ_TARGETS)
@pytest.mark.slow
def test_mutated_input_is_parsed_with_exact_spans_or_rejected(target, tmp_path):
    assert ChildProcess(fuzz_target, target, 0, 15 if "hermes" in target else 60, 0, tmp_path).collect_messages() == []


@pytest.mark.parametrize("target", LONG_INPUTS)
@pytest.mark.slow
def test_a_long_repetitive_input_is_parsed_within_a_time_limit(target, tmp_path):
    assert len(ChildProcess(parse_long_input, target, tmp_path).collect_messages()) == 1


@pytest.mark.parametrize(
    "value", [10**400, f"2023-12-31T10:{'9' * 40}:00", "9999-12-31T23:59-12:00", "1 " * 10_000], ids=range(4)
)
def test_an_out_of_range_time_is_rejected(value):
    with pytest.raises(ValueError, match="is not a time"):
        parse_time(value)


def test_a_letter_that_case_folds_to_ascii_is_not_parsed_as_a_month_number_or_unit():
    assert find_time_range("in ſeptember", date(2024, 1, 1)) is None
    assert [(value.text, value.amount) for value in extract_values("2 mİllion on ſunday, ſix")] == [("2", 2)]
    with pytest.raises(MisuseError):
        next(Schedule("every 2 ſ", "UTC").iterate_due_times(0, 0))


@pytest.mark.parametrize("opening_tag", ["<dl>", "<ul>", "<ol>", "<menu>"])
@pytest.mark.slow
def test_nested_lists_without_items_keep_their_text(opening_tag):
    assert read_document(f"<p>Kiln</p>{opening_tag * 2000}Glaze".encode(), ".html").text == "Kiln\n\nGlaze"


def test_a_lone_surrogate_in_an_exam_is_dropped_from_every_field(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(dict.fromkeys(("question", "answer", "topic"), "a\ud800")))
    [question] = read_questions(tmp_path / "a.json", "sealed")
    assert (question.question, question.answers, question.topic) == ("a", ("a",), "a")


def test_small_yaml_aliases_are_expanded():
    assert parse_front_matter("---\nmeta:\n  a: &a [x]\n  b: *a\n---\n")[0] == {"meta": {"a": ["x"], "b": ["x"]}}
