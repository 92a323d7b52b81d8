"""The `concepts` and `export` commands."""

import shlex
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from scholiast.cli.context import open_expert
from scholiast.cli.groups import ListByDefaultGroup
from scholiast.cli.options import json_option
from scholiast.cli.output.concepts import print_concept_page, print_concepts, print_export_report, print_splits
from scholiast.cli.output.console import print_result, print_summary

if TYPE_CHECKING:
    from scholiast.knowledge.concepts.pages import Claim, ConceptPage
    from scholiast.knowledge.verification.statement_status import StatementAssessment


@click.group("concepts", cls=ListByDefaultGroup)
def manage_concepts() -> None:
    """List, show, merge and split the concepts in the sources."""


@manage_concepts.command("list")
@click.argument("search_text", required=False, metavar="[TEXT]")
@click.option(
    "--limit",
    type=click.IntRange(min=0),
    metavar="N",
    default=50,
    show_default=True,
    help="The maximum number of concepts; 0 lists all.",
)
@json_option
def list_concepts(search_text: str | None, limit: int, as_json: bool) -> None:
    """List the main concepts, or those with TEXT in a name."""
    with open_expert() as expert:
        concepts = expert.concepts.list(limit or None, search_text)
        print_result(concepts, as_json, partial(print_concepts, search_text=search_text))


@manage_concepts.command("show")
@click.argument("words", nargs=-1, required=True, metavar="NAME")
@json_option
def show_concept(words: tuple[str, ...], as_json: bool) -> None:
    """Show a concept's definition, key facts and relations, with exact quotes."""
    with open_expert() as expert:
        page = expert.concepts.show(" ".join(words))
        assessments = {
            claim: expert.credence.of(claim.source, claim.start, claim.end, claim.quote)
            for claim in (page.definition, *page.claims)
            if claim
        }
        print_result(_serialize_page(page, assessments), as_json, lambda _: print_concept_page(page, assessments))


@manage_concepts.command("merge")
@click.argument("name")
@click.argument("target_name", metavar="INTO")
@json_option
def merge_concepts(name: str, target_name: str, as_json: bool) -> None:
    """Make NAME an alias of the concept INTO."""
    with open_expert() as expert:
        expert.concepts.merge(name, target_name)
        page = expert.concepts.show(target_name)
        print_summary(page, as_json, f"{page.name} is now also called {', '.join(page.aliases)}.")


@manage_concepts.command("unmerge")
@click.argument("name")
@json_option
def unmerge_concept(name: str, as_json: bool) -> None:
    """Undo a merge, or separate an abbreviation from its expansion."""
    with open_expert() as expert:
        expert.concepts.unmerge(name)
        print_summary({"name": name}, as_json, f"{name} is a separate concept again.")


@manage_concepts.command("split")
@click.argument("name")
@click.argument("source_names", nargs=-1, required=True, metavar="SOURCE...")
@click.option("--label", required=True, metavar="TEXT", help="What distinguishes the new concept, such as planet.")
@click.option("--section", default="", metavar="HEADING", help="Split only the passages under this heading.")
@json_option
def split_concept(name: str, source_names: tuple[str, ...], label: str, section: str, as_json: bool) -> None:
    """Make NAME, where SOURCE uses it, a separate concept from its namesake."""
    with open_expert() as expert:
        page = expert.concepts.show(expert.concepts.split(name, source_names, label, section))
        undo_command = shlex.join(["scholiast", "concepts", "unsplit", page.name])
        print_summary(page, as_json, f"{page.name} is now a separate concept. To undo it: {undo_command}")


@manage_concepts.command("unsplit")
@click.argument("words", nargs=-1, required=True, metavar="NAME")
@json_option
def unsplit_concept(words: tuple[str, ...], as_json: bool) -> None:
    """Undo the split that created NAME."""
    name = " ".join(words)
    with open_expert() as expert:
        expert.concepts.unsplit(name)
        print_summary({"name": name}, as_json, f"{name} is one concept with its namesake again.")


@manage_concepts.command("splits")
@json_option
def list_splits(as_json: bool) -> None:
    """List who split which concepts, including splits that were undone."""
    with open_expert() as expert:
        print_result(expert.concepts.list_splits(), as_json, print_splits)


@click.command("export")
@click.argument("output_directory", type=click.Path(file_okay=False), metavar="DIRECTORY")
@json_option
def export_knowledge(output_directory: str, as_json: bool) -> None:
    """Export the knowledge base as a linked Markdown textbook.

    It opens in Obsidian, and is an Open Knowledge Format bundle. Export again to update it. Files that you created or
    edited are not overwritten.
    """
    with open_expert() as expert:
        report = expert.concepts.export(output_directory)
        print_result(report, as_json, print_export_report)
    if report.failed:
        raise SystemExit(1)


def _serialize_page(page: ConceptPage, assessments: Mapping[Claim, StatementAssessment]) -> dict[str, Any]:
    """Return the fields of `page`, with each claim's assessment under the documented key "standing"."""

    def serialize_claim(claim: Claim) -> dict[str, Any]:
        return {**vars(claim), "standing": assessments[claim]}

    return {
        **vars(page),
        "definition": serialize_claim(page.definition) if page.definition else None,
        "claims": [serialize_claim(claim) for claim in page.claims],
    }
