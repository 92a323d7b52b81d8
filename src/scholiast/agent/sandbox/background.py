"""A command that keeps running between tool calls, and the thread that monitors it."""

import math
import threading
import time
from contextlib import ExitStack

from scholiast.agent.sandbox.guard import WorkspaceGuard
from scholiast.agent.sandbox.launcher import Invocation
from scholiast.agent.sandbox.process import OutputBuffer, ProcessResult, stream_process
from scholiast.agent.sandbox.recovery import CommandRecord
from scholiast.agent.sandbox.taint import CommandTaintTracker
from scholiast.core.cancellation import CancellationToken, Cancelled, current_token, get_cancellation_token
from scholiast.core.errors import ScholiastError

_MIN_INSPECTION_INTERVAL_SECONDS = 1.0
_MAX_INSPECTION_LOAD = 0.05  # the fraction of time spent scanning a large workspace
_WAIT_POLL_SECONDS = 0.05


class BackgroundProcess:
    def __init__(self, command: str, record: CommandRecord, guard: WorkspaceGuard, taint: CommandTaintTracker) -> None:
        self.command = command
        self.taint = taint
        self._record = record
        self._guard = guard
        self._token = CancellationToken()
        self._output_lock = threading.Lock()
        self._all_output = OutputBuffer()
        self._unread_output = OutputBuffer()
        self._started = threading.Event()
        self._finished = threading.Event()
        self._start_time = time.monotonic()
        self._next_inspection_time = self._start_time + _MIN_INSPECTION_INTERVAL_SECONDS
        self._exit_code: int | None = None
        self._error_message = ""

    @property
    def is_running(self) -> bool:
        """True until its processes have exited and the workspace has been repaired."""
        return not self._finished.is_set()

    def start(self, invocation: Invocation, resources: ExitStack) -> None:
        """Start `invocation`. The monitor thread closes `resources` after the command ends."""
        threading.Thread(target=self._monitor_process, args=(invocation, resources), daemon=True).start()

    def wait_for_start(self) -> None:
        """Wait until the watchdog knows the process, or it has failed to start."""
        self._started.wait()

    def wait_for_exit(self, timeout_seconds: float) -> None:
        """Return when the command has ended or `timeout_seconds` have elapsed, or raise `Cancelled`."""
        deadline = time.monotonic() + timeout_seconds
        while not self._finished.wait(_WAIT_POLL_SECONDS) and time.monotonic() < deadline:
            get_cancellation_token().raise_if_cancelled()

    def send_kill(self) -> None:
        self._token.cancel()

    def kill(self) -> None:
        """Kill all of the command's processes, and wait until the workspace has been repaired."""
        self.send_kill()
        self._finished.wait()

    def read_output(self, from_start: bool) -> str:
        """Return the output since the previous call, or `from_start`. It is not redacted."""
        is_running = self.is_running
        with self._output_lock:
            unread_text = self._unread_output.get_text(is_partial=is_running)
            self._unread_output.discard_text(is_partial=is_running)
            return self._all_output.get_text(is_partial=is_running) if from_start else unread_text

    def get_status(self) -> tuple[str, bool]:
        """Return a description of the command's state, and whether it has failed."""
        if self.is_running:
            return f"Running for {time.monotonic() - self._start_time:.0f} s.", False
        result = self._guard.add_report(ProcessResult(self._exit_code, self._error_message))
        status = "Killed." if self._exit_code is None else f"Exit status {result.exit_code}."
        return f"{status} {result.output.strip()}".strip(), bool(result.exit_code or self._error_message)

    def _monitor_process(self, invocation: Invocation, resources: ExitStack) -> None:
        """The process starts in this thread, because bubblewrap exits when its parent thread does."""
        try:
            with resources:
                try:
                    self._run_process(invocation)
                finally:
                    self._guard.finish_command(self.taint)
        except (OSError, ValueError, ScholiastError) as error:
            self._error_message = f"Error: {error}"
        finally:
            self._finished.set()
            self._started.set()

    def _run_process(self, invocation: Invocation) -> None:
        previous_token = current_token.set(self._token)
        try:
            self._exit_code = stream_process(
                invocation.arguments,
                self._record.workspace.path,
                invocation.environment,
                math.inf,
                on_start=self._register_process,
                on_output=self._append_output,
                on_poll=self._inspect_workspace,
            )
        except Cancelled:
            pass  # killed
        finally:
            current_token.reset(previous_token)

    def _register_process(self, process_id: int) -> None:
        self._record.watch_process(process_id)
        self._started.set()

    def _append_output(self, chunk: bytes) -> None:
        with self._output_lock:
            self._all_output.append_chunk(chunk)
            self._unread_output.append_chunk(chunk)

    def _inspect_workspace(self) -> None:
        """Apply the checks that follow a foreground command. A change to a protected path kills the process."""
        start_time = time.monotonic()
        if start_time < self._next_inspection_time:
            return
        self._guard.revert_protected_paths()
        if self._guard.has_reverted_paths:
            raise Cancelled
        self.taint.label_written_files(self._guard.scanner)
        self._record.set_untrusted_since(self.taint.untrusted_since_ns)
        interval_seconds = (time.monotonic() - start_time) / _MAX_INSPECTION_LOAD
        self._next_inspection_time = start_time + max(interval_seconds, _MIN_INSPECTION_INTERVAL_SECONDS)
