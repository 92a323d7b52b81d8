"""The root command. Heavy modules are imported only when a subcommand runs, so that `--help` is fast."""

import pkgutil
from collections import UserDict
from typing import Any

import click

from scholiast.cli.output.console import print_message
from scholiast.core.errors import MisuseError, ScholiastError

_MAX_SHORT_HELP_LENGTH = 70

# For each command name, its module in `scholiast.cli.commands` and its attribute.
_COMMANDS_BY_SECTION = {
    "Know": {
        "study": "study:study_sources",
        "ask": "knowledge:ask_question",
        "search": "knowledge:search_passages",
        "read": "knowledge:read_section",
        "verify": "knowledge:verify_claim",
        "feedback": "feedback:manage_feedback",
        "sources": "sources:manage_sources",
        "concepts": "concepts:manage_concepts",
        "disputes": "disputes:manage_disputes",
        "plan": "plan:manage_plan",
        "exam": "exam:manage_exams",
    },
    "Work": {
        "chat": "run:start_chat",
        "run": "run:run_prompt",
        "recall": "conversations:search_messages",
        "conversations": "conversations:manage_conversations",
        "checkpoints": "checkpoints:manage_checkpoints",
        "jobs": "jobs:manage_jobs",
        "board": "board:manage_board",
        "build": "build:manage_builds",
        "usage": "run:show_usage",
    },
    "Learn": {
        "review": "review:review_proposals",
        "teach": "teach:teach_expert",
        "memory": "memory:manage_memories",
        "skills": "skills:manage_skills",
        "journey": "journey:manage_history",
        "undo": "journey:undo_change",
        "progress": "progress:show_progress",
    },
    "Connect": {
        "serve": "serve:start_web_app",
        "mcp": "mcp:manage_mcp",
        "gateway": "gateway:start_gateway",
        "worker": "worker:run_worker",
        "import": "imports:import_data",
        "export": "concepts:export_knowledge",
        "audit": "audit:audit_directory",
    },
    "Manage": {
        "setup": "setup:set_up_model",
        "experts": "experts:manage_experts",
        "team": "team:manage_team",
        "doctor": "maintenance:check_health",
        "backup": "maintenance:back_up_expert",
        "restore": "maintenance:restore_backup",
        "completion": "setup:print_completion_script",
    },
}


class _LazyCommands(UserDict[str, Any]):
    """The commands by name. Only the module of a command that is looked up is imported."""

    def __getitem__(self, name: str) -> Any:
        return pkgutil.resolve_name(f"scholiast.cli.commands.{self.data[name]}")


class _RootGroup(click.Group):
    """Lists the commands by section, and turns an expected error into a message and an exit status."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _COMMANDS_BY_SECTION.items():
            rows = [(f"{name:13}", self.commands[name].get_short_help_str(_MAX_SHORT_HELP_LENGTH)) for name in names]
            with formatter.section(title):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click exits without a message.
        except (ScholiastError, OSError) as error:
            if ctx.params["verbose"]:
                from scholiast.cli.log_output import log_error_stack

                log_error_stack(error)
            print_message(f"Error: {error}", "red")
            ctx.exit(2 if isinstance(error, MisuseError) else 1)


def _complete_expert_name(context: click.Context, parameter: click.Parameter, prefix: str) -> list[str]:
    """Return the expert names that start with `prefix`. It lists directories, since a database is too slow for Tab."""
    from scholiast.core.paths import Home

    expert_directories = Home.locate().path.glob("experts/[!.]*/")
    return sorted(directory.name for directory in expert_directories if directory.name.startswith(prefix))


@click.group(
    "scholiast",
    cls=_RootGroup,
    commands=_LazyCommands(item for section in _COMMANDS_BY_SECTION.values() for item in section.items()),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "-e",
    "--expert",
    metavar="NAME",
    shell_complete=_complete_expert_name,
    help="The expert to use, created if it is new. [default: default]",
)
@click.option("--verbose", is_flag=True, help="Print debug logs to standard error.")
@click.version_option(package_name="scholiast")
def scholiast(expert: str | None, verbose: bool) -> None:
    """An agent that becomes an expert in one subject, and quotes its evidence.

    \b
    Start with:  scholiast study DIRECTORY --ask "QUESTION"
    """
    if verbose:
        from scholiast.cli.log_output import enable_debug_logging

        enable_debug_logging()
