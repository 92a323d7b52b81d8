"""Printing the events of a turn as plain lines on standard error."""

from scholiast.agent.context_window import parse_tool_arguments
from scholiast.agent.events import (
    Checked,
    Compacting,
    Event,
    FileAttached,
    Result,
    Steered,
    Tainted,
    ToolFinished,
    ToolStarted,
)
from scholiast.cli.output.citation_checks import print_citation_checks
from scholiast.cli.output.console import print_message, print_verbatim
from scholiast.core.formatting import format_count, truncate_large_text
from scholiast.models.messages import Notice, ToolCall

_MAX_LINE_LENGTH = 100
_MAX_ERROR_LENGTH = 300
_CHECK_DETAIL_LINE_COUNT = 5
_MAX_DIFF_LINE_COUNT = 80
_MAX_DIFF_LINE_LENGTH = 400


def print_event(event: Event) -> None:
    """Print a line for `event` if it is not part of the model's reply.

    For a result, print the verdicts on its citations.
    """
    match event:
        case ToolStarted(call, subagent):
            prefix = f"  [subagent {subagent}] " if subagent else "• "
            print_verbatim(f"{prefix}{truncate_large_text(_format_tool_call(call), _MAX_LINE_LENGTH)}", "cyan")
        case ToolFinished(failed=True, text=text):
            last_line = text.strip().rpartition("\n")[2]
            print_verbatim(f"  ✗ {truncate_large_text(last_line, _MAX_ERROR_LENGTH)}", "red")
        case ToolFinished(diff=diff) if diff:
            _print_edit_diff(diff)
        case FileAttached(path):
            print_verbatim(f"• attached {truncate_large_text(path, _MAX_LINE_LENGTH)}", "cyan")
        case Steered(text):
            print_verbatim(f"› {text}")
        case Tainted(origin):
            print_verbatim(f"  Read untrusted text ({origin}). Sending data elsewhere now needs consent.", "yellow")
        case Compacting(message_count):
            print_verbatim(f"Summarizing {message_count} earlier messages to fit the context window.", "cyan")
        case Checked(check, passed=True):
            print_verbatim(f"✓ {truncate_large_text(check, _MAX_LINE_LENGTH)}", "green")
        case Checked(check, passed=False, detail=detail):
            detail_lines = detail.strip().splitlines()[-_CHECK_DETAIL_LINE_COUNT:]
            print_verbatim("\n  ".join([f"✗ {truncate_large_text(check, _MAX_LINE_LENGTH)}", *detail_lines]), "red")
        case Notice(text):
            print_verbatim(text, "yellow")
        case Result(citation_checks=citation_checks):
            print_citation_checks(citation_checks)


def print_run_failure(result: Result) -> None:
    """Print the status and the reason of `result`, a run that failed or was stopped."""
    print_message(f"{result.status.capitalize()}: {result.reason}", "red")


def _print_edit_diff(diff: str) -> None:
    """Print the start of `diff`, without the file header, since the line of the tool call names the file."""
    from scholiast.cli.output.changes import print_diff

    lines = diff.replace("\r\n", "\n").removesuffix("\n").split("\n")
    if diff.startswith("--- "):
        del lines[:2]
    shown_lines = [
        line if len(line) <= _MAX_DIFF_LINE_LENGTH else f"{line[:_MAX_DIFF_LINE_LENGTH]}…"
        for line in lines[:_MAX_DIFF_LINE_COUNT]
    ]
    print_diff("\n".join(shown_lines).expandtabs(4))
    if len(lines) > len(shown_lines):
        print_verbatim(f"  … and {format_count(len(lines) - len(shown_lines), 'more line')}")


def _format_tool_call(call: ToolCall) -> str:
    """Return the tool's name and its first argument."""
    arguments = parse_tool_arguments(call) or {}
    first_argument = next(iter(arguments.values()), "")
    if isinstance(first_argument, list):
        items = (item.get("goal", item) if isinstance(item, dict) else item for item in first_argument)
        first_argument = " ".join(map(str, items))
    return f"{call.name} {first_argument}"
