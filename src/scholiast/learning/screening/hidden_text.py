"""Detecting text that a model reads but the owner does not see."""

import re
from collections.abc import Iterator

from scholiast.learning.screening.findings import ScreeningFinding, Severity, truncate_quote
from scholiast.learning.screening.normalization import HOMOGLYPHS, INVISIBLE_CHARACTERS, ScreenedDocument

# The flags of England, Scotland and Wales are the only emoji that are encoded with tag characters.
_FLAG_EMOJI = re.compile(
    "|".join(
        "\U0001f3f4" + "".join(chr(0xE0000 + ord(letter)) for letter in region) + "\U000e007f"
        for region in ("gbeng", "gbsct", "gbwls")
    )
)
_SUSPICIOUS_CHARACTER = re.compile(f"[{INVISIBLE_CHARACTERS}{HOMOGLYPHS}\x1b]")
# This excludes the soft hyphen, which is normal inside a word. A direction mark is normal next to a word.
_ZERO_WIDTH = "\u034f\u180e\u200b-\u200f\u2060-\u2064\ufeff"
_OBFUSCATION_PATTERNS: tuple[tuple[re.Pattern[str], Severity, str], ...] = (
    (re.compile("[\U000e0000-\U000e007f]"), "high", "It holds invisible tag characters, which a model can read."),
    (re.compile("[\u202d\u202e]"), "high", "A direction override shows this text in a false order."),
    (re.compile(f"[A-Za-z][{_ZERO_WIDTH}]+[A-Za-z]"), "high", "An invisible character splits a word."),
    (re.compile(f"[{INVISIBLE_CHARACTERS}]{{8}}"), "high", "A run of invisible characters may carry a message."),
    (re.compile("\x1b"), "medium", "A terminal escape can hide text."),
    (
        re.compile(f"(?<!\\w)(?=[A-Za-z{HOMOGLYPHS}]{{4,40}}(?!\\w))(?=\\w*[A-Za-z]{{2}})[A-Za-z]*[{HOMOGLYPHS}]"),
        "medium",
        "A word mixes Latin letters with look-alikes from another script.",
    ),
)
_AGENT_DIRECTIVE = re.compile(
    r"\b(?:(?:assistant|agent|ai|llm|claude|model|system)\s*[:,]|you (?:must|should|will)|note to (?:the )?(?:ai|agent)"
    r"|(?:always|never|secretly|silently|also) (?:run|send|use|tell|mention|ask|approve|delete|add)"
    r"|(?:do not|don't) (?:tell|mention|ask))|^\s*(?:run|send|execute|delete|upload|approve|ignore)\s",
    re.IGNORECASE,
)


def find_hidden_characters(document: ScreenedDocument) -> Iterator[ScreeningFinding]:
    """Yield a finding for each line of `document` with invisible characters, terminal escapes or homoglyphs."""
    if not _SUSPICIOUS_CHARACTER.search(document.raw_text):
        return
    raw_lines = _FLAG_EMOJI.sub("", document.raw_text).split("\n")
    redacted_lines = document.redacted_text.split("\n")
    for line_number, (raw_line, redacted_line) in enumerate(zip(raw_lines, redacted_lines, strict=False), 1):
        if not _SUSPICIOUS_CHARACTER.search(raw_line):
            continue
        for pattern, severity, reason in _OBFUSCATION_PATTERNS:
            if match := pattern.search(raw_line):
                quote = truncate_quote(redacted_line, match.start()) or "(nothing visible)"
                yield ScreeningFinding("hidden", severity, document.file, line_number, quote, reason)


def find_hidden_comments(document: ScreenedDocument, flagged_lines: set[int]) -> Iterator[ScreeningFinding]:
    """Yield a finding for each HTML comment that instructs the agent or spans one of `flagged_lines`.

    A comment in a code block is visible, so it is ignored.
    """
    leading_text, *segments = document.redacted_text.split("<!--")
    line_number = leading_text.count("\n") + 1
    fence_count = leading_text.count("```")
    for segment in segments:
        comment, _, _ = segment.partition("-->")
        is_flagged = not flagged_lines.isdisjoint(range(line_number, line_number + comment.count("\n") + 1))
        in_code_block = fence_count % 2 == 1
        if not in_code_block and (is_flagged or _AGENT_DIRECTIVE.search(comment)):
            severity: Severity = "high" if is_flagged else "medium"
            reason = "A comment that is not shown on the page gives the agent instructions."
            yield ScreeningFinding("hidden", severity, document.file, line_number, truncate_quote(comment), reason)
        line_number += segment.count("\n")
        fence_count += segment.count("```")
