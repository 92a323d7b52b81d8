"""Printing jobs, their runs, upgrade plans and diagnoses."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import click

from scholiast.cli.output.changes import print_diff
from scholiast.cli.output.console import format_hint, print_message, print_text
from scholiast.cli.output.tables import print_table
from scholiast.core.formatting import collapse_whitespace, format_dollars

if TYPE_CHECKING:
    from scholiast.expert import Expert
    from scholiast.jobs.definition import Job
    from scholiast.jobs.diagnosis import JobDiagnosis
    from scholiast.jobs.pinning import InstructionDifference
    from scholiast.jobs.run_repository import Delivery, JobRun
    from scholiast.jobs.service import JobOverview, JobUpgradePlan

_MAX_PREVIEW_LENGTH = 100


def print_jobs(overviews: Sequence[JobOverview]) -> None:
    """Print `overviews` as a table."""
    if not overviews:
        print_message('There are no jobs. Try: scholiast jobs add NAME "PROMPT" --cron "0 18 * * *"')
        return
    rows = [
        (
            overview.name,
            f"{overview.job.schedule} {overview.job.zone}",
            _format_next_run(overview),
            overview.last.status if overview.last else "",
            _format_pin_status(overview),
        )
        for overview in overviews
    ]
    print_table(("name", "schedule", "next", "last", "pin"), rows)


def print_job(overview: JobOverview) -> None:
    """Print the definition, the pin and the last run of the job in `overview`."""
    job = overview.job
    research_locations = job.places
    prompt_label = "goal" if research_locations else "prompt"
    next_run = f"next {format_job_time(overview.next)}" if overview.next else _format_next_run(overview)
    values_by_label = {
        prompt_label: job.prompt,
        "in": ", ".join(research_locations) or job.workspace,
        "schedule": f"{job.schedule}, {job.zone}; {next_run}",
        "pin": f"{job.model or 'no model'}; {_format_pin_status(overview)}",
        **format_job_fields(job),
    }
    click.secho(overview.name, bold=True)
    print_fields(values_by_label)
    if overview.last:
        print_run_result(overview.last)


def format_job_fields(job: Job) -> dict[str, str]:
    """Return the skills, permissions, checks, limits and targets of `job`, by label."""
    tools = ""
    if job.tools is not None:
        tools = ", ".join(job.tools) or "none"
    grants = [*job.hosts, *job.granted_tools]
    if job.network:
        grants.append("network")
    return {
        "skills": ", ".join(job.skills),
        "tools": tools,
        "grants": ", ".join(grants),
        "checks": "; ".join(f"{kind}: {value}" for kind, value in job.checks) or "none, so no run counts as passed",
        "limits": ", ".join(f"{key} {value:g}" for key, value in job.limits.items()),
        "deliver": ", ".join(job.deliver) or "nowhere, so nothing is sent",
    }


def print_fields(values_by_label: Mapping[str, str]) -> None:
    """Print each non-empty value beside its label. Further lines are indented, so they cannot imitate a field."""
    for label, value in values_by_label.items():
        if value:
            print_text(f"  {label:9} {value}".replace("\n", "\n" + " " * 12))


def print_run_result(job_run: JobRun) -> None:
    """Print the outcome, the files and the text of `job_run`, as fields."""
    shared_note = f"It ran without memories, as others than an owner may read {', '.join(job_run.shared_with)}."
    print_fields(
        {
            "last": format_job_outcome(job_run),
            "shared": shared_note if job_run.shared_with else "",
            "files": ", ".join(job_run.files),
            "unchanged": ", ".join(job_run.unchanged_files),
            "omitted": "\n".join(job_run.omitted_files),
            "result": job_run.text.strip(),
        }
    )


def print_job_runs(job_runs: Sequence[JobRun]) -> None:
    """Print `job_runs` as a table."""
    if not job_runs:
        print_message("The job has no runs yet.")
        return
    rows = [
        (
            format_job_time(job_run.due) or f"{format_job_time(job_run.started)} (manual)",
            job_run.steps,
            format_dollars(job_run.cost),
            job_run.conversation or "",
            format_job_outcome(job_run),
            format_preview(job_run.text),
        )
        for job_run in job_runs
    ]
    print_table(("due", "steps", "cost", "conversation", "outcome", "result"), rows)


def print_upgrade_plan(plan: JobUpgradePlan) -> None:
    """Print the changed instructions, the changed model and the replay result in `plan`."""
    if not plan.replay:
        print_message("The job is already pinned to the current instructions and model.")
        return
    _print_instruction_differences(plan.orders)
    if plan.model:
        old_model, new_model = plan.model
        print_text(f"The model changes from {old_model or 'none'} to {new_model}.", bold=True)
    outcome_before = "passed" if plan.replay.before else "failed"
    outcome_after = "passed" if plan.replay.after else "failed"
    print_text(plan.replay.note or f"Replay: {outcome_before} before, {outcome_after} after.")


def print_job_diagnosis(diagnosis: JobDiagnosis) -> None:
    """Print the passing run and the failing run in `diagnosis`, what changed between them, and the cause."""
    passing_run = diagnosis.good
    failing_run = diagnosis.bad
    print_job_runs([job_run for job_run in (passing_run, failing_run) if job_run])
    click.echo()
    if diagnosis.job:
        click.secho("The job, with its pin and model, changed:", bold=True)
        print_diff(diagnosis.job)
    _print_instruction_differences(diagnosis.orders)
    if passing_run:
        print_text(f"Knowledge: {diagnosis.knowledge or 'the same'}")
    conclusion = diagnosis.cause
    if diagnosis.culprit:
        conclusion += f"\nTo undo: scholiast undo {diagnosis.culprit}"
    click.secho(format_hint(conclusion), bold=True)


def print_notification_errors(expert: Expert) -> None:
    """Print the notifications that the job runner of `expert` failed to deliver."""
    for error in expert.jobs.runner.notification_errors:
        print_message(error, "red")


def format_job_outcome(job_run: JobRun) -> str:
    """Return the status of `job_run`, with its check result, its reason, any anomaly and its deliveries."""
    checks_passed = job_run.good
    anomaly = job_run.flag
    status: str = job_run.status
    if job_run.status == "ran":
        if checks_passed:
            status += ", and its checks passed"
        elif checks_passed is None:
            status += ", unchecked"
    deliveries = map(_format_delivery, job_run.deliveries) if job_run.status != "running" else ()
    return " ".join(part for part in (f"{status}.", job_run.reason, anomaly, *deliveries) if part)


def format_job_time(time: datetime | None) -> str:
    """Return `time` with its time zone, or "" if it is None."""
    return f"{time:%Y-%m-%d %H:%M:%S %Z}" if time else ""


def _print_instruction_differences(differences: Sequence[InstructionDifference]) -> None:
    for difference in differences:
        print_text(difference.summary, bold=True)
        if difference.kind != "memory":
            print_diff(difference.diff)


def _format_delivery(delivery: Delivery) -> str:
    match delivery.status:
        case "sent":
            return f"Sent to {delivery.target}."
        case "silent":
            return f"Nothing to report to {delivery.target}."
        case "pending":
            return f"NOT SENT YET to {delivery.target}: {delivery.reason}"
        case "failed":
            return f"NOT SENT to {delivery.target}, and no longer retried: {delivery.reason}"


def format_preview(text: str) -> str:
    """Return the start of `text` on one line, for a table."""
    line = collapse_whitespace(text)
    return line if len(line) <= _MAX_PREVIEW_LENGTH else f"{line[:_MAX_PREVIEW_LENGTH]}…"


def _format_next_run(overview: JobOverview) -> str:
    if overview.job.paused:
        return "paused"
    return format_job_time(overview.next) or "invalid schedule"


def _format_pin_status(overview: JobOverview) -> str:
    if overview.job.unpinned:
        return "not pinned yet"
    if overview.revoked:
        return f"REVOKED: {', '.join(overview.revoked)}"
    return f"{overview.behind} changed since" if overview.behind else "current"
