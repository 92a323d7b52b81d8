"""The owner's operations on jobs, available as `Expert.jobs`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, cast, get_args

from scholiast.core.errors import MisuseError, NotFoundError, ScholiastError
from scholiast.core.redaction.redactor import Redactor
from scholiast.core.settings.schema import ToolsetName
from scholiast.core.settings.validation import validate_overrides
from scholiast.instructions.audit_log import get_head_entry
from scholiast.instructions.proposal_details import ReplayResult
from scholiast.instructions.revisions import Change, InstructionKind
from scholiast.instructions.skills import normalize_skill_name
from scholiast.instructions.snapshot import Instruction, InstructionSnapshot
from scholiast.jobs.definition import LIMIT_SETTINGS, Job
from scholiast.jobs.delivery.targets import is_url_target, redact_url_targets
from scholiast.jobs.diagnosis import JobDiagnosis, diagnose_job, find_replay_failure, load_replay_case, replay_job
from scholiast.jobs.pending_runs import get_next_due_time
from scholiast.jobs.pinning import (
    InstructionDifference,
    find_instruction_differences,
    find_revoked_instructions,
    is_visible_to_job,
)
from scholiast.jobs.run_repository import JobRun, list_runs
from scholiast.jobs.runner import EventCallback, JobRunner, require_pinned
from scholiast.jobs.scheduling import Schedule, get_local_time_zone
from scholiast.knowledge.source_repository import normalize_location
from scholiast.learning.checks import Check
from scholiast.learning.proposal_views import ChangePreview
from scholiast.learning.replay import ReplayVariant, compare_variants
from scholiast.text.dates import to_local_datetime

_REMOVAL_SUMMARY_PREFIXES = ("Remove", "Forget")


@dataclass(frozen=True)
class JobOverview:
    name: str
    job: Job
    next: datetime | None  # the next due time; None if the job is paused or its schedule is invalid
    last: JobRun | None
    behind: int  # how many instructions have changed since the job was pinned
    revoked: tuple[str, ...]  # the pinned instructions that were removed or undone


@dataclass(frozen=True)
class JobUpgradePlan:
    name: str
    orders: tuple[InstructionDifference, ...]  # the instructions that would change
    model: tuple[str, str] | None  # the old and the new model, if it would change
    replay: ReplayResult | None  # None if nothing would change
    change: Change


class JobService:
    """Manages the jobs that `runner` runs. The public methods match the verbs of `scholiast jobs`."""

    def __init__(self, runner: JobRunner, redact: Redactor) -> None:
        self.runner = runner
        self.deliveries = runner.deliveries
        self._instructions = runner.instructions
        self._redact = redact

    def add(self, name: str, job: Job, replace_existing: bool = False) -> JobOverview:
        """Create the job `name`, pinned to the current instructions and model.

        Each Apprise URL in `job.deliver` is stored in the expert's settings file, and the job gets only its name.
        """
        self.deliveries.targets.validate_targets(job.deliver)
        job = replace(job, prompt=redact_url_targets(job.prompt, job.deliver))
        change = self.prepare_change(name, replace(job, deliver=()))  # an invalid job must not register its URLs
        if change.base and not replace_existing:
            raise ScholiastError(f"There is already a job {change.name}. Give --replace to redefine it.")
        if job.deliver:
            targets = self.deliveries.targets.register_targets(job.deliver)
            change = self.prepare_change(name, replace(job, deliver=targets))
        self._instructions.approval.apply_changes("add", [change])
        return self.show(change.name)

    def prepare_change(self, name: str, job: Job) -> Change:
        """Validate, normalize and pin `job`, and return the change that would store it as `name`."""
        name = normalize_skill_name(name)
        schedule = Schedule(job.schedule, job.zone or get_local_time_zone())
        if any(map(is_url_target, job.deliver)):
            raise MisuseError("Only the owner can add a delivery URL, with `scholiast jobs add --deliver`.")
        self.deliveries.targets.validate_targets(job.deliver)
        job = self.normalize_job(replace(job, zone=schedule.zone))
        with self._instructions.open_snapshot() as snapshot:
            pinned_job = self.pin_job(snapshot, job, job.model)
            return Change("job", name, snapshot.get_revision("job", name), pinned_job.to_content())

    def normalize_job(self, job: Job) -> Job:
        """Validate `job`, apart from its schedule and targets. Return it redacted, with absolute paths."""
        workspace = Path(job.workspace).expanduser().resolve()
        _validate_job(job)
        if not workspace.is_dir():
            raise ScholiastError(f"The workspace {workspace} is not a directory. Create it, or name another.")
        return replace(
            job,
            workspace=str(workspace),
            prompt=self._redact(job.prompt),
            places=tuple(normalize_location(location) for location in job.places),
            skills=tuple(skill.lower() for skill in job.skills),
            deliver=tuple(dict.fromkeys(job.deliver)),
        )

    def list(self) -> Sequence[JobOverview]:
        """Return an overview of each job."""
        with self._instructions.open_snapshot() as snapshot:
            return [self.show(row.name) for row in snapshot.list_rows("job")]

    def show(self, name: str) -> JobOverview:
        """Return the job `name`, with its next and last runs and the state of its pin."""
        instruction = self._get_instruction(name)
        job = Job.from_content(instruction.content)
        last_run = next(iter(self.list_runs(instruction.name, limit=1)), None)
        with self._instructions.database.read() as connection:
            current_head = get_head_entry(connection)[0]
            changed_count = sum(1 for _ in find_instruction_differences(connection, job, job.head, current_head))
            revoked = tuple(find_revoked_instructions(connection, job))
            try:
                due_time = get_next_due_time(connection, instruction.name, job, time.time())
            except MisuseError:  # an earlier version accepted the schedule; the worker records the failure
                due_time = None
        return JobOverview(instruction.name, job, to_local_datetime(due_time), last_run, changed_count, revoked)

    def list_runs(self, name: str, limit: int = 50) -> Sequence[JobRun]:
        """Return up to `limit` runs of the job `name`, newest first. A removed job keeps its history."""
        name = normalize_skill_name(name)
        self.runner.mark_interrupted_runs(name)
        with self._instructions.database.read() as connection:
            job_runs = list_runs(connection, name, limit=limit)
        if not job_runs:
            self._get_instruction(name)  # raises if the job does not exist
        return self.deliveries.attach_deliveries(job_runs)

    def deliver(self, name: str) -> Sequence[JobRun]:
        """Retry the undelivered results of the job `name`, without running it. Return their runs."""
        self.list_runs(name, limit=1)  # marks interrupted runs, and raises if the job does not exist
        return self.deliveries.retry_deliveries(normalize_skill_name(name))

    def run(self, name: str, on_event: EventCallback = lambda event: None) -> JobRun:
        """Run the job `name` now. `on_event` receives the agent's events."""
        return self.runner.run_now(self._get_instruction(name), on_event)

    def pause(self, name: str, paused: bool = True) -> None:
        """Pause the job `name`, or resume it if `paused` is false. No run is missed while a job is paused."""
        instruction = self._get_instruction(name)
        job = Job.from_content(instruction.content)
        if not paused:
            require_pinned(instruction.name, job)
        change = Change("job", instruction.name, instruction.revision, replace(job, paused=paused).to_content())
        self._instructions.approval.apply_changes("pause" if paused else "resume", [change])

    def remove(self, name: str) -> None:
        """Remove the job `name`."""
        instruction = self._get_instruction(name)
        change = Change("job", instruction.name, instruction.revision, None)
        self._instructions.approval.apply_changes("remove", [change])

    def find_dependent_jobs(self, kind: InstructionKind, name: str) -> Sequence[str]:
        """Return the names of the jobs that would stop if the instruction `name` of `kind` were removed."""
        job_names = []
        with self._instructions.open_snapshot() as snapshot:
            for instruction in snapshot.list_instructions("job"):
                job = Job.from_content(instruction.content)
                pinned_revision = InstructionSnapshot(snapshot.connection, job.head).get_revision(kind, name)
                if pinned_revision and is_visible_to_job(snapshot.connection, job, kind, name, pinned_revision):
                    job_names.append(instruction.name)
        return job_names

    def find_jobs_stopped_by(self, preview: ChangePreview) -> Sequence[str]:
        """Return the jobs that would stop if `preview` were approved, or replaced the memories that it contradicts."""
        job_names: set[str] = set()
        for side in preview.contradicts:
            if not side.pending:
                job_names.update(self.find_dependent_jobs("memory", side.memory))
        if preview.summary.startswith(_REMOVAL_SUMMARY_PREFIXES):
            job_names.update(self.find_dependent_jobs(preview.kind, preview.name))
        return sorted(job_names)

    def plan_upgrade(self, name: str) -> JobUpgradePlan:
        """Compare the pin of the job `name` with the present, and replay its last successful run. Nothing changes."""
        instruction = self._get_instruction(name)
        old_job = Job.from_content(instruction.content)
        with self._instructions.open_snapshot() as snapshot:
            new_job = self.pin_job(snapshot, old_job, old_job.model if old_job.own_model else "")
            differences = tuple(find_instruction_differences(snapshot.connection, old_job, old_job.head, new_job.head))
            successful_run = next(iter(list_runs(snapshot.connection, instruction.name, ["ran"], limit=1)), None)
        model_change = None
        if old_job.model != new_job.model or old_job.base_url != new_job.base_url:
            model_change = (old_job.model, new_job.model)
        replay = None
        if differences or model_change:
            replay = self._replay_upgrade(old_job, new_job, successful_run)
        change = Change("job", instruction.name, instruction.revision, new_job.to_content())
        return JobUpgradePlan(instruction.name, differences, model_change, replay, change)

    def upgrade(self, plan: JobUpgradePlan, force: bool = False) -> None:
        """Apply `plan`. Without `force`, a plan whose replay regressed is refused."""
        if plan.replay and plan.replay.is_regression and not force:
            raise ScholiastError(
                "Its last successful run fails with the new instructions, so the pin stays. --force moves it anyway."
            )
        self._instructions.approval.apply_changes("upgrade", [plan.change])

    def diagnose_job(self, name: str) -> JobDiagnosis:
        """Diagnose the latest failures of the job `name`."""
        self.list_runs(name, limit=1)  # marks interrupted runs, and raises if the job does not exist
        return diagnose_job(self.runner, normalize_skill_name(name))

    def replay(self, name: str) -> str:
        """Replay the last successful run of the job `name` offline. Return why it fails, or "" if it passes."""
        instruction = self._get_instruction(name)
        job = Job.from_content(instruction.content)
        with self._instructions.database.read() as connection:
            successful_runs = list_runs(connection, instruction.name, ["ran"], limit=1)
        try:
            if not successful_runs:
                raise ScholiastError("it has had no successful run")
            return find_replay_failure(self.runner, job, load_replay_case(self.runner, successful_runs[0]), job.head)
        except ScholiastError as error:
            raise ScholiastError(f"The job {name} cannot be replayed: {str(error).rstrip('.')}.") from None

    def _replay_upgrade(self, old_job: Job, new_job: Job, successful_run: JobRun | None) -> ReplayResult:
        def run_variant(variant: ReplayVariant) -> bool:
            if successful_run is None:
                raise ScholiastError("it has had no successful run")
            job = new_job if variant == "after" else old_job
            case = load_replay_case(self.runner, successful_run)
            return replay_job(self.runner, job, case, job.head, run_agent=variant != "idle")

        return compare_variants(old_job.prompt, run_variant)

    def pin_job(self, snapshot: InstructionSnapshot, job: Job, requested_model: str) -> Job:
        """Pin `job` to the audit log's head, and to `requested_model`, or to the expert's model if that is empty."""
        for skill in job.skills:
            if not snapshot.get_revision("skill", skill):
                raise ScholiastError(f"The skill {skill} is not active. Restore it, or redefine the job without it.")
        model_settings = self.runner.settings.model
        model_name = requested_model or model_settings.name
        if not model_name and not job.places:
            raise ScholiastError("A job is pinned to a chat model, and none is set. Run: scholiast setup")
        is_same_provider = model_name.partition(":")[0] == model_settings.name.partition(":")[0]
        return replace(
            job,
            unpinned=False,
            own_model=bool(requested_model),
            head=get_head_entry(snapshot.connection)[0],
            model=model_name,
            base_url=model_settings.base_url if is_same_provider else "",
        )

    def _get_instruction(self, name: str) -> Instruction:
        stored_name = name.lower().encode(errors="replace").decode()  # the database rejects lone surrogates
        if instruction := self._instructions.get_instruction("job", stored_name):
            return instruction
        raise NotFoundError(f"There is no job {name}. `scholiast jobs` lists them.")


def _validate_job(job: Job) -> None:
    for kind, value in job.checks:
        Check(cast(Any, kind), value)  # the constructor validates them
    toolset_names = get_args(ToolsetName)
    if unknown_toolsets := set(job.tools or ()).difference(toolset_names):
        raise MisuseError(f"There is no toolset {min(unknown_toolsets)}. Choose from: {', '.join(toolset_names)}.")
    if unknown_limits := set(job.limits).difference(LIMIT_SETTINGS):
        raise MisuseError(f"There is no limit {min(unknown_limits)}. Choose from: {', '.join(LIMIT_SETTINGS)}.")
    validate_overrides(job.get_limits())
    if job.places and job.checks:
        raise MisuseError("Checks apply only to a job with a prompt. For a study goal, use `exam --min`.")
