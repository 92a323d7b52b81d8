"""Reading Hermes's kanban boards, which all profiles of a home share."""

import sqlite3
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from scholiast.core.errors import ScholiastError
from scholiast.exchange.readers.agent import ExternalAgent
from scholiast.exchange.readers.directory import AgentDirectory, record_failure
from scholiast.exchange.readers.history import open_without_writing

type Row = dict[str, Any]


@dataclass(frozen=True)
class KanbanTask:
    row: Row  # of the table `tasks`
    parent_ids: list[str]
    comments: list[Row]
    runs: list[Row]
    subscriptions: list[Row]
    attachments: list[Row]

    @property
    def is_finished(self) -> bool:
        return self.row.get("status") in ("done", "archived")


def read_kanban_boards(directory: AgentDirectory, agent: ExternalAgent) -> dict[str, dict[str, KanbanTask]]:
    """Return the tasks by id, for the database file of each board. Errors go to `agent.failures`."""
    boards = {}
    for file in ("kanban.db", *directory.find_paths(agent, "kanban/boards", "[!._]*/kanban.db")):
        if directory.contains_any(file):
            with record_failure(agent, file):
                boards[file] = _read_board(directory, file)
    return boards


def _read_board(directory: AgentDirectory, file: str) -> dict[str, KanbanTask]:
    try:
        with open_without_writing(directory, file) as database:
            rows = _group_rows(database, "tasks", "id")
            links = _group_rows(database, "task_links", "child_id")
            comments = _group_rows(database, "task_comments", "task_id")
            runs = _group_rows(database, "task_runs", "task_id")
            subscriptions = _group_rows(database, "kanban_notify_subs", "task_id")
            attachments = _group_rows(database, "task_attachments", "task_id")
    except sqlite3.Error as error:
        raise ScholiastError(f"It cannot be read as a kanban board: {error}.") from None
    return {
        task_id: KanbanTask(
            row=task_rows[0],
            parent_ids=[str(link.get("parent_id")) for link in links[task_id]],
            comments=comments[task_id],
            runs=runs[task_id],
            subscriptions=subscriptions[task_id],
            attachments=attachments[task_id],
        )
        for task_id, task_rows in rows.items()
    }


def _group_rows(database: sqlite3.Connection, table: str, key_column: str) -> dict[str, list[Row]]:
    """Return the rows of `table` by `key_column`, in insertion order. Older databases lack some tables."""
    groups: dict[str, list[Row]] = defaultdict(list)
    if database.execute("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?", (table,)).fetchone():
        for row in map(dict, database.execute(f"SELECT * FROM {table} ORDER BY rowid")):
            groups[str(row.get(key_column))].append(row)
    return groups
