"""Converting the events of a running turn to the blocks of its transcript."""

from collections.abc import Callable
from dataclasses import replace

from scholiast.agent.events import (
    Checked,
    Compacting,
    FileAttached,
    Result,
    Steered,
    Tainted,
    ToolFinished,
    ToolStarted,
)
from scholiast.models.messages import Notice, ReasoningDelta, TextDelta
from scholiast.sessions import ConsentAsked, Opened, SteeringReturned
from scholiast.web.chat.blocks import (
    Block,
    ConsentBlock,
    DetailsBlock,
    NoticeBlock,
    ReplyBlock,
    ToolBlock,
    UserBlock,
    create_check_block,
    format_paths,
)
from scholiast.web.chat.live_turns import ConsentAnswered, LiveTurn, SteeringQueued
from scholiast.web.streams import Error

_WAITING_ACTIVITY = "Waiting for the model"


class LiveTranscript:
    """The state of one turn as a page shows it. A block keeps its index, and a removed block becomes None."""

    def __init__(self, turn: LiveTurn, redact: Callable[[str], str]) -> None:
        self.activity = "Starting"
        self.conversation_id = ""
        self.taint_origin = ""
        self.error = ""
        self.result: Result | None = None
        self.returned_messages: tuple[str, ...] = ()
        self._redact = redact
        self._blocks: list[Block | None] = []
        self._changed_indexes: set[int] = set()
        self._text_index: int | None = None  # of the block that the current reply's text is added to
        self._reasoning_index: int | None = None
        self._tool_indexes: dict[tuple[int, str], int] = {}  # by subagent and call id
        self._consent_indexes: dict[str, int] = {}  # by request id
        self._queued_indexes: list[int] = []
        labels = [f"[Attached: {name}]" for name in turn.attachment_names]
        self._append_block(UserBlock(redact("\n".join([turn.message, *labels]).strip())))

    def pop_changed_blocks(self) -> dict[int, Block | None]:
        """Return, by index, the blocks that have changed since the last call."""
        changed_blocks = {index: self._blocks[index] for index in sorted(self._changed_indexes)}
        self._changed_indexes.clear()
        return changed_blocks

    def get_activity(self) -> str:
        return "Waiting for your answer" if self._consent_indexes else self.activity

    def apply_event(self, event: object) -> None:
        match event:
            case TextDelta(text):
                self.activity = "Writing"
                self._text_index = self._extend_text(self._text_index, ReplyBlock(text))
            case ReasoningDelta(text):
                self.activity = "Thinking"
                self._reasoning_index = self._extend_text(self._reasoning_index, DetailsBlock("Reasoning", text))
            case SteeringQueued(text):
                self._queued_indexes.append(self._append_block(UserBlock(self._redact(text), is_queued=True)))
            case ConsentAsked(id=request_id):
                self._consent_indexes[request_id] = self._append_block(ConsentBlock(event))
            case ConsentAnswered(request_id):
                if request_id in self._consent_indexes:
                    self._set_block(self._consent_indexes.pop(request_id), None)
            case _:
                self._apply_step_event(event)
                self._text_index = None
                self._reasoning_index = None

    def _apply_step_event(self, event: object) -> None:
        """Each of these events ends the reply that is being written."""
        match event:
            case Opened(conversation=conversation_id):
                self.conversation_id = conversation_id
                self.activity = _WAITING_ACTIVITY
            case ToolStarted(call, subagent):
                self._tool_indexes[subagent, call.id] = self._append_block(ToolBlock(call, "running", subagent))
                self.activity = f"Running {call.name}"
            case ToolFinished(call, text, failed, diff, subagent):
                block = ToolBlock(call, "running", subagent).add_result(text, failed, diff)
                self._set_block(self._tool_indexes.pop((subagent, call.id)), block)
                self.activity = _WAITING_ACTIVITY
            case Steered(text):
                if self._queued_indexes:
                    self._set_block(self._queued_indexes.pop(0), None)
                self._append_block(UserBlock(text))
            case FileAttached(path):
                self._append_block(NoticeBlock("", f"Attached {path}"))
            case Tainted(origin):
                self.taint_origin = origin
            case Compacting(message_count):
                self.activity = f"Summarizing {message_count} earlier messages to fit the context window"
            case Checked():
                self._append_block(create_check_block(event))
                self.activity = "Running checks"
            case Notice(text):
                self._append_block(NoticeBlock("warn", text, is_stored=False))
            case SteeringReturned(messages):
                self.returned_messages = messages
            case Error(error):
                self.error = error
                self._append_block(NoticeBlock("bad", error, is_stored=False))
            case Result(changed_files=changed_files):
                self.result = event
                if changed_files:
                    self._append_block(NoticeBlock("", f"Changed: {format_paths(changed_files)}", is_stored=False))

    def _extend_text(self, index: int | None, delta: ReplyBlock | DetailsBlock) -> int:
        """Add the text of `delta` to the block at `index`, or append `delta` if `index` is None. Return the index."""
        if index is None:
            return self._append_block(delta)
        block = self._blocks[index]
        assert isinstance(block, ReplyBlock | DetailsBlock)
        self._set_block(index, replace(block, text=block.text + delta.text))
        return index

    def _append_block(self, block: Block) -> int:
        self._blocks.append(block)
        index = len(self._blocks) - 1
        self._changed_indexes.add(index)
        return index

    def _set_block(self, index: int, block: Block | None) -> None:
        self._blocks[index] = block
        self._changed_indexes.add(index)
