"""Finding the active memories that a new memory duplicates, contradicts or replaces."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from scholiast.instructions.memories import MemoryNote
from scholiast.instructions.repository import InstructionRepository
from scholiast.instructions.revisions import Content, InstructionKind
from scholiast.instructions.snapshot import Instruction

if TYPE_CHECKING:
    from scholiast.instructions.memory_comparison import MemoryRelation

_MAX_CANDIDATES = 30
_SEARCH_LIMIT = 5 * _MAX_CANDIDATES  # the search also returns inactive revisions


def find_related_memories(
    repository: InstructionRepository, note: MemoryNote, excluded_id: str = "", download: bool = True
) -> list[tuple[MemoryRelation, Instruction]]:
    """Return each active memory other than `excluded_id` that is related to `note`, after the relation."""
    scores = repository.search_keywords("memory", note.text, _SEARCH_LIMIT)
    candidates = repository.load_top_matches("memory", scores, _MAX_CANDIDATES)
    with repository.open_snapshot() as snapshot:
        # "Moved to Lyon" shares no keyword with "Lives in Oslo", so the core memories are always compared.
        candidates += [memory for memory in snapshot.list_core_memories() if memory not in candidates]
    candidates = [
        memory
        for memory in candidates
        if memory.name != excluded_id and MemoryNote.from_content(memory.content).is_applicable_with(note)
    ]
    if not candidates:
        return []
    texts = [MemoryNote.from_content(memory.content).text for memory in candidates]
    relations = repository.memory_comparator.find_relations(texts, note.text, download)
    return [(relation, candidates[index]) for index, relation in relations.items()]


def find_conflicting_memories(
    repository: InstructionRepository,
    kind: InstructionKind,
    name: str,
    content: Content | None,
    include_unchecked: bool = False,
) -> list[Instruction]:
    """Return the other active memories that `content` contradicts or replaces, if it is that of a memory `name`.

    `include_unchecked` adds the similar memories that the entailment model could not compare with it.
    """
    if kind != "memory" or content is None:
        return []
    ignored_relations = ("duplicate",) if include_unchecked else ("duplicate", "not_checked")
    related_memories = find_related_memories(repository, MemoryNote.from_content(content), name)
    return [memory for relation, memory in related_memories if relation not in ignored_relations]


def find_contradicted_keys(repository: InstructionRepository, texts: Mapping[str, str]) -> set[str]:
    """Return the keys of those new memories in `texts` that may conflict with an active memory or with each other."""
    if not texts:
        return set()
    with repository.open_snapshot() as snapshot:
        active_texts = [memory.content.text for memory in snapshot.list_instructions("memory")]
    pairs = repository.memory_comparator.find_related_pairs([*active_texts, *texts.values()], len(active_texts))
    conflicting_indexes = set()
    for old_index, new_index, relation in pairs:
        if relation != "duplicate":
            conflicting_indexes |= {old_index, new_index}
    return {key for index, key in enumerate(texts, start=len(active_texts)) if index in conflicting_indexes}
