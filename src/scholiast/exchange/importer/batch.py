"""Storing imported instructions as one batch of pending proposals. Nothing here activates an instruction."""

import re
import secrets
from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass, replace

from sqlalchemy import Connection

from scholiast.core.redaction.redactor import Redactor
from scholiast.exchange.audit.checks import redact_finding
from scholiast.exchange.importer.drafts import InstructionDraft
from scholiast.exchange.readers.agent import ExternalAgent, SkippedItem
from scholiast.exchange.readers.directory import record_failure
from scholiast.instructions.memories import MemoryNote, generate_memory_id
from scholiast.instructions.proposal_details import PermissionChange, ProposalDetails
from scholiast.instructions.proposals import ChangeType, Proposal, create_proposal, list_proposals, transition_proposal
from scholiast.instructions.repository import InstructionRepository
from scholiast.instructions.revisions import Change, Content, InstructionKind, load_revision
from scholiast.instructions.snapshot import InstructionSnapshot
from scholiast.learning.assessment import assess_change
from scholiast.learning.change_summaries import summarize_change
from scholiast.learning.memory_relations import find_contradicted_keys
from scholiast.learning.screening.permission_analysis import PermissionAnalyzer

_TEXT_RUN = re.compile("[^\0\udc80-\udcff]{8,}")  # only these are redacted, so that binary data is preserved
_IMPORTED_KINDS: tuple[InstructionKind, ...] = ("persona", "memory", "skill", "job")


@dataclass(frozen=True)
class ImportedProposal:
    id: str  # empty in a dry run
    kind: InstructionKind
    source: str
    summary: str
    nature: ChangeType
    clean: bool  # whether `review approve --clean` approves it


def create_proposal_batch(
    repository: InstructionRepository,
    author: str,
    agent: ExternalAgent,
    drafts: Sequence[InstructionDraft],
    redactor: Redactor,
    dry_run: bool,
) -> tuple[str, tuple[ImportedProposal, ...], int]:
    """Store the new `drafts` as proposals by `author`. With `dry_run`, roll them back.

    Returns:
        The batch's name (empty if nothing was stored), its proposals, and the number of drafts that already existed.
    """
    analyzer = PermissionAnalyzer(repository.entailment)
    for draft in drafts:  # fills the model's cache, so that it does not run while the database is locked
        _analyze_draft(analyzer, draft.kind, draft.before, draft.content, is_new=not draft.was_pending)
    with repository.database.write() as connection, connection.begin_nested() as savepoint:
        batch = _ProposalBatch(connection, author, agent, redactor, analyzer)
        for draft in drafts:
            with record_failure(agent, draft.source):
                batch.add_draft(draft)
        if dry_run:
            savepoint.rollback()
    contradicted_ids = find_contradicted_keys(repository, batch.clean_memory_texts)
    proposals = tuple(
        replace(proposal, clean=False) if proposal.id in contradicted_ids else proposal for proposal in batch.proposals
    )
    if dry_run:
        proposals = tuple(replace(proposal, id="") for proposal in proposals)
    batch_name = batch.name if proposals and not dry_run else ""
    return batch_name, proposals, batch.unchanged_count


class _ProposalBatch:
    def __init__(
        self,
        connection: Connection,
        author: str,
        agent: ExternalAgent,
        redactor: Redactor,
        analyzer: PermissionAnalyzer,
    ) -> None:
        self.name = f"{author}-{secrets.token_hex(3)}"
        self.proposals: list[ImportedProposal] = []
        self.clean_memory_texts: dict[str, str] = {}  # by proposal id
        self.unchanged_count = 0
        self._connection = connection
        self._author = author
        self._agent = agent
        self._redactor = redactor
        self._analyzer = analyzer
        self._snapshot = InstructionSnapshot(connection)
        self._earlier_imports = [proposal for proposal in list_proposals(connection) if proposal.details.import_batch]
        # The name and revision of each known instruction, by content key. An earlier import counts whether it has
        # since been approved, edited, rejected or removed.
        self._known_revisions: dict[Hashable, tuple[str, str | None]] = {}
        for proposal in self._earlier_imports:
            content = load_revision(connection, proposal.revision)
            key = _compute_content_key(proposal.kind, proposal.name, content, proposal.base)
            self._known_revisions[key] = (proposal.name, proposal.revision)
        for kind in _IMPORTED_KINDS:
            for instruction in self._snapshot.list_instructions(kind):
                key = _compute_content_key(kind, instruction.name, instruction.content)
                self._known_revisions[key] = (instruction.name, instruction.revision)

    def add_draft(self, draft: InstructionDraft) -> None:
        """Create a proposal for `draft`, unless it is already known or its base was not imported."""
        kind = draft.kind
        name = draft.name or generate_memory_id()
        content = self._sanitize_content(kind, draft.content)
        base = self._snapshot.get_revision(kind, name) if draft.name else None
        if draft.before:
            base_key = _compute_content_key(kind, name, self._sanitize_content(kind, draft.before))
            if base_key not in self._known_revisions:
                self._agent.skipped.append(SkippedItem(draft.source, "It changes something that was not imported."))
                return
            name, base = self._known_revisions[base_key]
        key = _compute_content_key(kind, name, content, base)
        if key in self._known_revisions:
            self.unchanged_count += 1
            return
        proposal = self._create_proposal(draft, Change(kind, name, base, content))
        self._known_revisions[key] = (name, proposal.revision)
        if draft.name:
            self._archive_superseded_imports(proposal)

    def _create_proposal(self, draft: InstructionDraft, change: Change) -> Proposal:
        old_content = load_revision(self._connection, change.base)
        source = self._redactor(draft.source)
        audit_findings = [redact_finding(finding, self._redactor) for finding in draft.findings]
        is_new = change.base is None and not draft.was_pending
        is_audited = is_new and change.kind == "skill"
        permission_changes = _analyze_draft(self._analyzer, change.kind, old_content, change.content, is_new)
        assessment = assess_change(change.kind, old_content, change.content, permission_changes, is_audited)
        assessment = replace(assessment, findings=(*assessment.findings, *audit_findings))
        if any(finding.rule == "authority" for finding in audit_findings):
            assessment = replace(assessment, change_type="authority")
        is_clean = is_new and assessment.is_low_risk
        proposal = create_proposal(
            self._connection,
            change,
            state="pending",
            change_type=assessment.change_type,
            priority=assessment.priority,
            auto_approvable=False,
            author=f"{self._author}, {source}",
            details=ProposalDetails(
                permission_changes=permission_changes,
                import_batch=self.name,
                import_source=source,
                is_clean_import=is_clean,
                is_audited=is_audited,
                audit_findings=tuple(map(asdict, audit_findings)),
            ),
        )
        summary = summarize_change(change.kind, change.name, old_content, change.content)
        self.proposals.append(
            ImportedProposal(proposal.id, change.kind, source, summary, assessment.change_type, is_clean)
        )
        if is_clean and change.kind == "memory" and change.content:
            self.clean_memory_texts[proposal.id] = change.content.text
        return proposal

    def _archive_superseded_imports(self, proposal: Proposal) -> None:
        for earlier in self._earlier_imports:
            is_same_instruction = earlier.kind == proposal.kind and earlier.name == proposal.name
            is_same_source = earlier.details.import_source == proposal.details.import_source
            if earlier.state == "pending" and is_same_instruction and is_same_source:
                reason = f"A later import replaced it with {proposal.id}."
                transition_proposal(self._connection, earlier, "archived", reason=reason)

    def _sanitize_content(self, kind: InstructionKind, content: Content | None) -> Content | None:
        """Redact secrets, and validate a memory."""
        if content is None:
            return None
        files = {
            path: _TEXT_RUN.sub(lambda match: self._redactor(match[0]), text) for path, text in content.files.items()
        }
        redacted = Content(files, content.meta)
        return MemoryNote.from_content(redacted).to_content() if kind == "memory" else redacted


def _analyze_draft(
    analyzer: PermissionAnalyzer, kind: InstructionKind, before: Content | None, after: Content | None, is_new: bool
) -> tuple[PermissionChange, ...]:
    if is_new and kind == "skill" and after:
        return analyzer.screen_whole_skill(after.files)
    return analyzer.compare_contents(kind, before, after)


def _compute_content_key(
    kind: InstructionKind, name: str, content: Content | None, base: str | None = None
) -> Hashable:
    """Return a key for deduplication. It ignores a memory's id and date, and a job's pinned versions."""
    if content is None:
        return kind, name, base
    if kind == "memory":
        return kind, content.meta["about"], content.text
    meta = content.meta
    job_key = (meta.get("schedule"), meta.get("zone"), tuple(meta.get("skills", ())), tuple(meta.get("deliver", ())))
    return kind, name, frozenset(content.files.items()), job_key
