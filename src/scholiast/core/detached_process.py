"""Starts a `scholiast` command in a process that outlives its parent."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO


def start_detached_command(
    home: Path, expert_name: str, arguments: Sequence[str], log_file: BinaryIO, overrides: Mapping[str, Any]
) -> None:
    """Run the command line `arguments` for `expert_name` in `home`, with `log_file` as its standard error.

    The settings in `overrides` can contain an API key, so they go to its standard input as JSON, and not through the
    command line or the environment.
    """
    process = subprocess.Popen(
        # -P keeps modules in the workspace off the import path.
        [sys.executable, "-P", "-m", "scholiast", "-e", expert_name, *arguments],
        env={**os.environ, "SCHOLIAST_HOME": str(home)},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=log_file,
        start_new_session=True,
    )
    assert process.stdin
    with suppress(BrokenPipeError), process.stdin:
        process.stdin.write(json.dumps(overrides).encode())
    threading.Thread(target=process.wait, daemon=True).start()  # a server would otherwise accumulate zombies
