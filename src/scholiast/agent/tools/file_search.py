"""Finding files by glob and lines by regular expression, within a deadline."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from scholiast.agent.workspace import Workspace
from scholiast.core.cancellation import get_cancellation_token
from scholiast.core.errors import ScholiastError

_EXCERPT_CHARACTERS = 200
_MAX_EXCERPT_CHARACTERS = 1000


def find_files(workspace: Workspace, root: Path, glob: str, deadline: float) -> Iterator[Path]:
    """Yield the readable files under `root` that match `glob`. `deadline` is on the monotonic clock."""
    from scholiast.knowledge.file_discovery import iterate_file_paths

    if not root.exists():
        raise ScholiastError(f"There is no directory {root}. Omit path to search the whole workspace.")
    paths = iterate_file_paths(root, workspace.home) if root.is_dir() else [str(root)]
    for path in paths:
        get_cancellation_token().raise_if_cancelled()
        if time.monotonic() > deadline:
            raise ScholiastError("The search took too long. Give a narrower path.")
        if fnmatch(path, f"*/{glob.removeprefix('**/')}"):
            with suppress(ScholiastError):  # a symlink to a file outside the workspace
                yield workspace.resolve_readable_path(path)


def find_matching_lines(
    file_texts: Iterable[tuple[Path, str]], pattern: str, deadline: float
) -> Iterator[tuple[Path, str]]:
    """Yield the file and ":LINE_NUMBER: EXCERPT" for each line in `file_texts` that matches `pattern`."""
    import regex  # unlike `re`, it accepts a timeout

    try:
        compiled_pattern = regex.compile(pattern, regex.MULTILINE)
        for file, text in file_texts:
            line_number = 0
            position = 0
            while position <= len(text):
                match = compiled_pattern.search(text, position, timeout=deadline - time.monotonic())
                if not match:
                    break
                line_number += text.count("\n", position, match.start()) + 1
                line_start = text.rfind("\n", 0, match.start()) + 1
                line_end = _find_or_end(text, "\n", match.start())
                yield file, f":{line_number}: {_create_excerpt(text[line_start:line_end], match.start() - line_start)}"
                position = line_end + 1
    except regex.error as error:
        raise ScholiastError(f"The pattern is not a regular expression: {error}.") from None
    except TimeoutError:
        raise ScholiastError("The search took too long. Give a simpler pattern.") from None


def _create_excerpt(line: str, match_index: int) -> str:
    """Truncate only at spaces, since redaction would not recognize part of a secret."""
    if len(line) <= _EXCERPT_CHARACTERS:
        return line
    start = line.rfind(" ", 0, max(match_index - _EXCERPT_CHARACTERS // 2, 0)) + 1
    end = _find_or_end(line, " ", match_index + _EXCERPT_CHARACTERS // 2)
    return f"…{line[start:end]}…" if end - start < _MAX_EXCERPT_CHARACTERS else "[a very long line]"


def _find_or_end(text: str, separator: str, start: int) -> int:
    index = text.find(separator, start)
    return len(text) if index == -1 else index
