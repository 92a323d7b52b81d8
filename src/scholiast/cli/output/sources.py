"""Printing sources and retractions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from scholiast.cli.output.console import print_message, print_text, shorten_path
from scholiast.cli.output.tables import print_table
from scholiast.core.formatting import collapse_whitespace, format_count

if TYPE_CHECKING:
    from scholiast.knowledge.source_repository import Source, SourceDetail
    from scholiast.knowledge.verification.retraction import Retraction, RetractionImpact

_MAX_LISTED_NAMES = 8


def print_sources(sources: Sequence[Source]) -> None:
    """Print `sources` as a table."""
    if not sources:
        print_message("Nothing has been studied yet. Start with: scholiast study DIRECTORY")
        return
    rows = [
        (source.id, source.passages, source.trust, source.quality, shorten_path(source.source), source.title)
        for source in sources
    ]
    print_table(("id", "passages", "trust", "quality", "source", "title"), rows)
    for source in sources:
        for warning in source.warnings:
            print_message(f"Warning: {shorten_path(source.source)}: {warning}", "yellow")


def print_source_detail(source: SourceDetail) -> None:
    """Print the metadata of `source`, and its headings as an indented outline."""
    size = format_count(source.passages, "passage")
    if source.pages:
        size += f" on {format_count(source.pages, 'page')}"
    ingestion_time = f"{source.studied.astimezone():%Y-%m-%d %H:%M}"
    print_text(source.title, bold=True)
    print_text(source.source)
    print_text(f"{size}; {source.trust}; {source.quality} quality; studied {ingestion_time}\n")
    for warning in source.warnings:
        print_text(f"Warning: {warning}\n", fg="yellow")
    previous_path: list[str] = []
    for heading in source.headings:
        heading_path = heading.split(" > ")
        for depth, title in enumerate(heading_path):
            if previous_path[: depth + 1] != heading_path[: depth + 1]:
                print_text("  " * depth + title)
        previous_path = heading_path


def print_due_sources(sources: Sequence[Source]) -> None:
    """Print `sources`, which are web pages that are due to be fetched again, as a table."""
    if not sources:
        print_message("No web page is due to be fetched again.")
        return
    rows = []
    for source in sources:
        fetch_time = (source.fetched or source.studied).astimezone()
        rows.append((source.id, f"{fetch_time:%Y-%m-%d}", source.source, source.title))
    print_table(("id", "fetched", "source", "title"), rows)
    print_message("`scholiast study` fetches them again.")


def print_retractions(retractions: Sequence[Retraction]) -> None:
    """Print `retractions` as a table."""
    if not retractions:
        print_message("Nothing is retracted.")
        return
    rows = [
        (
            f"{retraction.time.astimezone():%Y-%m-%d}",
            len(retraction.sources),
            shorten_path(retraction.scope),
            retraction.reason,
        )
        for retraction in retractions
    ]
    print_table(("retracted", "sources", "source", "reason"), rows)


def format_retraction_impact(impact: RetractionImpact) -> str:
    """Return a description of the passages, claims, sources, concepts and answers in `impact`."""
    lines = [
        f"These depend on {shorten_path(impact.scope)}:",
        f"  {format_count(impact.passages, 'passage')} and {format_count(impact.claims, 'claim')}",
    ]
    names_by_noun: dict[str, Sequence[str]] = {
        "source": [shorten_path(source) for source in impact.sources],
        "concept": impact.concepts,
        "past answer": impact.answers,
    }
    for noun, names in names_by_noun.items():
        lines.append(f"  {format_count(len(names), noun)}")
        lines.extend(f"    {collapse_whitespace(name)}" for name in names[:_MAX_LISTED_NAMES])
        if len(names) > _MAX_LISTED_NAMES:
            lines.append(f"    and {len(names) - _MAX_LISTED_NAMES:,} more")
    return "\n".join(lines)
