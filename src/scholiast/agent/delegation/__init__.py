"""Subagents: the `delegate_task` tool, and the threads that run them."""
