"""OAuth for MCP servers. The SDK does the discovery, client registration, PKCE and token refresh."""

import shlex
from collections.abc import Awaitable, Callable
from pathlib import Path

import anyio
from mcp.client.oauth import (
    FileOAuthStore,
    OAuthApp,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    authorize_in_browser,
)

from scholiast.agent.tools.mcp.errors import SERVER_ERRORS, describe_error, unwrap_error
from scholiast.core.errors import MisuseError, NotFoundError, ScholiastError
from scholiast.core.settings.schema import McpServerSettings, Settings

_STORE_DIRECTORY_NAME = "mcp-oauth"


class OAuthService:
    """The OAuth tokens of one expert, which are stored in its `directory`."""

    def __init__(self, expert_name: str, directory: Path, settings: Settings) -> None:
        self._expert_name = expert_name
        self._configured_names = set(settings.mcp)
        self._servers = settings.get_enabled_mcp_servers()
        # An encryption key would have to be stored beside the file, so file permissions are the protection.
        self._store = FileOAuthStore(directory / _STORE_DIRECTORY_NAME, encryption_key=None)

    def create_auth(self, server_name: str) -> UserAuth:
        """Return the authentication for `server_name`. It refreshes tokens, and never opens a browser."""
        server = self._servers.get(server_name)
        if server is None and server_name in self._configured_names:
            raise MisuseError(
                f"The MCP server {server_name} is disabled. Run: scholiast import enable mcp.{server_name}"
            )
        if server is None:
            names = ", ".join(self._servers) or "none"
            raise NotFoundError(f"There is no [mcp.{server_name}] in the settings. The MCP servers are: {names}.")
        if not server.supports_oauth:
            raise MisuseError(f"The MCP server {server_name} has a command or its own credentials, so it has no login.")
        app = OAuthApp("Scholiast", store=self._store, server_settings={server.url: _convert_settings(server)})
        return app.auth(server.url, user_id="owner", account=server_name)

    def log_in(self, server_name: str) -> None:
        """Authorize Scholiast for `server_name` in the system's browser, and store the tokens."""
        self._run_operation("log in to", server_name, authorize_in_browser)

    def log_out(self, server_name: str) -> bool:
        """Delete the tokens of `server_name`. Return whether the authorization server also revoked them."""
        return self._run_operation("log out of", server_name, UserAuth.delete_tokens)

    def format_login_command(self, server_name: str) -> str:
        return shlex.join(["scholiast", "-e", self._expert_name, "mcp", "login", server_name])

    def _run_operation[T](self, action: str, server_name: str, operation: Callable[[UserAuth], Awaitable[T]]) -> T:
        try:
            return anyio.run(operation, self.create_auth(server_name))
        except SERVER_ERRORS as error:
            reason = describe_error(error)
            if isinstance(cause := unwrap_error(error), PreRegistrationRequiredError):
                reason = (
                    f"{cause.issuer} has no dynamic client registration. Register a client there, and set "
                    f"oauth_issuer, oauth_client_id and oauth_redirect_uri in [mcp.{server_name}]."
                )
            raise ScholiastError(f"Could not {action} the MCP server {server_name}: {reason}") from error


def _convert_settings(server: McpServerSettings) -> ServerSettings:
    client = None
    if server.oauth_client_id:
        client = RegisteredClient(
            issuer=server.oauth_issuer,
            client_id=server.oauth_client_id,
            client_secret=server.oauth_client_secret or None,
        )
    return ServerSettings(
        client=client,
        scopes=server.oauth_scopes or None,
        redirect_uri=server.oauth_redirect_uri or None,
        allow_fixed_redirect_uri=client is not None,  # a registered client is bound to one issuer
    )
