"""The active feedback that applies to one question, and its effect on an answer or on search results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import Connection, Row, select

from scholiast.knowledge.answers import Answer, Citation, FeedbackNotice, Quote, format_numbered_quote
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.feedback.anchors import (
    MIN_SELF_CONTAINED_CHARACTERS,
    Anchor,
    get_source_offsets,
    locate_anchor,
)
from scholiast.knowledge.question_log import compute_comparison_key
from scholiast.knowledge.question_parts import split_question
from scholiast.knowledge.quote_completion import QuotedSpan, complete_segment
from scholiast.knowledge.quote_selection import merge_spans
from scholiast.knowledge.retrieval import RankedPassage, SearchHit, load_section_neighbors
from scholiast.store.schema.sources import answer_feedback
from scholiast.store.trust import TrustRules

_NEIGHBOR_COUNT = 4  # passages on each side, into which a procedure may continue
_ACTIVE_QUESTION_QUERY = select(*answer_feedback.c["id", "question"]).where(answer_feedback.c.state == "active")


@dataclass(frozen=True)
class _Entry:
    """A row of `answer_feedback`, with those of its spans that still exist."""

    row: Row[Any]
    confirmed: list[QuotedSpan]
    rejected: list[QuotedSpan]


@dataclass(frozen=True)
class _Judgement:
    """A span that the entry `row` of `answer_feedback` confirms or rejects."""

    row: Row[Any]
    span: QuotedSpan


@dataclass
class Guidance:
    """What the owner has said about the answer to one question. A later entry overrides an earlier one."""

    confirmed: list[_Judgement] = field(default_factory=list)
    rejected: list[_Judgement] = field(default_factory=list)
    outdated_rows: list[Row[Any]] = field(default_factory=list)  # entries whose confirmed text no longer exists
    parts: list[str] = field(default_factory=list)  # of the question
    confirmed_parts: set[str] = field(default_factory=set)
    # A paraphrase may ask for more than the original, so only an exact match replaces the other quotes.
    replaces_answer: bool = False
    _excluding_rows: dict[str, Row[Any]] = field(default_factory=dict)  # by name: the entries that excluded a result

    @property
    def confirmed_passages(self) -> list[RankedPassage]:
        return list({each.span.passage.row.id: each.span.passage for each in self.confirmed}.values())

    def add_entry(self, entry: _Entry) -> None:
        row, confirmed, rejected = entry.row, entry.confirmed, entry.rejected
        if row.confirmed and not confirmed:
            self.outdated_rows.append(row)
            return
        spans = [*confirmed, *rejected]
        self.confirmed = [_Judgement(row, span) for span in confirmed] + _remove_overlapping(self.confirmed, spans)
        self.rejected = [_Judgement(row, span) for span in rejected] + _remove_overlapping(self.rejected, confirmed)

    def exclude_rejected_text(self, ranking: Sequence[RankedPassage]) -> list[RankedPassage]:
        """Remove the rejected segments from the passages of `ranking`, and return the passages that have any left."""
        if not self.rejected:
            return list(ranking)
        for passage in ranking:
            passage.segments = tuple(
                segment
                for segment in passage.segments
                if not self.is_rejected(QuotedSpan(passage, segment.kind, segment.start, segment.end))
            )
            logits = passage.rerank_logits
            passage.rerank_logits = {segment: logits[segment] for segment in passage.segments if segment in logits}
        return [passage for passage in ranking if passage.segments]

    def is_rejected(self, span: QuotedSpan) -> bool:
        """Return whether `span` overlaps rejected text or is a copy of it. If so, the answer will name the entry."""
        for each in self.rejected:
            is_copy = len(span) >= MIN_SELF_CONTAINED_CHARACTERS and span.text in each.span.text
            if is_copy or span.overlaps_span(each.span):
                self._excluding_rows[each.row.name] = each.row
                return True
        return False

    def is_passage_rejected(self, passage: RankedPassage) -> bool:
        """Return whether `passage` has rejected text and no confirmed text."""
        if any(each.span.passage.row.id == passage.row.id for each in self.confirmed):
            return False
        return any(self.is_rejected(QuotedSpan(passage, *block)) for block in passage.blocks)

    def apply_to_answer(self, knowledge_base: KnowledgeBase, answer: Answer) -> Answer:
        """Return `answer` with the confirmed text first, and with a notice for each entry that affected it."""
        rows = {each.row.name: each.row for each in self.confirmed} | self._excluding_rows
        if self.confirmed and not (answer.author and any(map(self._is_confirmed, answer.citations))):
            answer = self._create_confirmed_answer(knowledge_base, answer)
        notices = [FeedbackNotice(row.name, row.question, _format_remark(row)) for row in rows.values()]
        for row in self.outdated_rows:
            remark = f"The owner's feedback {row.name} was not applied, because its passage was changed or removed."
            notices.append(FeedbackNotice(row.name, row.question, remark))
        remarks = [notice.remark for notice in notices]
        text = "\n\n".join([answer.text, *remarks])
        return replace(answer, text=text, notes=(*answer.notes, *remarks), feedback=tuple(notices))

    def apply_to_hits(self, knowledge_base: KnowledgeBase, hits: Sequence[SearchHit]) -> list[SearchHit]:
        """Return the confirmed passages, then the other `hits`, then the rejected ones, labelled by `feedback`."""
        if not self.confirmed and not self.rejected:
            return list(hits)
        with knowledge_base.database.read() as connection:
            trust_rules = TrustRules(connection, knowledge_base.file_marks)
        scores = [hit.score for hit in hits] or [0]
        confirmed_hits = [
            replace(passage.to_search_hit(trust_rules), score=max(scores), feedback="right")
            for passage in self.confirmed_passages
        ]
        other_hits = [hit for hit in hits if not _overlaps_any(hit, self.confirmed)]
        neutral_hits = [hit for hit in other_hits if not _overlaps_any(hit, self.rejected)]
        rejected_hits = [
            replace(hit, score=min(scores), feedback="wrong") for hit in other_hits if hit not in neutral_hits
        ]
        return confirmed_hits + neutral_hits + rejected_hits

    def _is_confirmed(self, citation: Citation) -> bool:
        return _overlaps_any(citation, self.confirmed)

    def _create_confirmed_answer(self, knowledge_base: KnowledgeBase, answer: Answer) -> Answer:
        """Quote the confirmed text, followed by the other quotes of `answer` unless it replaces them."""
        with knowledge_base.database.read() as connection:
            trust_rules = TrustRules(connection, knowledge_base.file_marks)
            spans = [span for each in self.confirmed for span in self._complete_span(connection, each)]
        citations = [span.to_citation(trust_rules) for span in merge_spans(spans)]
        if not self.replaces_answer:
            citations += [
                other
                for other in answer.citations
                if not any(other.overlaps_range(each.source, each.start, each.end) for each in citations)
            ]
        quotes = [format_numbered_quote(citation, number) for number, citation in enumerate(citations, 1)]
        declined_parts = answer.unanswered_parts if answer.citations else self.parts
        unanswered_parts = [part for part in declined_parts if part in self.parts and part not in self.confirmed_parts]
        notes = tuple(f"I don't know the answer to this part: {part}" for part in unanswered_parts)
        return Answer(
            status="answered",
            text="\n\n".join([*quotes, *notes]),
            citations=tuple(citations),
            degraded=answer.degraded,
            unanswered_parts=tuple(unanswered_parts),
            notes=notes,
        )

    def _complete_span(self, connection: Connection, judgement: _Judgement) -> list[QuotedSpan]:
        """Add to a quote that the owner gave the steps, command or warning that belong to it."""
        span = judgement.span
        if judgement.row.kind != "passage":
            return [span]
        earlier, later = load_section_neighbors(connection, span.passage, _NEIGHBOR_COUNT)
        return [span, *complete_segment(span.passage, span, [*earlier, span.passage, *later])]


def load_guidance(
    knowledge_base: KnowledgeBase, question: str, match_paraphrases: bool = True, match_exactly: bool = True
) -> Guidance:
    """Return the guidance for `question` from the active entries for it, and for paraphrases of it or of its parts."""
    with knowledge_base.database.read() as connection:
        rows = connection.execute(_ACTIVE_QUESTION_QUERY).all()
    if not rows:
        return Guidance()
    rows_by_key = defaultdict(list)
    for row in rows:
        rows_by_key[compute_comparison_key(row.question)].append(row)
    exact_rows = rows_by_key.pop(compute_comparison_key(question), [])
    exact_entries = _load_entries(knowledge_base, exact_rows) if match_exactly else []
    is_confirmed_exactly = any(entry.confirmed for entry in exact_entries)
    guidance = Guidance(parts=[part.text for part in split_question(question)])
    entries_by_id = {}
    if match_paraphrases and not is_confirmed_exactly:
        rows_by_question = {same_rows[0].question: same_rows for same_rows in rows_by_key.values()}
        for text in [question, *guidance.parts] if len(guidance.parts) > 1 else [question]:
            for entry in _find_paraphrase_entries(knowledge_base, text, rows_by_question):
                entries_by_id[entry.row.id] = entry
                if entry.confirmed:
                    guidance.confirmed_parts.update(guidance.parts if text == question else [text])
    # The exact entries come last, so that they override those for paraphrases.
    for entry in [*(entries_by_id[entry_id] for entry_id in sorted(entries_by_id)), *exact_entries]:
        guidance.add_entry(entry)
    if is_confirmed_exactly:
        guidance.confirmed_parts.update(guidance.parts)
        guidance.replaces_answer = len(guidance.parts) == 1
    return guidance


def _find_paraphrase_entries(
    knowledge_base: KnowledgeBase, question: str, rows_by_question: dict[str, list[Row[Any]]]
) -> Iterator[_Entry]:
    from scholiast.knowledge.feedback.paraphrases import find_candidate_questions, is_paraphrase

    for original in find_candidate_questions(knowledge_base.index, question, list(rows_by_question)):
        entries = _load_entries(knowledge_base, rows_by_question[original])
        spans = [span for entry in entries for span in entry.confirmed]
        passage_text = "\n".join(f"{span.passage.row.context}\n{span.text}" for span in spans)
        if is_paraphrase(knowledge_base, question, original, passage_text):
            yield from entries


def _load_entries(knowledge_base: KnowledgeBase, rows: Sequence[Row[Any]]) -> list[_Entry]:
    """Return the entries that have the ids of `rows`, oldest first."""
    entries = []
    ids = [row.id for row in rows]
    query = select(answer_feedback).where(answer_feedback.c.id.in_(ids)).order_by(answer_feedback.c.id)
    with knowledge_base.database.read() as connection:
        for row in connection.execute(query).all():
            located = [locate_anchor(connection, Anchor(**fields)) for fields in row.confirmed]
            # A part of a confirmed answer, such as a procedure without its edited step, is not confirmed.
            confirmed = [span for spans in located for span in spans] if all(located) else []
            rejected = [span for fields in row.rejected for span in locate_anchor(connection, Anchor(**fields))]
            entries.append(_Entry(row, confirmed, rejected))
    return entries


def _remove_overlapping(judgements: Sequence[_Judgement], spans: Sequence[QuotedSpan]) -> list[_Judgement]:
    return [each for each in judgements if not any(each.span.overlaps_span(span) for span in spans)]


def _overlaps_any(quote: Quote | SearchHit, judgements: Sequence[_Judgement]) -> bool:
    for each in judgements:
        start, end = get_source_offsets(each.span)
        if quote.source == each.span.passage.row.location and quote.start < end and start < quote.end:
            return True
    return False


def _format_remark(row: Row[Any]) -> str:
    effect = {
        "right": "The owner marked this answer right",
        "wrong": "Text is left out that the owner marked wrong",
        "passage": "The owner gave this passage",
    }[row.kind]
    return f'{effect} for "{row.question}" (feedback {row.name}).'
