"""Explains why a job started to fail, by comparing its last successful run with the first failed one."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from scholiast.core.errors import ScholiastError
from scholiast.instructions.diff import format_diff
from scholiast.instructions.revisions import SHORT_HASH_LENGTH, load_revision
from scholiast.jobs.definition import Job
from scholiast.jobs.pinning import InstructionDifference, find_instruction_differences, list_relevant_entries
from scholiast.jobs.run_repository import JobRun, get_check_results, list_runs, list_sources_added_between
from scholiast.jobs.runner import JobRunner
from scholiast.learning.change_summaries import summarize_record
from scholiast.learning.replay import Replayer

_MAX_INSPECTED_RUNS = 1000
_MAX_LISTED_SOURCES = 5


@dataclass(frozen=True)
class JobDiagnosis:
    good: JobRun | None  # the last successful run before `bad`
    bad: JobRun  # the first of the latest consecutive failed runs
    job: str  # the diff of the job's definition, including its model
    orders: tuple[InstructionDifference, ...]  # the instructions that differ between the two runs
    knowledge: str  # how the knowledge base changed; empty if it did not
    cause: str
    culprit: str | None = None  # the short hash of the audit log entry that caused the failure


def diagnose_job(runner: JobRunner, job_name: str) -> JobDiagnosis:
    """Compare the runs on both sides of the latest regression of `job_name`, and bisect for its cause."""
    with runner.instructions.database.read() as connection:
        job_runs = list_runs(connection, job_name, ["ran", "failed", "unknown"], _MAX_INSPECTED_RUNS)
        successful_run, failed_run = _find_latest_regression(job_runs)
        if failed_run is None:
            raise ScholiastError(f"The job {job_name} has had no failed run.")
        if successful_run is None:
            return JobDiagnosis(None, failed_run, "", (), "", "It has no earlier successful run to compare with.")
        old_content = load_revision(connection, successful_run.revision)
        new_content = load_revision(connection, failed_run.revision)
        assert old_content
        assert new_content
        old_job = Job.from_content(old_content)
        new_job = Job.from_content(new_content)
        differences = tuple(find_instruction_differences(connection, new_job, old_job.head, new_job.head))
        new_sources = list_sources_added_between(connection, successful_run, failed_run, _MAX_LISTED_SOURCES)

    knowledge_change = ""
    if failed_run.conversation is not None and successful_run.knowledge != failed_run.knowledge:
        knowledge_change = (
            f"{successful_run.knowledge[0]:,} passages, then {failed_run.knowledge[0]:,}; "
            f"new: {', '.join(new_sources) or 'none'}"
        )
    try:
        cause, entry_hash = _bisect_changes(runner, old_job, new_job, load_replay_case(runner, successful_run))
    except ScholiastError as error:
        cause = f"It cannot be bisected: {str(error).rstrip('.')}."
        entry_hash = None
    job_diff = format_diff(old_content, new_content)
    return JobDiagnosis(successful_run, failed_run, job_diff, differences, knowledge_change, cause, entry_hash)


def load_replay_case(runner: JobRunner, successful_run: JobRun) -> dict[str, Any]:
    """Return the stored workspace snapshot and checks of `successful_run`."""
    with runner.instructions.database.read() as connection:
        check_results = get_check_results(connection, successful_run)
    if not successful_run.good or not check_results:
        raise ScholiastError("its successful run has no checks to replay")
    if not check_results["case"]["snapshot"]:
        raise ScholiastError(
            "its successful run has no snapshot: it read untrusted text outside the browser, or it was too large"
        )
    return dict(check_results["case"])


def replay_job(runner: JobRunner, job: Job, case: dict[str, Any], head: int, run_agent: bool = True) -> bool:
    """Replay `case` with the instructions at the audit log entry `head`, and return whether its checks pass.

    Without `run_agent`, only the checks run.
    """
    return not find_replay_failure(runner, job, case, head, run_agent)


def find_replay_failure(runner: JobRunner, job: Job, case: dict[str, Any], head: int, run_agent: bool = True) -> str:
    """Like `replay_job`, but return why the replay fails, or "" if it passes."""
    includes_memories = not runner.list_shared_targets(job)
    job_case = {**case, "task": job.prompt, "skills": job.skills, "includes_memories": includes_memories}
    with runner.open_for_job(job) as context:
        return Replayer(context.agent).find_failure(job_case, {}, head, run_agent)


def _find_latest_regression(job_runs: Sequence[JobRun]) -> tuple[JobRun | None, JobRun | None]:
    """Return the successful run before the latest failures, and the first of those. `job_runs` is newest first."""
    failed_run = None
    for job_run in job_runs:
        if job_run.status != "ran":
            failed_run = job_run
        elif failed_run:
            return job_run, failed_run
    return None, failed_run


def _bisect_changes(runner: JobRunner, old_job: Job, new_job: Job, case: dict[str, Any]) -> tuple[str, str | None]:
    """Return a description of the cause, and the short hash of its audit log entry if it is an instruction change."""

    def passes_at(head: int) -> bool:
        return replay_job(runner, old_job, case, head)

    if old_job == new_job:
        return "Its instructions and model are the same. Check its workspace, its knowledge or the provider.", None
    with runner.instructions.database.read() as connection:
        entries = list_relevant_entries(connection, new_job, old_job.head, new_job.head)
    if replay_job(runner, old_job, case, old_job.head, run_agent=False):
        raise ScholiastError("its checks pass with no work done")
    if not passes_at(old_job.head):
        raise ScholiastError("its successful run fails when it is replayed unchanged")
    if entries and not passes_at(entries[-1].id):
        first_failing_entry = entries[bisect_left(entries[:-1], True, key=lambda entry: not passes_at(entry.id))]
        with runner.instructions.database.read() as connection:
            summary = summarize_record(connection, first_failing_entry)
        cause = f"The replay passes before this change and fails after it: {summary}"
        return cause, first_failing_entry.hash[:SHORT_HASH_LENGTH]
    if replay_job(runner, new_job, case, new_job.head):
        return "The replay passes with the new instructions and model, so they are not the cause.", None
    subject = "the job itself"
    if old_job.model != new_job.model:
        subject = f"the model, from {old_job.model} to {new_job.model}"
    return f"The replay passes with the new instructions, and fails with the change of {subject}.", None
