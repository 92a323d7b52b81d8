"""What the web server and the MCP server share: a loopback socket, and a token that the agent's tools cannot read."""

import secrets
import socket
from pathlib import Path
from typing import Any

from scholiast.core.errors import ScholiastError
from scholiast.core.paths import write_private_file

_LOOPBACK_ADDRESS = "127.0.0.1"
_MIN_TOKEN_LENGTH = 20


def generate_token() -> str:
    """Return a new access token. Redaction recognizes its prefix, so a pasted link is never sent to a model."""
    return f"scholiast_{secrets.token_hex(24)}"


def load_or_create_token(path: Path, renew: bool = False) -> str:
    """Return the token in the file `path`. Write a new one first if the file is missing or `renew` is true."""
    if renew or not path.exists():
        write_private_file(path, generate_token().encode())
    token = path.read_text(encoding="utf-8", errors="replace").strip()
    if len(token) < _MIN_TOKEN_LENGTH:
        raise ScholiastError(f"The token in {path} is too short. Delete the file to generate a new token.")
    return token


def create_loopback_listener(port: int) -> tuple[socket.socket, list[str]]:
    """Listen on `port`. Return the socket, and the values that a request's Host header may have."""
    try:
        listener = socket.create_server((_LOOPBACK_ADDRESS, port))
    except OSError as error:
        raise ScholiastError(f"Cannot listen on port {port}: {error.strerror}. Give another with --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets this only on sockets that it creates
    bound_port = listener.getsockname()[1]
    return listener, [f"{host}:{bound_port}" for host in (_LOOPBACK_ADDRESS, "localhost")]


def run_server(listener: socket.socket, app: Any) -> None:
    """Serve the ASGI application `app` on `listener` until the process is interrupted."""
    import uvicorn

    config = uvicorn.Config(
        app,
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=2,
        log_level="warning",
        access_log=False,
        server_header=False,
    )
    uvicorn.Server(config).run([listener])
