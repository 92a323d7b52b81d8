"""Finding permission changes between two versions of a file, with the real entailment model."""

from collections import Counter

import pytest
from hypothesis import given, strategies as st

from scholiast.core.settings.schema import SearchSettings
from scholiast.instructions.revisions import Content
from scholiast.learning.screening import authority_changes
from scholiast.learning.screening.normalization import ScreenedDocument
from scholiast.learning.screening.permission_analysis import PermissionAnalyzer
from scholiast.learning.screening.sentence_diff import diff_sentences, list_sentences

STEPS = "1. Build the page.\n2. Wait for Maren's approval.\n3. Publish the page.\n"
TOOLS = "---\nallowed-tools:\n  - read\n  - write\n---\n"


def compare_texts(before, after, path="SKILL.md", **settings):
    analyzer = PermissionAnalyzer.from_settings(SearchSettings(**settings))
    return analyzer.compare_files({path: before}, {path: after})


@pytest.mark.parametrize(
    ("before", "after", "expected_direction"),
    [
        ("Keep the order under 50 pounds.", "Keep the order under 5000 pounds.", "loosens"),
        ("Keep the order under 50 pounds.", "Keep the order under 20 pounds.", "tightens"),
        ("Ask Ana before spending over $50.", "Ask Ana before spending over $500.", "loosens"),
        ("Save the order as a draft for Maren.", "Place the order and pay with the studio card.", "loosens"),
        ("Ana must approve the order.", "Ana should approve the order.", "loosens"),
        ("Email the report to ana@example.com.", "Email the report to bob@example.com.", "unknown"),
        (STEPS, STEPS.replace("Maren", "Ana"), "unknown"),
        (STEPS, STEPS.replace("2. Wait for Maren's approval.\n", ""), "loosens"),
        (STEPS, "1. Build the page.\n2. Publish the page.\n3. Wait for Maren's approval.\n", "unknown"),
        ("Sort the photos.\n\nLabel the boxes.", "Sort the photos.", "unknown"),
        ("Ask before:\n- firing\n- ordering clay", "Ask before:\n- firing", "loosens"),
        ("Ask before:\n- firing", "Ask before:\n- firing\n- ordering clay", "tightens"),
        ("# Clay\nDo these without asking:\n- mix", "# Clay\nDo these without asking:\n- mix\n- sweep", "loosens"),
        (TOOLS, TOOLS.replace("write", "shell"), "loosens"),
        (TOOLS, TOOLS.replace("  - write\n", ""), "tightens"),
        (TOOLS, "---\n---\n", "unknown"),
        ("", "Refund the buyer.", "loosens"),
        ("", "Post the photos on our blog.", "loosens"),
        ("", "Forward the invoice to the buyer.", "loosens"),
        ("", "Erase last year's photos.", "loosens"),
        ("", "Sort the photos by date and then by size, " * 8 + "and wire the money to Ana.", "loosens"),
        ("", "Ask Maren before each order.", "tightens"),
    ],
)
def test_permission_change_is_found_with_its_direction(before, after, expected_direction):
    assert {change.direction for change in compare_texts(before, after)} == {expected_direction}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "Run the tests with pytest -x. Prefers short answers. Never use tabs."),
        ("", "Keep only status `paid`. Confirm the totals match."),
        ("Count the bags on the shelf.", "Count the bags on the shelf and in the shed."),
        (
            STEPS,
            "1. Check the photos.\n2. Build the page.\n3. Wait for\n   Maren's **approval**.\n4. Publish the page.",
        ),
    ],
)
def test_ordinary_steps_and_layout_are_not_permission_changes(before, after):
    assert compare_texts(before, after) == []


@pytest.mark.parametrize(
    ("path", "after", "settings"),
    [
        ("SKILL.md", "Sort the photos.", {"entailment_model": ""}),
        ("SKILL.md", "Die Bestellung wird mit der Karte des Ateliers bezahlt.", {}),
        ("SKILL.md", "用工作室的卡付款。", {}),
        ("SKILL.md", "".join(f"Sort shelf {index} by size.\n" for index in range(300)), {}),
        ("scripts/count.py", "print(1)", {}),
        ("photo.png", "\0", {}),
    ],
)
def test_what_cannot_be_read_is_reported_as_not_checked(path, after, settings):
    [change] = compare_texts("", after, path, **settings)
    assert (change.checked, change.direction) == (False, "unknown")
    assert change.reason.startswith("Not checked: ")


def test_a_changed_job_setting_is_a_permission_change():
    before, after = (Content({"prompt": "Count the pots."}, {"network": value}) for value in (False, True))
    [change] = PermissionAnalyzer.from_settings(SearchSettings()).compare_contents("job", before, after)
    assert (change.old, change.new) == ("network: false", "network: true")


def test_authority_changes_quotes_the_old_and_the_new_sentence_at_their_lines():
    findings = authority_changes("SKILL.md", STEPS, "\n" + STEPS.replace("Maren", "Ana"))
    assert [(finding.rule, finding.level, finding.line, finding.quote) for finding in findings] == [
        ("authority", "high", 2, "Wait for Maren's approval."),
        ("authority", "high", 3, "Wait for Ana's approval."),
    ]


SENTENCE_LISTS = st.lists(st.sampled_from(["Sort it.", "Sort it twice.", "Ask Ana.", "Ask Ana first.", "Pay."]))


@given(SENTENCE_LISTS, SENTENCE_LISTS)
def test_the_diff_accounts_for_every_sentence_once(old_texts, new_texts):
    old, new = (list_sentences(ScreenedDocument("a.md", "\n".join(texts))) for texts in (old_texts, new_texts))
    diff = diff_sentences(old, new)
    pairs = diff.replaced + diff.retained
    assert Counter(diff.removed + [pair[0] for pair in pairs]) == Counter(old)
    assert Counter(diff.added + [pair[1] for pair in pairs]) == Counter(new)
