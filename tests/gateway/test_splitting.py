import pytest
from hypothesis import given, strategies
from support.fake_telegram import BOT_TOKEN, parse_html

from scholiast.core.settings.schema import BotSettings
from scholiast.gateway.adapters.telegram import create_adapter
from scholiast.gateway.markdown import escape_markdown, format_block_quote, format_code_block
from scholiast.gateway.splitting import count_utf16_units, split_markdown

FRAGMENTS = [
    "```",
    "`",
    "\n",
    "\n\n",
    " ",
    "*",
    "_",
    "<b>",
    "&amp;",
    "[a](b)",
    "# ",
    "- ",
    "1. ",
    "\\",
    "😀",
    "word",
    "|",
]
TEXTS = strategies.lists(strategies.sampled_from(FRAGMENTS), max_size=80).map("".join)


@pytest.fixture(scope="module")
def display_parts():
    adapter = create_adapter(BotSettings(token=BOT_TOKEN))

    def display_parts(markdown, max_length=4096):
        parts = split_markdown(markdown, adapter.format_markdown, max_length)
        assert all(count_utf16_units(part) <= max_length for part in parts)
        return [parse_html(part) for part in parts]

    return display_parts


def remove_whitespace(text):
    return "".join(text.split())


@given(TEXTS)
def test_any_markdown_becomes_valid_parts_within_the_limit(display_parts, text):
    assert all(part.strip() for part in display_parts(text, 60))


@given(TEXTS)
def test_a_code_block_displays_every_character_across_parts(display_parts, text):
    assert remove_whitespace("".join(display_parts(format_code_block(text), 60))) == remove_whitespace(text)


@given(TEXTS, strategies.sampled_from([escape_markdown, format_block_quote]))
def test_escaped_text_displays_every_character(display_parts, text, format_text):
    assert remove_whitespace("".join(display_parts(format_text(text)))) == remove_whitespace(text)


def test_a_long_code_block_is_split_between_lines(display_parts):
    lines = [f"+    limit_{number} = a * b * <c>" for number in range(1000)]
    assert "\n".join(display_parts(format_code_block("\n".join(lines)))).split("\n") == lines


def test_a_long_paragraph_keeps_its_escapes_when_it_has_no_space(display_parts):
    text = "a" + "*_" * 5000
    assert "".join(display_parts(escape_markdown(text))) == text
