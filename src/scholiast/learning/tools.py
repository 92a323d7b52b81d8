"""The tools `memory` and `skill_manage`, with which the model proposes changes. Neither changes an instruction."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Protocol

from scholiast.agent.taint_remedies import describe_learning_block
from scholiast.agent.tool_output import ToolOutput
from scholiast.agent.tools.definition import Tool, define_tool
from scholiast.agent.tools.registry import ToolContext
from scholiast.core.errors import ScholiastError
from scholiast.instructions.revisions import InstructionKind
from scholiast.instructions.skills import SKILL_FILE, normalize_skill_name
from scholiast.instructions.snapshot import Instruction, InstructionSnapshot
from scholiast.store.database import Database
from scholiast.store.schema.conversations import conversations
from scholiast.store.schema.instructions import instructions

if TYPE_CHECKING:
    from scholiast.learning.proposal_pipeline import ProposalPipeline
    from scholiast.learning.run_evidence import RunRecord

_EVIDENCE_RUN_COUNT = 10  # the latest runs that are searched for a memory's evidence
_PROPOSED_MESSAGE = (
    "Proposed. Not saved: later conversations get it only if it is verified and the owner approves it. "
    "The proposal itself is no instruction, but what the owner has told you here applies now."
)


class LearningServices(Protocol):
    """The pipeline is created on first access, since most conversations propose nothing."""

    @property
    def proposal_pipeline(self) -> ProposalPipeline: ...

    def search_instructions(self, kind: InstructionKind, text: str, limit: int) -> dict[int, float]: ...


@dataclass(frozen=True)
class MemoryToolset:
    services: LearningServices

    def create_tools(self, context: ToolContext) -> list[Tool]:
        if not (context.is_work and context.prompt_context.includes_memories):
            return []

        @define_tool
        def memory(
            action: Annotated[str, "add, replace, remove or search"] = "add",
            target: Annotated[str, "user or memory"] = "memory",
            content: str = "",
            old_text: str = "",
            quote: Annotated[str, "the exact words that it rests on"] = "",
        ) -> ToolOutput:
            """Propose to keep one lasting fact about the owner or the work, or search your memories for content."""
            from scholiast.learning.proposal_pipeline import MemoryDraft

            if action not in ("add", "replace", "remove", "search") or (action != "remove" and not content.strip()):
                raise ScholiastError("The action is add, replace, remove or search, and all but remove need content.")
            if action == "search":
                lines = context.prompt_context.find_memories(content, self.services.search_instructions)
                return ToolOutput("\n".join(lines) or "Nothing found.")
            draft = MemoryDraft(
                text="" if action == "remove" else context.redact(content),
                about="user" if target == "user" else "work",
                quote=context.redact(quote),
                replaces=None
                if action == "add"
                else _find_memory_containing(context.prompt_context.database, context.redact(old_text)),
            )
            self.services.proposal_pipeline.propose_memory(
                draft, _load_latest_runs(context, _EVIDENCE_RUN_COUNT), context.budget_tracker.model.name
            )
            return _create_confirmation(context)

        return [memory]


@dataclass(frozen=True)
class SkillProposalToolset:
    services: LearningServices

    def create_tools(self, context: ToolContext) -> list[Tool]:
        if not context.is_work:
            return []

        @define_tool
        def skill_manage(
            action: Annotated[str, "create, patch, edit, write_file, remove_file or delete"],
            name: str,
            content: Annotated[str, "a whole SKILL.md, with name and description in its front matter"] = "",
            old_string: str = "",
            new_string: str = "",
            file_path: str = SKILL_FILE,
            file_content: str = "",
            replace_all: bool = False,
            reason: str = "",
        ) -> ToolOutput:
            """Propose a short skill, or a change to one, after work that proved it."""
            from scholiast.learning.skill_edits import SkillEdit

            text = context.redact(new_string if action == "patch" else file_content or content)
            path = SKILL_FILE if action in ("create", "edit") or not file_path else file_path
            edit = SkillEdit(action, normalize_skill_name(name), path, text, old_string, replace_all)
            [current_run] = _load_latest_runs(context, 1)
            self.services.proposal_pipeline.propose_skill(
                edit, current_run, context.budget_tracker.model.name, context.redact(reason)
            )
            return _create_confirmation(context)

        return [skill_manage]


def _load_latest_runs(context: ToolContext, count: int) -> list[RunRecord]:
    from scholiast.learning.run_evidence import load_run_records

    with context.prompt_context.database.read() as connection:
        return load_run_records(connection, conversations.c.name == context.transcript.name, latest=count)


def _create_confirmation(context: ToolContext) -> ToolOutput:
    if tainted_by := context.permissions.tainted_by:
        return ToolOutput(
            f"Not saved, and kept only as unverified. Tell the owner: {describe_learning_block(tainted_by)}"
        )
    return ToolOutput(_PROPOSED_MESSAGE)


def _find_memory_containing(database: Database, text: str) -> Instruction:
    matches = []
    if text:
        with database.read() as connection:
            contains_text = instructions.c.text.contains(text, autoescape=True)
            matches = InstructionSnapshot(connection).list_instructions("memory", contains_text)
    if len(matches) != 1:
        raise ScholiastError(f"old_text is in {len(matches)} memories, and must be in one.")
    return matches[0]
