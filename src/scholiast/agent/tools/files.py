"""Tools that read, write and search the files of the workspace."""

import os
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from scholiast.agent.permissions import PermissionGuard
from scholiast.agent.sandbox.masking import Segment, render_masked, split_secrets
from scholiast.agent.shell import Shell
from scholiast.agent.tool_output import ToolOutput
from scholiast.agent.tools.definition import Tool, define_tool
from scholiast.agent.tools.edit_diff import MAX_DIFF_FILE_BYTES, create_edit_diff, describe_omitted_diff
from scholiast.agent.tools.file_search import find_files, find_matching_lines
from scholiast.agent.tools.file_writing import save_file
from scholiast.agent.tools.registry import ToolContext
from scholiast.core.cancellation import call_cancellable
from scholiast.core.errors import ScholiastError
from scholiast.core.redaction.redactor import PLACEHOLDER, Redactor, redact_private_keys
from scholiast.models.images import IMAGE_SUFFIXES, load_image_file
from scholiast.store.database import Database
from scholiast.store.tainted_files import TaintedFiles
from scholiast.store.trust import FileTrustChecker

if TYPE_CHECKING:
    from scholiast.documents.document import Document

_MAX_FILE_BYTES = 100 << 20
_BINARY_CHECK_BYTES = 8192
_PAGE_CHARACTERS = 15_000
_MAX_MATCHES = 100
_SEARCH_TIMEOUT_SECONDS = 30
_PATCH_LOCK = threading.Lock()  # otherwise, of two concurrent patches of one file, one would be lost


@dataclass(frozen=True)
class FileToolset:
    database: Database
    tainted_files: TaintedFiles

    def create_tools(self, context: ToolContext) -> list[Tool]:
        if context.shell is None:
            return []
        trust_checker = FileTrustChecker(self.database, self.tainted_files)
        diff_redactor = context.redact if context.origin == "chat" else None
        files = _FileTools(context.shell, context.permissions, self.tainted_files, trust_checker, diff_redactor)
        return [define_tool(method) for method in (files.read_file, files.write_file, files.patch, files.search_files)]


class _FileTools:
    """Each public method is a tool, and its docstring is the description that the model reads."""

    def __init__(
        self,
        shell: Shell,
        permissions: PermissionGuard,
        tainted_files: TaintedFiles,
        trust_checker: FileTrustChecker,
        diff_redactor: Redactor | None,
    ) -> None:
        """Without a `diff_redactor`, edits return no diff."""
        self._diff_redactor = diff_redactor
        self._shell = shell
        self._workspace = shell.workspace
        self._credentials = shell.sandbox.credentials
        self._permissions = permissions
        self._tainted_files = tainted_files
        self._trust_checker = trust_checker

    def read_file(self, path: str, offset: Annotated[int, "first line"] = 1, limit: int = 2000) -> ToolOutput:
        """Read a text file, document, sheet, email or image, or list a directory."""
        file = self._workspace.resolve_readable_path(path)
        if file.is_dir():
            names = (f"{entry.name}/" if entry.is_dir() else entry.name for entry in os.scandir(file))
            return ToolOutput("\n".join(sorted(names)))
        self._credentials.find_masked_files()
        is_image = file.suffix.lower() in IMAGE_SUFFIXES
        images = (load_image_file(file),) if is_image and offset <= 1 else ()
        file_text = self._read_masked_text(file, _read_image_text if is_image else _read_text)
        text = _select_lines(file_text, max(offset, 1), max(limit, 1))
        untrusted_paths = self._list_untrusted_paths([file])
        if not untrusted_paths:
            self._permissions.record_links(text)
        return ToolOutput(text, untrusted_origins=untrusted_paths, images=images)

    def write_file(self, path: str, content: str) -> ToolOutput:
        """Create a file, or replace all of it."""
        file = self._workspace.resolve_writable_path(path)
        self._credentials.find_masked_files()
        if self._credentials.get_segments(file):
            raise ScholiastError(f"Not written: {path} has values that you cannot see. Use patch to add variables.")
        if file.exists():
            _reject_new_placeholder(_read_bytes(file).decode(errors="replace"), content)
        diff = self._save_text(file, content)
        if not self._permissions.tainted_by:
            self._tainted_files.record_replacement(file)
        return ToolOutput(f"Wrote {len(content):,} characters to {path}.", diff=diff)

    def patch(self, path: str, old_string: str, new_string: str, replace_all: bool = False) -> ToolOutput:
        """Replace exact text, which must occur once in the file."""
        with _PATCH_LOCK:
            return self._replace_text(path, old_string, new_string, replace_all)

    def _replace_text(self, path: str, old_string: str, new_string: str, replace_all: bool) -> ToolOutput:
        file = self._workspace.resolve_writable_path(path)
        text = _read_bytes(file).decode(errors="surrogateescape")
        is_mostly_crlf = text.count("\r\n") * 2 > text.count("\n")
        if is_mostly_crlf:
            old_string = _convert_to_crlf(old_string)
            new_string = _convert_to_crlf(new_string)
        _reject_new_placeholder(text, old_string + new_string)
        self._credentials.find_masked_files()
        # Only visible text can match. Otherwise the match count would reveal a value one character at a time.
        segments = _merge_visible_segments(self._credentials.get_segments(file) or [Segment(text)])
        visible_texts = [segment.text for segment in segments if not segment.is_secret]
        match_count = sum(visible_text.count(old_string) for visible_text in visible_texts) if old_string else 0
        if match_count == 0:
            raise ScholiastError(f"old_string occurs 0 times in {path}. Read the file and copy it exactly.")
        if match_count > 1 and not replace_all:
            raise ScholiastError(
                f"old_string occurs {match_count} times in {path}. Add the lines around it, or set replace_all."
            )
        patched_text = "".join(
            segment.text if segment.is_secret else segment.text.replace(old_string, new_string) for segment in segments
        )
        _check_secrets_preserved(file, segments, patched_text)
        diff = self._save_text(file, patched_text)
        return ToolOutput(f"Replaced {match_count} in {path}.", diff=diff)

    def search_files(
        self,
        pattern: Annotated[str, "regex; a glob if target is files"],
        target: Annotated[str, "content or files"] = "content",
        path: str = ".",
        file_glob: str = "*",
    ) -> ToolOutput:
        """Find lines in files, or files by name. Skips what is hidden, binary or ignored by git."""
        if target not in ("content", "files"):
            raise ScholiastError(f"The target is either content or files, not {target}.")
        deadline = time.monotonic() + self._permissions.get_timeout(_SEARCH_TIMEOUT_SECONDS)
        root = self._workspace.resolve_readable_path(path)
        self._credentials.find_masked_files()
        all_matches: Iterable[tuple[Path, str]]
        if target == "files":
            all_matches = ((file, "") for file in find_files(self._workspace, root, pattern, deadline))
        else:
            files = find_files(self._workspace, root, file_glob, deadline)
            file_texts = ((file, self._read_masked_text(file, _read_searchable_text)) for file in files)
            all_matches = find_matching_lines(file_texts, pattern, deadline)
        matches = list(islice(all_matches, _MAX_MATCHES + 1))
        lines = [f"{file.relative_to(self._workspace.path)}{excerpt}" for file, excerpt in matches[:_MAX_MATCHES]]
        if len(matches) > _MAX_MATCHES:
            lines.append("[There are more. Narrow the search.]")
        untrusted_paths = self._list_untrusted_paths({file for file, excerpt in matches if excerpt})
        return ToolOutput("\n".join(lines) or "Nothing found.", untrusted_origins=untrusted_paths)

    def _read_masked_text(self, file: Path, read_text: Callable[[Path], str]) -> str:
        if segments := self._credentials.get_segments(file):
            return render_masked(segments)
        return redact_private_keys(self._credentials.redact_values(read_text(file)))

    def _list_untrusted_paths(self, files: Iterable[Path]) -> tuple[str, ...]:
        return tuple(str(file) for file in files if self._trust_checker.is_untrusted(file))

    def _save_text(self, file: Path, text: str) -> str:
        """Replace the content of `file` with `text`, and return the diff."""
        content = text.encode(errors="surrogateescape")
        old_text = self._read_text_for_diff(file)
        save_file(self._shell, self._tainted_files, file, content, bool(self._permissions.tainted_by))
        if self._diff_redactor is None:
            return ""
        self._credentials.find_masked_files()  # the write may have created or changed a credential file
        new_text = self._read_text_for_diff(file)
        path = self._diff_redactor(str(file.relative_to(self._workspace.path)))
        if old_text is None or new_text is None:
            return describe_omitted_diff(path)
        return create_edit_diff(path, old_text, new_text)

    def _read_text_for_diff(self, file: Path) -> str | None:
        """Return the redacted text of `file`, "" if it does not exist, or None if no diff is computed for it."""
        if not file.is_file():
            return ""
        if self._diff_redactor is None or file.stat().st_size > MAX_DIFF_FILE_BYTES:
            return None
        return self._diff_redactor(
            self._read_masked_text(file, lambda path: path.read_bytes().decode(errors="replace"))
        )


def _read_bytes(file: Path) -> bytes:
    if not file.exists():
        raise ScholiastError(f"There is no file {file}.")
    if not file.is_file():
        raise ScholiastError(f"{file.name} is not a regular file.")
    if file.stat().st_size > _MAX_FILE_BYTES:
        raise ScholiastError(f"{file.name} is over the limit of {_MAX_FILE_BYTES >> 20} MiB. Use the terminal.")
    return file.read_bytes()


def _read_text(file: Path) -> str:
    from scholiast.documents.decoding import decode_text
    from scholiast.documents.registry import is_text_suffix, read_document
    from scholiast.documents.signatures import detect_binary_media_type

    data = _read_bytes(file)
    if is_text_suffix(file.suffix) and not detect_binary_media_type(data):
        return decode_text(data)
    return _format_document(read_document(data, file.suffix))


def _read_image_text(file: Path) -> str:
    """Return the OCR text, if OCR is installed: citations can be checked against it, and any model can read it."""
    from scholiast.documents.image import read_image
    from scholiast.documents.ocr import is_ocr_installed

    if not is_ocr_installed():
        return ""
    return _format_document(call_cancellable(read_image, _read_bytes(file)))


def _format_document(document: Document) -> str:
    return "".join(f"[Warning: {warning}]\n" for warning in document.warnings) + document.text


def _read_searchable_text(file: Path) -> str:
    """Return an empty string for a file that is binary, too large or not a regular file."""
    if not file.is_file() or file.stat().st_size > _MAX_FILE_BYTES:
        return ""
    data = _read_bytes(file)
    if b"\0" in data[:_BINARY_CHECK_BYTES]:
        return ""
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def _select_lines(text: str, first_line: int, max_lines: int) -> str:
    """Return one page of `text` from `first_line`, which counts from 1. A page has at least one line."""
    lines = text.removesuffix("\n").split("\n")
    if first_line > len(lines):
        raise ScholiastError(f"The file has only {len(lines)} lines.")
    last_line = first_line
    character_count = len(lines[first_line - 1])
    for line in lines[first_line : first_line - 1 + max_lines]:
        character_count += len(line) + 1
        if character_count > _PAGE_CHARACTERS:
            break
        last_line += 1
    page = "\n".join(lines[first_line - 1 : last_line])
    if last_line < len(lines):
        page += f"\n[Lines {first_line}-{last_line} of {len(lines)}. Continue with offset={last_line + 1}.]"
    return page


def _convert_to_crlf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", "\r\n")


def _reject_new_placeholder(old_text: str, new_text: str) -> None:
    """The model reads a file with its secrets redacted. Writing that text back would destroy them."""
    if PLACEHOLDER in new_text and PLACEHOLDER not in old_text:
        raise ScholiastError(f"Not written: {PLACEHOLDER} stands for text that you cannot see. Patch around it.")


def _merge_visible_segments(segments: list[Segment]) -> list[Segment]:
    merged: list[Segment] = []
    for is_secret, group in groupby(segments, key=lambda segment: segment.is_secret):
        if is_secret:
            merged.extend(group)
        else:
            merged.append(Segment("".join(segment.text for segment in group)))
    return merged


def _check_secrets_preserved(file: Path, segments: list[Segment], patched_text: str) -> None:
    """A patch must leave each masked value masked, complete and assigned to the same variable."""
    secret_segments = {segment for segment in segments if segment.is_secret}
    if secret_segments and not secret_segments <= set(split_secrets(str(file), patched_text)):
        raise ScholiastError(f"Not written: the patch would change or reveal a masked value in {file.name}.")
