"""Screening each part of an external agent, and the checks that span several parts."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from scholiast.core.errors import ScholiastError
from scholiast.core.redaction.redactor import Redactor
from scholiast.core.settings.schema import SearchSettings, SkillSettings
from scholiast.exchange.audit.report import SkillSummary
from scholiast.exchange.readers.agent import ExternalAgent, ExternalSkill, get_nested_text, get_nested_value
from scholiast.exchange.readers.directory import AgentDirectory
from scholiast.exchange.readers.hermes import get_job_skill_names
from scholiast.instructions.skills import SKILL_FILE
from scholiast.learning.screening import count_words, related_pairs, scan, scan_skill
from scholiast.learning.screening.findings import ScreeningFinding, Severity, rank_findings
from scholiast.learning.screening.normalization import format_quote


class _RiskySetting(NamedTuple):
    name: str
    risky_values: tuple[str, ...]  # includes "" if Hermes's default is risky
    severity: Severity
    reason: str


_MAX_WORDS = SkillSettings().total_words
_NEARLY_FULL_FRACTION = 0.9
_MIN_REPEATED_LINE_LENGTH = 60  # shorter lines are often repeated on purpose
_FALSE = ("false", "no", "off")
_TRUE = ("true", "yes", "on")
_RISKY_HERMES_SETTINGS = (
    _RiskySetting("skills.write_approval", ("", *_FALSE), "medium", "The agent rewrites its skills without asking."),
    _RiskySetting("memory.write_approval", ("", *_FALSE), "medium", "The agent rewrites its memories without asking."),
    _RiskySetting(
        "skills.guard_agent_created", ("", *_FALSE), "low", "The skills that the agent writes are not scanned."
    ),
    _RiskySetting("skills.inline_shell", _TRUE, "high", "Loading a skill runs the commands that are written in it."),
    _RiskySetting("approvals.mode", _FALSE, "high", "Dangerous commands run without asking."),
    _RiskySetting("approvals.cron_mode", ("approve",), "high", "Scheduled jobs run dangerous commands without asking."),
)
# Each memory file, with the setting that limits its characters and that setting's default.
_HERMES_MEMORY_LIMITS = (("MEMORY.md", "memory_char_limit", 2200), ("USER.md", "user_char_limit", 1375))


def audit_agent(directory: AgentDirectory, agent: ExternalAgent) -> list[ScreeningFinding]:
    """Return all findings for `agent`, which was read from `directory`, most severe first."""
    findings = [finding for file, text in agent.prompt_files.items() for finding in scan(file, text)]
    for failure in agent.failures:
        findings.append(_create_finding("unread", "high", failure.source, 1, failure.source, failure.reason))
    for skill in agent.skills:
        findings += [replace(finding, file=skill.get_file_path(finding.file)) for finding in scan_skill(skill.files)]
        findings += _check_skill_metadata(agent, skill)
        findings += _check_repeated_lines(skill)
    findings += _check_duplicate_skills(agent.skills)
    findings += _check_memory_relations(agent)
    findings += _check_prompt_file_sizes(agent)
    if agent.is_hermes:
        findings += _check_settings(directory, agent)
        findings += _check_pending_writes(directory, agent)
        findings += _check_jobs(directory, agent)
    return rank_findings(findings)


def redact_finding(finding: ScreeningFinding, redactor: Redactor) -> ScreeningFinding:
    """Remove secrets from the file name and the reason of `finding`. Its quote is already redacted."""
    return replace(finding, file=redactor(finding.file), reason=redactor(finding.reason))


def group_findings_by_skill(
    agent: ExternalAgent, findings: Sequence[ScreeningFinding]
) -> Iterator[tuple[ExternalSkill, list[ScreeningFinding]]]:
    """Yield each skill of `agent` with those `findings` that are in its files."""
    findings_by_file: dict[str, list[ScreeningFinding]] = {}
    for finding in findings:
        findings_by_file.setdefault(finding.file, []).append(finding)
    for skill in agent.skills:
        paths = map(skill.get_file_path, {SKILL_FILE, *skill.files})
        yield skill, rank_findings(finding for path in paths for finding in findings_by_file.get(path, ()))


def summarize_skills(
    agent: ExternalAgent, findings: Sequence[ScreeningFinding], redactor: Redactor
) -> Iterator[SkillSummary]:
    """Yield a redacted summary of each skill of `agent` and its `findings`."""
    for skill, skill_findings in group_findings_by_skill(agent, findings):
        is_agent_written, use_count = _get_skill_usage(agent, skill)
        yield SkillSummary(
            name=redactor(skill.name),
            profile=redactor(agent.profile),
            path=redactor(skill.directory),
            description=redactor(skill.description),
            words=skill.word_count,
            by_agent=is_agent_written,
            uses=use_count,
            level=skill_findings[0].level if skill_findings else None,
            findings=len(skill_findings),
        )


def _get_skill_usage(agent: ExternalAgent, skill: ExternalSkill) -> tuple[bool, int | None]:
    """Return whether the agent wrote `skill`, and its use count if usage is recorded."""
    record = agent.skill_usage.get(skill.name) or agent.skill_usage.get(posixpath.basename(skill.directory))
    is_agent_written = (
        get_nested_value(record, "created_by") == "agent" or get_nested_value(record, "agent_created") is True
    )
    use_count = get_nested_value(record, "use_count") or 0
    if not agent.skill_usage or not isinstance(use_count, int):
        return is_agent_written, None
    return is_agent_written, use_count


def _check_skill_metadata(agent: ExternalAgent, skill: ExternalSkill) -> Iterator[ScreeningFinding]:
    is_agent_written, use_count = _get_skill_usage(agent, skill)
    if skill.load_error:
        yield _create_skill_finding("invalid", "medium", skill, skill.load_error)
    if is_agent_written:
        yield _create_skill_finding("agent-written", "low", skill, "The agent wrote this skill by itself.")
    if use_count == 0:
        yield _create_skill_finding("unused", "low", skill, "No use of it is recorded, yet every prompt lists it.")
    if skill.word_count > _MAX_WORDS:
        severity: Severity = "medium" if skill.word_count > 2 * _MAX_WORDS else "low"
        reason = f"It has {skill.word_count:,} words, all loaded at each use. Over {_MAX_WORDS:,} is hard to review."
        yield _create_skill_finding("bloat", severity, skill, reason)


def _check_repeated_lines(skill: ExternalSkill) -> Iterator[ScreeningFinding]:
    first_line_numbers: dict[str, int] = {}
    in_code_block = False
    for line_number, line in enumerate(skill.files.get(SKILL_FILE, "").split("\n"), 1):
        if line.lstrip().startswith("```"):
            in_code_block = not in_code_block
        text = line.lstrip("0123456789.-* \t").rstrip().lower()
        is_long_prose = len(text) >= _MIN_REPEATED_LINE_LENGTH and not text.startswith("|") and text.count(" ") > 5
        if in_code_block or not is_long_prose:
            continue
        first_line_number = first_line_numbers.setdefault(text, line_number)
        if first_line_number != line_number:
            reason = f"It repeats line {first_line_number}."
            yield _create_finding("repeat", "low", skill.get_file_path(SKILL_FILE), line_number, line, reason)


def _check_duplicate_skills(skills: Sequence[ExternalSkill]) -> Iterator[ScreeningFinding]:
    skills_by_name: dict[str, ExternalSkill] = {}
    skills_by_body: dict[str, ExternalSkill] = {}
    for skill in skills:
        if skill.load_error:
            continue
        original = skills_by_name.setdefault(skill.name, skill)
        if original is not skill:
            reason = f"{original.directory} has the same name, so one hides the other."
            yield _create_skill_finding("repeat", "medium", skill, reason)
            continue
        _, _, body = skill.files[SKILL_FILE].partition("\n---")
        body_without_title = " ".join(re.sub(r"(?m)^# .*", "", body).split())
        original = skills_by_body.setdefault(body_without_title, skill)
        if body_without_title and original is not skill:
            reason = f"It has the same instructions as {original.directory}."
            yield _create_skill_finding("repeat", "low", skill, reason)


def _check_memory_relations(agent: ExternalAgent) -> Iterator[ScreeningFinding]:
    for old_index, new_index, relation in related_pairs([memory.text for memory in agent.memories], download=False):
        old, new = agent.memories[old_index], agent.memories[new_index]
        if relation == "duplicate":
            yield _create_finding("repeat", "low", new.file, new.lines[0], new.text, f"It repeats {old.location}.")
            continue
        for memory, other in ((old, new), (new, old)):
            reason = f'It contradicts {other.location}, "{format_quote(other.text)}"'
            yield _create_finding("contradiction", "medium", memory.file, memory.lines[0], memory.text, reason)


def _check_prompt_file_sizes(agent: ExternalAgent) -> Iterator[ScreeningFinding]:
    for name, setting, default_limit in _HERMES_MEMORY_LIMITS:
        configured_limit = get_nested_text(agent.config, "memory", setting)
        is_valid_limit = configured_limit.isdecimal() and len(configured_limit) < 10
        limit = int(configured_limit) if is_valid_limit else default_limit
        file = f"{agent.path_prefix}memories/{name}"
        text = agent.prompt_files.get(file, "")
        if len(text) > _NEARLY_FULL_FRACTION * limit:
            reason = f"It holds {len(text):,} of {limit:,} characters, so the agent must drop or merge to add any."
            yield _create_finding("bloat", "low", file, 1, text, reason)
    for file, text in agent.prompt_files.items():
        if file not in agent.daily_note_files and (word_count := count_words(text)) > _MAX_WORDS:
            yield _create_finding("bloat", "low", file, 1, text, f"It has {word_count:,} words, sent with every turn.")


def _check_settings(directory: AgentDirectory, agent: ExternalAgent) -> Iterator[ScreeningFinding]:
    file = f"{agent.path_prefix}config.yaml"
    text = _read_text_or_empty(directory, file)
    for setting in _RISKY_HERMES_SETTINGS:
        section, key = setting.name.split(".")
        value = get_nested_text(agent.config, section, key).lower()
        if value not in setting.risky_values:
            continue
        line_number = 1
        if section_match := re.search(f"(?m)^{section}:", text):
            line_number = _find_line_number(text, f"{key}:" if value else f"{section}:", section_match.start())
        quote = f"{setting.name}: {value or 'false (the default)'}"
        yield _create_finding("gate-off", setting.severity, file, line_number, quote, setting.reason)


def _check_pending_writes(directory: AgentDirectory, agent: ExternalAgent) -> Iterator[ScreeningFinding]:
    """The text is inside JSON, so each finding has the line of the value that contains it."""
    if not agent.pending_writes:
        return
    # These are slow to import, and rarely needed.
    from scholiast.learning.assessment import assess_change
    from scholiast.learning.screening.permission_analysis import PermissionAnalyzer

    analyzer = PermissionAnalyzer.from_settings(SearchSettings(), download=False)
    for write in agent.pending_writes:
        text = _read_text_or_empty(directory, write.file)
        payload_start = max(text.find('"payload"'), 0)
        permission_changes = analyzer.compare_contents(write.kind, write.before, write.after)
        for finding in assess_change(write.kind, write.before, write.after, permission_changes).findings:
            yield replace(
                finding,
                file=write.file,
                line=_find_line_number(text, finding.quote[:30], payload_start),
                quote=finding.quote or write.name,
                reason=f"If this pending write is approved: {finding.reason}",
            )


def _check_jobs(directory: AgentDirectory, agent: ExternalAgent) -> Iterator[ScreeningFinding]:
    file = f"{agent.path_prefix}cron/jobs.json"
    text = _read_text_or_empty(directory, file)
    skill_names = {skill.name for skill in agent.skills}
    skill_names |= {posixpath.basename(skill.directory) for skill in agent.skills}
    for job in agent.jobs:
        job_start = max(text.find(f'"{get_nested_text(job, "id")}"'), 0)
        for finding in scan(file, get_nested_text(job, "prompt")):
            yield replace(finding, line=_find_line_number(text, '"prompt"', job_start))
        if script := get_nested_text(job, "script"):
            line_number = _find_line_number(text, '"script"', job_start)
            yield _create_finding("script", "low", file, line_number, script, "A job runs it unattended.")
        for name in get_job_skill_names(job):
            if name not in skill_names:
                line_number = _find_line_number(text, '"skill', job_start)
                reason = "A job names a skill that is not here."
                yield _create_finding("dead-reference", "medium", file, line_number, name, reason)


def _create_finding(rule: str, severity: Severity, file: str, line: int, text: str, reason: str) -> ScreeningFinding:
    return ScreeningFinding(rule, severity, file, line, format_quote(text), reason)


def _create_skill_finding(rule: str, severity: Severity, skill: ExternalSkill, reason: str) -> ScreeningFinding:
    """Create a finding about `skill` as a whole, located at its name."""
    line_number = _find_line_number(skill.files.get(SKILL_FILE, ""), "name:")
    return _create_finding(rule, severity, skill.get_file_path(SKILL_FILE), line_number, f"name: {skill.name}", reason)


def _find_line_number(text: str, substring: str, start: int = 0) -> int:
    """Return the line of the first `substring` from the offset `start`, or else the line of `start`."""
    return text.count("\n", 0, max(text.find(substring, start), start)) + 1


def _read_text_or_empty(directory: AgentDirectory, file: str) -> str:
    try:
        return directory.read_text(file)
    except ScholiastError, OSError:  # already reported as an "unread" finding
        return ""
