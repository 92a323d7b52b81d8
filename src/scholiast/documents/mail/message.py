"""The content of an email, independent of its file format."""

from dataclasses import dataclass, field
from typing import Literal

# The limit on messages that are attached to attached messages.
MAX_MESSAGE_DEPTH = 5


@dataclass(frozen=True)
class BodyPart:
    """One part of the text that a mail client displays."""

    format: Literal["text", "html", "rtf"]
    text: str  # RTF is a byte format, so its bytes are mapped to characters through Latin-1


@dataclass(frozen=True)
class Attachment:
    """An attached file or message. `content` is None if the email only refers to it."""

    filename: str
    content: bytes | Message | None
    media_type: str = ""
    charset: str | None = None


@dataclass
class Message:
    """An email. `headers` has the displayed fields other than the subject, such as "From" and "Date"."""

    subject: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    body_parts: list[BodyPart] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
