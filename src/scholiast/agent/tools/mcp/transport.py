"""Opening an MCP client over stdio or Streamable HTTP."""

import logging
import os
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TextIO, cast

import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from scholiast.agent.tools.mcp.errors import SERVER_ERRORS, describe_error
from scholiast.core.settings.schema import McpServerSettings

RESPONSE_TIMEOUT_SECONDS = 30  # for every request except a tool call
CALL_TIMEOUT_SECONDS = 300

_MAX_STDERR_BYTES = 1000
_SUPERVISOR_PATH = Path(__file__).with_name("supervisor.py")

# Without a handler, the SDK's warnings go to the terminal unredacted, with whatever a server printed.
logging.getLogger("mcp").addHandler(logging.NullHandler())


@asynccontextmanager
async def open_client(server: McpServerSettings, auth: httpx2.Auth | None) -> AsyncIterator[Client]:
    """Connect to `server`. If its command fails to start, the error ends with the command's standard error."""
    async with AsyncExitStack() as stack:
        if server.url:
            timeout = httpx2.Timeout(RESPONSE_TIMEOUT_SECONDS, read=CALL_TIMEOUT_SECONDS)
            http_client = httpx2.AsyncClient(headers=server.headers, timeout=timeout, auth=auth)
            await stack.enter_async_context(http_client)
            transport = streamable_http_client(server.url, http_client=http_client, keep_open_on_network_error=True)
            stderr_file = None
        else:
            stderr_file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            transport = stdio_client(_create_stdio_parameters(server), cast("TextIO", stderr_file))
        try:
            client = Client(transport, read_timeout_seconds=RESPONSE_TIMEOUT_SECONDS, cache=None)
            await stack.enter_async_context(client)
        except SERVER_ERRORS as error:
            if stderr_file is None or stderr_file.tell() == 0:
                raise
            stderr_file.seek(max(stderr_file.tell() - _MAX_STDERR_BYTES, 0))
            stderr_text = stderr_file.read().decode(errors="replace").strip()
            raise ConnectionError(f"{describe_error(error)}. Its standard error ends with: {stderr_text}") from error
        yield client


def _create_stdio_parameters(server: McpServerSettings) -> StdioServerParameters:
    command = [server.command, *server.args]
    if sys.platform != "win32":  # on Windows, the SDK puts the server in a job object
        command = [sys.executable, "-I", "-S", str(_SUPERVISOR_PATH), str(os.getpid()), *command]
    # The working directory is not the workspace, where the agent could write a module for the server to load.
    return StdioServerParameters(command=command[0], args=command[1:], env=server.env, cwd=os.path.expanduser("~"))
