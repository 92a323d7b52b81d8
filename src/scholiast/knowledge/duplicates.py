"""Grouping the search candidates that are copies of one passage, or versions of it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from typing import Any, get_args

from sqlalchemy import Connection, Row, select

from scholiast.knowledge.source_repository import Quality, QualityRules
from scholiast.search.hybrid_index import SearchQuery
from scholiast.store.database import split_into_batches
from scholiast.store.schema.sources import passages
from scholiast.text.tokenization import extract_index_terms

type PassageRow = Row[Any]

_MIN_SHARED_WORDS = 0.75  # as a fraction of the words in either passage
_MIN_NUMBERED_SERIES_LENGTH = 3
_NUMBER = re.compile(r"\d+")
_WORD = re.compile(r"[^\W\d_]+")
_VERSION_MARK = re.compile(r"(?<![^\W_])(?:(?:v|ver|version|rev|revision)[ _.-]?\d[\d.]*|\d{4}-\d\d(?:-\d\d)?)", re.I)


def group_duplicates(
    connection: Connection, query: SearchQuery, rows: Sequence[PassageRow], quality_rules: QualityRules
) -> list[list[PassageRow]]:
    """Partition `rows`. The first row of each group has the best-rated source and, among those, the newest.

    Passages that differ are grouped only if their sources are evidently versions of one page. Otherwise they may be
    two sources that disagree, which must both be shown.
    """
    rows_by_section: dict[str, list[PassageRow]] = defaultdict(list)
    for row in rows:
        rows_by_section[_remove_version_marks(row.context)].append(row)
    groups = []
    for section_rows in rows_by_section.values():
        if len({row.source for row in section_rows}) == 1:
            groups += [[row] for row in section_rows]
            continue
        for cluster in _cluster_similar_rows(query, section_rows):
            dates = _load_source_dates(connection, cluster) if len(cluster) > 1 else {}
            cluster.sort(key=lambda row: _get_preference(row, dates, quality_rules), reverse=True)
            groups += [cluster] if _are_versions(cluster, dates) else _group_identical_rows(cluster)
    return groups


def sort_newest_first(connection: Connection, rows: Sequence[PassageRow]) -> list[PassageRow]:
    """Sort `rows` by the dates that their sources state, and then by the numbers in their titles and locations."""
    dates = _load_source_dates(connection, rows)
    return sorted(rows, key=lambda row: _get_recency(row, dates), reverse=True)


def are_versions(connection: Connection, rows: Sequence[PassageRow]) -> bool:
    """Return whether the sources of `rows` are evidently versions of one page."""
    return _are_versions(rows, _load_source_dates(connection, rows))


@lru_cache(maxsize=5000)
def _remove_version_marks(context: str) -> str:
    return _VERSION_MARK.sub("", context)


def _cluster_similar_rows(query: SearchQuery, rows: Sequence[PassageRow]) -> list[list[PassageRow]]:
    """Cluster rows of different sources that share most words. A query that names one source keeps it apart."""
    clusters: list[tuple[set[str], set[str], list[PassageRow]]] = []
    for row in rows:
        words = set(_WORD.findall(row.text.lower()))
        # A bare number in the text does not count: "is the limit 30?" must not select the version that said 30.
        text_terms = {term for term in extract_index_terms(row.text) if not term.isdigit() and _NUMBER.search(term)}
        named_terms = query.term_weights.keys() & (text_terms | extract_index_terms(f"{row.alias} {row.context}"))
        for cluster_words, cluster_terms, cluster in clusters:
            is_similar = len(words & cluster_words) >= _MIN_SHARED_WORDS * len(words | cluster_words)
            if is_similar and named_terms == cluster_terms and all(row.source != other.source for other in cluster):
                cluster.append(row)
                break
        else:
            clusters.append((words, named_terms, [row]))
    return [cluster for _, _, cluster in clusters]


def _are_versions(rows: Sequence[PassageRow], dates: dict[int, date]) -> bool:
    """Return whether the sources are ordered by version marks, or form a series by their dates or file numbers."""
    is_marked = all(_VERSION_MARK.search(f"{row.title} {row.location}") for row in rows)
    has_one_path_pattern = len({_NUMBER.sub("", row.location) for row in rows}) == 1
    if is_marked and has_one_path_pattern:
        return True
    # Numbered files with no title in common are records, such as invoices, and not versions.
    is_numbered_series = has_one_path_pattern and bool(rows[0].context)
    return len(rows) >= _MIN_NUMBERED_SERIES_LENGTH and (is_numbered_series or len(set(dates.values())) == len(rows))


def _group_identical_rows(rows: Sequence[PassageRow]) -> list[list[PassageRow]]:
    rows_by_text: dict[str, list[PassageRow]] = defaultdict(list)
    for row in rows:
        rows_by_text[row.text].append(row)
    return list(rows_by_text.values())


def _load_source_dates(connection: Connection, rows: Sequence[PassageRow]) -> dict[int, date]:
    """Return the date that each source states at its top or in its name."""
    from scholiast.text.source_dates import DATELINE_SEARCH_CHARACTERS, find_source_date

    locations = {row.source: row.location for row in rows}
    heads: dict[int, str] = defaultdict(str)
    for source_ids in split_into_batches(list(locations)):
        is_at_top = passages.c.source.in_(source_ids) & (passages.c.start < DATELINE_SEARCH_CHARACTERS)
        for source_id, text in connection.execute(select(passages.c.source, passages.c.text).where(is_at_top)):
            heads[source_id] += f"{text[:DATELINE_SEARCH_CHARACTERS]}\n"
    dates = {source_id: find_source_date("", heads[source_id], location) for source_id, location in locations.items()}
    return {source_id: source_date.first_day for source_id, source_date in dates.items() if source_date}


def _get_preference(row: PassageRow, dates: dict[int, date], quality_rules: QualityRules) -> tuple[Any, ...]:
    quality_rank = get_args(Quality).index(quality_rules.get_level(row.origin))
    return quality_rank, *_get_recency(row, dates)


def _get_recency(row: PassageRow, dates: dict[int, date]) -> tuple[date, list[int], str]:
    version_numbers = [int(number[:18]) for number in _NUMBER.findall(f"{row.title} {row.location}")]
    return dates.get(row.source, date.min), version_numbers, row.location
