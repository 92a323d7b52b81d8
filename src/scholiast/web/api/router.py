"""The JSON API. The first line of each operation's docstring is its entry in the reference.

A route's `name` is its OpenAPI operation id, which generated clients depend on.
"""

from typing import Any

from fastapi import APIRouter, Depends
from fastapi.security import HTTPBearer

from scholiast.web.api import (
    board,
    checkpoints,
    conversations,
    curriculum,
    disputes,
    experts,
    feedback,
    instructions,
    jobs,
    knowledge,
    progress,
    sources,
    thread,
    turns,
)

_ERROR_SCHEMA = {"type": "object", "required": ["error"], "properties": {"error": {"type": "string"}}}
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"description": description, "content": {"application/json": {"schema": _ERROR_SCHEMA}}}
    for status, description in {
        400: "The request is invalid, so repeating it cannot help.",
        401: "The token is missing or wrong.",
        403: "The host, the origin or the token's role is not allowed.",
        404: "The resource does not exist.",
        409: "The request conflicts with the current state. No instruction was changed.",
        422: "A parameter or the body does not fit the schema.",
        502: "The chat model gave no reply.",
        503: "The database is unavailable.",
    }.items()
}
_ERROR_RESPONSES[413] = {"description": "The request is over the limit.", "content": {"text/plain": {}}}

# `AuthenticationMiddleware` checks the token. This dependency only declares it in the schema.
router = APIRouter(dependencies=[Depends(HTTPBearer(auto_error=False))], responses=_ERROR_RESPONSES)
router.include_router(knowledge.router)
router.include_router(thread.router)
router.include_router(sources.router)
router.include_router(disputes.router)
router.include_router(feedback.router)
router.include_router(instructions.router)
router.include_router(turns.router)
router.include_router(conversations.router)
router.include_router(curriculum.router)
router.include_router(progress.router)
router.include_router(jobs.router)
router.include_router(board.router)
router.include_router(checkpoints.router)
router.include_router(experts.router)
