"""Printing the reports of `import`."""

from collections import Counter
from typing import TYPE_CHECKING

import click

from scholiast.cli.output.console import print_failures, print_message, print_text
from scholiast.core.formatting import format_count

if TYPE_CHECKING:
    from scholiast.conversations.importer import ConversationImportReport
    from scholiast.exchange.importer.service import AgentImportReport, ProfileImportResult

_MAX_LISTED_FAILURES = 20


def print_conversation_import_report(report: ConversationImportReport) -> None:
    """Print the first failures and the totals in `report`."""
    print_failures(report.failed[:_MAX_LISTED_FAILURES])
    click.echo(
        f"Imported {format_count(report.messages, 'message')} in {format_count(report.conversations, 'conversation')}; "
        f"{report.unchanged:,} unchanged, {len(report.failed):,} failed, in {report.seconds:.1f} s."
    )


def print_agent_import_report(report: AgentImportReport) -> None:
    """Print the imported profiles, the skipped items and the failures in `report`."""
    for result in report.experts:
        _print_profile_result(result, report.dry_run)
    if report.tasks:
        click.secho("Board tasks, which do not run until you approve them", bold=True)
        for task in report.tasks:
            hint = "" if report.dry_run else f": scholiast board approve {task.id}"
            print_text(f'  "{task.title}", for {task.assignee}{hint}')
        click.echo()
    if report.left_out:
        click.secho("Skipped", bold=True)
    for skipped_item in report.left_out:
        print_text(f"  {skipped_item.source}: {skipped_item.reason}")
    print_failures(report.failed)
    if report.dry_run:
        print_message("This was a dry run: nothing was changed.")
    else:
        print_message(f"Done in {report.seconds:.1f} s.")


def _print_profile_result(result: ProfileImportResult, dry_run: bool) -> None:
    print_text(f"The profile {result.profile}, as the expert {result.expert}", bold=True)
    message_count = format_count(result.messages, "new message")
    click.echo(f"  History: {message_count} in {format_count(result.conversations, 'conversation')}")

    counts_by_kind = Counter(proposal.kind for proposal in result.proposals)
    proposal_summary = ", ".join(format_count(count, kind) for kind, count in counts_by_kind.items()) or "nothing new"
    if result.unchanged:
        proposal_summary += f" ({result.unchanged:,} unchanged)"
    click.echo(f"  To review: {proposal_summary}")

    command = "scholiast" if result.expert == "default" else f"scholiast -e {result.expert}"
    clean_count = sum(proposal.clean for proposal in result.proposals)
    if clean_count:
        hint = "" if dry_run else f": {command} review approve --clean"
        click.echo(f"  {clean_count:,} clean{hint}")
    if remaining_count := len(result.proposals) - clean_count:
        hint = "" if dry_run else f": {command} review"
        click.echo(f"  {remaining_count:,} to review individually{hint}")
    if counts_by_kind["job"]:
        click.echo("  Imported jobs are paused. After approving one, run `jobs upgrade NAME`, then `jobs resume NAME`.")
    for table in result.settings:
        state = "imported, disabled" if table.new else "already in the settings, not changed"
        hint = "" if dry_run or table.enabled else f": {command} import enable {table.name}"
        if hint and table.name.startswith("gateway."):
            hint += " --user ADDRESS" if table.name == "gateway.email" else " --owner USER_ID"
        print_text(f"  {table.name} is {state}{hint}")
    click.echo()
