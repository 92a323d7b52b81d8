"""Sending input to a command that pexpect runs on a pseudo-terminal."""

import time

_ENABLE_BRACKETED_PASTE = "\x1b[?2004h"


def wait_for_prompt(terminal):
    """Wait until the chat's line editor starts to read, which is when it enables bracketed paste."""
    terminal.expect_exact(_ENABLE_BRACKETED_PASTE)


def press_key(terminal, key):
    """Send `key` once `terminal` is in raw mode, since earlier input is discarded."""
    while terminal.getecho():
        time.sleep(0.01)
    terminal.send(key)
