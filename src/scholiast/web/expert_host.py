"""Serving the other experts of the home to the owner, each through an app of its own under `/experts/NAME/`."""

import re
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from fastapi import FastAPI, HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from scholiast.core.errors import ScholiastError
from scholiast.expert import Expert
from scholiast.sessions import SessionManager
from scholiast.web.errors import handle_error
from scholiast.web.routing import check_role
from scholiast.web.streams import relay_progress

_EXPERT_PATH = re.compile(r"/experts/([^/]+)(?=/)")


class ExpertHost:
    """An ASGI app that dispatches each request to the app of its expert. An expert stays open until `close`."""

    def __init__(self, expert: Expert, create_app: Callable[[Expert, SessionManager], FastAPI]) -> None:
        self._create_app = create_app
        self._expert = expert
        self._resources = ExitStack()
        self._lock = threading.Lock()
        self._default_app = self._start_app(expert)
        self._apps = {expert.name: self._default_app}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        root_path = scope["host_path"] = scope.get("root_path", "")
        app = self._default_app
        if match := _EXPERT_PATH.match(scope["path"], len(root_path)):
            try:
                check_role("owner")  # a team member's token is valid for one expert
                app = self._apps.get(match[1]) or await run_in_threadpool(self._open_app, match[1])
            except (HTTPException, ScholiastError, OSError) as error:
                request = Request({**scope, "app": app})
                response = await handle_error(request, error, scope["path"][match.end() :])
                await response(scope, receive, send)
                return
            scope["root_path"] = root_path + match[0]
        await app(scope, receive, send)

    def close(self) -> None:
        self._resources.close()

    def _open_app(self, name: str) -> FastAPI:
        name = name.lower()
        with self._lock:
            if name not in self._apps:
                expert = Expert.open(name, self._expert.home.path, relay_progress, create=False)
                self._apps[name] = self._start_app(self._resources.enter_context(expert))
            return self._apps[name]

    def _start_app(self, expert: Expert) -> FastAPI:
        sessions = self._resources.enter_context(closing(SessionManager(expert, Path.cwd())))
        return self._create_app(expert, sessions)
