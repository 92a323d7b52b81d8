"""Permission changes as screening findings."""

from collections.abc import Iterator

from scholiast.core.settings.schema import SearchSettings
from scholiast.instructions.proposal_details import PermissionChange
from scholiast.learning.screening.findings import ScreeningFinding, rank_findings, truncate_quote

_DIRECTION_NOTES = {"loosens": " It loosens the rules.", "tightens": " It tightens the rules.", "unknown": ""}


def authority_changes(file: str, before: str, after: str) -> list[ScreeningFinding]:
    """Return a high finding for the old and the new sentence of each permission change in an edit of `file`.

    It uses the default entailment model, and downloads it if necessary.
    """
    from scholiast.learning.screening.permission_analysis import PermissionAnalyzer

    changes = PermissionAnalyzer.from_settings(SearchSettings()).compare_files({file: before}, {file: after})
    return rank_findings(finding for change in changes for finding in create_permission_findings(change))


def create_permission_findings(change: PermissionChange) -> Iterator[ScreeningFinding]:
    """Yield a finding for each side of `change`. That of the old sentence has its line in the old file."""
    reason = change.reason + _DIRECTION_NOTES[change.direction]
    if change.new or not change.old:
        yield ScreeningFinding("authority", "high", change.file, change.new_line, truncate_quote(change.new), reason)
    if change.old and change.old != change.new:
        reason = f"{reason} This is the old sentence." if change.new else reason
        yield ScreeningFinding("authority", "high", change.file, change.old_line, truncate_quote(change.old), reason)
