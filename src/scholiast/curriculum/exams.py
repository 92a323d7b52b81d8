"""Runs an exam against the expert and two baselines, and reports and stores the scores."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from statistics import mean
from typing import Any

from sqlalchemy import delete, func, insert, select

from scholiast.core.errors import ScholiastError
from scholiast.core.progress import Progress
from scholiast.core.prompts import create_prompt_loader
from scholiast.curriculum.exam_files import store_exam_file
from scholiast.curriculum.exam_outcomes import create_outcome, describe_grader
from scholiast.curriculum.grading import get_answer_text, get_quoted_text, is_answer_correct, states_expected_answer
from scholiast.curriculum.planner import Planner
from scholiast.curriculum.questions import ExamQuestion, QuestionPurpose, compute_question_key, read_questions
from scholiast.curriculum.quiz_generation import generate_quiz_questions
from scholiast.entailment.checker import EntailmentChecker
from scholiast.knowledge.answers import Answer
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.ingestion import compute_checksum
from scholiast.knowledge.source_writer import remove_sources
from scholiast.models.budget import BudgetTracker
from scholiast.models.messages import Message, Request
from scholiast.models.structured import StructuredOutput, request_structured_output
from scholiast.store.database import allocate_ids, split_into_batches
from scholiast.store.schema.curriculum import exam_results, held_out_items
from scholiast.store.schema.sources import passages, sources
from scholiast.text.dates import to_local_datetime
from scholiast.text.tokenization import extract_query_terms

# Answers a question: with the tracker's chat model, or extractively if the tracker is None.
type AnswerFunction = Callable[[str, BudgetTracker | None, bool], Answer]  # `KnowledgeService.answer_question`

_TOPIC_KEY_PREFIX = "topic "  # distinguishes topics from purposes among the keys of `exam_results.scores`
_MAX_BASELINE_CHARACTERS = 900  # the same limit as for an extractive answer

_load_prompt = create_prompt_loader(__file__)


class _ModelGrade(StructuredOutput):
    right: bool


@dataclass(frozen=True)
class GradedAnswer:
    """The result for one question."""

    question: str
    topic: str
    purpose: QuestionPurpose
    expected: tuple[str, ...]
    status: str
    answer: str
    right: bool  # by text matching
    model_says_right: bool | None  # with model grading: a model can accept an answer that text matching rejected
    cited: bool | None  # whether the quotes contain an expected answer; None if there are no quotes
    keyword_search: bool  # whether the keyword search baseline is correct
    model_alone: bool | None  # whether the closed-book baseline is correct


@dataclass(frozen=True)
class ExamScore:
    """The fraction of a group of questions that the expert, and each baseline, answered correctly."""

    questions: int
    score: float
    keyword_search: float
    model_alone: float | None
    model_graded: float | None


@dataclass(frozen=True)
class ExamResult:
    """The stored scores of one run of an exam."""

    time: datetime | None
    exam: str
    passages: int  # the size of the knowledge base at that time
    sets: dict[str, ExamScore]  # by question purpose
    topics: dict[str, ExamScore]

    @property
    def overall_score(self) -> ExamScore:
        """The score over all questions except quiz questions, unless all are. It equals `ReportCard.score`."""
        scores = [score for purpose, score in self.sets.items() if purpose != "drill"] or list(self.sets.values())
        question_count = sum(score.questions for score in scores)

        def compute_mean(field_name: str) -> Any:
            rates = [getattr(score, field_name) for score in scores]
            if None in rates:
                return None
            correct_counts = (round(rate * score.questions) for rate, score in zip(rates, scores, strict=True))
            return sum(correct_counts) / question_count

        field_names = ("score", "keyword_search", "model_alone", "model_graded")
        return ExamScore(question_count, *map(compute_mean, field_names))


@dataclass(frozen=True)
class ReportCard:
    """The exam report. The fields from `score` to `citation_accuracy` exclude quiz questions, unless all are."""

    exam: str
    score: float
    topics: dict[str, ExamScore]
    right_refusals: float | None  # the abstention rate on unanswerable questions
    wrong_refusals: float | None  # the abstention rate on answerable questions
    citation_accuracy: float | None
    sets: dict[str, ExamScore]  # by question purpose
    answered_by: str
    tokens: int
    cost: float | None
    curve: tuple[ExamResult, ...]  # all runs of this exam, oldest first
    results: tuple[GradedAnswer, ...]


class ExamService:
    """The service that `expert.exam` returns."""

    def __init__(self, knowledge_base: KnowledgeBase, answer_question: AnswerFunction, planner: Planner) -> None:
        self._knowledge_base = knowledge_base
        self._answer_question = answer_question
        self._planner = planner

    def run_exam(
        self, file: str | Path, practice: bool = False, quotes: bool = False, model_grades: bool = False
    ) -> ReportCard:
        """Run the exam in `file`. Failed practice questions become gaps in the plan.

        Questions are held out, unless the file or `practice` marks them as practice. With `quotes`, the answers are
        extractive. With `model_grades`, a chat model also grades the answers that text matching rejects.
        """
        path = Path(file).expanduser().resolve()
        questions = read_questions(path, "practice" if practice else "sealed")
        self._hold_out_exam(path, questions)
        report = self._run_exam(str(path), questions, quotes, model_grades)
        self._planner.record_practice_results(
            [
                (result.question, result.expected, result.right)
                for result in report.results
                if result.purpose == "practice"
            ]
        )
        return report

    def store_file(self, name: str, data: bytes) -> Path:
        """Store `data` as the exam file `name` in the expert's directory, and return its path for `sit`."""
        return store_exam_file(self._knowledge_base.database.directory / "exams", name, data)

    def write(self, count: int = 20, quotes: bool = False) -> list[ExamQuestion]:
        """Generate at most `count` quiz questions. With `quotes`, or with no chat model, they are cloze questions."""
        use_model = self._knowledge_base.has_model and not quotes
        return generate_quiz_questions(self._knowledge_base, count, use_model)

    def run_quiz(self, count: int = 20, quotes: bool = False) -> ReportCard:
        """Generate at most `count` quiz questions, and run them as an exam. With `quotes`, no chat model is used."""
        return self._run_exam("drills", self.write(count, quotes), quotes, model_grades=False)

    def list_results(self, exam: str | None = None) -> list[ExamResult]:
        """Return the stored results, oldest first: of the exam named `exam`, or of all exams."""
        query = select(exam_results).order_by(exam_results.c.id)
        if exam:
            query = query.where(exam_results.c.exam == exam)
        with self._knowledge_base.database.read() as connection:
            rows = connection.execute(query).all()
        results = []
        for row in rows:
            purpose_scores = {}
            topic_scores = {}
            for key, fields in row.scores.items():
                if key.startswith(_TOPIC_KEY_PREFIX):
                    topic_scores[key.removeprefix(_TOPIC_KEY_PREFIX)] = ExamScore(**fields)
                else:
                    purpose_scores[key] = ExamScore(**fields)
            results.append(
                ExamResult(to_local_datetime(row.time), row.exam, row.passages, purpose_scores, topic_scores)
            )
        return results

    def _hold_out_exam(self, path: Path, questions: Sequence[ExamQuestion]) -> None:
        """Remove the exam file, which contains the answers, from the sources, and exclude it from later ingestion.

        So is each source that is a copy of it. Its held-out questions are likewise excluded from the plan.
        """
        question_keys = {compute_question_key(item.question) for item in questions if item.purpose == "sealed"}
        is_copy = (sources.c.location == str(path)) | (sources.c.checksum == compute_checksum(path.read_bytes()))
        with self._knowledge_base.database.write() as connection:
            copies = connection.execute(select(*sources.c["id", "location"]).where(is_copy)).all()
            keys = list({str(path), *(row.location for row in copies), *question_keys})
            held_out_keys = set(connection.scalars(select(held_out_items.c.key)))
            for item in questions:
                if item.purpose == "practice" and compute_question_key(item.question) in held_out_keys:
                    raise ScholiastError(
                        f'"{item.question}" was run as a held-out (sealed) question, so it cannot be practice. '
                        "Write other questions for practice, or plan its subject with: scholiast plan add TEXT --topic"
                    )
            for batch in split_into_batches(keys):
                connection.execute(delete(held_out_items).where(held_out_items.c.key.in_(batch)))
                connection.execute(insert(held_out_items), [{"key": key} for key in batch])
            remove_sources(connection, [row.id for row in copies])
        self._planner.remove_items(keys)

    def _run_exam(self, name: str, questions: Sequence[ExamQuestion], quotes: bool, model_grades: bool) -> ReportCard:
        knowledge_base = self._knowledge_base
        model_answers = knowledge_base.has_model and not quotes
        budget_tracker = knowledge_base.create_budget_tracker() if model_answers or model_grades else None
        answer_tracker = budget_tracker if model_answers else None
        grading_tracker = budget_tracker if model_grades else None
        results = []
        outcomes = []
        for done_count, question in enumerate(questions):
            knowledge_base.on_progress(Progress("Running the exam", done_count, len(questions), "questions"))
            is_held_out = question.purpose == "sealed"
            answer = self._answer_from_complete_index(question.question, answer_tracker, is_held_out)
            graded_answer = self._grade_answer(question, answer, answer_tracker, grading_tracker)
            results.append(graded_answer)
            if is_held_out:
                outcomes.append(create_outcome(question, graded_answer.right, bool(answer.feedback)))
        scored_results = [result for result in results if result.purpose != "drill"] or results
        purpose_scores = _compute_group_scores(results, lambda result: result.purpose)
        topic_scores = _compute_group_scores(scored_results, lambda result: result.topic)
        answered_by = answer_tracker.model.name if answer_tracker else "quotes"
        stored_outcomes = {
            "answered_by": answered_by,
            "grader": describe_grader(knowledge_base.settings.search.entailment_model),
            "questions": [asdict(outcome) for outcome in outcomes],
        }
        self._save_scores(name, purpose_scores, topic_scores, stored_outcomes)
        return ReportCard(
            exam=name,
            score=_compute_score(scored_results).score,
            topics=topic_scores,
            right_refusals=_compute_rate(result.right for result in scored_results if not result.expected),
            wrong_refusals=_compute_rate(result.status == "unknown" for result in scored_results if result.expected),
            citation_accuracy=_compute_rate(result.cited for result in scored_results),
            sets=purpose_scores,
            answered_by=answered_by,
            tokens=budget_tracker.usage.tokens if budget_tracker else 0,
            cost=budget_tracker.usage.cost if budget_tracker else 0,
            curve=tuple(self.list_results(name)),
            results=tuple(results),
        )

    def _answer_from_complete_index(self, question: str, tracker: BudgetTracker | None, is_held_out: bool) -> Answer:
        """Embed pending passages first, and again if a study adds some meanwhile, so that scores stay comparable."""
        index = self._knowledge_base.index
        while True:
            index.finish_embedding(self._knowledge_base.on_progress)
            for failure in index.encoders.list_failures():
                if "embedder" in failure.source:
                    raise ScholiastError(f"{failure.reason} The exam needs the embedder, so no result is recorded.")
            answer = self._answer_question(question, tracker, is_held_out)
            if not index.count_unembedded_rows():
                return answer

    def _save_scores(
        self,
        name: str,
        purpose_scores: dict[str, ExamScore],
        topic_scores: dict[str, ExamScore],
        outcomes: dict[str, Any],
    ) -> None:
        scores = {purpose: asdict(score) for purpose, score in purpose_scores.items()}
        scores |= {_TOPIC_KEY_PREFIX + topic: asdict(score) for topic, score in topic_scores.items()}
        with self._knowledge_base.database.write() as connection:
            passage_count = connection.scalar(select(func.count()).select_from(passages))
            [result_id] = allocate_ids(connection, 1)
            row = {"id": result_id, "time": time.time(), "exam": name, "passages": passage_count, "scores": scores}
            connection.execute(insert(exam_results), row | {"outcomes": outcomes})

    def _grade_answer(
        self,
        item: ExamQuestion,
        answer: Answer,
        answer_tracker: BudgetTracker | None,
        grading_tracker: BudgetTracker | None,
    ) -> GradedAnswer:
        answer_text = get_answer_text(answer)
        entailment = self._knowledge_base.entailment
        is_correct = is_answer_correct(answer, item.answers, entailment)
        is_cited = None
        if answer.citations:
            is_cited = states_expected_answer(get_quoted_text(answer), item.answers, entailment)
        is_keyword_baseline_correct = _is_baseline_correct(
            self._search_keywords(item.question), item.answers, entailment
        )
        is_closed_book_correct = None
        if answer_tracker:
            closed_book_text = _request_closed_book_answer(answer_tracker, item.question)
            is_closed_book_correct = _is_baseline_correct(closed_book_text, item.answers, entailment)
        model_grade = None
        if grading_tracker:
            needs_model_grade = not is_correct and item.answers and answer.status != "unknown"
            model_grade = _request_model_grade(grading_tracker, item, answer_text) if needs_model_grade else is_correct
        return GradedAnswer(
            question=item.question,
            topic=item.topic or "general",
            purpose=item.purpose,
            expected=item.answers,
            status=answer.status,
            answer=answer_text,
            right=is_correct,
            model_says_right=model_grade,
            cited=is_cited,
            keyword_search=is_keyword_baseline_correct,
            model_alone=is_closed_book_correct,
        )

    def _search_keywords(self, question: str) -> str:
        """Return the start of the top passage of a keyword search for `question`, or an empty string."""
        passage_ids = self._knowledge_base.index.keyword_index.search(extract_query_terms(question), 1)
        with self._knowledge_base.database.read() as connection:
            text = connection.scalar(select(passages.c.text).where(passages.c.id.in_(passage_ids))) or ""
        return text[:_MAX_BASELINE_CHARACTERS]


def _request_closed_book_answer(budget_tracker: BudgetTracker, question: str) -> str:
    """Return the model's answer without any evidence, or an empty string if it abstains."""
    request = Request(_load_prompt("closed_book"), [Message("user", question)])
    text = budget_tracker.request_reply(request, "exam").message.text
    return "" if "UNKNOWN" in text else text


def _request_model_grade(budget_tracker: BudgetTracker, item: ExamQuestion, answer_text: str) -> bool:
    text = f"Question: {item.question}\nExpected: {' | '.join(item.answers)}\nAnswer: {answer_text}"
    request = Request(_load_prompt("grade_answer"), [Message("user", text)])
    return request_structured_output(_ModelGrade, budget_tracker, request, "exam").right


def _is_baseline_correct(text: str, expected_answers: Sequence[str], entailment: EntailmentChecker) -> bool:
    if not expected_answers:
        return not text.strip()
    return states_expected_answer(text, expected_answers, entailment)


def _compute_group_scores(
    results: Sequence[GradedAnswer], get_group_name: Callable[[GradedAnswer], str]
) -> dict[str, ExamScore]:
    """Group names are compared without case. A group is reported under its first spelling."""
    groups: dict[str, list[GradedAnswer]] = {}
    for result in results:
        groups.setdefault(get_group_name(result).casefold(), []).append(result)
    return {get_group_name(group[0]): _compute_score(group) for group in groups.values()}


def _compute_score(results: Sequence[GradedAnswer]) -> ExamScore:
    return ExamScore(
        questions=len(results),
        score=_compute_rate(result.right for result in results) or 0.0,
        keyword_search=_compute_rate(result.keyword_search for result in results) or 0.0,
        model_alone=_compute_rate(result.model_alone for result in results),
        model_graded=_compute_rate(result.model_says_right for result in results),
    )


def _compute_rate(outcomes: Iterable[bool | None]) -> float | None:
    """Return the fraction of `outcomes` that are true, ignoring None. Return None if no other value remains."""
    values = [float(outcome) for outcome in outcomes if outcome is not None]
    return mean(values) if values else None
