"""Reflection in a detached process, which is cancelled and restarted whenever a turn starts."""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from scholiast.core.cancellation import CancellationToken, Cancelled, current_token
from scholiast.core.detached_process import start_detached_command
from scholiast.core.paths import open_private_file
from scholiast.models.messages import Model, Usage

REFLECTION_LOG_FILE = "reflection.log"
_TURN_LOCK_FILE = "turns.lock"
_POLL_SECONDS = 0.05


def start_reflection_process(home: Path, expert_name: str, log_directory: Path, overrides: Mapping[str, Any]) -> None:
    """Start a detached process that reflects for `expert_name` in `home`, and logs its errors in `log_directory`."""
    with open(log_directory / REFLECTION_LOG_FILE, "ab", opener=open_private_file) as log_file:
        start_detached_command(home, expert_name, ["worker", "--reflect"], log_file, overrides)


@contextmanager
def hold_turn_lock(home: Path) -> Iterator[None]:
    """Hold the shared lock in `home` that marks a running turn. The system releases it if the process dies."""
    with open(home / _TURN_LOCK_FILE, "ab", opener=open_private_file) as lock_file:
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(lock_file, fcntl.LOCK_SH)
        yield


def run_when_idle[T](function: Callable[[], T], home: Path, model: Model) -> T:
    """Call `function` while no turn runs in `home`. If a turn starts, cancel the call and repeat it afterwards.

    A `model` that has a price is assumed to serve concurrent requests, so `function` is then called at once.
    """
    if sys.platform == "win32" or model.compute_cost(Usage(output_tokens=1000)):
        return function()
    while True:
        _probe_turn_lock(home, blocking=True)
        with suppress(Cancelled), _cancel_on_turn_start(home):
            return function()


@contextmanager
def _cancel_on_turn_start(home: Path) -> Iterator[None]:
    """Run the block with a cancellation token that a monitor thread cancels as soon as a turn starts."""
    token = CancellationToken()
    finished = threading.Event()

    def monitor_turn_lock() -> None:
        while not finished.wait(_POLL_SECONDS):
            if not _probe_turn_lock(home, blocking=False):
                token.cancel()
                return

    threading.Thread(target=monitor_turn_lock, daemon=True).start()
    try:
        with current_token.set(token):
            yield
    finally:
        finished.set()


def _probe_turn_lock(home: Path, blocking: bool) -> bool:
    """Return whether no turn is running. With `blocking`, wait until that is true."""
    import fcntl

    operation = fcntl.LOCK_EX if blocking else fcntl.LOCK_EX | fcntl.LOCK_NB
    with open(home / _TURN_LOCK_FILE, "ab", opener=open_private_file) as lock_file:
        try:
            fcntl.flock(lock_file, operation)
        except BlockingIOError:
            return False
    return True
