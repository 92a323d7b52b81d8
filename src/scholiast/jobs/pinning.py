"""Compares the instructions that a job is pinned to with the active ones."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import Connection

from scholiast.instructions.audit_log import AuditEntry, list_entries
from scholiast.instructions.diff import format_diff
from scholiast.instructions.memories import MemoryNote
from scholiast.instructions.revisions import InstructionKind, load_revision
from scholiast.instructions.snapshot import InstructionSnapshot
from scholiast.jobs.definition import Job
from scholiast.learning.change_summaries import summarize_change
from scholiast.store.schema.instructions import audit_log


@dataclass(frozen=True)
class InstructionDifference:
    kind: InstructionKind
    name: str
    summary: str
    diff: str


def list_relevant_entries(
    connection: Connection, job: Job, after_id: int, through_id: int | None = None
) -> list[AuditEntry]:
    """Return the audit log entries after `after_id`, up to `through_id`, for instructions that `job` can see."""
    conditions = [audit_log.c.id > after_id, audit_log.c.kind != "job"]
    if through_id:
        conditions.append(audit_log.c.id <= through_id)
    return [
        entry
        for entry in list_entries(connection, *conditions)
        if is_visible_to_job(connection, job, entry.kind, entry.name, entry.revision or entry.base)
    ]


def is_visible_to_job(connection: Connection, job: Job, kind: InstructionKind, name: str, revision: str | None) -> bool:
    """Return whether the runs of `job` use `revision` of the instruction `name`. A research job uses none."""
    if job.places:
        return False
    if kind == "memory":
        content = load_revision(connection, revision)
        return bool(content and MemoryNote.from_content(content).is_applicable(job.workspace))
    if kind == "project":
        return name == job.workspace
    if kind == "skill":
        return not job.skills or name in job.skills
    return kind == "persona"


def find_instruction_differences(
    connection: Connection, job: Job, old_head: int, new_head: int
) -> Iterator[InstructionDifference]:
    """Yield the instructions of `job` that differ between the audit log entries `old_head` and `new_head`."""
    entries = list_relevant_entries(connection, job, min(old_head, new_head), max(old_head, new_head))
    for kind, name in dict.fromkeys((entry.kind, entry.name) for entry in entries):
        before = load_revision(connection, InstructionSnapshot(connection, old_head).get_revision(kind, name))
        after = load_revision(connection, InstructionSnapshot(connection, new_head).get_revision(kind, name))
        if before != after:
            summary = summarize_change(kind, name, before, after)
            yield InstructionDifference(kind, name, summary, format_diff(before, after))


def find_revoked_instructions(connection: Connection, job: Job) -> list[str]:
    """Describe the pinned instructions that were removed or undone. A superseded revision is not revoked."""
    pinned_snapshot = InstructionSnapshot(connection, job.head)
    current_snapshot = InstructionSnapshot(connection)
    descriptions = []
    for entry in list_relevant_entries(connection, job, job.head):
        pinned_revision = pinned_snapshot.get_revision(entry.kind, entry.name)
        current_revision = current_snapshot.get_revision(entry.kind, entry.name)
        if not pinned_revision or current_revision == pinned_revision:
            continue
        is_undone = entry.action.startswith("undo") and entry.base == pinned_revision
        if current_revision is None or is_undone:
            descriptions.append(f"the {entry.kind} {entry.name}")
    return list(dict.fromkeys(descriptions))
