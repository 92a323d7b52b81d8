"""Import conversations from JSON Lines. The import is idempotent: stored messages are not added again."""

import json
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, cast, get_args

from pydantic import BaseModel, BeforeValidator, ValidationError
from sqlalchemy import Connection, Row, insert, select, update

from scholiast.conversations.messages import MessageRole, StoredMessage
from scholiast.conversations.repository import create_title
from scholiast.core.errors import ItemFailure, ScholiastError
from scholiast.core.progress import Progress, ProgressCallback
from scholiast.core.redaction.redactor import Redactor
from scholiast.search.hybrid_index import HybridIndex
from scholiast.store.database import Database, allocate_ids, split_into_batches
from scholiast.store.schema.conversations import conversations, messages
from scholiast.text.dates import parse_time

_MAX_LINE_LENGTH = 256 << 20
_MESSAGES_PER_TRANSACTION = 5000
_INSERT_BATCH_SIZE = 2000
_ROLE_ALIASES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool", "developer": "system"}


@dataclass
class ConversationImportReport:
    """The counts and failures of an import. The fields are public JSON keys."""

    conversations: int = 0  # conversations that are new or gained messages
    messages: int = 0
    unchanged: int = 0
    embedded: int = 0
    seconds: float = 0
    failed: list[ItemFailure] = field(default_factory=list)


def _coerce_content(content: Any) -> Any:
    """Chat APIs represent content as a string, as null, or as a list of parts."""
    if isinstance(content, list):
        return "\n".join(str(part.get("text", "") if isinstance(part, dict) else part) for part in content)
    return "" if content is None else content


def _coerce_time(value: Any) -> Any:
    if not value:
        return None
    return parse_time(value) if isinstance(value, str | int | float) else value


def _coerce_title(value: Any) -> str:
    return value if isinstance(value, str) else ""


class ImportedMessage(BaseModel, coerce_numbers_to_str=True):
    """A message in the import format."""

    role: str
    content: Annotated[str, BeforeValidator(_coerce_content)]
    id: str | None = None
    name: str | None = None
    time: Annotated[float | None, BeforeValidator(_coerce_time)] = None


class ImportedConversation(BaseModel, coerce_numbers_to_str=True):
    """One line of the import format."""

    id: str
    messages: list[ImportedMessage]
    title: Annotated[str, BeforeValidator(_coerce_title)] = ""


def import_conversations(
    database: Database, index: HybridIndex, path: Path, trusted: bool, redact: Redactor, on_progress: ProgressCallback
) -> ConversationImportReport:
    """Store the conversations in the file at `path`, with secrets removed by `redact`, then embed them in `index`.

    Unless `trusted` is set, the conversations are tainted by the file. An invalid line is reported and skipped.
    """
    start_time = time.monotonic()
    report = ConversationImportReport()
    tainted_by = [] if trusted else [path.name]
    save_conversations(database, read_conversations(path, report, on_progress), tainted_by, redact, report)
    if not (report.conversations or report.unchanged or report.failed):
        raise ScholiastError(f"{path} contains no conversations.")
    report.embedded, encoder_failures = index.complete_indexing(on_progress)
    report.failed += encoder_failures
    report.seconds = round(time.monotonic() - start_time, 3)
    return report


def read_conversations(
    path: Path, report: ConversationImportReport, on_progress: ProgressCallback
) -> Iterator[ImportedConversation]:
    """Yield the conversation on each line of the file at `path`, and add each invalid line to `report.failed`."""
    file_size = path.stat().st_size
    with path.open("rb") as binary_file:
        encoding = json.detect_encoding(binary_file.read(4))
    with path.open(encoding=encoding, errors="surrogateescape") as file:
        for line_number, line in enumerate(iter(lambda: file.readline(_MAX_LINE_LENGTH), ""), start=1):
            location = f"{path}, line {line_number}"
            if len(line) >= _MAX_LINE_LENGTH:
                raise ScholiastError(f"{location} is longer than the limit of {_MAX_LINE_LENGTH >> 20} MiB.")
            if line.strip():
                try:
                    conversation = ImportedConversation.model_validate_json(line.encode())
                except (ValidationError, UnicodeError) as error:
                    report.failed.append(ItemFailure(location, _describe_error(error)))
                    continue
                yield conversation
            if file_size:
                on_progress(Progress("Reading", os.lseek(file.fileno(), 0, os.SEEK_CUR), file_size, "bytes"))


def save_conversations(
    database: Database,
    imported_conversations: Iterable[ImportedConversation],
    tainted_by: list[str],
    redact: Redactor,
    report: ConversationImportReport,
    dry_run: bool = False,
) -> None:
    """Store the new messages of `imported_conversations` and count them in `report`.

    The messages are trusted if `tainted_by` is empty. With `dry_run`, they are counted but not stored.
    """
    is_trusted = not tainted_by
    for batch in _batch_conversations(imported_conversations):
        # Redaction takes most of the time, so it runs before the transaction that blocks other writers.
        redacted_batch = [
            [_convert_message(message, is_trusted, redact) for message in conversation.messages]
            for conversation in batch
        ]
        with database.read() if dry_run else database.write() as connection:
            for conversation, new_messages in zip(batch, redacted_batch, strict=True):
                name = redact(conversation.id)
                existing_row = connection.execute(select(conversations).where(conversations.c.name == name)).first()
                if existing_row:
                    new_messages = _remove_stored_messages(connection, existing_row.id, new_messages)
                if new_messages and existing_row and existing_row.origin != "import":
                    reason = "a local conversation already has this id; give the imported one another id"
                    report.failed.append(ItemFailure(name, reason))
                    new_messages = []
                if not new_messages:
                    report.unchanged += 1
                    continue
                if not dry_run:
                    title = redact(conversation.title)
                    append_imported_messages(connection, existing_row, name, title, new_messages, tainted_by)
                report.conversations += 1
                report.messages += len(new_messages)


def append_imported_messages(
    connection: Connection,
    existing_row: Row[Any] | None,
    name: str,
    title: str,
    new_messages: list[StoredMessage],
    tainted_by: list[str],
) -> None:
    """Append `new_messages` to the conversation in `existing_row`, or to a new one with `name` and `title`.

    An empty `title` defaults to the first user message. `tainted_by` applies unless the conversation has a taint.
    """
    new_conversation_id, *message_ids = allocate_ids(connection, len(new_messages) + 1)
    timestamps = [message.time for message in new_messages]
    if existing_row:
        conversation_id = existing_row.id
        values = {
            "updated": _get_latest_timestamp([*timestamps, existing_row.updated]),
            "tainted_by": existing_row.tainted_by or tainted_by,
        }
        connection.execute(update(conversations).where(conversations.c.id == conversation_id), values)
    else:
        conversation_id = new_conversation_id
        first_request = next((message for message in new_messages if message.role == "user"), new_messages[0])
        values = {
            "id": conversation_id,
            "name": name,
            "title": create_title(title or first_request.text),
            "origin": "import",
            "workspace": "",
            "system": "",
            "updated": _get_latest_timestamp(timestamps),
            "tainted_by": tainted_by,
        }
        connection.execute(insert(conversations), values)
    message_rows = [
        replace(message, id=message_id).to_row(conversation_id)
        for message, message_id in zip(new_messages, message_ids, strict=True)
    ]
    for batch in split_into_batches(message_rows, _INSERT_BATCH_SIZE):
        connection.execute(insert(messages), batch)


def _get_latest_timestamp(timestamps: Iterable[float | None]) -> float | None:
    return max(filter(None, timestamps), default=None)


def _batch_conversations(
    imported_conversations: Iterable[ImportedConversation],
) -> Iterator[list[ImportedConversation]]:
    batch: list[ImportedConversation] = []
    message_count = 0
    for conversation in imported_conversations:
        batch.append(conversation)
        message_count += len(conversation.messages)
        if message_count >= _MESSAGES_PER_TRANSACTION:
            yield batch
            batch = []
            message_count = 0
    yield batch


def _describe_error(error: ValidationError | UnicodeError) -> str:
    if isinstance(error, UnicodeError):
        return "it is not UTF-8"
    details = error.errors()[0]
    if details["type"] in ("json_invalid", "model_type") and not details["loc"]:
        return f"each line must be one whole conversation, as a JSON object ({details['msg'].replace('line 1 ', '')})"
    field_path = ".".join(map(str, details["loc"]))
    return f"{field_path}: {details['msg'].removeprefix('Value error, ')}"


def _convert_message(message: ImportedMessage, is_trusted: bool, redact: Redactor) -> StoredMessage:
    """An unknown role, such as "customer", becomes the speaker of a user message."""
    role = message.role.strip().lower()
    role = _ROLE_ALIASES.get(role, role)
    return StoredMessage(
        role=cast(MessageRole, role) if role in get_args(MessageRole) else "user",
        speaker=redact(message.name or role),
        trust="trusted" if is_trusted else "untrusted",
        text=redact(message.content),
        time=message.time,
        name=message.id,
    )


def _remove_stored_messages(
    connection: Connection, conversation_id: int, candidates: Sequence[StoredMessage]
) -> list[StoredMessage]:
    """Return `candidates` without the stored messages. Each stored message matches at most one candidate."""
    query = select(messages.c.speaker, messages.c.text).where(messages.c.conversation == conversation_id)
    unmatched_counts = Counter(map(tuple, connection.execute(query)))
    new_messages = []
    for message in candidates:
        key = (message.speaker, message.text)
        if unmatched_counts[key]:
            unmatched_counts[key] -= 1
        else:
            new_messages.append(message)
    return new_messages
