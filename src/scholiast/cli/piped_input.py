"""Reading the text that is piped to a command."""

import os
import select
import stat
import sys
from json import detect_encoding

from scholiast.cli.output.console import print_message
from scholiast.core.errors import ScholiastError

_MAX_INPUT_MEBIBYTES = 20
_MAX_INPUT_BYTES = _MAX_INPUT_MEBIBYTES * 1024 * 1024
_INPUT_TIMEOUT_SECONDS = 3


def read_piped_input(wait_indefinitely: bool) -> str:
    """Return the text on standard input, or "" if it is a terminal.

    A parent process may leave standard input open and never write to it, so the wait for the first byte has a timeout
    unless `wait_indefinitely` is true.
    """
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    if not wait_indefinitely and not _wait_until_readable():
        print_message(
            f"Standard input sent nothing in {_INPUT_TIMEOUT_SECONDS} s, so it is ignored. "
            "End the prompt with - to wait for it.",
            "yellow",
        )
        return ""
    data = sys.stdin.buffer.read(_MAX_INPUT_BYTES + 1)
    if len(data) > _MAX_INPUT_BYTES:
        raise ScholiastError(
            f"Standard input is over the limit of {_MAX_INPUT_MEBIBYTES} MiB. Save it as a file instead."
        )
    return data.decode(detect_encoding(data), errors="replace")  # An invalid byte in a log must not stop the run.


def _wait_until_readable() -> bool:
    """Return whether standard input became readable within the timeout."""
    is_regular_file = stat.S_ISREG(os.fstat(sys.stdin.fileno()).st_mode)
    if is_regular_file or os.name == "nt":  # On Windows, `select` accepts only sockets.
        return True
    readable_files, _, _ = select.select([sys.stdin], [], [], _INPUT_TIMEOUT_SECONDS)
    return bool(readable_files)
