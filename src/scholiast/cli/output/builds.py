"""Printing the status of builds."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from scholiast.cli.output.console import print_message, print_text, shorten_path
from scholiast.cli.output.tables import print_table
from scholiast.core.formatting import format_count, format_truncated_list

if TYPE_CHECKING:
    from scholiast.build.state import Build

_MAX_LISTED_FAILURES = 5
_RESULT_LABELS = {"pass": "done and verified", "risk accepted": "done, with a risk accepted"}


def print_build_status(build: Build) -> None:
    """Print the status of `build`, its unresolved findings, and the next commands to run."""
    from scholiast.build.reviews import format_finding, list_blocking_findings

    build_round = build.current_round
    click.secho(f"{build.name}: {_describe_outcome(build)}. It is on the branch {build.branch}.", bold=True)
    if build.reason:
        print_text(build.reason)
    for finding in build_round.findings:
        line = format_finding(finding)
        if finding.status != "resolved" and line not in build.reason:
            print_text(line)
    if build_round.still_failing:
        names = format_truncated_list(build_round.still_failing, _MAX_LISTED_FAILURES)
        print_text(f"Failing, as before the build: {names}")
    if build.status == "done":
        print_text(f"To merge it: git merge {build.branch}")
    if build.status == "stopped":
        if build.step in ("tests", "build"):
            print_text(f"The work so far is kept in {build.worktree}")
        print_text(f"To continue: scholiast build resume {build.name}")
        if build_round.result == "stop" or list_blocking_findings(build_round, "tests"):
            print_text(f"To accept the risk: scholiast build accept {build.name} --by NAME")
    if open_delta_count := sum(not delta.folded for delta in build.deltas):
        print_text(f"{format_count(open_delta_count, 'open delta')}: scholiast build fold {build.name}")


def _describe_outcome(build: Build) -> str:
    build_round = build.current_round
    if build.status != "done":
        return f"{build.status} at {build.step}"
    outcome = _RESULT_LABELS[build_round.result]
    if build_round.still_failing and build_round.result == "pass":
        outcome = f"done, but the test suite still has {format_count(len(build_round.still_failing), 'failure')}"
    if open_count := sum(finding.status == "open" for finding in build_round.findings):
        outcome += f", with {format_count(open_count, 'open finding')}"
    return outcome


def print_builds(builds: Sequence[Build]) -> None:
    """Print `builds` as a table."""
    if not builds:
        print_message('There are no builds. In a git repository, try: scholiast build "FEATURE"')
        return
    rows = [
        (build.name, build.step, build.status, build.current_round.result, shorten_path(build.repository))
        for build in builds
    ]
    print_table(("name", "step", "status", "result", "repository"), rows)
