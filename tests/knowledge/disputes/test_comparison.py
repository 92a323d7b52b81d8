"""Comparing two sentences without context."""

import pytest

from scholiast.core.errors import ScholiastError
from scholiast.knowledge.disputes import agree, conflict


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        ("number", "The ferry carries 300 passengers.", "Up to 450 passengers are carried by the ferry."),
        ("number", "Tokens expire after two hours.", "A token expires after 90 minutes."),
        ("number", "The agent requires Python 3.9.", "The agent requires Python 3.11."),
        ("number", "The default for `pool_size` is `10`.", "`pool_size` defaults to 25."),
        ("date", "The mill was built in 1840.", "Construction of the mill took place in 1862."),
        ("date", "The audit is due on 3 May 2025.", "The audit is due on 2025-05-30."),
        ("name", "The wiki is owned by Ana Silva.", "Ben Okafor owns the wiki."),
        ("negation", "Interns can approve refunds.", "Refunds can't be approved by interns."),
        ("negation", "Smoking is permitted on the terrace.", "Smoking is forbidden on the terrace."),
    ],
)
def test_one_changed_detail_is_a_conflict(kind, first, second):
    assert conflict(first, second).kind == conflict(second, first).kind == kind
    assert not agree(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("1,000 euros", "€1000"),
        ("two", "2"),
        ("1 GB", "1024 MB"),
        ("1 GB", "1000 MB"),
        ("2.5 million", "2,500,000"),
        ("one hundred and twenty seconds", "2 minutes"),
        ("4 March 2021", "March 4th, 2021"),
        ("2021-03-04", "March 2021"),
        ("5 pm", "17:00"),
    ],
)
def test_equal_values_agree_in_any_notation(first, second):
    assert agree(f"The agreed limit is {first}.", f"The limit that was agreed is {second}.")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Ana works at Acme.", "Ana runs Acme's wiki."),
        ("Ana works at Acme.", "Ben works at Acme."),
        ("The read timeout is 30 seconds.", "The write timeout is 60 seconds."),
        ("The basic plan includes 5 seats.", "The team plan includes 20 seats."),
        ("The Oslo office has 40 desks.", "The Lyon office has 25 desks."),
        ("`max_size` defaults to 10.", "`min_size` defaults to 2."),
        ("Python 3.9 supports the old parser.", "Python 3.10 does not support the old parser."),
        ("Revenue was $5 million in 2019.", "Revenue was $7 million in 2020."),
        ("The Quay Theatre opened in 1920.", "The Quay Theatre was demolished in 1971."),
        ("The firm has more than 100 employees.", "The firm has 120 employees."),
        ("If the flag is set, logs are rotated.", "If the flag is not set, logs are not rotated."),
    ],
)
def test_compatible_statements_do_not_conflict(first, second):
    assert conflict(first, second) is conflict(second, first) is None


def test_sentences_are_not_checked_without_the_model(write_config):
    write_config('[search]\nentailment_model = ""\n')
    assert conflict("Tokens expire after two hours.", "Tokens expire after 90 minutes.").kind == "number"
    for compare in (conflict, agree):
        with pytest.raises(ScholiastError, match="not checked"):
            compare("Interns can approve refunds.", "Interns must not give refunds.")
