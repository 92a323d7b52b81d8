"""Access to stored conversations: list, search, show, rename and export."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Row, Select, exists, func, or_, select, true, update

from scholiast.conversations.citation_checks import CitationCheck
from scholiast.conversations.messages import MessageRole, MessageTrust, StoredMessage
from scholiast.conversations.turns import StoredTurn, load_turns
from scholiast.core.errors import MisuseError, NotFoundError, ScholiastError
from scholiast.store.database import Database
from scholiast.store.schema.conversations import conversations, messages, runs
from scholiast.store.schema.usage import model_usage
from scholiast.text.dates import to_local_datetime

ConversationGroup = Literal["all", "chats", "jobs", "other"]

_MAX_TITLE_CHARACTERS = 70
_MAX_INPUT_HISTORY_LENGTH = 500
_MAX_SEARCH_WORDS = 20
_OTHER_ORIGINS = ("import", "consult", "delegate", "build")
_GROUP_CONDITIONS: dict[ConversationGroup, ColumnElement[bool]] = {
    "all": true(),
    "chats": conversations.c.origin.not_in(["job", *_OTHER_ORIGINS]),
    "jobs": conversations.c.origin == "job",
    "other": conversations.c.origin.in_(_OTHER_ORIGINS),
}


@dataclass(frozen=True)
class MessageView:
    """A message as the interfaces show it. The fields are public JSON keys."""

    message: str  # the message's id
    role: MessageRole
    speaker: str
    time: datetime | None
    text: str
    trust: MessageTrust
    calls: tuple[str, ...]  # an assistant's tool calls, as `name {arguments}`
    citation_checks: tuple[CitationCheck, ...] = field(default=(), kw_only=True)  # of a turn's final text

    @classmethod
    def from_row(cls, row: Row[Any]) -> MessageView:
        """Create a view from a `row` of the `messages` table."""
        tool_calls = (row.extra or {}).get("calls", ())
        return cls(
            message=row.name or str(row.id),
            role=row.role,
            speaker=row.speaker,
            time=to_local_datetime(row.time),
            text=row.text,
            trust=row.trust,
            calls=tuple(f"{call['name']} {call['arguments']}" for call in tool_calls),
            citation_checks=tuple(map(CitationCheck.from_json, (row.extra or {}).get("citation_checks", ()))),
        )


@dataclass(frozen=True)
class ConversationSummary:
    """A conversation without its messages. The fields are public JSON keys."""

    id: str
    title: str
    origin: str
    updated: datetime | None
    messages: int  # the message count
    status: str | None  # the status of the last run
    workspace: str
    tainted_by: tuple[str, ...]


@dataclass(frozen=True)
class ConversationDetails(ConversationSummary):
    """A conversation with its messages and model usage. The fields are public JSON keys."""

    turns: tuple[MessageView, ...]
    tokens: int
    cost: float | None  # None if the price of any model call is unknown


def create_title(text: str) -> str:
    """Return `text` on one line, truncated to the length of a title."""
    line = " ".join(text[: 4 * _MAX_TITLE_CHARACTERS].split())
    return line if len(line) <= _MAX_TITLE_CHARACTERS else line[: _MAX_TITLE_CHARACTERS - 1] + "…"


def find_conversation(connection: Connection, name: str) -> Row[Any]:
    """Return the row of the conversation whose public id is `name` or starts with `name`.

    Raise `NotFoundError` if there is none, and `ScholiastError` if the prefix is ambiguous.
    """
    name = name.encode(errors="replace").decode()
    rows = connection.execute(select(conversations).where(conversations.c.name == name)).all()
    if not rows:
        has_prefix = func.substr(conversations.c.name, 1, len(name)) == name
        rows = connection.execute(select(conversations).where(has_prefix).limit(2)).all()
    if not rows or not name:
        raise NotFoundError(f"There is no conversation {name}. `scholiast conversations` lists them.")
    if len(rows) > 1:
        raise ScholiastError(f"{name} could be {rows[0].name} or {rows[1].name}. Give more of the id.")
    return rows[0]


class ConversationRepository:
    """The conversations of one expert. A `name` parameter is a conversation's public id or a unique prefix of it."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def list(
        self, limit: int = 20, offset: int = 0, group: ConversationGroup = "all", search: str = ""
    ) -> list[ConversationSummary]:
        """Return `limit` conversations of `group` after the first `offset`, most recently updated first.

        Each word of `search` must occur in the title, or in a message that is not the output of a tool.
        """
        words = search.encode(errors="replace").decode().replace("\0", " ").split()
        if len(words) > _MAX_SEARCH_WORDS:
            raise MisuseError(f"The search has {len(words)} words, and the limit is {_MAX_SEARCH_WORDS}.")
        query = (
            _select_summaries()
            .where(_GROUP_CONDITIONS[group], *map(_create_word_condition, words))
            .order_by(conversations.c.updated.desc().nulls_last(), conversations.c.id.desc())
            .limit(limit)
            .offset(offset)
        )
        with self._database.read() as connection:
            return [_create_summary(row) for row in connection.execute(query)]

    def rename(self, name: str, title: str) -> ConversationSummary:
        """Set the title of the conversation `name` to `title`. The caller redacts it."""
        title = create_title(title.encode(errors="replace").decode().replace("\0", " ").strip())
        if not title:
            raise MisuseError("The title is empty.")
        with self._database.write() as connection:
            conversation_id = find_conversation(connection, name).id
            connection.execute(update(conversations).where(conversations.c.id == conversation_id).values(title=title))
            return _load_summary(connection, conversation_id)

    def list_turns(self, name: str) -> Sequence[StoredTurn]:
        """Return the turns of the conversation `name` in order, including those that were undone."""
        with self._database.read() as connection:
            return load_turns(connection, find_conversation(connection, name).id)

    def get_message(self, name: str, message_id: int) -> StoredMessage:
        """Return the message `message_id` of the conversation `name`."""
        with self._database.read() as connection:
            in_conversation = messages.c.conversation == find_conversation(connection, name).id
            row = connection.execute(select(messages).where(in_conversation, messages.c.id == message_id)).first()
        if row is None:
            raise NotFoundError(f"The conversation {name} has no message {message_id}.")
        return StoredMessage.from_row(row)

    def get_latest_id(self) -> str:
        """Return the public id of the most recently updated conversation from `chat` or `run`."""
        query = (
            select(conversations.c.name)
            .where(conversations.c.origin.in_(["chat", "run"]))
            .order_by(conversations.c.updated.desc())
            .limit(1)
        )
        with self._database.read() as connection:
            name: str | None = connection.scalar(query)
        if name is None:
            raise ScholiastError("There is no conversation to continue yet.")
        return name

    def list_input_history(self) -> Sequence[str]:
        """Return the latest messages that the owner typed in the chat, oldest first."""
        recent_chat_ids = (
            select(conversations.c.id)
            .where(conversations.c.origin == "chat")
            .order_by(conversations.c.id.desc())
            .limit(_MAX_INPUT_HISTORY_LENGTH)
        )
        query = (
            select(messages.c.text)
            .where(messages.c.conversation.in_(recent_chat_ids), messages.c.trust == "owner")
            .order_by(messages.c.id.desc())
            .limit(_MAX_INPUT_HISTORY_LENGTH)
        )
        with self._database.read() as connection:
            return connection.scalars(query).all()[::-1]

    def get_summary(self, name: str) -> ConversationSummary:
        """Return the conversation `name` without its messages."""
        with self._database.read() as connection:
            return _load_summary(connection, find_conversation(connection, name).id)

    def show(self, name: str) -> ConversationDetails:
        """Return the conversation `name` with its messages. Its token count and cost include its subagents."""
        with self._database.read() as connection:
            conversation_id = find_conversation(connection, name).id
            usage_query = (
                select(model_usage)
                .join(runs, runs.c.id == model_usage.c.run)
                .join(conversations)
                .where((conversations.c.id == conversation_id) | (conversations.c.parent == conversation_id))
            )
            usage_rows = connection.execute(usage_query).all()
            costs = [row.cost for row in usage_rows]
            return ConversationDetails(
                **vars(_load_summary(connection, conversation_id)),
                turns=tuple(_load_messages(connection, conversation_id)),
                tokens=sum(row.input_tokens + row.output_tokens for row in usage_rows),
                cost=None if None in costs else sum(costs),
            )

    def export(self, *names: str) -> Iterator[dict[str, Any]]:
        """Yield the conversations in `names`, or all if none is given, in the format of `import conversations`."""
        with self._database.read() as connection:
            rows: Sequence[Any]
            if names:
                rows = [find_conversation(connection, name) for name in names]
            else:
                query = select(conversations.c.id, conversations.c.name).order_by(conversations.c.id)
                rows = connection.execute(query).all()
            for row in rows:
                serialized_messages = [_serialize_message(message) for message in _load_messages(connection, row.id)]
                yield {"id": row.name, "messages": serialized_messages}


def _create_word_condition(word: str) -> ColumnElement[bool]:
    """SQLite ignores the case of only ASCII letters, so any other `word` is matched in each common capitalization."""
    variants = {word} if word.isascii() else {word, word.lower(), word.upper(), word.capitalize()}

    def match_column(column: ColumnElement[str]) -> ColumnElement[bool]:
        return or_(*(column.icontains(variant, autoescape=True) for variant in variants))

    is_in_message = exists().where(
        messages.c.conversation == conversations.c.id,
        messages.c.role.in_(["user", "assistant"]),
        match_column(messages.c.text),
    )
    return match_column(conversations.c.title) | is_in_message


def _select_summaries() -> Select[Any]:
    message_count = select(func.count()).where(messages.c.conversation == conversations.c.id)
    last_status = (
        select(runs.c.status).where(runs.c.conversation == conversations.c.id).order_by(runs.c.id.desc()).limit(1)
    )
    return select(conversations, message_count.label("message_count"), last_status.label("status"))


def _create_summary(row: Row[Any]) -> ConversationSummary:
    return ConversationSummary(
        id=row.name,
        title=row.title,
        origin=row.origin,
        updated=to_local_datetime(row.updated),
        messages=row.message_count,
        status=row.status,
        workspace=row.workspace,
        tainted_by=tuple(row.tainted_by),
    )


def _load_summary(connection: Connection, conversation_id: int) -> ConversationSummary:
    query = _select_summaries().where(conversations.c.id == conversation_id)
    return _create_summary(connection.execute(query).one())


def _load_messages(connection: Connection, conversation_id: int) -> Iterator[MessageView]:
    query = select(messages).where(messages.c.conversation == conversation_id).order_by(messages.c.id)
    return map(MessageView.from_row, connection.execute(query))


def _serialize_message(message: MessageView) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "id": message.message,
        "role": message.role,
        "name": message.speaker,
        "content": message.text,
    }
    if message.time:
        fields["time"] = message.time.isoformat()
    if message.calls:
        fields["calls"] = list(message.calls)
    return fields
