"""The gateway's durable state: the inbox, the outbox, and the conversation of each chat.

It is a local SQLite file, apart from the experts' databases, because one gateway serves several experts and a backup
must not resend messages. A message's content is deleted as soon as it has been answered or sent.
"""

import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, TypeAdapter, with_config

from scholiast.gateway.adapter import Chat, OutgoingMessage
from scholiast.store.database import StoreError

type SendState = Literal["pending", "interrupted", "unconfirmed"]  # "unconfirmed" once the chat has been notified

_DEDUPLICATION_SECONDS = 30 * 86400
_UNCONFIRMED_RETENTION_SECONDS = 86400
_BYTES_AS_BASE64 = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS inbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT, service TEXT, chat_id TEXT, thread_id TEXT, message_id TEXT, time REAL,
    attempt_count INTEGER DEFAULT 0, payload BLOB, UNIQUE (service, chat_id, message_id)
);
CREATE INDEX IF NOT EXISTS unanswered ON inbox (service, chat_id, thread_id, id) WHERE payload IS NOT NULL;
CREATE INDEX IF NOT EXISTS inbox_time ON inbox (service, time);
CREATE TABLE IF NOT EXISTS outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT, service TEXT, chat_id TEXT, thread_id TEXT, batch TEXT, time REAL,
    state TEXT, has_buttons INTEGER, payload BLOB
);
CREATE INDEX IF NOT EXISTS outbox_chat ON outbox (service, chat_id, thread_id, id);
CREATE TABLE IF NOT EXISTS entries (namespace TEXT, key TEXT, value TEXT, PRIMARY KEY (namespace, key));
"""
_IN_CHAT = "service = ? AND chat_id = ? AND thread_id = ?"
_HAS_LATER_BUTTONS = "has_buttons AND id > :id AND batch = (SELECT batch FROM outbox WHERE id = :id)"


@dataclass(frozen=True)
class Address:
    service: str
    chat: Chat

    def __str__(self) -> str:
        return ":".join(filter(None, self.columns))

    @property
    def columns(self) -> tuple[str, str, str]:
        return self.service, self.chat.id, self.chat.thread_id


@dataclass(frozen=True)
class ReceivedFile:
    name: str
    data: bytes
    error: str = ""  # why it was not downloaded


@with_config(_BYTES_AS_BASE64)
@dataclass(frozen=True, kw_only=True)
class ReceivedMessage:
    """An `IncomingMessage` from a listed user, with its files downloaded."""

    address: Address
    sender_id: str
    sender_name: str
    text: str
    is_private: bool
    quoted_text: str
    reply_context: str
    files: tuple[ReceivedFile, ...] = ()


@dataclass(frozen=True)
class InboxEntry:
    id: int
    attempt_count: int  # the attempts that a crash has interrupted
    message: ReceivedMessage


@with_config(_BYTES_AS_BASE64)
@dataclass(frozen=True)
class OutboxPart:
    message: OutgoingMessage
    is_notice: bool = False  # it reports a failed send, so its own failure is not reported


@dataclass(frozen=True)
class OutboxEntry:
    id: int
    state: SendState
    part: OutboxPart = field(repr=False)


_MESSAGE_CODEC = TypeAdapter(ReceivedMessage)
_PART_CODEC = TypeAdapter(OutboxPart)


class GatewayStore:
    """Every method is thread-safe, and is one transaction."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            path.touch(mode=0o600)
        self.path = path
        self._lock = threading.Lock()
        self._connection = sqlite3.connect(path, check_same_thread=False)
        with self._begin_transaction() as connection:
            connection.executescript(_SCHEMA)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def has_message(self, address: Address, message_id: str) -> bool:
        query = "SELECT 1 FROM inbox WHERE service = ? AND chat_id = ? AND message_id = ?"
        with self._begin_transaction() as connection:
            return bool(connection.execute(query, (address.service, address.chat.id, message_id)).fetchone())

    def add_message(self, message_id: str, message: ReceivedMessage) -> bool:
        """Add `message` to the inbox. Return False if it is a duplicate."""
        statement = (
            "INSERT OR IGNORE INTO inbox (service, chat_id, thread_id, message_id, time, payload) "
            "VALUES (?, ?, ?, ?, ?, ?)"
        )
        row = (*message.address.columns, message_id, time.time(), _MESSAGE_CODEC.dump_json(message))
        with self._begin_transaction(survives_power_loss=True) as connection:
            return bool(connection.execute(statement, row).rowcount)

    def get_next_message(self, address: Address) -> InboxEntry | None:
        query = f"SELECT id, attempt_count, payload FROM inbox WHERE {_IN_CHAT} AND payload IS NOT NULL ORDER BY id"
        with self._begin_transaction() as connection:
            row = connection.execute(f"{query} LIMIT 1", address.columns).fetchone()
        return InboxEntry(row[0], row[1], _MESSAGE_CODEC.validate_json(row[2])) if row else None

    def set_attempt_count(self, entry_id: int, attempt_count: int) -> None:
        with self._begin_transaction() as connection:
            connection.execute("UPDATE inbox SET attempt_count = ? WHERE id = ?", (attempt_count, entry_id))

    def add_parts(self, address: Address, parts: Sequence[OutboxPart], answered_id: int | None = None) -> None:
        """Add `parts` to the outbox as one batch, and mark the inbox entry `answered_id` as answered."""
        statement = (
            "INSERT INTO outbox (service, chat_id, thread_id, batch, time, state, has_buttons, payload) "
            "VALUES (?, ?, ?, ?, ?, 'pending', ?, ?)"
        )
        shared_columns = (*address.columns, secrets.token_hex(8), time.time())
        rows = [(*shared_columns, bool(part.message.buttons), _PART_CODEC.dump_json(part)) for part in parts]
        with self._begin_transaction() as connection:
            connection.executemany(statement, rows)
            connection.execute("UPDATE inbox SET payload = NULL WHERE id = ?", (answered_id,))

    def get_next_part(self, address: Address) -> OutboxEntry | None:
        query = f"SELECT id, state, payload FROM outbox WHERE {_IN_CHAT} AND state != 'unconfirmed' ORDER BY id LIMIT 1"
        with self._begin_transaction() as connection:
            row = connection.execute(query, address.columns).fetchone()
        return OutboxEntry(row[0], row[1], _PART_CODEC.validate_json(row[2])) if row else None

    def mark_unconfirmed(self, entry_id: int) -> None:
        with self._begin_transaction() as connection:
            connection.execute("UPDATE outbox SET state = 'unconfirmed' WHERE id = ?", (entry_id,))

    def mark_interrupted(self, entry_ids: Sequence[int]) -> None:
        statement = "UPDATE outbox SET state = 'interrupted' WHERE id = ? AND state = 'pending'"
        with self._begin_transaction() as connection:
            connection.executemany(statement, [(entry_id,) for entry_id in entry_ids])

    def delete_part(self, entry_id: int) -> None:
        with self._begin_transaction() as connection:
            connection.execute("DELETE FROM outbox WHERE id = ?", (entry_id,))

    def withhold_buttons(self, entry_id: int) -> None:
        """Send the buttons that follow the part `entry_id` only if that part is requeued."""
        with self._begin_transaction() as connection:
            connection.execute(f"UPDATE outbox SET state = 'unconfirmed' WHERE {_HAS_LATER_BUTTONS}", {"id": entry_id})

    def delete_buttons(self, entry_id: int) -> None:
        """Delete the buttons that follow the part `entry_id`, so that nobody approves text that was not shown."""
        with self._begin_transaction() as connection:
            connection.execute(f"DELETE FROM outbox WHERE {_HAS_LATER_BUTTONS}", {"id": entry_id})

    def requeue_unconfirmed_parts(self, address: Address) -> int:
        """Make the unconfirmed parts for `address` pending again, and return their count."""
        statement = f"UPDATE outbox SET state = 'pending' WHERE {_IN_CHAT} AND state = 'unconfirmed'"
        with self._begin_transaction() as connection:
            return connection.execute(statement, address.columns).rowcount

    def list_unfinished_addresses(self, service: str) -> list[Address]:
        """Return the addresses on `service` that have an unanswered message or an unsent part."""
        query = (
            "SELECT chat_id, thread_id FROM inbox WHERE service = :service AND payload IS NOT NULL "
            "UNION SELECT chat_id, thread_id FROM outbox WHERE service = :service AND state != 'unconfirmed'"
        )
        with self._begin_transaction() as connection:
            return [Address(service, Chat(*row)) for row in connection.execute(query, {"service": service})]

    def get_value(self, namespace: str, key: str) -> str | None:
        query = "SELECT value FROM entries WHERE namespace = ? AND key = ?"
        with self._begin_transaction() as connection:
            row = connection.execute(query, (namespace, key)).fetchone()
        return row[0] if row else None

    def set_value(self, namespace: str, key: str, value: str) -> None:
        with self._begin_transaction() as connection:
            connection.execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", (namespace, key, value))

    def delete_value(self, namespace: str, key: str) -> bool:
        """Return whether there was a value to delete."""
        statement = "DELETE FROM entries WHERE namespace = ? AND key = ?"
        with self._begin_transaction() as connection:
            return bool(connection.execute(statement, (namespace, key)).rowcount)

    def list_values(self, namespace: str) -> dict[str, str]:
        with self._begin_transaction() as connection:
            return dict(connection.execute("SELECT key, value FROM entries WHERE namespace = ?", (namespace,)))

    def erase_expired_data(self) -> None:
        """Delete old ids and unconfirmed parts, and truncate the journal, which still has deleted text."""
        now = time.time()
        with self._begin_transaction() as connection:
            # Relative to the newest message, because an adapter fetches its last messages again after any pause.
            for service, last_time in connection.execute("SELECT service, max(time) FROM inbox GROUP BY 1").fetchall():
                connection.execute(
                    "DELETE FROM inbox WHERE service = ? AND time < ? AND payload IS NULL",
                    (service, last_time - _DEDUPLICATION_SECONDS),
                )
            connection.execute(
                "DELETE FROM outbox WHERE time < ? AND state = 'unconfirmed'", (now - _UNCONFIRMED_RETENTION_SECONDS,)
            )
        with self._begin_transaction() as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def _begin_transaction(self, survives_power_loss: bool = False) -> Iterator[sqlite3.Connection]:
        """Every commit survives the death of the process. With `survives_power_loss`, it is also synced to disk."""
        try:
            with self._lock, self._connection as connection:
                connection.execute(f"PRAGMA synchronous = {'FULL' if survives_power_loss else 'NORMAL'}")
                yield connection
        except sqlite3.Error as error:
            raise StoreError(f"The database {self.path} cannot be used: {error}.") from error
