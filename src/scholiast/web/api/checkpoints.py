"""Routes for workspace checkpoints. They read and write the owner's files, so all need the owner's role."""

from collections.abc import Sequence
from dataclasses import replace

from fastapi import APIRouter
from pydantic import Field

from scholiast.agent.checkpoints.preview import RestorePreview
from scholiast.agent.checkpoints.restore import RestoreResult
from scholiast.agent.checkpoints.service import Checkpoint
from scholiast.web.routing import ExpertDependency, JsonRoute, RequestBody, requires_role

router = APIRouter(route_class=JsonRoute, prefix="/checkpoints", tags=["Checkpoints"])


class RestoreRequest(RequestBody):
    version: str = Field(min_length=1, description="That of the preview. The request fails if a file changed since.")
    paths: list[str] = Field([], description="Restore only these paths, relative to the workspace.")


@router.get("")
@requires_role("owner")
def list_checkpoints(expert: ExpertDependency) -> Sequence[Checkpoint]:
    """List the checkpoints, newest first."""
    return expert.checkpoints.list()


@router.get("/{id}")
@requires_role("owner")
def preview_restore(expert: ExpertDependency, id: str) -> RestorePreview:
    """Get what restoring a checkpoint would change now."""
    preview = expert.checkpoints.preview(id)
    return replace(preview, diff=expert.services.redactor(preview.diff))


@router.post("/{id}/restore")
@requires_role("owner")
def restore_checkpoint(expert: ExpertDependency, id: str, body: RestoreRequest) -> RestoreResult:
    """Restore a checkpoint. The current files are checkpointed first, as `undo_id`."""
    return expert.checkpoints.restore(id, body.paths, body.version)
