"""Routes for the experts of the home and for this expert's chat model. All of them need the owner's role."""

from fastapi import APIRouter
from pydantic import Field

from scholiast.admin.model_connection import ModelConnection, ModelTest, describe_model_connection, list_model_settings
from scholiast.admin.registry import ExpertProfile, ExpertRegistry
from scholiast.web.routing import ExpertDependency, JsonRoute, RequestBody, SessionsDependency, requires_role
from scholiast.web.streams import EventStream

router = APIRouter(route_class=JsonRoute, tags=["Settings"])


class NewExpertRequest(RequestBody):
    name: str = Field(min_length=1)
    persona: str = Field("", description="Who the expert is and how it works.")
    copy_model: bool = Field(False, description="Give it this expert's chat model, instead of the home's.")


class ModelRequest(RequestBody):
    name: str = Field(description="PROVIDER:NAME")
    base_url: str = Field("", description="The server's URL. Empty for the provider's usual one.")
    api_key: str = Field("", description="If empty, the stored key is kept for the same provider and URL only.")


@router.get("/experts")
@requires_role("owner")
def list_experts(expert: ExpertDependency) -> list[ExpertProfile]:
    """List the experts of the home. Each has this API under `/experts/NAME/api`."""
    registry = ExpertRegistry(expert.home)
    return [registry.get_profile(name) for name in registry.list_names()]


@router.post("/experts")
@requires_role("owner")
def create_expert(expert: ExpertDependency, body: NewExpertRequest) -> ExpertProfile:
    """Create an expert."""
    has_model = body.copy_model and expert.settings.model.name
    settings = list_model_settings(expert.settings.model) if has_model else {}
    return ExpertRegistry(expert.home).create_expert(body.name.strip() or " ", settings, body.persona.strip() or None)


@router.get("/model")
@requires_role("owner")
def show_model(expert: ExpertDependency) -> ModelConnection:
    """Get the chat model's name and address. Its key is never returned."""
    return describe_model_connection(expert.settings.model)


@router.post("/model", response_class=EventStream)
@requires_role("owner")
async def connect_model(expert: ExpertDependency, sessions: SessionsDependency, body: ModelRequest) -> EventStream:
    """Test a chat model, and save it for this expert if it responds. The last line is a `ModelTest` or an `Error`."""

    def switch_model(_: EventStream) -> ModelTest:
        warning = expert.connect_model(body.name, body.base_url, body.api_key)
        sessions.close_idle_sessions()  # they hold the previous model
        return ModelTest(expert.settings.model.name, warning)

    return EventStream(switch_model)


@router.post("/model/test", name="test_model", response_class=EventStream)
@requires_role("owner")
async def check_model(expert: ExpertDependency) -> EventStream:
    """Send one small request to the chat model. The last line is a `ModelTest` or an `Error`."""
    return EventStream(lambda _: ModelTest(expert.settings.model.name, expert.test_model()))
