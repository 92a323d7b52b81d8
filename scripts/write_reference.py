"""Generate docs/reference/commands.md from the Click commands. A test fails when it is out of date.

python scripts/write_reference.py
"""

import re
from collections.abc import Iterator
from pathlib import Path

import click

from scholiast.cli.main import scholiast

REFERENCE_PATH = Path(__file__).parents[1] / "docs/reference/commands.md"
RANGE_PATTERN = re.compile(r" +\[[\d<=.]*x[<>=]+[\d.]+\]|; [\d<=.]*x[<>=]+[\d.]+")  # Matches [x>=1] in help text.
COMMON_OPTION_NAMES = ("as_json", "yes")  # Explained once, in INTRODUCTION.
INTRODUCTION = """# Commands

`scholiast [-e EXPERT] [--verbose] COMMAND`. `scripts/write_reference.py` generates this page from `--help`.

- Results go to standard output, and progress to standard error. `--verbose` adds debug logs there.
- The exit status is 0 on success, 1 on complete or partial failure, and 2 for a usage error.
- A command with a plural name lists by default. An id can be abbreviated.
- `--json` prints the fields of the Python result, and `-y` or `--yes` skips the confirmation.
"""


def format_usage(command: click.Command, common_options: list[click.Option], context: click.Context) -> str:
    parts = [context.command_path]
    for parameter in command.params:
        parts += parameter.get_usage_pieces(context)
    parts += [f"[{option.opts[-1]}]" for option in common_options]
    return f"`{' '.join(parts)}`"


def format_help_paragraph(paragraph: str) -> str:
    lines = [line.strip() for line in paragraph.split("\n")]
    if lines[0] == "\b":  # Click's marker for a preformatted paragraph.
        return "\n".join(f"    {line}" for line in lines[1:])
    return " ".join(lines)


def format_option(option: click.Option, context: click.Context) -> str:
    flags, help_text = option.get_help_record(context)
    description = RANGE_PATTERN.sub("", help_text).replace("  [", " [")
    return f"- `{flags}` {description}"


def render_command(command: click.Command, name: str, parent_context: click.Context) -> Iterator[str]:
    """Yield the Markdown blocks for `command` and then for its visible subcommands."""
    context = click.Context(command, parent_context, name)
    all_subcommands = getattr(command, "commands", {})
    subcommand_names = sorted(key for key, subcommand in all_subcommands.items() if not subcommand.hidden)
    options = [option for option in command.params if isinstance(option, click.Option) and not option.hidden]
    common_options = [option for option in options if option.name in COMMON_OPTION_NAMES]
    specific_options = [option for option in options if option.name not in COMMON_OPTION_NAMES]

    heading_level = len(context.command_path.split())
    title = context.command_path.partition(" ")[2]
    yield f"{'#' * heading_level} {title}"
    if not subcommand_names:
        yield format_usage(command, common_options, context)
    for paragraph in (command.help or "").strip().split("\n\n"):
        yield format_help_paragraph(paragraph)
    if specific_options:
        yield "\n".join(format_option(option, context) for option in specific_options)
    for subcommand_name in subcommand_names:
        yield from render_command(all_subcommands[subcommand_name], subcommand_name, context)


def render_reference() -> str:
    root_context = click.Context(scholiast, info_name="scholiast")
    table_of_contents = ", ".join(f"[{name}](#{name})" for name in scholiast.commands)
    blocks = [INTRODUCTION.rstrip(), table_of_contents]
    for name, command in scholiast.commands.items():
        blocks.extend(render_command(command, name, root_context))
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    REFERENCE_PATH.write_text(render_reference(), encoding="utf-8")
