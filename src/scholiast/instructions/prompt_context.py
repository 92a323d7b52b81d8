"""The instructions that a conversation receives: a fixed part of the system prompt, and matches for each message."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from sqlalchemy import Row, true

from scholiast.core.errors import ScholiastError
from scholiast.core.settings.schema import MemorySettings
from scholiast.instructions.diff import mask_binary_text
from scholiast.instructions.memories import MEMORY_FILES, MemoryNote
from scholiast.instructions.revisions import InstructionKind
from scholiast.instructions.skill_ranking import SkillCandidate, SkillRanker
from scholiast.instructions.skills import SKILL_FILE, parse_front_matter, parse_skill_header
from scholiast.instructions.snapshot import Instruction, InstructionSnapshot
from scholiast.store.database import Database
from scholiast.store.schema.instructions import instructions

# Takes a kind, a query and a limit. Returns scores by instruction id, best first.
InstructionSearch = Callable[[InstructionKind, str, int], dict[int, float]]

MAX_LISTED_SKILLS = 30  # with more skills, the system prompt lists none and each message gets its matches
_MAX_SKILLS_PER_MESSAGE = 15
_MAX_MEMORIES_PER_MESSAGE = 6
_MIN_RELATIVE_SCORE = 0.35  # as a fraction of the best score
_MAX_DESCRIPTION_LENGTH = 300
_MAX_SEARCH_LIMIT = 4000
_OVERFETCH_FACTOR = 4
_SEARCH_LIMIT_GROWTH = 6
_MEMORY_HEADINGS = {"user": "What you know of the owner", "work": "What you know of the work"}
_SKILL_COMMAND = re.compile(r"\A/([\w.-]+)(?!\S)")


@dataclass
class PromptContext:
    """The instructions that were active at the audit entry `head`, as they apply in the directory `workspace`."""

    database: Database
    head: int
    workspace: str
    memory_settings: MemorySettings
    search_keywords: InstructionSearch
    skill_ranker: SkillRanker
    skill_overrides: dict[str, Instruction | None] = field(default_factory=dict)  # for a replay; None hides a skill
    required_skills: tuple[str, ...] = ()  # a job's skills: they are preloaded, and no other is available
    preloads_required_skills: bool = True  # false for a subagent, whose task is only a part of the job
    includes_memories: bool = True  # false if anyone but the owner reads the replies
    new_memories: list[str] = field(default_factory=list)  # added by the owner during this conversation
    used_revisions: dict[tuple[InstructionKind, str], str] = field(default_factory=dict)  # loaded or retrieved
    # Receives a skill, the path of the file that is being loaded and its text. Returns the text for the model.
    on_skill_load: Callable[[Instruction, str, str], str] | None = None

    @cached_property
    def persona(self) -> tuple[str, list[str] | None]:
        """The persona's text, and the glob patterns of the allowed skills, or None if all are allowed."""
        with self.database.read() as connection:
            fields, text = parse_front_matter(InstructionSnapshot(connection, self.head).get_persona())
        skill_patterns = list(self.required_skills) or fields.get("skills")
        if skill_patterns is None:
            return text.strip(), None
        if not isinstance(skill_patterns, str):
            skill_patterns = " ".join(map(str, skill_patterns))
        return text.strip(), re.findall(r"[^\s,]+", skill_patterns)

    def render_system_section(self) -> str:
        """Return the core memories and the skill index, for the system prompt."""
        sections = []
        with self.database.read() as connection:
            snapshot = InstructionSnapshot(connection, self.head)
            core_memories = self._select_core_memories(snapshot)
            for subject in MEMORY_FILES:
                memories = [memory for memory in core_memories if memory.content.meta["about"] == subject]
                if memories:
                    sections.append("\n".join([f"{_MEMORY_HEADINGS[subject]}:", *_format_memories(snapshot, memories)]))
            if self.includes_memories and _has_more_memories(snapshot, core_memories):
                sections.append(
                    "You have more memories. Some come with each message, and memory(action=search) finds others."
                )
            indexed_skills = self._list_indexed_skills(snapshot)
        if indexed_skills is None:
            self.skill_ranker.preload_embedder()
            sections.append("Skills that fit come with each message. Load one with skill_view before such a task.")
        elif indexed_skills:
            heading = "Your skills. Load one with skill_view before such a task:"
            sections.append("\n".join([heading, *_format_skills(indexed_skills)]))
        return "\n\n".join(sections)

    def render_message_context(self, message: str, sent_text: str, is_owner_message: bool) -> str:
        """Return the instructions that apply to `message`, without the matches that are already in `sent_text`."""
        sections = [f"[The owner has asked you to remember: {text}]" for text in self.new_memories]
        self.new_memories = []
        preloaded_skills = self.required_skills if self.preloads_required_skills else ()
        requested_skills = _SKILL_COMMAND.findall(message) if is_owner_message else ()
        for name in dict.fromkeys([*requested_skills, *preloaded_skills]):
            if self.has_skill(name):
                skill_text = self.read_skill_file(name, is_owner_request=True)
                sections.append(f"[The owner asks you to follow this skill:]\n{skill_text}")
        with self.database.read() as connection:
            snapshot = InstructionSnapshot(connection, self.head)
            has_unlisted_memories = _has_more_memories(snapshot, self._select_core_memories(snapshot))
            has_unlisted_skills = self._list_indexed_skills(snapshot) is None
        matches = {}
        if self.includes_memories and has_unlisted_memories:
            matches["[Memories that may apply:]"] = self.find_memories(message, self.search_keywords)
        if has_unlisted_skills and message.strip():
            matches["[Skills that may fit:]"] = self.find_skills(message, allow_download=False)
        for heading, lines in matches.items():
            if new_lines := [line for line in lines if line not in sent_text]:
                sections.append("\n".join([heading, *new_lines]))
        return "\n\n".join(sections)

    def find_memories(self, query: str, search: InstructionSearch) -> list[str]:
        """Return a line for each memory that `search` finds for `query`. A line includes any contradicting memory."""
        if not self.includes_memories:
            return []
        rows = self._find_memory_rows(query, search, _OVERFETCH_FACTOR * _MAX_MEMORIES_PER_MESSAGE)
        ranked_ids = [row.id for row in rows]
        with self.database.read() as connection:
            snapshot = InstructionSnapshot(connection, self.head)
            memories = [
                memory
                for memory in snapshot.list_instructions("memory", instructions.c.id.in_(ranked_ids))
                if MemoryNote.from_content(memory.content).is_applicable(self.workspace)
            ]
            memories.sort(key=lambda memory: ranked_ids.index(memory.id))
            memories = memories[:_MAX_MEMORIES_PER_MESSAGE]
            self.used_revisions |= {("memory", memory.name): memory.revision for memory in memories}
            return _format_memories(snapshot, memories)

    def find_skills(self, query: str, allow_download: bool = True) -> list[str]:
        """Return a line for each skill that matches `query`, or for every skill if `query` is blank.

        `allow_download` lets the search wait for the embedder to be downloaded.
        """
        with self.database.read() as connection:
            rows = InstructionSnapshot(connection, self.head).list_rows("skill")
        skills = self._list_selectable_skills(rows)
        if query.strip():
            skills = self.skill_ranker.rank_skills(query, skills, _MAX_SKILLS_PER_MESSAGE, allow_download)
        return _format_skills(skills)

    def list_skill_names(self) -> list[str]:
        """Return the sorted names of the skills that the owner can load."""
        with self.database.read() as connection:
            rows = InstructionSnapshot(connection, self.head).list_rows("skill")
        return sorted(row.name for row in rows if self._is_allowed_skill(row.name))

    def has_skill(self, name: str) -> bool:
        """Return whether the skill `name` is available."""
        return self.get_skill(name) is not None

    def get_skill(self, name: str) -> Instruction | None:
        """Return the skill `name`, or None if it is not available."""
        name = name.lower()
        if name in self.skill_overrides:
            return self.skill_overrides[name]
        with self.database.read() as connection:
            skill = InstructionSnapshot(connection, self.head).get_instruction("skill", name)
        return skill if skill and self._is_allowed_skill(name) else None

    def read_skill_file(self, name: str, path: str = SKILL_FILE, is_owner_request: bool = False) -> str:
        """Return the file `path` of the skill `name`, and record the skill as used.

        A skill that the model may not select must first be loaded with `is_owner_request`.
        """
        skill = self.get_skill(name)
        if not skill or not (skill.offered or is_owner_request or ("skill", skill.name) in self.used_revisions):
            raise ScholiastError(f"There is no skill {name}. skills_list finds them.")
        files = skill.content.files
        if path not in files:
            raise ScholiastError(f"The skill {name} has no file {path}. It has: {', '.join(files)}.")
        self.used_revisions["skill", skill.name] = skill.revision
        text = mask_binary_text(files[path])
        if self.on_skill_load:
            text = self.on_skill_load(skill, path, text)
        other_paths = [other_path for other_path in files if other_path != SKILL_FILE]
        if path == SKILL_FILE and other_paths:
            text += f"\n[skill_view also gives its files: {', '.join(other_paths)}]"
        return text

    def _select_core_memories(self, snapshot: InstructionSnapshot) -> list[Instruction]:
        """Return the core memories that apply in the workspace and fit in the current character limits."""
        if not self.includes_memories:
            return []
        selected = []
        remaining_characters = {subject: self.memory_settings.get_character_limit(subject) for subject in MEMORY_FILES}
        for memory in snapshot.list_core_memories():
            note = MemoryNote.from_content(memory.content)
            if note.is_applicable(self.workspace) and len(note.text) <= remaining_characters[note.about]:
                selected.append(memory)
                remaining_characters[note.about] -= len(note.text)
        return selected

    def _list_indexed_skills(self, snapshot: InstructionSnapshot) -> list[SkillCandidate] | None:
        """Return the skills for the system prompt, sorted by name, or None if there are too many."""
        _, skill_patterns = self.persona
        limit = None
        if skill_patterns is None:
            limit = MAX_LISTED_SKILLS + 1 + len(self.skill_overrides)
        skills = self._list_selectable_skills(
            snapshot.list_rows("skill", instructions.c.offered == true(), limit=limit)
        )
        if len(skills) > MAX_LISTED_SKILLS:
            return None
        return sorted(skills, key=lambda skill: skill.name)

    def _list_selectable_skills(self, rows: Sequence[Row[Any]]) -> list[SkillCandidate]:
        """Return the skills in `rows` and `skill_overrides` that the model may select."""
        skills = [SkillCandidate(row.name, row.text, row.id) for row in rows if self._is_selectable_skill(row)]
        for name, skill in self.skill_overrides.items():
            if skill and skill.offered and self._is_allowed_skill(name):
                skills.append(SkillCandidate(name, parse_skill_header(skill.content.files, name).description))
        return skills

    def _find_memory_rows(self, query: str, search: InstructionSearch, limit: int) -> list[Row[Any]]:
        rows: list[Row[Any]] = []
        for search_limit in _iterate_search_limits(_OVERFETCH_FACTOR * limit):
            scores = search("memory", query, search_limit)
            with self.database.read() as connection:
                snapshot = InstructionSnapshot(connection, self.head)
                rows = list(snapshot.list_rows("memory", instructions.c.id.in_(scores)))
            if rows:
                rows.sort(key=lambda row: -scores[row.id])
                min_score = _MIN_RELATIVE_SCORE * scores[rows[0].id]
                rows = [row for row in rows if scores[row.id] >= min_score][:limit]
                if rows and (len(rows) == limit or min(scores.values()) < min_score):
                    break
            if len(scores) < search_limit:
                break
        return rows

    def _is_selectable_skill(self, row: Row[Any]) -> bool:
        return row.offered and row.name not in self.skill_overrides and self._is_allowed_skill(row.name)

    def _is_allowed_skill(self, name: str) -> bool:
        _, skill_patterns = self.persona
        return skill_patterns is None or any(fnmatchcase(name, pattern.lower()) for pattern in skill_patterns)


def _iterate_search_limits(limit: int) -> Iterator[int]:
    """Yield growing limits from `limit`. A search also returns inactive revisions, so it may need to be repeated."""
    while limit <= _MAX_SEARCH_LIMIT:
        yield limit
        limit *= _SEARCH_LIMIT_GROWTH


def _has_more_memories(snapshot: InstructionSnapshot, core_memories: Sequence[Instruction]) -> bool:
    return len(snapshot.list_rows("memory", limit=len(core_memories) + 1)) > len(core_memories)


def _format_memories(snapshot: InstructionSnapshot, memories: Sequence[Instruction]) -> list[str]:
    if not memories:
        return []
    contradictions = snapshot.find_contradictions()
    lines = []
    for memory in memories:
        note = MemoryNote.from_content(memory.content)
        line = f"- {note.text} ({note.date})"
        if memory.name in contradictions:
            for other in snapshot.list_instructions("memory", instructions.c.name.in_(contradictions[memory.name])):
                line += f' [unresolved: another memory says "{other.content.text}"]'
        lines.append(line)
    return lines


def _format_skills(skills: Sequence[SkillCandidate]) -> list[str]:
    lines = []
    for skill in skills:
        ellipsis = "…" if len(skill.description) > _MAX_DESCRIPTION_LENGTH else ""
        lines.append(f"- {skill.name}: {skill.description[:_MAX_DESCRIPTION_LENGTH]}{ellipsis}")
    return lines
