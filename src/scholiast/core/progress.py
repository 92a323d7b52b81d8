"""Progress events, which long operations send to an interface."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Progress:
    stage: str
    done: int
    total: int
    unit: Literal["files", "passages", "bytes", "questions", "messages"]
    item: str = ""  # the location of the source that is being read


ProgressCallback = Callable[[Progress], None]


def ignore_progress(progress: Progress) -> None:
    """The default `ProgressCallback`, which discards `progress`."""
