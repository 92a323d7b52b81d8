"""Printing experts: their profiles, teams, model usage and health."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, get_args

import click

from scholiast.cli.output.console import print_message, print_text
from scholiast.cli.output.tables import print_table
from scholiast.core.formatting import format_dollars, replace_control_characters

if TYPE_CHECKING:
    from scholiast.admin.health_checks import HealthCheckResult
    from scholiast.admin.registry import ExpertProfile
    from scholiast.instructions.access_control import TeamOverview
    from scholiast.models.budget import UsageSummary

_MAX_PERSONA_LENGTH = 50
_MAX_LISTED_RULE_CHANGES = 5

# The display names of the health check subjects whose JSON values are not standard terms.
_SUBJECT_LABELS = {"folder": "directory", "ledger": "audit log", "checkout": "working copy"}


def print_profiles(profiles: Sequence[ExpertProfile]) -> None:
    """Print `profiles` as a table."""
    from scholiast.core.settings.schema import ToolsetName

    if not profiles:
        print_message("There are no experts yet. One is created on first use, or by: scholiast experts create NAME")
        return
    rows = [
        (
            profile.name,
            profile.model or "none",
            "all" if set(profile.tools) == set(get_args(ToolsetName)) else ",".join(profile.tools),
            ",".join(profile.consult),
            profile.persona[:_MAX_PERSONA_LENGTH],
        )
        for profile in profiles
    ]
    print_table(("name", "model", "tools", "consults", "persona"), rows)


def print_profile(profile: ExpertProfile) -> None:
    """Print the model, the tools, the consulted experts and the persona in `profile`."""
    click.secho(profile.name, bold=True)
    print_text(f"  model     {profile.model or 'none'}")
    print_text(f"  tools     {', '.join(profile.tools) or 'none'}")
    print_text(f"  consults  {', '.join(profile.consult) or 'none'}")
    print_text(f"  persona   {profile.persona or 'the default'}")


def print_team(team: TeamOverview) -> None:
    """Print the members of `team`, and the latest changes to its two-person approval rule."""
    if not team.members:
        print_message("Only you have a token. To add someone: scholiast team add NAME --role approver")
    for member in team.members:
        print_text(f"{member.role:9} {member.name}")
    for rule in team.rules[-_MAX_LISTED_RULE_CHANGES:]:
        action = "enabled" if rule.second_person else "disabled"
        print_text(f"{datetime.fromtimestamp(rule.time):%Y-%m-%d %H:%M} {rule.set_by} {action} two-person approval.")


def print_usage(summaries: Sequence[UsageSummary]) -> None:
    """Print `summaries` as a table with a total row."""
    if not summaries:
        print_message("No model was called in that period.")
        return
    rows = [
        (
            summary.expert,
            summary.day,
            summary.purpose,
            summary.model,
            summary.calls,
            summary.input_tokens,
            summary.cached_tokens,
            summary.output_tokens,
            format_dollars(summary.cost),
        )
        for summary in summaries
    ]
    total_cost = format_dollars(sum(summary.cost or 0 for summary in summaries))
    if any(summary.cost is None for summary in summaries):
        total_cost += " + unknown"
    total_row = (
        "total",
        "",
        "",
        "",
        sum(summary.calls for summary in summaries),
        sum(summary.input_tokens for summary in summaries),
        sum(summary.cached_tokens for summary in summaries),
        sum(summary.output_tokens for summary in summaries),
        total_cost,
    )
    print_table(("expert", "day", "purpose", "model", "calls", "input", "cached", "output", "cost"), [*rows, total_row])


def print_health_checks(results: Sequence[HealthCheckResult]) -> None:
    """Print one line for each of `results`."""
    for result in results:
        status = click.style("ok   ", fg="green") if result.ok else click.style("FAULT", fg="red")
        subject = _SUBJECT_LABELS.get(result.subject, result.subject)
        click.echo(f"{status} {subject:12} {replace_control_characters(result.detail)}")
