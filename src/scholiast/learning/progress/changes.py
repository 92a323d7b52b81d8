"""What changed in an expert between two times."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import Connection, func, select

from scholiast.curriculum.questions import compute_question_key
from scholiast.instructions.audit_log import list_entries
from scholiast.instructions.revisions import SHORT_HASH_LENGTH
from scholiast.learning.change_summaries import summarize_record
from scholiast.store.schema.instructions import audit_log
from scholiast.store.schema.sources import answer_feedback, sources

_MAX_LISTED_CHANGES = 5


@dataclass(frozen=True)
class InstructionChange:
    id: str  # for `journey show`
    summary: str


@dataclass(frozen=True)
class Changes:
    """The changes in a period. None of them is known to have caused a difference in the results."""

    instruction_count: int
    instructions: tuple[InstructionChange, ...]  # the latest few, oldest first
    source_count: int  # the sources whose latest ingestion was in the period
    feedback_count: int  # the times that feedback was activated or undone


class ChangeLog:
    """Answers many queries for periods, from one read of each table."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._feedback_times: list[float] = []
        self.feedback_question_keys: set[str] = set()  # of the feedback that is, or once was, active
        for row in connection.execute(select(*answer_feedback.c["question", "history"])):
            is_active = False
            for event in row.history:
                if is_active != (event["state"] == "active"):
                    is_active = not is_active
                    self._feedback_times.append(event["time"])
                    self.feedback_question_keys.add(compute_question_key(row.question))
        self._feedback_times.sort()

    def find_changes(self, start_time: float, end_time: float) -> Changes:
        """Return the changes after `start_time`, up to and including `end_time`."""
        entry_times, entry_ids = self._audit_entries
        period_ids = entry_ids[bisect_right(entry_times, start_time) : bisect_right(entry_times, end_time)]
        entries = list_entries(self._connection, audit_log.c.id.in_(period_ids[-_MAX_LISTED_CHANGES:]))
        instructions = tuple(
            InstructionChange(entry.hash[:SHORT_HASH_LENGTH], summarize_record(self._connection, entry))
            for entry in entries
        )
        is_in_period = (sources.c.studied > start_time) & (sources.c.studied <= end_time)
        source_count = self._connection.scalar(select(func.count()).where(is_in_period)) or 0
        feedback_count = bisect_right(self._feedback_times, end_time) - bisect_right(self._feedback_times, start_time)
        return Changes(len(period_ids), instructions, source_count, feedback_count)

    @cached_property
    def _audit_entries(self) -> tuple[Sequence[float], Sequence[int]]:
        rows = self._connection.execute(select(*audit_log.c["time", "id"]).order_by(*audit_log.c["time", "id"])).all()
        return [row.time for row in rows], [row.id for row in rows]
