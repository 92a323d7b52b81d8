"""Checking the sentences of a chat model against the sources that they cite."""
