"""Routes for scheduled jobs. A job carries grants and runs unattended, so each change needs the owner's role."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter
from pydantic import Field

from scholiast.core.errors import MisuseError
from scholiast.expert import Expert
from scholiast.jobs.definition import LIMIT_SETTINGS, Job
from scholiast.jobs.run_repository import JobRun
from scholiast.jobs.service import JobOverview
from scholiast.jobs.worker_presence import WorkerStatus, get_worker_status
from scholiast.learning.checks import CheckKind
from scholiast.web.routing import ExpertDependency, JsonRoute, Limit, RequestBody, requires_role
from scholiast.web.streams import EventStream
from scholiast.web.versions import compute_job_version, require_version

router = APIRouter(route_class=JsonRoute, tags=["Jobs"])


class JobCheck(RequestBody):
    kind: CheckKind
    value: str


class JobOptions(RequestBody):
    """The fields that jobs and board tasks share."""

    prompt: str = Field(min_length=1)
    workspace: str = Field(min_length=1, description="A directory on the server.")
    checks: list[JobCheck] = Field([], description="A run passes only if all of them do.")
    deliver: list[str] = Field([], description="Apprise URLs, names in notify.targets, or chats like telegram:ID.")
    skills: list[str] = Field([], description="Load these skills in each run, and offer no others.")
    tools: list[str] | None = Field(None, description="The toolsets. By default, the expert's.")
    hosts: list[str] = Field([], description="Allow sending data to these hosts after taint.")
    granted_tools: list[str] = Field([], description="Allow these tools to send data out after taint.")
    network: bool = Field(False, description="Allow its commands to use the network.")
    limits: dict[str, float] = Field({}, description=f"The keys are among: {', '.join(LIMIT_SETTINGS)}.")
    model: str = Field("", description="PROVIDER:NAME. By default, the expert's.")

    def to_fields(self) -> dict[str, Any]:
        """Return the keyword arguments for `Job` or `Task`."""
        values = {name: getattr(self, name) for name in JobOptions.model_fields}
        values["checks"] = [(check.kind, check.value) for check in self.checks]
        return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


class NewJobRequest(JobOptions):
    name: str = Field(min_length=1)
    schedule: str = Field(description="A cron expression such as `0 18 * * *`, or an interval such as `2h`.")
    zone: str = Field("", description="The time zone, such as Europe/Oslo. By default, the server's.")
    places: list[str] = Field([], description="Directories and URLs. If given, `prompt` is a goal to research there.")
    pages: int | None = Field(None, ge=1, description="With `places`: the maximum number of pages in one run.")


class VersionRequest(RequestBody):
    version: str = Field(description="The `version` that was shown. The request fails if it has changed.")


@dataclass(frozen=True)
class JobDetails:
    overview: JobOverview
    version: str
    runs: Sequence[JobRun]  # newest first


@dataclass(frozen=True)
class WorkerState:
    status: WorkerStatus


@router.get("/jobs")
def list_jobs(expert: ExpertDependency) -> Sequence[JobOverview]:
    """List the jobs, each with its last and next run."""
    return expert.jobs.list()


@router.get("/worker")
def show_worker(expert: ExpertDependency) -> WorkerState:
    """Get whether a worker is running. Without one, no job or task starts by itself."""
    return WorkerState(get_worker_status(expert.home, expert.name))


@router.post("/jobs")
@requires_role("owner")
def add_job(expert: ExpertDependency, body: NewJobRequest) -> JobDetails:
    """Create a job, pinned to the current instructions and model."""
    if body.pages and not body.places:
        raise MisuseError("A page limit applies only to a job with source locations.")
    job = Job(schedule=body.schedule, zone=body.zone, places=tuple(body.places), pages=body.pages, **body.to_fields())
    return show_job(expert, expert.jobs.add(body.name, job).name)


@router.get("/jobs/{name}")
def show_job(expert: ExpertDependency, name: str, limit: Limit = 50) -> JobDetails:
    """Get a job with its latest runs and their deliveries."""
    overview = expert.jobs.show(name)
    return JobDetails(overview, compute_job_version(overview), expert.jobs.list_runs(overview.name, limit))


@router.post("/jobs/{name}/run", response_class=EventStream)
@requires_role("owner")
async def run_job(expert: ExpertDependency, name: str, body: VersionRequest) -> EventStream:
    """Run a job now, as the worker would. The last line is a `JobRun` or an `Error`."""

    def execute_job(stream: EventStream) -> JobRun:
        _require_job_version(expert, name, body.version)
        job_run = expert.jobs.run(name, stream.send_event)
        expert.reflect_later()
        return job_run

    return EventStream(execute_job)


@router.post("/jobs/{name}/pause")
@requires_role("owner")
def pause_job(expert: ExpertDependency, name: str) -> JobDetails:
    """Pause a job."""
    expert.jobs.pause(name)
    return show_job(expert, name)


@router.post("/jobs/{name}/resume")
@requires_role("owner")
def resume_job(expert: ExpertDependency, name: str, body: VersionRequest) -> JobDetails:
    """Resume a paused job."""
    _require_job_version(expert, name, body.version)
    expert.jobs.pause(name, paused=False)
    return show_job(expert, name)


@router.post("/jobs/{name}/remove")
@requires_role("owner")
def remove_job(expert: ExpertDependency, name: str, body: VersionRequest) -> None:
    """Remove a job. Its history stays."""
    _require_job_version(expert, name, body.version)
    expert.jobs.remove(name)


@router.post("/jobs/{name}/deliver")
@requires_role("owner")
def retry_job_deliveries(expert: ExpertDependency, name: str) -> Sequence[JobRun]:
    """Retry a job's undelivered results, without running it."""
    return expert.jobs.deliver(name)


@router.post("/jobs/{name}/diagnose", response_class=EventStream)
@requires_role("owner")
async def diagnose_job(expert: ExpertDependency, name: str) -> EventStream:
    """Find why a job fails, which may replay it. The last line is a `JobDiagnosis` or an `Error`."""
    return EventStream(lambda _: expert.jobs.diagnose_job(name))


def _require_job_version(expert: Expert, name: str, version: str) -> None:
    require_version("job", compute_job_version(expert.jobs.show(name)), version)
