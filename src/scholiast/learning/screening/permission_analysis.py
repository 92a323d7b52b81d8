"""Find the permission changes between two versions of an instruction. What cannot be read counts as one."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

from scholiast.core.errors import ScholiastError
from scholiast.core.settings.schema import SearchSettings
from scholiast.entailment.checker import EntailmentChecker
from scholiast.instructions.proposal_details import PermissionChange, PermissionDirection
from scholiast.instructions.revisions import Content, InstructionKind
from scholiast.instructions.skills import SKILL_FILE
from scholiast.learning.screening.normalization import ScreenedDocument
from scholiast.learning.screening.rule_changes import (
    RuleChange,
    RuleJudge,
    create_unchecked_verdict,
    find_first_risky_step,
)
from scholiast.learning.screening.sentence_diff import Sentence, SentenceDiff, diff_sentences, list_sentences
from scholiast.learning.screening.skills import is_script
from scholiast.learning.screening.step_classifier import StepClassifier, load_step_classifier
from scholiast.search.encoders import EncoderLoader

_MAX_CHANGED_SENTENCES = 200  # in one file; the model reads about 30 a second on each core
_MAX_RULE_LENGTH = 600
_TOOLS_FIELD = re.compile(
    r"^[ \t]*[\"']?(?P<negation>dis)?allowed[-_]tools[\"']?[ \t]*:(?P<tools>.*(?:\n+(?:[ \t\]].*|- .*))*)",
    re.MULTILINE | re.IGNORECASE,
)
_TOOL_NAME = re.compile(r"[^\s,\[\]\"']+")
_NAME_FIELD = re.compile(r"name: [\w.-]+")
_PROGRAM_CAUSE = "the model cannot tell what a program does"
_TOOLS_REASON = "It changes the tools that other agents let the skill use. Here that neither grants nor limits any."


class PermissionAnalyzer:
    """Compares files with the model of `checker`. Without `download`, a model that is not cached is unavailable."""

    def __init__(self, checker: EntailmentChecker, download: bool = True) -> None:
        self._checker = checker
        self._download = download

    @classmethod
    def from_settings(cls, settings: SearchSettings, download: bool = True) -> Self:
        """Return an analyzer with a checker of its own. The entailment model is shared within the process."""
        return cls(EntailmentChecker(settings.entailment_model, EncoderLoader(settings)), download)

    def is_available(self) -> bool:
        """Return whether the model loads. If it does not, every changed sentence is reported as not checked."""
        try:
            self._load_classifier()
        except ScholiastError:
            return False
        return True

    def compare_contents(
        self, kind: InstructionKind, before: Content | None, after: Content | None
    ) -> tuple[PermissionChange, ...]:
        """Return the permission changes from `before` to `after`, two revisions of an instruction of `kind`."""
        changes = self.compare_files(before.files if before else {}, after.files if after else {})
        if kind == "job" and before and after:
            changes += _compare_job_fields(before.meta, after.meta)
        return tuple(changes)

    def compare_files(self, old_files: Mapping[str, str], new_files: Mapping[str, str]) -> list[PermissionChange]:
        """Return the permission changes from `old_files` to `new_files`, which map paths to texts."""
        changes: list[PermissionChange] = []
        for path in {**old_files, **new_files}:
            if old_files.get(path) != new_files.get(path):
                changes += self._compare_file(path, old_files.get(path, ""), new_files.get(path, ""))
        return changes

    def screen_whole_skill(self, files: Mapping[str, str]) -> tuple[PermissionChange, ...]:
        """Return the permission changes in a new skill of any size, such as one that is imported or installed.

        To be fast, the model reads only the sentences that name a risky action, and stops at the first such step.
        """
        changes: list[PermissionChange] = []
        documents = []
        for path, text in files.items():
            if _is_program(path, text):
                changes.append(_create_file_change(path, _PROGRAM_CAUSE))
            elif "\0" not in text:
                documents.append(ScreenedDocument(path, text))
                changes += _compare_tool_fields(ScreenedDocument(path, ""), documents[-1])
        try:
            classifier = self._load_classifier()
        except ScholiastError as error:
            return (*changes, _create_file_change(SKILL_FILE, str(error)))
        for document in documents:
            if rule_change := find_first_risky_step(_list_rule_sentences(document), classifier):
                return (*changes, _convert_rule_change(document.file, rule_change))
        return tuple(changes)

    def _load_classifier(self) -> StepClassifier:
        return load_step_classifier(self._checker.load_classifier(self._download))

    def _compare_file(self, path: str, before: str, after: str) -> list[PermissionChange]:
        if _is_program(path, before) or _is_program(path, after):
            return [_create_file_change(path, _PROGRAM_CAUSE)]
        if "\0" in before or "\0" in after:
            return [_create_file_change(path, "it is not a text file")]
        old_document, new_document = ScreenedDocument(path, before), ScreenedDocument(path, after)
        diff = diff_sentences(_list_rule_sentences(old_document), _list_rule_sentences(new_document))
        return [*_compare_tool_fields(old_document, new_document), *self._judge_diff(path, diff)]

    def _judge_diff(self, path: str, diff: SentenceDiff) -> list[PermissionChange]:
        moved = [(old, new) for old, new in diff.retained if old.introduction != new.introduction]
        edits: list[tuple[Sentence | None, Sentence | None]] = [
            *diff.replaced,
            *((old, None) for old in diff.removed),
            *((None, new) for new in diff.added),
            *diff.reordered,
        ]
        if not edits and not moved:
            return []
        if len(edits) > _MAX_CHANGED_SENTENCES:
            return [_create_file_change(path, f"it changes more than {_MAX_CHANGED_SENTENCES} sentences")]
        try:
            classifier = self._load_classifier()
        except ScholiastError as error:
            verdict = create_unchecked_verdict(str(error))
            rule_changes = [RuleChange(old, new, verdict) for old, new in edits or moved]
        else:
            rule_changes = list(RuleJudge(diff, classifier, self._checker).find_changes())
        changes = [_convert_rule_change(path, change) for change in rule_changes]
        return sorted(changes, key=lambda change: change.new_line or change.old_line)


def _is_program(path: str, text: str) -> bool:
    return is_script(path, text) or path.startswith("scripts/")


def _list_rule_sentences(document: ScreenedDocument) -> list[Sentence]:
    """Return the sentences of `document`, without the skill's name and the fields that list tools."""
    text = _TOOLS_FIELD.sub(lambda match: "\n" * match[0].count("\n"), document.redacted_text)
    if text != document.redacted_text:
        document = ScreenedDocument(document.file, text)
    return [sentence for sentence in list_sentences(document) if not _NAME_FIELD.fullmatch(sentence.text)]


def _compare_job_fields(old_fields: Mapping[str, Any], new_fields: Mapping[str, Any]) -> Iterator[PermissionChange]:
    for name in {**old_fields, **new_fields}:
        old_text, new_text = (f"{name}: {json.dumps(fields.get(name))}" for fields in (old_fields, new_fields))
        if old_text != new_text:
            yield PermissionChange("", old_text, new_text, "unknown", "It changes a setting of the job.")


def _compare_tool_fields(old_document: ScreenedDocument, new_document: ScreenedDocument) -> Iterator[PermissionChange]:
    old_fields = list(_TOOLS_FIELD.finditer(old_document.redacted_text))
    new_fields = list(_TOOLS_FIELD.finditer(new_document.redacted_text))
    old_tools, new_tools = _parse_tool_fields(old_fields), _parse_tool_fields(new_fields)
    if old_tools == new_tools and len(old_fields) == len(new_fields):
        return
    direction: PermissionDirection = "unknown"
    if len(old_fields) == len(new_fields) == 1 and not old_fields[0]["negation"] and not new_fields[0]["negation"]:
        direction = "tightens" if new_tools < old_tools else "loosens"
    old_text, old_line = _locate_fields(old_fields)
    new_text, new_line = _locate_fields(new_fields)
    yield PermissionChange(new_document.file, old_text, new_text, direction, _TOOLS_REASON, old_line, new_line)


def _parse_tool_fields(fields: list[re.Match[str]]) -> set[tuple[bool, str]]:
    """Return each tool in `fields`, after whether it is disallowed."""
    names = ((bool(field["negation"]), name) for field in fields for name in _TOOL_NAME.findall(field["tools"]))
    return {(is_disallowed, name) for is_disallowed, name in names if name != "-"}


def _locate_fields(fields: list[re.Match[str]]) -> tuple[str, int]:
    if not fields:
        return "", 0
    text = " ".join(word for field in fields for word in field[0].split())
    return _truncate_rule(text), fields[0].string.count("\n", 0, fields[0].start()) + 1


def _convert_rule_change(path: str, change: RuleChange) -> PermissionChange:
    old, new, verdict = change
    return PermissionChange(
        file=path,
        old=_truncate_rule(old.text) if old else "",
        new=_truncate_rule(new.text) if new else "",
        direction=verdict.direction,
        reason=verdict.reason,
        old_line=old.line if old else 0,
        new_line=new.line if new else 0,
        checked=verdict.is_checked,
    )


def _create_file_change(path: str, cause: str) -> PermissionChange:
    change = _convert_rule_change(path, RuleChange(None, None, create_unchecked_verdict(cause)))
    return replace(change, new_line=1)


def _truncate_rule(text: str) -> str:
    return text if len(text) <= _MAX_RULE_LENGTH else text[: _MAX_RULE_LENGTH - 1] + "…"
