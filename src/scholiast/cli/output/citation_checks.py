"""Printing the verdicts on a chat model's citations."""

from collections.abc import Sequence

from scholiast.cli.output.console import print_verbatim
from scholiast.conversations.citation_checks import VERDICT_LABELS, CitationCheck, format_verdict_counts
from scholiast.core.formatting import truncate_text

_MAX_SENTENCE_LENGTH = 160


def print_citation_checks(checks: Sequence[CitationCheck]) -> None:
    """Print the counts of `checks` on standard error, and each sentence that is not supported with the reason."""
    if not checks:
        return
    failed_checks = [check for check in checks if check.verdict != "supported"]
    print_verbatim(format_verdict_counts(checks), "yellow" if failed_checks else "green")
    for check in failed_checks:
        symbol, color = ("✗", "red") if check.verdict == "unsupported" else ("?", "yellow")
        sentence = truncate_text(check.sentence, _MAX_SENTENCE_LENGTH)
        print_verbatim(f"{symbol} {sentence}\n  {VERDICT_LABELS[check.verdict].capitalize()}: {check.reason}", color)
