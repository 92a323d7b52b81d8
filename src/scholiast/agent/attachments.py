"""Reading the files that the owner mentions in a message as `@path`."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from scholiast.agent.tool_output import ToolOutput
from scholiast.agent.tools.registry import ConversationTools
from scholiast.models.messages import ToolCall

ATTACHMENT_SPEAKER = "attachment"
MENTION_START_PATTERN = r"(?<![^\s(\[])@"  # not the @ of an email address

_MENTION_PATTERN = re.compile(MENTION_START_PATTERN + r'(?:"(?P<quoted>[^"\n]+)"|(?P<bare>[^\s"]+))')
_SUFFIX_PATTERN = re.compile(r"(?:['’]s)?[.,;:!?)\]，。]{0,4}\Z")
_PATH_LIKE_PATTERN = re.compile(r"/|\.\w{1,4}\Z")


def format_mention(path: str) -> str:
    """Return the text that attaches `path`."""
    return f'@"{path}"' if re.search(r"\s", path) else f"@{path}"


def read_mentioned_files(text: str, workspace: Path, tools: ConversationTools) -> Iterator[tuple[str, ToolOutput]]:
    """Yield each path that `text` mentions, with the output of `read_file`, so that all rules of that tool apply."""
    for path in dict.fromkeys(_find_mentioned_paths(text, workspace)):
        yield path, tools.run(ToolCall("", "read_file", json.dumps({"path": path})))


def _find_mentioned_paths(text: str, workspace: Path) -> Iterator[str]:
    """A missing file is included if it is written like a path, so that it is reported. `@alice` is only text."""

    def path_exists(path: str) -> bool:
        return bool(path) and "\0" not in path and os.path.lexists(workspace / os.path.expanduser(path))

    for match in _MENTION_PATTERN.finditer(text):
        path = match["quoted"] or match["bare"]
        if match["quoted"] or path_exists(path):
            yield path
            continue
        path = _SUFFIX_PATTERN.sub("", path)
        if path_exists(path) or _PATH_LIKE_PATTERN.search(path):
            yield path
