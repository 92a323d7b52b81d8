"""The plan's handling of missed questions that abbreviate a term of the sources."""

import pytest

from scholiast.curriculum.term_variants import find_term_variants

TEXT = "Ask the system admin to refer you. Multi-factor authentication protects production. Cats, dogs, ants."


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("MFA", "multi-factor authentication"),
        ("prod", "production"),
        ("referral", "refer"),
        ("sysadmin", "system admin"),
        ("CDA", None),
        ("systematically", None),
    ],
)
def test_variant_is_found_within_one_phrase(term, expected):
    assert find_term_variants([term], [TEXT]).get(term) == expected


def test_question_with_an_abbreviation_follows_the_gaps_and_offers_its_passage(expert, write_files):
    text = "# Accounts\n\nMulti-factor authentication is required for all administrator accounts."
    expert.study(write_files({"accounts.md": text}))
    questions = ["Is MFA required for administrator accounts?", "Is LDAP required for administrator accounts?"]
    assert [expert.ask(question).status for question in questions] == ["unknown", "unknown"]

    gap, probably_answered = expert.plan.show().gaps

    assert gap.note == "No source mentions LDAP."
    assert "Multi-factor authentication is required" in probably_answered.note
    assert "feedback" in probably_answered.note
