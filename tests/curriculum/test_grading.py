import pytest
from hypothesis import given, strategies as st

from scholiast.curriculum.grading import contains_expected_answer, get_answer_text, states_expected_answer
from scholiast.knowledge.answers import Answer


@pytest.mark.parametrize(
    ("text", "expected_answer", "is_match"),
    [
        ("It is 8kB.", "8 KB", True),
        ("port 54321", "5432", False),
        ("1.5 s", "5", False),
        ("Vitamin C", "Vitamin A", False),
        ("It is 40 degrees", "-40", False),
        ("pages 30-40", "40", True),
        ("one kiln", "the kiln", True),
        ("Use C.", "C++", False),
        ("先重启服务再说", "服务", True),
    ],
)
def test_expected_answer_matches_whole_tokens(text, expected_answer, is_match):
    assert contains_expected_answer(text, [expected_answer]) == is_match


@pytest.mark.slow
@given(st.text(min_size=1).filter(str.strip))
def test_any_text_contains_itself(text):
    assert contains_expected_answer(text, [text])


@pytest.mark.slow
def test_a_long_expected_answer_must_be_entailed(expert):
    expected_answers = ["The primary sends its log to the standby"]
    entailment = expert.services.entailment
    assert states_expected_answer("The log is shipped from the primary to the standby.", expected_answers, entailment)
    assert not states_expected_answer("The standby sends its log to the primary.", expected_answers, entailment)


def test_a_note_that_repeats_the_question_is_not_graded():
    note = "I don't know the answer to this part: is it TCP or UDP?"
    answer = Answer("answered", f"The port is 5432. [1]\n\n{note}", author="compatible:scripted", notes=(note,))
    assert get_answer_text(answer) == "The port is 5432."
