"""References from a query or a passage to other sources, by name or by link, and the passages that they resolve to."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from urllib.parse import unquote, urljoin

from sqlalchemy import Connection, func, select

from scholiast.knowledge.source_names import find_source_mentions, normalize_source_name
from scholiast.search.hybrid_index import HybridIndex, SearchQuery
from scholiast.store.array_parameters import create_membership_condition
from scholiast.store.locations import is_url, normalize_url
from scholiast.store.schema.sources import passages, source_names, sources
from scholiast.text.tokenization import stem_words

_FULL_CONFIDENCE_IDF_RATIO = 1.25  # a name is unambiguous once its total IDF is this multiple of the maximum term IDF
_SHORT_SOURCE_PASSAGE_COUNT = 4  # a reference to a source this short is as precise as a reference to one passage
_MAX_PASSAGES_PER_REFERENCE = 400  # a reference to more passages than this is too imprecise to use
_MAX_RESULTS_PER_REFERENCE = 2  # if several sources share the name; otherwise 1
_MAX_REFERENCES = 24

_LOCATION_QUERY = select(sources.c.id).where(create_membership_condition(sources.c.location, "locations"))
_PAGE_NAME_QUERY = (
    select(source_names.c.source)
    .where(create_membership_condition(source_names.c.name, "names"))
    .limit(_MAX_REFERENCES)
)
_HAS_LISTED_SOURCE = create_membership_condition(passages.c.source, "source_ids")
_PASSAGE_COUNT_QUERY = select(passages.c.source, func.count()).where(_HAS_LISTED_SOURCE).group_by(passages.c.source)
_PASSAGE_SOURCE_QUERY = select(passages.c.id, passages.c.source).where(_HAS_LISTED_SOURCE)


@dataclass(frozen=True)
class SourceReference:
    """A name or a link, with the sources that it can refer to."""

    source_ids: tuple[int, ...]
    confidence: float  # from 0 to 1


def find_name_references(
    connection: Connection, index: HybridIndex, text: str, *, is_query: bool
) -> list[SourceReference]:
    """Find the source names in `text`, each with a confidence that grows with its IDF in `index`.

    If `is_query`, lowercase names count too, at half the confidence. In a document they are ordinary words.
    """
    full_confidence_idf = _FULL_CONFIDENCE_IDF_RATIO * math.log(1 + len(index.keyword_index))
    references = []
    for mention in find_source_mentions(connection, text, capitalized_only=not is_query):
        name_idf = sum(map(index.keyword_index.compute_idf, set(stem_words(mention.name))))
        confidence = min(1.0, name_idf / full_confidence_idf)
        if not mention.is_capitalized:
            confidence /= 2
        references.append(SourceReference(mention.source_ids, confidence))
    return references


def find_link_references(connection: Connection, location: str, links: Sequence[str]) -> list[SourceReference]:
    """Find the sources that `links` point to from the source at `location`.

    A link is a path, a URL or the name of a wiki page. The confidence falls as the number of targets grows.
    """
    targets = {link.partition("#")[0] for link in links} - {""}
    if not targets:
        return []
    target_locations = {resolve_link(location, target) for target in targets} - {location}
    wiki_targets = [target for target in targets if "." not in target]
    page_names = {normalize_source_name(target + suffix) for target in wiki_targets for suffix in ("", ".md")}
    source_ids = set(connection.scalars(_LOCATION_QUERY, {"locations": target_locations}))
    if page_names:
        source_ids.update(connection.scalars(_PAGE_NAME_QUERY, {"names": page_names}))
    return [SourceReference((source_id,), 1 / math.sqrt(len(source_ids))) for source_id in sorted(source_ids)]


def resolve_references(
    connection: Connection, index: HybridIndex, query: SearchQuery, references: Sequence[SourceReference]
) -> dict[int, float]:
    """Select the passages that best match `query` in each of `references`. Return a confidence by passage id."""
    if not references:
        return {}
    top_references = sorted(references, key=lambda reference: -reference.confidence)[:_MAX_REFERENCES]
    passage_counts = {
        reference: passage_count
        for reference, passage_count in _count_passages(connection, top_references).items()
        if 0 < passage_count <= _MAX_PASSAGES_PER_REFERENCE
    }
    source_id_by_passage = _load_passage_sources(connection, passage_counts)
    scores: dict[int, float] = {}
    if any(passage_count > 1 for passage_count in passage_counts.values()):
        scores = index.find_candidates(query, len(source_id_by_passage), allowed_ids=list(source_id_by_passage))
    ranked_ids = sorted(source_id_by_passage, key=lambda passage_id: (-scores.get(passage_id, 0), passage_id))

    confidences: dict[int, float] = {}
    for reference, passage_count in passage_counts.items():
        source_ids = set(reference.source_ids)
        ambiguity = max(len(source_ids), passage_count / _SHORT_SOURCE_PASSAGE_COUNT)
        confidence = reference.confidence / math.sqrt(ambiguity)
        matching_ids = [passage_id for passage_id in ranked_ids if source_id_by_passage[passage_id] in source_ids]
        result_count = min(len(source_ids), _MAX_RESULTS_PER_REFERENCE)
        for passage_id in matching_ids[:result_count]:
            confidences[passage_id] = max(confidences.get(passage_id, 0), confidence)
    return confidences


def _count_passages(connection: Connection, references: Sequence[SourceReference]) -> dict[SourceReference, int]:
    rows = connection.execute(_PASSAGE_COUNT_QUERY, {"source_ids": _list_source_ids(references)}).all()
    counts_by_source = dict[int, int](rows)
    return {
        reference: sum(counts_by_source.get(source_id, 0) for source_id in reference.source_ids)
        for reference in references
    }


def _load_passage_sources(connection: Connection, references: Iterable[SourceReference]) -> dict[int, int]:
    rows = connection.execute(_PASSAGE_SOURCE_QUERY, {"source_ids": _list_source_ids(references)}).all()
    return dict[int, int](rows)


def _list_source_ids(references: Iterable[SourceReference]) -> list[int]:
    return [source_id for reference in references for source_id in reference.source_ids]


def resolve_link(base_location: str, target: str) -> str:
    if not is_url(base_location) and not is_url(target):
        return os.path.normpath(os.path.join(os.path.dirname(base_location), unquote(target)))
    try:
        return normalize_url(urljoin(base_location, target))
    except ValueError:
        return target  # a malformed URL matches no source
