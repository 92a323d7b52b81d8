"""A script that runs a stdio MCP server, and kills its process group when the server or Scholiast exits.

Usage: `python -I -S supervisor.py PARENT_PID COMMAND [ARGUMENT...]`, as the leader of a new process group.
The SDK alone leaves the children of a server that exits, and cannot stop a server after Scholiast is killed.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress

_POLL_SECONDS = 0.5
_EXIT_TIMEOUT_SECONDS = 2


def supervise_server(parent_pid: int, command: list[str]) -> None:
    try:
        server = subprocess.Popen(command)
    except OSError as error:
        sys.exit(str(error))
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # after the spawn, so that the server does not inherit it
    os.close(sys.stdin.fileno())
    os.close(sys.stdout.fileno())
    while server.returncode is None and os.getppid() == parent_pid:
        _wait_for_exit(server, _POLL_SECONDS)
    _wait_for_exit(server, _EXIT_TIMEOUT_SECONDS)  # its standard input is closed, which asks it to exit
    os.killpg(os.getpid(), signal.SIGTERM)
    _wait_for_exit(server, _EXIT_TIMEOUT_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


def _wait_for_exit(server: subprocess.Popen[bytes], timeout_seconds: float) -> None:
    with suppress(subprocess.TimeoutExpired):
        server.wait(timeout_seconds)


if __name__ == "__main__":
    supervise_server(int(sys.argv[1]), sys.argv[2:])
