"""The middleware that checks the host, origin and token of every request, and sets the current actor."""

import hashlib
from collections.abc import Callable, Sequence

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scholiast.core.errors import ScholiastError
from scholiast.core.identity import Person, act_as
from scholiast.knowledge.http_fetch import USER_AGENT
from scholiast.web.sign_in import STYLESHEET_PATH, create_refusal_response, create_stylesheet_response

_COOKIE_NAME = "scholiast"
_COOKIE_MAX_AGE_SECONDS = 365 * 24 * 3600
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class AuthenticationMiddleware:
    """A browser sends a host's cookies to every port of it, so any other local server could receive this one.

    The cookie is therefore restricted to a path that is derived from the token, and the pages are served under it.
    """

    def __init__(
        self, app: ASGIApp, origins: Sequence[str], authenticate_token: Callable[[str], Person | None]
    ) -> None:
        self._app = app
        self._origins = origins
        self._hosts = [origin.partition("://")[2] for origin in origins]
        self._authenticate_token = authenticate_token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_SECURITY_HEADERS)
                headers["Cache-Control"] = "private, no-cache" if "etag" in headers else "no-store"
            await send(message)

        if scope["type"] != "http":
            return
        request = HTTPConnection(scope)
        try:
            early_response = await run_in_threadpool(self._intercept_request, request)
        except ScholiastError:
            early_response = create_refusal_response(
                request, 503, "The database does not answer, so the token cannot be checked."
            )
        with act_as(scope.get("user")):
            await (early_response or self._app)(scope, receive, send_with_security_headers)

    def _intercept_request(self, request: HTTPConnection) -> Response | None:
        """Return an error or a sign-in response, or None to pass `request` to the app with `scope["user"]` set."""
        headers = request.headers
        query_token = request.query_params.get("token", "").rpartition("token=")[2].strip()  # it can be a pasted link
        if headers.get("host", "").lower() not in self._hosts:
            return create_refusal_response(
                request, 403, "This server does not answer to that host name. See --origin in `scholiast serve -h`."
            )
        if headers.get("user-agent") == USER_AGENT:
            return create_refusal_response(request, 403, "An expert's own tools may not use this server.")
        is_cross_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if headers.get("origin", self._origins[0]) not in self._origins or (is_cross_site and not query_token):
            return create_refusal_response(
                request, 403, "Other sites may not use this server. Open the link that `scholiast serve` printed."
            )
        if request.scope["path"] == STYLESHEET_PATH:
            return create_stylesheet_response()
        token = query_token or _get_header_token(request)
        person = self._authenticate_token(token) if token else None
        if person is None:
            return create_refusal_response(
                request, 401, "This needs the token. Open the link that `scholiast serve` printed."
            )
        request.scope["user"] = person
        # The hashed text must not change: it determines the path of existing cookies and bookmarks.
        base_path = "/" + hashlib.sha256(f"room {token}".encode()).hexdigest()[:10]
        if query_token and request.scope["path"] == "/":
            return self._create_sign_in_response(request, token, base_path)
        if request.scope["path"].startswith(f"{base_path}/"):
            request.scope["root_path"] = base_path
        return None

    def _create_sign_in_response(self, request: HTTPConnection, token: str, base_path: str) -> Response:
        """Move `token` from the URL to a cookie. After a cross-site link, a redirect would be cross-site too."""
        is_cross_site = request.headers.get("sec-fetch-site", "none") != "none"
        if is_cross_site:
            html = f'<!doctype html><meta http-equiv="refresh" content="0; url={base_path}/"><title>Scholiast</title>'
            response = Response(html, media_type="text/html")
        else:
            response = RedirectResponse(f"{base_path}/", 303)
        is_secure = f"https://{request.headers['host'].lower()}" in self._origins
        response.set_cookie(
            _COOKIE_NAME,
            token,
            _COOKIE_MAX_AGE_SECONDS,
            path=base_path,
            secure=is_secure,
            httponly=True,
            samesite="strict",
        )
        return response


def _get_header_token(request: HTTPConnection) -> str:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    return credentials.strip() if scheme.lower() == "bearer" else request.cookies.get(_COOKIE_NAME, "")
