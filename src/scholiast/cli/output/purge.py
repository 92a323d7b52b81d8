"""Formatting the report of a purge."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from scholiast.cli.output.console import shorten_path
from scholiast.core.formatting import format_count, format_truncated_list

if TYPE_CHECKING:
    from scholiast.admin.purge.service import ContentLocation, PurgeReport

_MAX_LISTED_NAMES = 5


def format_purge_report(report: PurgeReport) -> str:
    """Return a description of what the purge or dry run in `report` erases, and what it leaves."""
    prefix = "Purged" if report.done else "This would purge"
    lines = [f"{prefix} {format_count(len(report.names), report.kind)}: {_format_names(report.names)}"]
    if report.quoted_in:
        lines.append("Quotes of it are erased from:")
        lines.extend(_format_locations(report.quoted_in))
    if report.kept:
        lines.append("These contain some of the same text, and are kept. Purge each one separately:")
        lines.extend(_format_locations(report.kept))
    if report.backups:
        lines.append("These backups contain it, and are kept:")
    for backup in report.backups:
        lines.append(f"  {backup.path} (on {backup.machine}, {datetime.fromtimestamp(backup.time):%Y-%m-%d})")
    if report.kind == "source":
        lines.append("The file itself is not changed, and is added again if it is studied again.")
    lines.append("Paraphrases are not detected. To search for them: scholiast recall WORDS")
    return "\n".join(lines)


def _format_locations(locations: Sequence[ContentLocation]) -> list[str]:
    """Return one line for each kind of location."""
    names_by_kind = defaultdict(list)
    for location in locations:
        names_by_kind[location.kind].append(location.name)
    return [f"  {kind}: {_format_names(names)}" for kind, names in sorted(names_by_kind.items())]


def _format_names(names: Sequence[str]) -> str:
    return format_truncated_list([shorten_path(name) for name in names], _MAX_LISTED_NAMES)
