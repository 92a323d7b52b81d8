"""The unified diff that shows the owner an edit. The model does not receive it."""

import difflib
import re

MAX_DIFF_FILE_BYTES = 1 << 20

_CONTEXT_LINE_COUNT = 3
_MAX_COMPARED_LINE_COUNT = 2000  # difflib takes quadratic time
_HUNK_START_PATTERN = re.compile(r"(?<=[-+])\d+")
_LINE_PATTERN = re.compile(r".*\n|.+")


def create_edit_diff(path: str, old_text: str, new_text: str) -> str:
    """Return the unified diff from `old_text` to `new_text` of the file `path`, or "" if they are equal."""
    if old_text == new_text:
        return ""
    old_lines = _LINE_PATTERN.findall(old_text)
    new_lines = _LINE_PATTERN.findall(new_text)
    prefix_count = _count_equal_lines(old_lines, new_lines)
    suffix_count = _count_equal_lines(old_lines[prefix_count:][::-1], new_lines[prefix_count:][::-1])
    start_index = max(prefix_count - _CONTEXT_LINE_COUNT, 0)
    omitted_suffix_count = max(suffix_count - _CONTEXT_LINE_COUNT, 0)
    old_lines = old_lines[start_index : len(old_lines) - omitted_suffix_count]
    new_lines = new_lines[start_index : len(new_lines) - omitted_suffix_count]
    if min(len(old_lines), len(new_lines)) > _MAX_COMPARED_LINE_COUNT:
        return describe_omitted_diff(path)

    diff_lines = []
    for line in difflib.unified_diff(old_lines, new_lines, path, path, n=_CONTEXT_LINE_COUNT):
        if line.startswith("@@"):
            line = _HUNK_START_PATTERN.sub(lambda match: str(int(match[0]) + start_index), line)
        diff_lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(diff_lines)


def describe_omitted_diff(path: str) -> str:
    return f"The change to {path} is too large for a diff.\n"


def _count_equal_lines(old_lines: list[str], new_lines: list[str]) -> int:
    """Return the length of the common prefix of `old_lines` and `new_lines`."""
    for index, (old_line, new_line) in enumerate(zip(old_lines, new_lines, strict=False)):
        if old_line != new_line:
            return index
    return min(len(old_lines), len(new_lines))
