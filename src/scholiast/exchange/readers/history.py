"""Reading past conversations: Hermes's `state.db`, and OpenClaw's daily notes."""

import json
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from scholiast.conversations.importer import ImportedConversation, ImportedMessage
from scholiast.core.errors import ScholiastError
from scholiast.core.progress import Progress, ProgressCallback
from scholiast.exchange.readers.agent import (
    ExternalAgent,
    SkippedItem,
    coerce_to_list,
    coerce_to_text,
    get_nested_text,
    get_nested_value,
)
from scholiast.exchange.readers.directory import AgentDirectory
from scholiast.exchange.readers.openclaw import split_notes

_JSON_CONTENT_PREFIX = "\0json:"
_MAX_COPY_ATTEMPTS = 5
_MAX_TIMESTAMP = 2**33  # a larger value is not in seconds


def read_daily_notes(agent: ExternalAgent) -> Iterator[ImportedConversation]:
    """Yield each daily note of `agent` as a conversation, because notes record events and are not instructions."""
    for file in agent.daily_note_files:
        name = coerce_to_text(Path(file).stem)
        try:
            timestamp = datetime.strptime(name[:10], "%Y-%m-%d").replace(hour=12).timestamp()
        except ValueError:
            timestamp = None
        messages = [
            ImportedMessage(role="assistant", content=text, time=timestamp)
            for _, text in split_notes(agent.prompt_files[file])
        ]
        yield ImportedConversation(id=f"openclaw-{name}", title=f"Daily note {name}", messages=messages)


def read_hermes_sessions(
    directory: AgentDirectory, agent: ExternalAgent, on_progress: ProgressCallback
) -> Iterator[ImportedConversation]:
    """Yield the sessions in the `state.db` of `agent`, without the messages that the user undid."""
    file = f"{agent.path_prefix}state.db"
    if not agent.is_hermes or not directory.contains_any(file):
        return
    read_count = 0
    undone_count = 0
    try:
        with open_without_writing(directory, file) as database:
            # Rows are converted to dicts because older databases lack some columns.
            sessions = map(dict, database.execute("SELECT * FROM sessions"))
            titles = {session.get("id"): get_nested_text(session, "title") for session in sessions}
            total_count = database.execute("SELECT count(*) FROM messages").fetchone()[0]
            all_rows = map(dict, database.execute("SELECT * FROM messages ORDER BY session_id, id"))
            for session_id, session_rows in groupby(all_rows, lambda row: row["session_id"]):
                rows = list(session_rows)
                messages = [_parse_message(row) for row in rows if row.get("active") != 0 or row.get("compacted")]
                read_count += len(rows)
                undone_count += len(rows) - len(messages)
                on_progress(Progress("Reading messages", read_count, total_count, "messages"))
                yield ImportedConversation(
                    id=str(session_id),
                    title=titles.get(session_id, ""),
                    messages=[message for message in messages if message.content],
                )
    except sqlite3.Error as error:
        raise ScholiastError(f"It cannot be read as Hermes's database: {error}.") from None
    if undone_count:
        agent.skipped.append(SkippedItem(file, f"Messages that the user undid: {undone_count:,}."))


@contextmanager
def open_without_writing(directory: AgentDirectory, file: str) -> Iterator[sqlite3.Connection]:
    """Open the database `file` without creating any file next to it.

    In WAL mode even a reader creates files. An immutable connection does not, but it ignores the write-ahead log, so a
    database that has one is copied first.
    """
    database_path = directory.resolve_path(file)
    wal_path = directory.resolve_path(f"{database_path}-wal")
    with TemporaryDirectory() as temporary_directory:
        if wal_path.exists():
            copy_path = Path(temporary_directory, "state.db")
            _copy_database(database_path, wal_path, copy_path)
            uri = copy_path.as_uri()
        else:
            uri = f"{database_path.as_uri()}?immutable=1"
        with closing(sqlite3.connect(uri, uri=True)) as database:
            database.row_factory = sqlite3.Row
            database.text_factory = lambda data: data.decode(errors="replace")
            yield database


def _copy_database(database_path: Path, wal_path: Path, copy_path: Path) -> None:
    for _ in range(_MAX_COPY_ATTEMPTS):
        modified_time = database_path.stat().st_mtime_ns
        shutil.copyfile(database_path, copy_path)
        with suppress(FileNotFoundError):  # Hermes has just closed the database and deleted the log
            shutil.copyfile(wal_path, f"{copy_path}-wal")
            # The log may grow during the copy, but a checkpoint would make the two copies inconsistent.
            if database_path.stat().st_mtime_ns == modified_time:
                return
    raise ScholiastError("It kept changing while it was read. Stop Hermes, and import again.")


def _parse_message(row: dict[str, Any]) -> ImportedMessage:
    text = get_nested_text(row, "content")
    if text.startswith(_JSON_CONTENT_PREFIX):
        parts = coerce_to_list(_parse_json_or_text(text.removeprefix(_JSON_CONTENT_PREFIX)))
        text = "\n".join(map(_format_content_part, parts))
    lines = [text] if text else []
    for tool_call in coerce_to_list(_parse_json_or_text(get_nested_text(row, "tool_calls"))):
        if function := get_nested_value(tool_call, "function"):
            lines.append(f"{get_nested_text(function, 'name')}({get_nested_text(function, 'arguments')})")
    timestamp = row.get("timestamp")
    is_valid_timestamp = isinstance(timestamp, int | float) and 0 < timestamp < _MAX_TIMESTAMP
    return ImportedMessage.model_construct(
        role=get_nested_text(row, "role"),
        content="\n".join(lines),
        id=str(row["id"]),
        name=get_nested_text(row, "tool_name") if row.get("role") == "tool" else None,
        time=timestamp if is_valid_timestamp else None,
    )


def _format_content_part(part: Any) -> str:
    return coerce_to_text(part) or get_nested_text(part, "text") or f"[{get_nested_text(part, 'type')}]"


def _parse_json_or_text(text: str) -> Any:
    """Return the parsed `text`, or `text` itself if it is not JSON."""
    if not text:
        return None
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text
