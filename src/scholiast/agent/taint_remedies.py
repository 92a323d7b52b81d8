"""Tells the owner which sources block learning, and how to clear them."""

import os
import shlex
from collections.abc import Sequence

from scholiast.core.formatting import format_truncated_list
from scholiast.store.locations import is_url

_MAX_LISTED_ORIGINS = 3
_MCP_ORIGIN_PREFIX = "MCP server "


def describe_learning_block(origins: Sequence[str]) -> str:
    """Return the untrusted `origins` that a conversation read, with the one step that lets the owner teach."""
    listing = format_truncated_list(origins, _MAX_LISTED_ORIGINS)
    return f"The conversation read untrusted text: {listing}. {_describe_remedy(origins)}"


def _describe_remedy(origins: Sequence[str]) -> str:
    if all(is_url(origin) or os.path.isabs(origin) for origin in origins):
        command = shlex.join(["scholiast", "sources", "trust", *origins])
        return f"If you trust it, run this, and repeat the task in a new conversation: {command}"
    if len(origins) == 1 and origins[0].startswith(_MCP_ORIGIN_PREFIX):
        return "If you trust it, set `trusted = true` in its settings, and repeat the task in a new conversation."
    return "Not all of it can be marked as trusted, so teach the rule in your own words: scholiast teach --note TEXT"
