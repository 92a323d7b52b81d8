"""The instructions that were active at one position of the audit log."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, select, true

from scholiast.instructions.revisions import Content, InstructionKind, parse_revision
from scholiast.instructions.skills import parse_skill_header
from scholiast.search.collection import SearchCollection
from scholiast.store.schema.instructions import instructions, revisions

PERSONA_FILE = "SOUL.md"

_CONTENT_QUERY = select(*instructions.c["id", "name", "revision", "offered"], *revisions.c["salt", "body"]).join(
    revisions, revisions.c.hash == instructions.c.revision
)


def _create_search_collection(kind: InstructionKind) -> SearchCollection:
    """Past revisions are included, for the conversations and jobs that are pinned to them."""
    # The subquery's name is also the name of the index directory, so it must not change.
    rows = select(instructions).where(instructions.c.kind == kind).subquery(f"{kind}_orders")
    embedded_text = rows.c.label + " " + rows.c.text
    return SearchCollection(rows, rows.c.label, rows.c.text, embedded_text, "Each search embeds some.")


INSTRUCTION_COLLECTIONS: dict[InstructionKind, SearchCollection] = {
    "memory": _create_search_collection("memory"),
    "skill": _create_search_collection("skill"),
}


@dataclass(frozen=True)
class Instruction:
    id: int  # of the audit entry that activated this revision
    kind: InstructionKind
    name: str
    revision: str
    offered: bool  # the column of that name: true for a core memory, or a skill that the model may select
    content: Content


def compute_derived_columns(kind: InstructionKind, name: str, content: Content) -> dict[str, Any]:
    """Return the columns of `instructions` that let a turn list and search instructions without loading `content`."""
    label = ""
    text = ""
    digest = None
    if kind == "skill":
        label = name
        text = parse_skill_header(content.files, name).description
    elif kind == "memory":
        text = content.text
    if kind in INSTRUCTION_COLLECTIONS:
        digest = INSTRUCTION_COLLECTIONS[kind].compute_digest(f"{label} {text}")
    return {"label": label, "text": text, "digest": digest}


class InstructionSnapshot:
    """Reads the instructions that were active at the audit entry `head`, or the current ones if `head` is None."""

    def __init__(self, connection: Connection, head: int | None = None) -> None:
        self.connection = connection
        self._is_active: ColumnElement[bool] = instructions.c.until.is_(None)
        if head is not None:
            self._is_active = (instructions.c.id <= head) & (self._is_active | (instructions.c.until > head))

    def get_instruction(self, kind: InstructionKind, name: str) -> Instruction | None:
        """Return the instruction of `kind` and `name`, or None if it is not active."""
        matches = self.list_instructions(kind, instructions.c.name == name)
        return matches[0] if matches else None

    def get_revision(self, kind: InstructionKind, name: str) -> str | None:
        """Return the revision hash of the instruction of `kind` and `name`, or None if it is not active."""
        rows = self.list_rows(kind, instructions.c.name == name)
        return rows[0].revision if rows else None

    def list_instructions(self, kind: InstructionKind, *conditions: ColumnElement[bool]) -> list[Instruction]:
        """Return the instructions of `kind` that satisfy `conditions`, oldest first, verified against their hashes."""
        query = _CONTENT_QUERY.where(instructions.c.kind == kind, self._is_active, *conditions)
        matches = [
            Instruction(id, kind, name, revision, offered, parse_revision(revision, salt, body))
            for id, name, revision, offered, salt, body in self.connection.execute(query)
        ]
        return sorted(matches, key=lambda instruction: instruction.id)

    def list_core_memories(self) -> list[Instruction]:
        """Return the memories that are eligible for the system prompt, oldest first."""
        return self.list_instructions("memory", instructions.c.offered == true())

    def list_rows(
        self, kind: InstructionKind, *conditions: ColumnElement[bool], limit: int | None = None
    ) -> Sequence[Row[Any]]:
        """Return up to `limit` rows of `kind` that satisfy `conditions`, oldest first, without their content."""
        query = select(instructions).where(instructions.c.kind == kind, self._is_active, *conditions)
        return sorted(self.connection.execute(query.limit(limit)), key=lambda row: row.id)

    def get_persona(self) -> str:
        """Return the text of the persona, or "" if there is none."""
        persona = self.get_instruction("persona", PERSONA_FILE)
        return persona.content.text if persona else ""

    def find_contradictions(self) -> dict[str, list[str]]:
        """Map the id of each contradicted memory to the ids of the active memories that contradict it."""
        contradicting_rows = self.list_rows("memory", instructions.c.contradicts > "")
        if not contradicting_rows:
            return {}
        contradicted_names = {name for row in contradicting_rows for name in row.contradicts.split()}
        contradicted_rows = self.list_rows("memory", instructions.c.name.in_(contradicted_names))
        rows_by_name = {row.name: row for row in contradicted_rows}
        contradictions: dict[str, list[str]] = {}
        for row in contradicting_rows:
            other_rows = [rows_by_name[name] for name in set(row.contradicts.split()) if name in rows_by_name]
            for other_row in sorted(other_rows, key=lambda other_row: other_row.id):
                # A memory that was edited after `row` has been compared again, and lists its own contradictions.
                if other_row.id < row.id:
                    contradictions.setdefault(row.name, []).append(other_row.name)
                    contradictions.setdefault(other_row.name, []).append(row.name)
        return contradictions
