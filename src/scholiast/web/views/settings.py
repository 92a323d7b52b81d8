"""The Settings pages: the chat model and the experts of the home."""

from fastapi import APIRouter, Request, Response

from scholiast.admin.model_connection import describe_model_connection
from scholiast.admin.registry import ExpertRegistry
from scholiast.models.provider_registry import PROVIDERS
from scholiast.web.rendering import render_page
from scholiast.web.routing import ExpertDependency, check_role

router = APIRouter()


@router.get("/settings")
def show_model_page(request: Request, expert: ExpertDependency) -> Response:
    check_role("owner")
    connection = describe_model_connection(expert.settings.model)
    return render_page(request, "model", connection=connection, providers=PROVIDERS)


@router.get("/settings/experts")
def show_experts_page(request: Request, expert: ExpertDependency) -> Response:
    """This opens no other expert, so that a damaged one does not hide the rest."""
    check_role("owner")
    names = ExpertRegistry(expert.home).list_names()
    return render_page(request, "experts", names=names, experts_url=f"{request.scope['host_path']}/experts/")
