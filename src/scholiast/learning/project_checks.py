"""The checks in a project's settings file. They apply only while the file equals its approved revision."""

import tomllib
from pathlib import Path
from typing import cast

from scholiast.agent.workspace import PROJECT_SETTINGS_FILE
from scholiast.core.errors import ScholiastError
from scholiast.instructions.repository import InstructionRepository
from scholiast.instructions.revisions import Change, Content, decode_lossless
from scholiast.learning.checks import Check, CheckKind


def load_project_checks(repository: InstructionRepository, workspace: Path) -> tuple[list[Check], list[str]]:
    """Return the approved checks of `workspace`, and notices that explain why any checks do not apply."""
    file = workspace / PROJECT_SETTINGS_FILE
    approved = repository.get_instruction("project", str(workspace))
    if not file.is_file():
        if approved:
            return [], [f"{PROJECT_SETTINGS_FILE} was approved and is gone, so its checks do not run."]
        return [], []
    text = decode_lossless(file.read_bytes())
    if approved and approved.content.text == text:
        return _parse_checks(file, text), []
    status = "has changed since you approved it" if approved else "is not approved"
    return [], [f"{PROJECT_SETTINGS_FILE} {status}, so its checks do not count. To see it: scholiast review project"]


def load_pinned_checks(repository: InstructionRepository, workspace: Path, head: int) -> list[Check]:
    """Return the checks of `workspace` that were approved at the audit entry `head`, whatever the file now contains."""
    with repository.open_snapshot(head) as snapshot:
        approved = snapshot.get_instruction("project", str(workspace))
    return _parse_checks(workspace / PROJECT_SETTINGS_FILE, approved.content.text) if approved else []


def create_project_change(repository: InstructionRepository, workspace: Path) -> Change:
    """Return the change that approves the current settings file of `workspace`, or its removal."""
    file = workspace / PROJECT_SETTINGS_FILE
    if file.is_file():
        text = decode_lossless(file.read_bytes())
        _parse_checks(file, text)  # raises if the file is invalid
        return repository.create_change("project", str(workspace), Content({PROJECT_SETTINGS_FILE: text}))
    removal = repository.create_change("project", str(workspace), None)
    if not removal.base:
        raise ScholiastError(f"There is no {PROJECT_SETTINGS_FILE} in {workspace}.")
    return removal


def _parse_checks(file: Path, text: str) -> list[Check]:
    try:
        settings = tomllib.loads(text.lstrip("\ufeff"))
    except tomllib.TOMLDecodeError as error:
        raise ScholiastError(f"{file}: {error}") from None
    table = settings.pop("checks", {})
    if settings or not isinstance(table, dict):
        line_number = _find_key_line(text, next(iter(settings), "checks"))
        raise ScholiastError(f"{file}, line {line_number}: a project's settings are one table, [checks].")
    checks = []
    for kind, setting in table.items():
        values = setting if isinstance(setting, list) else [setting]
        try:
            checks += [Check(cast(CheckKind, kind), value) for value in values]
        except ScholiastError as error:
            raise ScholiastError(f"{file}, line {_find_key_line(text, kind)}: {error}") from None
    return checks


def _find_key_line(text: str, key: str) -> int:
    for line_number, line in enumerate(text.splitlines(), 1):
        if line.lstrip("\ufeff [").startswith(key):
            return line_number
    return 1
