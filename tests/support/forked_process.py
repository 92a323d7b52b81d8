"""Python child processes without start-up cost, forked from a server that has loaded Scholiast and its models.

A child has its own pid, environment, working directory, standard streams, signals and exit status. It shares the
server's hash seed and imported modules, so a test of either needs `subprocess`.
"""

import atexit
import os
import socket
import subprocess
import sys
from functools import cache
from multiprocessing import Pipe
from pathlib import Path

# Copied before a test changes it, so that the server finds the cached models.
_SERVER_ENVIRONMENT = dict(os.environ)


@cache
def _connect_to_server():
    """Start the server, which exits when the returned socket is closed."""
    client_socket, server_socket = socket.socketpair()
    with server_socket:
        command = [sys.executable, "-m", "support.fork_server"]
        server = subprocess.Popen(command, stdin=server_socket, cwd=Path(__file__).parents[1], env=_SERVER_ENVIRONMENT)
    atexit.register(server.wait)
    atexit.register(client_socket.close)
    return client_socket


class ForkedProcess(subprocess.Popen):
    """A `Popen` for `[sys.executable, "-m" or "-c", ...]`.

    It supports `cwd`, `env`, `start_new_session` and the options for the standard streams.
    """

    def _execute_child(self, command, _executable, preexec_fn, _close_fds, pass_fds, cwd, env, *options):
        assert command[0] == sys.executable, command
        assert not preexec_fn
        assert not pass_fds
        pipe_descriptors = options[3:9]
        stdin, _, _, stdout, _, stderr = pipe_descriptors
        streams = [number if stream == -1 else stream for number, stream in enumerate([stdin, stdout, stderr])]
        self._connection, server_connection = Pipe()
        with server_connection:
            socket.send_fds(_connect_to_server(), [b"\0"], [server_connection.fileno(), *streams])
        self._connection.send(
            {
                "arguments": list(map(os.fspath, command[1:])),
                "working_directory": os.path.abspath(cwd or "."),
                "environment": dict(os.environ if env is None else env),
                "start_new_session": options[-2],
            }
        )
        self.pid = self._connection.recv()
        self._close_pipe_fds(*pipe_descriptors)

    def poll(self):
        return self._receive_exit_status(timeout=0)

    def wait(self, timeout=None):
        if self._receive_exit_status(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def _receive_exit_status(self, timeout):
        if self.returncode is None and self._connection.poll(timeout):
            with self._connection:
                self.returncode = self._connection.recv()
        return self.returncode


def start_scholiast(*arguments, process_class=ForkedProcess, **options):
    """Start the command line with `arguments`. `options` go to `process_class`."""
    return process_class([sys.executable, "-m", "scholiast", *map(str, arguments)], **options)


def run_scholiast(*arguments, stdin="", **options):
    """Run the command line with the text `stdin` as its input, and return a `CompletedProcess` with its output."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with start_scholiast(*arguments, encoding="utf-8", **pipes, **options) as process:
        stdout, stderr = process.communicate(stdin)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def start_script(script, *arguments, **options):
    """Start the Python source `script` with `arguments`. `options` are those of `ForkedProcess`."""
    return ForkedProcess([sys.executable, "-c", script, *map(str, arguments)], **options)
