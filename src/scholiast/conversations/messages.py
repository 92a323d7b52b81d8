"""A row of the `messages` table, and how that table is indexed."""

from dataclasses import dataclass, field
from typing import Any, Literal

from sqlalchemy import Row, func

from scholiast.search.collection import SearchCollection
from scholiast.store.schema.conversations import messages

MessageRole = Literal["user", "assistant", "tool", "summary", "system"]
MessageTrust = Literal["owner", "trusted", "untrusted"]

_MAX_EMBEDDED_CHARACTERS = 1500
_MAX_INDEXED_CHARACTERS = 200_000

MESSAGE_COLLECTION = SearchCollection(
    table=messages,
    label=messages.c.speaker,
    body=func.substr(messages.c.text, 1, _MAX_INDEXED_CHARACTERS),
    embedding_text=messages.c.speaker + ": " + func.substr(messages.c.text, 1, _MAX_EMBEDDED_CHARACTERS),
    embedding_hint="Each search embeds some, and `scholiast conversations embed` all.",
)


@dataclass(frozen=True)
class StoredMessage:
    """One message of a conversation. The fields are columns of the `messages` table."""

    role: MessageRole
    speaker: str  # the name of the person or tool, or else the role
    trust: MessageTrust
    text: str
    time: float | None  # a Unix timestamp
    extra: dict[str, Any] = field(default_factory=dict)  # data that only the model needs, such as tool calls
    name: str | None = None  # the external id of an imported message
    id: int = 0

    @classmethod
    def from_row(cls, row: Row[Any]) -> StoredMessage:
        """Create a message from a `row` of the `messages` table."""
        return cls(row.role, row.speaker, row.trust, row.text, row.time, row.extra or {}, row.name, row.id)

    def to_row(self, conversation_id: int) -> dict[str, Any]:
        """Return the column values that store this message in the conversation with `conversation_id`."""
        return {
            **vars(self),
            "conversation": conversation_id,
            "digest": self._compute_digest(),
            "extra": self.extra or None,
        }

    def _compute_digest(self) -> int | None:
        # Copied text is not indexed. Otherwise the results of each search would be hits for the next one.
        if not self.text.strip() or self.extra.get("copied") or self.role == "summary" or self.extra.get("undoes"):
            return None
        return MESSAGE_COLLECTION.compute_digest(f"{self.speaker}: {self.text[:_MAX_EMBEDDED_CHARACTERS]}")
