"""Creating and serving the web app."""

import asyncio
import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from scholiast.core.errors import MisuseError
from scholiast.core.http_server import create_loopback_listener, load_or_create_token, run_server
from scholiast.core.identity import Person, act_as, get_current_actor, require_explicit_actor
from scholiast.expert import Expert
from scholiast.sessions import SessionManager
from scholiast.web import pages
from scholiast.web.api.router import router as api_router
from scholiast.web.authentication import AuthenticationMiddleware
from scholiast.web.errors import HANDLED_ERRORS, handle_error
from scholiast.web.expert_host import ExpertHost
from scholiast.web.render_queue import MAX_CONCURRENT_RENDERS
from scholiast.web.views.router import router as page_router

_MAX_BODY_BYTES = 8 << 20


def serve_web_app(
    expert: Expert, port: int, origins: Sequence[str], renew_token: bool, on_ready: Callable[[str], object]
) -> None:
    """Serve `expert` on `port` until interrupted. It must be opened with `relay_progress` as its `on_progress`.

    `origins` are those of reverse proxies. `on_ready` receives the sign-in link, whose token belongs to the caller.
    """
    proxy_origins = [_normalize_origin(origin) for origin in origins]
    token_path = expert.services.directory / "web-token"
    owner_token = load_or_create_token(token_path, renew_token)
    listener, hosts = create_loopback_listener(port)
    allowed_origins = [f"http://{host}" for host in hosts] + proxy_origins
    owner = get_current_actor()

    def authenticate_token(token: str) -> Person | None:
        if secrets.compare_digest(token.encode(errors="replace"), load_or_create_token(token_path).encode()):
            return owner
        return expert.team.find_member_by_token(token)

    # Only the middleware sets an actor, so code that runs outside a request cannot act as the owner.
    with require_explicit_actor(), act_as(None), closing(ExpertHost(expert, create_app)) as app:
        threading.Thread(target=pages.warm_caches, args=[expert], daemon=True).start()
        on_ready(f"http://{hosts[0]}/?token={owner_token}")
        run_server(listener, AuthenticationMiddleware(app, allowed_origins, authenticate_token))


def create_app(expert: Expert, sessions: SessionManager) -> FastAPI:
    """Create the app, without authentication."""
    app = FastAPI(
        title="Scholiast",
        version=version("scholiast"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # these two pages load their scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        max_body_size=_MAX_BODY_BYTES,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers=dict.fromkeys(HANDLED_ERRORS, handle_error),
    )
    app.state.expert = expert
    app.state.sessions = sessions
    app.state.exam_reports = {}  # the latest `ReportCard` of each exam, by its name
    app.state.render_slots = asyncio.Semaphore(MAX_CONCURRENT_RENDERS)
    # Without a prefix here, FastAPI would build the schema of every API route an extra time, to validate its path.
    app.include_router(api_router, prefix="/api")
    app.include_router(page_router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    return app


def _normalize_origin(origin: str) -> str:
    url = urlsplit(origin.lower())
    if url.scheme not in ("http", "https") or not url.netloc or url.path.strip("/"):
        raise MisuseError(f"{origin} is not an origin. Give one such as https://scholiast.example.org.")
    return f"{url.scheme}://{url.netloc}"
