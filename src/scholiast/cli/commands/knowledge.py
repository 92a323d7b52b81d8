"""The commands that query the knowledge base: `ask`, `search`, `read` and `verify`.

They import their renderers only for text output, so that `--json` does not load Rich.
"""

from typing import TYPE_CHECKING

import click

from scholiast.cli.context import open_expert, select_search_encoders
from scholiast.cli.options import FREE_TEXT_SETTINGS, create_limit_option, json_option, model_option, quick_option
from scholiast.cli.output.console import (
    clear_progress_bar,
    print_json,
    print_message,
    print_result,
    print_search_warnings,
    print_text,
    print_verbatim,
    shorten_path,
)
from scholiast.core.formatting import format_position

if TYPE_CHECKING:
    from scholiast.expert import Expert
    from scholiast.knowledge.sections import SectionText


@click.command("ask", context_settings=FREE_TEXT_SETTINGS)
@click.argument("words", nargs=-1, required=True, metavar="QUESTION")
@click.option("--quotes", "quotes_only", is_flag=True, help="Answer with quotes only, even if there is a chat model.")
@model_option
@json_option
def ask_question(words: tuple[str, ...], quotes_only: bool, as_json: bool, **settings: str | None) -> None:
    """Answer with exact quotes, or say that it does not know."""
    with open_expert(settings, preload=select_search_encoders()) as expert:
        answer_question(expert, " ".join(words), as_json, quotes_only)


@click.command("search", context_settings=FREE_TEXT_SETTINGS)
@click.argument("words", nargs=-1, required=True, metavar="QUERY")
@create_limit_option(10, "passages")
@quick_option
@json_option
def search_passages(words: tuple[str, ...], limit: int, quick: bool, as_json: bool) -> None:
    """Find the passages that best match a query."""
    query = " ".join(words)
    with open_expert(preload=select_search_encoders(rerank=not quick)) as expert:
        hits = expert.search(query, limit, rerank=not quick)
        print_search_warnings(hits.degraded)
        if as_json:
            print_json(hits)
        else:
            from scholiast.cli.output.answers import print_search_hits

            clear_progress_bar()
            print_search_hits(hits, query)
            if not hits:
                _suggest_study_if_empty(expert)


@click.command("read")
@click.argument("source", required=False)
@click.option("--section", metavar="HEADING", help="A heading, a heading path, a section number or a link target.")
@click.option("--after", type=click.IntRange(min=0), metavar="OFFSET", help="Start here, such as at a passage's end.")
@json_option
def read_section(source: str | None, section: str | None, after: int | None, as_json: bool) -> None:
    """Read a section of a source, or what follows a passage."""
    with open_expert() as expert:
        print_result(expert.read_section(source, section, after), as_json, _print_section_text)


@click.command("verify", context_settings=FREE_TEXT_SETTINGS)
@click.argument("words", nargs=-1, required=True, metavar="CLAIM")
@click.option("--quotes", "quotes_only", is_flag=True, help="Choose the evidence without the chat model.")
@model_option
@json_option
def verify_claim(words: tuple[str, ...], quotes_only: bool, as_json: bool, **settings: str | None) -> None:
    """Show the evidence for and against a claim."""
    claim = " ".join(words)
    with open_expert(settings, preload=(*select_search_encoders(), "entailment model")) as expert:
        verdict = expert.verify(claim, quotes_only)
        print_search_warnings(verdict.degraded)
        if as_json:
            print_json(verdict)
        else:
            from scholiast.cli.output.answers import print_verdict

            clear_progress_bar()
            print_verdict(verdict, claim)


def answer_question(expert: Expert, question: str, as_json: bool, quotes_only: bool = False) -> None:
    """Ask `expert` the `question` and print the answer. `quotes_only` disables the chat model."""
    answer = expert.ask(question, quotes_only)
    print_search_warnings(answer.degraded)
    if as_json:
        print_json(answer)
    else:
        from scholiast.cli.output.answers import print_answer

        clear_progress_bar()
        print_answer(answer, question)
        if not answer.citations and not answer.nearest:
            _suggest_study_if_empty(expert)


def _suggest_study_if_empty(expert: Expert) -> None:
    """The message names `expert`, because a mistyped `-e` creates an empty one."""
    if not expert.sources.list(limit=1):
        print_message(f"The expert {expert.name} has no sources. Add some with: scholiast study DIRECTORY")


def _print_section_text(section_text: SectionText) -> None:
    position = format_position(section_text.page, section_text.locator, section_text.is_ocr)
    location = ", ".join(filter(None, [shorten_path(section_text.source), position]))
    trust_label = "  untrusted" if section_text.trust == "untrusted" else ""
    print_text(f"{location}{trust_label}", fg="cyan")
    print_text(f"{section_text.heading or section_text.title}\n", dim=True)
    if section_text.text:
        print_text("\n".join(filter(None, [section_text.columns, section_text.text])))
    else:
        print_verbatim("No text follows.")
    for warning in section_text.warnings:
        print_verbatim(f"Warning: {warning}", "yellow")
    if section_text.next_offset is not None:
        print_verbatim(f"\nTo continue, repeat the command with --after {section_text.next_offset}", "yellow")
