"""The MCP server over HTTP. It listens on loopback only, and requires a bearer token."""

import secrets
from collections.abc import Callable

from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from scholiast.core.http_server import create_loopback_listener, load_or_create_token, run_server
from scholiast.core.identity import act_as, require_explicit_actor
from scholiast.expert import Expert
from scholiast.mcp.server import create_mcp_server


def get_bearer_token(expert: Expert, renew: bool = False) -> str:
    """Return the MCP token of `expert`. Create a new one if there is none, or if `renew` is true."""
    return load_or_create_token(expert.services.directory / "mcp-token", renew)


def serve_mcp_http(expert: Expert, port: int, on_ready: Callable[[str], object]) -> None:
    """Serve `expert` on `port` until interrupted. `on_ready` receives the server's URL."""
    get_bearer_token(expert)
    listener, hosts = create_loopback_listener(port)
    # A web page can reach loopback too, from its own origin or by DNS rebinding.
    security = TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=[f"http://{host}" for host in hosts])
    mcp_app = create_mcp_server(expert).streamable_http_app(json_response=True, transport_security=security)

    async def authenticate_request(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or _has_valid_token(scope, expert):
            await mcp_app(scope, receive, send)
        else:
            response = PlainTextResponse("This needs the bearer token.", 401, {"WWW-Authenticate": "Bearer"})
            await response(scope, receive, send)

    on_ready(f"http://{hosts[0]}/mcp")
    with require_explicit_actor(), act_as(None):
        run_server(listener, authenticate_request)


def _has_valid_token(scope: Scope, expert: Expert) -> bool:
    """The token file is read for each request, so that a renewal revokes the old token immediately."""
    authorization = dict(scope.get("headers", ())).get(b"authorization", b"")
    scheme, _, token = authorization.partition(b" ")
    return scheme.lower() == b"bearer" and secrets.compare_digest(token.strip(), get_bearer_token(expert).encode())
