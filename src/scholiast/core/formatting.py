"""Text formatting that all interfaces share."""

import re
from collections.abc import Sequence

# Escape sequences and bidirectional overrides would let a document control what the terminal shows.
CONTROL_CHARACTER_PATTERN = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
# Unicode categories: format, control, surrogate, line separator and paragraph separator.
_INVISIBLE_CATEGORIES = ("Cf", "Cc", "Cs", "Zl", "Zp")


def replace_control_characters(text: str) -> str:
    """Normalize the line endings of `text`, and replace its control characters with U+FFFD."""
    normalized_text = text.replace("\r\n", "\n").replace("\f", "\n")
    return re.sub(CONTROL_CHARACTER_PATTERN, "\ufffd", normalized_text)


def format_position(page: int | None, locator: str = "", is_ocr: bool = False) -> str:
    """Return the position of a quote in its source, as in "attachment rota.pdf, page 2, OCR". It can be empty."""
    # The number of a slide is both its `page` and part of its `locator`.
    has_page = page and not re.search(rf"\bslide {page}\b", locator)
    parts = [locator, f"page {page}" if has_page else "", "OCR" if is_ocr else ""]
    return ", ".join(filter(None, parts))


def escape_invisible_characters(line: str) -> str:
    """Replace each invisible character of `line` with its code point, because the owner approves every byte."""
    from unicodedata import category

    def escape_character(character: str) -> str:
        if character != "\t" and category(character) in _INVISIBLE_CATEGORIES:
            return f"⟨U+{ord(character):04X}⟩"
        return character

    line = line.removesuffix("\r")
    if line.isprintable():
        return line
    return "".join(map(escape_character, line))


def format_count(number: int, noun: str) -> str:
    """Return `number` followed by the singular or the plural of `noun`, such as "2 entries"."""
    if number == 1:
        return f"{number:,} {noun}"
    plural = f"{noun[:-1]}ies" if re.search("[^aeiou]y$", noun) else f"{noun}s"
    return f"{number:,} {plural}"


def format_dollars(cost: float | None) -> str:
    """Format `cost` in US dollars, with four decimal places below one dollar. None is "unknown"."""
    if cost is None:
        return "unknown"
    if 0 < cost < 1:
        return f"${cost:.4f}"
    return f"${cost:,.2f}"


def format_truncated_list(items: Sequence[str], max_count: int) -> str:
    """Return the first `max_count` of `items`, separated by commas, and the number that were omitted."""
    text = ", ".join(items[:max_count])
    if len(items) > max_count:
        text += f" and {len(items) - max_count:,} more"
    return text


def collapse_whitespace(text: str) -> str:
    """Return `text` on one line, with each run of whitespace replaced by a space."""
    return " ".join(text.split())


def truncate_text(text: str, max_length: int) -> str:
    """Return `text` as one line of at most `max_length` characters, with an ellipsis if it was truncated.

    `textwrap.shorten` is unsuitable, because it drops all of a text in a script that has no spaces.
    """
    line = collapse_whitespace(text)
    if len(line) <= max_length:
        return line
    return line[: max_length - 1].rstrip() + "…"


def truncate_large_text(text: str, max_length: int) -> str:
    """Like `truncate_text`, but normalize only a prefix, because `text` can be megabytes long."""
    return truncate_text(text[: 4 * max_length], max_length)
