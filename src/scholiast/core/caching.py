"""Lazily computed attributes that threads can share."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    thread_safe_cached_property = cached_property
else:

    class thread_safe_cached_property(cached_property):
        """A `cached_property` whose value one thread computes while the other threads wait."""

        def __init__(self, compute_value: Callable[[Any], Any]) -> None:
            super().__init__(compute_value)
            self._lock_attribute = f"_lock_for_{compute_value.__name__}"

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            with vars(instance).setdefault(self._lock_attribute, threading.RLock()):
                return super().__get__(instance, owner)
