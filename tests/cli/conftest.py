import sys

import pexpect
import pytest


@pytest.fixture
def spawn_cli(monkeypatch):
    """Return a function that starts the command with the given arguments on a pseudo-terminal."""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("PROMPT_TOOLKIT_NO_CPR", "1")
    terminals = []

    def spawn_command(*arguments):
        terminal = pexpect.spawn(sys.executable, ["-m", "scholiast", *arguments], encoding="utf-8")
        terminals.append(terminal)
        return terminal

    yield spawn_command
    for terminal in terminals:
        terminal.ptyproc.delayafterterminate = 0.5  # seconds, for a loaded machine
        terminal.close(force=True)
