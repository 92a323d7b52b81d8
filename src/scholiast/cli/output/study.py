"""Printing the reports of `study`, and the study plan."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from scholiast.cli.output.console import (
    clear_progress_bar,
    format_hint,
    print_failures,
    print_message,
    print_text,
    shorten_path,
)
from scholiast.cli.output.tables import print_table
from scholiast.core.formatting import format_count, format_truncated_list, truncate_text

if TYPE_CHECKING:
    from scholiast.curriculum.planner import Plan, PlanItem
    from scholiast.curriculum.research import ResearchReport, ResearchStep
    from scholiast.knowledge.concepts.llm_extraction import LlmExtractionEstimate, LlmExtractionReport
    from scholiast.knowledge.ingestion import StudyReport

_MAX_LISTED_PATHS = 3
_MAX_LISTED_WARNINGS = 20
_MAX_LISTED_SKIPPED_SOURCES = 10


def print_study_report(report: StudyReport, to_stderr: bool = False) -> None:
    """Print `report`. Pass `to_stderr` when an answer follows, since the answer is then the command's result."""
    skipped_paths_by_reason = defaultdict(list)
    for skipped in report.skipped:
        skipped_paths_by_reason[skipped.reason].append(skipped.source)
    for reason, paths in skipped_paths_by_reason.items():
        print_message(f"Skipped ({reason}): {_format_paths(paths)}")
    for warning in report.warnings[:_MAX_LISTED_WARNINGS]:
        print_message(f"Warning: {shorten_path(warning.source)}: {warning.reason}", "yellow")
    if len(report.warnings) > _MAX_LISTED_WARNINGS:
        print_message(f"`scholiast sources` lists all {len(report.warnings):,} warnings.", "yellow")
    print_failures(report.failed)
    source_counts = {
        "added": report.added,
        "updated": report.updated,
        "unchanged": report.unchanged,
        "removed": report.removed,
        "failed": len(report.failed),
    }
    changes = ", ".join(f"{count:,} {label}" for label, count in source_counts.items() if count)
    summary = f"Sources: {changes or 'none found'}. {format_count(report.passages, 'passage')} in all, "
    if report.is_embedding:
        summary += (
            f"stored in {report.seconds:.1f} s. Embedding {report.pending:,} of them in the background; "
            "`scholiast sources` shows the progress."
        )
    else:
        summary += f"{report.embedded:,} newly embedded, in {report.seconds:.1f} s."
    if to_stderr:
        print_message(summary + "\n")
    else:
        print_text(format_hint(summary))


def print_research_step(step: ResearchStep) -> None:
    """Print the target and the results of `step` to standard error."""
    heading = f'For "{truncate_text(step.serves, 50)}"'
    if step.kind != "goal":
        heading += f", {step.kind}: {truncate_text(step.gap, 80)}"
    results = [format_count(step.passages, "new passage")]
    if step.disputes:
        results.append(format_count(step.disputes, "dispute"))
    if step.tangents:
        results.append(f"{len(step.tangents):,} dropped as off-topic")
    if step.closed:
        results.append("answered")
    print_message(heading, "cyan")
    print_message(f"  {_format_paths(step.read) or 'nothing kept'}: {', '.join(results)}")


def print_research_report(report: ResearchReport) -> None:
    """Print the skipped sources, the failures and the totals of `report`."""
    from scholiast.curriculum.research import STOP_REASONS

    for skipped in report.skipped[:_MAX_LISTED_SKIPPED_SOURCES]:
        print_message(f"Skipped {shorten_path(skipped.source)}: {skipped.reason}")
    print_failures(report.failed)
    source_count = sum(len(step.read) for step in report.steps)
    closed_gap_count = sum(step.closed for step in report.steps)
    click.echo(
        f"Read {format_count(source_count, 'source')} ({format_count(report.pages, 'page')}) "
        f"in {format_count(len(report.steps), 'step')} and {report.seconds:.0f} s, "
        f"and stopped because {STOP_REASONS[report.stopped]}."
    )
    click.echo(f"Gaps: {closed_gap_count} closed, {len(report.open)} open, {len(report.dropped)} dropped as off-topic.")


def print_extraction_estimate(estimate: LlmExtractionEstimate) -> None:
    """Print the size and the cost in `estimate` to standard error."""
    cost = "an unknown cost" if estimate.cost is None else f"about ${estimate.cost:.2f}"
    print_message(
        f"LLM extraction: {format_count(estimate.passages, 'passage')} in {format_count(estimate.calls, 'call')}, "
        f"about {estimate.input_tokens + estimate.output_tokens:,} tokens, at {cost}."
    )


def print_extraction_report(report: LlmExtractionReport, to_stderr: bool) -> None:
    """Print the failures and the totals of `report`. Pass `to_stderr` when standard output is JSON."""
    print_failures(report.failed)
    summary = (
        f"LLM extraction {report.status}: {format_count(report.claims, 'claim')} and "
        f"{format_count(report.relations, 'relation')} from {format_count(report.passages, 'passage')}; "
        f"{report.dropped} dropped, {report.left:,} left. {report.reason}"
    ).strip()
    if to_stderr:
        print_message(summary)
    else:
        clear_progress_bar()
        print_text(summary)


def print_plan(plan: Plan) -> None:
    """Print the goal, the syllabus and the gaps of `plan`."""
    from scholiast.curriculum.planner import DETECTED_GAP_KINDS, QUESTION_KINDS

    goal = plan.goal or "none yet. Set one with: scholiast plan goal TEXT"
    click.secho(format_hint(f"Goal: {goal}"), bold=True)
    items_by_title = {
        "topic": plan.syllabus,
        "open question": [gap for gap in plan.gaps if gap.kind in QUESTION_KINDS],
        "detected in the sources": [gap for gap in plan.gaps if gap.kind in DETECTED_GAP_KINDS],
    }
    for title, items in items_by_title.items():
        if items:
            click.echo()
            rows = [(item.id, item.kind, item.attempts, _format_plan_item(item)) for item in items]
            print_table(("id", "kind", "attempts", title), rows)
    if plan.uncompared:
        passage_count = format_count(plan.uncompared, "passage")
        click.echo(format_hint(f"\n{passage_count} not yet searched for disputes: scholiast disputes"))
    if plan.due:
        source_count = format_count(len(plan.due), "web source")
        click.echo(format_hint(f"\n{source_count} due to be fetched again: scholiast sources due"))


def _format_plan_item(item: PlanItem) -> str:
    """Return the text of `item`, with the evidence for it if it is a gap."""
    evidence = f"  ({truncate_text(item.note, 120)})" if item.note and item.kind != "topic" else ""
    return truncate_text(item.text, 200) + evidence


def _format_paths(paths: Sequence[str]) -> str:
    return format_truncated_list([shorten_path(path) for path in paths], _MAX_LISTED_PATHS)
