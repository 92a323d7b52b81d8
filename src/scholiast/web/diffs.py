"""Converting a unified diff to rows, with line numbers and with the changed words highlighted."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import groupby, islice

from scholiast.core.formatting import escape_invisible_characters

_HUNK_HEADER = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_TOKEN = re.compile(r"\w+|\W")
_MAX_TOKEN_PAIRS = 250_000  # SequenceMatcher takes quadratic time
_MIN_COMMON_FRACTION = 0.25
_CONTEXT_ROW_COUNT = 3
_MIN_FOLDED_ROW_COUNT = 4
_ROW_KINDS = {"-": "old", "+": "new", " ": "same", "\\": "note"}
_COUNTED_LINES = {"old": 1, "new": 1, "same": 2, "note": 0}  # towards the sum of a hunk header's two counts

Segments = list[tuple[str, bool]]  # each text, and whether it is highlighted


@dataclass(frozen=True)
class DiffRow:
    kind: str  # file, gap, old, new, same or note
    segments: Segments
    path: str = ""
    old_line: int | None = None
    new_line: int | None = None


@dataclass(frozen=True)
class LineComment:
    """A remark on a line, which is therefore never folded."""

    path: str
    line: int
    is_old: bool  # whether `line` counts in the old file
    label: str
    text: str
    style: str


@dataclass(frozen=True)
class DiffSection:
    is_folded: bool
    rows: list[DiffRow]


@dataclass(frozen=True)
class DiffFile:
    label: str
    added_count: int
    removed_count: int
    sections: list[DiffSection]


class DiffView:
    """The first `max_row_count` rows of `diff` by file. Unchanged rows far from a change or a comment are folded."""

    def __init__(self, diff: str, comments: Sequence[LineComment] = (), max_row_count: int | None = None) -> None:
        self._comments: dict[tuple[str, int | None, bool], list[LineComment]] = {}
        for comment in comments:
            self._comments.setdefault((comment.path, comment.line, comment.is_old), []).append(comment)
        self._anchors: dict[tuple[str, int | None, bool], str] = {}
        row_iterator = parse_diff_rows(diff)
        rows = list(islice(row_iterator, max_row_count))
        self.omitted_row_count = sum(1 for _ in row_iterator)
        for index, row in enumerate(rows):
            if self.get_row_comments(row):
                self._anchors |= dict.fromkeys(_list_line_keys(row), f"diff-row-{index}")
        self.files = [self._create_file(list(file_rows)) for _, file_rows in groupby(rows, lambda row: row.path)]

    def get_row_comments(self, row: DiffRow) -> list[LineComment]:
        return [comment for key in _list_line_keys(row) for comment in self._comments.get(key, ())]

    def get_row_anchor(self, row: DiffRow) -> str:
        """Return the element id of `row`, or "" if it has no comment."""
        return next((self._anchors[key] for key in _list_line_keys(row) if key in self._anchors), "")

    def get_line_anchor(self, path: str, line: int, is_old: bool = False) -> str:
        """Return the element id of the commented `line` of `path`, or "" if the diff does not contain that line."""
        return self._anchors.get((path, line, is_old), "")

    def _create_file(self, rows: list[DiffRow]) -> DiffFile:
        label = rows.pop(0).segments[0][0] if rows[0].kind == "file" else ""
        visible_indexes: set[int] = set()
        for index, row in enumerate(rows):
            if row.kind != "same" or self.get_row_comments(row):
                visible_indexes.update(range(index - _CONTEXT_ROW_COUNT, index + _CONTEXT_ROW_COUNT + 1))
        sections = []
        for is_visible, indexes in groupby(range(len(rows)), visible_indexes.__contains__):
            section_rows = [rows[index] for index in indexes]
            is_folded = not is_visible and (len(section_rows) >= _MIN_FOLDED_ROW_COUNT or not visible_indexes)
            sections.append(DiffSection(is_folded, section_rows))
        kinds = [row.kind for row in rows]
        return DiffFile(label, kinds.count("new"), kinds.count("old"), sections)


def parse_diff_rows(diff: str) -> Iterator[DiffRow]:
    """Yield the rows of the unified `diff`."""
    for is_change, group in groupby(_parse_lines(diff), lambda row: row.kind in ("old", "new")):
        rows = list(group)
        if not is_change:
            yield from rows
            continue
        old_rows = [row for row in rows if row.kind == "old"]
        new_rows = [row for row in rows if row.kind == "new"]
        old_segments, new_segments = highlight_changes(_join_rows(old_rows), _join_rows(new_rows))
        lines = _split_lines(old_segments) + _split_lines(new_segments)
        yield from (replace(row, segments=line) for row, line in zip(old_rows + new_rows, lines, strict=True))


def highlight_changes(old_text: str, new_text: str) -> tuple[Segments, Segments]:
    """Split `old_text` and `new_text` into segments. Texts with little in common get no highlights, as all would be."""
    old_tokens = _TOKEN.findall(old_text)
    new_tokens = _TOKEN.findall(new_text)
    old_segments: Segments = []
    new_segments: Segments = []
    if len(old_tokens) * len(new_tokens) <= _MAX_TOKEN_PAIRS:
        matcher = SequenceMatcher(str.isspace, old_tokens, new_tokens, autojunk=False)
        for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
            if old_start < old_end:
                old_segments.append(("".join(old_tokens[old_start:old_end]), tag != "equal"))
            if new_start < new_end:
                new_segments.append(("".join(new_tokens[new_start:new_end]), tag != "equal"))
    common_length = sum(len(text.strip()) for text, is_changed in old_segments if not is_changed)
    if common_length <= _MIN_COMMON_FRACTION * min(len(old_text), len(new_text)):
        return [(old_text, False)], [(new_text, False)]
    return old_segments, new_segments


def _list_line_keys(row: DiffRow) -> list[tuple[str, int | None, bool]]:
    return [(row.path, line, is_old) for line, is_old in ((row.old_line, True), (row.new_line, False)) if line]


def _join_rows(rows: Sequence[DiffRow]) -> str:
    return "".join(f"{row.segments[0][0]}\n" for row in rows)


def _parse_lines(diff: str) -> Iterator[DiffRow]:
    """Yield each row as one segment. Hunk counts distinguish a header from a removed line that starts with dashes.

    A line of no known kind becomes a note, because a purge can erase part of a stored diff.
    """
    remaining_lines = 0
    hunk_count = 0
    old_line = new_line = 0
    old_path = path = ""

    def create_row(kind: str, text: str) -> DiffRow:
        old_number = old_line if kind in ("old", "same") else None
        new_number = new_line if kind in ("new", "same") else None
        return DiffRow(kind, [(escape_invisible_characters(text), False)], path, old_number, new_number)

    for line in diff.split("\n")[:-1]:
        if (remaining_lines > 0 and line[:1] in _ROW_KINDS) or line.startswith("\\"):
            kind = _ROW_KINDS[line[0]]
            remaining_lines -= _COUNTED_LINES[kind]
            yield create_row(kind, line[1:])
            old_line += kind in ("old", "same")
            new_line += kind in ("new", "same")
        elif header := _HUNK_HEADER.match(line):
            old_line, old_count, new_line, new_count = (int(number or 1) for number in header.groups())
            remaining_lines = old_count + new_count
            hunk_count += 1
            if hunk_count > 1:
                yield create_row("gap", "⋯")
        elif line.startswith("--- "):
            old_path = line.removeprefix("--- ")
            hunk_count = 0
        elif line.startswith("+++ "):
            path, suffix = _parse_file_header(old_path, line.removeprefix("+++ "))
            yield create_row("file", path + suffix)
        else:
            yield create_row("note", line)


def _parse_file_header(old_path: str, new_path: str) -> tuple[str, str]:
    """Return the path and the suffix of its label. Paths that differ are "/dev/null", or start with "a/" or "b/"."""
    if old_path == new_path:
        return new_path, ""
    if new_path == "/dev/null":
        return old_path[2:], " (removed)"
    return new_path[2:], " (new)" if old_path == "/dev/null" else ""


def _split_lines(segments: Segments) -> list[Segments]:
    lines: list[Segments] = [[]]
    for text, is_changed in segments:
        first_line, *other_lines = text.split("\n")
        lines[-1].append((first_line, is_changed))
        lines += [[(line, is_changed)] for line in other_lines]
    return [[(text, is_changed) for text, is_changed in line if text] for line in lines[:-1]]
