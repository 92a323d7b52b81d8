"""Routes for the caller's own thread of questions, which the Ask page shows."""

from fastapi import APIRouter

from scholiast.knowledge.answer_thread import ThreadEntry
from scholiast.web.api.knowledge import QuestionRequest
from scholiast.web.routing import EntryId, ExpertDependency, JsonRoute, Limit, requires_role

router = APIRouter(route_class=JsonRoute, tags=["Knowledge"])


@router.get("/questions")
def list_questions(expert: ExpertDependency, limit: Limit = 10, before: EntryId = 0) -> list[ThreadEntry]:
    """List the latest questions and answers of your thread, oldest first."""
    return expert.answer_thread.list_entries(limit, before)


@router.post("/questions")
@requires_role("reader")
def ask_in_thread(expert: ExpertDependency, body: QuestionRequest) -> ThreadEntry:
    """Answer a question as `ask` does, and add it to your thread."""
    return expert.answer_thread.add_entry(body.question, expert.ask(body.question, body.quotes))


@router.post("/questions/clear")
@requires_role("reader")
def clear_thread(expert: ExpertDependency) -> None:
    """Delete all questions and answers of your thread."""
    expert.answer_thread.clear_entries()
