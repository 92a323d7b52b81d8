"""Running a conversation: the agent loop, its tools, permissions and sandbox."""
