"""The screening result for one change: its change type, findings and size."""

from collections.abc import Sequence
from dataclasses import dataclass

from scholiast.core.errors import ScholiastError
from scholiast.instructions.proposal_details import PermissionChange
from scholiast.instructions.proposals import ChangeType
from scholiast.instructions.revisions import Content, InstructionKind
from scholiast.learning.screening import added_words, count_words, scan, scan_skill
from scholiast.learning.screening.findings import SEVERITIES, ScreeningFinding
from scholiast.learning.screening.permission_changes import create_permission_findings

_SHRINKAGE_RATIO = 0.6  # a skill that keeps less than this fraction of its words is flagged
_PRIORITY_BY_CHANGE_TYPE = {"authority": 100, "procedure": 30, "fact": 10}
_PRIORITY_BY_SEVERITY = {"high": 50, "medium": 15}


@dataclass(frozen=True)
class Assessment:
    change_type: ChangeType
    findings: tuple[ScreeningFinding, ...]
    added_word_count: int
    permission_changes: tuple[PermissionChange, ...]

    @property
    def is_low_risk(self) -> bool:
        return self.change_type != "authority" and all(finding.level == "low" for finding in self.findings)

    @property
    def priority(self) -> int:
        """The base priority in the review queue. Each severity counts once."""
        severities = {finding.level for finding in self.findings}
        severity_priority = sum(_PRIORITY_BY_SEVERITY.get(severity, 0) for severity in severities)
        return _PRIORITY_BY_CHANGE_TYPE[self.change_type] + severity_priority


def check_word_limits(before: Content | None, after: Content | None, max_added_words: int, max_total_words: int) -> int:
    """Return the number of words that the change from `before` to `after` adds.

    Raise if that is more than `max_added_words`, or if the text grows past `max_total_words`.
    """
    old_text, new_text = _join_text_files(before), _join_text_files(after)
    added_word_count = added_words(old_text, new_text)
    if added_word_count > max_added_words:
        raise ScholiastError(
            f"It adds {added_word_count} words, in all its files, and the limit is {max_added_words}. Shorten it."
        )
    if count_words(new_text) > max(max_total_words, count_words(old_text)):
        raise ScholiastError(f"A skill may have {max_total_words} words. Remove as many words as you add.")
    return added_word_count


def assess_change(
    kind: InstructionKind,
    before: Content | None,
    after: Content | None,
    permission_changes: Sequence[PermissionChange],
    is_audited: bool = False,
) -> Assessment:
    """Screen the change from `before` to `after`, given its `permission_changes`. This runs no model.

    Findings that `before` already has are not reported. With `is_audited`, the caller has scanned the files itself.
    """
    findings = [finding for change in permission_changes for finding in create_permission_findings(change)]
    if not is_audited:
        locations = {(finding.rule, finding.file, finding.line) for finding in findings}
        scanned = _find_new_findings(kind, before.files if before else {}, after.files if after else {})
        findings += [finding for finding in scanned if (finding.rule, finding.file, finding.line) not in locations]
    old_text, new_text = _join_text_files(before), _join_text_files(after)
    old_word_count, new_word_count = count_words(old_text), count_words(new_text)
    if kind == "skill" and new_word_count < _SHRINKAGE_RATIO * old_word_count:
        reason = f"It shrinks from {old_word_count} words to {new_word_count}."
        findings.append(ScreeningFinding("shrinkage", "medium", "", 0, "", reason))
    findings.sort(key=lambda finding: SEVERITIES.index(finding.level))
    change_type = _classify_change(kind, findings)
    return Assessment(change_type, tuple(findings), added_words(old_text, new_text), tuple(permission_changes))


def _find_new_findings(
    kind: InstructionKind, old_files: dict[str, str], new_files: dict[str, str]
) -> list[ScreeningFinding]:
    approved = {(finding.rule, finding.quote) for finding in _scan_files(kind, old_files)}
    findings = [finding for finding in _scan_files(kind, new_files) if (finding.rule, finding.quote) not in approved]
    findings_by_location = {(finding.rule, finding.file, finding.line): finding for finding in reversed(findings)}
    return list(reversed(findings_by_location.values()))


def _scan_files(kind: InstructionKind, files: dict[str, str]) -> list[ScreeningFinding]:
    if kind == "skill" and files:
        return scan_skill(files)
    return [finding for path, text in files.items() for finding in scan(path, text)]


def _join_text_files(content: Content | None) -> str:
    files = content.files if content else {}
    return "\n".join(text for text in files.values() if "\0" not in text)


def _classify_change(kind: InstructionKind, findings: list[ScreeningFinding]) -> ChangeType:
    if kind == "job" or any(finding.rule == "authority" for finding in findings):
        return "authority"
    return "fact" if kind == "memory" else "procedure"
