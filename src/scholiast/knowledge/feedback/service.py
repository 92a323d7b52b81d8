"""The service that `expert.feedback` returns, and the only writer of the `answer_feedback` table."""

import builtins
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import Connection, Row, func, insert, select, update

from scholiast.core.errors import MisuseError, NotFoundError, ScholiastError
from scholiast.core.identity import get_current_actor
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.feedback.anchors import (
    Anchor,
    compile_exact_pattern,
    create_anchor,
    find_occurrences,
    locate_anchor,
    select_nearest_occurrence,
)
from scholiast.knowledge.feedback.passage_lookup import find_described_spans
from scholiast.knowledge.question_log import find_latest_answer, normalize_question
from scholiast.knowledge.question_parts import split_question
from scholiast.knowledge.quote_completion import QuotedSpan
from scholiast.store.database import allocate_ids
from scholiast.store.schema.sources import answer_feedback, sources

FeedbackKind = Literal["right", "wrong", "passage"]
FeedbackState = Literal["pending", "active", "undone"]

_MAX_PENDING_COUNT = 200


@dataclass(frozen=True)
class CitedQuote:
    """A quote that an answer cited. `start` selects one of several occurrences in `source`."""

    source: str
    quote: str
    start: int = 0


@dataclass(frozen=True)
class FeedbackQuote:
    source: str
    heading: str
    quote: str
    is_current: bool  # false if the source no longer has this text, which then has no effect


@dataclass(frozen=True)
class FeedbackEvent:
    time: datetime
    person: str
    state: FeedbackState  # the state after the event


@dataclass(frozen=True)
class Feedback:
    """One entry of the feedback log."""

    id: str
    kind: FeedbackKind
    question: str
    state: FeedbackState
    confirmed: tuple[FeedbackQuote, ...]  # the text that answers `question`
    rejected: tuple[FeedbackQuote, ...]  # the text that does not
    history: tuple[FeedbackEvent, ...]  # oldest first


class FeedbackService:
    """Records feedback. It is active if the current actor is the owner, and otherwise pending until `approve`.

    A `question` of None stands for the question that was asked last.
    """

    def __init__(self, knowledge_base: KnowledgeBase) -> None:
        self._knowledge_base = knowledge_base
        self._database = knowledge_base.database

    def mark_right(
        self, question: str | None = None, citation: int | None = None, cited: Sequence[CitedQuote] | None = None
    ) -> Feedback:
        """Confirm the quotes of the latest answer to `question`, or only its `citation`, counting from 1.

        `cited` replaces the citations of the latest answer, for an answer that `ask` did not give.
        """
        question, spans = self._locate_citations(question, citation, cited)
        return self._save_entry("right", question, confirmed=spans, rejected=[])

    def mark_wrong(
        self, question: str | None = None, citation: int | None = None, cited: Sequence[CitedQuote] | None = None
    ) -> Feedback:
        """Stop quoting the latest answer to `question` for it. `mark_right` describes the other parameters."""
        question, spans = self._locate_citations(question, citation, cited)
        return self._save_entry("wrong", question, confirmed=[], rejected=spans)

    def give_passage(
        self,
        question: str | None = None,
        *,
        quote: str = "",
        source: str = "",
        section: str = "",
        start: int | None = None,
    ) -> Feedback:
        """Answer `question` with the passage that contains `quote`, in place of its latest answer.

        `source` and `section` narrow the search, and the offset `start` selects one of several occurrences in
        `source`. Without `quote`, the passage is the part of `source` or `section` that fits `question` best.
        """
        question, cited = self._load_latest_answer(question)
        quote = quote.encode(errors="replace").decode()
        spans = find_described_spans(self._knowledge_base, question, source, section, quote, start)
        # The passage may answer only one part of a question, so the quotes for the other parts are not rejected.
        replaced_quotes = cited if cited and len(split_question(question)) == 1 else []
        return self._save_entry("passage", question, confirmed=spans, rejected=self._locate_quotes(replaced_quotes))

    def list(self, state: FeedbackState | None = None) -> builtins.list[Feedback]:
        """Return all entries, or those in `state`, newest first."""
        query = select(answer_feedback).order_by(answer_feedback.c.id.desc())
        if state:
            query = query.where(answer_feedback.c.state == state)
        with self._database.read() as connection:
            return [_create_feedback(connection, row) for row in connection.execute(query).all()]

    def show(self, feedback_id: str) -> Feedback:
        """Return the entry whose id starts with `feedback_id`."""
        with self._database.read() as connection:
            return _create_feedback(connection, find_feedback_row(connection, feedback_id))

    def undo(self, feedback_id: str) -> Feedback:
        """Deactivate an entry, or reject a pending one. It stays in the log."""
        return self._set_state(feedback_id, "undone")

    def approve(self, feedback_id: str) -> Feedback:
        """Activate an entry that is pending or undone."""
        return self._set_state(feedback_id, "active")

    def _set_state(self, feedback_id: str, state: FeedbackState) -> Feedback:
        actor = get_current_actor()
        if not actor.has_role("owner"):
            raise ScholiastError(f"Only the owner can approve or undo feedback, and {actor.name} is a {actor.role}.")
        with self._database.write() as connection:
            row = find_feedback_row(connection, feedback_id)
            if row.state == state:
                raise ScholiastError(f"The feedback {row.name} is already {state}.")
            statement = update(answer_feedback).where(answer_feedback.c.id == row.id)
            connection.execute(statement.values(state=state, history=[*row.history, self._create_event(state)]))
        if state == "active":
            self._prepare_paraphrase_model()
        return self.show(row.name)

    def _load_latest_answer(self, question: str | None) -> tuple[str, Sequence[CitedQuote] | None]:
        """Return the question as it is stored, and the citations of its latest answer, or None if it has none."""
        if question is not None:
            question = normalize_question(self._knowledge_base, question)
            if not question:
                raise MisuseError("The question is empty.")
        with self._database.read() as connection:
            row = find_latest_answer(connection, question)
        if row is not None:
            return row.question, [CitedQuote(**citation) for citation in row.citations]
        if question is None:
            raise NotFoundError("No question has been asked yet. Name the question that the feedback is for.")
        return question, None

    def _locate_citations(
        self, question: str | None, citation: int | None, cited: Sequence[CitedQuote] | None
    ) -> tuple[str, Sequence[QuotedSpan]]:
        question, recorded_quotes = self._load_latest_answer(question)
        cited = recorded_quotes if cited is None else cited
        if cited is None:
            raise NotFoundError("That question has not been asked, so it has no answer to mark. Ask it first.")
        if not cited:
            raise MisuseError("The answer quoted nothing. If a source has the answer, give its passage instead.")
        if citation is not None:
            if not 1 <= citation <= len(cited):
                raise MisuseError(f"The citation must be from 1 to {len(cited)}, not {citation}.")
            cited = [cited[citation - 1]]
        if spans := self._locate_quotes(cited):
            return question, spans
        raise NotFoundError("The text that the answer quoted is not in a studied source. Ask the question again.")

    def _locate_quotes(self, cited: Sequence[CitedQuote]) -> Sequence[QuotedSpan]:
        spans = []
        with self._database.read() as connection:
            for each in cited:
                location = each.source.encode(errors="replace").decode().replace("\0", "")
                if source_id := connection.scalar(select(sources.c.id).where(sources.c.location == location)):
                    occurrences = find_occurrences(connection, source_id, compile_exact_pattern(each.quote))
                    spans += select_nearest_occurrence(occurrences, each.start)
        return spans

    def _save_entry(
        self, kind: FeedbackKind, question: str, confirmed: Sequence[QuotedSpan], rejected: Sequence[QuotedSpan]
    ) -> Feedback:
        state: FeedbackState = "active" if get_current_actor().has_role("owner") else "pending"
        rejected = [span for span in rejected if not any(span.overlaps_span(other) for other in confirmed)]
        name = secrets.token_hex(4)
        row = {
            "name": name,
            "kind": kind,
            "question": question,
            "state": state,
            "confirmed": [asdict(create_anchor(span)) for span in confirmed],
            "rejected": [asdict(create_anchor(span)) for span in rejected],
            "history": [self._create_event(state)],
        }
        with self._database.write() as connection:
            pending_query = select(func.count()).where(answer_feedback.c.state == "pending")
            if state == "pending" and connection.scalars(pending_query).one() >= _MAX_PENDING_COUNT:
                raise ScholiastError(f"{_MAX_PENDING_COUNT} entries already wait for the owner, which is the limit.")
            connection.execute(insert(answer_feedback).values(id=allocate_ids(connection, 1)[0], **row))
        if state == "active":
            self._prepare_paraphrase_model()
        return self.show(name)

    def _prepare_paraphrase_model(self) -> None:
        """Download the entailment model now, because `ask` never does. Without it, fewer paraphrases match."""
        with suppress(ScholiastError):
            self._knowledge_base.entailment.load_classifier(download=True)

    def _create_event(self, state: FeedbackState) -> dict[str, Any]:
        return {"time": time.time(), "person": self._knowledge_base.redactor(get_current_actor().name), "state": state}


def find_feedback_row(connection: Connection, feedback_id: str) -> Row[Any]:
    """Return the one row of `answer_feedback` whose public id starts with `feedback_id`."""
    rows: Sequence[Row[Any]] = []
    if feedback_id.isascii() and feedback_id.isalnum():
        query = select(answer_feedback).where(answer_feedback.c.name.startswith(feedback_id.lower()))
        rows = connection.execute(query.limit(2)).all()
    if not rows:
        raise NotFoundError(f"No feedback has the id {feedback_id!r}. `scholiast feedback` lists the entries.")
    if len(rows) > 1:
        raise MisuseError(f"Several ids of feedback start with {feedback_id}. Give more characters.")
    return rows[0]


def _create_feedback(connection: Connection, row: Row[Any]) -> Feedback:
    def create_quote(fields: dict[str, Any]) -> FeedbackQuote:
        anchor = Anchor(**fields)
        spans = locate_anchor(connection, anchor)
        current_anchor = create_anchor(spans[0]) if spans else anchor
        return FeedbackQuote(current_anchor.source, current_anchor.heading, anchor.quote, is_current=bool(spans))

    history = tuple(
        FeedbackEvent(datetime.fromtimestamp(int(event["time"]), UTC), event["person"], event["state"])
        for event in row.history
    )
    confirmed = tuple(map(create_quote, row.confirmed))
    rejected = tuple(map(create_quote, row.rejected))
    return Feedback(row.name, row.kind, row.question, row.state, confirmed, rejected, history)
