"""The owner's operations on memories."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, select

from scholiast.core.errors import MisuseError, NotFoundError, ScholiastError
from scholiast.core.redaction.redactor import Redactor
from scholiast.instructions.audit_log import get_instruction_history, list_entries
from scholiast.instructions.authors import format_author
from scholiast.instructions.errors import ConflictError
from scholiast.instructions.memories import MEMORY_FILES, MemoryNote, MemorySubject, generate_memory_id
from scholiast.instructions.prompt_context import InstructionSearch
from scholiast.instructions.proposal_details import Evidence
from scholiast.instructions.proposals import list_proposals
from scholiast.instructions.repository import InstructionRepository
from scholiast.instructions.revisions import Change, Content, load_revision
from scholiast.instructions.snapshot import Instruction, InstructionSnapshot
from scholiast.instructions.working_copy import parse_memory_file
from scholiast.learning.memory_relations import find_conflicting_memories
from scholiast.learning.staleness import check_revision, describe_entry, format_revision
from scholiast.store.schema.instructions import audit_log, instructions, proposals
from scholiast.text.dates import parse_time

_MAX_SEARCH_RESULTS = 10
_SEARCH_LIMIT = 10 * _MAX_SEARCH_RESULTS  # the search also returns inactive revisions
_MAX_SQL_PARAMETERS = 500  # for more memories than this, a query reads the rows of all memories


@dataclass(frozen=True)
class Memory:
    id: str
    revision: str
    text: str
    about: MemorySubject
    date: str
    project: str | None
    expires: str | None
    core: bool  # whether it is in the system prompt
    unresolved: tuple[str, ...]  # the ids of the memories that contradict it
    author: str
    conversation: str | None
    sources: tuple[Evidence, ...]
    author_name: str  # `author` for display, with a person's name in place of "owner"


@dataclass(frozen=True)
class MemoryDetail(Memory):
    earlier: tuple[MemoryNote, ...]  # its previous revisions, oldest first


class MemoryService:
    """The operations of `scholiast memory`. An `id` can be shortened to a unique prefix."""

    def __init__(self, repository: InstructionRepository, search: InstructionSearch, redact: Redactor) -> None:
        self._repository = repository
        self._search = search
        self._redact = redact

    def list(self) -> Sequence[Memory]:
        """Return the active memories, oldest first."""
        with self._repository.open_snapshot() as snapshot:
            memories = snapshot.list_instructions("memory")
        return self._create_views(memories)

    def list_contradictions(self) -> Sequence[tuple[Memory, Memory]]:
        """Return each pair of active memories that contradict each other, with the older one first."""
        with self._repository.open_snapshot() as snapshot:
            contradictions = snapshot.find_contradictions()
            memories = snapshot.list_instructions("memory", instructions.c.name.in_(contradictions))
        views = {view.id: view for view in self._create_views(memories)}
        indexes = {id: index for index, id in enumerate(views)}
        return [
            (views[id], views[other_id])
            for id in views
            for other_id in contradictions[id]
            if indexes[id] < indexes[other_id]
        ]

    def search(self, query: str) -> Sequence[Memory]:
        """Return the memories that best match `query`, by keywords and by meaning."""
        scores = self._search("memory", query, _SEARCH_LIMIT)
        return self._create_views(self._repository.load_top_matches("memory", scores, _MAX_SEARCH_RESULTS))

    def show(self, id: str) -> MemoryDetail:
        """Return the memory `id` with its previous revisions."""
        [view] = self._create_views([self._find_memory(id)])
        with self._repository.database.read() as connection:
            earlier_entries = get_instruction_history(connection, "memory", view.id)[:-1]
            contents = [load_revision(connection, entry.revision) for entry in earlier_entries]
        earlier_notes = tuple(MemoryNote.from_content(content) for content in contents if content)
        return MemoryDetail(**vars(view), earlier=earlier_notes)

    def add(
        self,
        text: str,
        about: MemorySubject = "work",
        project: str | Path | None = None,
        expires: str | None = None,
        conversation: str | None = None,
    ) -> Memory:
        """Add `text` as a memory `about` the work or the user, even if it duplicates or contradicts another.

        It applies only in the directory `project` and until the date `expires`, if these are given. The audit entry
        names `conversation`.
        """
        if about not in MEMORY_FILES:
            raise MisuseError(f"A memory is about {' or '.join(MEMORY_FILES)}, not {about!r}.")
        project_directory = str(Path(project).expanduser().resolve()) if project else None
        expiry_date = _parse_date(expires) if expires else None
        note = MemoryNote(self._redact(text), about, date.today().isoformat(), project_directory, expiry_date)
        id = generate_memory_id()
        self._repository.approval.apply_changes("add", [self.create_change(id, None, note.to_content())], conversation)
        return self.show(id)

    def edit(self, id: str, text: str, base: str = "") -> Memory:
        """Replace the text of the memory `id` by `text`. `base` is the revision that the edit started from."""
        memory = self._find_memory(id, [base])
        note = self._reword_note(MemoryNote.from_content(memory.content), text)
        self._repository.approval.apply_changes(
            "edit",
            [self.create_change(memory.name, memory.revision, note.to_content())],
            precondition=lambda connection: check_revision(connection, "memory", memory.name, [base]),
        )
        return self.show(memory.name)

    def remove(self, *ids: str, revisions: Sequence[str] = ()) -> None:
        """Remove all memories in `ids` or none. `revisions` holds the revision of each as the caller saw it."""
        removals = self._create_removals(ids, revisions)

        def check_memories(connection: Connection) -> None:
            for removal in removals:
                check_revision(connection, "memory", removal.name, revisions)

        self._repository.approval.apply_changes("remove", removals, precondition=check_memories)

    def keep(self, id: str, revisions: Sequence[str] = (), removing: Sequence[str] = ()) -> tuple[str, ...]:
        """Resolve a contradiction in favour of the memory `id`, and return the ids of those that are removed.

        `removing` names the memories to remove, by default all that contradict it. `revisions` holds the revisions
        of the kept and the removed memories as the caller saw them.
        """
        kept = self._find_memory(id, revisions)
        with self._repository.open_snapshot() as snapshot:
            other_ids = removing or snapshot.find_contradictions().get(kept.name, ())
        removals = self._create_removals(other_ids, revisions)
        removed_ids = tuple(removal.name for removal in removals)

        def check_contradiction(connection: Connection) -> None:
            check_revision(connection, "memory", kept.name, revisions)
            for index, removed_id in enumerate(removed_ids):
                # A caller that gives no revision has seen one contradiction, but perhaps not those added later.
                check_revision(connection, "memory", removed_id, revisions, seen_entry_id=kept.id if index else None)
            contradicting_ids = InstructionSnapshot(connection).find_contradictions().get(kept.name, [])
            if not contradicting_ids:
                raise ScholiastError(f"Nothing contradicts the memory {id}.")
            if unrelated_ids := [removed_id for removed_id in removed_ids if removed_id not in contradicting_ids]:
                raise ConflictError(
                    f"Conflict: the memory {kept.name} is contradicted by {', '.join(contradicting_ids)}, and not by "
                    f"{', '.join(unrelated_ids)}. Nothing was changed. Review the contradiction and retry."
                )

        self._repository.approval.apply_changes("keep other", removals, precondition=check_contradiction)
        return removed_ids

    def keep_both(self, id: str, other_id: str, text: str, revisions: Sequence[str] = ()) -> None:
        """Resolve the contradiction between the memories `id` and `other_id` by adding `text` to both.

        `text` says when each holds. `revisions` holds the revisions of both as the caller saw them.
        """
        if not text.strip():
            raise MisuseError("The note is empty. Say when each memory holds.")
        pair = [self._find_memory(memory_id, revisions) for memory_id in (id, other_id)]
        first_name, second_name = (memory.name for memory in pair)
        with self._repository.open_snapshot() as snapshot:
            contradictions = snapshot.find_contradictions()
        changes = []
        for memory in pair:
            note = MemoryNote.from_content(memory.content)
            content = self._reword_note(note, f"{note.text} ({' '.join(text.split())})").to_content()
            remaining_names = set(contradictions.get(memory.name, ())) - {first_name, second_name}
            changes.append(Change("memory", memory.name, memory.revision, content, tuple(sorted(remaining_names))))

        def check_contradiction(connection: Connection) -> None:
            for memory in pair:
                check_revision(connection, "memory", memory.name, revisions)
            if second_name not in contradictions.get(first_name, ()):
                raise ScholiastError(f"The memories {first_name} and {second_name} have no open contradiction.")
            current = InstructionSnapshot(connection).find_contradictions()
            if any(current.get(memory.name) != contradictions[memory.name] for memory in pair):
                raise ConflictError("Conflict: their contradictions have just changed. Nothing was changed. Retry.")

        self._repository.approval.apply_changes("keep both", changes, precondition=check_contradiction)

    def count_contradictions(self) -> int:
        """Return the number of pairs that `list_contradictions` returns."""
        with self._repository.open_snapshot() as snapshot:
            return sum(map(len, snapshot.find_contradictions().values())) // 2

    def read_working_copy_changes(self) -> Sequence[Change]:
        """Return the changes that import the edits in MEMORY.md and USER.md. A missing file removes nothing."""
        working_copy = self._repository.working_copy
        with working_copy.synchronize():
            files = working_copy.read_files("memory", "")
        with self._repository.open_snapshot() as snapshot:
            unlisted_memories = {
                memory.name: memory
                for memory in snapshot.list_instructions("memory")
                if MEMORY_FILES[MemoryNote.from_content(memory.content).about] in files
            }
        changes = []
        for subject, path in MEMORY_FILES.items():
            for id, text in parse_memory_file(files.get(path, "")):
                memory = unlisted_memories.pop(id or "", None)
                if text and (change := self._create_item_change(memory, subject, text)):
                    changes.append(change)
        removals = [Change("memory", memory.name, memory.revision, None) for memory in unlisted_memories.values()]
        return changes + removals

    def adopt(self, changes: Sequence[Change]) -> None:
        """Apply `changes`, a result of `read_working_copy_changes`, and rewrite the memory files."""
        self._repository.approval.apply_changes("adopt", changes)
        self._repository.working_copy.reset_files("memory", "")

    def create_change(self, name: str, base: str | None, content: Content | None) -> Change:
        """Return a change of the memory `name` from `base` to `content`, with the memories that it contradicts."""
        conflicting_memories = find_conflicting_memories(self._repository, "memory", name, content)
        return Change("memory", name, base, content, tuple(memory.name for memory in conflicting_memories))

    def _create_item_change(self, memory: Instruction | None, subject: MemorySubject, text: str) -> Change | None:
        """Return the change for a list item in a memory file, or None if the item equals the active `memory`."""
        if memory is None:
            note = MemoryNote(self._redact(text), subject, date.today().isoformat())
            return self.create_change(generate_memory_id(), None, note.to_content())
        note = replace(MemoryNote.from_content(memory.content), text=text, about=subject)
        if note.to_content() == memory.content:
            return None
        return self.create_change(memory.name, memory.revision, self._reword_note(note, text).to_content())

    def _reword_note(self, note: MemoryNote, text: str) -> MemoryNote:
        return replace(note, text=self._redact(text), date=date.today().isoformat())

    def _create_removals(self, ids: Sequence[str], revisions: Sequence[str]) -> Sequence[Change]:
        memories = [self._find_memory(id, revisions) for id in ids]
        revisions_by_name = {memory.name: memory.revision for memory in memories}  # two prefixes may name one memory
        return [Change("memory", name, revision, None) for name, revision in revisions_by_name.items()]

    def _find_memory(self, id: str, revisions: Sequence[str] = ()) -> Instruction:
        """Return the active memory. If it has been removed since the caller saw `revisions`, that is a conflict."""
        matches = []
        if id.isalnum():
            with self._repository.open_snapshot() as snapshot:
                has_prefix = instructions.c.name.startswith(id.lower(), autoescape=True)
                matches = snapshot.list_instructions("memory", has_prefix)
                if not matches:
                    _raise_if_removed(snapshot.connection, id, revisions)
        if len(matches) != 1:
            raise NotFoundError(
                f"{len(matches) or 'No'} memories have an id that starts {id}. `scholiast memory` lists them."
            )
        return matches[0]

    def _create_views(self, memories: Sequence[Instruction]) -> Sequence[Memory]:
        with self._repository.open_snapshot() as snapshot:
            contradictions = snapshot.find_contradictions()
            origins = _load_origins(snapshot.connection, memories)
            proposal_ids = {origins[memory.id].proposal for memory in memories}
            evidence_by_name = _load_evidence(snapshot.connection, memories, proposal_ids)
        views = []
        for memory in memories:
            note = MemoryNote.from_content(memory.content)
            origin = origins[memory.id]
            proposer = origin.proposer if origin.proposal else origin.approver
            view = Memory(
                id=memory.name,
                revision=format_revision(memory.revision),
                text=note.text,
                about=note.about,
                date=note.date,
                project=note.project,
                expires=note.expires,
                core=memory.offered,
                unresolved=tuple(contradictions.get(memory.name, ())),
                author=origin.author,
                conversation=origin.conversation,
                sources=evidence_by_name.get(memory.name, ()),
                author_name=format_author(origin.author, proposer, origin.approver),
            )
            views.append(view)
        return views


def _raise_if_removed(connection: Connection, id: str, revisions: Sequence[str]) -> None:
    has_prefix = audit_log.c.name.startswith(id.lower(), autoescape=True)
    history = list_entries(connection, audit_log.c.kind == "memory", has_prefix)
    if len({entry.name for entry in history}) != 1:
        return
    if any(revisions):
        check_revision(connection, "memory", history[-1].name, revisions)
    raise NotFoundError(f"The memory {id} is no longer active. Last change: {describe_entry(connection, history[-1])}.")


def _load_origins(connection: Connection, memories: Sequence[Instruction]) -> dict[int, Row[Any]]:
    """Return, by id, the audit entries that activated `memories`, each with the proposer of its proposal."""
    query = (
        select(*audit_log.c["id", "author", "approver", "conversation", "proposal"], proposals.c.proposer)
        .outerjoin(proposals, proposals.c.id == audit_log.c.proposal)
        .where(audit_log.c.kind == "memory")
    )
    if len(memories) <= _MAX_SQL_PARAMETERS:
        query = query.where(audit_log.c.id.in_(memory.id for memory in memories))
    return {row.id: row for row in connection.execute(query)}


def _load_evidence(
    connection: Connection, memories: Sequence[Instruction], proposal_ids: set[str | None]
) -> dict[str, tuple[Evidence, ...]]:
    """Return, by memory id, the evidence of the proposals in `proposal_ids` and of later duplicates of `memories`."""
    conditions = [proposals.c.kind == "memory", proposals.c.state.in_(["approved", "merged"])]
    if len(memories) <= _MAX_SQL_PARAMETERS:
        conditions.append(proposals.c.name.in_(memory.name for memory in memories))
    active_revisions = {memory.revision for memory in memories}
    evidence_by_name: dict[str, dict[tuple[str | None, int | None], Evidence]] = {}
    for proposal in list_proposals(connection, *conditions):
        if proposal.id in proposal_ids or (proposal.state == "merged" and proposal.base in active_revisions):
            evidence_by_message = evidence_by_name.setdefault(proposal.name, {})
            evidence_by_message |= {(item.conversation, item.message): item for item in proposal.details.evidence}
    return {name: tuple(evidence.values()) for name, evidence in evidence_by_name.items()}


def _parse_date(text: str) -> str:
    try:
        return date.fromtimestamp(parse_time(text)).isoformat()
    except ValueError as error:
        raise MisuseError(f"{error}.") from None
