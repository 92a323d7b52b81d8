"""Detecting a directory's layout, and auditing every agent in it."""

import os
from dataclasses import replace

from scholiast.core.errors import ScholiastError
from scholiast.core.redaction.redactor import Redactor
from scholiast.exchange.audit.checks import audit_agent, redact_finding, summarize_skills
from scholiast.exchange.audit.report import AuditReport, SkillSummary
from scholiast.exchange.readers.agent import ExternalAgent
from scholiast.exchange.readers.directory import AgentDirectory
from scholiast.exchange.readers.hermes import is_hermes_home, read_hermes_home
from scholiast.exchange.readers.openclaw import is_openclaw_directory, read_openclaw_directory
from scholiast.instructions.skills import SKILL_FILE
from scholiast.learning.screening.findings import ScreeningFinding, rank_findings


def audit(path: str | os.PathLike[str]) -> AuditReport:
    """Screen the Hermes home, OpenClaw workspace, skill directory or SKILL.md at `path`. Nothing is written."""
    is_skill_file = os.path.basename(path) == SKILL_FILE and os.path.isfile(path)
    directory = AgentDirectory(os.path.dirname(path) if is_skill_file else path)
    layout, agents = _read_agents(directory)
    if not any(agent.skills or agent.prompt_files or agent.failures or agent.is_hermes for agent in agents):
        raise ScholiastError(
            f"{directory.root} is not a Hermes home or an OpenClaw workspace, and contains no {SKILL_FILE}. "
            "Give the path of one of these."
        )
    redactor = Redactor()
    findings: list[ScreeningFinding] = []
    skills: list[SkillSummary] = []
    for agent in agents:
        agent_findings = audit_agent(directory, agent)
        findings += agent_findings
        skills += summarize_skills(agent, agent_findings, redactor)
    return AuditReport(
        path=redactor(str(directory.root)),
        layout=layout,
        profiles=tuple(redactor(agent.profile) for agent in agents),
        memories=sum(len(agent.memories) for agent in agents),
        skills=tuple(skills),
        findings=tuple(redact_finding(finding, redactor) for finding in rank_findings(findings)),
    )


def _read_agents(directory: AgentDirectory) -> tuple[str, list[ExternalAgent]]:
    """Return the layout's name and the agents, with everything that they load."""
    is_single_skill = directory.contains_any(SKILL_FILE)
    if not is_single_skill and is_hermes_home(directory):
        layout = "hermes"
        agents = read_hermes_home(directory)
    elif not is_single_skill and is_openclaw_directory(directory):
        layout = "openclaw"
        agents = read_openclaw_directory(directory)
    else:
        layout = "skills"
        agents = [ExternalAgent("default")]
    # In any layout, every other skill in the directory is audited too. hermes-agent is Hermes's source code.
    directory.read_skills(agents[0], ".", excluded=["hermes-agent"] if layout == "hermes" else [])
    for agent in agents:
        agent.skills = [
            replace(skill, files=skill.files | directory.read_hidden_files(agent, skill)) for skill in agent.skills
        ]
        agent.failures += agent.unaudited
    return layout, agents
