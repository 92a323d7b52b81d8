"""The progress bar on standard error."""

import sys
import time
from typing import TYPE_CHECKING

from scholiast.core.progress import Progress

if TYPE_CHECKING:
    import rich.progress

_REDRAW_INTERVAL_SECONDS = 0.2  # A stage that takes less than this shows nothing.
_LOG_INTERVAL_SECONDS = 5
_MIN_ELAPSED_SECONDS = 0.001
_BAR_WIDTH = 24
_BYTES_PER_MEGABYTE = 1_000_000


class ProgressBar:
    """Draws a bar if standard error is a terminal, and otherwise prints a line every few seconds."""

    def __init__(self) -> None:
        self._display: rich.progress.Progress | None = None
        self._initial_progress: Progress | None = None  # The first update of the current stage.
        self._stage_start_time = 0.0
        self._last_output_time = 0.0

    def update(self, progress: Progress) -> None:
        """Show `progress`, unless the previous update was shown too recently."""
        now = time.monotonic()
        initial_progress = self._initial_progress
        if not initial_progress or (initial_progress.stage, initial_progress.total) != (progress.stage, progress.total):
            initial_progress = progress
            self._initial_progress = progress
            self._stage_start_time = now
            self._last_output_time = now
        is_terminal = sys.stderr.isatty()
        interval_seconds = _REDRAW_INTERVAL_SECONDS if is_terminal else _LOG_INTERVAL_SECONDS
        if progress.total and now - self._last_output_time < interval_seconds:
            return
        self._last_output_time = now
        elapsed_seconds = max(now - self._stage_start_time, _MIN_ELAPSED_SECONDS)
        detail = _format_detail(progress, (progress.done - initial_progress.done) / elapsed_seconds)
        if is_terminal:
            self._draw_bar(progress, detail)
        else:
            print(progress.stage, detail, file=sys.stderr)

    def clear(self) -> None:
        """Remove the bar from the terminal. The next update starts a new stage."""
        if self._display:
            self._display.stop()
        self._display = None
        self._initial_progress = None

    def _draw_bar(self, progress: Progress, detail: str) -> None:
        if self._display is None:
            self._display = _create_display()
            self._display.start()
        self._display.update(
            self._display.task_ids[0],
            description=progress.stage,
            completed=progress.done,
            total=progress.total or None,
            detail=detail,
        )
        self._display.refresh()


def _create_display() -> rich.progress.Progress:
    import rich.console
    import rich.progress

    display = rich.progress.Progress(
        "[bold]{task.description}",
        rich.progress.BarColumn(_BAR_WIDTH),
        "[dim]{task.fields[detail]}",
        console=rich.console.Console(stderr=True),
        transient=True,
        auto_refresh=False,
    )
    display.add_task("", detail="")
    return display


def _format_detail(progress: Progress, units_per_second: float) -> str:
    if not progress.total:
        return ""
    divisor = 1
    unit: str = progress.unit
    if unit == "bytes":
        divisor = _BYTES_PER_MEGABYTE
        unit = "MB"
    detail = f"{progress.done / divisor:,.0f} of {progress.total / divisor:,.0f} {unit}"
    if units_per_second <= 0:
        return detail
    rate = units_per_second / divisor
    rate_text = f"{rate:,.0f}" if rate >= 10 else f"{rate:,.1f}"
    minutes, seconds = divmod(round((progress.total - progress.done) / units_per_second), 60)
    return f"{detail}, {rate_text}/s, {minutes}:{seconds:02} left"
