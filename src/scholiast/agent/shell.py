"""Running commands in the sandbox, with consent checks, checkpoints and taint tracking."""

from contextlib import ExitStack, closing

from scholiast.agent.checkpoints.capture import Checkpointer
from scholiast.agent.permissions import PermissionGuard
from scholiast.agent.sandbox.background import BackgroundProcess
from scholiast.agent.sandbox.executor import NO_SANDBOX_MESSAGE, Sandbox
from scholiast.agent.sandbox.process import OutputBuffer, ProcessResult, stream_process
from scholiast.agent.sandbox.recovery import CommandRecord, recover_commands, start_watchdog
from scholiast.agent.sandbox.taint import CommandTaintTracker
from scholiast.agent.tool_output import ToolOutput
from scholiast.agent.workspace import Workspace
from scholiast.core.errors import ScholiastError
from scholiast.store.tainted_files import TaintedFiles

_MAX_RUNNING_PROCESSES = 8
_MAX_KEPT_PROCESSES = 32


class Shell:
    """Runs both the model's commands and the owner's checks."""

    def __init__(self, workspace: Workspace, permissions: PermissionGuard, tainted_files: TaintedFiles) -> None:
        self.workspace = workspace
        self.sandbox = Sandbox(workspace, permissions.grants)
        self.checkpointer: Checkpointer | None = None  # None in a replay or build, whose directory is disposable
        self.background_processes: dict[str, BackgroundProcess] = {}  # by id, oldest first
        self.refusal_reason = ""  # why the sandbox made a command need consent, if that command did not get it
        self._permissions = permissions
        self._tainted_files = tainted_files

    @property
    def running_process_count(self) -> int:
        return sum(process.is_running for process in self.background_processes.values())

    @property
    def tainted_by(self) -> list[str]:
        """The untrusted sources that the conversation has read."""
        return self._permissions.tainted_by

    def ensure_checkpoint(self) -> None:
        """Call this before anything changes a file in the workspace."""
        if self.checkpointer:
            self.checkpointer.ensure_checkpoint()

    def run(self, command: str, timeout_seconds: float) -> ToolOutput:
        """Run `command` with bash. If it could have read untrusted text, the files that it wrote become tainted."""
        output = OutputBuffer()
        with ExitStack() as resources:
            record, taint = self._begin_command(command, resources, is_background=False)
            invocation, guard = resources.enter_context(self.sandbox.prepare_command(command, record, False))
            try:
                exit_code = stream_process(
                    invocation.arguments,
                    self.workspace.path,
                    invocation.environment,
                    timeout_seconds,
                    on_start=record.watch_process,
                    on_output=output.append_chunk,
                )
                taint.disregard_searched_files(command, output.get_text())
            finally:
                guard.finish_command(taint)
        text = self.sandbox.redact_output(command, output.get_text(), is_background=False)
        result = guard.add_report(ProcessResult(exit_code, text))
        untrusted_origins = taint.get_untrusted_origins()
        return ToolOutput(_format_result(result), failed=result.exit_code != 0, untrusted_origins=untrusted_origins)

    def start_background_process(self, command: str) -> str:
        """Start `command` with bash, and return its key in `background_processes`."""
        if self.running_process_count >= _MAX_RUNNING_PROCESSES:
            raise ScholiastError(f"{_MAX_RUNNING_PROCESSES} background processes are running. Kill one first.")
        process_id = str(max(map(int, self.background_processes), default=0) + 1)
        with ExitStack() as resources:
            record, taint = self._begin_command(command, resources, is_background=True)
            invocation, guard = resources.enter_context(self.sandbox.prepare_command(command, record, True))
            process = BackgroundProcess(command, record, guard, taint)
            process.start(invocation, resources.pop_all())
            self.background_processes[process_id] = process
        process.wait_for_start()
        if len(self.background_processes) > _MAX_KEPT_PROCESSES:
            oldest_id = next(key for key, other in self.background_processes.items() if not other.is_running)
            del self.background_processes[oldest_id]
        return process_id

    def get_background_taint(self) -> list[str]:
        """Return the untrusted sources that background processes read. Any tool can read what those then wrote."""
        processes = self.background_processes.values()
        return [origin for process in processes for origin in process.taint.get_untrusted_origins()]

    def kill_background_processes(self) -> None:
        for process in self.background_processes.values():
            process.send_kill()
        for process in self.background_processes.values():
            process.kill()

    def close(self) -> None:
        with closing(self.sandbox):
            self.kill_background_processes()

    def _begin_command(
        self, command: str, resources: ExitStack, is_background: bool
    ) -> tuple[CommandRecord, CommandTaintTracker]:
        """Authorize `command` and take the turn's checkpoint. `resources` receives the cleanup of both results."""
        self._authorize_command(command)
        start_watchdog()
        recover_commands(self.workspace.home)
        self.ensure_checkpoint()
        taint = CommandTaintTracker(self.workspace.path, self._permissions, self._tainted_files, is_background)
        resources.callback(taint.close)
        return resources.enter_context(CommandRecord(self.workspace, taint.untrusted_since_ns)), taint

    def _authorize_command(self, command: str) -> None:
        if not self.sandbox.is_confined:
            self.refusal_reason = "this machine has no sandbox"
            self._permissions.authorize_unsandboxed_command(command, NO_SANDBOX_MESSAGE)
        elif exposed_paths := self.sandbox.find_exposed_paths():
            self.refusal_reason = "Landlock cannot hide the workspace's credential files"
            self._permissions.authorize_exposed_paths(command, exposed_paths)
        self.refusal_reason = ""
        if self.sandbox.is_confined and self._permissions.grants.network:
            self._permissions.authorize_outbound_call("terminal", command)


def _format_result(result: ProcessResult) -> str:
    if result.exit_code == 0:
        return result.output
    status = "Stopped: its time ran out." if result.exit_code is None else f"Exit status {result.exit_code}."
    return f"{result.output.rstrip()}\n{status}".lstrip("\n")
