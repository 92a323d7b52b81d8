"""The MCP client: connections to the servers in the settings, and their tools."""
