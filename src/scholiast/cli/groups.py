"""Command groups that have a default subcommand."""

from typing import Any

import click


class ListByDefaultGroup(click.Group):
    """A group that runs `list` when no subcommand is given."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # `resilient_parsing` is set during shell completion, which must offer the subcommands.
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        if not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names):
            args = ["list", *args]
        return super().parse_args(ctx, args)


class DefaultCommandGroup(click.Group):
    """A group with two default subcommands.

    `no_arguments_command` runs when there are no arguments, or only `--json`. `default_command` runs when the first
    argument is not a subcommand.
    """

    def __init__(self, no_arguments_command: str, default_command: str, **group_options: Any) -> None:
        super().__init__(**group_options)
        self._no_arguments_command = no_arguments_command
        self._default_command = default_command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing and not args:  # Shell completion must offer the subcommands.
            return super().parse_args(ctx, args)
        if args in ([], ["--json"]):
            args = [self._no_arguments_command, *args]
        elif args[0] not in (*self.commands, *ctx.help_option_names):
            args = [self._default_command, *args]
        return super().parse_args(ctx, args)
