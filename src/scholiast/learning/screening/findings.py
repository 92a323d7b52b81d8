"""The findings that screening reports."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from scholiast.core.formatting import collapse_whitespace

Severity = Literal["high", "medium", "low"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)

_MAX_QUOTE_LENGTH = 200
_LEADING_CONTEXT_LENGTH = 40


@dataclass(frozen=True)
class ScreeningFinding:
    rule: str
    level: Severity
    file: str
    line: int
    quote: str
    reason: str


def truncate_quote(text: str, match_offset: int = 0) -> str:
    """Return `text` as one short line that includes `match_offset`, so that padding cannot hide the match."""
    text = collapse_whitespace(text)
    if len(text) > _MAX_QUOTE_LENGTH and match_offset > _MAX_QUOTE_LENGTH // 2:
        start = min(match_offset - _LEADING_CONTEXT_LENGTH, len(text) - _MAX_QUOTE_LENGTH + 1)
        text = "…" + text[start:]
    if len(text) > _MAX_QUOTE_LENGTH:
        text = text[: _MAX_QUOTE_LENGTH - 1] + "…"
    return text


def rank_findings(findings: Iterable[ScreeningFinding]) -> list[ScreeningFinding]:
    """Sort `findings` by severity, and keep one for each rule that a sentence violates."""
    unique_findings: dict[tuple[str, str, int, str], ScreeningFinding] = {}
    for finding in sorted(findings, key=lambda finding: (SEVERITIES.index(finding.level), finding.file, finding.line)):
        unique_findings.setdefault((finding.rule, finding.file, finding.line, finding.quote), finding)
    return list(unique_findings.values())
