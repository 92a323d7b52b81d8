"""Generates quiz questions from the ingested text. They test only recall, so they are scored separately."""

import random
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import Any, get_args

from sqlalchemy import Row, select

from scholiast.core.errors import ScholiastError
from scholiast.core.prompts import create_prompt_loader
from scholiast.curriculum.cloze import Cloze, ClozeKind, create_clozes
from scholiast.curriculum.grading import contains_expected_answer
from scholiast.curriculum.questions import ExamQuestion
from scholiast.knowledge.context import KnowledgeBase
from scholiast.models.messages import Message, Request
from scholiast.models.structured import StructuredOutput, request_structured_output
from scholiast.store.database import split_into_batches
from scholiast.store.schema.sources import passages, sources

_SAMPLED_PASSAGES_PER_QUESTION = 100  # most passages yield no question
_MODEL_PASSAGES_PER_QUESTION = 2
_PASSAGES_PER_REQUEST = 8
# A question or an answer about the layout of a document, which only its reader could know.
_DOCUMENT_POSITION_PATTERN = re.compile(
    r"\b(?:section|chapter|appendix|figure|page) (?:number|\d)|\b(?:which|what) (?:section|chapter|appendix)\b",
    re.IGNORECASE,
)

_load_prompt = create_prompt_loader(__file__)


class _GeneratedQuestion(StructuredOutput):
    passage: int
    question: str
    answer: str


class _QuizReply(StructuredOutput):
    questions: list[_GeneratedQuestion]


def generate_quiz_questions(knowledge_base: KnowledgeBase, count: int, use_model: bool) -> list[ExamQuestion]:
    """Return at most `count` questions: written by the chat model if `use_model`, and otherwise cloze questions."""
    rows = _sample_passages(knowledge_base, count * _SAMPLED_PASSAGES_PER_QUESTION)
    clozes = _select_clozes(rows)
    if use_model:
        # The passages that state a default, a limit, a definition or a step come first.
        ordered_rows = {row.id: row for row in [*(row for row, _ in clozes), *rows]}
        model_rows = list(ordered_rows.values())[: count * _MODEL_PASSAGES_PER_QUESTION]
        candidates = _generate_model_questions(knowledge_base, model_rows)
    else:
        candidates = (ExamQuestion(cloze.question, (cloze.answer,), row.title, "drill") for row, cloze in clozes)
    questions = list(islice(candidates, count))
    if not questions:
        raise ScholiastError("No question could be generated from the sources. Add more with: scholiast study SOURCE")
    return questions


def _sample_passages(knowledge_base: KnowledgeBase, sample_size: int) -> list[Row[Any]]:
    """The seed is fixed, so the same passages give the same sample."""
    query = select(passages, sources.c.title).join(sources)
    with knowledge_base.database.read() as connection:
        passage_ids = connection.scalars(select(passages.c.id).order_by(passages.c.id)).all()
        sampled_ids = random.Random(0).sample(passage_ids, min(len(passage_ids), sample_size))
        rows_by_id = {
            row.id: row
            for batch in split_into_batches(sampled_ids)
            for row in connection.execute(query.where(passages.c.id.in_(batch)))
        }
    return [rows_by_id[passage_id] for passage_id in sampled_ids]


def _select_clozes(rows: Sequence[Row[Any]]) -> list[tuple[Row[Any], Cloze]]:
    """Return distinct questions, one for each passage and kind. The kinds alternate, and plain amounts come last."""
    clozes_by_kind: dict[ClozeKind, dict[int, tuple[Row[Any], Cloze]]] = {kind: {} for kind in get_args(ClozeKind)}
    seen_questions = set()
    for row in rows:
        for cloze in create_clozes(row):
            if cloze.question not in seen_questions:
                seen_questions.add(cloze.question)
                clozes_by_kind[cloze.kind].setdefault(row.id, (row, cloze))
    amounts = clozes_by_kind.pop("amount").values()
    rounds = zip_longest(*(clozes.values() for clozes in clozes_by_kind.values()))
    return [*filter(None, chain.from_iterable(rounds)), *amounts]


def _generate_model_questions(knowledge_base: KnowledgeBase, rows: Sequence[Row[Any]]) -> Iterator[ExamQuestion]:
    """A question is kept only if its answer is in the passage, and not in the question itself."""
    budget_tracker = knowledge_base.create_budget_tracker()
    for batch in split_into_batches(rows, _PASSAGES_PER_REQUEST):
        text = "\n\n".join(f"[{number}] {row.context}\n{row.text}" for number, row in enumerate(batch, 1))
        request = Request(_load_prompt("generate_questions"), [Message("user", text)])
        for generated in request_structured_output(_QuizReply, budget_tracker, request, "exam").questions:
            if not 1 <= generated.passage <= len(batch) or not generated.answer.strip():
                continue
            if _DOCUMENT_POSITION_PATTERN.search(f"{generated.question}\n{generated.answer}"):
                continue
            row = batch[generated.passage - 1]
            answers = (generated.answer,)
            is_answer_in_passage = contains_expected_answer(row.text, answers)
            if is_answer_in_passage and not contains_expected_answer(generated.question, answers):
                yield ExamQuestion(generated.question, answers, row.title, "drill")
