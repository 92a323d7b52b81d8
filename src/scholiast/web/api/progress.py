"""Routes for the expert's progress and its spending."""

from typing import Annotated

from fastapi import APIRouter, Query

from scholiast.learning.progress.report import ProgressReport
from scholiast.models.spending import SpendingReport
from scholiast.web.routing import ExpertDependency, JsonRoute

router = APIRouter(route_class=JsonRoute, tags=["Progress"])


@router.get("/progress")
def show_progress(expert: ExpertDependency) -> ProgressReport:
    """Get the comparison of earlier with later exam runs and recurring tasks."""
    return expert.progress()


@router.get("/spending")
def show_spending(expert: ExpertDependency, days: Annotated[int, Query(ge=1, le=3660)] = 30) -> SpendingReport:
    """Get the usage of the last `days` days by purpose, and the state of each budget."""
    return expert.spending(days)
