"""Recognizing slash commands and dragged image files in a typed line."""

import os
import re
from urllib.request import url2pathname

from scholiast.models.images import IMAGE_SUFFIXES

# The name cannot contain a slash, so a message may start with a path.
SLASH_COMMAND_PATTERN = re.compile(r"/(?P<name>[\w.-]+)(?:\s+(?P<argument>.*))?", re.DOTALL)

# A terminal inserts a dragged file as a quoted path, a path with backslash escapes, or a file URL.
_DRAGGED_PATH_PATTERN = re.compile(
    r"""(?<!\S)(?:'(?P<single>[^'\n]+)'|"(?P<double>[^"\n]+)"|(?P<bare>(?:\\[ ]|\S)+))"""
)


def find_dragged_images(line: str) -> list[str]:
    """Return the absolute paths in `line` that name existing image files."""
    paths = []
    for match in _DRAGGED_PATH_PATTERN.finditer(line):
        path = match["single"] or match["double"] or match["bare"].rstrip(".,;:!?")
        if path.startswith("file:///"):
            path = url2pathname(path.removeprefix("file:"))
        elif match["bare"] and os.sep == "/":
            path = re.sub(r"\\(.)", r"\1", path)
        if os.path.isabs(path) and os.path.splitext(path)[1].lower() in IMAGE_SUFFIXES and os.path.isfile(path):
            paths.append(path)
    return list(dict.fromkeys(paths))
