"""The Progress page."""

from fastapi import APIRouter, Request, Response

from scholiast.learning.progress import formatting
from scholiast.web.rendering import render_page
from scholiast.web.routing import ExpertDependency

router = APIRouter()


@router.get("/progress")
def show_progress_page(request: Request, expert: ExpertDependency) -> Response:
    return render_page(
        request,
        "progress",
        report=expert.progress(),
        formatting=formatting,
        spending=expert.spending(),
        skill_statistics=expert.skills.stats(),
    )
