"""Routes for the goal, the plan, goal-directed study and exams."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Path, Request
from pydantic import Field

from scholiast.curriculum.exams import ExamResult, ReportCard
from scholiast.curriculum.planner import Plan
from scholiast.web.routing import ExpertDependency, JsonRoute, RequestBody, requires_role
from scholiast.web.streams import EventStream

MAX_EXAM_BYTES = 20 << 20

router = APIRouter(route_class=JsonRoute, tags=["Goal and exams"])


class GoalRequest(RequestBody):
    goal: str


class ResearchRequest(GoalRequest):
    sources: list[Annotated[str, Field(pattern=r"\S")]] = Field([], description="Directories and sites to read from.")
    web: bool = Field(False, description="Also search the web.")
    pages: int | None = Field(None, ge=1, le=1_000_000, description="The page limit: 50, unless `seconds` is set.")
    seconds: float | None = Field(None, gt=0, le=7 * 24 * 3600)


class PlanQuestionRequest(RequestBody):
    question: str


class ExamRequest(RequestBody):
    file: str = Field(description="The path of a YAML, JSON Lines or CSV file on the server's machine.")
    practice: bool = Field(False, description="Let the questions guide study. Otherwise they are held out.")
    quotes: bool = Field(False, description="Answer with quotes only, even if a chat model is set.")


@router.post("/goal")
@requires_role("owner")
def set_goal(expert: ExpertDependency, body: GoalRequest) -> None:
    """Set the goal, which guides study and tells MCP clients what the expert is for."""
    expert.plan.set_goal(body.goal)


@router.post("/research", response_class=EventStream)
@requires_role("owner")
async def research_goal(expert: ExpertDependency, body: ResearchRequest) -> EventStream:
    """Set a goal and study towards it. The lines are `Progress` and `ResearchStep`, then a `ResearchReport`."""
    return EventStream(
        lambda stream: expert.pursue(
            body.goal, *body.sources, web=body.web, pages=body.pages, seconds=body.seconds, on_step=stream.send_event
        )
    )


@router.get("/plan")
def show_plan(expert: ExpertDependency, revise: bool = False) -> Plan:
    """Get the goal, the syllabus and the gaps. `revise` first looks for new gaps, which can take minutes."""
    return expert.plan.show(revise)


@router.post("/plan")
@requires_role("proposer")
def add_question(expert: ExpertDependency, body: PlanQuestionRequest) -> None:
    """Add a question to the plan."""
    expert.plan.add(body.question)


@router.post("/plan/{id}/drop", name="drop_item")
def remove_plan_item(expert: ExpertDependency, id: Annotated[int, Path(ge=0, le=2**53)]) -> None:
    """Remove an item from the plan."""
    expert.plan.drop(id)


@router.get("/sittings", name="list_sittings")
def list_exam_results(expert: ExpertDependency) -> list[ExamResult]:
    """List the scores of every exam run, oldest first."""
    return expert.exam.list_results()


@router.post("/drills", name="drill", response_class=EventStream)
@requires_role("proposer")
async def run_quiz(expert: ExpertDependency, request: Request) -> EventStream:
    """Run a quiz generated from the sources, with no chat model. The last line is the `ReportCard`."""
    return stream_exam(request, lambda: expert.exam.run_quiz(quotes=True))


@router.post("/exams", response_class=EventStream)
@requires_role("owner")
async def run_exam(expert: ExpertDependency, request: Request, body: ExamRequest) -> EventStream:
    """Run the exam in a file. The lines are `Progress`, and then a `ReportCard` with each answer."""
    return stream_exam(request, lambda: expert.exam.run_exam(body.file, body.practice, body.quotes))


@router.post(
    "/exams/uploads",
    response_class=EventStream,
    max_body_size=MAX_EXAM_BYTES,
    openapi_extra={"requestBody": {"content": {"application/octet-stream": {"schema": {"format": "binary"}}}}},
)
@requires_role("owner")
async def run_uploaded_exam(
    expert: ExpertDependency, request: Request, name: str, practice: bool = False, quotes: bool = False
) -> EventStream:
    """Store the exam file that is the request's body as `name`, and run it. The lines are those of `exams`."""
    data = await request.body()
    return stream_exam(request, lambda: expert.exam.run_exam(expert.exam.store_file(name, data), practice, quotes))


def stream_exam(request: Request, run: Callable[[], ReportCard]) -> EventStream:
    """Call `run`, and keep its report in memory for the Exams page, since held-out questions are never stored."""

    def run_and_keep_report(_: EventStream) -> ReportCard:
        report = run()
        request.app.state.exam_reports[report.exam] = report
        return report

    return EventStream(run_and_keep_report)
