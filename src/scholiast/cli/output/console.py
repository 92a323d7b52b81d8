"""Printing results to standard output and messages to standard error.

Text can come from documents and models, so these functions replace its terminal control characters.
"""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any

import click

from scholiast.core.errors import ItemFailure
from scholiast.core.formatting import replace_control_characters
from scholiast.core.serialization import to_json

PROGRESS_BAR_KEY = "progress_bar"  # The key of the command's progress bar in Click's `Context.meta`.

# The start of a suggested command, unless it names an expert or applies to the whole home.
_SUGGESTED_COMMAND_PATTERN = re.compile(r"(: |`)scholiast (?!-e|experts|setup)")


def print_result[Result](result: Result, as_json: bool, render: Callable[[Result], object]) -> None:
    """Print `result` to standard output: as JSON if `as_json` is true, and otherwise with `render`."""
    if as_json:
        print_json(result)
    else:
        clear_progress_bar()
        render(result)


def print_summary(result: object, as_json: bool, summary: str) -> None:
    """Print `result` as JSON if `as_json` is true, and otherwise print `summary`."""
    print_result(result, as_json, lambda _: print_text(summary))


def print_json(result: object) -> None:
    """Print `result` to standard output as JSON."""
    clear_progress_bar()
    click.echo(to_json(result))


def print_text(text: str, *, nl: bool = True, err: bool = False, **style: Any) -> None:
    """Print `text` without control characters. `nl`, `err` and `style` are those of `click.secho`."""
    safe_text = replace_control_characters(text)
    click.echo(click.style(safe_text, **style) if style else safe_text, nl=nl, err=err)


def print_message(message: str, color: str | None = None) -> None:
    """Print the program's own `message` to standard error, with `-e` added to the commands that it suggests."""
    print_verbatim(format_hint(message), color)


def print_verbatim(text: str, color: str | None = None) -> None:
    """Print `text` to standard error without rewriting commands, as a model's output or tool call requires."""
    clear_progress_bar()
    print_text(text, err=True, fg=color)


def print_failures(failures: Sequence[ItemFailure]) -> None:
    """Print one line to standard error for each of `failures`."""
    for failure in failures:
        print_message(f"Failed: {shorten_path(failure.source)}: {failure.reason}", "red")


def print_search_warnings(warnings: Sequence[str]) -> None:
    """Print `warnings`, the reasons why a search was degraded, to standard error."""
    for warning in warnings:
        print_message(f"Search is degraded. {warning}", "yellow")


def format_hint(text: str) -> str:
    """Return `text` with the current `-e` option added to each command that it suggests."""
    context = click.get_current_context(silent=True)
    expert_name = context.find_root().params["expert"] if context else None
    if expert_name:
        text = _SUGGESTED_COMMAND_PATTERN.sub(lambda match: f"{match[0]}-e {expert_name} ", text)
    return replace_control_characters(text)


def shorten_path(path: str) -> str:
    """Return `path` relative to the working directory or to `~`, if it is inside one of them."""
    for base_directory, prefix in ((os.getcwd(), ""), (os.path.expanduser("~"), "~" + os.sep)):
        if path.startswith(base_directory + os.sep):
            return prefix + path.removeprefix(base_directory + os.sep)
    return path


def clear_progress_bar() -> None:
    """Remove the current command's progress bar, if any, so that it does not overwrite other output."""
    context = click.get_current_context(silent=True)
    if context and PROGRESS_BAR_KEY in context.meta:
        context.meta[PROGRESS_BAR_KEY].clear()
