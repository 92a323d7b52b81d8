"""The entry point to one expert's instructions: snapshots, search, proposals, approval and the working copy."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from sqlalchemy import true

from scholiast.core.caching import thread_safe_cached_property
from scholiast.core.errors import ScholiastError
from scholiast.core.settings.schema import Settings
from scholiast.instructions import proposals
from scholiast.instructions.approval import ApprovalService
from scholiast.instructions.audit_log import find_chain_errors, get_head_entry, list_entries
from scholiast.instructions.integrity import find_row_errors
from scholiast.instructions.prompt_context import MAX_LISTED_SKILLS, PromptContext
from scholiast.instructions.proposals import Proposal, ProposalState, ProposalUpdate
from scholiast.instructions.revisions import SHORT_HASH_LENGTH, Change, Content, InstructionKind
from scholiast.instructions.skill_ranking import SkillCandidate, SkillRanker
from scholiast.instructions.skills import parse_front_matter
from scholiast.instructions.snapshot import INSTRUCTION_COLLECTIONS, PERSONA_FILE, Instruction, InstructionSnapshot
from scholiast.instructions.working_copy import WorkingCopy
from scholiast.store.database import Database
from scholiast.store.schema.instructions import instructions

if TYPE_CHECKING:
    from scholiast.entailment.checker import EntailmentChecker
    from scholiast.instructions.memory_comparison import MemoryComparator
    from scholiast.search.encoders import EncoderLoader
    from scholiast.search.keyword_index import KeywordIndex

_MAX_QUERY_LENGTH = 4000


class InstructionRepository:
    """The instructions in `database`, with their working copy and keyword indexes under `directory`."""

    def __init__(
        self,
        database: Database,
        settings: Settings,
        directory: Path,
        create_comparator: Callable[[], MemoryComparator] | None = None,
        get_checker: Callable[[], EntailmentChecker] | None = None,
        get_encoders: Callable[[], EncoderLoader] | None = None,
    ) -> None:
        self._create_comparator = create_comparator
        self._get_checker = get_checker
        self._get_encoders = get_encoders
        self.database = database
        self.settings = settings
        self._indexes: dict[InstructionKind, KeywordIndex] = {}
        self._skill_ranker = SkillRanker(
            database, settings.search, lambda: self._encoders, lambda: self._get_synchronized_index("skill")
        )
        self.working_copy = WorkingCopy(database, directory, self._synchronize_indexes)
        self.approval = ApprovalService(database, settings, self.working_copy)

    @thread_safe_cached_property
    def memory_comparator(self) -> MemoryComparator:
        """The comparator from `create_comparator`, which shares the expert's encoders, or else one with its own."""
        from scholiast.instructions.memory_comparison import MemoryComparator

        if self._create_comparator:
            return self._create_comparator()
        return MemoryComparator.from_settings(self.settings.search, secrets=self.settings.list_secrets())

    @thread_safe_cached_property
    def entailment(self) -> EntailmentChecker:
        """The checker from `get_checker`, which shares the expert's encoders, or else one with its own."""
        from scholiast.entailment.checker import EntailmentChecker

        if self._get_checker:
            return self._get_checker()
        return EntailmentChecker(self.settings.search.entailment_model, self._encoders)

    @thread_safe_cached_property
    def _encoders(self) -> EncoderLoader:
        from scholiast.search.encoders import EncoderLoader

        if self._get_encoders:
            return self._get_encoders()
        return EncoderLoader(self.settings.search, secrets=self.settings.list_secrets())

    @contextmanager
    def open_snapshot(self, head: int | None = None) -> Iterator[InstructionSnapshot]:
        """Open a read transaction on the instructions as of the audit entry `head`, by default the newest."""
        with self.database.read() as connection:
            yield InstructionSnapshot(connection, head)

    def get_instruction(self, kind: InstructionKind, name: str) -> Instruction | None:
        """Return the instruction of `kind` and `name`, or None if it is not active."""
        with self.open_snapshot() as snapshot:
            return snapshot.get_instruction(kind, name)

    def create_change(self, kind: InstructionKind, name: str, content: Content | None) -> Change:
        """Return a change from the active revision of the instruction `name` to `content`."""
        with self.open_snapshot() as snapshot:
            return Change(kind, name, snapshot.get_revision(kind, name), content)

    def create_persona_change(self, text: str) -> Change:
        """Validate `text` and return a change of the persona to it. A blank `text` removes the persona."""
        try:
            parse_front_matter(text)
        except ScholiastError as error:
            raise ScholiastError(f"The persona is refused: {error}.") from None
        return self.create_change("persona", PERSONA_FILE, Content({PERSONA_FILE: text}) if text.strip() else None)

    def create_prompt_context(self, workspace: str, head: int | None = None) -> PromptContext:
        """Return the prompt context for `workspace`, pinned to the audit entry `head`, by default the newest."""
        if head is None:
            with self.database.read() as connection:
                head, _ = get_head_entry(connection)
        return PromptContext(
            self.database, head, workspace, self.settings.memory, self.search_keywords, self._skill_ranker
        )

    def search_keywords(self, kind: InstructionKind, query: str, limit: int) -> dict[int, float]:
        """Return up to `limit` scores by instruction id for `query`, including those of inactive revisions.

        It needs no encoder, so it is fast enough for the start of a turn.
        """
        from scholiast.text.tokenization import extract_query_terms

        terms = extract_query_terms(query[:_MAX_QUERY_LENGTH].encode(errors="replace").decode())
        return self._get_synchronized_index(kind).search(terms, limit)

    def load_top_matches(self, kind: InstructionKind, scores: dict[int, float], limit: int) -> list[Instruction]:
        """Return the `limit` active instructions with the highest `scores`, best first."""
        with self.open_snapshot() as snapshot:
            matches = snapshot.list_instructions(kind, instructions.c.id.in_(scores))
        matches.sort(key=lambda instruction: -scores[instruction.id])
        return matches[:limit]

    def find_proposal(self, id: str) -> Proposal:
        """Return the one proposal whose id starts with `id`, or raise `NotFoundError`."""
        with self.database.read() as connection:
            return proposals.find_proposal(connection, id)

    def update_proposal(self, proposal: Proposal, **fields: Unpack[ProposalUpdate]) -> Proposal:
        """Update `fields` of `proposal` in a transaction of its own."""
        with self.database.write() as connection:
            return proposals.update_proposal(connection, proposal, **fields)

    def transition_proposal(
        self, proposal: Proposal, state: ProposalState, **fields: Unpack[ProposalUpdate]
    ) -> Proposal:
        """Move `proposal` to `state` and update `fields`, in a transaction of its own."""
        with self.database.write() as connection:
            return proposals.transition_proposal(connection, proposal, state, **fields)

    def find_integrity_errors(self) -> Iterator[str]:
        """Yield a message for each break in the audit log's hash chain, and each row that disagrees with the log."""
        with self.database.read() as connection:
            yield from find_chain_errors(connection)
            entries = list_entries(connection)
            head_id, head_hash = self.working_copy.get_recorded_head()
            if head_id and not any((entry.id, entry.hash) == (head_id, head_hash) for entry in entries):
                short_hash = head_hash[:SHORT_HASH_LENGTH]
                yield f"The audit log lacks the entry {short_hash}, which skills.lock records as its newest."
            yield from find_row_errors(connection, entries)

    def _get_synchronized_index(self, kind: InstructionKind) -> KeywordIndex:
        from scholiast.search.keyword_index import KeywordIndex

        if kind not in self._indexes:
            collection = INSTRUCTION_COLLECTIONS[kind]
            directory = self.working_copy.directory / "index" / collection.table.name
            self._indexes.setdefault(kind, KeywordIndex(self.database, collection, directory))
        self._indexes[kind].synchronize()
        return self._indexes[kind]

    def _synchronize_indexes(self) -> None:
        """Commit the indexes right after a change, and embed new skills, so that the next turn waits for neither."""
        for kind in INSTRUCTION_COLLECTIONS:
            self._get_synchronized_index(kind)
        with self.open_snapshot() as snapshot:
            rows = snapshot.list_rows("skill", instructions.c.offered == true())
        if len(rows) > MAX_LISTED_SKILLS:
            self._skill_ranker.store_vectors([SkillCandidate(row.name, row.text, row.id) for row in rows])
