"""The study plan: a goal, a syllabus of topics, and the open knowledge gaps."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Row, delete, insert, select, update

from scholiast.core.errors import MisuseError, NotFoundError, ScholiastError
from scholiast.core.formatting import collapse_whitespace
from scholiast.core.progress import Progress
from scholiast.curriculum.gap_checks import (
    OTHER_WORDING_PREFIX,
    PROBABLE_ANSWER_PREFIX,
    CheckCache,
    describe_low_coverage,
    describe_missed_question,
    is_gap_closed_by,
)
from scholiast.curriculum.questions import compute_question_key
from scholiast.curriculum.unread_references import find_unread_references
from scholiast.knowledge.answers import Answer
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.disputes.service import DisputeService
from scholiast.knowledge.question_log import INCONCLUSIVE_STATUS
from scholiast.knowledge.verification.service import VerificationService
from scholiast.store.database import allocate_ids, split_into_batches
from scholiast.store.schema.curriculum import held_out_items, plan_items
from scholiast.store.schema.sources import answer_feedback, asked_questions

# "unanswered" is a question that `ask` declined or answered wrongly, and "reference" is a cited document that is not a
# source. A "thin topic" is the gap for a "topic" that the sources hardly cover.
PlanItemKind = Literal["goal", "topic", "question", "unanswered", "practice", "dispute", "thin topic", "reference"]

SYLLABUS_KINDS = ("goal", "topic")
QUESTION_KINDS = ("question", "practice", "unanswered")
DETECTED_GAP_KINDS = ("dispute", "thin topic", "reference")  # detected in the ingested sources

# Values of `PlanItem.note`.
GENERATED_TOPIC_NOTE = "planned"
OFF_TOPIC_NOTE = "tangent"
CLOSED_BY_RESEARCH_NOTE = "read"
_ANSWERED_NOTE = "answered"
_MARKED_WRONG_NOTE = "The owner marked its answer wrong."

_PRIORITIES: dict[PlanItemKind, float] = {
    "question": 10,
    "practice": 9,
    "unanswered": 8,
    "goal": 6,
    "topic": 5,
    "thin topic": 5,
    "dispute": 4,
    "reference": 2,
}
_PROBABLY_ANSWERED_PRIORITY = 1.0  # such a question needs feedback, not new sources
_MAX_DETECTED_GAPS_PER_KIND = 20
# These raise the priority of an unanswered question, by less than the difference to the next kind.
_REPETITION_BONUS = 0.6
_MISSING_TERM_BONUS = 0.2
_BREVITY_BONUS = 0.1  # a long question is more often missed for its wording than for a lack of sources
_RECENT_QUESTION_COUNT = 2000
_MAX_INLINE_COMPARISON_PASSAGES = 1000  # takes a second or two; more are left to the `disputes` command


@dataclass(frozen=True)
class PlanItem:
    """The goal, a topic or a knowledge gap."""

    id: int
    kind: PlanItemKind
    text: str
    state: str  # "open", "closed", or "dropped" by the owner or as off-topic
    value: float  # the priority
    attempts: int
    note: str  # the evidence for a gap, or why the item was added or changed state
    expected: tuple[str, ...]  # the answers to a practice question


@dataclass(frozen=True)
class Plan:
    """The result of `Planner.show`."""

    goal: str | None
    syllabus: tuple[PlanItem, ...]
    gaps: tuple[PlanItem, ...]  # in descending order of priority
    due: tuple[str, ...]  # web sources that are due to be fetched again
    uncompared: int  # passages that have not been searched for disputes


class Planner:
    """The service that `expert.plan` returns, and the only writer of the `plan_items` table."""

    def __init__(
        self,
        knowledge_base: KnowledgeBase,
        answer_question: Callable[[str], Answer],
        disputes: DisputeService,
        verification: VerificationService,
    ) -> None:
        self._database = knowledge_base.database
        self._redactor = knowledge_base.redactor
        self._answer_question = answer_question
        self._knowledge_base = knowledge_base
        self._disputes = disputes
        self._verification = verification

    def show(self, revise: bool = True) -> Plan:
        """Return the plan, after closing the questions that the sources answer and detecting gaps.

        `revise=False` is fast: it only adds the unanswered questions.
        """
        if revise:
            self.refresh_gaps()
            self._check_open_questions()
            self._replace_detected_gaps(
                {"thin topic": self._find_low_coverage_topics(), "reference": self._find_references()}
            )
        else:
            self._synchronize_asked_questions()
        syllabus = tuple(self._load_items(plan_items.c.kind == "topic", plan_items.c.state != "dropped"))
        gaps = tuple(item for item in self._rank_open_items() if item.kind not in SYLLABUS_KINDS)
        due_sources = tuple(source.source for source in self._verification.aged())
        return Plan(self.get_goal(), syllabus, gaps, due_sources, self._disputes.count_uncompared_passages())

    def get_goal(self) -> str | None:
        goals = self._load_items(plan_items.c.kind == "goal", plan_items.c.state == "open")
        return goals[0].text if goals else None

    def list_open_items(self) -> list[PlanItem]:
        """Return the open items to research, in descending order of priority. A thin topic is listed as its topic."""
        return [item for item in self._rank_open_items() if item.kind != "thin topic"]

    def set_goal(self, text: str) -> None:
        """Set the goal to `text`. A new goal deletes the generated and the off-topic items, but not the owner's."""
        text = self._normalize_text(text)
        if [item.text for item in self._load_items(plan_items.c.kind == "goal")] == [text]:
            return
        is_from_previous_goal = plan_items.c.note.in_([GENERATED_TOPIC_NOTE, OFF_TOPIC_NOTE])
        with self._database.write() as connection:
            connection.execute(delete(plan_items).where((plan_items.c.kind == "goal") | is_from_previous_goal))
            _save_item(connection, "goal", text, reopen=True)

    def add(self, text: str, topic: bool = False) -> None:
        """Add `text` as a question, or as a syllabus topic if `topic` is true."""
        kind: PlanItemKind = "topic" if topic else "question"
        with self._database.write() as connection:
            if not _save_item(connection, kind, self._normalize_text(text), reopen=True):
                raise ScholiastError(
                    "That is a held-out (sealed) exam question, which the plan cannot contain. Add its topic instead."
                )

    def propose_topics(self, topics: Iterable[str]) -> None:
        """Add the generated `topics` to the syllabus."""
        with self._database.write() as connection:
            for topic in topics:
                if topic.strip():
                    _save_item(connection, "topic", self._normalize_text(topic), note=GENERATED_TOPIC_NOTE)

    def drop(self, item_id: int) -> None:
        """Mark the item `item_id` as dropped, so that it is not added again automatically."""
        if not self.update_item(item_id, state="dropped", note=""):
            raise NotFoundError(f"The plan has no item {item_id}. `scholiast plan` lists them.")

    def update_item(self, item_id: int, **column_values: Any) -> bool:
        """Set `column_values` on the item `item_id`. Returns whether it exists."""
        with self._database.write() as connection:
            result = connection.execute(update(plan_items).where(plan_items.c.id == item_id), column_values)
            return bool(result.rowcount)

    def record_practice_results(self, results: Sequence[tuple[str, Sequence[str], bool]]) -> None:
        """Open a gap for each failed practice question, and close the gap of each passed one.

        Each of `results` is a question, its expected answers, and whether the answer was correct.
        """
        with self._database.write() as connection:
            for question, expected_answers, is_correct in results:
                if expected_answers and not is_correct:
                    _save_item(connection, "practice", question, expected_answers, reopen=True)
            _close_items(
                connection, [compute_question_key(question) for question, _, is_correct in results if is_correct]
            )

    def remove_items(self, keys: Sequence[str]) -> None:
        """Delete the items that have one of `keys`."""
        with self._database.write() as connection:
            for batch in split_into_batches(keys):
                connection.execute(delete(plan_items).where(plan_items.c.key.in_(batch)))

    def refresh_gaps(self) -> None:
        """Update the gaps that an ingestion can change cheaply: the disputes and the asked questions."""
        self._replace_detected_gaps({"dispute": self._find_disputes()})
        self._synchronize_asked_questions()

    def _rank_open_items(self) -> list[PlanItem]:
        """Each attempt lowers an item's priority. Kinds that only earlier releases stored are left out."""
        items = self._load_items(plan_items.c.state == "open", plan_items.c.kind.in_(_PRIORITIES))
        return sorted(items, key=lambda item: -item.value / (1 + item.attempts))

    def _replace_detected_gaps(self, notes_by_kind: dict[PlanItemKind, dict[str, str]]) -> None:
        """Make the open gaps of each kind those in `notes_by_kind`, which has each one's note by its text, in order."""
        with self._database.write() as connection:
            for kind, notes in notes_by_kind.items():
                is_open = (plan_items.c.kind == kind) & (plan_items.c.state == "open")
                connection.execute(delete(plan_items).where(is_open, plan_items.c.text.not_in(notes)))
                for rank, (text, note) in enumerate(notes.items()):
                    _save_item(connection, kind, text)
                    values = {"note": note, "value": _PRIORITIES[kind] - rank / (2 * len(notes))}
                    connection.execute(update(plan_items).where(is_open, plan_items.c.text == text), values)

    def _check_open_questions(self) -> None:
        """Close the open questions that the sources answer, and record the evidence and the priority of the others."""
        cache = CheckCache(self._knowledge_base)
        with self._database.read() as connection:
            recent_questions = [row.question for row in _load_recent_questions(connection)]
        ask_counts = Counter(map(compute_question_key, recent_questions))
        items = self._load_items(plan_items.c.state == "open", plan_items.c.kind.in_(QUESTION_KINDS))
        for position, item in enumerate(items):
            note = item.note
            # After a wrong answer, another answer proves nothing until the owner has seen it.
            if item.id not in cache.checked_ids and note != _MARKED_WRONG_NOTE:
                self._knowledge_base.on_progress(Progress("Checking open questions", position, len(items), "questions"))
                answer = self._answer_question(item.text)
                if is_gap_closed_by(self._knowledge_base, answer, item.expected):
                    self.update_item(item.id, state="closed", note=_ANSWERED_NOTE)
                    continue
                if answer.degraded:  # the next check repeats it
                    continue
                note = describe_missed_question(self._knowledge_base, item.text, answer, self._answer_question)
                cache.checked_ids.add(item.id)
            repetition = 1 - 1 / max(ask_counts[compute_question_key(item.text)], 1)
            value = _PRIORITIES[item.kind] + _REPETITION_BONUS * repetition
            if item.kind == "unanswered" and note.startswith(PROBABLE_ANSWER_PREFIX):
                value = _PROBABLY_ANSWERED_PRIORITY
            elif item.kind == "unanswered" and not note.startswith(OTHER_WORDING_PREFIX):
                value += _MISSING_TERM_BONUS * bool(note) + _BREVITY_BONUS / max(len(item.text.split()), 1)
            if (note, value) != (item.note, item.value):
                self.update_item(item.id, note=note, value=value)
        cache.save()

    def _synchronize_asked_questions(self) -> None:
        """Update the gaps from the question log and the feedback. The write lock is taken only for a change."""
        feedback_query = select(*answer_feedback.c["id", "question", "kind"]).where(answer_feedback.c.state == "active")
        with self._database.read() as connection:
            question_rows = _load_recent_questions(connection)
            feedback_rows = connection.execute(feedback_query.order_by(answer_feedback.c.id)).all()
            item_rows = connection.execute(select(*plan_items.c["id", "key", "kind", "state", "note"])).all()
            held_out_keys = set(connection.scalars(select(held_out_items.c.key)))
        items_by_key = {item.key: item for item in item_rows}
        feedback_by_key = {compute_question_key(row.question): row for row in feedback_rows}
        latest_rows_by_key = {}
        for row in reversed(question_rows):
            key = compute_question_key(row.question)
            # An inconclusive answer neither opens nor closes a gap, but the owner's feedback on it does.
            has_later_feedback = key in feedback_by_key and feedback_by_key[key].id > row.id
            if row.status != INCONCLUSIVE_STATUS or has_later_feedback:
                latest_rows_by_key[key] = row
        notes_by_new_question = {}
        notes_by_reopened_id = {}
        keys_to_close = []
        for key, row in latest_rows_by_key.items():
            item = items_by_key.get(key)
            is_unanswered = row.status == "unknown" or bool(row.withdrawn)
            note = ""
            feedback = feedback_by_key.get(key)
            if feedback and feedback.id > row.id:
                is_unanswered = feedback.kind == "wrong"
                note = _MARKED_WRONG_NOTE if is_unanswered else ""
            if item is None:
                if is_unanswered and key not in held_out_keys:
                    notes_by_new_question[row.question] = note
            elif item.state == "closed":
                is_closed_by_check = item.note in (CLOSED_BY_RESEARCH_NOTE, _ANSWERED_NOTE)
                is_missed_again = row.withdrawn or (is_unanswered and item.kind == "unanswered")
                if note or (is_missed_again and not is_closed_by_check):
                    notes_by_reopened_id[item.id] = note
            elif not is_unanswered and item.kind == "unanswered" and item.state == "open":
                keys_to_close.append(key)
        if notes_by_new_question or notes_by_reopened_id or keys_to_close:
            with self._database.write() as connection:
                for question, note in notes_by_new_question.items():
                    _save_item(connection, "unanswered", question, note=note)
                for item_id, note in notes_by_reopened_id.items():
                    connection.execute(
                        update(plan_items).where(plan_items.c.id == item_id).values(state="open", note=note)
                    )
                _close_items(connection, keys_to_close)

    def _find_disputes(self) -> dict[str, str]:
        if self._disputes.count_uncompared_passages() <= _MAX_INLINE_COMPARISON_PASSAGES:
            self._disputes.compare_new_passages(use_model=False)
        notes = {}
        for dispute in self._disputes.list(compare=False)[:_MAX_DETECTED_GAPS_PER_KIND]:
            first_quote, second_quote = (collapse_whitespace(side.quote) for side in dispute.sides)
            notes[first_quote] = f"Another passage says: {second_quote}"
        return notes

    def _find_low_coverage_topics(self) -> dict[str, str]:
        topics = self._load_items(plan_items.c.kind == "topic", plan_items.c.state != "dropped")
        notes = {topic.text: describe_low_coverage(self._knowledge_base, topic.text) for topic in topics}
        return {text: note for text, note in notes.items() if note}

    def _find_references(self) -> dict[str, str]:
        dropped_count = len(self._load_items(plan_items.c.kind == "reference", plan_items.c.state == "dropped"))
        references = find_unread_references(self._knowledge_base, _MAX_DETECTED_GAPS_PER_KIND + dropped_count)
        return {f"{reference.topic}: {reference.target}": reference.sentence for reference in references}

    def _load_items(self, *conditions: ColumnElement[bool]) -> list[PlanItem]:
        with self._database.read() as connection:
            return [
                PlanItem(row.id, row.kind, row.text, row.state, row.value, row.attempts, row.note, tuple(row.expected))
                for row in connection.execute(select(plan_items).where(*conditions).order_by(plan_items.c.id))
            ]

    def _normalize_text(self, text: str) -> str:
        if not text.strip():
            raise MisuseError("The text is empty.")
        return " ".join(self._redactor(text).split())


def _load_recent_questions(connection: Connection) -> Sequence[Row[Any]]:
    """Return the latest rows of the question log, newest first."""
    query = select(*asked_questions.c["id", "question", "status", "withdrawn"]).order_by(asked_questions.c.id.desc())
    return connection.execute(query.limit(_RECENT_QUESTION_COUNT)).all()


def _save_item(
    connection: Connection,
    kind: PlanItemKind,
    text: str,
    expected_answers: Sequence[str] = (),
    *,
    reopen: bool = False,
    note: str = "",
) -> bool:
    """Insert an item, or overwrite an existing one if `reopen` is true. Return False if `text` is held out.

    This is the only function that inserts items, which is what keeps held-out questions out of the plan.
    """
    key = compute_question_key(text)
    if kind in ("goal", "thin topic"):
        key += kind  # a topic may have the same text
    if connection.scalar(select(held_out_items.c.key).where(held_out_items.c.key == key)):
        return False
    values = {
        "kind": kind,
        "text": text,
        "state": "open",
        "note": note,
        "value": _PRIORITIES[kind],
        "expected": list(expected_answers),
    }
    existing_item = connection.execute(select(plan_items).where(plan_items.c.key == key)).first()
    if existing_item is None:
        [item_id] = allocate_ids(connection, 1)
        connection.execute(insert(plan_items).values(id=item_id, key=key, attempts=0, **values))
    elif reopen and not (kind == "practice" and existing_item.state == "dropped"):
        connection.execute(update(plan_items).where(plan_items.c.id == existing_item.id), values)
    return True


def _close_items(connection: Connection, keys: Sequence[str]) -> None:
    for batch in split_into_batches(keys):
        statement = update(plan_items).where(plan_items.c.key.in_(batch), plan_items.c.state == "open")
        connection.execute(statement.values(state="closed"))
