"""The connection to one MCP server, which is reopened when it is lost. All of it runs on the pool's event loop."""

from contextlib import suppress
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup, TaskStatus
from mcp import Client, MCPError
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, UserAuth
from mcp_types import METHOD_NOT_FOUND, CallToolResult, Tool as RemoteTool
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from scholiast.agent.tools.mcp.errors import SERVER_ERRORS, describe_error, unwrap_error
from scholiast.agent.tools.mcp.oauth import OAuthService
from scholiast.agent.tools.mcp.transport import open_client
from scholiast.core.errors import ScholiastError
from scholiast.core.settings.schema import McpServerSettings
from scholiast.models.messages import JsonObject

_CLOSE_TIMEOUT_SECONDS = 5


@dataclass
class _Session:
    client: Client
    active_call_count: int = 0
    close_requested: anyio.Event = field(default_factory=anyio.Event)
    closed: anyio.Event = field(default_factory=anyio.Event)


class ServerConnection:
    """Its methods raise `ScholiastError` if the server fails."""

    def __init__(self, name: str, settings: McpServerSettings, oauth: OAuthService, task_group: TaskGroup) -> None:
        self.name = name
        self.settings = settings
        self.session_count = 0  # how many sessions have been opened; a new one has none of the server's earlier state
        self._oauth = oauth
        self._auth: UserAuth | None = None
        self._task_group = task_group
        self._session: _Session | None = None
        self._lock = anyio.Lock()

    async def list_tools(self) -> list[RemoteTool]:
        tools_by_name: dict[str, RemoteTool] = {}
        seen_cursors: set[str | None] = set()
        cursor = None
        try:
            session = await self._ensure_session()
            while cursor not in seen_cursors:  # an empty string is a valid cursor, and a faulty server may repeat one
                seen_cursors.add(cursor)
                page = await session.client.list_tools(cursor=cursor)
                tools_by_name |= {tool.name: tool for tool in page.tools}
                cursor = page.next_cursor
        except SERVER_ERRORS as error:
            raise ScholiastError(self._describe_error(error)) from error
        return list(tools_by_name.values())

    async def call_tool(self, name: str, arguments: JsonObject, timeout_seconds: float) -> CallToolResult:
        """Send the call at most once. The connection is checked, and reopened if necessary, before it is sent."""
        deadline = anyio.current_time() + timeout_seconds
        try:
            with anyio.fail_after(timeout_seconds):
                session = await self._ensure_session()
        except SERVER_ERRORS as error:
            raise ScholiastError(f"The call was not sent: {self._describe_error(error)}") from error
        session.active_call_count += 1
        try:
            return await session.client.call_tool(name, dict(arguments), max(deadline - anyio.current_time(), 0.01))
        except SERVER_ERRORS as error:
            message = self._describe_error(error)
            if not isinstance(unwrap_error(error), OAuthError):
                message += "\nThe call may have had an effect, and was not repeated. Check before you repeat it."
            raise ScholiastError(message) from error
        finally:
            session.active_call_count -= 1

    async def list_secrets(self) -> list[str]:
        """Return the current access token, which a server can echo in a result."""
        with suppress(OAuthError):
            if self._auth and (tokens := await self._auth.get_tokens()):
                return [tokens.access_token]
        return []

    async def close(self) -> None:
        if session := self._session:
            self._session = None
            session.close_requested.set()
            await session.closed.wait()

    async def _ensure_session(self) -> _Session:
        async with self._lock:
            if self._session and await _check_session(self._session):
                return self._session
            await self.close()
            if self.settings.supports_oauth:
                self._auth = self._oauth.create_auth(self.name)
            session: _Session = await self._task_group.start(self._run_session)
            self._session = session
            self.session_count += 1
            return session

    async def _run_session(self, task_status: TaskStatus[_Session]) -> None:
        """Hold a client open. This is a separate task, because the task that opens a client must also close it."""
        session = None
        try:
            with anyio.CancelScope() as scope:
                async with open_client(self.settings, self._auth) as client:
                    session = _Session(client)
                    task_status.started(session)
                    await session.close_requested.wait()
                    scope.deadline = anyio.current_time() + _CLOSE_TIMEOUT_SECONDS
        except Exception:
            if session is None:  # a later error reaches the calls that it interrupts, and must not end other sessions
                raise
        finally:
            if session:
                session.closed.set()

    def _describe_error(self, error: BaseException) -> str:
        cause = unwrap_error(error)
        if not isinstance(cause, AuthorizationRequiredError):
            return describe_error(cause)
        command = self._oauth.format_login_command(self.name)
        if cause.challenge and cause.challenge.insufficient_scope:
            scopes = ", ".join(cause.challenge.scopes)
            return f"The login lacks a scope ({scopes}). The owner can add it to oauth_scopes, and run: {command}"
        return f"The server requires a login. The owner can run: {command}"


async def _check_session(session: _Session) -> bool:
    """Return whether the server still answers in `session`, using a request that has no effect."""
    if session.closed.is_set():
        return False
    if session.active_call_count:  # a busy server may not answer, and closing it would abort the other calls
        return True
    try:
        if session.client.protocol_version in MODERN_PROTOCOL_VERSIONS:  # these have no ping
            await session.client.list_tools()
        else:
            await session.client.session.send_ping()
    except OAuthError:
        raise
    except SERVER_ERRORS as error:
        return isinstance(error, MCPError) and error.code == METHOD_NOT_FOUND
    return True
