"""Choosing what to quote: the probability that each segment has the answer, and the likeliest within a budget."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scholiast.documents.document import QUOTED_LOCATOR
from scholiast.knowledge.linear_models import Features, compute_score
from scholiast.knowledge.locators import find_span_origin
from scholiast.knowledge.quote_completion import QuotedSpan, complete_segment
from scholiast.knowledge.retrieval import (
    RankedPassage,
    compute_heading_match,
    compute_segment_coverage,
    rerank_segments,
)
from scholiast.knowledge.segments import Segment, get_heading_terms
from scholiast.search.encoders import Reranker
from scholiast.search.hybrid_index import SearchQuery

QUOTE_BUDGET = 900  # in characters of prose. Only the completion of the likeliest segment may exceed it.
_MAX_QUOTE_COUNT = 4
_PASSAGE_COUNT = 5
_EXTRA_RERANK_COUNT = 6  # segments that are reranked here, besides the one of each passage that ranking chose
_MIN_RERANK_PROBABILITY = 0.003
_MIN_PROBABILITY_RATIO = 0.02  # relative to the likeliest segment
_MIN_ROW_LOGIT_GAP = -0.6  # in tens of logits, relative to the best segment
_STRUCTURED_TEXT_DISCOUNT = 0.5
_NEW_TERM_WEIGHT = 4
_QUOTED_HISTORY_PENALTY = 1.5  # in log-odds
_MIN_SECOND_HOP_COVERAGE = 0.1


@dataclass(eq=False)
class ScoredSegment:
    passage: RankedPassage
    segment: Segment
    features: Features
    probability: float = 0


def score_segments(
    query: SearchQuery, ranking: Sequence[RankedPassage], reranker: Reranker | None
) -> list[ScoredSegment]:
    """Return the segments of the top passages in `ranking`, the likeliest first."""
    top_passages = ranking[:_PASSAGE_COUNT]
    scored = _compute_probabilities(query, top_passages)
    if reranker:
        plausible = [each for each in scored if each.probability >= _MIN_RERANK_PROBABILITY]
        pending = [(each.passage, each.segment) for each in plausible if each.segment not in each.passage.rerank_logits]
        rerank_segments(reranker, query, pending[:_EXTRA_RERANK_COUNT])
        scored = _compute_probabilities(query, top_passages)
    return scored


def select_quotes(
    query: SearchQuery, scored: Sequence[ScoredSegment], section: Sequence[RankedPassage], budget: int
) -> list[QuotedSpan]:
    """Return the spans to quote, in `budget` characters. `section` surrounds the likeliest segment's passage."""
    best, *others = scored
    primary_spans = complete_segment(best.passage, best.segment, section)
    selected = list(primary_spans)
    # The second half of a question that spans documents does not look like an answer to the whole question.
    second_hop = [each for each in others if each.passage.added_query_coverage >= _MIN_SECOND_HOP_COVERAGE][:1]
    likely = [each for each in others if each.probability >= _MIN_PROBABILITY_RATIO * best.probability]
    likely = [each for each in likely if not _is_unrelated_row(query, each, best)]
    if not _is_quoted_history(best):
        likely = [
            each
            for each in likely
            if each.passage.row.source != best.passage.row.source or not _is_quoted_history(each)
        ]
    # A comparison needs each of its subjects, so a segment that adds a query term goes before one that repeats them.
    covered_terms = _get_terms(best)
    likely.sort(
        key=lambda each: (
            -each.probability * (1 + _NEW_TERM_WEIGHT * query.compute_coverage(_get_terms(each) - covered_terms))
        )
    )
    quoted_texts = {best.segment.text}
    for candidate in second_hop + likely:
        segment = candidate.segment
        if segment.text in quoted_texts:
            continue
        bare_span = QuotedSpan(candidate.passage, segment.kind, segment.start, segment.end, segment.columns)
        is_in_section = candidate.passage in section
        completed_spans = complete_segment(
            candidate.passage, segment, section if is_in_section else [candidate.passage]
        )
        # Prose can stand alone. A command or a step without its context can mislead.
        is_self_contained = segment.kind == "paragraph" and not bare_span.text.endswith((":", "```"))
        for spans in [completed_spans, [bare_span]] if is_self_contained else [completed_spans]:
            merged = merge_spans(selected + spans)
            if sum(map(_compute_reading_cost, merged)) <= budget and len(merged) <= _MAX_QUOTE_COUNT:
                selected += spans
                quoted_texts.add(segment.text)
                break
    # The unit around the likeliest segment comes first.
    return sorted(merge_spans(selected), key=lambda span: not any(span.overlaps_span(other) for other in primary_spans))


def _is_unrelated_row(query: SearchQuery, scored: ScoredSegment, best: ScoredSegment) -> bool:
    """Return whether `scored` is a row that is likely only because its table is. Beside the answer it could mislead."""
    features = scored.features
    is_supported = features["is_reranked"] and features["logit_gap"] > _MIN_ROW_LOGIT_GAP
    query_terms = query.term_weights.keys()
    is_weaker_sibling = (
        best.features["is_row"]
        and scored.passage.row.source == best.passage.row.source
        and query_terms & scored.segment.terms < query_terms & best.segment.terms
    )
    return bool(features["is_row"] and (is_weaker_sibling or not is_supported))


def _is_quoted_history(scored: ScoredSegment) -> bool:
    """Return whether `scored` is in an earlier message that an email quotes, which its new text may supersede."""
    segment = scored.segment
    return find_span_origin(scored.passage.row.locators, segment.start, segment.end).locator == QUOTED_LOCATOR


def _compute_reading_cost(span: QuotedSpan) -> float:
    """Return the length of `span` in characters of prose. Rows, listings and list items are scanned more quickly."""
    structured_blocks = [block for block in span.passage.blocks if block.kind != "paragraph"]
    structured_length = sum(
        max(min(block.end, span.end) - max(block.start, span.start), 0) for block in structured_blocks
    )
    return len(span) - _STRUCTURED_TEXT_DISCOUNT * structured_length


def _compute_probabilities(query: SearchQuery, top_passages: Sequence[RankedPassage]) -> list[ScoredSegment]:
    best_logit = max((logit for passage in top_passages for logit in passage.rerank_logits.values()), default=0)
    scored = []
    for passage in top_passages:
        heading_match = compute_heading_match(query, passage)
        coverages = [compute_segment_coverage(query, passage, segment) for segment in passage.segments]
        for position, segment in enumerate(passage.segments):
            logit = passage.rerank_logits.get(segment)
            follows_prose = position > 0 and not segment.columns
            features = {
                "passage_score": passage.score - top_passages[0].score,
                "is_reranked": float(logit is not None),
                "logit_gap": 0 if logit is None else (logit - best_logit) / 10,
                "coverage": coverages[position],
                "own_coverage": query.compute_coverage(segment.terms),
                "previous_coverage": coverages[position - 1] if follows_prose else 0,
                "is_first": float(position == 0),
                "opens_matching_section": heading_match if position == 0 and passage.row.opens else 0,
                "log_length": math.log(segment.end - segment.start) / 5,
                "log_segment_count": math.log(len(passage.segments)),
                "is_row": float(segment.kind in ("table", "record")),
            }
            scored.append(ScoredSegment(passage, segment, features))
    weights = [
        math.exp(compute_score("segment", each.features) - _QUOTED_HISTORY_PENALTY * _is_quoted_history(each))
        for each in scored
    ]
    total_weight = sum(weights)
    for each, weight in zip(scored, weights, strict=True):
        each.probability = weight / total_weight
    return sorted(scored, key=lambda each: -each.probability)


def merge_spans(spans: Sequence[QuotedSpan]) -> list[QuotedSpan]:
    """Join spans that overlap or adjoin. Sections keep the order of `spans`, and each reads in document order."""
    sections = list(dict.fromkeys(_get_section(span) for span in spans))
    merged: list[QuotedSpan] = []
    for span in sorted(
        spans, key=lambda span: (sections.index(_get_section(span)), span.passage.row.start + span.start)
    ):
        previous = merged[-1] if merged else None
        if previous and _can_merge(previous, span):
            end = max(previous.end, span.end)
            merged[-1] = QuotedSpan(previous.passage, previous.kind, previous.start, end, previous.columns)
        else:
            merged.append(span)
    return merged


def _can_merge(span: QuotedSpan, next_span: QuotedSpan) -> bool:
    """Return whether the spans overlap or adjoin. Adjoining rows stay apart, so that each cites its locator."""
    row = span.passage.row
    if row.id != next_span.passage.row.id or row.text[span.end : next_span.start].strip():
        return False
    locator = find_span_origin(row.locators, span.start, span.end).locator
    next_locator = find_span_origin(row.locators, next_span.start, next_span.end).locator
    return next_span.start < span.end or locator == next_locator


def _get_terms(scored: ScoredSegment) -> frozenset[str]:
    return scored.segment.terms | get_heading_terms(scored.passage.row.context)


def _get_section(span: QuotedSpan) -> tuple[int, str]:
    return span.passage.row.source, span.passage.row.heading
