"""Grouping the stored messages of a conversation into turns."""

from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, select

from scholiast.conversations.messages import StoredMessage
from scholiast.store.schema.conversations import messages, runs


@dataclass
class StoredTurn:
    """One run with its messages. An imported conversation has no runs, so each user message starts a turn."""

    run_id: int | None = None
    status: str | None = None  # None while the run is in progress, and after it was killed
    reason: str = ""
    verdict: str | None = None
    check_results: dict[str, Any] = field(default_factory=dict)
    is_undone: bool = False
    messages: list[StoredMessage] = field(default_factory=list)


def load_turns(connection: Connection, conversation_id: int) -> list[StoredTurn]:
    """Return the turns of the conversation `conversation_id` in order. Runs and messages share one id sequence."""
    message_query = select(messages).where(messages.c.conversation == conversation_id).order_by(messages.c.id)
    run_query = select(runs).where(runs.c.conversation == conversation_id).order_by(runs.c.id.desc())
    message_rows = connection.execute(message_query).all()
    later_runs = list(connection.execute(run_query))
    turns: list[StoredTurn] = []
    for message in map(StoredMessage.from_row, message_rows):
        while later_runs and later_runs[-1].id < message.id:
            run = later_runs.pop()
            turns.append(StoredTurn(run.id, run.status, run.reason, run.verdict, run.check_results or {}))
        if undone_run_id := message.extra.get("undoes"):
            _mark_undone(turns, undone_run_id)
            continue
        if not turns or (turns[-1].run_id is None and message.role == "user"):
            turns.append(StoredTurn())
        turns[-1].messages.append(message)
    return turns


def _mark_undone(turns: list[StoredTurn], first_run_id: int) -> None:
    for turn in reversed(turns):
        if turn.run_id is None or turn.run_id < first_run_id:
            break
        turn.is_undone = True
