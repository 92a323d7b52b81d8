"""Reading a Hermes home and its profiles."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from scholiast.core.errors import ItemFailure, ScholiastError
from scholiast.exchange.readers.agent import (
    ExternalAgent,
    ExternalMemory,
    PendingWrite,
    SkippedItem,
    coerce_to_list,
    coerce_to_text,
    get_nested_text,
    get_nested_value,
)
from scholiast.exchange.readers.directory import AgentDirectory, record_failure
from scholiast.instructions.memories import MEMORY_FILES, MemorySubject
from scholiast.instructions.revisions import Content
from scholiast.instructions.skills import SKILL_FILE, normalize_skill_name
from scholiast.learning.skill_edits import SkillEdit

_MEMORY_SEPARATOR = re.compile(r"\n[^\S\n]*§[^\S\n]*\n")
_MARKER_FILES = (
    "state.db",
    "memories/MEMORY.md",
    "memories/USER.md",
    "cron/jobs.json",
    "skills/.usage.json",
    "kanban.db",
)
_SKIP_REASONS = {
    "mcp-tokens": "OAuth tokens are never opened.",
    "skills/.archive": "Hermes had archived these skills.",
    "skill-bundles": "Bundles are not supported. Their skills are imported individually.",
    "plugins": "Plugins are Hermes's own code.",
    "cron/output": "Jobs are imported without their past output.",
}
_TEXT_KEYS_BY_ACTION = {"patch": "new_string", "write_file": "file_content"}


class _PendingRecord(NamedTuple):
    created_at: float
    file: str
    kind: str
    payload: Any


def is_hermes_home(directory: AgentDirectory) -> bool:
    """Return whether `directory` has files that are specific to Hermes."""
    if directory.contains_any(*_MARKER_FILES):
        return True
    return directory.contains_any("config.yaml") and directory.contains_any("SOUL.md", "skills", "profiles")


def read_hermes_home(directory: AgentDirectory) -> list[ExternalAgent]:
    """Return one agent for each profile in `directory`, starting with the default profile."""
    default_agent = _read_profile(directory, "default", "")
    agents = [default_agent]
    for profile_path in directory.find_paths(default_agent, "profiles", "[!.]*/"):
        with record_failure(default_agent, profile_path):
            directory.resolve_path(profile_path)  # raises for a link that leads outside
            agents.append(_read_profile(directory, profile_path.removeprefix("profiles/"), f"{profile_path}/"))
    return agents


def get_job_skill_names(job: dict[str, Any]) -> tuple[str, ...]:
    """Return the names of the skills that the Hermes `job` uses, without their category prefixes."""
    names = coerce_to_list(job.get("skills") or job.get("skill"))
    return tuple(coerce_to_text(name).rpartition("/")[2].lower() for name in names)


def resolve_skill_names(agent: ExternalAgent, job: dict[str, Any]) -> tuple[str, ...]:
    """Return the names that the skills of the Hermes `job` or task have once they are imported."""
    names_by_directory = {skill.directory.rpartition("/")[2].lower(): skill.name for skill in agent.skills}
    return tuple(names_by_directory.get(name, name) for name in get_job_skill_names(job))


def _read_profile(directory: AgentDirectory, profile: str, prefix: str) -> ExternalAgent:
    agent = ExternalAgent(profile, path_prefix=prefix)
    if directory.read_prompt_file(agent, f"{prefix}SOUL.md"):
        agent.persona_files.append(f"{prefix}SOUL.md")
    for subject, name in MEMORY_FILES.items():
        agent.memories += _read_memories(directory, agent, f"{prefix}memories/{name}", subject)
    directory.read_skills(agent, f"{prefix}skills")
    with record_failure(agent, f"{prefix}config.yaml"):
        agent.config = directory.read_mapping(f"{prefix}config.yaml")
    with record_failure(agent, f"{prefix}skills/.usage.json"):
        agent.skill_usage = directory.read_mapping(f"{prefix}skills/.usage.json")
    with record_failure(agent, f"{prefix}cron/jobs.json"):
        jobs = coerce_to_list(directory.read_mapping(f"{prefix}cron/jobs.json").get("jobs"))
        agent.jobs = [job for job in jobs if isinstance(job, dict)]
    _read_pending_writes(directory, agent)
    directory.record_skipped_files(agent, prefix, _SKIP_REASONS)
    for value in coerce_to_list(get_nested_value(agent.config, "skills", "external_dirs")):
        path = coerce_to_text(value)
        agent.skipped.append(SkippedItem(path, "These skills are outside the directory. See: scholiast skills add"))
        agent.unaudited.append(ItemFailure(path, "Hermes loads skills from this directory. Audit it separately."))
    for name in ("plugins", "hooks"):
        for path in directory.find_paths(agent, prefix + name, "[!._]*"):
            agent.unaudited.append(ItemFailure(path, "This code runs inside Hermes, and is not screened."))
    return agent


def _read_memories(
    directory: AgentDirectory, agent: ExternalAgent, file: str, subject: MemorySubject
) -> Iterator[ExternalMemory]:
    start_line = 1
    for entry in _MEMORY_SEPARATOR.split(directory.read_prompt_file(agent, file)):
        lines = range(start_line, start_line + entry.count("\n") + 2)  # includes the separator's line
        if entry.strip():
            yield ExternalMemory(file, lines, subject, entry.strip(), directory.get_modified_date(file))
        start_line = lines.stop


def _read_pending_records(directory: AgentDirectory, agent: ExternalAgent) -> list[_PendingRecord]:
    """Return the records oldest first."""
    records = []
    for kind in ("memory", "skills"):
        for file in directory.find_paths(agent, f"{agent.path_prefix}pending/{kind}", "*.json"):
            with record_failure(agent, file):
                data = directory.read_mapping(file)
                created_at = data.get("created_at")
                if not isinstance(created_at, int | float):
                    created_at = 0
                records.append(_PendingRecord(created_at, file, kind, data.get("payload")))
    return sorted(records)


def _read_pending_writes(directory: AgentDirectory, agent: ExternalAgent) -> None:
    # Hermes addresses a skill by its directory name, and Scholiast by the name in its front matter.
    names_by_directory = {skill.directory.rpartition("/")[2]: skill.name for skill in agent.skills}
    contents_by_name = {skill.name: Content(skill.files) for skill in agent.skills if not skill.load_error}
    for _, file, kind, payload in _read_pending_records(directory, agent):
        try:
            if kind == "memory":
                date = directory.get_modified_date(file)
                agent.pending_writes += _parse_memory_writes(file, payload, agent.memories, date)
                continue
            hermes_name = get_nested_text(payload, "name")
            name = normalize_skill_name(names_by_directory.get(hermes_name, hermes_name))
            before = contents_by_name.get(name)
            after = _parse_skill_edit(name, payload).apply_to(before)
            agent.pending_writes.append(PendingWrite(file, "skill", name, before, after))
            if after:
                contents_by_name.setdefault(name, after)
        except ScholiastError as error:
            agent.skipped.append(SkippedItem(file, f"This pending write does not apply. {error}"))
            reason = f"This pending write does not apply, so it is not screened. {error}"
            agent.unaudited.append(ItemFailure(file, reason))


def _parse_skill_edit(name: str, payload: Any) -> SkillEdit:
    action = get_nested_text(payload, "action")
    path = get_nested_text(payload, "file_path") or SKILL_FILE
    text = get_nested_text(payload, _TEXT_KEYS_BY_ACTION.get(action, "content"))
    old_text = get_nested_text(payload, "old_string")
    return SkillEdit(action, name, path, text, old_text, replace_all=get_nested_value(payload, "replace_all") is True)


def _parse_memory_writes(file: str, payload: Any, memories: list[ExternalMemory], date: str) -> list[PendingWrite]:
    subject: MemorySubject = "user" if get_nested_value(payload, "target") == "user" else "work"
    writes = []
    for operation in coerce_to_list(get_nested_value(payload, "operations")) or [payload]:
        action = get_nested_text(operation, "action").strip()
        text = get_nested_text(operation, "content").strip()
        old_text = get_nested_text(operation, "old_text").strip()
        if action not in ("add", "replace", "remove") or (action != "remove" and not text):
            raise ScholiastError("It is not a valid change to a memory.")
        before = None
        if action != "add":
            matches = {
                memory.text: memory
                for memory in memories
                if old_text and memory.about == subject and old_text in memory.text
            }
            if len(matches) != 1:
                raise ScholiastError(f"The text to {action} is in {len(matches)} memories, and must be in one.")
            [old_memory] = matches.values()
            before = old_memory.to_content()
        after = None if action == "remove" else ExternalMemory(file, range(0), subject, text, date).to_content()
        writes.append(PendingWrite(file, "memory", "", before, after))
    return writes
