"""The `audit` command."""

from functools import partial
from pathlib import Path

import click

from scholiast.cli.options import UNCHECKED_PATH, json_option
from scholiast.cli.output.audit import MAX_LOW_FINDINGS, SEVERITIES, print_audit_report
from scholiast.cli.output.console import print_message, print_result


@click.command("audit")
@click.argument("path", type=UNCHECKED_PATH)
@click.option(
    "--html", "html_path", type=click.Path(dir_okay=False, path_type=Path), help="Also write the report to this file."
)
@click.option(
    "--fail-on", type=click.Choice(SEVERITIES), help="Exit with status 1 if a finding has this severity or higher."
)
@click.option(
    "--all", "show_all", is_flag=True, help=f"Print every low finding, not just the first {MAX_LOW_FINDINGS}."
)
@json_option
def audit_directory(path: str, html_path: Path | None, fail_on: str | None, show_all: bool, as_json: bool) -> None:
    """Check another agent's home, or any directory of skills.

    It changes nothing, and needs no model, API key or download.
    """
    from scholiast.exchange.audit import audit
    from scholiast.exchange.audit.html_report import render_html_report

    report = audit(path)
    print_result(report, as_json, partial(print_audit_report, show_all=show_all))
    if html_path:
        html_path.write_text(render_html_report(report), encoding="utf-8")
        print_message(f"Wrote {html_path}.")
    if fail_on:
        failing_severities = SEVERITIES[: SEVERITIES.index(fail_on) + 1]
        if any(finding.level in failing_severities for finding in report.findings):
            raise SystemExit(1)
