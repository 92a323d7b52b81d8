"""The server of `ForkedProcess`. Its standard input is a socket, on which each message asks for one child.

A message carries four descriptors: a connection, and the child's standard streams. The server reads the request from
the connection, and replies with the child's pid and later with its exit status.
"""

import os
import runpy
import signal
import socket
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing.connection import Connection

from support.preloading import preload_scholiast


def serve_requests():
    """Return the request and the stream descriptors in each child. Exit in the server when the client has exited."""
    connections_by_pid = {}

    def report_exit_statuses(_signal_number, _frame):
        for pid in list(connections_by_pid):
            with suppress(ChildProcessError, ConnectionError):  # a nested call reaped it, or the client has left
                exited_pid, wait_status = os.waitpid(pid, os.WNOHANG)
                if exited_pid:
                    with connections_by_pid.pop(pid) as connection:
                        connection.send(os.waitstatus_to_exitcode(wait_status))

    signal.signal(signal.SIGCHLD, report_exit_statuses)
    with socket.socket(fileno=os.dup(0)) as client_socket:
        while descriptors := socket.recv_fds(client_socket, 1, 4)[1]:
            connection_descriptor, *streams = descriptors
            connection = Connection(connection_descriptor)
            request = connection.recv()
            pid = os.fork()
            if pid == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for inherited_connection in [connection, *connections_by_pid.values()]:
                    inherited_connection.close()
                return request, streams
            connection.send(pid)
            connections_by_pid[pid] = connection
            signal.raise_signal(signal.SIGCHLD)  # the child may have exited before it was registered
            for descriptor in streams:
                os.close(descriptor)
    os._exit(0)


def replace_standard_streams(streams):
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    sys.stdin = sys.__stdin__ = os.fdopen(0, closefd=False)
    sys.stdout = sys.__stdout__ = os.fdopen(1, "w", closefd=False)
    sys.stderr = sys.__stderr__ = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)


def run_program(arguments, working_directory, environment, start_new_session):
    """Do what the interpreter does with the command-line `arguments`."""
    if start_new_session:
        os.setsid()
    os.chdir(working_directory)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    tempfile.tempdir = None
    option, program, *program_arguments = arguments
    sys.argv = [option, *program_arguments]
    sys.path[0] = working_directory
    if option == "-m":
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        exec(program, {"__name__": "__main__"})


if __name__ == "__main__":
    preload_scholiast()
    child_request, child_streams = serve_requests()
    replace_standard_streams(child_streams)
    run_program(**child_request)
