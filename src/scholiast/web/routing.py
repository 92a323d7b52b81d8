"""The dependencies, parameter types and role checks that the routes share."""

from collections.abc import Callable
from functools import wraps
from inspect import iscoroutinefunction
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel

from scholiast.core.identity import ActorRole, get_current_actor
from scholiast.core.serialization import to_json
from scholiast.expert import Expert
from scholiast.sessions import SessionManager

MAX_UPLOAD_BYTES = 100 << 20


async def _get_expert(request: Request) -> Any:
    return request.app.state.expert


async def _get_sessions(request: Request) -> Any:
    return request.app.state.sessions


ExpertDependency = Annotated[Expert, Depends(_get_expert)]
SessionsDependency = Annotated[SessionManager, Depends(_get_sessions)]
Limit = Annotated[int, Query(ge=1, le=500)]
Offset = Annotated[int, Query(ge=0, le=2**31 - 1)]
EntryId = Annotated[int, Query(ge=0, le=2**53)]


class RequestBody(BaseModel, extra="forbid", strict=True):
    """An unknown field is an error."""


def check_role(role: ActorRole) -> None:
    """Respond with status 403 unless the current actor has `role` or a higher one."""
    actor = get_current_actor()
    if not actor.has_role(role):
        raise HTTPException(403, f"This takes the role {role}, and your token has the role {actor.role}")


def requires_role[Endpoint: Callable[..., Any]](role: ActorRole) -> Callable[[Endpoint], Endpoint]:
    """Return a decorator that makes `role` the minimum role of an endpoint."""

    def set_role(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["role"] = role
        return endpoint

    return set_role


class JsonRoute(APIRoute):
    """Checks the actor's role, and serializes the result as `--json` does, which preserves any source or skill text.

    Without `requires_role`, a GET requires a reader and any other method an approver.
    """

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        default_role: ActorRole = "reader" if "GET" in options["methods"] else "approver"
        role: ActorRole = getattr(endpoint, "role", default_role)

        async def authorize_request() -> None:
            check_role(role)

        options["dependencies"] = [*(options.get("dependencies") or ()), Depends(authorize_request)]
        options["openapi_extra"] = {**(options.get("openapi_extra") or {}), "x-role": role}

        @wraps(endpoint)
        def serialize_result(*args: Any, **kwargs: Any) -> Response:
            result = endpoint(*args, **kwargs)
            return result if isinstance(result, Response) else Response(to_json(result), media_type="application/json")

        super().__init__(path, endpoint if iscoroutinefunction(endpoint) else serialize_result, **options)
