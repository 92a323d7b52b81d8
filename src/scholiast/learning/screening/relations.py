"""Whether a new memory duplicates, contradicts or replaces an old one, for callers that have no open expert."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

from scholiast.core.settings.schema import SearchSettings

if TYPE_CHECKING:
    from scholiast.instructions.memory_comparison import MemoryComparator


def relate(old: str, new: str) -> str | None:
    """Return "duplicate", "contradiction" or "replacement" for the memory text `new`, or None if none is found."""
    return next((relation for _, _, relation in related_pairs([old, new])), None)


def related_pairs(texts: Sequence[str], *, download: bool = True) -> Iterator[tuple[int, int, str]]:
    """Yield the earlier index, the later index and the relation of each related pair in `texts`.

    Without `download`, only the models that are cached are used.
    """
    if len(texts) < 2:
        return
    pairs = _get_default_comparator().find_related_pairs(texts, download=download)
    for old_index, new_index, relation in sorted(pairs, key=lambda pair: (pair.new_index, pair.old_index)):
        if relation != "not_checked":
            yield old_index, new_index, relation


@cache
def _get_default_comparator() -> MemoryComparator:
    from scholiast.instructions.memory_comparison import MemoryComparator

    return MemoryComparator.from_settings(SearchSettings())
