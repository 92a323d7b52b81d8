"""Replaying the tasks that produced a skill, in temporary copies of the workspace."""

import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from scholiast.agent.conversation import Conversation, ConversationDependencies
from scholiast.agent.factory import Agent
from scholiast.agent.recording import Playback
from scholiast.agent.shell import Shell
from scholiast.core.errors import ScholiastError
from scholiast.instructions.prompt_context import PromptContext
from scholiast.instructions.proposal_details import ReplayCase, ReplayResult
from scholiast.instructions.proposals import Proposal, list_proposals
from scholiast.instructions.revisions import load_revision
from scholiast.instructions.skills import parse_skill_header
from scholiast.instructions.snapshot import Instruction
from scholiast.learning.checks import Check
from scholiast.learning.snapshots import extract_snapshot
from scholiast.models.budget import BudgetTracker
from scholiast.store.schema.instructions import proposals

# "idle" runs only the checks. "before" and "after" run the task without and with the change.
ReplayVariant = Literal["idle", "before", "after"]

_MAX_CASES = 5
_MAX_STEPS = 30


@dataclass(frozen=True)
class _Outcome:
    failure: str  # empty if the case passed
    loaded_skills: frozenset[str]


class Replayer:
    """Replays tasks with `agent`. All replays of one instance share the budget `learning.replay_tokens`."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._remaining_tokens = agent.settings.learning.replay_tokens

    def replay_proposal(self, proposal: Proposal) -> list[ReplayResult]:
        """Replay the case of `proposal`, and the latest cases of the approved proposals for the same skill."""
        old_skill = self._load_skill(proposal.name, proposal.base)
        new_skill = self._load_skill(proposal.name, proposal.revision)
        results = []
        if not proposal.details.replay_case:
            task = proposal.details.evidence[0].quote
            results.append(ReplayResult(task, note="It cannot be replayed: its only check was a manual verdict."))
        cases = self._list_cases(proposal)
        for case in cases[:_MAX_CASES]:
            results += self._compare_skills(case, proposal.name, old_skill, new_skill)
        for case in cases[_MAX_CASES:]:
            results.append(ReplayResult(case["task"], note=f"Not replayed: the limit is {_MAX_CASES} cases."))
        return results

    def find_failure(
        self,
        case: Mapping[str, Any],
        skill_overrides: dict[str, Instruction | None],
        head: int | None = None,
        run_task: bool = True,
    ) -> str:
        """Return why `case` fails, or "" if it passes. Raise `ScholiastError` if that cannot be determined.

        `case` is a `ReplayCase`, with the names of required skills under "skills" for a job. The instructions are those
        at the audit entry `head`, with `skill_overrides`. If `run_task` is false, only the checks run.
        """
        with _create_temporary_directory() as directory:
            return self._run_case(case, Path(directory), skill_overrides, head, run_task).failure

    def _run_case(
        self,
        case: Mapping[str, Any],
        directory: Path,
        skill_overrides: dict[str, Instruction | None],
        head: int | None = None,
        run_task: bool = True,
    ) -> _Outcome:
        """The workspace has the same path for each run in `directory`, so the runs share the model's prompt cache."""
        workspace = directory.resolve() / "workspace"
        if workspace.exists():  # a rename succeeds even if a command removed the permissions that a deletion needs
            discarded_directory = tempfile.mkdtemp(dir=directory)
            workspace.rename(discarded_directory)
            shutil.rmtree(discarded_directory, ignore_errors=True)
        workspace.mkdir()
        with self._agent.database.read() as connection:
            recording = extract_snapshot(connection, case["snapshot"], workspace)
        prompt_context = replace(
            self._agent.instructions.create_prompt_context(str(workspace), head),
            skill_overrides=skill_overrides,
            required_skills=tuple(case.get("skills", ())),
            includes_memories=case.get("includes_memories", True),
        )
        dependencies = self._create_dependencies(prompt_context)
        playback = Playback(recording)
        dependencies.tools.playback = playback
        shell = dependencies.shell
        assert shell
        checks = [Check(*check) for check in case["checks"]]
        if any(check.kind == "command" for check in checks) and not shell.sandbox.is_confined:
            raise ScholiastError("this machine has no sandbox")
        with Conversation(dependencies) as conversation:
            answer = self._run_task(conversation, case["task"]) if run_task else ""
            failure = playback.describe_deviation() or _find_failure(answer, checks, shell)
        if shell.refusal_reason:  # a command that needed consent is not a failure of the skill
            raise ScholiastError(shell.refusal_reason)
        return _Outcome(failure, frozenset(name for kind, name in prompt_context.used_revisions if kind == "skill"))

    def _create_dependencies(self, prompt_context: PromptContext) -> ConversationDependencies:
        agent = self._agent
        max_tokens = min(self._remaining_tokens, agent.settings.budget.run_tokens or self._remaining_tokens)
        budget = replace(agent.settings.budget, run_tokens=max_tokens)
        budget_tracker = BudgetTracker(agent.database, budget, agent.model, redactor=agent.redact)
        dependencies = agent.create_replay_dependencies(prompt_context, budget_tracker)
        limits = replace(dependencies.limits, max_steps=min(dependencies.limits.max_steps, _MAX_STEPS))
        return replace(dependencies, limits=limits)

    def _run_task(self, conversation: Conversation, task: str) -> str | None:
        """Run `task`. Return the answer, or None if the agent could not finish."""
        result = conversation.run(task)
        self._remaining_tokens -= result.usage.tokens
        if result.status == "done":
            return result.text
        if _is_agent_failure(result.reason):
            return None
        raise ScholiastError(result.reason.replace("budget.run_tokens", "learning.replay_tokens"))

    def _load_skill(self, name: str, revision: str | None) -> Instruction | None:
        with self._agent.database.read() as connection:
            content = load_revision(connection, revision)
        if revision is None or content is None:
            return None
        is_offered = parse_skill_header(content.files, name).is_model_invocable
        return Instruction(id=0, kind="skill", name=name, revision=revision, offered=is_offered, content=content)

    def _list_cases(self, proposal: Proposal) -> list[ReplayCase]:
        """Return the distinct cases of `proposal` and of the skill's approved proposals, newest first."""
        is_same_skill = (proposals.c.kind == "skill") & (proposals.c.name == proposal.name)
        with self._agent.database.read() as connection:
            approved_proposals = list_proposals(connection, is_same_skill, proposals.c.state == "approved")
        cases = []
        for other in (proposal, *reversed(approved_proposals)):
            case = other.details.replay_case
            if case and case not in cases:
                cases.append(case)
        return cases

    def _compare_skills(
        self, case: ReplayCase, name: str, old_skill: Instruction | None, new_skill: Instruction | None
    ) -> list[ReplayResult]:
        """Replay `case` as the owner asked it, so that the model must select the skill by its description.

        If it does not, the skill's text is still untested, so a second result has the skill loaded by name.
        """
        skills = {"idle": None, "before": old_skill, "after": new_skill}
        task = case["task"]
        with _create_temporary_directory() as directory:

            @cache
            def run_variant(variant: ReplayVariant, prompt: str) -> _Outcome:
                variant_case = {**case, "task": prompt}
                return self._run_case(variant_case, Path(directory), {name: skills[variant]}, None, variant != "idle")

            def run_with_loaded_skill(variant: ReplayVariant) -> bool:
                outcome = run_variant(variant, task)
                if skills[variant] and name not in outcome.loaded_skills:
                    outcome = run_variant(variant, f"/{name} {task}")
                return not outcome.failure

            result = compare_variants(task, lambda variant: not run_variant(variant, task).failure)
            if result.note or not new_skill or name in run_variant("after", task).loaded_skills:
                return [result]
            loaded_result = compare_variants(task, run_with_loaded_skill)
        loaded_note = loaded_result.note or f"With the skill loaded by name, {loaded_result.format_outcome()}"
        loaded_result = replace(loaded_result, note=loaded_note)
        if not new_skill.offered and not (old_skill and old_skill.offered):  # only the owner can load it
            return [loaded_result]
        note = f"The model did not select the skill by its description; {result.format_outcome()}"
        return [replace(result, note=note), loaded_result]


def compare_variants(task: str, run_variant: Callable[[ReplayVariant], bool]) -> ReplayResult:
    """Replay `task` in each variant. `run_variant` returns whether the checks passed."""
    try:
        if run_variant("idle"):
            return ReplayResult(task, vacuous=True, note="It proves nothing: its checks pass with no work done.")
        return ReplayResult(task, run_variant("before"), run_variant("after"))
    except ScholiastError as error:
        return ReplayResult(task, note=f"It could not be replayed: {str(error).rstrip('.')}.")


def _create_temporary_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="scholiast-replay-", ignore_cleanup_errors=True)


def _find_failure(answer: str | None, checks: list[Check], shell: Shell) -> str:
    """Return why the replay failed, or "" if `answer` passes all `checks`."""
    if answer is None:
        return "The agent did not finish."
    failed_checks = (check for check in checks if not check.run(answer, shell).passed)
    return next((f"A check failed ({check})." for check in failed_checks), "")


def _is_agent_failure(stop_reason: str) -> bool:
    """The step limit and a loop count against the skill. An unavailable server and an exhausted budget do not."""
    return "agent.max_steps" in stop_reason or "repeating itself" in stop_reason
