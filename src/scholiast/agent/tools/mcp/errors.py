"""The errors of the MCP SDK and its transports, and their messages."""

import anyio
import httpx2
from mcp import MCPError
from mcp.client.oauth import OAuthError

SERVER_ERRORS = (
    OSError,
    MCPError,
    OAuthError,
    httpx2.HTTPError,
    httpx2.InvalidURL,
    ExceptionGroup,
    RuntimeError,
    ValueError,
    anyio.ClosedResourceError,
)


def unwrap_error(error: BaseException) -> BaseException:
    """Return the first leaf of an exception group, or `error` itself."""
    return unwrap_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def describe_error(error: BaseException) -> str:
    error = unwrap_error(error)
    return str(error) or type(error).__name__
