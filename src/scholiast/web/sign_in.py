"""The responses to a request that is refused before it reaches the app. They disclose nothing about any expert."""

from pathlib import Path

from starlette.requests import HTTPConnection
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, Response

from scholiast.web.rendering import render_fragment

STYLESHEET_PATH = "/sign-in.css"


def create_refusal_response(request: HTTPConnection, status_code: int, reason: str) -> Response:
    """Return the sign-in page if a browser requested a page, and otherwise a JSON error with `reason`."""
    headers = {"WWW-Authenticate": "Bearer"} if status_code == 401 else None
    if "text/html" not in request.headers.get("accept", "") or "/api/" in request.scope["path"]:
        return JSONResponse({"error": reason}, status_code, headers)
    has_wrong_token = status_code == 401 and "token" in request.query_params
    html = render_fragment(
        "sign_in", status_code=status_code, reason=reason, has_wrong_token=has_wrong_token, stylesheet=STYLESHEET_PATH
    )
    return HTMLResponse(html, status_code, headers)


def create_stylesheet_response() -> Response:
    """Return the style sheet of the sign-in page, the only file that needs no token."""
    return FileResponse(Path(__file__).with_name("static") / "sign-in.css")
