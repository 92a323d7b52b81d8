"""Printing the report of `audit`."""

from collections import Counter
from typing import TYPE_CHECKING

import click

from scholiast.cli.output.changes import SEVERITY_COLORS
from scholiast.cli.output.console import print_message, print_text, shorten_path
from scholiast.core.formatting import collapse_whitespace, format_count, replace_control_characters

if TYPE_CHECKING:
    from scholiast.exchange.audit.report import AuditReport
    from scholiast.learning.screening.findings import ScreeningFinding

# Highest first. Defined here because importing the screening package would slow down `--help`.
SEVERITIES = ("high", "medium", "low")
MAX_LOW_FINDINGS = 20


def print_audit_report(report: AuditReport, show_all: bool) -> None:
    """Print the findings and the totals of `report`. Low findings are limited unless `show_all` is true."""
    severity_counts: Counter[str] = Counter(finding.level for finding in report.findings)
    omitted_count = 0 if show_all else max(severity_counts["low"] - MAX_LOW_FINDINGS, 0)
    for finding in report.findings[: len(report.findings) - omitted_count]:  # They are sorted by severity.
        _print_finding(finding)
    if omitted_count:
        click.echo(f"And {format_count(omitted_count, 'more low finding')}, which --all prints.\n")

    contents = format_count(len(report.skills), "skill")
    if report.memories:
        contents += f" and {format_count(report.memories, 'memory')}"
    totals = "no findings"
    if report.findings:
        totals = ", ".join(f"{severity_counts[severity]:,} {severity}" for severity in SEVERITIES)
    if unread_count := sum(finding.rule == "unread" for finding in report.findings):
        totals += f". The audit is incomplete: {format_count(unread_count, 'path')} could not be read"
    path = shorten_path(report.path)
    print_text(f"{contents} in {path}: {totals}.")
    if report.layout != "skills":
        print_message(f"To import it, with its instructions held for review: scholiast import {report.layout} {path}")


def _print_finding(finding: ScreeningFinding) -> None:
    color = SEVERITY_COLORS.get(finding.level)
    label = click.style(f"{finding.level:7}{finding.rule}", fg=color, bold=finding.level == "high")
    location = click.style(f"{_format_line(finding.file)}:{finding.line}", fg="cyan")
    click.echo(f"{label}  {location}")
    click.echo(f'       "{_format_line(finding.quote)}"')
    click.echo(f"       {click.style(_format_line(finding.reason), dim=True)}\n")


def _format_line(text: str) -> str:
    return replace_control_characters(collapse_whitespace(text))
