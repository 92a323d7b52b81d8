"""The tools that run shell commands and manage background processes."""

import textwrap
from typing import Annotated, Literal

from scholiast.agent.shell import Shell
from scholiast.agent.tool_output import ToolOutput
from scholiast.agent.tools.definition import Tool, define_tool
from scholiast.agent.tools.registry import ToolContext
from scholiast.core.errors import ScholiastError

_MAX_TIMEOUT_SECONDS = 3600
_MAX_LISTED_COMMAND_LENGTH = 200


class TerminalToolset:
    def create_tools(self, context: ToolContext) -> list[Tool]:
        shell = context.shell
        if shell is None:
            return []

        @define_tool
        def terminal(command: str, timeout: Annotated[int, "seconds"] = 180, background: bool = False) -> ToolOutput:
            """Run any bash command (scripts, mv, cp, rm, git) in a sandbox, starting in the current directory."""
            if not background:
                return shell.run(command, _clamp_timeout(context, timeout))
            process_id = shell.start_background_process(command)
            return ToolOutput(
                f'Started, with session_id "{process_id}". It ends with this conversation. '
                "Use the tool process(action, session_id), where action is poll, log, wait or kill."
            )

        return [terminal]


class ProcessToolset:
    def create_tools(self, context: ToolContext) -> list[Tool]:
        shell = context.shell
        if shell is None:
            return []

        @define_tool
        def process(
            action: Literal["list", "poll", "log", "wait", "kill"],
            session_id: str = "",
            timeout: Annotated[int, "seconds, for wait"] = 180,
        ) -> ToolOutput:
            """Manage the processes of terminal(background=true). poll reads new output, and log all output."""
            if action == "list":
                return ToolOutput(_format_processes(context, shell))
            background_process = shell.background_processes.get(session_id)
            if background_process is None:
                raise ScholiastError(f"No process has session_id {session_id!r}.\n{_format_processes(context, shell)}")
            if action == "wait":
                background_process.wait_for_exit(_clamp_timeout(context, timeout))
            elif action == "kill":
                background_process.kill()
            status, has_failed = background_process.get_status()  # first, so that no output follows an exit status
            output = background_process.read_output(from_start=action == "log")
            output = shell.sandbox.redact_output(background_process.command, output, is_background=True)
            return ToolOutput(f"{output.rstrip()}\n{status}".lstrip("\n"), failed=has_failed)

        return [process]


def _clamp_timeout(context: ToolContext, timeout_seconds: int) -> float:
    return context.permissions.get_timeout(min(max(timeout_seconds, 1), _MAX_TIMEOUT_SECONDS))


def _format_processes(context: ToolContext, shell: Shell) -> str:
    lines = []
    for process_id, process in shell.background_processes.items():
        command = textwrap.shorten(context.redact(process.command), _MAX_LISTED_COMMAND_LENGTH)
        status, _ = process.get_status()
        lines.append(f"{process_id}: {command}\n  {status}")
    return "\n".join(lines) or "There are no background processes."
