import pytest
from hypothesis import given, strategies as st

from scholiast.instructions.diff import format_diff
from scholiast.instructions.revisions import Content
from scholiast.web.diffs import parse_diff_rows

TEXTS = st.lists(st.text("ab -+@\\", max_size=8), max_size=3).map("\n".join)


@given(TEXTS, TEXTS)
def test_the_rows_of_a_diff_contain_both_texts(old_text, new_text):
    rows = list(parse_diff_rows(format_diff(Content({"f": old_text + "\n"}), Content({"f": new_text + "\n"}))))
    if old_text == new_text:
        return
    for text, kind in ((old_text, "old"), (new_text, "new")):
        lines = ["".join(segment for segment, _ in row.segments) for row in rows if row.kind in (kind, "same")]
        assert lines == text.split("\n")


@pytest.mark.parametrize("character", ["\u200b", "\u202e", "\U000e0041"])
def test_invisible_characters_are_shown_as_code_points(character):
    rows = list(parse_diff_rows(format_diff(None, Content({"f": f"a{character}b\n"}))))
    assert f"U+{ord(character):04X}" in str(rows)
