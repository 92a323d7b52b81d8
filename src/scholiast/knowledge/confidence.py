"""Deciding whether the chosen quotes answer the question, or whether to decline."""

import math
import re
from collections.abc import Sequence
from statistics import median

from scholiast.knowledge.linear_models import Features, compute_score
from scholiast.knowledge.query_terms import QuestionTerm
from scholiast.knowledge.quote_completion import QuotedSpan
from scholiast.knowledge.quote_selection import ScoredSegment
from scholiast.knowledge.retrieval import RankedPassage, compute_heading_match
from scholiast.knowledge.segments import format_for_reranker
from scholiast.search.encoders import Reranker
from scholiast.search.hybrid_index import HybridIndex, SearchQuery
from scholiast.text.tokenization import extract_index_terms

# In a longer text, such as a pasted error message, an unknown name is as likely to be the asker's own.
_MAX_SHORT_QUESTION_TERM_COUNT = 8
_UNRELATED_LOGIT = -11.0  # what the reranker gives unrelated text
_MIN_RERANKED_COUNT = 8
_MIN_COVERAGE_WITHOUT_RERANKER = 0.5
_MIN_SIMILARITY_WITHOUT_RERANKER = 0.35


def has_missing_subject(terms: Sequence[QuestionTerm], missing_terms: Sequence[QuestionTerm]) -> bool:
    """Return whether the question is about an identifier or a name that no source contains."""
    is_short = len(terms) <= _MAX_SHORT_QUESTION_TERM_COUNT
    return is_short and any(term.kind in ("identifier", "name") for term in missing_terms)


def compute_confidence_features(
    reranker: Reranker,
    query: SearchQuery,
    ranking: Sequence[RankedPassage],
    best: ScoredSegment,
    spans: Sequence[QuotedSpan],
    terms: Sequence[QuestionTerm],
    missing_terms: Sequence[QuestionTerm],
) -> Features:
    """Return the evidence that `spans`, which were chosen around the segment `best`, answer `query`."""
    logits = [max(passage.rerank_logits.values()) for passage in ranking if passage.rerank_logits]
    if 0 < len(logits) < _MIN_RERANKED_COUNT:  # a tiny collection leaves time for a closer look
        logits[logits.index(max(logits))] = max(*logits, _score_best_line(reranker, query, best))
    logits += [_UNRELATED_LOGIT] * (_MIN_RERANKED_COUNT - len(logits))
    quoted_terms = extract_index_terms(" ".join(f"{span.passage.row.context} {span.text}" for span in spans))
    nearby_terms = quoted_terms | best.passage.terms
    absent_terms = [term for term in terms if not term.stems <= nearby_terms]
    absent_numbers = set(filter(str.isdigit, query.terms.words)) - nearby_terms
    ablation_gain = _compute_ablation_gain(reranker, query, best, absent_terms) / 10
    term_count = max(len(terms), 1)
    return {
        "bias": 1,
        "best_logit": max(logits) / 10,
        "logit_margin": (max(logits) - median(logits)) / 10,
        "score_margin": _compute_score_margin(ranking),
        "segment_coverage": best.features["coverage"],
        "heading_match": compute_heading_match(query, best.passage),
        "has_absent_name": float(any(term.kind in ("identifier", "name") for term in absent_terms)),
        "has_absent_number": float(bool(absent_numbers)),
        "has_missing_rare_word": float(any(term.kind != "common_word" for term in missing_terms)),
        "segment_probability": best.probability,
        "log_term_count": math.log(term_count),
        "ablation_gain": ablation_gain,
        "missing_ablation_gain": ablation_gain if missing_terms else 0,
        "short_ablation_gain": ablation_gain * 3 / max(term_count, 3),
    }


def _score_best_line(reranker: Reranker, query: SearchQuery, best: ScoredSegment) -> float:
    """Return the logit of the line of `best` that covers most of `query`, without the other lines that dilute it."""
    line = max(best.segment.text.split("\n"), key=lambda line: query.compute_coverage(extract_index_terms(line)))
    [logit] = reranker.score_texts(query.text, [line])
    return logit


def _compute_score_margin(ranking: Sequence[RankedPassage]) -> float:
    """Return the lead of the top passage over the first that was not reranked, or over one that matches nothing."""
    if len(ranking) > _MIN_RERANKED_COUNT:
        return ranking[0].score - ranking[_MIN_RERANKED_COUNT].score
    return compute_score("passage", ranking[0].features | {"log_length": 0})


def _compute_ablation_gain(
    reranker: Reranker, query: SearchQuery, best: ScoredSegment, absent_terms: Sequence[QuestionTerm]
) -> float:
    """Return how much better `best` answers the query without its rarest term that the quotes lack.

    Removing a synonym changes little. Removing the subject, as in "hotel limit in Paris", leaves a question that the
    text about other cities answers well.
    """
    logit = best.passage.rerank_logits.get(best.segment)
    if logit is None or not absent_terms:
        return 0
    rarest_term = max(absent_terms, key=lambda term: query.compute_coverage(term.stems) / len(term.stems))
    text = format_for_reranker(best.segment, best.passage.row.context, frozenset(query.term_weights))
    [ablated_logit] = reranker.score_texts(
        re.sub(rf"(?<!\w){re.escape(rarest_term.text)}(?!\w)", "", query.text), [text]
    )
    return max(ablated_logit - logit, 0)


def is_confident(features: Features) -> bool:
    return compute_score("confidence", features) > 0


def is_confident_without_reranker(index: HybridIndex, query: SearchQuery, best: ScoredSegment) -> bool:
    """Decide by keywords and embeddings alone, as for a script that the reranker cannot read.

    Question words are in no small corpus, and only English ones are filtered out. So a term that is in no source
    weighs half as much as the average one, not the most.
    """
    get_frequency = index.keyword_index.get_document_frequency
    weights = {term: weight for term, weight in query.term_weights.items() if get_frequency(term)}
    if not weights:
        coverage = 0.0
    else:
        missing_weight = (len(query.term_weights) - len(weights)) * sum(weights.values()) / len(weights) / 2
        covered_weight = sum(weight for term, weight in weights.items() if term in best.passage.terms)
        coverage = covered_weight / (sum(weights.values()) + missing_weight)
    similarity = best.passage.features.get("similarity", 0)
    return coverage >= _MIN_COVERAGE_WITHOUT_RERANKER or similarity >= _MIN_SIMILARITY_WITHOUT_RERANKER
