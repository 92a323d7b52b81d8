"""Reverts one command's changes to protected paths and git history, and reports them."""

import os
import threading
from pathlib import Path

from scholiast.agent.sandbox.file_tracking import WorkspaceScanner
from scholiast.agent.sandbox.git_mirror import GitMirrorManager
from scholiast.agent.sandbox.git_repair import GitRepair
from scholiast.agent.sandbox.process import ProcessResult
from scholiast.agent.sandbox.recovery import CommandRecord, WorkspaceBaseline
from scholiast.agent.sandbox.taint import CommandTaintTracker

_revert_lock = threading.Lock()  # concurrent commands must not rename or restore the same file


class WorkspaceGuard:
    """Compares the workspace with `baseline`. `scanner` and `mirror_manager` must belong to the calling thread."""

    def __init__(
        self,
        baseline: WorkspaceBaseline,
        record: CommandRecord,
        scanner: WorkspaceScanner,
        mirror_manager: GitMirrorManager,
    ) -> None:
        self.scanner = scanner
        self._baseline = baseline
        self._record = record
        self._mirror_manager = mirror_manager
        self._reverted_paths: list[Path] = []
        self._repairs: list[GitRepair] = []

    @property
    def has_reverted_paths(self) -> bool:
        return bool(self._reverted_paths)

    def revert_protected_paths(self) -> None:
        with _revert_lock:
            self._reverted_paths += self._baseline.revert_protected_paths(self.scanner)

    def finish_command(self, taint: CommandTaintTracker) -> None:
        """Repair the workspace and label the written files. Call this once, after the command's processes exit."""
        try:
            self.revert_protected_paths()
            with _revert_lock:
                self._repairs = self._mirror_manager.repair(self.scanner, self._baseline.mirrors)
            self._record.is_repaired = True
        finally:
            taint.label_written_files(self.scanner)
            self._record.is_labelled = True

    def add_report(self, result: ProcessResult) -> ProcessResult:
        """Return `result` with a line for each repair. It fails if part of the command's effect was reverted."""
        lines = [result.output, *(repair.message for repair in self._repairs)]
        if self._reverted_paths:
            workspace_path = self._record.workspace.path
            names = ", ".join(os.path.relpath(path, workspace_path) for path in dict.fromkeys(self._reverted_paths))
            lines.append(
                "Quarantined, because only the owner may change git's hooks and configuration or Scholiast's settings: "
                + names
            )
        exit_code = result.exit_code
        if self._reverted_paths or any(repair.is_reverted for repair in self._repairs):
            exit_code = exit_code or 1
        return ProcessResult(exit_code, "\n".join(lines))
