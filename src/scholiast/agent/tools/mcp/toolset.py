"""The toolset for the MCP servers in the settings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from scholiast.agent.tools.definition import Tool
from scholiast.agent.tools.registry import ToolContext

if TYPE_CHECKING:
    from scholiast.agent.tools.mcp.pool import ConnectionPool


@dataclass(frozen=True)
class McpToolset:
    has_servers: bool
    get_pool: Callable[[], ConnectionPool]

    def create_tools(self, context: ToolContext) -> list[Tool]:
        """Add the tools to `context` directly, because each server's schemas are deferred as a separate group."""
        if self.has_servers and context.is_work:
            from scholiast.agent.tools.mcp.remote_tools import add_remote_tools  # the MCP SDK is slow to import

            add_remote_tools(self.get_pool(), context)
        return []
