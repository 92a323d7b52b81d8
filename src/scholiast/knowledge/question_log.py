"""The log of asked questions. The planner finds knowledge gaps in it, and a retraction marks the affected answers."""

import time
from typing import Any

from sqlalchemy import Connection, Row, insert, select

from scholiast.knowledge.answers import Answer
from scholiast.knowledge.context import KnowledgeBase
from scholiast.store.database import allocate_ids
from scholiast.store.schema.sources import asked_questions

INCONCLUSIVE_STATUS = "inconclusive"  # stored in place of "unknown" if the search was degraded
_MAX_QUESTION_CHARACTERS = 2000
_RECENT_QUESTION_COUNT = 5000


def normalize_question(knowledge_base: KnowledgeBase, question: str) -> str:
    """Return `question` as it is stored: truncated and redacted."""
    question = question[:_MAX_QUESTION_CHARACTERS].encode(errors="replace").decode()
    return knowledge_base.redactor(question.replace("\0", " ")).strip()


def compute_comparison_key(question: str) -> str:
    """Return `question` without spacing, final punctuation and case. Options such as -d and -D stay distinct."""
    words = question.strip().rstrip("?.!？").split()
    return " ".join(word if word.startswith("-") else word.casefold() for word in words)


def find_latest_answer(connection: Connection, question: str | None) -> Row[Any] | None:
    """Return the newest row of `asked_questions` for `question`, or for any question if it is None."""
    query = select(asked_questions).order_by(asked_questions.c.id.desc())
    if question is None:
        return connection.execute(query.limit(1)).first()
    key = compute_comparison_key(question)
    rows = connection.execute(query.limit(_RECENT_QUESTION_COUNT)).all()
    return next((row for row in rows if compute_comparison_key(row.question) == key), None)


def record_question(knowledge_base: KnowledgeBase, question: str, answer: Answer) -> None:
    """Store `question`, truncated and redacted, with the status and the citations of `answer`."""
    redacted_question = normalize_question(knowledge_base, question)
    citations = [{"source": each.source, "quote": each.quote, "start": each.start} for each in answer.citations]
    status = INCONCLUSIVE_STATUS if answer.is_inconclusive else answer.status
    with knowledge_base.database.write() as connection:
        [question_id] = allocate_ids(connection, 1)
        connection.execute(
            insert(asked_questions).values(
                id=question_id, time=time.time(), question=redacted_question, status=status, citations=citations
            )
        )
