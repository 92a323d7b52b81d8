"""Separating the directives in a chat model's reply, such as SEARCH and MISSING, from its answer."""

import re
from dataclasses import dataclass

from scholiast.knowledge.written_answers.markers import remove_citation_markers

_MAX_DIRECTIVE_COUNT = 4  # evidence requests in one reply, and also unanswered parts
_MAX_UNANSWERED_PART_CHARACTERS = 200
# A directive starts a line, or follows a citation marker. Code blocks are matched first, so that they are skipped.
_DIRECTIVE_SCAN_PATTERN = re.compile(
    r"(?s:```.*?(?:```|\Z))"
    r"|(?:^(?:\d[.)])?[^\w\n]{0,8}|(?<=\])\.? )(?P<keyword>SEARCH|READ|NEXT|MISSING)\**:\**(?P<argument>.*)",
    re.MULTILINE,
)
_EMPTY_ARGUMENT_PATTERN = re.compile(r"\W*(?:none|nothing|n/a)?\W*", re.IGNORECASE)


@dataclass(frozen=True)
class ParsedReply:
    """The model's reply, with its directive lines separated from the answer."""

    answer_text: str
    evidence_requests: tuple[tuple[str, str], ...]  # each a keyword (SEARCH, READ or NEXT) and its argument
    unanswered_parts: tuple[str, ...]


def parse_reply(reply_text: str) -> ParsedReply:
    """Separate the SEARCH, READ, NEXT and MISSING directives outside code from the rest of `reply_text`."""
    directives = dict.fromkeys(
        (match["keyword"], match["argument"].strip())
        for match in _DIRECTIVE_SCAN_PATTERN.finditer(reply_text)
        if match["keyword"] and match["argument"].strip()
    )
    answer_text = _DIRECTIVE_SCAN_PATTERN.sub(lambda match: "" if match["keyword"] else match[0], reply_text)
    evidence_requests = [(keyword, argument) for keyword, argument in directives if keyword != "MISSING"]
    unanswered_parts = [
        remove_citation_markers(argument)[0][:_MAX_UNANSWERED_PART_CHARACTERS]
        for keyword, argument in directives
        if keyword == "MISSING" and not _EMPTY_ARGUMENT_PATTERN.fullmatch(argument)
    ]
    return ParsedReply(
        answer_text.strip(),
        tuple(evidence_requests[:_MAX_DIRECTIVE_COUNT]),
        tuple(unanswered_parts[:_MAX_DIRECTIVE_COUNT]),
    )
