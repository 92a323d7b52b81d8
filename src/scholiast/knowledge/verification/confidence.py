"""Computing a confidence from the sources that support and oppose a statement."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from urllib.parse import urlsplit

from sqlalchemy import Connection

from scholiast.knowledge.source_repository import Quality, QualityRules, get_last_read_time
from scholiast.knowledge.verification import repository
from scholiast.store.locations import is_url
from scholiast.store.tainted_files import TaintedFiles
from scholiast.store.trust import TrustRules
from scholiast.text.source_dates import DATELINE_SEARCH_CHARACTERS, SourceDate, find_source_date
from scholiast.text.tokenization import stem_words

_QUALITY_WEIGHTS: dict[Quality, float] = {"low": 0.25, "normal": 0.6, "high": 0.9}
_HALF_LIFE_YEARS = 5
_DAYS_PER_YEAR = 365.25
_SHINGLE_WORDS = 3
_MIN_COPIED_FRACTION = 0.7
_MIN_COPIED_SHINGLES = 12
_MAX_EXPLAINED_GROUPS = 3

type _Shingles = set[tuple[str, ...]]


@dataclass(frozen=True)
class EvidenceSource:
    """A source, with the properties that determine its weight for one statement."""

    source: str
    publisher: str  # the host or the file; sources with the same publisher are not independent
    checksum: str
    quote: str
    passage: str
    quality: Quality
    is_trusted: bool
    source_date: SourceDate | None
    age_years: float
    coverage: float  # the fraction of the statement that the source addresses

    @property
    def freshness(self) -> float:
        return 0.5 + 0.5 * math.pow(2, -self.age_years / _HALF_LIFE_YEARS)

    @property
    def weight(self) -> float:
        return _QUALITY_WEIGHTS[self.quality] * self.freshness * self.coverage

    @cached_property
    def quote_shingles(self) -> _Shingles:
        return _compute_shingles(self.quote)

    @cached_property
    def passage_shingles(self) -> _Shingles:
        return _compute_shingles(self.passage)

    def is_dependent_on(self, other: EvidenceSource) -> bool:
        """Return whether `other` has the same publisher, or the same or copied text."""
        return (
            self.publisher == other.publisher
            or self.checksum == other.checksum
            or _is_copy(self.quote_shingles, other.quote_shingles)
            or _is_copy(self.passage_shingles, other.passage_shingles)
        )

    def supersedes(self, other: EvidenceSource) -> bool:
        """Return whether this source is dated later than `other`, and is at least as reliable.

        Anyone can put a new date on a page, so a source of lower quality or trust never supersedes.
        """
        if _QUALITY_WEIGHTS[self.quality] < _QUALITY_WEIGHTS[other.quality]:
            return False
        if other.is_trusted and not self.is_trusted:
            return False
        return bool(self.source_date and other.source_date and self.source_date.is_later_than(other.source_date))


class EvidenceSourceLoader:
    """Loads evidence sources within one transaction."""

    def __init__(self, connection: Connection, tainted_files: TaintedFiles) -> None:
        self._connection = connection
        self._quality_rules = QualityRules(connection)
        self._trust_rules = TrustRules(connection, tainted_files)
        # Cached by source id, because the database loads a whole text to return its first lines.
        self._text_prefixes: dict[int, str] = {}

    def load_sources(self, source: str, start: int, quote: str, coverage: float = 1) -> list[EvidenceSource]:
        """Return one item for the `quote` at offset `start` of `source`, or none if `source` was removed."""
        row = repository.find_source_with_passage(self._connection, source, start)
        if not row:
            return []
        source_date = find_source_date(quote, self._get_text_prefix(row.id), source)
        last_valid_day = source_date.last_day if source_date else get_last_read_time(row).date()
        evidence_source = EvidenceSource(
            source=source,
            publisher=urlsplit(row.origin).netloc.removeprefix("www.") if is_url(row.origin) else source,
            checksum=row.checksum,
            quote=quote,
            passage=row.passage or quote,
            quality=self._quality_rules.get_level(row.origin),
            is_trusted=self._trust_rules.get_label(row.origin) == "trusted",
            source_date=source_date,
            age_years=max(0, (date.today() - last_valid_day).days) / _DAYS_PER_YEAR,
            coverage=coverage,
        )
        return [evidence_source]

    def _get_text_prefix(self, source_id: int) -> str:
        if source_id not in self._text_prefixes:
            prefix = repository.load_text_prefix(self._connection, source_id, DATELINE_SEARCH_CHARACTERS)
            self._text_prefixes[source_id] = prefix
        return self._text_prefixes[source_id]


def group_dependent_sources(sources: Iterable[EvidenceSource]) -> list[list[EvidenceSource]]:
    """Group the `sources` that count as one. Each group, and the list of groups, is sorted by descending weight."""
    groups: list[list[EvidenceSource]] = []
    for source in sources:
        dependent_groups = [group for group in groups if any(map(source.is_dependent_on, group))]
        members = [member for group in dependent_groups for member in group]
        groups = [group for group in groups if group not in dependent_groups]
        groups.append(sorted([*members, source], key=lambda member: -member.weight))
    return sorted(groups, key=lambda group: -group[0].weight)


def compute_confidence(
    supporting: Sequence[EvidenceSource], opposing: Sequence[EvidenceSource]
) -> tuple[float, list[str]]:
    """Return the confidence that `supporting` and `opposing` give, and lines that explain the calculation."""
    supporting_groups = group_dependent_sources(supporting)
    opposing_groups = group_dependent_sources(opposing)
    support = _combine_weights(supporting_groups)
    opposition = _combine_weights(opposing_groups)
    confidence = round(support * (1 - opposition) / (1 - support * opposition or 1), 2)
    noun = "source" if len(supporting_groups) == 1 else "sources"
    explanation = [
        *_explain_groups("For", supporting_groups),
        *_explain_groups("Against", opposing_groups),
        f"Support {support:.2f} from {len(supporting_groups)} independent {noun} "
        f"and opposition {opposition:.2f} give {confidence:.2f}.",
    ]
    return confidence, explanation


def is_one_ordinary_source(sources: Sequence[EvidenceSource]) -> bool:
    """Return whether `sources` is one undated source of normal quality, whose confidence is nearly a constant."""
    is_ordinary = all(source.quality == "normal" and not source.source_date for source in sources)
    return is_ordinary and len({source.source for source in sources}) == 1


def get_source_display_name(source: str) -> str:
    """Return `source` if it is a URL, or else its file name."""
    return source if is_url(source) else re.split(r"[/\\]", source)[-1]


def _combine_weights(groups: list[list[EvidenceSource]]) -> float:
    """Return the noisy-OR of each group's highest weight."""
    return 1 - math.prod(1 - group[0].weight for group in groups)


def _explain_groups(label: str, groups: list[list[EvidenceSource]]) -> list[str]:
    lines = [f"{label}: {_explain_weight(group)}" for group in groups[:_MAX_EXPLAINED_GROUPS]]
    if len(groups) > _MAX_EXPLAINED_GROUPS:
        lines.append(f"{label}: {len(groups) - _MAX_EXPLAINED_GROUPS} more")
    return lines


def _explain_weight(group: list[EvidenceSource]) -> str:
    best = group[0]
    age = f"dated {best.source_date.text}" if best.source_date else "undated"
    factors = f"{_QUALITY_WEIGHTS[best.quality]:.2f} ({best.quality} quality) × {best.freshness:.2f} ({age})"
    if best.coverage < 1:
        factors += f" × {best.coverage:.2f} (of the text)"
    explanation = f"{get_source_display_name(best.source)} weighs {best.weight:.2f} = {factors}"
    if copy_count := len({member.source for member in group}) - 1:
        explanation += f", counted once with {copy_count} copied or on the same site"
    return explanation


def _compute_shingles(text: str) -> _Shingles:
    words = stem_words(text)
    shingle_count = max(1, len(words) - _SHINGLE_WORDS + 1)
    return {tuple(words[index : index + _SHINGLE_WORDS]) for index in range(shingle_count)}


def _is_copy(first: _Shingles, second: _Shingles) -> bool:
    """Independent authors can word a short fact identically, so a short overlap is not a copy."""
    return len(first & second) >= max(_MIN_COPIED_SHINGLES, _MIN_COPIED_FRACTION * min(len(first), len(second)))
