"""Answers that a chat model writes from retrieved passages."""
