"""Passage ranking: hybrid search, duplicate collapsing, a linear model with a reranker, and reference expansion."""

import math
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import Any, Literal

from sqlalchemy import Connection, Row, Select, func, select

from scholiast.core.errors import MisuseError
from scholiast.knowledge.chunking import HEADING_SEPARATOR
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.duplicates import group_duplicates
from scholiast.knowledge.linear_models import Features, compute_score
from scholiast.knowledge.locators import find_span_origin
from scholiast.knowledge.query_terms import correct_typos, find_rare_identifiers
from scholiast.knowledge.segments import Segment, format_for_reranker, get_heading_terms, split_into_segments
from scholiast.knowledge.source_links import find_link_references, find_name_references, resolve_references
from scholiast.knowledge.source_repository import Quality, QualityRules
from scholiast.knowledge.spans import BlockSpan
from scholiast.search.encoders import Reranker
from scholiast.search.hybrid_index import HybridIndex, SearchQuery, SearchResults
from scholiast.store.array_parameters import create_membership_condition
from scholiast.store.schema.sources import passages, sources
from scholiast.store.trust import TrustLabel, TrustRules
from scholiast.text.tokenization import QueryTerms, extract_index_terms, extract_query_terms

SCORED_COUNT = 24  # top candidates that the linear model scores
_RERANK_COUNT = 8  # reranking more gained nothing on the benchmarks, and is most of the time
_MAX_CANDIDATE_COUNT = 1600  # searched only when duplicates crowd out the other candidates
_MIN_CANDIDATE_COUNT = 50
_EXPANSION_SEED_COUNT = 3  # top passages whose references are followed

# Weights of the boosts that are added to a candidate's hybrid search score, which is at most 1.
_QUALITY_BOOSTS = {"low": -0.4, "normal": 0.0, "high": 0.2}
_NAME_MATCH_WEIGHT = 2.0
_EXACT_MATCH_WEIGHT = 2.5
_HEADING_MATCH_WEIGHT = 0.3
_IDENTIFIER_SCORE_MARGIN = 1.0
_LINK_WEIGHT = 7.5
_LINK_COVERAGE_WEIGHT = 9.0
_HYPERLINK_DISCOUNT = 0.4  # a manual links to much that is merely related
_LINK_SCORE_DECAY = 1.8  # a seed that scores this far below the top passage gives 1/e of the link boost
_MIN_SEED_WEIGHT = 0.3  # below this, the boosts would not repay the lookups
_LINK_SCORE_MARGIN = 0.01  # keeps a referenced passage below the top passage

_PASSAGE_QUERY = select(passages, *sources.c["location", "origin", "title"]).join(sources)
_PASSAGES_BY_ID_QUERY = _PASSAGE_QUERY.where(create_membership_condition(passages.c.id, "ids"))


@dataclass(frozen=True)
class SearchHit:
    """A passage in the results of a search."""

    source: str
    title: str
    heading: str
    page: int | None
    text: str
    score: float  # comparable only between the hits of one search
    start: int
    end: int
    columns: str  # the table header, if `text` starts in the middle of a table
    trust: TrustLabel
    duplicates: tuple[str, ...] = ()  # the sources of the copies and older versions that this passage represents
    locator: str = ""  # such as "row 12 to row 30"
    is_ocr: bool = False  # whether any of `text` was recognized in an image
    feedback: Literal["", "right", "wrong"] = ""  # the owner's judgement of this passage as an answer to the query


@dataclass(eq=False)
class RankedPassage:
    """A stored passage with its ranking state for one query."""

    row: Row[Any]  # a row of `passages`, with its source's location, origin and title
    score: float
    quality: Quality = "normal"
    duplicates: tuple[str, ...] = ()
    features: Features = field(default_factory=dict)  # empty unless the linear model scored the passage
    rerank_logits: dict[Segment, float] = field(default_factory=dict)
    # The fraction of the query that this passage covers and the top passage lacks, if the top passage references it.
    added_query_coverage: float = 0

    @property
    def text_with_context(self) -> str:
        return f"{self.row.context}\n{self.row.text}"

    @cached_property
    def blocks(self) -> tuple[BlockSpan, ...]:
        return tuple(BlockSpan(*block) for block in self.row.blocks)

    @cached_property
    def segments(self) -> tuple[Segment, ...]:
        return split_into_segments(self.row.text, self.blocks, self.row.columns)

    @cached_property
    def terms(self) -> frozenset[str]:
        return _extract_passage_terms(self.text_with_context)

    def to_search_hit(self, trust_rules: TrustRules) -> SearchHit:
        """Convert to the public result type, with the trust label that `trust_rules` gives the source."""
        row = self.row
        origin = find_span_origin(row.locators, 0, len(row.text))
        return SearchHit(
            source=row.location,
            title=row.title,
            heading=row.heading,
            page=row.page,
            text=row.text,
            score=round(self.score, 4),
            start=row.start,
            end=row.start + len(row.text),
            columns=row.columns,
            trust=trust_rules.get_label(row.origin),
            duplicates=self.duplicates,
            locator=origin.locator,
            is_ocr=origin.is_ocr,
        )


def search_passages(knowledge_base: KnowledgeBase, text: str, limit: int, rerank: bool) -> SearchResults[SearchHit]:
    """Return the `limit` highest-ranked passages for the query `text`.

    Without `rerank`, the cross-encoder is skipped, and the index may be stale while an ingestion is running.
    """
    if limit < 1:
        raise MisuseError(f"The limit must be 1 or more, not {limit}.")
    index = knowledge_base.index
    if not index.is_current():
        index.synchronize(allow_stale=not rerank and knowledge_base.is_ingestion_running())
    query = index.add_synonyms(index.create_query(correct_typos(index, text).text))
    if not rerank and not index.is_mostly_embedded():
        query = replace(query, vector=None)  # embedding the candidates on demand would take as long as reranking
    with knowledge_base.database.read() as connection:
        trust_rules = TrustRules(connection, knowledge_base.file_marks)
        ranking = rank_passages(connection, index, query, limit, rerank)
        hits = SearchResults(passage.to_search_hit(trust_rules) for passage in ranking)
    hits.query = query.text
    hits.degraded = index.list_degradation_warnings()
    return hits


def rank_passages(
    connection: Connection, index: HybridIndex, query: SearchQuery, limit: int, rerank: bool = True
) -> list[RankedPassage]:
    """Rank the passages in `index` for `query`, and return the top `limit` in descending order of score.

    If `rerank` is true and a reranker is available, the cross-encoder rescores the top candidates.
    """
    identifiers = find_rare_identifiers(index, query.text)
    candidates = _find_candidates(connection, index, query, identifiers, limit)
    ranking = _sort_by_score(candidates)
    if not ranking:
        return []
    _apply_linear_model(index, query, ranking)
    _promote_identifier_matches(identifiers, ranking)
    ranking = _sort_by_score(candidates)
    if rerank and (reranker := index.encoders.select_reranker(query.text, ranking[0].text_with_context)):
        _rerank_passages(reranker, query, ranking[:_RERANK_COUNT])
    _expand_references(connection, index, query, candidates)
    return _sort_by_score(candidates)[:limit]


def compute_segment_coverage(query: SearchQuery, passage: RankedPassage, segment: Segment) -> float:
    """Return the fraction of `query` that is in `segment` or in the headings above it."""
    terms = segment.terms | get_heading_terms(passage.row.context)
    return query.compute_coverage(terms) + query.compute_synonym_coverage(terms)


def rerank_segments(reranker: Reranker, query: SearchQuery, segments: list[tuple[RankedPassage, Segment]]) -> None:
    """Score each of `segments` against `query`, and store the result in its passage's `rerank_logits`."""
    query_terms = frozenset(query.term_weights)
    texts = [format_for_reranker(segment, passage.row.context, query_terms) for passage, segment in segments]
    for (passage, segment), logit in zip(segments, reranker.score_texts(query.text, texts), strict=True):
        passage.rerank_logits[segment] = logit


def compute_heading_match(query: SearchQuery, passage: RankedPassage) -> float:
    """Return the overlap of `query` and the innermost heading of `passage`: 1 if they have the same terms."""
    innermost_heading = passage.row.heading.rpartition(HEADING_SEPARATOR)[2]
    heading_terms = _extract_heading_terms(innermost_heading)
    matched_term_count = sum(term in query.term_weights for term in heading_terms)
    return query.compute_coverage(heading_terms) * matched_term_count / max(len(heading_terms), 1)


def load_section_neighbors(
    connection: Connection, passage: RankedPassage, count: int
) -> tuple[list[RankedPassage], list[RankedPassage]]:
    """Return up to `count` passages before and after `passage` in its section, in document order."""
    row = passage.row
    same_source = _PASSAGE_QUERY.where(passages.c.source == row.source).limit(count)
    earlier = same_source.where(passages.c.start < row.start).order_by(passages.c.start.desc())
    later = same_source.where(passages.c.start > row.start).order_by(passages.c.start)

    def load_in_section(statement: Select[Any]) -> list[RankedPassage]:
        rows = takewhile(lambda other: other.heading == row.heading, connection.execute(statement).all())
        return [RankedPassage(other, passage.score) for other in rows]

    return [] if row.opens else load_in_section(earlier)[::-1], load_in_section(later)


def load_overlapping_passages(connection: Connection, source_id: int, start: int, end: int) -> list[RankedPassage]:
    """Return the passages that overlap the span from `start` to `end` of the source `source_id`, in document order."""
    overlaps = (passages.c.start < end) & (passages.c.start + func.length(passages.c.text) > start)
    query = _PASSAGE_QUERY.where(passages.c.source == source_id, overlaps).order_by(passages.c.start)
    return [RankedPassage(row, 0) for row in connection.execute(query)]


def _find_candidates(
    connection: Connection, index: HybridIndex, query: SearchQuery, identifiers: set[str], limit: int
) -> dict[int, RankedPassage]:
    """Return the boosted hybrid search results, with one passage for each group of duplicates."""
    name_references = find_name_references(connection, index, query.text, is_query=True)
    name_scores = resolve_references(connection, index, query, name_references)
    quality_rules = QualityRules(connection)
    identifier_terms = tuple(sorted(identifiers))
    identifier_matches = index.keyword_index.search(QueryTerms(identifier_terms, identifier_terms), SCORED_COUNT)
    count = max(limit, _MIN_CANDIDATE_COUNT)
    while True:
        hybrid_scores = index.find_candidates(query, count)
        loaded = _load_candidates(connection, [*hybrid_scores, *name_scores, *identifier_matches], hybrid_scores)
        _add_match_boosts(query, loaded, name_scores)
        rows = [passage.row for passage in loaded.values()]
        groups = group_duplicates(connection, query, rows, quality_rules)
        if len(groups) >= max(limit, SCORED_COUNT) or len(hybrid_scores) < count or count >= _MAX_CANDIDATE_COUNT:
            break
        count *= 4
    candidates = {}
    for preferred_row, *other_rows in groups:
        passage = candidates[preferred_row.id] = loaded[preferred_row.id]
        passage.quality = quality_rules.get_level(preferred_row.origin)
        passage.duplicates = tuple(dict.fromkeys(row.location for row in other_rows))
        passage.score = max(loaded[row.id].score for row in (preferred_row, *other_rows))
        passage.score += _QUALITY_BOOSTS[passage.quality]
    return candidates


def _apply_linear_model(index: HybridIndex, query: SearchQuery, ranking: list[RankedPassage]) -> None:
    """Rescore the top of `ranking` from features that cost no model call. The rest stays below it, in order."""
    scored, remaining = ranking[:SCORED_COUNT], ranking[SCORED_COUNT:]
    similarities = index.compute_similarities(query, [passage.row.id for passage in scored])
    default_similarity = min(similarities.values(), default=0)  # for a passage that is not embedded yet
    source_totals: dict[int, float] = defaultdict(float)
    for passage in scored:
        source_totals[passage.row.source] += passage.score
    known_weights = {
        term: weight for term, weight in query.term_weights.items() if index.keyword_index.get_document_frequency(term)
    }
    rarest_term = max(known_weights, key=known_weights.__getitem__, default="")
    for passage in scored:
        passage.features = {
            "hybrid_score": passage.score,
            "similarity": similarities.get(passage.row.id, default_similarity),
            "coverage": query.compute_coverage(passage.terms),
            "log_length": math.log(len(passage.row.text)) / 5,
            "source_support": math.log1p(max(source_totals[passage.row.source] - passage.score, 0)),
            "rarest_term": known_weights[rarest_term] if rarest_term in passage.terms else 0,
            "synonym_coverage": query.compute_synonym_coverage(passage.terms),
            "opens_matching_section": compute_heading_match(query, passage) if passage.row.opens else 0,
            "rerank_gain": 0.0,
        }
    cutoff = scored[-1].score
    for passage in scored:
        passage.score = compute_score("passage", passage.features)
    offset = min(passage.score for passage in scored) - cutoff
    for passage in scored:
        passage.score -= offset
    for passage in remaining:
        passage.score = min(passage.score, cutoff - _LINK_SCORE_MARGIN)


def _promote_identifier_matches(identifiers: set[str], ranking: list[RankedPassage]) -> None:
    """Raise the passages that contain one of `identifiers`, such as an error code, until one of them leads."""
    matches = [passage for passage in ranking if identifiers & passage.terms] if identifiers else []
    if not matches:
        return
    best_other_score = max((passage.score for passage in ranking if passage not in matches), default=-math.inf)
    shortfall = best_other_score + _IDENTIFIER_SCORE_MARGIN - max(passage.score for passage in matches)
    for passage in matches:
        passage.score += max(shortfall, 0)


@lru_cache(maxsize=1000)
def _extract_passage_terms(text: str) -> frozenset[str]:
    return frozenset(extract_index_terms(text))


@lru_cache(maxsize=20_000)
def _extract_heading_terms(heading: str) -> tuple[str, ...]:
    return tuple(word for word in extract_query_terms(heading).words if not word.isdigit())


def _add_match_boosts(query: SearchQuery, candidates: dict[int, RankedPassage], name_scores: dict[int, float]) -> None:
    """Boost the candidates whose source name, heading or exact text matches `query`."""
    folded_query = query.text.casefold()
    for passage_id, passage in candidates.items():
        name_boost = _NAME_MATCH_WEIGHT * name_scores.get(passage_id, 0)
        heading_boost = _HEADING_MATCH_WEIGHT * compute_heading_match(query, passage)
        passage.score += name_boost + heading_boost
        if folded_query in passage.row.text.casefold():  # a prefilter, much faster than compiling a pattern
            passage.score += _EXACT_MATCH_WEIGHT * _count_exact_matches(query.text, passage.row.text)


def _count_exact_matches(query_text: str, text: str) -> int:
    """Count 1 if `text` contains `query_text` in any case, and 1 more if that has capitals and they match too."""
    pattern = rf"(?<![A-Za-z0-9]){re.escape(query_text)}(?![A-Za-z0-9])"
    matches_capitals = not query_text.islower() and bool(re.search(pattern, text))
    return bool(re.search(pattern, text, re.IGNORECASE)) + matches_capitals


def _rerank_passages(reranker: Reranker, query: SearchQuery, top_passages: list[RankedPassage]) -> None:
    """Raise each passage by the reranker's opinion of its segment that covers most of `query`."""
    best_segments = [(passage, _find_best_segment(query, passage)) for passage in top_passages]
    rerank_segments(reranker, query, best_segments)
    lowest_logit = min(passage.rerank_logits[segment] for passage, segment in best_segments)
    for passage, segment in best_segments:
        passage.features["rerank_gain"] = (passage.rerank_logits[segment] - lowest_logit) / 10
        passage.score += compute_score("passage", {"rerank_gain": passage.features["rerank_gain"]})


def _find_best_segment(query: SearchQuery, passage: RankedPassage) -> Segment:
    return max(
        passage.segments,
        key=lambda segment: (compute_segment_coverage(query, passage, segment), query.compute_coverage(segment.terms)),
    )


def _expand_references(
    connection: Connection, index: HybridIndex, query: SearchQuery, candidates: dict[int, RankedPassage]
) -> None:
    """Add to `candidates`, and boost, the passages that the top candidates name or link to.

    A multi-hop question can need a passage that shares no term with it, and that only a relevant passage references.
    """
    seeds = _sort_by_score(candidates)[:_EXPANSION_SEED_COUNT]
    collapsed = {location for passage in candidates.values() for location in passage.duplicates}
    boosted_scores: dict[int, float] = {}
    for seed in seeds:
        top_passage = seeds[0]
        seed_weight = math.exp((seed.score - top_passage.score) / _LINK_SCORE_DECAY)
        if seed_weight < _MIN_SEED_WEIGHT:
            break
        confidences = _find_referenced_passages(connection, index, query, seed.row)
        referenced = _load_candidates(connection, confidences.keys() - candidates.keys(), {})
        candidates |= {key: passage for key, passage in referenced.items() if passage.row.location not in collapsed}
        seed_terms = seed.terms
        for passage_id in confidences.keys() & candidates.keys():
            passage = candidates[passage_id]
            confidence = confidences[passage_id]
            added_coverage = query.compute_coverage(passage.terms - seed_terms)
            if seed is top_passage:
                passage.added_query_coverage = added_coverage * confidence
            boost = seed_weight * confidence * (_LINK_WEIGHT + _LINK_COVERAGE_WEIGHT * added_coverage)
            # A reference never ranks a passage above the top one.
            score_cap = top_passage.score - _LINK_SCORE_MARGIN / (1 + boost)
            boosted_score = min(passage.score + boost, score_cap)
            boosted_scores[passage_id] = max(boosted_scores.get(passage_id, 0), boosted_score)
    for passage_id, boosted_score in boosted_scores.items():
        candidates[passage_id].score = max(candidates[passage_id].score, boosted_score)


def _find_referenced_passages(
    connection: Connection, index: HybridIndex, query: SearchQuery, row: Row[Any]
) -> dict[int, float]:
    """Return a confidence by id for the passages of other sources that the passage `row` names or links to."""
    references = find_name_references(connection, index, row.text, is_query=False)
    for link in find_link_references(connection, row.location, row.links):
        references.append(replace(link, confidence=link.confidence * _HYPERLINK_DISCOUNT))
    external_references = [reference for reference in references if row.source not in reference.source_ids]
    return resolve_references(connection, index, query, external_references)


def _load_candidates(
    connection: Connection, passage_ids: Collection[int], scores: dict[int, float]
) -> dict[int, RankedPassage]:
    if not passage_ids:
        return {}
    rows = connection.execute(_PASSAGES_BY_ID_QUERY, {"ids": passage_ids}).all()
    return {row.id: RankedPassage(row, scores.get(row.id, 0)) for row in rows}


def _sort_by_score(candidates: dict[int, RankedPassage]) -> list[RankedPassage]:
    """Sort by descending score. Ties are broken by source location, then by offset."""
    return sorted(candidates.values(), key=lambda passage: (-passage.score, passage.row.location, passage.row.start))
