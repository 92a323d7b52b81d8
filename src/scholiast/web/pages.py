"""The HTML pages. Each reads from the expert and renders a template; all changes go through the JSON API."""

from contextlib import suppress

from fastapi import APIRouter, Request, Response

from scholiast.core.errors import ScholiastError
from scholiast.expert import Expert
from scholiast.web.rendering import render_page

router = APIRouter(include_in_schema=False)


def warm_caches(expert: Expert) -> None:
    """Load the data that the pages keep in memory, so that the first request does not wait for it."""
    with suppress(ScholiastError):  # the page that needs the data reports the error
        expert.concepts.map()
        expert.concepts.list(1)
        expert.search("ready", rerank=False)
        expert.journey.list(search="ready", limit=10**9)


@router.get("/reference")
def show_api_reference_page(request: Request) -> Response:
    return render_page(request, "reference", schema=request.app.openapi())
