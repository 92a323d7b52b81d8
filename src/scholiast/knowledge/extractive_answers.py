"""Answering without a chat model: each part of a question gets exact quotes, or is declined."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sqlalchemy import Connection

from scholiast.knowledge.answers import Answer, Citation, create_unknown_answer, format_numbered_quote
from scholiast.knowledge.confidence import (
    compute_confidence_features,
    has_missing_subject,
    is_confident,
    is_confident_without_reranker,
)
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.feedback.guidance import Guidance
from scholiast.knowledge.linear_models import Features
from scholiast.knowledge.query_terms import QuestionTerm, correct_typos, extract_question_terms, find_missing_terms
from scholiast.knowledge.question_parts import QuestionPart, split_question
from scholiast.knowledge.quote_completion import QuotedSpan
from scholiast.knowledge.quote_selection import QUOTE_BUDGET, ScoredSegment, score_segments, select_quotes
from scholiast.knowledge.retrieval import SCORED_COUNT, RankedPassage, load_section_neighbors, rank_passages
from scholiast.search.hybrid_index import HybridIndex, SearchQuery
from scholiast.store.trust import TrustRules

_NEIGHBOR_COUNT = 4  # passages on each side, into which a procedure may continue
_MULTI_PART_BUDGET = 1400
_ANTECEDENT_TERM_COUNT = 2


@dataclass
class PartResult:
    """The outcome for one part of a question."""

    ranking: list[RankedPassage]
    missing_terms: list[QuestionTerm]
    scored: list[ScoredSegment] = field(default_factory=list)
    spans: list[QuotedSpan] = field(default_factory=list)
    features: Features = field(default_factory=dict)  # empty unless the confidence model decided
    is_answered: bool = False


def create_extractive_answer(knowledge_base: KnowledgeBase, question: str, guidance: Guidance) -> Answer:
    """Answer `question` with exact quotes from `knowledge_base`, or return an answer with the status "unknown".

    Text that `guidance` rejects is not quoted.
    """
    index = knowledge_base.index
    index.synchronize()
    corrected = correct_typos(index, question)
    parts = split_question(corrected.text)
    queries = [index.add_synonyms(index.prepare_query(_resolve_pronoun(index, part))) for part in parts]
    budget = QUOTE_BUDGET if len(parts) == 1 else _MULTI_PART_BUDGET // len(parts)
    with knowledge_base.database.read() as connection:
        results = [answer_part(connection, index, query, budget, guidance) for query in queries]
        trust_rules = TrustRules(connection, knowledge_base.file_marks)
    notes = [f'I read "{typo}" as "{word}".' for typo, word in corrected.corrections.items()]
    # In an answered part, a common word that no source has is the asker's synonym, and not a key term.
    missing_terms = [
        term.text
        for result in results
        for term in result.missing_terms
        if not result.is_answered or term.kind in ("identifier", "name")
    ]
    missing_terms = list(dict.fromkeys(missing_terms))
    if missing_terms and len(index.keyword_index):
        notes.append(f"No source mentions {', '.join(f'"{term}"' for term in missing_terms)}.")
    answered = [result for result in results if result.is_answered]
    if not answered:
        answer = create_unknown_answer(index, results[0].ranking, trust_rules)
        text = " ".join([answer.text, *notes])
        return replace(answer, text=text, missing_terms=tuple(missing_terms), notes=tuple(notes))
    unanswered_parts = [part.text for part, result in zip(parts, results, strict=True) if not result.is_answered]
    notes += [f"I don't know the answer to this part: {text}" for text in unanswered_parts]
    citations = _create_citations(answered, trust_rules)
    quotes = [format_numbered_quote(citation, number) for number, citation in enumerate(citations, 1)]
    superseded = {source: None for result in answered for span in result.spans for source in span.passage.duplicates}
    if superseded:
        notes.append(f"Copies or older versions in {len(superseded)} more of the sources are not quoted.")
    return Answer(
        status="answered",
        text="\n\n".join(quotes + notes),
        citations=citations,
        degraded=index.list_degradation_warnings(),
        missing_terms=tuple(missing_terms),
        unanswered_parts=tuple(unanswered_parts),
        superseded=tuple(superseded),
        notes=tuple(notes),
    )


def answer_part(
    connection: Connection, index: HybridIndex, query: SearchQuery, budget: int, guidance: Guidance | None = None
) -> PartResult:
    """Choose about `budget` characters of quotes for `query`. A low-rated source is used only if no other answers."""
    guidance = guidance or Guidance()
    ranking = guidance.exclude_rejected_text(rank_passages(connection, index, query, SCORED_COUNT))
    terms = extract_question_terms(index, query.text)
    missing_terms = find_missing_terms(index, terms, "\n".join(passage.text_with_context for passage in ranking))
    result = PartResult(ranking, missing_terms)
    if not ranking or has_missing_subject(terms, missing_terms):
        return result
    preferred = [passage for passage in ranking if passage.quality != "low"]
    reranker = index.encoders.select_reranker(query.text, ranking[0].text_with_context)
    for candidates in [preferred, ranking] if 0 < len(preferred) < len(ranking) else [ranking]:
        result.scored = score_segments(query, candidates, reranker)
        best = result.scored[0]
        earlier, later = load_section_neighbors(connection, best.passage, _NEIGHBOR_COUNT)
        spans = select_quotes(query, result.scored, [*earlier, best.passage, *later], budget)
        if any(map(guidance.is_rejected, spans)):  # completing a segment can add rejected text that adjoins it
            segment = best.segment
            spans = [QuotedSpan(best.passage, segment.kind, segment.start, segment.end, segment.columns)]
        result.spans = spans
        if reranker:
            result.features = compute_confidence_features(
                reranker, query, candidates, best, result.spans, terms, missing_terms
            )
            result.is_answered = is_confident(result.features)
        else:
            result.is_answered = is_confident_without_reranker(index, query, best)
        if result.is_answered:
            break
    return result


def _resolve_pronoun(index: HybridIndex, part: QuestionPart) -> str:
    """Append the rarest terms of the previous part, which are the likeliest antecedents of a pronoun in `part`."""
    terms = extract_question_terms(index, part.antecedent)
    get_frequency = index.keyword_index.get_document_frequency
    known_terms = [term for term in terms if all(map(get_frequency, term.stems))]
    known_terms.sort(key=lambda term: (term.kind not in ("identifier", "name"), min(map(get_frequency, term.stems))))
    return " ".join([part.text, *(term.text for term in known_terms[:_ANTECEDENT_TERM_COUNT])])


def _create_citations(results: Sequence[PartResult], trust_rules: TrustRules) -> tuple[Citation, ...]:
    citations: list[Citation] = []
    for result in results:
        for span in result.spans:
            citation = _create_citation(span, result.scored[0], trust_rules)
            if not any(_contains_span(other, citation) for other in citations):
                citations.append(citation)
    return tuple(citations)


def _contains_span(outer: Citation, inner: Citation) -> bool:
    return outer.source == inner.source and outer.start <= inner.start and inner.end <= outer.end


def _create_citation(span: QuotedSpan, best: ScoredSegment, trust_rules: TrustRules) -> Citation:
    segment = best.segment
    contains_best = span.passage is best.passage and span.start <= segment.start and segment.end <= span.end
    highlight = None
    if contains_best and segment.end - segment.start < len(span):
        highlight = (segment.start - span.start, segment.end - span.start)
    return span.to_citation(trust_rules, highlight)
