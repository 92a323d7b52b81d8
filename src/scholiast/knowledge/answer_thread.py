"""Each person's thread of questions and answers, which the web app's Ask page shows."""

import json
import re
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

from pydantic import TypeAdapter
from sqlalchemy import delete, insert, select

from scholiast.core.identity import get_current_actor
from scholiast.core.serialization import to_json
from scholiast.knowledge.answers import Answer
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.question_log import normalize_question
from scholiast.store.database import allocate_ids
from scholiast.store.schema.answer_threads import thread_entries

type AnswerOutcome = Literal["answered", "unsure", "declined"]

_WORD = re.compile(r"\w+")
_ANSWER_ADAPTER = TypeAdapter(Answer)


@dataclass(frozen=True)
class ThreadEntry:
    """A question, with the answer as it was given."""

    id: int
    time: datetime
    question: str
    outcome: AnswerOutcome
    answer: Answer


class AnswerThread:
    """The service that `expert.answer_thread` returns. Each method applies to the current actor's thread."""

    def __init__(self, knowledge_base: KnowledgeBase) -> None:
        self._knowledge_base = knowledge_base
        self._database = knowledge_base.database

    def add_entry(self, question: str, answer: Answer) -> ThreadEntry:
        """Append `question`, truncated and redacted, with its `answer`."""
        stored_question = normalize_question(self._knowledge_base, question)
        redacted_words = set(_WORD.findall(question)) - set(_WORD.findall(self._knowledge_base.redactor(question)))
        answer_fields = json.loads(to_json(_mask_words(answer, redacted_words)))
        timestamp = time.time()
        with self._database.write() as connection:
            [entry_id] = allocate_ids(connection, 1)
            row = {"id": entry_id, "time": timestamp, "person": _get_person_key(), "question": stored_question}
            connection.execute(insert(thread_entries), {**row, "answer": answer_fields})
        return _create_entry(entry_id, timestamp, stored_question, answer_fields)

    def list_entries(self, limit: int = 10, before: int | None = None) -> list[ThreadEntry]:
        """Return the last `limit` entries, oldest first. With `before`, only entries with a lower id count."""
        query = select(thread_entries).where(thread_entries.c.person == _get_person_key())
        if before:
            query = query.where(thread_entries.c.id < before)
        with self._database.read() as connection:
            rows = connection.execute(query.order_by(thread_entries.c.id.desc()).limit(limit)).all()
        return [_create_entry(row.id, row.time, row.question, row.answer) for row in reversed(rows)]

    def clear_entries(self) -> None:
        with self._database.write() as connection:
            connection.execute(delete(thread_entries).where(thread_entries.c.person == _get_person_key()))


def classify_answer(answer: Answer) -> AnswerOutcome:
    """An answer is unsure if it is disputed or incomplete, or has a sentence that no quote is known to support."""
    has_unsupported_text = any(check.verdict != "supported" for check in answer.citation_checks)
    if answer.status == "unknown":
        return "unsure" if has_unsupported_text or answer.is_inconclusive else "declined"
    is_incomplete = answer.unanswered_parts or answer.missing_terms
    return "unsure" if answer.status == "disputed" or is_incomplete or has_unsupported_text else "answered"


def _mask_words(answer: Answer, words: set[str]) -> Answer:
    """Mask `words` in the fields that repeat the question, where a secret lacks the context that redaction needs."""

    def mask_text(text: str) -> str:
        return _WORD.sub(lambda word: "…" if word[0] in words else word[0], text)

    return replace(
        answer,
        text=mask_text(answer.text),
        notes=tuple(map(mask_text, answer.notes)),
        missing_terms=tuple(map(mask_text, answer.missing_terms)),
        unanswered_parts=tuple(map(mask_text, answer.unanswered_parts)),
    )


def _create_entry(entry_id: int, timestamp: float, question: str, answer_fields: object) -> ThreadEntry:
    answer = _ANSWER_ADAPTER.validate_python(answer_fields)
    return ThreadEntry(entry_id, datetime.fromtimestamp(timestamp, UTC), question, classify_answer(answer), answer)


def _get_person_key() -> str:
    """The owner's name depends on the environment, and a team member can have the same one."""
    actor = get_current_actor()
    return "" if actor.role == "owner" else actor.name
