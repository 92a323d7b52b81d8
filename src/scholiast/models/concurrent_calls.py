"""Limiting the concurrent model calls of subagents, so that together they cannot exceed their parent's budget."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from scholiast.core.cancellation import get_cancellation_token
from scholiast.models.messages import Usage

_POLL_SECONDS = 0.05


class ConcurrentCallLimiter:
    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._active_usages: list[Usage] = []  # the maximum usage of each call in progress

    @contextmanager
    def admit_call(self, max_usage: Usage, is_affordable: Callable[[Usage], bool]) -> Iterator[None]:
        """Wait until no other call is in progress, or until `max_usage` is affordable in addition to theirs."""
        with self._condition:
            while self._active_usages and not is_affordable(sum(self._active_usages, max_usage)):
                self._condition.wait(_POLL_SECONDS)
                get_cancellation_token().raise_if_cancelled()
            self._active_usages.append(max_usage)
        try:
            yield
        finally:
            with self._condition:
                self._active_usages.remove(max_usage)
                self._condition.notify_all()
