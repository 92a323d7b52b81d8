"""Routes for feedback on answers. Feedback from anyone but the owner is pending until the owner approves it."""

from fastapi import APIRouter
from pydantic import Field

from scholiast.knowledge.feedback.service import CitedQuote, Feedback, FeedbackState
from scholiast.web.routing import ExpertDependency, JsonRoute, RequestBody, requires_role

router = APIRouter(route_class=JsonRoute, tags=["Knowledge"])


class CitedQuoteRequest(RequestBody):
    source: str
    quote: str
    start: int = 0


class AnswerFeedbackRequest(RequestBody):
    question: str = Field(description="The feedback applies to the latest answer to this question.")
    citation: int | None = Field(None, description="Only this citation of the answer, counting from 1.")
    cited: list[CitedQuoteRequest] | None = Field(None, description="The citations, if it is an earlier answer.")

    def list_cited_quotes(self) -> list[CitedQuote] | None:
        return None if self.cited is None else [CitedQuote(**dict(quote)) for quote in self.cited]


class PassageFeedbackRequest(RequestBody):
    question: str
    quote: str = Field("", description="Text of the passage. Without it, the best part of the source or section.")
    source: str = ""
    section: str = ""
    start: int | None = Field(None, description="The offset of the quote in the source, if it occurs several times.")


@router.get("/feedback")
def list_feedback(expert: ExpertDependency, state: FeedbackState | None = None) -> list[Feedback]:
    """List the feedback on answers, newest first."""
    return expert.feedback.list(state)


@router.get("/feedback/{id}")
def show_feedback(expert: ExpertDependency, id: str) -> Feedback:
    """Get one entry of feedback, with its history."""
    return expert.feedback.show(id)


@router.post("/feedback/right")
@requires_role("proposer")
def mark_answer_right(expert: ExpertDependency, body: AnswerFeedbackRequest) -> Feedback:
    """Mark an answer right. Only the owner's feedback is active immediately."""
    return expert.feedback.mark_right(body.question, body.citation, body.list_cited_quotes())


@router.post("/feedback/wrong")
@requires_role("proposer")
def mark_answer_wrong(expert: ExpertDependency, body: AnswerFeedbackRequest) -> Feedback:
    """Mark an answer wrong. Only the owner's feedback is active immediately."""
    return expert.feedback.mark_wrong(body.question, body.citation, body.list_cited_quotes())


@router.post("/feedback/passage")
@requires_role("proposer")
def give_passage(expert: ExpertDependency, body: PassageFeedbackRequest) -> Feedback:
    """Give the passage that answers a question. Only the owner's feedback is active immediately."""
    return expert.feedback.give_passage(
        body.question, quote=body.quote, source=body.source, section=body.section, start=body.start
    )


@router.post("/feedback/{id}/undo")
@requires_role("owner")
def undo_feedback(expert: ExpertDependency, id: str) -> Feedback:
    """Deactivate feedback, or reject pending feedback."""
    return expert.feedback.undo(id)


@router.post("/feedback/{id}/approve")
@requires_role("owner")
def approve_feedback(expert: ExpertDependency, id: str) -> Feedback:
    """Activate feedback that is pending or undone."""
    return expert.feedback.approve(id)
