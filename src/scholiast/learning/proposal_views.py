"""The information that the owner needs to decide on one change."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from sqlalchemy import select

from scholiast.agent.events import Checked
from scholiast.instructions.authors import format_author
from scholiast.instructions.diff import format_diff
from scholiast.instructions.proposal_details import Evidence, ModelReview, PermissionChange, ReplayResult
from scholiast.instructions.proposals import ChangeType, Proposal
from scholiast.instructions.repository import InstructionRepository
from scholiast.instructions.revisions import (
    SHORT_HASH_LENGTH,
    Change,
    Content,
    InstructionKind,
    load_revision,
    parse_revision,
)
from scholiast.learning.assessment import Assessment, assess_change
from scholiast.learning.change_summaries import summarize_change
from scholiast.learning.memory_relations import find_conflicting_memories
from scholiast.learning.proposal_pipeline import can_owner_confirm
from scholiast.learning.proposal_rationale import format_rationale
from scholiast.learning.screening.findings import ScreeningFinding
from scholiast.learning.screening.permission_changes import create_permission_findings
from scholiast.store.schema.instructions import proposals, revisions
from scholiast.text.dates import to_local_datetime

_MAX_COMPARED_PROPOSALS = 30  # the pending memories that are checked for a contradiction with a proposal


@dataclass(frozen=True)
class ContradictedMemory:
    memory: str  # the id of the memory, or of the proposal if `pending`
    text: str
    pending: bool = False
    revision: str = ""  # of an active memory


@dataclass(frozen=True)
class ChangePreview:
    """A change as it is shown before it is applied."""

    kind: InstructionKind
    name: str
    summary: str
    nature: ChangeType  # the change type
    diff: str
    words: int  # the number of added words
    findings: tuple[ScreeningFinding, ...]
    contradicts: tuple[ContradictedMemory, ...]
    conflict: bool  # the base is no longer the active revision
    permission_changes: tuple[PermissionChange, ...] = field(default=(), kw_only=True)

    def list_other_findings(self) -> list[ScreeningFinding]:
        """Return the findings that do not repeat one of `permission_changes`."""
        repeats = {finding for change in self.permission_changes for finding in create_permission_findings(change)}
        return [finding for finding in self.findings if finding not in repeats]


@dataclass(frozen=True)
class ProposalView(ChangePreview):
    """The preview of a proposal, with its origin, evidence and validation results."""

    id: str
    state: str
    reason: str
    author: str
    proposer: str  # the person whose run or note produced it
    decider: str
    conversation: str | None
    time: datetime | None
    evidence: tuple[Evidence, ...]
    checks: tuple[Checked, ...]
    tampered: tuple[str, ...]  # files that a check executes and that the run modified
    replay: tuple[ReplayResult, ...] = ()
    opinion: ModelReview | None = None  # the model review
    author_name: str = ""  # `author` for display, with a person's name in place of "owner"
    rationale: str = ""  # why it was proposed
    is_confirmable: bool = False  # it is unverified, but quotes the owner, who can therefore approve it


def create_change_preview(
    repository: InstructionRepository, change: Change, assessment: Assessment | None = None
) -> ChangePreview:
    """Return the preview of `change`. It is screened, unless an `assessment` is given."""
    with repository.open_snapshot() as snapshot:
        base_content = load_revision(snapshot.connection, change.base)
        current_revision = snapshot.get_revision(change.kind, change.name)
    if assessment is None:
        permission_changes = _analyze_unstored_change(repository, change, base_content)
        assessment = assess_change(change.kind, base_content, change.content, permission_changes)
    contradicted_memories = tuple(
        ContradictedMemory(memory.name, memory.content.text, revision=memory.revision[:SHORT_HASH_LENGTH])
        for memory in find_conflicting_memories(repository, change.kind, change.name, change.content)
    )
    return ChangePreview(
        kind=change.kind,
        name=change.name,
        summary=summarize_change(change.kind, change.name, base_content, change.content),
        nature=assessment.change_type,
        diff=format_diff(base_content, change.content),
        words=assessment.added_word_count,
        findings=assessment.findings,
        contradicts=contradicted_memories,
        conflict=current_revision != change.base,
        permission_changes=assessment.permission_changes,
    )


def create_proposal_view(repository: InstructionRepository, proposal: Proposal) -> ProposalView:
    """Return the view of `proposal`, compared with the current instructions and the other pending memories."""
    details = proposal.details
    contradicted_proposals: tuple[ContradictedMemory, ...] = ()
    with repository.database.read() as connection:
        change = proposal.load_change(connection)
        base_content = load_revision(connection, change.base)
        is_confirmable = can_owner_confirm(connection, proposal)
    if change.kind == "memory" and change.content and proposal.state == "pending":
        contradicted_proposals = _find_contradicted_proposals(repository, proposal, change.content.text)
    permission_changes = details.permission_changes
    if permission_changes is None:
        permission_changes = _analyze_unstored_change(repository, change, base_content)
    assessment = assess_change(change.kind, base_content, change.content, permission_changes, details.is_audited)
    if details.import_batch and proposal.change_type == "authority":  # the audit's findings count too
        assessment = replace(assessment, change_type="authority")
    preview = create_change_preview(repository, change, assessment)
    preview = replace(
        preview,
        contradicts=preview.contradicts + contradicted_proposals,
        conflict=preview.conflict and can_conflict(proposal),
    )
    return ProposalView(
        **vars(preview),
        id=proposal.id,
        state=proposal.state,
        reason=proposal.reason,
        author=proposal.author,
        proposer=proposal.proposer,
        decider=proposal.decider,
        conversation=proposal.conversation,
        time=to_local_datetime(proposal.time),
        evidence=details.evidence,
        checks=tuple(Checked(**check) for check in details.checks),
        tampered=details.tampered_files,
        replay=details.replay_results,
        opinion=details.model_review,
        author_name=format_author(proposal.author, proposal.proposer),
        rationale=format_rationale(proposal),
        is_confirmable=is_confirmable,
    )


def can_conflict(proposal: Proposal) -> bool:
    """Return whether an outdated base of `proposal` is reported. After an approval or a merge it is expected."""
    return proposal.state not in ("approved", "merged")


def _analyze_unstored_change(
    repository: InstructionRepository, change: Change, base_content: Content | None
) -> tuple[PermissionChange, ...]:
    """Analyze a direct change, or a proposal that was stored with no analysis. A view downloads no model."""
    from scholiast.learning.screening.permission_analysis import PermissionAnalyzer

    analyzer = PermissionAnalyzer(repository.entailment, download=False)
    if change.kind == "skill" and change.content and not base_content:
        return analyzer.screen_whole_skill(change.content.files)
    return analyzer.compare_contents(change.kind, base_content, change.content)


def _find_contradicted_proposals(
    repository: InstructionRepository, proposal: Proposal, text: str
) -> tuple[ContradictedMemory, ...]:
    query = (
        select(proposals.c.id, revisions.c.hash, revisions.c.salt, revisions.c.body)
        .where(proposals.c.kind == "memory", proposals.c.state == "pending", revisions.c.hash == proposals.c.revision)
        .where(proposals.c.id != proposal.id)
        .order_by(proposals.c.number.desc())
        .limit(_MAX_COMPARED_PROPOSALS)
    )
    with repository.database.read() as connection:
        rows = connection.execute(query).all()[::-1]
    if not rows:
        return ()
    texts = [parse_revision(row.hash, row.salt, row.body).text for row in rows]
    relations = repository.memory_comparator.find_relations(texts, text)
    return tuple(
        ContradictedMemory(rows[index].id, texts[index], pending=True)
        for index, relation in sorted(relations.items())
        if relation == "contradiction"
    )
