"""Comparison of revisions: unified diff, blame, and reverting one change with a three-way merge."""

import difflib
import json
import re
from collections.abc import Iterator, Sequence

from scholiast.instructions.revisions import Content, encode_lossless, hash_text

_CONTEXT_LINE_COUNT = 3
_EMPTY_CONTENT = Content({})
_FILE_HEADER = re.compile(r"^--- (?:a/.*|/dev/null)\n\+\+\+ (?:b/.*|/dev/null)\n", re.MULTILINE)
_UNTERMINATED_FILES = ("memory", "prompt")  # stored without a final newline, which the diff does not report


def format_diff(before: Content | None, after: Content | None, is_complete: bool = False) -> str:
    """Return a unified diff of every file and metadata field from `before` to `after`.

    With `is_complete`, it also has every unchanged line, and last the unchanged files.
    """
    old_files = _render_files(before or _EMPTY_CONTENT)
    new_files = _render_files(after or _EMPTY_CONTENT)
    lines: list[str] = []
    paths = sorted(old_files | new_files)
    unchanged_paths = [path for path in paths if old_files.get(path) == new_files.get(path)]
    for path in paths:
        if old_files.get(path) == new_files.get(path):
            continue
        old_label = f"a/{path}" if path in old_files else "/dev/null"
        new_label = f"b/{path}" if path in new_files else "/dev/null"
        old_lines = _split_lines(old_files.get(path, ""))
        new_lines = _split_lines(new_files.get(path, ""))
        context_line_count = len(old_lines) if is_complete else _CONTEXT_LINE_COUNT
        file_diff = list(difflib.unified_diff(old_lines, new_lines, old_label, new_label, n=context_line_count))
        # An empty file that is added or removed has no hunk, but must still be visible.
        lines += file_diff or [f"--- {old_label}\n", f"+++ {new_label}\n"]
    if is_complete and lines:
        for path in unchanged_paths:
            lines += _format_unchanged_file(path, new_files[path])
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def list_changed_lines(before: Content | None, after: Content | None, prefix: str) -> list[str]:
    """Return the non-blank lines that have `prefix`, "+" or "-", in the diff from `before` to `after`."""
    hunks = _FILE_HEADER.sub("", format_diff(before, after))
    return [line[1:] for line in hunks.split("\n") if line.startswith(prefix) and line[1:].strip()]


def blame_lines[T](versions: Sequence[tuple[T, str]]) -> list[tuple[T, str]]:
    """Return each line of the last text in `versions`, with the label of the version that introduced it."""
    blamed_lines: list[tuple[T, str]] = []
    for label, text in versions:
        matcher = difflib.SequenceMatcher(None, [line for _, line in blamed_lines], text.splitlines())
        new_lines = [(label, line) for line in text.splitlines()]
        for old_start, new_start, length in matcher.get_matching_blocks():
            new_lines[new_start : new_start + length] = blamed_lines[old_start : old_start + length]
        blamed_lines = new_lines
    return blamed_lines


def revert_change(before: Content, after: Content, current: Content) -> Content | None:
    """Return `current` without the change from `before` to `after`, or None if a later change overlaps it."""
    files = dict(current.files)
    for path in before.files | after.files:
        old_text = before.files.get(path)
        new_text = after.files.get(path)
        current_text = current.files.get(path)
        if old_text == new_text:
            continue
        if current_text == new_text:
            files.pop(path, None)
            if old_text is not None:
                files[path] = old_text
            continue
        if old_text is None or new_text is None or current_text is None:
            return None
        merged_text = _merge_texts(base=new_text, ours=old_text, theirs=current_text)
        if merged_text is None:
            return None
        files[path] = merged_text
    return Content(files, before.meta if after.meta == current.meta else current.meta)


def mask_binary_text(text: str) -> str:
    """Replace `text` by its size and hash if it is binary. A model may read only what the owner was shown."""
    if "\0" not in text:
        return text
    return f"[binary: {len(encode_lossless(text)):,} bytes, sha256 {hash_text(text)}]\n"


def _format_unchanged_file(path: str, text: str) -> list[str]:
    lines = [f" {line}\n" for line in text.removesuffix("\n").split("\n")]
    return [f"--- a/{path}\n", f"+++ b/{path}\n", f"@@ -1,{len(lines)} +1,{len(lines)} @@\n", *lines]


def _merge_texts(base: str, ours: str, theirs: str) -> str | None:
    """Return the three-way merge, or None if the edits overlap."""
    base_lines = _split_lines(base)
    edits = [*_find_edits(base_lines, _split_lines(ours)), *_find_edits(base_lines, _split_lines(theirs))]
    merged_lines: list[str] = []
    position = 0
    for start, end, replacement in sorted(edits):
        if start < position:
            return None
        merged_lines += base_lines[position:start] + replacement
        position = end
    return "".join(merged_lines + base_lines[position:])


def _find_edits(old_lines: list[str], new_lines: list[str]) -> Iterator[tuple[int, int, list[str]]]:
    """Yield the start and end of each changed range in `old_lines`, with its replacement."""
    matcher = difflib.SequenceMatcher(None, old_lines, new_lines)
    for operation, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if operation != "equal":
            yield old_start, old_end, new_lines[new_start:new_end]


def _split_lines(text: str) -> list[str]:
    """Split at LF only, unlike `str.splitlines`, and keep the line endings."""
    *terminated_lines, last_line = text.split("\n")
    lines = [f"{line}\n" for line in terminated_lines]
    if last_line:
        lines.append(last_line)
    return lines


def _render_files(content: Content) -> dict[str, str]:
    """Return the displayed text of each file, with the metadata as one more file."""
    files = {}
    for path, text in content.files.items():
        files[path] = mask_binary_text(text)
        if path in _UNTERMINATED_FILES:
            files[path] += "\n"
    field_lines = []
    for key, value in sorted(content.meta.items()):
        # For a job, an empty list of tools allows none, whereas None allows all.
        if value or (key == "tools" and value is not None):
            field_lines.append(f"{key}: {_format_value(value)}\n")
    if field_lines:
        files["(fields)"] = "".join(field_lines)
    return files


def _format_value(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
