"""Hides the values in a workspace's credential files from the model."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from scholiast.agent.sandbox.file_tracking import WorkspaceScanner
from scholiast.agent.sandbox.git_repair import run_isolated_git
from scholiast.agent.sandbox.masking import (
    Segment,
    find_distinctive_values,
    is_credential_name,
    render_masked,
    split_secrets,
)
from scholiast.agent.sandbox.path_policy import find_enclosing_repository
from scholiast.agent.workspace import Workspace
from scholiast.core.redaction.redactor import PLACEHOLDER
from scholiast.core.settings.schema import GrantSettings

_GIT_ATTRIBUTES_PATH = "/.scholiast/gitattributes"
_GIT_IGNORE_PATH = "/.scholiast/gitignore"
# Git in the sandbox must not commit masked text: it ignores an untracked credential file, and its clean filter
# gives a tracked one the content that is already in the index.
GIT_ENVIRONMENT = {
    "GIT_CONFIG_COUNT": "3",
    "GIT_CONFIG_KEY_0": "core.attributesFile",
    "GIT_CONFIG_VALUE_0": _GIT_ATTRIBUTES_PATH,
    "GIT_CONFIG_KEY_1": "core.excludesFile",
    "GIT_CONFIG_VALUE_1": _GIT_IGNORE_PATH,
    "GIT_CONFIG_KEY_2": "filter.masked.clean",
    "GIT_CONFIG_VALUE_2": "git cat-file blob :%f 2>/dev/null || cat",
}
_MAX_PARSED_BYTES = 1 << 20
_HISTORY_COMMAND = re.compile(r"\bgit\b.*\b(show|log|diff|cat-file|grep|blame|archive|format-patch|stash)", re.DOTALL)
_HISTORY_PATHSPECS = ("*.env*", "*.netrc", "*.npmrc", "*.pypirc", "*.pgpass", "*credentials*", "*secrets.*", "*.tfvars")
_HISTORY_TIMEOUT_SECONDS = 5
_MIN_LINE_LENGTH = 12


class CredentialMasker:
    """Masks the credential files that `scanner` finds in `workspace`, except those that `grants` names."""

    def __init__(self, workspace: Workspace, grants: GrantSettings, scanner: WorkspaceScanner) -> None:
        self._workspace = workspace
        self._granted_paths = {
            os.path.realpath(workspace.path / os.path.expanduser(path)) for path in (*grants.read, *grants.write)
        }
        self._scanners = [scanner]
        self._mask_directory: tempfile.TemporaryDirectory[str] | None = None
        self._segments_by_path: dict[str, list[Segment]] = {}
        self._committed_segments: dict[str, list[Segment]] = {}

    def close(self) -> None:
        for scanner in self._scanners[1:]:  # the first belongs to the caller
            scanner.close()
        if self._mask_directory:
            self._mask_directory.cleanup()

    def find_masked_files(self) -> list[str]:
        """Read the credential files again, and return the real paths of those with values that are not granted."""
        candidates = []
        for scanner in self._all_scanners:
            scanner.refresh()
            candidates += scanner.credential_files
            candidates += [os.path.join(git_directory, "config") for git_directory in scanner.repositories]
        self._segments_by_path = {}
        for path in sorted(candidates):
            if segments := self._read_segments(path):
                self._segments_by_path[os.path.realpath(path)] = segments
        return list(self._segments_by_path)

    def get_segments(self, file: Path) -> list[Segment] | None:
        """Return the segments of `file` if it is masked. Call `find_masked_files` first."""
        if is_credential_name(file.name):
            return self._read_segments(str(file))
        if str(file) in self._segments_by_path:
            return self._segments_by_path[str(file)]
        if self._segments_by_path and file.is_file() and file.stat().st_nlink > 1:
            return next((segments for path, segments in self._segments_by_path.items() if file.samefile(path)), None)
        return None

    def write_masks(self, paths: Iterable[str]) -> dict[str, str]:
        """Return the file to mount at each of `paths`, and at the paths that `GIT_ENVIRONMENT` names."""
        contents = {path: render_masked(self._segments_by_path[path]) for path in paths}
        patterns = sorted({re.sub(r"[^\w.-]", "?", os.path.basename(path)) for path in contents} - {"config"})
        if contents:
            contents[_GIT_IGNORE_PATH] = "".join(f"{pattern}\n" for pattern in patterns)
            contents[_GIT_ATTRIBUTES_PATH] = "".join(f"{pattern} filter=masked\n" for pattern in patterns)
        return {path: self._write_mask(content) for path, content in contents.items()}

    def redact_values(self, text: str) -> str:
        """Replace copies of the secret values in `text`, for example in a log file."""
        values = {value for segments in self._segments_by_path.values() for value in find_distinctive_values(segments)}
        return _replace_values(text, values)

    def redact_command_output(self, command: str, output: str, is_confined: bool) -> str:
        """Redact the `output` of `command`, including the values that a mask cannot hide.

        Those are the values in git history, and all values unless the command `is_confined`.
        """
        segments = []
        if not is_confined:
            segments += [segment for file_segments in self._segments_by_path.values() for segment in file_segments]
        if _HISTORY_COMMAND.search(command):
            for scanner in self._all_scanners:
                for git_directory in scanner.repositories:
                    segments += self._read_committed_segments(git_directory)
        for segment in dict.fromkeys(segments):
            if segment.is_secret and segment.name and segment.text in output:
                assignment = rf"({re.escape(segment.name)}\"?[ \t]*[=:][ \t]*){re.escape(segment.text)}"
                output = re.sub(assignment, rf"\1{PLACEHOLDER}", output)
        lines = {
            line.strip()
            for segment in segments
            if segment.is_secret and not segment.name
            for line in segment.text.splitlines()
            if len(line.strip()) >= _MIN_LINE_LENGTH
        }
        return self.redact_values(_replace_values(output, {*lines, *find_distinctive_values(segments)}))

    @cached_property
    def _all_scanners(self) -> list[WorkspaceScanner]:
        """A command can also read the repository that contains the workspace."""
        top_level = next(find_enclosing_repository(self._workspace.path), None)
        if top_level and top_level != str(self._workspace.path) and not Path.home().is_relative_to(top_level):
            self._scanners.append(WorkspaceScanner(Workspace(Path(top_level), self._workspace.home)))
        return self._scanners

    def _read_segments(self, path: str) -> list[Segment] | None:
        if not os.path.isfile(path) or os.path.realpath(path) in self._granted_paths:
            return None
        with suppress(OSError), open(path, "rb") as file:
            content = file.read(_MAX_PARSED_BYTES + 1)
            if len(content) > _MAX_PARSED_BYTES:
                return [Segment("", is_secret=True)]
            segments = split_secrets(path, content.decode(errors="surrogateescape"))
            if any(segment.is_secret for segment in segments):
                return segments
        return None

    def _read_committed_segments(self, git_directory: str) -> list[Segment]:
        if git_directory not in self._committed_segments:
            options = ["--all", "--reflog", "-p", "-U0", "--format=", "--no-ext-diff", "--no-textconv", "--no-prefix"]
            arguments = ["log", *options, "--no-color", "--no-show-signature", "--", *_HISTORY_PATHSPECS]
            patches = run_isolated_git(git_directory, *arguments, timeout_seconds=_HISTORY_TIMEOUT_SECONDS).stdout
            segments = []
            for path, hunks in re.findall(r"^\+\+\+ (.+?)\t?\n((?:[-+@\\].*\n)*)", patches, re.MULTILINE):
                is_granted = os.path.join(os.path.dirname(git_directory), path) in self._granted_paths
                if is_credential_name(os.path.basename(path)) and not is_granted:
                    segments += split_secrets(path, "".join(re.findall(r"^\+(.*\n)", hunks, re.MULTILINE)))
            self._committed_segments[git_directory] = segments
        return self._committed_segments[git_directory]

    def _write_mask(self, text: str) -> str:
        if self._mask_directory is None:
            self._mask_directory = tempfile.TemporaryDirectory(prefix="scholiast-masks-")
        content = text.encode(errors="surrogateescape")
        mask = Path(self._mask_directory.name, hashlib.sha256(content).hexdigest())
        if not mask.exists():
            mask.touch(0o600)
            mask.write_bytes(content)
        return str(mask)


def _replace_values(text: str, values: set[str]) -> str:
    for value in sorted(values, key=len, reverse=True):
        text = text.replace(value, PLACEHOLDER)
    return text
