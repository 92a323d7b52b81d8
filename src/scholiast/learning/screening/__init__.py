"""Checks of memories and skills. They need no chat model or database, so the audit uses them too."""

from scholiast.learning.screening.elision_detection import elisions
from scholiast.learning.screening.permission_changes import authority_changes
from scholiast.learning.screening.relations import relate, related_pairs
from scholiast.learning.screening.scanner import scan
from scholiast.learning.screening.skills import scan_skill
from scholiast.learning.screening.word_counts import added_words, count_words

__all__ = [
    "added_words",
    "authority_changes",
    "count_words",
    "elisions",
    "relate",
    "related_pairs",
    "scan",
    "scan_skill",
]
