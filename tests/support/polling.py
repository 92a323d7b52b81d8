"""Waiting for another thread or process."""

import time


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"The condition was still false after {timeout} seconds."
        time.sleep(0.02)
