"""The events of a turn. Every interface renders only these, and the HTTP API sends their class names."""

from dataclasses import dataclass
from typing import Literal

from scholiast.conversations.citation_checks import CitationCheck
from scholiast.models.messages import Notice, ReasoningDelta, TextDelta, ToolCall, Usage

Status = Literal["done", "failed", "stopped"]


@dataclass(frozen=True)
class ToolStarted:
    call: ToolCall
    subagent: int = 0  # the number of the subagent that made the call, or 0 for the agent itself


@dataclass(frozen=True)
class ToolFinished:
    call: ToolCall
    text: str
    failed: bool
    diff: str = ""  # in a chat, the unified diff of the file that the call edited
    subagent: int = 0


@dataclass(frozen=True)
class FileAttached:
    """A file that the owner mentioned as `@path` was added to the context."""

    path: str


@dataclass(frozen=True)
class Steered:
    """A message that the owner sent during the turn was added to the context."""

    text: str


@dataclass(frozen=True)
class Tainted:
    """The conversation has read its first untrusted text."""

    origin: str


@dataclass(frozen=True)
class Compacting:
    """Sent before the messages leave the context, so that a listener can save what it needs."""

    messages: int  # how many are summarized


@dataclass(frozen=True)
class Checked:
    """The result of one check of the run."""

    check: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class Result:
    """The last event of a turn."""

    status: Status
    text: str
    usage: Usage
    reason: str  # why it failed or stopped
    steps: int
    conversation: str
    tainted_by: tuple[str, ...]
    notices: tuple[str, ...]
    checks: tuple[Checked, ...] = ()
    citation_checks: tuple[CitationCheck, ...] = ()  # one for each sentence of `text` that cites or quotes a source
    changed_files: tuple[str, ...] = ()  # relative to the workspace, including those that commands changed


Event = (
    TextDelta
    | ReasoningDelta
    | Notice
    | ToolStarted
    | ToolFinished
    | FileAttached
    | Steered
    | Tainted
    | Compacting
    | Checked
    | Result
)
