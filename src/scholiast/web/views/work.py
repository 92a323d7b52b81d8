"""The pages for jobs, the task board and checkpoints."""

from pathlib import Path
from typing import Any, get_args

from fastapi import APIRouter, Request, Response

from scholiast.admin.registry import ExpertRegistry
from scholiast.expert import Expert
from scholiast.jobs.scheduling import get_local_time_zone
from scholiast.jobs.worker_presence import get_worker_status
from scholiast.learning.checks import CheckKind
from scholiast.web.api.board import show_task
from scholiast.web.api.checkpoints import preview_restore
from scholiast.web.api.jobs import show_job
from scholiast.web.rendering import render_page
from scholiast.web.routing import ExpertDependency, Offset, check_role

router = APIRouter()

_PAGE_SIZE = 50


@router.get("/jobs")
def show_jobs_page(request: Request, expert: ExpertDependency) -> Response:
    values = _get_shared_values(expert)
    return render_page(request, "jobs", jobs=expert.jobs.list(), time_zone=get_local_time_zone(), **values)


@router.get("/jobs/job")
def show_job_page(request: Request, expert: ExpertDependency, name: str) -> Response:
    return render_page(request, "job", details=show_job(expert, name), **_get_shared_values(expert))


@router.get("/board")
def show_board_page(request: Request, expert: ExpertDependency) -> Response:
    check_role("owner")
    assignees = ExpertRegistry(expert.home).list_names()
    return render_page(request, "board", tasks=expert.board.list(), assignees=assignees, **_get_shared_values(expert))


@router.get("/board/task")
def show_task_page(request: Request, expert: ExpertDependency, id: str) -> Response:
    check_role("owner")
    details = show_task(expert, id)
    worker_status = get_worker_status(expert.home, details.view.assignee)
    return render_page(request, "task", details=details, worker_status=worker_status)


@router.get("/checkpoints")
def show_checkpoints_page(request: Request, expert: ExpertDependency, offset: Offset = 0) -> Response:
    check_role("owner")
    checkpoints = expert.checkpoints.list()
    return render_page(request, "checkpoints", checkpoints=checkpoints, offset=offset, page_size=_PAGE_SIZE)


@router.get("/checkpoints/checkpoint")
def show_checkpoint_page(request: Request, expert: ExpertDependency, id: str) -> Response:
    check_role("owner")
    return render_page(request, "checkpoint", preview=preview_restore(expert, id))


def _get_shared_values(expert: Expert) -> dict[str, Any]:
    return {
        "worker_status": get_worker_status(expert.home, expert.name),
        "budgets": expert.spending(1).budgets,
        "default_workspace": Path.cwd(),
        "check_kinds": get_args(CheckKind),
    }
