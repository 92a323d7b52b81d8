"""The options and parameter types that several commands share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from scholiast.learning.checks import Check, CheckKind

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

# The shell completes it as a path, and the command validates it.
UNCHECKED_PATH = click.Path(readable=False)

# Makes `search --dry-run` search for "--dry-run". Click would split such a word into short options, so commands with
# these settings have none.
FREE_TEXT_SETTINGS = {"ignore_unknown_options": True, "help_option_names": ["--help"]}

CURRENT_REVISION_HELP = "The revision that you expect to be current. The command fails if it is not."

# The flag, metavar and help text for each kind of check.
_CHECK_OPTIONS: dict[CheckKind, tuple[str, str, str]] = {
    "command": ("--check", "COMMAND", "This command must succeed in the sandbox."),
    "expect": ("--expect", "PHRASE", "The answer must contain this phrase."),
    "forbid": ("--forbid", "PHRASE", "The answer must not contain this phrase."),
    "match": ("--match", "REGEX", "The answer must match this regular expression."),
    "file": ("--expect-file", "PATH", "This file must exist and not be empty."),
    "json": ("--expect-json", "[FILE:]FIELD=VALUE", "The answer, or FILE, must be JSON with this field value."),
}


def combine_options(*decorators: Decorator) -> Decorator:
    """Return one decorator that applies Click's `decorators` as if they were stacked in this order."""

    def apply_decorators(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply_decorators


def create_limit_option(default: int, plural_noun: str) -> Decorator:
    """Return a `--limit` option for the number of results, which the help text calls `plural_noun`."""
    return click.option(
        "--limit",
        type=click.IntRange(1),
        metavar="N",
        default=default,
        show_default=True,
        help=f"The maximum number of {plural_noun}.",
    )


def create_port_option(default: int) -> Decorator:
    """Return a `--port` option whose default is `default`."""
    return click.option(
        "--port",
        type=click.IntRange(0, 65535),
        metavar="N",
        default=default,
        show_default=True,
        help="The port to listen on; 0 selects a free one.",
    )


def pop_checks(options: dict[str, Any]) -> list[Check]:
    """Remove the values of `check_options` from `options`, and return them as checks."""
    from scholiast.learning.checks import Check

    return [Check(kind, value) for kind in _CHECK_OPTIONS for value in options.pop(kind)]


def split_list_option(value: str) -> list[str]:
    """Return the items of `value`, which are separated by commas or spaces."""
    return value.replace(",", " ").split()


json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")
quick_option = click.option("--quick", is_flag=True, help="Skip the reranker: much faster, and slightly less accurate.")
skill_file_option = click.option("--path", default="SKILL.md", show_default=True, help="The file within the skill.")
revision_option = click.option("--revision", default="", metavar="HASH", help=CURRENT_REVISION_HELP)
revisions_option = click.option(
    "--revision",
    "revisions",
    multiple=True,
    metavar="HASH",
    help="A revision that you expect to be current, once for each memory or skill. The command fails if one is not.",
)
check_options = combine_options(
    *(
        click.option(flag, kind, metavar=metavar, multiple=True, help=help_text)
        for kind, (flag, metavar, help_text) in _CHECK_OPTIONS.items()
    )
)

# These override the settings files. `parse_setting_options` turns a name such as `model__name` into a setting key.
model_option = click.option("--model", "model__name", metavar="PROVIDER:NAME", help="Use this chat model.")
budget_options = combine_options(
    click.option(
        "--max-tokens",
        "budget__run_tokens",
        type=click.IntRange(1),
        metavar="N",
        help="Stop before using more than N tokens.",
    ),
    click.option(
        "--max-dollars",
        "budget__run_dollars",
        type=click.FloatRange(0),
        metavar="N",
        help="Stop before spending more than N US dollars.",
    ),
)
limit_options = combine_options(
    click.option(
        "--max-steps", "agent__max_steps", type=click.IntRange(1), metavar="N", help="Stop after N steps. [default: 90]"
    ),
    click.option(
        "--max-seconds",
        "agent__max_seconds",
        type=click.FloatRange(0, min_open=True),
        metavar="N",
        help="Stop after N seconds.",
    ),
    budget_options,
)
run_setting_options = combine_options(model_option, limit_options)
