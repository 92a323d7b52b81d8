"""The chat's line editor: history, key bindings and completion."""

from collections.abc import Callable

from prompt_toolkit import PromptSession
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.styles import Style

from scholiast.cli.chat.completion import ChatCompleter
from scholiast.cli.chat.session import ChatSession
from scholiast.cli.chat.turn_input import continue_line

_TOOLBAR_REFRESH_SECONDS = 2  # Reflection may finish while the prompt waits.


def create_line_reader(session: ChatSession) -> Callable[[], str]:
    """Return a function that reads one message for `session` from the terminal.

    The history comes from the stored conversations, so it contains no secret and nothing that was purged.
    """
    prompt_session: PromptSession[str] = PromptSession(
        [("class:prompt", "› ")],
        history=InMemoryHistory(session.expert.conversations.list_input_history()),
        multiline=True,
        prompt_continuation="  ",
        key_bindings=_create_key_bindings(),
        completer=ChatCompleter(session),
        refresh_interval=_TOOLBAR_REFRESH_SECONDS,
        bottom_toolbar=session.format_status_line,
        style=Style.from_dict({"prompt": "ansicyan bold", "bottom-toolbar": "noreverse ansibrightblack"}),
    )
    return lambda: prompt_session.prompt(default=session.pop_draft())


def _create_key_bindings() -> KeyBindings:
    key_bindings = KeyBindings()

    @key_bindings.add("enter")
    def submit_or_continue_line(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        completion = buffer.complete_state.current_completion if buffer.complete_state else None
        if completion and completion.text.startswith("@"):  # Enter accepts the path, and the message continues
            buffer.apply_completion(completion)
        elif not continue_line(buffer):
            buffer.validate_and_handle()

    @key_bindings.add("escape", "enter")
    def insert_newline(event: KeyPressEvent) -> None:
        event.current_buffer.newline(copy_margin=False)

    return key_bindings
