"""Recognizes a search that opened untrusted files, but neither printed nor copied any of their text.

Looking for their text in the output would miss a transformed copy. So the command must be unable to write a file, and
each line of its output must have a known trusted source.
"""

import os
import re
from collections.abc import Collection
from functools import cache
from pathlib import Path

from scholiast.agent.shell_syntax import split_simple_commands

_READ_ONLY_COMMAND = re.compile(
    r"(xargs( -[0r]+)* )?(git grep|[ef]?grep|rg|find|sort|head|tail|ls|echo|true)( .*)?", re.DOTALL
)
# The options with which those programs write a file or run another program.
_SIDE_EFFECT_OPTION = re.compile(
    r"\Afind .*-(exec(?! grep )|ok|fprint|fls)|\A(xargs .*)?sort .*-(\w*o|-output|-compress)"
    r"|--(pre|hostname-bin|open-files|textconv)|git grep .*-\w*O",
    re.DOTALL,
)
_SEPARATOR = re.compile(r"[:-]")
_LINE_NUMBER = re.compile(r"\A\d+[:-]")
_BINARY_MATCH = re.compile(r"grep: (.*): binary file matches")
_MAX_PATH_LENGTH = 1024
_MAX_FILE_BYTES = 8 << 20


def is_search_without_untrusted_text(command: str, output: str, workspace: Path, opened_paths: Collection[str]) -> bool:
    """Return whether `command`, which opened the untrusted `opened_paths`, passed on nothing from them in `output`."""
    simple_commands = split_simple_commands(command)
    if not simple_commands or not all(map(_is_read_only, simple_commands)):
        return False
    if any(os.path.basename(path) in command.split() and os.access(path, os.X_OK) for path in opened_paths):
        return False  # it may have run in place of the standard program
    untrusted_inodes = set(map(_get_inode, opened_paths))

    @cache
    def read_trusted_lines(name: str) -> frozenset[str]:
        path = os.path.join(workspace, name)
        try:
            if _get_inode(path) in untrusted_inodes or os.path.getsize(path) > _MAX_FILE_BYTES:
                return frozenset()
            return frozenset(Path(path).read_text(errors="replace").splitlines())
        except OSError:
            return frozenset()

    def is_file(name: str) -> bool:
        return os.path.isfile(os.path.join(workspace, name))

    def has_trusted_source(line: str) -> bool:
        if line == "--" or line in command or is_file(line):  # `ls` also shows the names of untrusted files
            return True
        if binary_match := _BINARY_MATCH.fullmatch(line):
            return is_file(binary_match[1])
        for separator in _SEPARATOR.finditer(line, endpos=_MAX_PATH_LENGTH):
            name, text = line[: separator.start()], line[separator.end() :]
            if is_file(name):
                trusted_lines = read_trusted_lines(name)
                is_match_count = text == "0" or (text.isdigit() and bool(trusted_lines))
                if is_match_count or not trusted_lines.isdisjoint([text, _LINE_NUMBER.sub("", text)]):
                    return True
        return False

    return all(map(has_trusted_source, output.splitlines()))


def _is_read_only(simple_command: str) -> bool:
    return bool(_READ_ONLY_COMMAND.fullmatch(simple_command)) and not _SIDE_EFFECT_OPTION.search(simple_command)


def _get_inode(path: str) -> tuple[int, int] | None:
    """A link has the inode of its target."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino
