"""Resolving the owner's description of a passage (a quote, a section or a source) to exact spans."""

from sqlalchemy import Connection, select

from scholiast.core.errors import MisuseError, NotFoundError
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.excerpts import split_into_excerpts
from scholiast.knowledge.feedback.anchors import (
    compile_exact_pattern,
    compile_lenient_pattern,
    find_occurrences,
    get_source_offsets,
    select_nearest_occurrence,
)
from scholiast.knowledge.quote_completion import QuotedSpan
from scholiast.knowledge.quote_selection import score_segments
from scholiast.knowledge.retrieval import load_overlapping_passages
from scholiast.knowledge.sections import Section, find_section
from scholiast.search.hybrid_index import HybridIndex
from scholiast.store.schema.sources import passages
from scholiast.store.trust import TrustRules
from scholiast.text.tokenization import extract_query_terms

_MAX_QUOTE_CHARACTERS = 6000
_MAX_WHOLE_SECTION_CHARACTERS = 1400
_SEARCHED_PASSAGE_COUNT = 100  # whose sources are searched for a quote that has no source


def find_described_spans(
    knowledge_base: KnowledgeBase, question: str, source: str, section: str, quote: str, start: int | None
) -> list[QuotedSpan]:
    """Return the spans that `FeedbackService.give_passage` describes, or raise `ScholiastError`."""
    if not (source.strip() or section.strip() or quote.strip()):
        raise MisuseError("Identify the passage by a quote from it, by its source, or by its section.")
    if len(quote) > _MAX_QUOTE_CHARACTERS:
        raise MisuseError(f"The quote has {len(quote):,} characters, and the limit is {_MAX_QUOTE_CHARACTERS:,}.")
    index = knowledge_base.index
    index.synchronize()
    with knowledge_base.database.read() as connection:
        scope = None
        if source.strip() or section.strip():
            scope = find_section(connection, TrustRules(connection, knowledge_base.file_marks), source, section)
        if quote.strip() or scope is None:
            spans = _find_quote(connection, index, scope, quote, start)
            return [_extend_to_sentences(span) for span in spans]
        return _select_from_section(connection, index, scope, question)


def _find_quote(
    connection: Connection, index: HybridIndex, scope: Section | None, quote: str, start: int | None
) -> list[QuotedSpan]:
    if scope:
        source_ids = [scope.source_id]
    else:
        passage_ids = index.keyword_index.search(extract_query_terms(quote), _SEARCHED_PASSAGE_COUNT)
        source_ids = list(
            connection.scalars(select(passages.c.source).where(passages.c.id.in_(passage_ids)).distinct())
        )
    for pattern in (compile_exact_pattern(quote), compile_lenient_pattern(quote)):
        occurrences = [
            spans
            for source_id in source_ids
            for spans in find_occurrences(connection, source_id, pattern)
            if scope is None or scope.start <= get_source_offsets(spans[0])[0] < scope.stop
        ]
        if occurrences:
            break
    else:
        raise NotFoundError(
            f"The quote is not in {'that source or section' if scope else 'any studied source'}. Feedback can only "
            "point to studied text. If no source has the answer, write it in a file and study that."
        )
    passage_count = len({spans[0].passage.row.id for spans in occurrences})
    if passage_count > 1 and (start is None or scope is None):
        raise MisuseError(f"The quote occurs in {passage_count} passages. Give more of it, or its source and section.")
    return select_nearest_occurrence(occurrences, start or 0)


def _extend_to_sentences(span: QuotedSpan) -> QuotedSpan:
    """Extend `span` to whole sentences or rows, so that an edit of a value beside the quoted words is noticed."""
    excerpts = [each for each in split_into_excerpts(span.passage) if each.start < span.end and span.start < each.end]
    if not excerpts:
        return span
    return QuotedSpan(span.passage, excerpts[0].kind, excerpts[0].start, excerpts[-1].end, excerpts[0].columns)


def _select_from_section(
    connection: Connection, index: HybridIndex, section: Section, question: str
) -> list[QuotedSpan]:
    """Return all of a short `section`, and otherwise its segment that best answers `question`."""
    members = load_overlapping_passages(connection, section.source_id, section.start, section.stop)
    if not members:
        raise NotFoundError("That source or section has no text.")
    if sum(len(member.row.text) for member in members) <= _MAX_WHOLE_SECTION_CHARACTERS:
        return [
            QuotedSpan(member, member.blocks[0].kind, 0, len(member.row.text), member.row.columns) for member in members
        ]
    query = index.prepare_query(question)
    scores = index.find_candidates(query, len(members), allowed_ids=[member.row.id for member in members])
    for member in members:
        member.score = scores.get(member.row.id, 0)
    members.sort(key=lambda member: -member.score)
    best = score_segments(query, members, index.encoders.select_reranker(question, members[0].text_with_context))[0]
    segment = best.segment
    return [QuotedSpan(best.passage, segment.kind, segment.start, segment.end, segment.columns)]
