"""Refusing a decision that was made on a stale view of an instruction."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection

from scholiast.core.identity import get_current_actor
from scholiast.instructions.audit_log import AuditEntry, get_instruction_history
from scholiast.instructions.errors import ConflictError
from scholiast.instructions.revisions import SHORT_HASH_LENGTH, InstructionKind
from scholiast.learning.change_summaries import summarize_record

NO_REVISION = "none"  # the revision of an instruction that is removed or disabled


def format_revision(revision: str | None) -> str:
    """Return the short form of `revision`, or `NO_REVISION` for None."""
    return revision[:SHORT_HASH_LENGTH] if revision else NO_REVISION


def describe_entry(connection: Connection, entry: AuditEntry) -> str:
    """Return what `entry` changed, who approved it and when."""
    summary = summarize_record(connection, entry)
    time = datetime.fromtimestamp(entry.time)
    return f"{summary} (entry {entry.hash[:SHORT_HASH_LENGTH]}, by {entry.approver} at {time:%Y-%m-%d %H:%M})"


def check_revision(
    connection: Connection, kind: InstructionKind, name: str, revisions: Sequence[str], seen_entry_id: int | None = None
) -> None:
    """Raise `ConflictError` unless the caller has seen the current revision of the instruction `name`.

    `revisions` are those that the caller saw, whole or shortened, and one must be current. If there are none, the
    last change must be the current actor's own, or no later than the audit log entry `seen_entry_id`, which
    defaults to the entry that created the instruction.
    """
    history = get_instruction_history(connection, kind, name)
    if not history:
        return
    last_entry = history[-1]
    if expected := [revision.lower() for revision in revisions if revision]:
        if (last_entry.revision or NO_REVISION).startswith(tuple(expected)):
            return
        request = f"The request is for revision {', '.join(format_revision(revision) for revision in expected)}"
    elif last_entry.approver == get_current_actor().name or last_entry.id <= (seen_entry_id or history[0].id):
        return
    else:
        request = "The request gives no revision"

    current = format_revision(last_entry.revision)
    if last_entry.revision:
        state = f"is at revision {current}"
        remedy = f"review the {kind} and retry with revision {current}"
    else:
        state = f"is no longer active (revision {current})"
        remedy = f"revert that change with `scholiast undo {last_entry.hash[:SHORT_HASH_LENGTH]}`"
    raise ConflictError(
        f"Conflict: the {kind} {name} {state}. Last change: {describe_entry(connection, last_entry)}. "
        f"{request}, so nothing was changed. Reload the page, or {remedy}."
    )
