"""Value extraction and comparison."""

from datetime import date

import pytest
from hypothesis import given, strategies as st

from scholiast.entailment.values import compare_values, extract_values

EQUAL_VALUES = [
    ("2 minutes", "120 seconds"),
    ("4MB", "4096kB"),
    ("1h30m", "90 minutes"),
    ("one and a half hours", "1 hour and 30 minutes"),
    ("12 months", "1 year"),
    ("5 km", "3.1 miles"),
    ("100°C", "212 degrees Fahrenheit"),
    ("\u221218 degrees", "minus 18 degrees"),
    ("1,600", "sixteen hundred"),
    ("two hundred and five", "205"),
    ("1.234,50 EUR", "€1,234.50"),
    ("$5M", "5 million dollars"),
    ("£50", "50 pounds"),
    ("12%", "twelve per cent"),
    ("5-10 minutes", "between 300 and 600 seconds"),
    ("at most 1600", "no more than 1,600"),
    ("2024-03-05", "March 5th, 2024"),
    ("25/12/2024", "25 Dec 2024"),
    ("5pm", "17:00"),
    ("v1.2", "version 1.2.0"),
    ("SHA-256", "sha256"),
    ("`work_mem`", "WORK_MEM"),
    ("Ana@example.org", "ana@example.org"),
]
DIFFERENT_VALUES = [
    ("18 degrees", "-18 degrees"),
    ("18 degrees", "\u221218 degrees"),
    ("18°C", "18°F"),
    ("$50", "€50"),
    ("$50", "$50 CAD"),
    ("30 minutes", "30 seconds"),
    ("2 minutes", "121 seconds"),
    ("for an hour", "for 30 minutes"),
    ("5 MB", "5 Mb"),
    ("4MB", "4100kB"),
    ("9223372036854775807", "9223372036854775806"),
    ("under 50 pounds", "under 5000 pounds"),
    ("at least 5", "at most 5"),
    ("before midnight", "after midnight"),
    ("5 requests per second", "5 requests per minute"),
    ("5am", "5pm"),
    ("09:00 UTC", "09:00 CET"),
    ("Monday", "Tuesdays"),
    ("5 March 2024", "March 6, 2024"),
    ("03/04/2024", "04/03/2024"),
    ("Python 3.10", "Python 3.1"),
    ("work_mem", "maintenance_work_mem"),
    ("--force", "--force-with-lease"),
    ("ls -r", "ls -R"),
    ("/etc/app.conf", "/opt/app.conf"),
    ("error 42P01", "error 42P02"),
    ("10.0.0.1", "10.0.0.2"),
    ("C++", "C#"),
    ("ana@example.org", "ana@example.com"),
]


@pytest.mark.parametrize(("first", "second"), EQUAL_VALUES)
def test_notations_of_one_value_match(first, second):
    for premise, hypothesis in ((first, second), (second, first)):
        comparison = compare_values(f"It is {premise}.", f"It is {hypothesis}.")
        assert comparison.matched
        assert comparison.is_supported, comparison.reason


@pytest.mark.parametrize(("first", "second"), DIFFERENT_VALUES)
def test_different_values_conflict(first, second):
    assert compare_values(f"It is {first}.", f"It is {second}.").conflicting
    assert compare_values(f"It is {second}.", f"It is {first}.").conflicting


@pytest.mark.parametrize(
    ("specific", "general"),
    [
        ("on 5 March 2024", "in 2024"),
        ("version 15.2", "version 15"),
        ("/etc/postgresql.conf", "postgresql.conf"),
        ("09:00 UTC", "09:00"),
        ("98 MB", "about 100 MB"),
    ],
)
def test_specific_value_supports_a_general_one_but_not_the_reverse(specific, general):
    assert compare_values(specific, general).is_supported
    reverse = compare_values(general, specific)
    assert reverse.unsupported
    assert not reverse.conflicting


@pytest.mark.parametrize(
    ("premise", "hypothesis"),
    [
        ("There is a limit.", "The limit is 5."),
        ("It takes 5-10 minutes.", "It takes 7 minutes."),
        ("It costs $42.", "It costs under $50."),
        ("It has 3 nodes.", "It has 3 nodes and 5 disks."),
        ("The limit is 30.", "The limit is 30 minutes."),
    ],
)
def test_absent_value_is_unsupported_without_a_conflict(premise, hypothesis):
    comparison = compare_values(premise, hypothesis)
    assert not comparison.is_supported
    assert not comparison.conflicting


def test_unit_in_a_label_applies_to_a_bare_number():
    assert compare_values("Timeout (seconds): 30", "The timeout is 30 seconds").is_supported


def test_negated_bound_is_left_to_the_model():
    assert compare_values("It cannot have more than 1600 columns.", "It has at most 1600 columns.").is_supported


def test_conflict_names_the_premise_value_with_the_closest_context():
    premise = "The connection timeout is 5 seconds. Separately, and for other reasons, each lease lasts 60 seconds."
    assert compare_values(premise, "A lease lasts 2 minutes.").reason == "2 minutes differs from 60 seconds"


def test_hypothesis_is_rewritten_in_the_notation_of_the_premise():
    comparison = compare_values("After 2 minutes, 4MB is freed.", "It frees 4096kB after 120 seconds.")
    assert comparison.rewritten_hypothesis == "It frees 4MB after 2 minutes."


def test_ordinary_prose_has_no_values():
    assert extract_values("May one read and/or write, e.g. a second I/O call -- once a day? It may.") == []


@given(st.integers(-(10**20), 10**20), st.integers(-(10**20), 10**20))
def test_integers_match_only_if_equal(first, second):
    assert compare_values(f"It is {first:,}.", f"It is {first}.").is_supported
    assert compare_values(f"It is {first:,}.", f"It is {second}.").is_supported == (first == second)


@given(st.integers(1, 10**6), st.sampled_from([("hours", "minutes", 60), ("GiB", "MiB", 1024), ("kg", "g", 1000)]))
def test_conversion_is_exact(amount, conversion):
    unit, smaller_unit, factor = conversion
    assert compare_values(f"{amount} {unit}", f"{amount * factor} {smaller_unit}").is_supported
    assert compare_values(f"{amount} {unit}", f"{amount * factor + 1} {smaller_unit}").conflicting


@given(st.dates(date(1900, 1, 1), date(2100, 1, 1)), st.sampled_from(["%d %B %Y", "%b %d, %Y", "%d.%m.%Y"]))
def test_date_formats_match(day, date_format):
    assert compare_values(day.isoformat(), day.strftime(date_format)).is_supported


FRAGMENTS = [text for pair in EQUAL_VALUES + DIFFERENT_VALUES for text in pair]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=12).map("".join))
def test_any_text_supports_itself_and_spans_are_exact(text):
    comparison = compare_values(text, text)
    assert comparison.is_supported
    assert comparison.rewritten_hypothesis == text
    assert all(text[value.start : value.end] == value.text for value in extract_values(text))
