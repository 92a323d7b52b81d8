"""The MCP server, through which other agents use an expert."""
