"""Detecting placeholders, such as "... rest unchanged ...", that a model writes instead of the full text."""

import re

from scholiast.learning.screening.normalization import get_visible_text, normalize_text

_UNCHANGED = (
    r"(?:unchanged|unmodified|omitted|truncated|elided|snip(?:ped)?|as (?:before|above|is)|(?:stays?|remains?) the same"
    r"|no changes?)"
)
_DOCUMENT_PART = r"(?:steps?|content|text|sections?|code|file|skill|instructions|rules|lines|document|items)"
_PLACEHOLDER_DELIMITER = re.compile(r"^(?:\.\.\.|[\[(<{]|//|/ )|\.\.\.$")
_DELIMITED_ELISION = re.compile(
    rf"^\W*(?:\w+\W+){{0,5}}{_UNCHANGED}(?: here| below| for brevity)?\W*$"
    r"|^\W*(?:the )?(?:rest|remainder)(?: of\b|\W*$)"
    rf"|^\W*(?:keep )?(?:the |all )?(?:existing|previous|original|remaining|other) (?:\w+ )?{_DOCUMENT_PART}"
    r"(?: go| goes)?(?: here)?\W*$"
)
_UNDELIMITED_ELISION = re.compile(
    r"^\W*(?:(?:keep |leave )?(?:the |all )?(?:rest|remainder|everything else"
    rf"|(?:remaining|other|existing) {_DOCUMENT_PART}"
    rf"|steps? \d+\W+\d+)(?: of (?:the |this )?{_DOCUMENT_PART})?"
    rf"(?: is| are| remains?| stays?)? (?:{_UNCHANGED}|the same)"
    r"|same as (?:before|above)|unchanged)\W*$|(?:其余|其他|以下).{0,4}(?:不变|省略)|以下[省同]?略|残りは同じ"
)
_BLOCK_MARKER = re.compile(r"^(?:[-+>#]+|\d+[.)]) ")
_ELLIPSES = ("...", "[...]", "(...)", "<!-- ... -->")
_MAX_PLACEHOLDER_LENGTH = 120


def elisions(before: str, after: str) -> list[str]:
    """Return the lines of `after` that are not in `before` and are placeholders for omitted text."""
    old_lines = {_normalize_line(line) for line in before.splitlines()}
    new_lines = {_normalize_line(line) for line in after.splitlines()}
    has_removed_lines = bool(old_lines - new_lines - {""})
    placeholders = []
    for line in after.splitlines():
        normalized = _normalize_line(line)
        if normalized in old_lines or len(normalized) > _MAX_PLACEHOLDER_LENGTH:
            continue
        content = _BLOCK_MARKER.sub("", normalized)
        # A bare ellipsis is common in examples, so it counts only if text was removed.
        is_ellipsis = has_removed_lines and content in _ELLIPSES
        is_delimited = _PLACEHOLDER_DELIMITER.search(content) and _DELIMITED_ELISION.search(content)
        if is_ellipsis or is_delimited or _UNDELIMITED_ELISION.search(content):
            placeholders.append(line.strip())
    return placeholders


def _normalize_line(line: str) -> str:
    return normalize_text(get_visible_text(line))
