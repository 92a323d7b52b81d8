"""The `study` command."""

import json
import os
import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from scholiast.cli.commands.knowledge import answer_question
from scholiast.cli.confirmation import require_confirmation
from scholiast.cli.context import get_expert_option, open_expert
from scholiast.cli.options import UNCHECKED_PATH, budget_options, json_option, model_option, yes_option
from scholiast.cli.output.console import clear_progress_bar, print_json, print_message, print_result
from scholiast.cli.output.study import (
    print_extraction_estimate,
    print_extraction_report,
    print_research_report,
    print_research_step,
    print_study_report,
)
from scholiast.core.formatting import collapse_whitespace

if TYPE_CHECKING:
    from scholiast.curriculum.research import ResearchReport
    from scholiast.expert import Expert
    from scholiast.knowledge.concepts.llm_extraction import LlmExtractionReport
    from scholiast.knowledge.ingestion import StudyReport
    from scholiast.knowledge.study import BackgroundMode

_BACKGROUND_NICENESS = 5  # questions get the CPU first


@click.command("study")
@click.argument("sources", type=UNCHECKED_PATH, nargs=-1, metavar="[SOURCE]...")
@click.option("--ask", "question", metavar="QUESTION", help="Then answer this question.")
@click.option(
    "--background/--wait",
    default=None,
    help="Return once the text is stored and embed it in the background, or wait for that. "
    "[default: --wait; with --ask, --background for a large backlog]",
)
@click.option("--detached", is_flag=True, hidden=True)
@click.option("--watch", is_flag=True, help="Keep syncing as files change, until Ctrl-C.")
@click.option("--goal", metavar="TEXT", help="Read only the parts of the sources that are relevant to this goal.")
@click.option("--web", "search_web", is_flag=True, help="With --goal: also search the web.")
@click.option("--max-pages", type=click.IntRange(1), metavar="N", help="With --goal: stop after N pages. [default: 50]")
@click.option(
    "--max-seconds", type=click.FloatRange(0, min_open=True), metavar="N", help="With --goal: stop after N seconds."
)
@click.option(
    "--deep", "use_llm_extraction", is_flag=True, help="Then extract claims and relations with the chat model."
)
@click.option("--max-calls", type=click.IntRange(1), metavar="N", help="With --deep: stop after N model calls.")
@budget_options
@click.option("--leave-to-workers", is_flag=True, help="Run no tasks in this process while a worker is running.")
@model_option
@yes_option
@json_option
def study_sources(
    sources: tuple[str, ...],
    question: str | None,
    background: bool | None,
    detached: bool,
    watch: bool,
    goal: str | None,
    search_web: bool,
    max_pages: int | None,
    max_seconds: float | None,
    use_llm_extraction: bool,
    max_calls: int | None,
    leave_to_workers: bool,
    yes: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Add or sync files, directories and URLs as sources.

    A second run follows edits, renames and deletions. With no SOURCE, every source that was studied is synced.
    """
    if watch and (question is not None or goal or use_llm_extraction):
        raise click.UsageError("--watch cannot be combined with --ask, --goal or --deep. Run them in another terminal.")
    if goal is None and (search_web or max_pages or max_seconds):
        raise click.UsageError("--web, --max-pages and --max-seconds require --goal.")
    if max_calls and not use_llm_extraction:
        raise click.UsageError("--max-calls requires --deep.")
    if background and (watch or goal is not None or use_llm_extraction):
        raise click.UsageError("--background cannot be combined with --watch, --goal or --deep.")
    if detached:
        _run_background_process(leave_to_workers)
        return
    background_mode: BackgroundMode = bool(background)
    if background is None and question is not None and not use_llm_extraction:
        background_mode = "auto"

    with open_expert(settings) as expert:
        expert.takes_part = not leave_to_workers  # Whether this process runs queued tasks itself.
        if watch:
            _watch_sources(expert, sources, as_json)
            return
        report: StudyReport | ResearchReport
        extraction_report = None
        try:
            if goal is None:
                report = expert.study(*sources, background=background_mode)
                print_report = partial(print_study_report, report, to_stderr=question is not None)
            else:
                report = expert.pursue(
                    goal, *sources, web=search_web, pages=max_pages, seconds=max_seconds, on_step=print_research_step
                )
                print_report = partial(print_research_report, report)
            if not as_json:
                clear_progress_bar()
                print_report()
            if use_llm_extraction:
                extraction_report = _run_llm_extraction(expert, max_calls, yes, as_json)
        except KeyboardInterrupt:
            print_message("Interrupted. The finished work is kept; run the same command to resume.", "yellow")
            raise SystemExit(1) from None

        if as_json:
            result = dict(vars(report))
            if extraction_report:
                result["deep"] = extraction_report
            if question is not None:
                result["answer"] = expert.ask(question)
            print_json(result)
        elif question is not None:
            answer_question(expert, question, as_json=False)
    if report.failed or (extraction_report and extraction_report.status != "done"):
        raise SystemExit(1)


def _run_background_process(leave_to_workers: bool) -> None:
    """Finish a study as the process that `--background` starts. Its standard input has the overridden settings."""
    from scholiast.core.paths import Home, resolve_expert_name
    from scholiast.expert import Expert
    from scholiast.store.expert_lock import watch_exclusive_requests

    def exit_for_exclusive_lock() -> None:
        click.echo("A command to remove, rename or restore the expert ended it.", err=True)
        os._exit(1)  # every batch is one transaction, so this loses at most the current one

    name = resolve_expert_name(get_expert_option())
    watch_exclusive_requests(Home.locate(), name, exit_for_exclusive_lock)
    if sys.platform != "win32":
        os.nice(_BACKGROUND_NICENESS)
    with Expert.open(name, settings=json.load(sys.stdin), create=False) as expert:
        expert.takes_part = not leave_to_workers
        if failures := expert.services.knowledge.run_background_process():
            click.echo(" ".join(collapse_whitespace(failure.reason) for failure in failures), err=True)
            raise SystemExit(1)


def _run_llm_extraction(expert: Expert, max_calls: int | None, assume_yes: bool, as_json: bool) -> LlmExtractionReport:
    """Print the estimated cost, then extract. A limit that the user has set counts as confirmation."""
    estimate = expert.concepts.estimate_deep()
    print_extraction_estimate(estimate)
    budget = expert.settings.budget
    has_limit = bool(max_calls or budget.run_tokens or budget.run_dollars is not None)
    if estimate.calls and not has_limit:
        require_confirmation("Continue?", assume_yes)
    report = expert.concepts.read_deeply(max_calls)
    print_extraction_report(report, to_stderr=as_json)
    return report


def _watch_sources(expert: Expert, sources: tuple[str, ...], as_json: bool) -> None:
    try:
        for index, report in enumerate(expert.watch(*sources)):
            print_result(report, as_json, print_study_report)
            if index == 0:
                print_message("Watching for changes. Press Ctrl-C to stop.")
    except KeyboardInterrupt:
        return
    raise SystemExit(1)  # The iterator ends only if there is nothing to watch.
