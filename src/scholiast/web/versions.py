"""Binding a decision to the job or the task that was shown."""

import hashlib

from scholiast.core.errors import ScholiastError
from scholiast.core.serialization import to_json
from scholiast.jobs.board.views import TaskView
from scholiast.jobs.service import JobOverview


def compute_job_version(overview: JobOverview) -> str:
    return _compute_hash([overview.name, overview.job])


def compute_task_version(view: TaskView) -> str:
    run_ids = [job_run.id for job_run in view.runs]
    return _compute_hash([view.id, view.assignee, view.status, view.task, view.notes, run_ids])


def require_version(subject: str, current_version: str, shown_version: str) -> None:
    if current_version != shown_version:
        raise ScholiastError(f"The {subject} has changed since it was shown, so nothing was done. Load it again.")


def _compute_hash(value: object) -> str:
    return hashlib.sha256(to_json(value)).hexdigest()[:16]
