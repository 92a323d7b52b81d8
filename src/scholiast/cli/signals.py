"""Exiting through the normal cleanup path on SIGTERM and SIGHUP."""

import signal
from types import FrameType

_TERMINATION_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def exit_on_termination_signals() -> None:
    """Make SIGTERM and SIGHUP raise `SystemExit` in the main thread. An ignored signal, as under nohup, stays so."""
    is_exiting = False

    def raise_system_exit(signal_number: int, frame: FrameType | None) -> None:
        nonlocal is_exiting
        if not is_exiting:  # a closing terminal can send SIGHUP twice, and the second must not interrupt the cleanup
            is_exiting = True
            raise SystemExit(128 + signal_number)

    for signal_number in _TERMINATION_SIGNALS:
        if signal.getsignal(signal_number) == signal.SIG_DFL:
            signal.signal(signal_number, raise_system_exit)
