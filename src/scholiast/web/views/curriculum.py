"""The Goal and Exams pages."""

from fastapi import APIRouter, Request, Response

from scholiast.core.identity import get_current_actor
from scholiast.curriculum.research import STOP_REASONS
from scholiast.web.api.curriculum import MAX_EXAM_BYTES
from scholiast.web.rendering import render_page
from scholiast.web.routing import ExpertDependency, Offset

_PAGE_SIZE = 50

router = APIRouter()


@router.get("/goal")
def show_goal_page(request: Request, expert: ExpertDependency, offset: Offset = 0) -> Response:
    plan = expert.plan.show(revise=False)
    last_offset = max(len(plan.gaps) - 1, 0) // _PAGE_SIZE * _PAGE_SIZE
    return render_page(
        request, "goal", plan=plan, offset=min(offset, last_offset), page_size=_PAGE_SIZE, stop_reasons=STOP_REASONS
    )


@router.get("/exams")
def show_exams_page(request: Request, expert: ExpertDependency, name: str = "") -> Response:
    history = expert.exam.list_results()
    names = list(dict.fromkeys(result.exam for result in reversed(history)))
    if names and name not in names:
        name = names[0]
    results = [result for result in history if result.exam == name]
    report = request.app.state.exam_reports.get(name)
    is_latest_run = report and results and report.curve[-1] == results[-1]
    may_see_questions = name == "drills" or get_current_actor().has_role("owner")  # the others can be held out
    return render_page(
        request,
        "exams",
        names=names,
        name=name,
        results=results,
        report=report if is_latest_run and may_see_questions else None,
        max_exam_bytes=MAX_EXAM_BYTES,
    )
