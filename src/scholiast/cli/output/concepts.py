"""Printing concepts and the report of their export."""

import shutil
import sys
import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import click

from scholiast.cli.output.console import print_message, print_text, shorten_path
from scholiast.cli.output.tables import print_table
from scholiast.core.formatting import (
    collapse_whitespace,
    format_count,
    format_position,
    replace_control_characters,
    truncate_text,
)

if TYPE_CHECKING:
    from scholiast.knowledge.concept_service import ConceptSummary
    from scholiast.knowledge.concepts.export import ExportReport
    from scholiast.knowledge.concepts.pages import Claim, ConceptPage
    from scholiast.knowledge.concepts.splits import ConceptSplit
    from scholiast.knowledge.verification.statement_status import StatementAssessment

type _SourceSpan = tuple[str, int, int]

_MAX_LINE_WIDTH = 100
_MAX_DEFINITION_LENGTH = 70


def print_concepts(concepts: Sequence[ConceptSummary], search_text: str | None) -> None:
    """Print `concepts` as a table. `search_text` is the filter that selected them, if any."""
    if concepts:
        rows = [
            (concept.name, concept.mentions, truncate_text(concept.definition or "", _MAX_DEFINITION_LENGTH))
            for concept in concepts
        ]
        print_table(("concept", "mentions", "definition"), rows)
    elif search_text:
        print_message(f'No concept has "{search_text}" in a name.')
    else:
        print_message("No concepts yet. Try: scholiast study DIRECTORY")


def print_concept_page(page: ConceptPage, assessments: Mapping[Claim, StatementAssessment]) -> None:
    """Print `page` with numbered quotes. `assessments` has the confidence of its definition and its key claims."""
    first_claims_by_span: dict[_SourceSpan, Claim] = {}
    for claim in page.list_cited_claims():
        first_claims_by_span.setdefault(_get_span(claim), claim)
    citation_numbers = {span: number for number, span in enumerate(first_claims_by_span, 1)}

    def print_claim_section(title: str, claims: Sequence[Claim]) -> None:
        if claims:
            _print_heading(title)
        for claim in claims:
            _print_claim(claim, citation_numbers[_get_span(claim)], assessments.get(claim))

    _print_introduction(page)
    if page.definition:
        print_claim_section("Definition", [page.definition])
    print_claim_section("Key facts", page.claims)
    for title, relations in (("Broader", page.broader), ("Narrower", page.narrower), ("Relations", page.relations)):
        if relations:
            _print_heading(title)
        for relation in relations:
            number = citation_numbers[_get_span(relation.claim)]
            _print_wrapped(f"{relation.subject} → {relation.kind} → {relation.target} [{number}]", indent=2)
    if page.discussed:
        _print_heading("Discussed in")
    for section in page.discussed:
        _print_wrapped(_format_location(section.source, section.heading, format_position(section.page)), indent=2)
    relation_claims = [claim for claim in first_claims_by_span.values() if claim not in assessments]
    print_claim_section("Quotes for the relations", relation_claims)


def print_splits(splits: Sequence[ConceptSplit]) -> None:
    """Print the log `splits` as a table."""
    if not splits:
        print_message("No concept has been split.")
        return
    rows = [
        (
            split.name,
            _format_location(split.source, split.section, ""),
            f"{split.time.astimezone():%Y-%m-%d %H:%M} by {split.person}",
            f"{split.undone.astimezone():%Y-%m-%d %H:%M} by {split.undone_by}" if split.undone else "",
        )
        for split in splits
    ]
    print_table(("concept", "source", "split", "undone"), rows)


def print_export_report(report: ExportReport) -> None:
    """Print the skipped files and the totals in `report`."""
    for failure in report.failed:
        print_message(f"Skipped {shorten_path(failure.source)}. {failure.reason}", "yellow")
    print_text(
        f"Exported {format_count(report.concepts, 'concept')} to {shorten_path(report.folder)}: "
        f"{format_count(report.written, 'file')} written, {report.unchanged:,} unchanged, {report.removed:,} removed."
    )


def _print_introduction(page: ConceptPage) -> None:
    print_text(page.name, bold=True)
    sentences = []
    if page.aliases:
        sentences.append(f"Also called {', '.join(page.aliases)}.")
    sentences.append(f"Mentioned in {format_count(page.mentions, 'passage')}.")
    if not page.definition:
        sentences.append("No definition was found in the sources.")
    if page.namesakes:
        sentences.append(f"Other entries of this name: {', '.join(page.namesakes)}.")
    _print_wrapped(" ".join(sentences))


def _print_claim(claim: Claim, citation_number: int, assessment: StatementAssessment | None) -> None:
    paraphrase = f"{claim.text} (worded by {claim.author}) " if claim.author else ""
    _print_wrapped(f"[{citation_number}] {paraphrase}“{claim.quote}”")
    location = _format_location(claim.source, claim.heading, format_position(claim.page, claim.locator, claim.is_ocr))
    if claim.date:
        location += f" ({claim.date})"
    _print_wrapped(location, indent=4, color="cyan")
    # Nearly every claim rests on one uncontradicted source, so that status and its confidence say nothing.
    if assessment and assessment.status != "unverified":
        reason = assessment.why[0] if assessment.why else ""  # The other items are the calculation, which --json has.
        color = None if assessment.status == "supported" else "yellow"
        _print_wrapped(f"{assessment.status}, confidence {assessment.confidence:.2f}. {reason}", indent=4, color=color)


def _get_span(claim: Claim) -> _SourceSpan:
    return claim.source, claim.start, claim.end


def _format_location(source: str, heading: str, position: str) -> str:
    return ", ".join(filter(None, [shorten_path(source), heading, position]))


def _print_heading(title: str) -> None:
    click.secho(f"\n{title}", bold=True)


def _print_wrapped(text: str, indent: int = 0, color: str | None = None) -> None:
    """Wrap `text` only in a terminal, so that grep sees whole lines in a pipe."""
    line = " " * indent + collapse_whitespace(replace_control_characters(text))
    if sys.stdout.isatty():
        width = min(shutil.get_terminal_size().columns, _MAX_LINE_WIDTH)
        line = textwrap.fill(line, width, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)
    click.secho(line, fg=color)
