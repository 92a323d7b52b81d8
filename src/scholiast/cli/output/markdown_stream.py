"""Rendering Markdown while it is streamed."""

import threading
import time
from collections.abc import Callable, Sequence

from markdown_it import MarkdownIt
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.markdown import Markdown
from rich.segment import Segment, Segments
from rich.spinner import Spinner
from rich.text import Text

from scholiast.core.formatting import replace_control_characters

_REDRAW_INTERVAL_SECONDS = 0.05
_PENDING_BLOCK_COUNT = 2  # The last line may still become part of the block before it.
_RESERVED_LINE_COUNT = 8  # for the footer
_MARKDOWN_PARSER = MarkdownIt(options_update={"html": False}).enable(["strikethrough", "table"])


class MarkdownStream:
    """Prints each complete block to `console` once, and redraws only the incomplete blocks at the end.

    The lines from `render_footer` are drawn below them.
    """

    def __init__(self, console: Console, render_footer: Callable[[], Sequence[Text]]) -> None:
        self._console = console
        self._live_content: RenderableType = Group()
        self._render_footer = render_footer
        self._live_display: Live | None = None
        self._display_lock = threading.Lock()
        self._pending_text = ""
        self._last_draw_time = 0.0
        self._has_printed = False

    def show_spinner(self, label: str) -> None:
        """Show a spinner with `label`, unless text is being streamed."""
        if not self._pending_text:
            self._live_content = Spinner("dots", Text(label, "dim"), style="dim")
            self._start_live_display()

    def redraw(self) -> None:
        """Draw the live display again. Any thread can call this."""
        with self._display_lock:
            if self._live_display:
                self._live_display.refresh()

    def write(self, text: str) -> None:
        """Append `text`, and redraw unless the last draw was too recent."""
        self._pending_text += replace_control_characters(text)
        if time.monotonic() - self._last_draw_time < _REDRAW_INTERVAL_SECONDS:
            return
        self._last_draw_time = time.monotonic()
        self._print_complete_blocks()
        self._draw_pending_text()

    def flush(self) -> None:
        """Stop the live display, and print the remaining text."""
        with self._display_lock:
            if self._live_display:
                self._live_display.stop()
            self._live_display = None
        self._print_markdown(self._pending_text)
        self._pending_text = ""
        self._has_printed = False

    def _print_complete_blocks(self) -> None:
        tokens = _parse_markdown(self._pending_text).parsed
        block_start_indexes = [token.map[0] for token in tokens if token.level == 0 and token.map]
        if len(block_start_indexes) <= _PENDING_BLOCK_COUNT:
            return
        split_index = block_start_indexes[-_PENDING_BLOCK_COUNT]
        lines = self._pending_text.split("\n")
        self._live_content = Group()
        self.redraw()
        self._print_markdown("\n".join(lines[:split_index]))
        self._pending_text = "\n".join(lines[split_index:])

    def _draw_pending_text(self) -> None:
        lines = self._console.render_lines(_parse_markdown(self._pending_text), pad=False)
        max_line_count = max(self._console.height - _RESERVED_LINE_COUNT, 1)  # Lines that scroll off cannot be redrawn.
        segments = [segment for line in lines[-max_line_count:] for segment in (*line, Segment.line())]
        self._live_content = Segments(segments)
        self._start_live_display()

    def _start_live_display(self) -> None:
        """A stopped `Live` is not reused: it would erase as many lines as it last drew."""
        with self._display_lock:
            if self._console.is_terminal and not self._live_display:
                self._live_display = Live(
                    console=self._console,
                    transient=True,
                    redirect_stdout=False,
                    redirect_stderr=False,
                    get_renderable=lambda: Group(self._live_content, *self._render_footer()),
                )
                self._live_display.start()
        self.redraw()

    def _print_markdown(self, text: str) -> None:
        if not text.strip():
            return
        if self._has_printed:
            self._console.print()
        self._console.print(_parse_markdown(text))
        self._has_printed = True


def _parse_markdown(text: str) -> Markdown:
    """Parse `text` so that nothing is hidden: links show their URL, and unsupported markup stays as text."""
    markdown = Markdown("", hyperlinks=False, code_theme="ansi_dark")
    markdown.parsed = _MARKDOWN_PARSER.parse(text)
    for token in markdown.parsed:
        for child in token.children or ():
            # Parsing has decoded entities such as &#x202e; into control characters.
            child.content = replace_control_characters(child.content)
    return markdown
