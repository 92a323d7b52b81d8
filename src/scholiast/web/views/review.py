"""The Review pages: proposals and conflicts."""

from collections.abc import Iterator
from typing import Literal

from fastapi import APIRouter, Request, Response

from scholiast.expert import Expert
from scholiast.instructions.authors import format_evidence_source
from scholiast.instructions.proposals import ProposalState
from scholiast.learning.proposal_views import ProposalView
from scholiast.web.diffs import DiffView, LineComment
from scholiast.web.rendering import render_page
from scholiast.web.routing import ExpertDependency, Offset

_FINDING_STYLES = {"high": "bad", "medium": "warn"}
_DIRECTION_STYLES = {"loosens": "bad", "tightens": "good", "unknown": "warn"}

router = APIRouter()


@router.get("/review")
def show_review_page(
    request: Request, expert: ExpertDependency, id: str = "", state: ProposalState = "pending"
) -> Response:
    queue = expert.review.list_summaries(state)
    proposal = expert.review.show(id or queue[0].id) if id or queue else None
    diff_view = None
    if proposal:
        diff_view = DiffView(expert.review.get_complete_diff(proposal.id), list(_create_comments(proposal)))
    return render_page(
        request,
        "review",
        queue=queue,
        proposal=proposal,
        diff_view=diff_view,
        finding_styles=_FINDING_STYLES,
        direction_styles=_DIRECTION_STYLES,
        format_evidence_source=format_evidence_source,
        files=expert.review.get_proposal_files(proposal.id) if proposal else {},
        dependent_jobs=expert.jobs.find_jobs_stopped_by(proposal) if proposal else (),
        state=state,
        clean_imports=expert.review.list_clean_imports(),
        conflict_count=_count_conflicts(expert),
    )


@router.get("/review/conflicts")
def show_conflicts_page(
    request: Request, expert: ExpertDependency, state: Literal["open", "all"] = "open", offset: Offset = 0, id: str = ""
) -> Response:
    """With `id`, the page shows only that dispute."""
    return render_page(
        request,
        "conflicts",
        contradictions=() if id else expert.memory.list_contradictions(),
        disputes=[expert.disputes.show(id)] if id else expert.disputes.list(state, compare=False),
        state="all" if id else state,
        offset=offset,
        uncompared_count=0 if id else expert.disputes.count_uncompared_passages(),
        conflict_count=_count_conflicts(expert),
    )


def _count_conflicts(expert: Expert) -> int:
    return expert.memory.count_contradictions() + expert.disputes.count_open_disputes()


def _create_comments(proposal: ProposalView) -> Iterator[LineComment]:
    """Yield a comment for each line that the page cites. The diff of a memory is too short to need any."""
    if proposal.kind == "memory":
        return
    for change in proposal.permission_changes:
        line = change.new_line or change.old_line
        yield LineComment(
            change.file,
            line,
            not change.new_line,
            change.label,
            change.reason,
            _DIRECTION_STYLES.get(change.direction, ""),
        )
    for finding in proposal.list_other_findings():
        style = _FINDING_STYLES.get(finding.level, "")
        yield LineComment(finding.file, finding.line, False, finding.level, finding.reason, style)
