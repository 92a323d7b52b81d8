"""The interface between the gateway's core and a messaging service.

An adapter only translates. Authorization, deduplication, ordering, splitting and retries belong to the core.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from scholiast.core.errors import ScholiastError


class TransientError(ScholiastError):
    """The service did not accept the request, and the core repeats it, after `retry_after` seconds if that is set."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class UnconfirmedSendError(ScholiastError):
    """The connection failed after the request was written, so the service may have accepted the message."""


@dataclass(frozen=True)
class Chat:
    """The address of one conversation."""

    id: str
    thread_id: str = ""


@dataclass(frozen=True)
class IncomingFile:
    name: str  # as the sender gave it; the core makes it safe
    size: int  # in bytes, or 0 if it is unknown
    download: Callable[[], Awaitable[bytes]]  # called only for a listed user, before `receive_message` returns


@dataclass(frozen=True, kw_only=True)
class IncomingMessage:
    id: str  # unique in `chat.id`, and the same in a duplicate
    chat: Chat
    sender_id: str  # compared with `allowed_users`, ignoring case
    sender_name: str
    text: str  # what the sender wrote, unescaped, without the mention of the bot
    is_private: bool  # whether only the sender and the bot can read `chat`
    is_addressed: bool = True  # if false, it is ignored: a group message that neither mentions nor answers the bot
    quoted_text: str = ""  # forwarded or quoted text, which is untrusted
    files: tuple[IncomingFile, ...] = ()
    reply_context: str = ""  # opaque; it is returned in each `OutgoingMessage` that answers this message


@dataclass(frozen=True)
class Button:
    label: str
    data: str  # at most 64 ASCII characters


@dataclass(frozen=True, kw_only=True)
class ButtonPress:
    chat_id: str
    sender_id: str
    data: str


@dataclass(frozen=True)
class OutgoingFile:
    name: str
    data: bytes
    is_image: bool = False


@dataclass(frozen=True, kw_only=True)
class OutgoingMessage:
    """Either `text`, with any `buttons`, or one file. Only with `Adapter.combines_files` can it have both."""

    key: str  # 24 hexadecimal digits; the same in each attempt, also after a restart
    chat: Chat
    text: str = ""  # from `format_markdown`, and within `max_text_length`
    files: tuple[OutgoingFile, ...] = ()
    buttons: tuple[Button, ...] = ()
    reply_context: str = ""  # empty in a message that answers none, such as a job's result


class Receiver(Protocol):
    """The interface of the gateway core for one adapter. Call it on the event loop."""

    async def receive_message(self, message: IncomingMessage) -> None:
        """Store `message` durably, without waiting for its reply. Acknowledge it to the service only afterwards."""

    async def receive_button_press(self, press: ButtonPress) -> str:
        """Apply `press`, and return one line of plain text for the user who pressed it."""

    def get_cursor(self, name: str) -> str | None:
        """Return the value of the last `set_cursor(name, ...)`, also from before a restart."""

    def set_cursor(self, name: str, value: str) -> None:
        """Store a position, such as the id of the last message that was fetched from a channel."""

    def report_connected(self, account_name: str) -> None:
        """Report that the service accepted the credentials. The core sends nothing before the first call."""


class Adapter(Protocol):
    max_text_length: int  # of formatted text, in UTF-16 code units
    max_file_bytes: int  # of an outgoing file
    authenticates_senders: bool  # if false, no sender is an owner, and no message has buttons
    deduplicates_sends: bool  # whether a second send with the same `OutgoingMessage.key` has no effect
    combines_files: bool  # whether one message carries a reply's text and all its files

    def format_markdown(self, markdown: str) -> str:
        """Convert `markdown` to the service's markup. The content of a fenced code block must display unchanged."""

    async def receive_updates(self, receiver: Receiver) -> None:
        """Connect, and pass each update to `receiver` until the task is cancelled.

        After a `TransientError` the core calls this again, with backoff. Any other `ScholiastError`, such as for
        rejected credentials, stops the gateway.
        """

    async def send_message(self, message: OutgoingMessage) -> None:
        """Raise `TransientError`, `UnconfirmedSendError`, or `ScholiastError` for a permanent refusal."""

    async def show_typing(self, chat: Chat) -> None:
        """Indicate that a reply is in progress, if the service can. The core ignores a `ScholiastError`."""

    async def close(self) -> None:
        """Release the connections."""


@runtime_checkable
class WriteReporter(Protocol):
    """Optional for an adapter without `deduplicates_sends`: a send that a crash precedes is then safely repeated."""

    async def send_with_callback(self, message: OutgoingMessage, before_write: Callable[[], None]) -> None:
        """Like `send_message`, but call `before_write` immediately before the request is written to the socket."""
