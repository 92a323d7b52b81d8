"""The keyboard during a turn: steering messages, queued commands, consent answers and the stop keys."""

import _thread
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.input import Input, create_input
from prompt_toolkit.input.typeahead import get_typeahead
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import create_output
from rich.text import Text

from scholiast.agent.permissions import ConsentDecision
from scholiast.agent.steering import SteeringQueue
from scholiast.cli.chat.input_parsing import SLASH_COMMAND_PATTERN, find_dragged_images
from scholiast.cli.consent import CONSENT_QUESTION, parse_consent_answer
from scholiast.core.cancellation import CancellationToken, current_token, wait_for_item
from scholiast.core.formatting import replace_control_characters

_POLL_SECONDS = 0.02
_ESCAPE_TIMEOUT_SECONDS = 0.2  # an escape byte that nothing follows for this long is the Esc key
_MAX_SHOWN_QUEUED_COUNT = 3
_SHOWN_DRAFT_LENGTH = 60  # characters on each side of the cursor


class TurnInput:
    """Reads keys in a background thread while the main thread runs a turn. `on_change` redraws `render_lines`.

    A line answers a consent request only if it is exactly an answer, and all of it was typed after the request was
    shown. Every other line is a message.
    """

    def __init__(self, on_change: Callable[[], object]) -> None:
        self.draft = Buffer()
        self.deferred_lines: list[str] = []  # slash commands and messages with images, which wait for the turn's end
        self._on_change = on_change
        self._lock = threading.Lock()
        self._terminal: Input | None = None
        self._steering = SteeringQueue()
        self._token = CancellationToken()
        self._consent_answers: SimpleQueue[ConsentDecision] | None = None  # None unless a request is open
        self._can_draft_answer = False
        self._is_after_escape = False

    @contextmanager
    def read_keys(self, steering: SteeringQueue) -> Iterator[None]:
        """Run the block under a token that Ctrl-C and Esc cancel, and add the typed messages to `steering`."""
        self._steering = steering
        self._is_after_escape = False
        self._token = CancellationToken()
        terminal = self._terminal = create_input()
        output = create_output(sys.stdout)
        is_finished = threading.Event()
        reader = threading.Thread(target=self._poll_keys, args=(terminal, is_finished), daemon=True)
        with terminal.raw_mode(), current_token.set(self._token):
            output.enable_bracketed_paste()
            output.flush()
            self._handle_keys(get_typeahead(terminal))
            reader.start()
            try:
                yield
            finally:
                is_finished.set()
                reader.join()
                self._terminal = None
                output.disable_bracketed_paste()
                output.flush()

    def wait_for_consent(self) -> ConsentDecision:
        """Return the answer to the request that was just printed, or raise `Cancelled`."""
        answers: SimpleQueue[ConsentDecision] = SimpleQueue()
        with self._lock:
            if self._terminal:
                self._handle_keys(self._terminal.read_keys())  # these were typed before the request was shown
            self._can_draft_answer = not self.draft.text
            self._consent_answers = answers
        try:
            self._on_change()
            return wait_for_item(answers)
        finally:
            self._consent_answers = None

    def requeue_lines(self, should_send: bool) -> None:
        """After a turn, defer the messages that it did not read. Unless `should_send`, move all lines to the draft."""
        if unread_messages := self._steering.pop_messages():
            self.deferred_lines.insert(0, "\n\n".join(unread_messages))
        if not should_send:
            self.draft.reset(Document("\n".join(filter(None, [*self.deferred_lines, self.draft.text]))))
            self.deferred_lines.clear()

    def render_lines(self) -> list[Text]:
        """Return the queued lines and the draft."""
        if self._terminal is None:
            return []
        queued_lines = [*self._steering.list_messages(), *self.deferred_lines][-_MAX_SHOWN_QUEUED_COUNT:]
        lines = [
            Text(f"queued: {_format_one_line(line)}", "dim", no_wrap=True, overflow="ellipsis") for line in queued_lines
        ]
        if self._consent_answers and self._can_draft_answer:
            return [*lines, self._render_draft(f"{CONSENT_QUESTION}: ", "")]
        if self._consent_answers:
            lines.append(Text("To answer, first send your message (Enter) or clear it (Ctrl-U).", "yellow"))
        return [*lines, self._render_draft("› ", "Type to steer. Esc stops.")]

    def _render_draft(self, prefix: str, placeholder: str) -> Text:
        document = self.draft.document
        before_cursor = _format_one_line(document.text_before_cursor[-_SHOWN_DRAFT_LENGTH:])
        from_cursor = _format_one_line(document.text_after_cursor[:_SHOWN_DRAFT_LENGTH]) or " "
        ellipsis = "…" if document.cursor_position > _SHOWN_DRAFT_LENGTH else ""
        return Text.assemble(
            (prefix, "bold cyan"),
            ellipsis + before_cursor,
            (from_cursor[0], "reverse"),
            from_cursor[1:],
            ("" if document.text else placeholder, "dim"),
        )

    def _poll_keys(self, terminal: Input, is_finished: threading.Event) -> None:
        flush_time = time.monotonic() + _ESCAPE_TIMEOUT_SECONDS
        while not is_finished.wait(_POLL_SECONDS):
            with self._lock:
                key_presses = terminal.read_keys()
                if not key_presses and time.monotonic() > flush_time:
                    if self._is_after_escape:  # the previous flush returned it, and nothing has followed
                        self._is_after_escape = False
                        self._token.cancel()
                    key_presses = terminal.flush_keys()  # the parser withholds an escape byte until then
                    flush_time = time.monotonic() + _ESCAPE_TIMEOUT_SECONDS
                self._handle_keys(key_presses)
            if key_presses:
                flush_time = time.monotonic() + _ESCAPE_TIMEOUT_SECONDS
                self._on_change()

    def _handle_keys(self, key_presses: Iterable[KeyPress]) -> None:
        for key_press in key_presses:
            is_after_escape = self._is_after_escape
            self._is_after_escape = key_press.key == Keys.Escape
            match key_press.key:
                case Keys.ControlC:
                    self._stop_turn()
                case Keys.ControlM | Keys.ControlJ if is_after_escape:
                    self.draft.newline(copy_margin=False)
                case Keys.ControlM | Keys.ControlJ:
                    if not continue_line(self.draft):
                        self._submit_draft()
                case Keys.ControlD if not self.draft.text:
                    self.deferred_lines.append("/quit")
                case Keys.BracketedPaste:
                    self.draft.insert_text(key_press.data.replace("\r\n", "\n").replace("\r", "\n"))
                    self._can_draft_answer = False
                case _:
                    _edit_draft(self.draft, key_press)
            if not self.draft.text:
                self._can_draft_answer = True

    def _stop_turn(self) -> None:
        if self._token.is_cancelled:  # the main thread is in code that does not check the token
            _thread.interrupt_main()
        self._token.cancel()

    def _submit_draft(self) -> None:
        line = self.draft.text.strip()
        self.draft.reset()
        decision = parse_consent_answer(line) if self._can_draft_answer else None
        if decision and self._consent_answers:
            self._consent_answers.put(decision)
            self._consent_answers = None
        elif SLASH_COMMAND_PATTERN.fullmatch(line) or find_dragged_images(line):
            self.deferred_lines.append(line)
        elif line:
            self._steering.add_message(line)


def continue_line(buffer: Buffer) -> bool:
    """Replace a backslash before the cursor of `buffer` with a line break. Return whether there was one."""
    if not buffer.document.text_before_cursor.endswith("\\"):
        return False
    buffer.delete_before_cursor()
    buffer.newline(copy_margin=False)
    return True


def _edit_draft(draft: Buffer, key_press: KeyPress) -> None:
    match key_press.key:
        case Keys.Backspace:
            draft.delete_before_cursor()
        case Keys.Delete | Keys.ControlD:
            draft.delete()
        case Keys.Left | Keys.ControlB:
            draft.cursor_position -= 1
        case Keys.Right | Keys.ControlF:
            draft.cursor_position += 1
        case Keys.Home | Keys.ControlA:
            draft.cursor_position = 0
        case Keys.End | Keys.ControlE:
            draft.cursor_position = len(draft.text)
        case Keys.ControlU:
            draft.delete_before_cursor(draft.cursor_position)
        case Keys.ControlK:
            draft.delete(len(draft.text))
        case Keys.ControlW:
            draft.delete_before_cursor(-(draft.document.find_start_of_previous_word(WORD=True) or 0))
        case key if not isinstance(key, Keys):
            draft.insert_text(key_press.data)


def _format_one_line(text: str) -> str:
    return replace_control_characters(text).replace("\n", "↵").replace("\t", " ")
