"""The blocks that a transcript is drawn from. `chat_block.html` renders each by its `kind`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from scholiast.agent.attachments import ATTACHMENT_SPEAKER
from scholiast.agent.checkpoints.restore import RestoreResult
from scholiast.agent.context_window import get_images, get_tool_calls, parse_tool_arguments
from scholiast.agent.events import Checked
from scholiast.agent.tools.deferred import unwrap_tool_call
from scholiast.conversations.citation_checks import CitationCheck
from scholiast.conversations.messages import StoredMessage
from scholiast.conversations.turns import StoredTurn
from scholiast.core.formatting import format_count, format_truncated_list, truncate_large_text
from scholiast.models.messages import ToolCall
from scholiast.sessions import ConsentAsked

ToolStatus = Literal["running", "done", "failed", "refused", "not run", "interrupted"]

_MAX_SUMMARY_LENGTH = 160
_MAX_LISTED_PATHS = 20
_SUMMARY_PARAMETERS = ("command", "query", "pattern", "path", "url", "urls", "name", "content")
# The starts of the failure messages of `PermissionGuard`, and of a call that was skipped.
_STATUSES_BY_PREFIX: dict[str, ToolStatus] = {"Error: Refused": "refused", "Not run:": "not run"}


@dataclass(frozen=True)
class UserBlock:
    kind: ClassVar = "user"
    text: str
    speaker: str = "user"
    message_id: int = 0
    image_names: tuple[str, ...] = ()
    is_queued: bool = False  # a steering message that the model has not read yet


@dataclass(frozen=True)
class ReplyBlock:
    kind: ClassVar = "reply"
    text: str
    citation_checks: tuple[CitationCheck, ...] = ()


@dataclass(frozen=True)
class DetailsBlock:
    """Text that is collapsed under `label`."""

    kind: ClassVar = "details"
    label: str
    text: str


@dataclass(frozen=True)
class NoticeBlock:
    kind: ClassVar = "notice"
    style: Literal["", "good", "warn", "bad"]
    text: str
    is_stored: bool = True  # if not, the page keeps it when it replaces the live turn by the stored one


@dataclass(frozen=True)
class ConsentBlock:
    kind: ClassVar = "consent"
    request: ConsentAsked


@dataclass(frozen=True)
class ToolBlock:
    kind: ClassVar = "tool"
    call: ToolCall
    status: ToolStatus
    subagent: int = 0
    output: str = ""
    diff: str = ""

    def add_result(self, output: str, failed: bool, diff: str) -> ToolBlock:
        """Return this block with the `output` and the `diff` of the finished call."""
        status: ToolStatus = "done"
        if failed:
            statuses = (status for prefix, status in _STATUSES_BY_PREFIX.items() if output.startswith(prefix))
            status = next(statuses, "failed")
        return replace(self, status=status, output=output, diff=diff)

    def format_arguments(self) -> dict[str, str]:
        """Return the text of each argument by parameter name."""
        arguments = parse_tool_arguments(self.call)
        if arguments is None:
            return {"invalid arguments": self.call.arguments}
        return {name: _format_value(value) for name, value in arguments.items()}

    def format_summary(self) -> str:
        """Return the main argument on one line."""
        arguments = self.format_arguments()
        name = next((name for name in (*_SUMMARY_PARAMETERS, *arguments) if name in arguments), "")
        return _truncate_line(arguments.get(name, ""))

    def format_failure(self) -> str:
        """Return the last line of the output, which holds the error or the exit status, unless the call succeeded."""
        return "" if self.status == "done" else _truncate_line(self.output.strip().rpartition("\n")[2])


type Block = UserBlock | ReplyBlock | DetailsBlock | NoticeBlock | ConsentBlock | ToolBlock


def create_stored_blocks(turn: StoredTurn, is_running: bool) -> list[Block]:
    """Return the blocks of `turn`, which end with its checks and any failure. `is_running` refers to this server."""
    results = {message.extra["call"]: message for message in turn.messages if "call" in message.extra}
    blocks: list[Block] = []
    for message in turn.messages:
        if message.role == "assistant":
            blocks += _create_assistant_blocks(message, results, is_running)
        elif "call" not in message.extra:
            blocks.append(_create_message_block(message))
    blocks += [create_check_block(Checked(**check)) for check in turn.check_results.get("checks", ())]
    if turn.run_id is None or turn.is_undone or turn.status == "done":
        return blocks
    if turn.status:
        blocks.append(NoticeBlock("bad", f"{turn.status.capitalize()}: {turn.reason}"))
    elif is_running:
        blocks.append(NoticeBlock("", "This turn is running."))
    else:
        blocks.append(NoticeBlock("warn", "Not finished: its process has ended, or another process is running it."))
    return blocks


def create_check_block(outcome: Checked) -> NoticeBlock:
    if outcome.passed:
        return NoticeBlock("good", f"Passed: {outcome.check}")
    return NoticeBlock("bad", f"Failed: {outcome.check}. {outcome.detail}")


def describe_reverted_files(result: RestoreResult | None) -> list[str]:
    """Return one sentence for each effect that undoing a turn had on the workspace."""
    if result is None:
        return []
    sentences = [
        f"{label}: {format_paths(paths)}."
        for label, paths in (("Restored", result.restored), ("Removed", result.removed))
        if paths
    ]
    sentences += [f"Not reverted: {failure.source}. {failure.reason}" for failure in result.failed[:_MAX_LISTED_PATHS]]
    if len(result.failed) > _MAX_LISTED_PATHS:
        sentences.append(f"Not reverted: {format_count(len(result.failed) - _MAX_LISTED_PATHS, 'more file')}.")
    return sentences


def format_paths(paths: Sequence[str]) -> str:
    return format_truncated_list(paths, _MAX_LISTED_PATHS)


def _create_assistant_blocks(
    message: StoredMessage, results: dict[str, StoredMessage], is_running: bool
) -> list[Block]:
    blocks: list[Block] = []
    if message.text.strip():
        citation_checks = tuple(map(CitationCheck.from_json, message.extra.get("citation_checks", ())))
        blocks.append(ReplyBlock(message.text, citation_checks))
    for call in get_tool_calls(message):
        block = ToolBlock(unwrap_tool_call(call), "running" if is_running else "interrupted")
        if result := results.get(call.id):
            block = block.add_result(result.text, result.extra["failed"], result.extra.get("diff", ""))
        blocks.append(block)
    return blocks


def _create_message_block(message: StoredMessage) -> Block:
    if message.role == "summary":
        return DetailsBlock("Summary of earlier messages", message.text)
    if message.role != "user":
        return DetailsBlock(f"{message.role.capitalize()} message from {message.speaker}", message.text)
    if message.speaker == ATTACHMENT_SPEAKER and "path" in message.extra:
        return DetailsBlock(f"Attached {message.extra['path']}", message.text)
    if message.speaker == "pipe":
        return DetailsBlock(f"Untrusted input: {_truncate_line(message.text.partition('\n')[0])}", message.text)
    return UserBlock(message.text, message.speaker, message.id, tuple(image.name for image in get_images(message)))


def _format_value(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "\n".join(map(_format_value, value))
    if isinstance(value, dict):
        return "\n".join(f"{name}: {_format_value(item)}" for name, item in value.items())
    return json.dumps(value)


def _truncate_line(text: str) -> str:
    return truncate_large_text(text, _MAX_SUMMARY_LENGTH)
