"""Routes for proposals, the change history, memories and skills."""

from collections.abc import Sequence
from typing import Annotated, Literal

from fastapi import APIRouter, Path
from pydantic import Field, StringConstraints

from scholiast.instructions.audit_log import AuditEntry
from scholiast.instructions.proposals import ProposalState
from scholiast.instructions.revisions import InstructionKind
from scholiast.learning.change_history import HistoryEntryDetail, TimelineEntry
from scholiast.learning.history_entries import HistoryEntry
from scholiast.learning.memories import Memory
from scholiast.learning.proposal_views import ProposalView
from scholiast.learning.review import ProposalSummary
from scholiast.learning.skills import Skill, SkillDetail, SkillStatistics
from scholiast.learning.teaching import TeachingResult
from scholiast.web.routing import ExpertDependency, JsonRoute, Limit, RequestBody, check_role, requires_role

router = APIRouter(route_class=JsonRoute, tags=["Instructions"])

_FULL_ID_PATTERN = "^[0-9a-f]{10}$"
FullProposalId = Annotated[
    str, Path(pattern=_FULL_ID_PATTERN, description="The full id, which is a hash of the change and its base.")
]


class NoteRequest(RequestBody):
    note: str
    skill: str = Field("", description="The skill that it makes or is added to. Otherwise a short note is a memory.")
    lead: str = Field("", description="The id of the unverified proposal that it rewrites.")


class ApprovalRequest(RequestBody):
    files: dict[str, str] = Field({}, description="The files that the approver has edited, by path.")
    retiring: list[str] = Field([], description="The ids of the contradicted memories to remove.")
    revisions: list[str] = Field([], description="The revisions of the memories in `retiring`, as they were shown.")


class CleanApprovalRequest(RequestBody):
    ids: list[Annotated[str, StringConstraints(pattern=_FULL_ID_PATTERN)]]


class RejectionRequest(RequestBody):
    reason: str = ""
    state: ProposalState | Literal[""] = Field("", description="The proposal's state as it was shown.")


class RevisionRequest(RequestBody):
    revision: str = Field("", description="The current revision as it was shown. A stale one is refused.")


_EMPTY_REQUEST = RevisionRequest(revision="")


class KeepMemoryRequest(RequestBody):
    revisions: list[str] = Field(min_length=1, description="Of the kept and the removed memories, as they were shown.")
    removing: list[str] = Field([], description="The memories to remove. By default, all that contradict it.")


class KeepBothRequest(RequestBody):
    other: str = Field(description="The id of the memory that contradicts it.")
    text: str = Field(description="When each holds. It is added to both memories.")
    revisions: list[str] = Field(min_length=2, description="Of both memories, as they were shown.")


class EditMemoryRequest(RequestBody):
    text: str
    base: str = Field("", description="The revision that the edit started from, as the journey gives it.")


class EditSkillRequest(RequestBody):
    files: dict[str, str] = Field({}, description="The edited files, by path.")
    base: str = Field(min_length=8, description="The revision that the edit started from.")


@router.get("/proposals")
def list_proposals(expert: ExpertDependency, state: ProposalState = "pending") -> Sequence[ProposalSummary]:
    """List the proposals in one state, highest priority first."""
    return expert.review.list_summaries(state)


@router.post("/proposals", name="propose")
@requires_role("proposer")
def propose_note(expert: ExpertDependency, body: NoteRequest) -> TeachingResult:
    """Propose a note as a memory or a skill."""
    check_role("approver" if body.lead else "proposer")  # a rewrite closes the unverified proposal
    return expert.teach.learn_from_note(body.note, body.skill or None, body.lead or None)


@router.get("/proposals/{id}")
def show_proposal(expert: ExpertDependency, id: str) -> ProposalView:
    """Get a proposal's diff, evidence, checks, replay and model review."""
    return expert.review.show(id)


@router.get("/proposals/{id}/diff")
def get_complete_diff(expert: ExpertDependency, id: str) -> str:
    """Get a proposal's diff with every unchanged line and file."""
    return expert.review.get_complete_diff(id)


@router.post("/proposals/{id}/approve", name="approve")
def approve_proposal(expert: ExpertDependency, id: FullProposalId, body: ApprovalRequest) -> list[AuditEntry]:
    """Activate exactly this content, if its base revision is still active."""
    files = expert.review.get_proposal_files(id) | body.files if body.files else None
    return expert.review.approve(id, files, "new" if body.retiring else None, body.retiring, body.revisions)


@router.post("/proposals/{id}/reject", name="reject")
def reject_proposal(expert: ExpertDependency, id: FullProposalId, body: RejectionRequest) -> None:
    """Reject a proposal. Reflection sees the reason."""
    expert.review.reject(id, body.reason, body.state)


@router.post("/clean-approvals", name="approve_clean")
def approve_clean_imports(expert: ExpertDependency, body: CleanApprovalRequest) -> list[AuditEntry]:
    """Approve those of the given imported proposals that have no findings, in one decision."""
    return expert.review.approve_clean(body.ids)


@router.get("/journey", name="list_steps")
def list_history_entries(
    expert: ExpertDependency,
    kind: InstructionKind | Literal["dispute", "lead", "rejected", ""] = "",
    name: str = "",
    since: str = "",
    conversation: str = "",
    search: str = "",
    before: str = "",
    limit: Limit = 50,
    active: bool = False,
) -> Sequence[HistoryEntry]:
    """List the change history, latest first. `before` is the last id of the previous page."""
    return expert.journey.list(kind, name, since or None, conversation, search, limit, before or None, active)


@router.get("/threads", name="list_threads")
def list_timeline(expert: ExpertDependency, limit: Limit = 300, removals: bool = False) -> Sequence[TimelineEntry]:
    """List the latest memories and skills, oldest first, each with the conversation that it came from."""
    return expert.journey.list_timeline(limit, removals)


@router.get("/journey/{id}", name="show_step")
def show_history_entry(expert: ExpertDependency, id: str) -> HistoryEntryDetail:
    """Get a history entry with its diff."""
    return expert.journey.show(id)


@router.post("/journey/{id}/undo", name="undo")
def undo_history_entry(
    expert: ExpertDependency, id: str, body: RevisionRequest = _EMPTY_REQUEST
) -> Sequence[HistoryEntry]:
    """Revert an entry, with those that were decided with it."""
    return expert.journey.undo(id, body.revision)


@router.post("/journey/{id}/remove", name="remove")
def remove_instruction(expert: ExpertDependency, id: str, body: RevisionRequest = _EMPTY_REQUEST) -> HistoryEntry:
    """Remove the instruction that an entry changed, or dismiss an unverified proposal."""
    return expert.journey.remove(id, body.revision)


@router.get("/memories")
def list_memories(expert: ExpertDependency, search: str = "") -> Sequence[Memory]:
    """List the active memories, or the best matches for `search`."""
    return expert.memory.search(search) if search else expert.memory.list()


@router.get("/contradictions")
def list_contradictions(expert: ExpertDependency) -> Sequence[Sequence[Memory]]:
    """List the pairs of memories with an unresolved contradiction."""
    return expert.memory.list_contradictions()


@router.post("/memories/{id}/edit")
def edit_memory(expert: ExpertDependency, id: str, body: EditMemoryRequest) -> Memory:
    """Reword a memory."""
    return expert.memory.edit(id, body.text, body.base)


@router.post("/memories/{id}/remove")
def remove_memory(expert: ExpertDependency, id: str, body: RevisionRequest = _EMPTY_REQUEST) -> None:
    """Remove a memory."""
    expert.memory.remove(id, revisions=[body.revision])


@router.post("/memories/{id}/keep")
def keep_memory(expert: ExpertDependency, id: str, body: KeepMemoryRequest) -> Sequence[str]:
    """Resolve a contradiction in favour of this memory. The result lists the ids of those that were removed."""
    return expert.memory.keep(id, body.revisions, body.removing)


@router.post("/memories/{id}/keep-both")
def keep_both_memories(expert: ExpertDependency, id: str, body: KeepBothRequest) -> None:
    """Resolve a contradiction by keeping both memories, with a note on when each holds."""
    expert.memory.keep_both(id, body.other, body.text, body.revisions)


@router.get("/skills")
def list_skills(expert: ExpertDependency) -> Sequence[Skill]:
    """List the skills, including disabled ones."""
    return expert.skills.list()


@router.get("/skill-records", name="list_skill_records")
def list_skill_statistics(expert: ExpertDependency) -> Sequence[SkillStatistics]:
    """List the usage statistics of each revision of each skill."""
    return expert.skills.stats()


@router.get("/skills/{name}")
def show_skill(expert: ExpertDependency, name: str) -> SkillDetail:
    """Get a skill with its files."""
    return expert.skills.show(name)


@router.post("/skills/{name}/edit")
def edit_skill(expert: ExpertDependency, name: str, body: EditSkillRequest) -> Sequence[AuditEntry]:
    """Change some of a skill's files."""
    skill = expert.skills.show(name)
    changes = expert.skills.prepare_edit(skill.name, skill.files | body.files, body.base)
    return expert.skills.apply_changes(changes, "edit")
