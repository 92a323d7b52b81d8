"""Watches ingested files and directories, and synchronizes them when they change."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import watchfiles

from scholiast.core.errors import MisuseError
from scholiast.knowledge.ingestion import StudyReport
from scholiast.store.locations import is_url

_POLL_TIMEOUT_MS = 500
# A periodic sync is needed because events are lost on network drives, and when a drive is remounted.
_MAX_POLLS_BETWEEN_SYNCS = 120


def watch_sources(
    roots: Sequence[str], home: Path, ingest: Callable[..., StudyReport], stop_event: threading.Event | None
) -> Iterator[StudyReport]:
    """Call `ingest` on `roots`, and again on the local ones after each change, until `stop_event` is set.

    Yields the first report, and each later one that has changes or different failures. Ignores changes in `home`.
    """
    local_roots = [root for root in roots if not is_url(root)]
    if not local_roots:
        raise MisuseError("Only files and directories can be watched. Give at least one.")
    # Editors save by replacing the file, so a single file is watched through its directory.
    existing_roots = [root for root in local_roots if os.path.exists(root)]
    directories = {root if os.path.isdir(root) else os.path.dirname(root) for root in existing_roots}
    if not directories:
        yield ingest(*roots)
        return

    def is_relevant_change(change: watchfiles.Change, path: str) -> bool:
        return not Path(path).is_relative_to(home) and any(Path(path).is_relative_to(root) for root in local_roots)

    previous_report = None
    polls_since_sync = 0
    # The first ingestion runs after the first poll, when the watcher is active, so that no change is missed.
    for changes in watchfiles.watch(
        *directories,
        watch_filter=is_relevant_change,
        stop_event=stop_event,
        rust_timeout=_POLL_TIMEOUT_MS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    ):
        polls_since_sync += 1
        if previous_report is None:
            report = ingest(*roots)
            yield report
        elif changes or polls_since_sync >= _MAX_POLLS_BETWEEN_SYNCS:
            report = ingest(*local_roots)
            if report.added or report.updated or report.removed or report.failed != previous_report.failed:
                yield report
        else:
            continue
        previous_report = report
        polls_since_sync = 0
