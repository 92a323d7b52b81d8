"""Converting another agent's persona, memories, skills, pending writes and jobs to draft instructions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import wrap
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from scholiast.agent.tools.hermes_names import TOOLSETS_BY_HERMES_NAME
from scholiast.core.errors import ScholiastError
from scholiast.core.redaction.redactor import Redactor
from scholiast.exchange.audit.checks import audit_agent, group_findings_by_skill
from scholiast.exchange.importer.cron import translate_cron
from scholiast.exchange.importer.omissions import is_toolset_bundle, list_unsupported_toolsets
from scholiast.exchange.importer.targets import convert_job_targets
from scholiast.exchange.readers.agent import (
    ExternalAgent,
    ExternalSkill,
    SkippedItem,
    coerce_to_list,
    get_nested_scalar,
    get_nested_text,
    get_nested_value,
    split_values,
)
from scholiast.exchange.readers.directory import AgentDirectory, record_failure
from scholiast.exchange.readers.hermes import resolve_skill_names
from scholiast.instructions.memories import MAX_MEMORY_CHARACTERS
from scholiast.instructions.revisions import Content, InstructionKind
from scholiast.instructions.skills import SKILL_FILE, create_skill_content, parse_front_matter, parse_skill_header
from scholiast.instructions.snapshot import PERSONA_FILE
from scholiast.jobs.definition import Job
from scholiast.jobs.scheduling import Schedule, get_local_time_zone
from scholiast.learning.screening import scan
from scholiast.learning.screening.findings import ScreeningFinding
from scholiast.learning.screening.normalization import format_quote

_MAX_SKILL_NAME_LENGTH = 64
_MAX_JOB_NAME_LENGTH = 48


@dataclass(frozen=True)
class InstructionDraft:
    source: str
    kind: InstructionKind
    name: str  # empty for a memory, which is identified by its text
    content: Content | None
    findings: Sequence[ScreeningFinding] = ()
    before: Content | None = None  # the base of a pending write
    was_pending: bool = False


def create_drafts(directory: AgentDirectory, agent: ExternalAgent, redactor: Redactor) -> list[InstructionDraft]:
    """Return the drafts for `agent`, each after those that it depends on. They may still contain secrets."""
    findings = audit_agent(directory, agent)
    return [
        *_create_persona_drafts(agent, findings),
        *_create_memory_drafts(agent, findings, redactor),
        *_create_skill_drafts(agent, findings),
        *_create_pending_write_drafts(agent, findings),
        *_create_job_drafts(agent),
    ]


def _create_persona_drafts(agent: ExternalAgent, findings: Sequence[ScreeningFinding]) -> Iterator[InstructionDraft]:
    if not agent.persona_files:
        return
    with record_failure(agent, agent.persona_files[0]):
        text = "\n\n".join(agent.prompt_files[file] for file in agent.persona_files)
        parse_front_matter(text)  # raises if it is invalid
        persona_findings = [finding for finding in findings if finding.file in agent.persona_files]
        source = ", ".join(agent.persona_files)
        yield InstructionDraft(source, "persona", PERSONA_FILE, Content({PERSONA_FILE: text}), persona_findings)


def _create_memory_drafts(
    agent: ExternalAgent, findings: Sequence[ScreeningFinding], redactor: Redactor
) -> Iterator[InstructionDraft]:
    for memory in agent.memories:
        memory_findings = [
            finding for finding in findings if finding.line in memory.lines and finding.file == memory.file
        ]
        parts = [memory.text]
        if len(memory.text) > MAX_MEMORY_CHARACTERS:
            # Hermes allows longer memories. Redact first, because a secret that is split is no longer recognized.
            parts = wrap(redactor(memory.text), MAX_MEMORY_CHARACTERS, replace_whitespace=False)
        if len(parts) > 1:
            memory_findings.append(ScreeningFinding("split", "medium", "", 0, "", "It is part of a longer memory."))
        for part in parts:
            content = replace(memory, text=part).to_content()
            yield InstructionDraft(memory.location, "memory", "", content, memory_findings)


def _create_skill_drafts(agent: ExternalAgent, findings: Sequence[ScreeningFinding]) -> Iterator[InstructionDraft]:
    disabled_names = coerce_to_list(get_nested_value(agent.config, "skills", "disabled"))
    directories_by_name: dict[str, str] = {}
    for skill, skill_findings in group_findings_by_skill(agent, findings):
        if skill.name in disabled_names or Path(skill.directory).name in disabled_names:
            agent.skipped.append(SkippedItem(skill.directory, "It is disabled in config.yaml."))
            continue
        first_directory = directories_by_name.setdefault(skill.name, skill.directory)
        if first_directory != skill.directory:
            agent.skipped.append(SkippedItem(skill.directory, f"{first_directory} has the same name, and hides it."))
            continue
        with record_failure(agent, skill.directory):
            files = _repair_front_matter(skill) if skill.load_error else skill.files
            name = parse_skill_header(files, skill.name).name
            yield InstructionDraft(skill.directory, "skill", name, Content(files), skill_findings)


def _repair_front_matter(skill: ExternalSkill) -> dict[str, str]:
    """Return the files of `skill` with valid front matter. Hermes loads a skill whose front matter is broken or absent.

    The skill keeps its `invalid` finding, so it is not a clean import.
    """
    text = skill.files.get(SKILL_FILE, "").replace("\r\n", "\n").lstrip("\ufeff\n")
    match = re.match(r"(?s)---\n(.*?)\n---\n(.*)", text)
    front_matter, body = match.groups() if match else ("", text)
    descriptions = re.findall(r"(?m)^description: *(\S.*)", front_matter) or re.findall(r"(?m)^[^#\s].*", body)
    if not descriptions:
        raise ScholiastError(skill.load_error)
    name = "-".join(re.findall(r"[^\W_][\w.]*", skill.name.lower()))[:_MAX_SKILL_NAME_LENGTH]
    description = format_quote(descriptions[0]).strip("\"'")
    return skill.files | create_skill_content(name, description, body).files


def _create_pending_write_drafts(
    agent: ExternalAgent, findings: Sequence[ScreeningFinding]
) -> Iterator[InstructionDraft]:
    for write in agent.pending_writes:
        write_findings = [finding for finding in findings if finding.file == write.file and finding.rule == "secret"]
        reason = "This write was waiting for approval in Hermes."
        write_findings.append(ScreeningFinding("pending", "low", write.file, 1, "", reason))
        yield InstructionDraft(
            write.file, write.kind, write.name, write.after, write_findings, write.before, was_pending=True
        )


def _create_job_drafts(agent: ExternalAgent) -> Iterator[InstructionDraft]:
    used_names: set[str] = set()
    zone = _get_time_zone(agent)
    for hermes_job in agent.jobs:
        title = format_quote(get_nested_text(hermes_job, "name") or get_nested_text(hermes_job, "id"))
        source = f"{agent.path_prefix}cron/jobs.json: {title}"
        name = "-".join(re.findall(r"[^\W_]+", title.lower()))[:_MAX_JOB_NAME_LENGTH] or "job"
        while name in used_names:
            name += f"-{len(used_names) + 1}"
        used_names.add(name)
        if get_nested_value(hermes_job, "schedule", "kind") == "once" or hermes_job.get("state") == "completed":
            reason = "It was to run once, or has finished. Only recurring jobs are imported."
            agent.skipped.append(SkippedItem(source, reason))
        elif hermes_job.get("no_agent") or (hermes_job.get("script") and not hermes_job.get("prompt")):
            agent.skipped.append(SkippedItem(source, "It only runs a script."))
        else:
            with record_failure(agent, source):
                yield _create_job_draft(agent, hermes_job, name, source, zone)


def _get_time_zone(agent: ExternalAgent) -> str:
    """Return the zone that Hermes schedules in. It too uses the machine's if the setting is absent or invalid."""
    zone = get_nested_scalar(agent.config, "HERMES_TIMEZONE") or get_nested_scalar(agent.config, "timezone")
    if not zone:
        return get_local_time_zone()
    source = f"{agent.path_prefix}config.yaml: timezone"
    try:
        ZoneInfo(zone)
    except ZoneInfoNotFoundError, ValueError, OSError:
        agent.skipped.append(SkippedItem(source, f"There is no time zone {zone}, so jobs use this machine's."))
        return get_local_time_zone()
    if not agent.jobs:
        agent.skipped.append(SkippedItem(source, f"Only jobs have a time zone. Add them with --zone {zone}."))
    return zone


def _create_job_draft(
    agent: ExternalAgent, hermes_job: dict[str, Any], name: str, source: str, zone: str
) -> InstructionDraft:
    delivery = convert_job_targets(agent, hermes_job)
    content = replace(_convert_job(agent, hermes_job, zone), deliver=tuple(delivery.targets)).to_content()
    findings = scan("prompt", content.text)
    next_steps = f"It is imported paused. Run `jobs upgrade {name}` and then `jobs resume {name}`."
    findings.append(ScreeningFinding("paused", "low", "", 0, "", next_steps))
    if delivery.targets:
        reason = f"It sends its results to {', '.join(delivery.targets)}."
        findings.append(ScreeningFinding("delivery", "medium", "", 0, "", reason))
    omissions = delivery.omissions
    if unsupported_fields := _list_unsupported_fields(agent, hermes_job):
        omissions.append(f"The job is imported without its {', '.join(unsupported_fields)}.")
    for reason in omissions:
        agent.skipped.append(SkippedItem(source, reason))
        findings.append(ScreeningFinding("left-out", "medium", "", 0, "", reason))
    return InstructionDraft(source, "job", name, content, findings)


def _list_unsupported_fields(agent: ExternalAgent, hermes_job: dict[str, Any]) -> list[str]:
    fields = [key for key in ("script", "context_from", "model", "provider", "base_url") if hermes_job.get(key)]
    toolsets = split_values(hermes_job.get("enabled_toolsets"))
    fields += [f"toolset {name}" for name in list_unsupported_toolsets(agent, toolsets)]
    if get_nested_value(hermes_job, "repeat", "times"):
        fields.append("repeat")
    return fields


def _convert_job(agent: ExternalAgent, hermes_job: dict[str, Any], zone: str) -> Job:
    if minutes := get_nested_value(hermes_job, "schedule", "minutes"):
        expression = f"{str(minutes).removesuffix('.0')}m"
    else:
        expression = translate_cron(get_nested_text(hermes_job, "schedule", "expr"))
    schedule = Schedule(expression, zone)
    skills = resolve_skill_names(agent, hermes_job)
    prompt = get_nested_text(hermes_job, "prompt").strip()
    if not prompt and not skills:
        raise ScholiastError("It has no prompt.")
    job = Job(
        prompt=prompt or "Follow your skills.",
        schedule=expression,
        zone=schedule.zone,
        workspace=get_nested_text(hermes_job, "workdir") or str(Path.home()),
        skills=skills,
        paused=True,
        unpinned=True,
    )
    toolsets = split_values(hermes_job.get("enabled_toolsets"))
    if not toolsets or any(map(is_toolset_bundle, toolsets)):
        return job
    tools = tuple(TOOLSETS_BY_HERMES_NAME[name] for name in toolsets if name in TOOLSETS_BY_HERMES_NAME)
    return replace(job, tools=tools)
