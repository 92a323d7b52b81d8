"""Runs one process with a timeout, and a limit on how much of its output is kept."""

import os
import re
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from scholiast.core.cancellation import get_cancellation_token

_POLL_INTERVAL_SECONDS = 0.25
_EXIT_POLL_COUNT = 20
_EXIT_POLL_INTERVAL_SECONDS = 0.00005
_READ_SIZE = 1 << 16
_MAX_WORD_BYTES = 4096
_MAX_KEY_BYTES = 16_384
_MAX_KEPT_BYTES = 1 << 20  # of the start of the output, and again of its end
_ANSI_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass(frozen=True)
class ProcessResult:
    exit_code: int | None  # None after a timeout or cancellation
    output: str


class OutputBuffer:
    """Keeps the start and the end of a process's output."""

    def __init__(self) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self._total_bytes = 0

    def append_chunk(self, chunk: bytes) -> None:
        self._total_bytes += len(chunk)
        if len(self._head) < _MAX_KEPT_BYTES:
            self._head += chunk
        else:
            self._tail += chunk
            del self._tail[:-_MAX_KEPT_BYTES]

    def get_text(self, is_partial: bool = False) -> str:
        """Return the kept output. If `is_partial`, more can follow, and an incomplete line or key is left out."""
        content = self._join_content()
        if is_partial:
            content = content[: _find_complete_length(content)]
        return _ANSI_ESCAPE.sub("", content.decode(errors="replace"))

    def discard_text(self, is_partial: bool) -> None:
        """Discard what `get_text(is_partial)` returns."""
        content = self._join_content()
        self._head = bytearray(content[_find_complete_length(content) :] if is_partial else b"")
        self._tail = bytearray()
        self._total_bytes = len(self._head)

    def _join_content(self) -> bytes:
        head = bytes(self._head)
        tail = bytes(self._tail)
        omission_note = b""
        if self._total_bytes > len(head) + len(tail):
            # Redaction would not recognize part of a secret, so the partial word on each side of the gap is dropped.
            head = head[: max(head.rfind(b"\n"), head.rfind(b" "), len(head) - _MAX_WORD_BYTES)]
            tail = re.sub(rb"\A\S{0,%d}" % _MAX_WORD_BYTES, b"", tail)
            omitted_bytes = self._total_bytes - len(head) - len(tail)
            omission_note = f"\n[{omitted_bytes:,} bytes were not kept.]\n".encode()
        return head + omission_note + tail


def _find_complete_length(content: bytes) -> int:
    """Return the length of `content` without its unfinished line or private key, which redaction could miss."""
    length = max(content.rfind(b"\n"), content.rfind(b"\r")) + 1
    key_index = content.rfind(b"-----BEGIN ", 0, length)
    if key_index > content.rfind(b"-----END ", 0, length) and length - key_index < _MAX_KEY_BYTES:
        return key_index
    return length


def stream_process(
    command: Sequence[str],
    working_directory: Path,
    environment: Mapping[str, str],
    timeout_seconds: float,
    *,
    on_start: Callable[[int], None],
    on_output: Callable[[bytes], None],
    on_poll: Callable[[], None] = lambda: None,
) -> int | None:
    """Run `command` in a new session, whose id `on_start` receives. Return its exit code, or None after a timeout.

    The session is killed when the process exits, `timeout_seconds` elapse, or the current token is cancelled.
    """
    deadline = time.monotonic() + timeout_seconds
    token = get_cancellation_token()
    token.raise_if_cancelled()
    with subprocess.Popen(
        command,
        cwd=working_directory,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        assert process.stdout
        pipe = process.stdout.fileno()
        is_pipe_open = True
        try:
            on_start(process.pid)
            with token.interrupt_with(lambda: kill_session(process.pid)):
                # A descendant can hold the pipe open after the process exits, so the process is also polled.
                while process.poll() is None and (remaining_seconds := deadline - time.monotonic()) > 0:
                    on_poll()
                    interval_seconds = min(remaining_seconds, _POLL_INTERVAL_SECONDS)
                    if not is_pipe_open:
                        _wait_for_exit(process, interval_seconds)
                    elif _wait_until_readable(pipe, interval_seconds):
                        chunk = os.read(pipe, _READ_SIZE)
                        on_output(chunk)
                        is_pipe_open = bool(chunk)
                return process.returncode
        finally:
            kill_session(process.pid)
            _drain_pipe(pipe, on_output)


def kill_session(session_id: int) -> None:
    """Send SIGKILL to the process group `session_id`, and on Linux to every other process in that session."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(session_id, signal.SIGKILL)
    killed_ids: set[int] = set()
    while process_ids := _find_session_members(session_id) - killed_ids:  # a member can fork during the scan
        for process_id in process_ids:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(process_id, signal.SIGKILL)
        killed_ids |= process_ids


def _find_session_members(session_id: int) -> set[int]:
    process_ids = set()
    if sys.platform == "linux":
        for process_id in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(ProcessLookupError, PermissionError):
                if os.getsid(process_id) == session_id:
                    process_ids.add(process_id)
    return process_ids


def _wait_until_readable(pipe: int, timeout_seconds: float) -> bool:
    readable, _, _ = select.select([pipe], [], [], timeout_seconds)
    return bool(readable)


def _drain_pipe(pipe: int, on_output: Callable[[bytes], None]) -> None:
    """Killed descendants exit asynchronously, and must not write to the workspace after it has been inspected."""
    remaining_seconds = _POLL_INTERVAL_SECONDS
    deadline = time.monotonic() + remaining_seconds
    while remaining_seconds > 0 and _wait_until_readable(pipe, remaining_seconds):
        chunk = os.read(pipe, _READ_SIZE)
        if not chunk:
            return
        on_output(chunk)
        remaining_seconds = deadline - time.monotonic()


def _wait_for_exit(process: subprocess.Popen[bytes], timeout_seconds: float) -> None:
    """Poll quickly first: `Popen.wait` with a timeout sleeps for longer than an exiting process needs."""
    for _ in range(_EXIT_POLL_COUNT):
        if process.poll() is not None:
            break
        time.sleep(_EXIT_POLL_INTERVAL_SECONDS)
    with suppress(subprocess.TimeoutExpired):
        process.wait(timeout_seconds)
