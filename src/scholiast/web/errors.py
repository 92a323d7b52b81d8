"""Converting an exception to an error page or a JSON error."""

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from scholiast.core.errors import MisuseError, NotFoundError, ScholiastError
from scholiast.core.serialization import to_json
from scholiast.models.messages import ModelError
from scholiast.store.database import StoreError
from scholiast.web.rendering import render_page

HANDLED_ERRORS = (ScholiastError, OSError, HTTPException, RequestValidationError)

_MAX_VALIDATION_ERRORS = 5
_STATUS_CODES = {MisuseError: 400, NotFoundError: 404, ModelError: 502, StoreError: 503}
_DEFAULT_STATUS_CODE = 409


async def handle_error(request: Request, error: Exception, path: str = "") -> Response:
    """Return the response for `error`. `path`, by default the request's path within its app, determines the format."""
    status_code, reason = _describe_error(error)
    path = path or request.scope["path"].removeprefix(request.scope.get("root_path", ""))
    if path.startswith(("/api/", "/static/")):
        headers = error.headers if isinstance(error, HTTPException) else None
        return Response(to_json({"error": reason}), status_code, headers, "application/json")
    return render_page(request, "error", status_code, reason=reason)


def _describe_error(error: Exception) -> tuple[int, str]:
    """Return the status code and the message for `error`."""
    if isinstance(error, HTTPException):
        return error.status_code, f"{error.detail}."
    if isinstance(error, RequestValidationError):
        problems = error.errors()[:_MAX_VALIDATION_ERRORS]
        return 422, " ".join(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}." for problem in problems)
    for error_type, status_code in _STATUS_CODES.items():
        if isinstance(error, error_type):
            return status_code, str(error)
    return _DEFAULT_STATUS_CODE, str(error)
