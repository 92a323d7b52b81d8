"""Runs jobs: at most once for each due time, with the instructions that the job is pinned to."""

import math
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import asdict, dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

from sqlalchemy import Connection

from scholiast.agent.events import Event, Result
from scholiast.agent.factory import Agent
from scholiast.core.errors import MisuseError, ScholiastError
from scholiast.core.settings.schema import Settings
from scholiast.instructions.repository import InstructionRepository
from scholiast.instructions.snapshot import Instruction
from scholiast.jobs import run_repository
from scholiast.jobs.anomalies import BASELINE_RUN_COUNT, detect_anomaly
from scholiast.jobs.definition import Job
from scholiast.jobs.delivery.attachments import collect_files
from scholiast.jobs.delivery.audience import list_shared_targets
from scholiast.jobs.delivery.message import DeliveryFile, format_delivery_instruction, is_silent
from scholiast.jobs.delivery.repository import insert_deliveries, insert_files, mark_silent
from scholiast.jobs.delivery.service import DeliveryService
from scholiast.jobs.digest import send_digest_if_due
from scholiast.jobs.lease import acquire_job_lock, create_lease, is_lease_active, maintain_lease
from scholiast.jobs.notifications import send_notification
from scholiast.jobs.pending_runs import GRACE_SECONDS, delete_premature_misses, iterate_pending_times
from scholiast.jobs.pinning import find_revoked_instructions
from scholiast.jobs.run_repository import TASK_PREFIX, JobRun, describe_run_owner, is_job_running, list_runs
from scholiast.learning.checked_conversation import CheckedConversation
from scholiast.learning.checks import Check
from scholiast.learning.review import ReviewService
from scholiast.models.budget import Payer
from scholiast.store.database import Database

if TYPE_CHECKING:
    from scholiast.curriculum.research import ResearchReport

_MAX_MISSED_RECORDS = 10_000  # for one outage or clock jump
_MAX_REPORTED_MISSED_RUNS = 10
_MAX_REPORTED_SOURCE_FAILURES = 3
_INVALID_SCHEDULE_PREFIX = "Its schedule is invalid."  # matched against stored reasons

type EventCallback = Callable[[Event], object]


class JobContext(Protocol):
    """The services of an expert that was opened with one job's settings."""

    @property
    def agent(self) -> Agent: ...

    @property
    def open_conversation(self) -> Callable[..., CheckedConversation]: ...

    @property
    def research_goal(self) -> Callable[..., ResearchReport]: ...


JobContextFactory = Callable[[dict[str, Any]], AbstractContextManager[JobContext]]


@dataclass(frozen=True)
class RunInput:
    """The first message of a run, and its provenance."""

    prompt: str
    speaker: str = ""  # empty if the owner wrote all of `prompt`
    tainted_by: tuple[str, ...] = ()
    owner_text: str = ""  # with a `speaker`, the part of `prompt` that the owner wrote
    payers: tuple[Payer, ...] = ()  # the other experts that are also charged for the run


@dataclass(frozen=True)
class _ClaimedRuns:
    missed_count: int = 0
    latest_missed_runs: list[JobRun] = field(default_factory=list)  # oldest first
    run_id: int | None = None  # the run to execute now


@dataclass
class JobRunner:
    """Runs the jobs of one expert. `open_context` opens that expert with the given settings overrides."""

    expert_name: str
    instructions: InstructionRepository
    settings: Settings
    open_context: JobContextFactory
    deliveries: DeliveryService
    overrides: Mapping[str, Any] = field(default_factory=dict)  # those that the expert was opened with
    notification_errors: list[str] = field(default_factory=list)  # the caller reports and clears them

    @property
    def _database(self) -> Database:
        return self.instructions.database

    def open_for_job(self, job: Job) -> AbstractContextManager[JobContext]:
        """Open the expert with the model, limits and grants of `job`."""
        return self.open_context(job.build_overrides(self.settings, self.overrides))

    def list_shared_targets(self, job: Job) -> list[str]:
        """Return the targets of `job` that others than an owner can read. With any, its runs have no memories."""
        with self._database.read() as connection:
            return list_shared_targets(connection, self.settings.gateway, job.deliver)

    def run_now(self, instruction: Instruction, on_event: EventCallback) -> JobRun:
        """Run the job `instruction` outside its schedule. `on_event` receives the agent's events."""
        already_running = ScholiastError(f"The job {instruction.name} is running already.")
        with acquire_job_lock(self._database, instruction.name) as is_acquired:
            if not is_acquired:
                raise already_running
            self.record_interrupted_runs(instruction.name)
            with self._database.write() as connection:
                if is_job_running(connection, instruction.name):
                    raise already_running
                run_id = self._start_job_run(connection, instruction, None)
            return self.execute_run(instruction.name, Job.from_content(instruction.content), run_id, on_event)

    def find_due_jobs(self) -> Iterator[str]:
        """Yield the names of the jobs for which `run_due_jobs` may have something to record."""
        with self.instructions.open_snapshot() as snapshot:
            job_instructions = snapshot.list_instructions("job")
        for instruction in job_instructions:
            with self._database.read() as connection:
                is_running = is_job_running(connection, instruction.name)
                is_due = _has_due_run(connection, instruction, time.time())
            if is_running:
                with acquire_job_lock(self._database, instruction.name) as is_acquired:
                    is_due = is_acquired  # if the lock is free, the run may have been interrupted
            if is_due:
                yield instruction.name

    def run_due_jobs(self, worker_start_time: float, job_name: str | None = None) -> Iterator[JobRun]:
        """Run the due jobs, or only `job_name`, and yield the runs that this call records.

        Of a job's past due times, only the newest can run: if it is after `worker_start_time`, or within the grace
        period. The others are recorded as missed.
        """
        with self.instructions.open_snapshot() as snapshot:
            names = [row.name for row in snapshot.list_rows("job") if job_name in (None, row.name)]
        for name in names:
            with acquire_job_lock(self._database, name) as is_acquired:
                if is_acquired:
                    yield from self.record_interrupted_runs(name)
                    yield from self._process_due_runs(name, worker_start_time)

    def mark_interrupted_runs(self, job_name: str) -> None:
        """Give the status `unknown` to each run of `job_name` whose process has died."""
        with acquire_job_lock(self._database, job_name) as is_acquired:
            if is_acquired:
                self.record_interrupted_runs(job_name)

    def send_digest(self, review: ReviewService) -> None:
        """Notify the owner of new proposals in `review`, at most once a day."""
        if not self.settings.notify.urls:
            return
        with self._database.acquire_lock(".digest") as is_acquired:
            if is_acquired:
                state_path = self.instructions.working_copy.directory / "digest.json"
                send_digest_if_due(state_path, review, self.notify_owner)

    def _process_due_runs(self, job_name: str, worker_start_time: float) -> Iterator[JobRun]:
        instruction = self.instructions.get_instruction("job", job_name)
        if not instruction:
            return
        now = time.time()
        with self._database.read() as connection:
            if is_job_running(connection, job_name) or not _has_due_run(connection, instruction, now):
                return
        try:
            claimed = self._claim_due_runs(instruction, now, min(worker_start_time, now - GRACE_SECONDS))
        except MisuseError as error:
            yield self._record_invalid_schedule(instruction, error)
            return
        if claimed.latest_missed_runs:
            self.notify_owner(
                f"job {job_name} missed {claimed.missed_count} of its runs",
                f"The last was due at {claimed.latest_missed_runs[-1].due}.",
            )
        yield from claimed.latest_missed_runs
        if claimed.run_id:
            yield self.execute_run(job_name, Job.from_content(instruction.content), claimed.run_id, lambda event: None)

    def _claim_due_runs(self, instruction: Instruction, now: float, earliest_due_time: float) -> _ClaimedRuns:
        """Start the newest due run, unless it precedes `earliest_due_time`, and record the others as missed.

        One transaction checks and writes, so the result is correct even if the job's lock has been lost.
        """
        job_name = instruction.name
        with self._database.write() as connection:
            if is_job_running(connection, job_name):
                return _ClaimedRuns()
            delete_premature_misses(connection, job_name, now)
            pending_times = iterate_pending_times(connection, job_name, Job.from_content(instruction.content), now)
            missed_times: deque[float] = deque(maxlen=_MAX_MISSED_RECORDS)
            missed_count = 0
            for pending_time in takewhile(lambda pending_time: pending_time <= now, pending_times):
                missed_times.append(pending_time)
                missed_count += 1
            due_time = None
            if missed_times and missed_times[-1] >= earliest_due_time:
                due_time = missed_times.pop()
                missed_count -= 1
            reason = "No worker was free to run it."
            run_repository.insert_missed_runs(
                connection, job_name, missed_times, reason=reason, revision=instruction.revision
            )
            missed_runs = list_runs(connection, job_name, limit=min(missed_count, _MAX_REPORTED_MISSED_RUNS))
            run_id = self._start_job_run(connection, instruction, due_time) if due_time else None
        return _ClaimedRuns(missed_count, missed_runs[::-1], run_id)

    def _record_invalid_schedule(self, instruction: Instruction, error: MisuseError) -> JobRun:
        reason = f"{_INVALID_SCHEDULE_PREFIX} {error} Redefine it with: scholiast jobs add --replace"
        with self._database.write() as connection:
            run_id = run_repository.insert_run(connection, instruction.name, None, revision=instruction.revision)
            job_run = run_repository.update_run(connection, run_id, "failed", good=False, reason=reason)
        self.notify_owner(f"job {instruction.name} failed", reason)
        return job_run

    def start_run(
        self, connection: Connection, job_name: str, job: Job, due_time: float | None = None, revision: str = ""
    ) -> int:
        """Record a run of `job` with its pending deliveries, and return its id. The caller holds the job's lock."""
        lease = create_lease(self._database, connection, job_name)
        run_id = run_repository.insert_run(connection, job_name, due_time, revision=revision, lease=lease)
        insert_deliveries(connection, run_id, job.deliver)
        return run_id

    def execute_run(
        self, job_name: str, job: Job, run_id: int, on_event: EventCallback, run_input: RunInput | None = None
    ) -> JobRun:
        """Execute the started run `run_id`, store its result, and deliver it. `run_input` replaces `job.prompt`."""
        files: list[DeliveryFile] = []
        try:
            with self._database.read() as connection:
                _require_valid_pin(connection, job_name, job)
                knowledge_state = run_repository.get_knowledge_state(connection)
            self._update_run(run_id, knowledge=knowledge_state)
            with maintain_lease(self._database, run_id), self.open_for_job(job) as context:
                if job.places:
                    outcome = _run_research(context, job)
                else:
                    run_input = run_input or RunInput(job.prompt)
                    outcome, files = self._run_prompt(context, job_name, job, run_id, on_event, run_input)
        except (ScholiastError, OSError) as error:
            outcome = {"status": "failed", "good": False, "reason": str(error)}
        job_run = self._finish_run(run_id, outcome, files)
        if job_run.status == "failed":
            command = f"jobs why {job_name}"
            if job_name.startswith(TASK_PREFIX):
                command = f"board show {job_name.removeprefix(TASK_PREFIX)}"
            hint = f"To diagnose it: scholiast -e {self.expert_name} {command}"
            self.notify_owner(f"{describe_run_owner(job_name)} failed", f"{job_run.reason}\n{hint}")
        self.deliveries.send_to_urls(run_id=run_id)
        return self.deliveries.attach_deliveries([job_run])[0]

    def _start_job_run(self, connection: Connection, instruction: Instruction, due_time: float | None) -> int:
        job = Job.from_content(instruction.content)
        return self.start_run(connection, instruction.name, job, due_time, instruction.revision)

    def _update_run(self, run_id: int, **fields: Any) -> JobRun:
        with self._database.write() as connection:
            return run_repository.update_run(connection, run_id, **fields)

    def _finish_run(self, run_id: int, outcome: dict[str, Any], files: list[DeliveryFile]) -> JobRun:
        """One transaction stores the result and all that its deliveries need."""
        with self._database.write() as connection:
            job_run = run_repository.update_run(connection, run_id, **outcome)
            if is_silent(job_run):
                mark_silent(connection, run_id)
                job_run = run_repository.update_run(connection, run_id, files=[], omitted_files=[])
            else:
                insert_files(connection, run_id, files)
            if job_run.good and not job_run.job.startswith(TASK_PREFIX):
                run_repository.retain_snapshot(connection, job_run)
        return job_run

    def _run_prompt(
        self, context: JobContext, job_name: str, job: Job, run_id: int, on_event: EventCallback, run_input: RunInput
    ) -> tuple[dict[str, Any], list[DeliveryFile]]:
        """Run the agent. Return the fields to store in the run's record, and the files to deliver."""
        with self._database.read() as connection:
            baseline_runs = list_runs(connection, job_name, ["ran"], BASELINE_RUN_COUNT)
        checks = [Check(cast(Any, kind), value) for kind, value in job.checks]
        shared_targets = self.list_shared_targets(job)
        prompt = run_input.prompt
        if job.deliver:
            prompt += f"\n\n{format_delivery_instruction(bool(shared_targets))}"
        anomaly = ""
        with context.open_conversation(
            job.workspace,
            checks=checks,
            origin="job",
            head=job.head,
            skills=job.skills,
            includes_memories=not shared_targets,
        ) as conversation:
            self._update_run(run_id, conversation=conversation.id, shared_with=shared_targets)
            conversation.permissions.add_taint(run_input.tainted_by)
            conversation.permissions.record_links(run_input.owner_text)
            conversation.budget_tracker.add_payers(run_input.payers)
            stored_usage = conversation.budget_tracker.usage
            with closing(conversation.send(prompt, speaker=run_input.speaker)) as events:
                for event in events:
                    on_event(event)
                    usage = conversation.budget_tracker.usage
                    if usage != stored_usage:  # the spend of an interrupted run must be known
                        stored_usage = usage
                        self._update_run(run_id, tokens=usage.tokens, cost=usage.cost)
                    if anomaly:
                        continue  # it is reported only once
                    step_count = sum(message.role == "assistant" for message in conversation.transcript.messages)
                    anomaly = detect_anomaly(baseline_runs, step_count, usage.cost or 0, context.agent.settings)
                    if anomaly:
                        self._update_run(run_id, flag=anomaly)
                        self.notify_owner(f"{describe_run_owner(job_name)} is taking far more than usual", anomaly)
            assert isinstance(event, Result)
            files: list[DeliveryFile] = []
            omitted_files: list[str] = []
            expected_paths = [check.value for check in checks if check.kind == "file" and event.status == "done"]
            unchanged_files = _list_unchanged_files(conversation, expected_paths, event.changed_files)
            if job.deliver:
                paths = [*expected_paths, *event.changed_files]
                files, omitted_files = collect_files(conversation, paths, context.agent.redact)
        with self._database.read() as connection:
            tampered_files = run_repository.list_tampered_files(connection, conversation.budget_tracker.run_id)
        outcome = {
            "status": "ran" if event.status == "done" else "failed",
            "good": _get_check_verdict(event),
            "reason": event.reason,
            "text": event.text,
            "run": conversation.budget_tracker.run_id,
            "steps": event.steps,
            "tokens": event.usage.tokens,
            "cost": event.usage.cost,
            "checks": [asdict(check) for check in event.checks],
            "tampered_files": tampered_files,
            "tainted_by": event.tainted_by,
            "files": [file.name for file in files],
            "unchanged_files": unchanged_files,
            "omitted_files": omitted_files,
        }
        return outcome, files

    def record_interrupted_runs(self, job_name: str) -> list[JobRun]:
        """The caller holds the job's lock, so a running run without an active lease has lost its process."""
        with self._database.read() as connection:
            if not is_job_running(connection, job_name):
                return []
        reason = "It was interrupted. It may have published something, so it is not repeated."
        if job_name.startswith(TASK_PREFIX):
            reason = "It was interrupted."
        interrupted_runs = []
        with self._database.write() as connection:
            for job_run in list_runs(connection, job_name, ["running"]):
                if not is_lease_active(self._database, connection, job_name, job_run.id):
                    interrupted_runs.append(run_repository.update_run(connection, job_run.id, "unknown", reason=reason))
        if interrupted_runs:
            self.notify_owner(f"{describe_run_owner(job_name)} was interrupted", reason)
        return interrupted_runs

    def notify_owner(self, title: str, body: str) -> bool:
        """Return whether the notification was delivered. A failure is appended to `notification_errors`."""
        try:
            send_notification(self.settings, f"Scholiast, {self.expert_name}: {title}", body)
        except ScholiastError as error:
            self.notification_errors.append(f"{error} The notification was: {title}")
            return False
        return True


def require_pinned(job_name: str, job: Job) -> None:
    """Raise `ScholiastError` if `job` was imported and has not been pinned since."""
    if job.unpinned:
        raise ScholiastError(f"It is not pinned yet. First run: scholiast jobs upgrade {job_name}")


def _require_valid_pin(connection: Connection, job_name: str, job: Job) -> None:
    require_pinned(job_name, job)
    if revoked := find_revoked_instructions(connection, job):
        raise ScholiastError(f"It is pinned to {revoked[0]}, which was revoked. See: scholiast jobs upgrade {job_name}")


def _has_due_run(connection: Connection, instruction: Instruction, now: float) -> bool:
    """A schedule that only an earlier version accepted counts as due until its failure is recorded."""
    try:
        pending_times = iterate_pending_times(connection, instruction.name, Job.from_content(instruction.content), now)
        return next(pending_times, math.inf) <= now
    except MisuseError:
        return not any(
            job_run.revision == instruction.revision and job_run.reason.startswith(_INVALID_SCHEDULE_PREFIX)
            for job_run in list_runs(connection, instruction.name, limit=1)
        )


def _list_unchanged_files(
    conversation: CheckedConversation, paths: Sequence[str], changed_paths: Collection[str]
) -> list[str]:
    """Return those of `paths` that are in the workspace of `conversation`, and not among its `changed_paths`."""
    workspace = Path(conversation.transcript.workspace)
    files = ((workspace / path).resolve() for path in paths)
    relative_paths = (str(file.relative_to(workspace)) for file in files if file.is_relative_to(workspace))
    return [path for path in relative_paths if path not in changed_paths]


def _get_check_verdict(result: Result) -> bool | None:
    """Return the value for `JobRun.good`."""
    if result.status != "done":
        return False
    return True if result.checks else None


def _run_research(context: JobContext, job: Job) -> dict[str, Any]:
    """Research the job's goal, and return the fields to store in the run's record."""
    report = context.research_goal(
        job.prompt, *job.places, pages=job.pages, seconds=job.limits.get("agent.max_seconds")
    )
    failures = report.failed[:_MAX_REPORTED_SOURCE_FAILURES]
    return {
        "status": "failed" if failures else "ran",
        "good": False if failures else None,
        "reason": " ".join(f"{failure.source}: {failure.reason}" for failure in failures),
        "steps": len(report.steps),
        "cost": report.cost,
        "text": f"Read {report.pages} pages.",
    }
