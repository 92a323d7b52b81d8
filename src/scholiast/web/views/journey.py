"""The Journey pages."""

from fastapi import APIRouter, Request, Response

from scholiast.web.rendering import render_page
from scholiast.web.routing import ExpertDependency

_PAGE_SIZE = 50
_RADIAL_ENTRY_COUNT = 72

router = APIRouter()


@router.get("/journey")
def show_history_page(
    request: Request,
    expert: ExpertDependency,
    kind: str = "",
    name: str = "",
    since: str = "",
    conversation: str = "",
    search: str = "",
    before: str = "",
    active: bool = False,
) -> Response:
    entries = expert.journey.list(
        kind, name, since or None, conversation, search, _PAGE_SIZE + 1, before or None, active
    )
    return render_page(
        request,
        "history",
        entries=entries[:_PAGE_SIZE],
        has_more=len(entries) > _PAGE_SIZE,
        filters={
            "kind": kind,
            "name": name,
            "since": since,
            "conversation": conversation,
            "search": search,
            "active": active,
        },
    )


@router.get("/journey/radial")
def show_radial_timeline_page(request: Request, expert: ExpertDependency) -> Response:
    timeline = expert.journey.list_timeline(_RADIAL_ENTRY_COUNT, removals=True)
    return render_page(request, "radial_timeline", timeline=timeline)


@router.get("/journey/step")
def show_history_entry_page(request: Request, expert: ExpertDependency, id: str) -> Response:
    entry = expert.journey.show(id, whole_files=True)
    return render_page(
        request,
        "history_entry",
        entry=entry,
        instruction=expert.journey.get_active_instruction(entry),
        dependent_jobs=() if entry.kind == "dispute" else expert.jobs.find_dependent_jobs(entry.kind, entry.name),
    )
