"""The `jobs` commands."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from scholiast.cli.confirmation import require_confirmation
from scholiast.cli.context import open_expert, parse_setting_options
from scholiast.cli.groups import ListByDefaultGroup
from scholiast.cli.options import (
    check_options,
    combine_options,
    create_limit_option,
    json_option,
    pop_checks,
    run_setting_options,
    split_list_option,
    yes_option,
)
from scholiast.cli.output.console import print_message, print_result, print_summary, print_text
from scholiast.cli.output.jobs import (
    format_job_outcome,
    format_job_time,
    print_job,
    print_job_diagnosis,
    print_job_runs,
    print_jobs,
    print_notification_errors,
    print_upgrade_plan,
)
from scholiast.core.errors import MisuseError

if TYPE_CHECKING:
    from scholiast.jobs.run_repository import JobRun

# The options that jobs and board tasks share. `parse_job_options` converts their values.
job_options = combine_options(
    click.option(
        "--workspace",
        default=".",
        type=click.Path(exists=True, file_okay=False),
        help="The working directory. [default: the current one]",
    ),
    click.option("--skill", "skill_names", multiple=True, help="Load this skill in each run, and offer no others."),
    click.option("--tools", metavar="LIST", help="The toolsets."),
    click.option(
        "--grant-host",
        "granted_hosts",
        multiple=True,
        metavar="HOST",
        help="Allow sending data to this host after taint.",
    ),
    click.option(
        "--grant-tool",
        "granted_tools",
        multiple=True,
        metavar="TOOL",
        help="Allow this tool to send data out after taint.",
    ),
    click.option("--grant-network", is_flag=True, help="Allow its commands to use the network."),
    click.option(
        "--deliver",
        "delivery_targets",
        multiple=True,
        metavar="TARGET",
        help="Send each result to this Apprise URL, name in notify.targets, or gateway chat such as telegram:CHAT_ID.",
    ),
    check_options,
    run_setting_options,
)


def parse_job_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return the values of `job_options` as keyword arguments for `Job` or `Task`."""
    tools = options.pop("tools")
    fields = {
        "workspace": options.pop("workspace"),
        "skills": options.pop("skill_names"),
        "tools": None if tools is None else tuple(split_list_option(tools)),
        "hosts": options.pop("granted_hosts"),
        "granted_tools": options.pop("granted_tools"),
        "network": options.pop("grant_network"),
        "deliver": options.pop("delivery_targets"),
        "checks": tuple((check.kind, check.value) for check in pop_checks(options)),
    }
    settings = parse_setting_options(options)
    fields["model"] = settings.pop("model.name") or ""
    fields["limits"] = {key: value for key, value in settings.items() if value is not None}
    return fields


@click.group("jobs", cls=ListByDefaultGroup)
def manage_jobs() -> None:
    """Schedule jobs, pinned to their instructions and model."""


@manage_jobs.command("list")
@json_option
def list_jobs(as_json: bool) -> None:
    """List the jobs."""
    with open_expert() as expert:
        print_result(expert.jobs.list(), as_json, print_jobs)


@manage_jobs.command("add")
@click.argument("name")
@click.argument("words", nargs=-1, metavar="[PROMPT]")
@click.option("--prompt", help="The same as PROMPT.")
@click.option("--goal", help="Research this goal in the locations given by --in.")
@click.option("--in", "source_locations", multiple=True, metavar="DIRECTORY|URL", help="A source location for --goal.")
@click.option(
    "--max-pages", type=click.IntRange(1), metavar="N", help="With --goal: the maximum number of pages in one run."
)
@click.option(
    "--cron",
    "--every",
    "schedule",
    required=True,
    metavar="WHEN",
    help='A cron expression such as "0 18 * * *", or an interval such as 2h.',
)
@click.option(
    "--zone", "--tz", "time_zone", default="", help="The time zone, such as Europe/Oslo. [default: this machine's]"
)
@job_options
@click.option("--replace", is_flag=True, help="Replace an existing job with this name.")
@json_option
def add_job(
    name: str,
    words: tuple[str, ...],
    prompt: str | None,
    goal: str | None,
    source_locations: tuple[str, ...],
    max_pages: int | None,
    schedule: str,
    time_zone: str,
    replace: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Create a job, pinned to the current instructions and model."""
    from scholiast.core.redaction.redactor import PLACEHOLDER
    from scholiast.jobs.definition import Job

    prompt = prompt or " ".join(words)
    is_prompt_job = prompt and not goal and not source_locations
    is_research_job = goal and source_locations and not prompt
    if not is_prompt_job and not is_research_job:
        raise MisuseError("Give either a PROMPT, or a --goal with its source locations in --in.")
    job = Job(
        goal or prompt, schedule, time_zone, places=source_locations, pages=max_pages, **parse_job_options(options)
    )
    with open_expert() as expert:
        overview = expert.jobs.add(name, job, replace)
        print_result(overview, as_json, print_job)
    if overview.job.prompt.count(PLACEHOLDER) > job.prompt.count(PLACEHOLDER):
        print_message(f"A secret in the prompt was replaced with {PLACEHOLDER}.", "yellow")
    if any("://" in target for target in job.deliver):
        print_message("Each URL is stored under [notify.targets] in the expert's config.toml. The job has its name.")
    print_message("Jobs run only while `scholiast worker` is running.")


@manage_jobs.command("show")
@click.argument("name")
@json_option
def show_job(name: str, as_json: bool) -> None:
    """Show a job, the status of its pin, and its last result."""
    with open_expert() as expert:
        print_result(expert.jobs.show(name), as_json, print_job)


@manage_jobs.command("run")
@click.argument("name")
@json_option
def run_job(name: str, as_json: bool) -> None:
    """Run a job now, exactly as the worker would."""
    from scholiast.cli.output.events import print_event

    with open_expert() as expert:
        job_run = expert.jobs.run(name, print_event)
        print_result(job_run, as_json, lambda _: print_text(job_run.text, nl=bool(job_run.text)))
        print_message(format_job_outcome(job_run), "red" if job_run.status == "failed" else None)
        print_notification_errors(expert)
        expert.reflect_later()
    if job_run.status != "ran" or has_failed_delivery([job_run]):
        raise SystemExit(1)


@manage_jobs.command("deliver")
@click.argument("name")
@json_option
def retry_deliveries(name: str, as_json: bool) -> None:
    """Retry a job's undelivered results, without running it."""
    with open_expert() as expert:
        job_runs = expert.jobs.deliver(name)
    if job_runs or as_json:
        print_result(job_runs, as_json, print_job_runs)
    else:
        print_message("The job has no undelivered results.")
    if has_failed_delivery(job_runs):
        raise SystemExit(1)


def has_failed_delivery(job_runs: Sequence[JobRun]) -> bool:
    return any(delivery.has_failed_attempt for job_run in job_runs for delivery in job_run.deliveries)


@manage_jobs.command("pause")
@click.argument("name")
def pause_job(name: str) -> None:
    """Stop scheduling a job."""
    with open_expert() as expert:
        expert.jobs.pause(name)
    print_text(f"Paused {name}.")


@manage_jobs.command("resume")
@click.argument("name")
def resume_job(name: str) -> None:
    """Schedule a paused job again, starting now."""
    with open_expert() as expert:
        expert.jobs.pause(name, paused=False)
        print_text(f"{name} is next due at {format_job_time(expert.jobs.show(name).next)}.")


@manage_jobs.command("remove")
@click.argument("name")
def remove_job(name: str) -> None:
    """Remove a job. Its history is kept, and `undo` restores it."""
    with open_expert() as expert:
        expert.jobs.remove(name)
    print_text(f"Removed {name}.")


@manage_jobs.command("history")
@click.argument("name")
@create_limit_option(50, "runs")
@json_option
def list_job_runs(name: str, limit: int, as_json: bool) -> None:
    """List a job's runs, with their outcomes, results and deliveries."""
    with open_expert() as expert:
        print_result(expert.jobs.list_runs(name, limit), as_json, print_job_runs)


@manage_jobs.command("upgrade")
@click.argument("name")
@click.option("--force", is_flag=True, help="Update the pin even if the replay shows a regression.")
@yes_option
@json_option
def upgrade_job(name: str, force: bool, yes: bool, as_json: bool) -> None:
    """Pin a job to the current instructions and model.

    It first shows what has changed since the job was pinned, and replays the job.
    """
    with open_expert() as expert:
        plan = expert.jobs.plan_upgrade(name)
        public_fields = {key: value for key, value in vars(plan).items() if key != "change"}
        print_result(public_fields, as_json, lambda _: print_upgrade_plan(plan))
        if not plan.replay:
            return
        will_be_refused = plan.replay.is_regression and not force
        if not will_be_refused:
            require_confirmation("Update the pin?", yes)
        expert.jobs.upgrade(plan, force)
        message = "The pin is updated."
        if expert.jobs.show(name).job.paused:
            message += f" To schedule the job: scholiast jobs resume {plan.name}"
        print_message(message)


@manage_jobs.command("replay")
@click.argument("name")
@json_option
def replay_job(name: str, as_json: bool) -> None:
    """Repeat a job's last successful run on a copy of its workspace.

    The browser's calls are answered from that run's recording, so no site is contacted.
    """
    with open_expert() as expert:
        failure = expert.jobs.replay(name)
    summary = f"The replay failed. {failure}" if failure else "The replay passed."
    print_summary({"passed": not failure, "reason": failure}, as_json, summary)
    if failure:
        raise SystemExit(1)


@manage_jobs.command("why")
@click.argument("name")
@json_option
def diagnose_job(name: str, as_json: bool) -> None:
    """Compare a job's last passing run with its first failing run."""
    with open_expert() as expert:
        print_result(expert.jobs.diagnose_job(name), as_json, print_job_diagnosis)
