"""The `review` commands."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from scholiast.cli.confirmation import require_confirmation
from scholiast.cli.context import open_expert
from scholiast.cli.groups import ListByDefaultGroup
from scholiast.cli.interactive_review import review_queue
from scholiast.cli.options import json_option, model_option, revisions_option, yes_option
from scholiast.cli.output.changes import print_diff
from scholiast.cli.output.console import print_message, print_result
from scholiast.cli.output.proposals import (
    print_applied_changes,
    print_backlog_counts,
    print_clean_import_approval,
    print_pending_count,
    print_proposal,
    print_proposal_list,
    print_reflection_report,
    print_stopped_jobs_warning,
)
from scholiast.core.errors import MisuseError
from scholiast.core.formatting import format_count

if TYPE_CHECKING:
    from scholiast.instructions.audit_log import AuditEntry

_PROPOSAL_STATES = ("pending", "lead", "checking", "blocked", "archived", "rejected", "merged", "approved")


class _ReviewGroup(ListByDefaultGroup):
    """Starts the interactive review when it is run in a terminal with no arguments."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args and sys.stdin.isatty() and sys.stdout.isatty():
            args = ["each"]
        return super().parse_args(ctx, args)


@click.group("review", cls=_ReviewGroup)
def review_proposals() -> None:
    """Approve or reject proposed memories and skills."""


@review_proposals.command("each", hidden=True)
def review_interactively() -> None:
    """Ask for a decision on each pending proposal."""
    with open_expert() as expert:
        review_queue(expert)
        print_backlog_counts(expert)


@review_proposals.command("list")
@click.option(
    "--state",
    type=click.Choice(_PROPOSAL_STATES),
    default="pending",
    show_default=True,
    help="The state to list. `lead` means unverified.",
)
@json_option
def list_proposals(state: str, as_json: bool) -> None:
    """List proposals, highest priority first."""
    with open_expert() as expert:
        # Summaries are much faster to build than the full views that JSON needs.
        proposals = expert.review.list(state) if as_json else expert.review.list_summaries(state)
        print_result(proposals, as_json, print_proposal_list)
        total_count = max(expert.count_proposals().get(state, 0), len(proposals))
        state_label = "waiting" if state == "pending" else "in that state"
        summary = f"{format_count(total_count, 'proposal')} {state_label}"
        if total_count > len(proposals):
            summary += f", of which {len(proposals):,} are listed"
        print_message(f"{summary}.")
        if state == "pending":
            screened_count = len(expert.review.list_screened_imports())
            if screened_count:
                print_message(
                    f"{screened_count:,} imported with no finding. "
                    "To approve those that contradict no memory: scholiast review approve --clean"
                )
        print_backlog_counts(expert)


@review_proposals.command("show")
@click.argument("proposal_id", metavar="ID")
@json_option
def show_proposal(proposal_id: str, as_json: bool) -> None:
    """Show a proposal's diff, evidence and validation results."""
    with open_expert() as expert:
        print_result(expert.review.show(proposal_id), as_json, print_proposal)


@review_proposals.command("approve")
@click.argument("proposal_ids", nargs=-1, metavar="[ID]...")
@click.option("--clean", is_flag=True, help="Approve together the imported proposals in which nothing was found.")
@click.option("--keep", type=click.Choice(["new"]), help="Remove the memories that the proposal contradicts.")
@revisions_option
@json_option
def approve_proposals(
    proposal_ids: tuple[str, ...], clean: bool, keep: Literal["new"] | None, revisions: tuple[str, ...], as_json: bool
) -> None:
    """Approve proposals. An id identifies exact content and an exact base revision."""
    if clean and (proposal_ids or keep):
        raise MisuseError("--clean cannot be combined with an ID or with --keep.")
    if not clean and not proposal_ids:
        raise MisuseError("Give the ids of proposals, or --clean.")
    if revisions and (not keep or len(proposal_ids) != 1):
        raise MisuseError("--revision names the memories that --keep new removes, so give that option and one ID.")
    with open_expert() as expert:
        if clean:
            print_result(expert.review.approve_clean(), as_json, print_clean_import_approval)
            print_pending_count(expert)
            return
        entries: list[AuditEntry] = []
        try:
            for proposal_id in proposal_ids:
                print_stopped_jobs_warning(expert, expert.review.show(proposal_id))
                entries.extend(expert.review.approve(proposal_id, keep=keep, revisions=revisions))
        finally:  # The approvals before a failure are already applied, so they are reported too.
            print_result(entries, as_json, print_applied_changes)


@review_proposals.command("reject")
@click.argument("proposal_ids", nargs=-1, required=True, metavar="ID...")
@click.option("--reason", default="", help="The reason, which later reflections read.")
@click.option(
    "--state",
    "expected_state",
    type=click.Choice(_PROPOSAL_STATES),
    help="The state that you expect. The command fails if it has changed.",
)
def reject_proposals(proposal_ids: tuple[str, ...], reason: str, expected_state: str | None) -> None:
    """Reject proposals."""
    with open_expert() as expert:
        for proposal_id in proposal_ids:
            expert.review.reject(proposal_id, reason, expected_state or "")
    click.echo(f"Rejected {format_count(len(proposal_ids), 'proposal')}.")


@review_proposals.command("project")
@yes_option
def approve_project_settings(yes: bool) -> None:
    """Approve this directory's .scholiast.toml, so that its checks run."""
    with open_expert() as expert:
        preview, change = expert.review.preview_project_settings(Path.cwd())
        if not preview.diff:
            print_message("The project settings are already approved.")
            return
        print_diff(preview.diff)
        require_confirmation("Approve these settings?", yes)
        print_applied_changes(expert.review.apply_change(change))


@review_proposals.command("reflect")
@model_option
@json_option
def reflect_on_runs(as_json: bool, **settings: Any) -> None:
    """Reflect now on the runs that are due, or whose reflection failed."""
    with open_expert(settings) as expert:
        report = expert.reflect(retry=True)
        print_result(report, as_json, print_reflection_report)
    if report.failed:
        raise SystemExit(1)
