"""Messages that the owner sends while a turn runs."""

import threading

from scholiast.core.errors import MisuseError


class SteeringQueue:
    """A thread-safe queue that the turn empties before each model request.

    A message that arrives after the last request stays queued. The caller of the turn must take it with
    `pop_messages`, and send it as the next turn or return it to the owner.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._messages: list[str] = []

    def add_message(self, text: str) -> None:
        """Queue `text`, which the conversation stores with the trust label "owner"."""
        if not text.strip():
            raise MisuseError("The message is empty.")
        with self._lock:
            self._messages.append(text)

    def list_messages(self) -> list[str]:
        with self._lock:
            return list(self._messages)

    def pop_messages(self) -> list[str]:
        """Remove and return all queued messages, oldest first."""
        with self._lock:
            messages = self._messages
            self._messages = []
        return messages
