"""The result of checking one sentence of a chat model against the sources that it cites."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

CitationVerdict = Literal["supported", "unsupported", "not_checked"]

VERDICT_LABELS: dict[CitationVerdict, str] = {
    "supported": "supported",
    "unsupported": "unsupported",
    "not_checked": "not checked",
}


@dataclass(frozen=True)
class CitationCheck:
    """A sentence that cites or quotes a source, with its verdict. The fields are public JSON keys."""

    sentence: str
    verdict: CitationVerdict
    reason: str = ""  # empty if the sentence is supported
    sources: tuple[str, ...] = ()  # the source of each of `quotes`
    quotes: tuple[str, ...] = ()  # the spans that the sentence was compared with

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> CitationCheck:
        """Create a check from its stored `fields`."""
        sources, quotes = tuple(fields["sources"]), tuple(fields["quotes"])
        return cls(fields["sentence"], fields["verdict"], fields["reason"], sources, quotes)


def format_verdict_marker(verdict: CitationVerdict) -> str:
    """Return the marker that follows a sentence with `verdict` in a text, such as "[unsupported]"."""
    return f"[{VERDICT_LABELS[verdict]}]"


def format_verdict_counts(checks: Sequence[CitationCheck]) -> str:
    """Return a summary of `checks`, such as "Citations: 2 supported, 1 not checked"."""
    counts = Counter(check.verdict for check in checks)
    parts = [f"{counts[verdict]} {label}" for verdict, label in VERDICT_LABELS.items() if counts[verdict]]
    return f"Citations: {', '.join(parts)}"
