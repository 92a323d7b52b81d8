"""The MCP connections of one expert, which its conversations share, and the thread that runs them."""

from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack

import anyio
from anyio.abc import TaskGroup, TaskStatus
from anyio.from_thread import start_blocking_portal

from scholiast.agent.tools.mcp.connection import ServerConnection
from scholiast.agent.tools.mcp.oauth import OAuthService
from scholiast.core.cancellation import get_cancellation_token
from scholiast.core.errors import ScholiastError
from scholiast.core.settings.schema import McpServerSettings


class ConnectionPool:
    """A connection opens on first use, and stays open until `close`."""

    def __init__(self, servers: Mapping[str, McpServerSettings], oauth: OAuthService) -> None:
        self._resources = ExitStack()
        self._portal = self._resources.enter_context(start_blocking_portal())
        self._resources.callback(self._portal.call, self._portal.stop, True)
        _, task_group = self._portal.start_task(_run_task_group)
        self.connections = [ServerConnection(name, server, oauth, task_group) for name, server in servers.items()]
        self._resources.callback(self._portal.call, self._close_connections)

    def submit[T](self, function: Callable[[], Awaitable[T]]) -> Future[T]:
        """Start `function` on the event loop of the connections."""
        try:
            return self._portal.start_task_soon(function)
        except RuntimeError as error:
            raise ScholiastError("The expert is closed, and so are its MCP connections.") from error

    def close(self) -> None:
        """Close every connection, and wait until the server processes have exited."""
        self._resources.close()

    async def _close_connections(self) -> None:
        async with anyio.create_task_group() as task_group:
            for connection in self.connections:
                task_group.start_soon(connection.close)


def wait_for_result[T](future: Future[T]) -> T:
    """Return the result of `future`. Cancelling the turn, or Ctrl-C, cancels its task."""
    try:
        with get_cancellation_token().interrupt_with(future.cancel):
            return future.result()
    finally:
        future.cancel()


async def _run_task_group(task_status: TaskStatus[TaskGroup]) -> None:
    async with anyio.create_task_group() as task_group:
        task_status.started(task_group)
        await anyio.sleep_forever()
