"""Separating a leading `<think>` block from the text that follows it in a stream."""

from collections.abc import Iterator
from typing import Literal

from scholiast.models.messages import ReasoningDelta, TextDelta

_OPEN_TAG = "<think>"
_CLOSE_TAG = "</think>"
_MAX_OPEN_TAG_OFFSET = 1000  # characters; after more whitespace than this, the reply is treated as text


class ThinkSplitter:
    def __init__(self) -> None:
        self._state: Literal["undecided", "thinking", "after thinking", "text"] = "undecided"
        self._buffer = ""  # text that may be the start of a tag

    def feed(self, chunk: str) -> Iterator[TextDelta | ReasoningDelta]:
        """Consume `chunk`, and yield the text and reasoning that cannot be part of a tag."""
        self._buffer += chunk
        if self._state == "undecided":
            start = self._buffer[:_MAX_OPEN_TAG_OFFSET].lstrip()
            if start.startswith(_OPEN_TAG):
                self._state = "thinking"
                self._buffer = self._buffer.partition(_OPEN_TAG)[2]
            elif not _OPEN_TAG.startswith(start) or len(self._buffer) >= _MAX_OPEN_TAG_OFFSET:
                self._state = "text"
        if self._state == "thinking":
            yield from self._consume_reasoning()
        if self._state == "after thinking":
            self._buffer = self._buffer.lstrip()
            if self._buffer:
                self._state = "text"
        if self._state == "text":
            yield from self.flush()

    def flush(self) -> Iterator[TextDelta | ReasoningDelta]:
        """Yield whatever is still buffered."""
        text = self._buffer
        self._buffer = ""
        if text:
            yield ReasoningDelta(text) if self._state == "thinking" else TextDelta(text)

    def _consume_reasoning(self) -> Iterator[ReasoningDelta]:
        reasoning, close_tag, self._buffer = self._buffer.partition(_CLOSE_TAG)
        if close_tag:
            self._state = "after thinking"
        elif (start := reasoning.rfind("<")) >= 0 and _CLOSE_TAG.startswith(reasoning[start:]):
            self._buffer = reasoning[start:]
            reasoning = reasoning[:start]
        if reasoning:
            yield ReasoningDelta(reasoning)
