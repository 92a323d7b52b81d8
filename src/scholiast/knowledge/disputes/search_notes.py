"""Describing the disputes in search results to a chat model, one statement at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scholiast.core.formatting import collapse_whitespace
from scholiast.knowledge.disputes.repository import Dispute, DisputeSide, SourceSpan


class DisputeNote(NamedTuple):
    text: str
    untrusted_sources: tuple[str, ...]  # the untrusted sources that `text` quotes


def create_dispute_notes(disputes: Sequence[Dispute], spans: Sequence[SourceSpan]) -> Iterator[DisputeNote]:
    """Yield a note for each of `disputes` that is not dismissed. `spans` are the results that they were found in."""
    for dispute in disputes:
        if dispute.state == "dismissed":
            continue
        shown_versions = [
            version for version in dispute.versions if any(version.overlaps_range(*span) for span in spans)
        ]
        sides = [*dispute.sides, *shown_versions]
        if dispute.kept:
            kept_side = dispute.sides[dispute.kept - 1]
            rejected_sides = [side for side in sides if side is not kept_side]
            text = f"The owner kept {_format_sides([kept_side])}, and rejected {_format_sides(rejected_sides)}."
        elif dispute.state == "scoped":
            text = f"The owner decided that {_format_sides(sides)} both hold: {dispute.scope}"
        else:
            text = f"Disputed: {_format_sides(sides)} contradict each other, and the owner has not decided."
        yield DisputeNote(text, tuple(side.source for side in sides if side.trust == "untrusted"))


def _format_sides(sides: Sequence[DisputeSide]) -> str:
    return " and ".join(f'"{collapse_whitespace(side.quote)}" ({side.source})' for side in sides)
