"""The transcript of an open conversation: it stores messages and runs, and holds the model's context.

When the context is compacted, a message with the role "summary" replaces the messages up to the id in
`extra["through"]`, except the one with the id in `extra["keeps"]`.

An undo appends a message with the role "system". Every run and message from the id in `extra["undoes"]` up to that
message leaves the context, summaries included. Runs and messages share one id sequence.
"""

import secrets
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, bindparam, func, insert, select, true, update

from scholiast.conversations.citation_checks import CitationCheck
from scholiast.conversations.messages import StoredMessage
from scholiast.conversations.repository import create_title, find_conversation
from scholiast.core.errors import ScholiastError
from scholiast.core.identity import get_current_actor
from scholiast.store.database import Database, allocate_ids
from scholiast.store.schema.common import id_sequence
from scholiast.store.schema.conversations import conversations, messages, runs

_DATABASE_ID_QUERY = select(id_sequence.c.store)  # a purge or a restore changes this id
_LAST_MESSAGE_ID_QUERY = select(func.max(messages.c.id)).where(messages.c.conversation == bindparam("conversation_id"))
_LAST_RUN_ID_QUERY = select(func.max(runs.c.id)).where(runs.c.conversation == bindparam("conversation_id"))
_SYSTEM_MESSAGES_QUERY = select(messages.c.id, messages.c.extra).where(
    messages.c.conversation == bindparam("conversation_id"), messages.c.role == "system"
)
_INSERT_MESSAGE = insert(messages)
_INSERT_RUN = insert(runs)
_UPDATE_RUN = update(runs).where(runs.c.id == bindparam("run_id"))
_UPDATE_CONVERSATION = update(conversations).where(conversations.c.id == bindparam("conversation_id"))
_ORIGINS_WITHOUT_REFLECTION = ("consult", "build", "delegate", "shared")
_UNDO_REASON = "The owner undid the turn."


class Transcript:
    """An open conversation. Use `create` or `resume` to get one.

    A `tainted_by` parameter lists all untrusted sources that the conversation has read so far.
    """

    def __init__(
        self, database: Database, database_id: str, row: dict[str, Any], context_messages: list[StoredMessage]
    ) -> None:
        self._database = database
        self._database_id = database_id
        self._row = row
        self.name: str = row["name"]
        self.system_prompt: str = row["system"]
        self.workspace: str = row["workspace"]
        self.origin: str = row["origin"]
        self.audit_head: int = row["head"]
        self.tainted_by: list[str] = row["tainted_by"]
        self.messages = context_messages  # the model's context; after a compaction, the summary comes first

    @property
    def id(self) -> int | None:
        """The primary key of the conversation, or None before its first run."""
        conversation_id: int | None = self._row["id"]
        return conversation_id

    @classmethod
    def create(cls, database: Database, origin: str, workspace: str, system_prompt: str, audit_head: int) -> Transcript:
        """Create a conversation with a fixed `system_prompt` and `audit_head`. `start_run` first stores it."""
        row: dict[str, Any] = {
            "id": None,
            "name": secrets.token_hex(6),
            "origin": origin,
            "workspace": workspace,
            "system": system_prompt,
            "head": audit_head,
            "tainted_by": [],
        }
        with database.read() as connection:
            return cls(database, _get_database_id(connection), row, [])

    @classmethod
    def resume(cls, database: Database, name: str) -> Transcript:
        """Load the conversation whose public id is `name` or starts with it. An imported one cannot be resumed."""
        with database.read() as connection:
            row = find_conversation(connection, name)
            if row.origin == "import":
                raise ScholiastError(f"{row.name} was imported. It can be searched and shown, but not resumed.")
            context_messages = _load_context_messages(connection, row.id)
            return cls(database, _get_database_id(connection), row._asdict(), context_messages)

    def create_child(self, system_prompt: str) -> Transcript:
        """Create the empty transcript of a subagent of this conversation. It is stored only if this one is."""
        child = self.create(self._database, "delegate", self.workspace, system_prompt, self.audit_head)
        child._row["parent"] = self.id
        return child

    def start_run(self, request: Sequence[StoredMessage], tainted_by: Sequence[str]) -> int:
        """Store a new run together with the messages in `request`, and return the run's id."""
        self._reload_if_database_changed()
        with self._database.write() as connection:
            new_conversation_id, run_id = allocate_ids(connection, 2)
            if self.id is None:
                row = {**self._row, "id": new_conversation_id, "title": create_title(request[0].text)}
                connection.execute(insert(conversations), row)
                self._row = row
            elif not self._update_timestamp(connection):
                raise ScholiastError(f"The conversation {self.name} has been purged.")
            run_row = {
                "id": run_id,
                "conversation": self.id,
                "started": time.time(),
                "reflection": None if self.origin in _ORIGINS_WITHOUT_REFLECTION else "waiting",
                "reason": "",
                "steps": 0,
                "person": get_current_actor().name,
            }
            connection.execute(_INSERT_RUN, run_row)
            stored_messages = [self._insert_message(connection, message, tainted_by) for message in request]
        self.messages += stored_messages
        return run_id

    def finish_run(self, run_id: int, status: str, reason: str, steps: int) -> None:
        """Record the final `status`, its `reason` and the number of `steps` for the run with `run_id`."""
        with self._database.write() as connection:
            connection.execute(_UPDATE_RUN, {"run_id": run_id, "status": status, "reason": reason, "steps": steps})
            self._update_timestamp(connection)

    def append_message(self, message: StoredMessage, tainted_by: Sequence[str]) -> StoredMessage:
        """Store `message`, add it to the context, and return it with its id."""
        with self._database.write() as connection:
            message = self._insert_message(connection, message, tainted_by)
        self._add_to_context(message)
        return message

    def is_current(self) -> bool:
        """Return whether the context ends with the last stored message: no other process has added or purged one."""
        with self._database.read() as connection:
            last_stored_id: int | None = connection.scalar(_LAST_MESSAGE_ID_QUERY, {"conversation_id": self.id})
        return last_stored_id == max((message.id for message in self.messages), default=None)

    def find_last_run_id(self) -> int | None:
        """Return the id of the latest run that was not undone, or None if there is none."""
        if self.id is None:
            return None
        with self._database.read() as connection:
            return _find_last_run_id(connection, self.id, _load_undone_ranges(connection, self.id))

    def find_last_run(self) -> tuple[int, list[StoredMessage]] | None:
        """Return the id and the user messages of the latest run that was not undone, or None if there is none."""
        if self.id is None:
            return None
        with self._database.read() as connection:
            undone_ranges = _load_undone_ranges(connection, self.id)
            run_id = _find_last_run_id(connection, self.id, undone_ranges)
            if run_id is None:
                return None
            query = select(messages).where(
                messages.c.conversation == self.id,
                messages.c.id > run_id,
                messages.c.role == "user",
                _exclude_ranges(messages.c.id, undone_ranges),
            )
            return run_id, [StoredMessage.from_row(row) for row in connection.execute(query.order_by(messages.c.id))]

    def undo_run(self, run_id: int) -> None:
        """Remove the run `run_id` and all later messages from the context. They stay stored, and the taint stays.

        The run is recorded as stopped, so that it verifies no proposal.
        """
        assert self.id is not None
        marker = StoredMessage("system", "system", "trusted", _UNDO_REASON, time.time(), {"undoes": run_id})
        run_values = {"run_id": run_id, "status": "stopped", "reason": _UNDO_REASON, "reflection": None}
        with self._database.write() as connection:
            self._insert_message(connection, marker, self.tainted_by)
            connection.execute(_UPDATE_RUN, run_values)
            self._update_timestamp(connection)
            context_messages = _load_context_messages(connection, self.id)
        self.messages = context_messages

    def find_message(self, message_id: int) -> StoredMessage | None:
        """Return this conversation's message with `message_id`, even if compaction removed it from the context."""
        query = select(messages).where(messages.c.id == message_id, messages.c.conversation == self.id)
        with self._database.read() as connection:
            row = connection.execute(query).first()
        return StoredMessage.from_row(row) if row else None

    def load_all_messages(self) -> list[StoredMessage]:
        """Return this conversation's stored messages in order, including those that compaction removed."""
        query = select(messages).where(messages.c.conversation == self.id).order_by(messages.c.id)
        with self._database.read() as connection:
            return [StoredMessage.from_row(row) for row in connection.execute(query)]

    def save_citation_checks(self, message: StoredMessage, checks: Sequence[CitationCheck]) -> None:
        """Store `checks` with the stored `message`, whose text stays as the model wrote it."""
        extra = {**message.extra, "citation_checks": [asdict(check) for check in checks]}
        with self._database.write() as connection:
            connection.execute(update(messages).where(messages.c.id == message.id).values(extra=extra))

    def _reload_if_database_changed(self) -> None:
        """Reload after a purge or a restore, so that purged text in memory is not sent to the model."""
        with self._database.read() as connection:
            if _get_database_id(connection) == self._database_id:
                return
            if not connection.scalar(select(conversations.c.id).where(conversations.c.name == self.name)):
                raise ScholiastError(
                    "There has been a purge or a restore since this conversation began. Start a new one."
                )
        reloaded = Transcript.resume(self._database, self.name)
        self._database_id = reloaded._database_id
        self.system_prompt = reloaded.system_prompt
        self.messages = reloaded.messages

    def _add_to_context(self, message: StoredMessage) -> None:
        if message.role != "summary":
            self.messages.append(message)
            return
        last_summarized_id = message.extra["through"]
        retained_id = message.extra["keeps"]
        remaining_messages = [
            earlier
            for earlier in self.messages
            if earlier.role != "summary" and (earlier.id > last_summarized_id or earlier.id == retained_id)
        ]
        self.messages = [message, *remaining_messages]

    def _insert_message(
        self, connection: Connection, message: StoredMessage, tainted_by: Sequence[str]
    ) -> StoredMessage:
        """Insert `message` and update the taint in one transaction, so that a crash cannot separate them."""
        message = replace(message, id=allocate_ids(connection, 1)[0])
        connection.execute(_INSERT_MESSAGE, message.to_row(self._row["id"]))
        if list(tainted_by) != self.tainted_by:
            self._update_timestamp(connection, tainted_by=list(tainted_by))
            self.tainted_by = list(tainted_by)
        return message

    def _update_timestamp(self, connection: Connection, **other_values: object) -> bool:
        """Also set the columns in `other_values`. Return whether the conversation is stored."""
        values = {"conversation_id": self.id, "updated": time.time(), **other_values}
        return bool(connection.execute(_UPDATE_CONVERSATION, values).rowcount)


class InMemoryTranscript(Transcript):
    """A transcript that stores nothing, for replays.

    A replay reads an unapproved skill, which message search could otherwise pass to another conversation's prompt.
    """

    def __init__(
        self, database: Database, database_id: str, row: dict[str, Any], context_messages: list[StoredMessage]
    ) -> None:
        super().__init__(database, database_id, row, context_messages)
        self._messages_by_id: dict[int, StoredMessage] = {}

    def start_run(self, request: Sequence[StoredMessage], tainted_by: Sequence[str]) -> int:
        for message in request:
            self.append_message(message, tainted_by)
        return 0

    def finish_run(self, run_id: int, status: str, reason: str, steps: int) -> None:
        pass

    def append_message(self, message: StoredMessage, tainted_by: Sequence[str]) -> StoredMessage:
        message = replace(message, id=len(self._messages_by_id) + 1)
        self._messages_by_id[message.id] = message
        self._add_to_context(message)
        return message

    def find_message(self, message_id: int) -> StoredMessage | None:
        return self._messages_by_id.get(message_id)


def _get_database_id(connection: Connection) -> str:
    database_id: str = connection.execute(_DATABASE_ID_QUERY).scalar_one()
    return database_id


def _load_undone_ranges(connection: Connection, conversation_id: int) -> list[tuple[int, int]]:
    """Return the first and the last id of each undone part of the conversation `conversation_id`."""
    rows = connection.execute(_SYSTEM_MESSAGES_QUERY, {"conversation_id": conversation_id})
    return [(row.extra["undoes"], row.id) for row in rows if "undoes" in (row.extra or {})]


def _find_last_run_id(
    connection: Connection, conversation_id: int, undone_ranges: Sequence[tuple[int, int]]
) -> int | None:
    query = _LAST_RUN_ID_QUERY
    if undone_ranges:
        query = query.where(_exclude_ranges(runs.c.id, undone_ranges))
    run_id: int | None = connection.scalar(query, {"conversation_id": conversation_id})
    return run_id


def _exclude_ranges(id_column: ColumnElement[int], id_ranges: Sequence[tuple[int, int]]) -> ColumnElement[bool]:
    return and_(true(), *(~id_column.between(first_id, last_id) for first_id, last_id in id_ranges))


def _load_context_messages(connection: Connection, conversation_id: int) -> list[StoredMessage]:
    """Return the latest summary, if there is one, followed by the messages that it does not replace."""
    is_not_undone = _exclude_ranges(messages.c.id, _load_undone_ranges(connection, conversation_id))
    query = select(messages).where(messages.c.conversation == conversation_id, is_not_undone)
    summary_query = query.where(messages.c.role == "summary").order_by(messages.c.id.desc()).limit(1)
    rows = []
    if summary := connection.execute(summary_query).first():
        rows.append(summary)
        query = query.where((messages.c.id > summary.extra["through"]) | (messages.c.id == summary.extra["keeps"]))
    rows.extend(connection.execute(query.where(messages.c.role != "summary").order_by(messages.c.id)))
    return [StoredMessage.from_row(row) for row in rows]
