"""The result of an audit. The field names appear in JSON output."""

from dataclasses import dataclass

from scholiast.learning.screening.findings import ScreeningFinding, Severity


@dataclass(frozen=True)
class SkillSummary:
    name: str
    profile: str
    path: str
    description: str
    words: int  # the word count of SKILL.md
    by_agent: bool  # whether Hermes recorded the agent as its author
    uses: int | None  # None if there are no usage records
    level: Severity | None  # of its most severe finding
    findings: int  # a count


@dataclass(frozen=True)
class AuditReport:
    path: str
    layout: str  # "hermes", "openclaw" or "skills"
    profiles: tuple[str, ...]
    memories: int  # a count
    skills: tuple[SkillSummary, ...]
    findings: tuple[ScreeningFinding, ...]  # most severe first
