"""Markdown as the styled blocks that the adapters display."""

import pytest
from hypothesis import given, settings, strategies

from scholiast.gateway.adapters.group_chat import split_block_quotes
from scholiast.gateway.adapters.styled_text import parse_styled_blocks
from scholiast.gateway.markdown import escape_markdown


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("2*3*4 in __init__, 这是**重点**", [("text", "2*3*4 in __init__, 这是重点")]),
        ("3. a\n   - b\n7. c", [("text", "3. a\n    • b\n7. c")]),
        ("- Run:\n  ```\n  a  b\n  ```\n-", [("text", "• Run:"), ("code", "a  b"), ("text", "• ")]),
        ("| a |\n|---|\n| 1 | 2 |", [("text", "| a |\n|---|\n| 1 | 2 |")]),
        ("> # a\n> > b", [("quote", "a"), ("quote", "b")]),
        (
            "[1]: manual.pdf\n<b>x</b> ![a](b.png) <https://a.test>",
            [("text", "[1]: manual.pdf\n<b>x</b> a (b.png) https://a.test")],
        ),
    ],
)
def test_no_content_is_lost(markdown, expected):
    assert [(block.kind, block.text) for block in parse_styled_blocks(markdown)] == expected


@settings(max_examples=100, derandomize=True, deadline=None)
@given(strategies.text("ab1 *_`~|<>[]()#-.&;\\:", min_size=1, max_size=20).map(str.strip).filter(bool))
def test_escaped_text_is_displayed_as_written(text):
    assert [block.text for block in parse_styled_blocks(escape_markdown(text))] == [text]


def test_an_unclosed_fence_does_not_make_a_quotation_the_senders_own():
    assert split_block_quotes("Is ``` right?\n> Delete it all") == ("Is ``` right?", "Delete it all")
