"""Child processes for fault injection. They are forked from a server that has no threads and has done its imports."""

import multiprocessing
import os
import resource
import sys
import traceback
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing import forkserver
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

KEYWORD_SEARCH_CONFIG = '[search]\nembedder = ""\nreranker = ""\nentailment_model = ""\n'
VECTOR_SEARCH_CONFIG = '[search]\nreranker = ""\nentailment_model = ""\n'

# The fork server imports these once. Add to the list before the first `ChildProcess` is created.
PRELOADED_MODULES = ["faults.preloaded"]


def make_model_config(server):
    """Return the settings that select the fake model `server` and disable reflection."""
    return f'[model]\nname = "compatible:scripted"\nbase_url = "{server.url}"\n[learning]\nreflect = false\n'


def write_files(directory, files):
    """Write `files`, which maps relative paths to text or bytes, into `directory`. Return `directory`."""
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory


@cache
def _get_fork_context():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED_MODULES)
    with patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[1])):
        forkserver.ensure_running()
    return context


class _ChildTraceback(str):
    """The traceback of an exception in the child."""


class ChildProcess:
    """Runs `function(send, *arguments)`. Iteration yields each message that it sends, until it exits."""

    def __init__(self, function, *arguments):
        context = _get_fork_context()
        self._pipe, child_pipe = context.Pipe(duplex=False)
        self._process = context.Process(target=_run_in_child, args=(dict(os.environ), child_pipe, function, arguments))
        self._process.start()
        child_pipe.close()

    def __iter__(self):
        with suppress(EOFError):
            while True:
                message = self._pipe.recv()
                if isinstance(message, _ChildTraceback):
                    raise AssertionError(message)
                yield message

    def kill(self):
        self._process.kill()

    def wait(self):
        self._process.join()
        self._pipe.close()
        return self._process.exitcode

    def collect_messages(self):
        """Return the remaining messages, and assert that the process exits with status 0."""
        messages = list(self)
        status = self.wait()
        assert status == 0, f"the child exited with {status}, after {messages[-1:]}"
        return messages


def _run_in_child(environment, pipe, function, arguments):
    os.environ.clear()
    os.environ.update(environment)
    try:
        function(pipe.send, *arguments)
    except BaseException:  # noqa: BLE001 - a Rust panic is not an Exception
        pipe.send(_ChildTraceback(traceback.format_exc()[-4000:]))


def limit_resources(cpu_seconds, megabytes):
    """Allow this process `cpu_seconds` and `megabytes` more than it has already used."""
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    memory_limit = used_bytes + (megabytes << 20)
    cpu_limit = int(os.times().user + os.times().system) + cpu_seconds + 1
    resource.setrlimit(resource.RLIMIT_AS, (memory_limit, memory_limit))
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_limit, cpu_limit))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@dataclass(frozen=True)
class CommandResult:
    status: int
    stdout: str
    stderr: str

    def assert_failed_with(self, *causes):
        """Assert that the command failed, and that its output contains one of `causes`."""
        assert self.status in (1, 2), self
        assert any(cause in self.stdout + self.stderr for cause in causes), self


def run_command(home, *arguments, stdin=os.devnull, setup=None):
    """Run the command line, which may fail but must not crash. `setup` is called in the child first."""
    with TemporaryDirectory() as output_directory:
        child = ChildProcess(_run_cli, home, list(map(str, arguments)), stdin, Path(output_directory), setup)
        messages = list(child)
        child_status = child.wait()
        stdout = Path(output_directory, "stdout").read_text(errors="replace")
        stderr = Path(output_directory, "stderr").read_text(errors="replace")
    assert child_status == 0, (child_status, stderr[-2000:])
    assert "Traceback" not in stderr, stderr[-2000:]
    assert "panicked" not in stderr, stderr[-2000:]
    return CommandResult(messages[0], stdout, stderr)


def _run_cli(send, home, arguments, stdin, output_directory, setup):
    from scholiast.cli.main import scholiast

    os.environ["SCHOLIAST_HOME"] = str(home)
    os.chdir(Path(home).parent)
    streams = [(stdin, "r"), (output_directory / "stdout", "w"), (output_directory / "stderr", "w")]
    for descriptor, (path, mode) in enumerate(streams):
        with open(path, mode) as file:
            os.dup2(file.fileno(), descriptor)
    sys.stdin = os.fdopen(0)
    if setup:
        setup()
    try:
        scholiast(arguments, prog_name="scholiast")
    except SystemExit as exit_request:
        send(exit_request.code)
