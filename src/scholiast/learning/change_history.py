"""The history of decisions on instructions and disputes, and reverting a change to the instructions."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from sqlalchemy import Connection, select

from scholiast.core.errors import MisuseError, ScholiastError
from scholiast.core.identity import get_current_actor
from scholiast.instructions.audit_log import (
    AuditEntry,
    find_entry,
    get_head_entry,
    get_instruction_history,
    list_entries,
)
from scholiast.instructions.diff import blame_lines, format_diff, revert_change
from scholiast.instructions.errors import ConflictError
from scholiast.instructions.memories import MemoryNote
from scholiast.instructions.repository import InstructionRepository
from scholiast.instructions.revisions import (
    SHORT_HASH_LENGTH,
    Change,
    InstructionKind,
    decode_lossless,
    encode_lossless,
    load_revision,
)
from scholiast.instructions.skills import SKILL_FILE
from scholiast.instructions.snapshot import Instruction, InstructionSnapshot
from scholiast.learning.history_entries import HistoryEntry, create_history_entries
from scholiast.learning.history_listing import HistoryFilter, HistoryLister, find_record
from scholiast.learning.instruction_usage import load_last_use_times
from scholiast.learning.memory_relations import find_conflicting_memories
from scholiast.learning.review import reject_proposal
from scholiast.learning.skills import SkillService
from scholiast.learning.staleness import check_revision, describe_entry, format_revision
from scholiast.store.database import split_into_batches
from scholiast.store.schema.conversations import conversations
from scholiast.store.schema.instructions import audit_log, revisions
from scholiast.store.tainted_files import TaintedFiles

_UNUSED_SKILL_DAYS = 90
_UNUSED_MEMORY_DAYS = 365
_SECONDS_PER_DAY = 86400
_MIN_CHECKED_RUNS = 3  # before a skill can be reported as failing


@dataclass(frozen=True)
class HistoryEntryDetail(HistoryEntry):
    diff: str = ""
    current_revision: str = ""  # of the instruction, or "none" if that is not active
    later_diff: str = ""  # from this entry's revision to the current one


@dataclass(frozen=True)
class TimelineEntry:
    step: HistoryEntry
    conversation_title: str
    label: str  # a skill's name, or a memory's text after the entry or before its removal


@dataclass(frozen=True)
class BlameLine:
    number: int
    text: str
    step: HistoryEntry  # the entry that introduced the line


@dataclass(frozen=True)
class PruneSuggestion:
    kind: InstructionKind
    name: str
    text: str
    reason: str


class ChangeHistory:
    """The operations of `scholiast journey` and `scholiast undo`."""

    def __init__(self, repository: InstructionRepository, skills: SkillService, tainted_files: TaintedFiles) -> None:
        self._repository = repository
        self._skills = skills
        self._lister = HistoryLister(tainted_files)

    def list(
        self,
        kind: str | None = None,
        name: str | None = None,
        since: str | None = None,
        conversation: str | None = None,
        search: str = "",
        limit: int = 50,
        before: str | None = None,
        active: bool = False,
    ) -> Sequence[HistoryEntry]:
        """Return up to `limit` entries, newest first, starting below the entry with the id `before`.

        `kind`, `name`, `since` and `conversation` filter the entries. The `kind` "lead" selects the unverified
        proposals, "rejected" the rejected ones, and "dispute" the decisions on disputes. Each word of `search` must
        occur in an entry's summary, changed lines, reason or people. `active` selects the entries that still apply.
        """
        history_filter = HistoryFilter([kind] if kind else [], name or "", since, conversation or "", search, active)
        with self._repository.database.read() as connection:
            return self._lister.list_entries(connection, history_filter, limit, before)

    def list_timeline(self, limit: int = 300, removals: bool = False) -> Sequence[TimelineEntry]:
        """Return the latest `limit` entries that added or changed a memory or a skill, oldest first.

        `removals` includes those that removed one.
        """
        history_filter = HistoryFilter(["memory", "skill"], includes_rejections=False, includes_removals=removals)
        titles: dict[str | None, str] = {}
        query = select(conversations.c.name, conversations.c.title)
        with self._repository.database.read() as connection:
            entries = self._lister.list_entries(connection, history_filter, limit)
            for names in split_into_batches([*{entry.conversation for entry in entries}]):
                titles.update(connection.execute(query.where(conversations.c.name.in_(names))).all())
            return [
                TimelineEntry(entry, titles.get(entry.conversation, ""), _load_label(connection, entry))
                for entry in reversed(entries)
            ]

    def show(self, id: str, whole_files: bool = False) -> HistoryEntryDetail:
        """Return the entry whose id starts with `id`, with its diff and any later changes.

        With `whole_files`, the diff also has the unchanged lines and files.
        """
        with self._repository.database.read() as connection:
            if resolution := self._lister.find_resolution(connection, id):
                return HistoryEntryDetail(**vars(resolution))
            record = find_record(connection, id)
            [entry] = create_history_entries(connection, [record])
            current_revision = InstructionSnapshot(connection).get_revision(record.kind, record.name)
            content = load_revision(connection, record.revision)
            later_diff = ""
            if isinstance(record, AuditEntry) and current_revision != record.revision:
                later_diff = format_diff(content, load_revision(connection, current_revision))
            return HistoryEntryDetail(
                **vars(entry),
                diff=format_diff(load_revision(connection, record.base), content, whole_files),
                current_revision=format_revision(current_revision),
                later_diff=later_diff,
            )

    def get_active_instruction(self, entry: HistoryEntry) -> Instruction | None:
        """Return the current revision of the instruction that `entry` changed, or None if it is not active."""
        return None if entry.kind == "dispute" else self._repository.get_instruction(entry.kind, entry.name)

    def undo(self, id: str | None = None, revision: str = "") -> Sequence[HistoryEntry]:
        """Revert the entry `id`, by default the last, with the rest of its decision. Later changes are kept.

        `revision` is the `current_revision` that the caller saw.
        """

        def check_target(connection: Connection) -> None:
            _check_undo_target(connection, target, revision, is_explicit=bool(id))

        if id:
            _require_instruction_change(self.show(id))
        with self._repository.database.read() as connection:
            _, head_hash = get_head_entry(connection)
            if not id and not head_hash:
                raise ScholiastError("There is nothing to undo.")
            target = find_entry(connection, id or head_hash)
            check_target(connection)
            decision_entries = list_entries(connection, audit_log.c.decision == target.decision)
            changes = [_create_inverse_change(connection, entry) for entry in reversed(decision_entries)]
        changes = [self._add_contradictions(change) for change in changes]
        short_hash = target.hash[:SHORT_HASH_LENGTH]
        new_entries = self._repository.approval.apply_changes(f"undo {short_hash}", changes, precondition=check_target)
        if not new_entries:
            raise ScholiastError(f"{short_hash} is undone already.")
        for change in changes:
            if change.kind == "document" and change.content:  # a project's file, which is not in the working copy
                Path(change.name).write_bytes(encode_lossless(change.content.text))
        with self._repository.database.read() as connection:
            batches = split_into_batches(new_entries)
            return [entry for batch in batches for entry in create_history_entries(connection, batch)]

    def remove(self, id: str, revision: str = "") -> HistoryEntry:
        """Remove the instruction that the entry `id` changed, or reject the unverified proposal `id`.

        `revision` is the `current_revision` that the caller saw, by default the revision that the entry wrote.
        """
        entry = self.show(id)
        if entry.action == "lead":
            with self._repository.database.write() as connection:
                reject_proposal(connection, entry.id, reason="", expected_state="lead")
            return entry
        kind = _require_instruction_change(entry)
        expected_revision = revision or format_revision(entry.revision)
        new_entries = self._repository.approval.apply_changes(
            "remove",
            [self._repository.create_change(kind, entry.name, None)],
            precondition=lambda connection: check_revision(connection, kind, entry.name, [expected_revision]),
        )
        if not new_entries:
            raise ScholiastError(f"The {entry.kind} {entry.name} is not active.")
        return entry

    def blame(self, skill: str, path: str = SKILL_FILE) -> Sequence[BlameLine]:
        """Return each line of the file `path` in `skill`, with the entry that introduced it."""
        name = self._skills.show(skill).name
        versions = []
        with self._repository.database.read() as connection:
            for audit_entry in get_instruction_history(connection, "skill", name):
                if content := load_revision(connection, audit_entry.revision):
                    [entry] = create_history_entries(connection, [audit_entry])
                    versions.append((entry, content.files.get(path, "")))
        _, latest_text = versions[-1]
        if not latest_text:
            raise ScholiastError(f"The skill {name} has no file {path}.")
        return [BlameLine(number, text, entry) for number, (entry, text) in enumerate(blame_lines(versions), 1)]

    def prune(self) -> Sequence[PruneSuggestion]:
        """Return the skills and memories that are failing, unused or expired. Nothing is removed."""
        statistics_by_revision = {(item.name, item.revision): item for item in self._skills.stats()}
        with self._repository.open_snapshot() as snapshot:
            idle_days = _compute_idle_days(snapshot.connection)
            skill_rows = snapshot.list_rows("skill")
            memories = snapshot.list_instructions("memory")
        suggestions = []
        for row in skill_rows:
            statistics = statistics_by_revision.get((row.name, row.revision[:SHORT_HASH_LENGTH]))
            if statistics and statistics.checked >= _MIN_CHECKED_RUNS and statistics.passed * 2 < statistics.checked:
                reason = f"failing: {statistics.passed} of {statistics.checked} runs passed"
                suggestions.append(PruneSuggestion("skill", row.name, row.text, reason))
            elif idle_days[row.name] >= _UNUSED_SKILL_DAYS:
                reason = f"unused for {idle_days[row.name]} days"
                suggestions.append(PruneSuggestion("skill", row.name, row.text, reason))
        for memory in memories:
            note = MemoryNote.from_content(memory.content)
            if note.expires and note.expires < date.today().isoformat():
                suggestions.append(PruneSuggestion("memory", memory.name, note.text, f"expired on {note.expires}"))
            elif idle_days[memory.name] >= _UNUSED_MEMORY_DAYS:
                suggestions.append(PruneSuggestion("memory", memory.name, note.text, f"old: from {note.date}"))
        return suggestions

    def _add_contradictions(self, change: Change) -> Change:
        memories = find_conflicting_memories(self._repository, change.kind, change.name, change.content)
        return replace(change, contradicts=tuple(memory.name for memory in memories))


def _require_instruction_change(entry: HistoryEntry) -> InstructionKind:
    """Return the kind of `entry`, or raise if it did not change an instruction."""
    if entry.kind == "dispute":
        raise MisuseError(
            f"{entry.id} is a decision on a dispute. To withdraw it: scholiast disputes reopen {entry.name}"
        )
    if entry.status in ("rejected", "unverified"):
        raise ConflictError(f"The proposal {entry.id} is {entry.status}, so it has changed nothing.")
    return entry.kind


def _load_label(connection: Connection, entry: HistoryEntry) -> str:
    if entry.kind != "memory":
        return entry.name
    if entry.revision:  # it is shortened, and hexadecimal
        query = select(revisions.c.hash).where(revisions.c.hash.between(entry.revision, f"{entry.revision}g"))
        revision = connection.scalar(query)
    elif entry.action == "lead":
        revision = find_record(connection, entry.id).base
    else:
        history = get_instruction_history(connection, "memory", entry.name)
        revision = next((item.base for item in history if item.hash.startswith(entry.id)), None)
    content = load_revision(connection, revision)
    return content.text if content else "(purged)"


def _compute_idle_days(connection: Connection) -> dict[str, int]:
    """Return, by instruction name, the number of days since the last change or use."""
    last_times = {entry.name: entry.time for entry in list_entries(connection)}
    for name, use_time in load_last_use_times(connection).items():
        last_times[name] = max(use_time, last_times[name])
    return {name: int(time.time() - last_time) // _SECONDS_PER_DAY for name, last_time in last_times.items()}


def _create_inverse_change(connection: Connection, entry: AuditEntry) -> Change:
    """Return the change that reverts `entry` and keeps later changes, or raise if there is none."""
    current_revision = InstructionSnapshot(connection).get_revision(entry.kind, entry.name)
    before = load_revision(connection, entry.base)
    after = load_revision(connection, entry.revision)
    current = load_revision(connection, current_revision)
    if entry.action == "purge" or (entry.base and not before) or (entry.revision and not after):
        raise ScholiastError(f"The {entry.kind} {entry.name} was purged, and that cannot be undone.")
    reverted = before
    if current_revision not in (entry.revision, entry.base):
        if entry.kind == "memory" or not (before and after and current):
            raise _create_undo_conflict(connection, entry)
        reverted = revert_change(before, after, current)
        if reverted is None:
            raise _create_undo_conflict(connection, entry)
    if entry.kind == "document" and current and decode_lossless(Path(entry.name).read_bytes()) != current.text:
        raise ConflictError(f"Conflict: {entry.name} has been edited since. Change it manually.")
    return Change(entry.kind, entry.name, current_revision, reverted)


def _check_undo_target(connection: Connection, entry: AuditEntry, revision: str, is_explicit: bool) -> None:
    """Refuse a stale `revision`. Without one, an undo that names no entry reverts only the caller's last decision."""
    if revision:
        check_revision(connection, entry.kind, entry.name, [revision])
    elif not is_explicit:
        _, head_hash = get_head_entry(connection)
        last_entry = find_entry(connection, head_hash)
        if last_entry != entry or entry.approver != get_current_actor().name:
            raise ConflictError(
                f"Conflict: you may not have seen the last change: {describe_entry(connection, last_entry)}. "
                f"Nothing was changed. To revert it: scholiast undo {last_entry.hash[:SHORT_HASH_LENGTH]}"
            )


def _create_undo_conflict(connection: Connection, entry: AuditEntry) -> ConflictError:
    last_entry = get_instruction_history(connection, entry.kind, entry.name)[-1]
    return ConflictError(
        f"Conflict: undoing {entry.hash[:SHORT_HASH_LENGTH]} would discard a later change to the {entry.kind} "
        f"{entry.name}. Last change: {describe_entry(connection, last_entry)}. Nothing was changed. "
        f"Undo that first: scholiast undo {last_entry.hash[:SHORT_HASH_LENGTH]}"
    )
