"""The outcome of each held-out question in an exam run, so that two runs can be compared question by question."""

import hashlib
import json
from dataclasses import dataclass

from sqlalchemy import Connection, select

from scholiast.curriculum.questions import ExamQuestion, compute_question_key
from scholiast.store.schema.curriculum import exam_results

GRADER_VERSION = 2  # increment it when a change to `grading.py` can change a grade


@dataclass(frozen=True)
class QuestionOutcome:
    """One graded question, without its text. The field names are stored as JSON keys."""

    key: str  # from `compute_question_key`
    version: str  # a hash of the exact question and its expected answers
    right: bool
    used_feedback: bool  # whether the owner's feedback on a paraphrase affected the answer


@dataclass(frozen=True)
class ExamRun:
    exam: str
    time: float
    passage_count: int
    answered_by: str  # this field and the next two are empty for a run whose outcomes were not stored
    grader: str
    outcomes: tuple[QuestionOutcome, ...]


def create_outcome(question: ExamQuestion, right: bool, used_feedback: bool) -> QuestionOutcome:
    definition = json.dumps([question.question, sorted(question.answers)])
    version = hashlib.sha256(definition.encode()).hexdigest()[:16]
    return QuestionOutcome(compute_question_key(question.question), version, right, used_feedback)


def describe_grader(entailment_model: str) -> str:
    """Return a name that differs between any two graders that can disagree."""
    return f"text matching {GRADER_VERSION} with {entailment_model or 'no entailment model'}"


def list_held_out_runs(connection: Connection) -> list[ExamRun]:
    """Return the exam runs that had held-out questions, oldest first."""
    exam_runs = []
    for row in connection.execute(select(exam_results).order_by(exam_results.c.id)):
        if "sealed" not in row.scores:
            continue
        stored = row.outcomes or {"answered_by": "", "grader": "", "questions": []}
        outcomes = tuple(QuestionOutcome(**fields) for fields in stored["questions"])
        exam_runs.append(ExamRun(row.exam, row.time, row.passages, stored["answered_by"], stored["grader"], outcomes))
    return exam_runs
