"""Reading an OpenClaw workspace, or a directory that contains several."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from scholiast.core.errors import ItemFailure
from scholiast.exchange.readers.agent import ExternalAgent, ExternalMemory
from scholiast.exchange.readers.directory import AgentDirectory, record_failure
from scholiast.instructions.memories import MEMORY_FILES

_PERSONA_FILES = ("SOUL.md", "IDENTITY.md", "AGENTS.md")
# OpenClaw puts these into its prompts too. They are audited, but not imported.
_RUNTIME_FILES = ("TOOLS.md", "HEARTBEAT.md", "BOOT.md", "BOOTSTRAP.md")
_MARKER_FILES = ("SOUL.md", "IDENTITY.md", "MEMORY.md", "USER.md", "TOOLS.md", "HEARTBEAT.md")
# openclaw.json is JSON5, where keys need no quotes.
_CONFIGURED_PATHS = re.compile(r"""\b(?:extraDirs|workspace)["']?\s*:\s*(\[[^\]]*\]|"[^"]*"|'[^']*')""")
_SKIP_REASONS = {
    "DREAMS.md": "It is OpenClaw's log of its own reviews.",
    **dict.fromkeys(_RUNTIME_FILES, "It is specific to OpenClaw's runtime."),
}
_LIST_MARKER = re.compile(r"(?:[-*+]|\d{1,3}[.)])(?: +|$)")
_HEADING = re.compile(r"(#{1,6}) +(.*)")
_ANNOTATION = re.compile(r"<!-- ?(?:trigger|importance):[^<>\n]*-->")


def is_openclaw_directory(directory: AgentDirectory) -> bool:
    """Return whether `directory` is, or contains, an OpenClaw workspace."""
    if directory.contains_any(*_MARKER_FILES, "openclaw.json"):
        return True
    return any(any(directory.root.glob(f"workspace*/{name}")) for name in (*_MARKER_FILES, "AGENTS.md"))


def read_openclaw_directory(directory: AgentDirectory) -> list[ExternalAgent]:
    """Return one agent for each workspace in `directory`, starting with the default workspace."""
    default_agent = ExternalAgent("default")
    agents = [default_agent]
    is_workspace = directory.contains_any(*_MARKER_FILES)
    workspaces = [] if is_workspace else directory.find_paths(default_agent, ".", "workspace*/")
    if not workspaces:
        _read_workspace(directory, default_agent, "")
    for workspace in workspaces:
        with record_failure(default_agent, workspace):
            directory.resolve_path(workspace)  # raises for a link that leads outside
            if workspace == "workspace":
                _read_workspace(directory, default_agent, "workspace/")
            elif workspace.startswith("workspace-"):
                agent = ExternalAgent(workspace.removeprefix("workspace-"))
                _read_workspace(directory, agent, f"{workspace}/")
                agents.append(agent)
    directory.read_skills(default_agent, "skills")
    agents_by_id = {agent.profile: agent for agent in agents}
    for agent_path in directory.find_paths(default_agent, "agents", "*/"):
        agent = agents_by_id.get(agent_path.removeprefix("agents/"), default_agent)
        directory.read_skills(agent, f"{agent_path}/agent/workshop-skills")
    skip_reasons = {"agents": "OpenClaw's own transcripts are not read. Its daily notes are."}
    directory.record_skipped_files(default_agent, "", skip_reasons)
    workspace_paths = [directory.root / workspace for workspace in workspaces or ["."]]
    _record_external_directories(directory, default_agent, workspace_paths)
    return agents


def split_notes(text: str) -> Iterator[tuple[range, str]]:
    """Yield the line numbers and the text of each paragraph or top-level list item in the Markdown `text`.

    The section's heading is appended to each note, because it may be the only mention of the note's subject.
    """
    heading = ""
    note_lines: list[str] = []
    start_line = 1
    in_code_block = False

    def finish_note(end_line: int) -> Iterator[tuple[range, str]]:
        if note := "\n".join(note_lines).strip():
            yield range(start_line, end_line), f"{note}\n({heading})" if heading else note
        note_lines.clear()

    lines = text.split("\n")
    for line_number, line in enumerate(lines, 1):
        if not in_code_block:
            heading_match = _HEADING.fullmatch(line)
            is_separator = not line.strip("-*_ \t")
            if heading_match or is_separator or _LIST_MARKER.match(line):
                yield from finish_note(line_number)
            if heading_match:
                is_document_title = heading_match[1] == "#"
                heading = "" if is_document_title else heading_match[2].strip()
            if heading_match or is_separator:
                continue
        if not line:
            continue
        content = line
        if not note_lines:
            start_line = line_number
            if marker := _LIST_MARKER.match(line):
                content = line[marker.end() :]
        note_lines.append(_ANNOTATION.sub("", content).rstrip())
        if line.lstrip().startswith("```"):
            in_code_block = not in_code_block
    yield from finish_note(len(lines) + 1)


def _read_workspace(directory: AgentDirectory, agent: ExternalAgent, prefix: str) -> None:
    for name in _PERSONA_FILES:
        if directory.read_prompt_file(agent, prefix + name):
            agent.persona_files.append(prefix + name)
    for subject, name in MEMORY_FILES.items():
        file = prefix + name
        for lines, text in split_notes(directory.read_prompt_file(agent, file)):
            agent.memories.append(ExternalMemory(file, lines, subject, text, directory.get_modified_date(file)))
    for file in directory.find_paths(agent, f"{prefix}memory", "**/*.md"):
        if directory.read_prompt_file(agent, file):
            agent.daily_note_files.append(file)
    for name in _RUNTIME_FILES:
        directory.read_prompt_file(agent, prefix + name)
    directory.read_skills(agent, f"{prefix}skills")
    directory.read_skills(agent, f"{prefix}.agents/skills")
    for path in directory.find_paths(agent, f"{prefix}hooks", "[!.]*"):
        agent.unaudited.append(ItemFailure(path, "This code runs inside OpenClaw, and is not screened."))
    directory.record_skipped_files(agent, prefix, _SKIP_REASONS)


def _record_external_directories(directory: AgentDirectory, agent: ExternalAgent, workspaces: list[Path]) -> None:
    """Add to `agent.unaudited` the directories that OpenClaw loads from, other than the `workspaces` that were read."""
    paths = []
    shared_skills = directory.root.parent / ".agents/skills"
    if directory.root.name.startswith(".openclaw") and os.path.isdir(shared_skills):
        paths.append(str(shared_skills))
    with record_failure(agent, "openclaw.json"):
        for value in _CONFIGURED_PATHS.findall(directory.read_text("openclaw.json")):
            paths += re.findall(r"""["']([^"']+)["']""", value)
    for path in dict.fromkeys(paths):
        if Path(os.path.realpath(directory.root / os.path.expanduser(path))) not in workspaces:
            agent.unaudited.append(ItemFailure(path, "OpenClaw loads from this directory. Audit it separately."))
