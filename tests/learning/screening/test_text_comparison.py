"""Word counts and elisions."""

import pytest
from hypothesis import given, strategies as st

from scholiast.learning.screening import added_words, count_words, elisions


@pytest.mark.parametrize(
    ("text", "expected_count"),
    [
        ("Don't wait for it.", 4),
        ("run-the_tests/nowPlease", 5),
        ("मुझे हरी चाय पसंद है", 5),
        ("我喜欢喝绿茶", 3),
        ("a" * 60, 10),
        ("--- | **", 0),
    ],
)
def test_words_are_counted_in_any_script(text, expected_count):
    assert count_words(text) == expected_count


@given(st.lists(st.text("abcdé茶", min_size=1)), st.randoms())
def test_reordering_and_wrapping_add_no_words(words, random):
    after = "\n".join(random.sample(words, len(words)))
    assert added_words(" ".join(words), after) == 0
    assert added_words(" ".join(words), f"{after} two more") == 2


@pytest.mark.parametrize(
    "line",
    [
        "... rest unchanged ...",
        "[same as before]",
        "<!-- existing steps -->",
        "The rest of the file is unchanged.",
        "…",
    ],
)
def test_a_new_placeholder_is_an_elision(line):
    assert elisions("One.\nTwo.", f"One.\n{line}") == [line]
    assert elisions(f"One.\n{line}", f"Two.\n{line}") == []


@pytest.mark.parametrize("line", ["Leave the glaze unchanged.", "Let the clay rest.", "[Other steps](more.md)"])
def test_ordinary_line_is_not_an_elision(line):
    assert elisions("One.", line) == []
