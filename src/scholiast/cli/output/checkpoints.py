"""Printing workspace checkpoints."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from scholiast.cli.output.console import print_message, print_text, print_verbatim, shorten_path
from scholiast.cli.output.tables import print_table
from scholiast.core.formatting import format_count, format_truncated_list

if TYPE_CHECKING:
    from scholiast.agent.checkpoints.restore import RestoreResult
    from scholiast.agent.checkpoints.service import Checkpoint

_MAX_LISTED_PATHS = 3
_MAX_TURN_PATHS = 20


def print_checkpoints(checkpoints: Sequence[Checkpoint]) -> None:
    """Print `checkpoints` as a table."""
    if not checkpoints:
        print_message("There are no checkpoints. Each turn that changes files creates one.")
        return
    rows = [
        (
            checkpoint.id,
            f"{checkpoint.time:%Y-%m-%d %H:%M:%S}",
            shorten_path(checkpoint.workspace),
            f"a turn of {checkpoint.conversation}" if checkpoint.conversation else "a restore",
            "(not finished)" if checkpoint.changed is None else _format_paths(checkpoint.changed),
            _format_paths(checkpoint.skipped),
        )
        for checkpoint in checkpoints
    ]
    print_table(("id", "time", "workspace", "before", "changed", "skipped"), rows)


def print_restore_result(result: RestoreResult) -> None:
    """Print the numbers of restored and removed files in `result`."""
    restored_count = format_count(len(result.restored), "file")
    removed_count = format_count(len(result.removed), "file")
    print_text(f"Restored {restored_count} and removed {removed_count} in {result.workspace}.")


def print_changed_files(paths: Sequence[str]) -> None:
    """Print the `paths` that a turn changed. A command's changes have no diff, so they appear only here."""
    if paths:
        print_text(f"Changed: {format_truncated_list(paths, _MAX_TURN_PATHS)}", dim=True, err=True)


def print_reverted_files(result: RestoreResult | None) -> None:
    """Print what the undo of a turn did to the workspace. `result` is None if the turn has no checkpoint."""
    if result is None:
        print_message("  No files were restored: no checkpoint records a change by that turn.")
        return
    for label, paths in (("Restored", result.restored), ("Removed", result.removed)):
        if paths:
            print_verbatim(f"  {label}: {format_truncated_list(paths, _MAX_TURN_PATHS)}")
    for failure in result.failed[:_MAX_TURN_PATHS]:
        print_verbatim(f"  Not reverted: {failure.source}. {failure.reason}", "yellow")
    if len(result.failed) > _MAX_TURN_PATHS:
        print_message(f"  … and {len(result.failed) - _MAX_TURN_PATHS:,} more.", "yellow")
    if result.failed:
        print_message(f"  To get a file as it was before the turn: scholiast checkpoints restore {result.id} PATH")
    if result.undo_id:
        print_message(f"  To get the turn's files back: scholiast checkpoints restore {result.undo_id}")


def _format_paths(paths: Sequence[str]) -> str:
    return format_truncated_list(paths, _MAX_LISTED_PATHS)
