"""Creating the dependencies of each kind of conversation: work, build step, replay, consultation and subagent."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from scholiast.agent.checkpoints.capture import Checkpointer
from scholiast.agent.checkpoints.store import get_store_path
from scholiast.agent.conversation import Conversation, ConversationDependencies
from scholiast.agent.events import Result
from scholiast.agent.permissions import ConsentCallback, PermissionGuard
from scholiast.agent.shell import Shell
from scholiast.agent.tools.active_skills import ActiveSkills
from scholiast.agent.tools.registry import (
    DELEGATION_PURPOSE,
    SHARED_PURPOSE,
    WORK_PURPOSE,
    ConversationTools,
    ToolContext,
    ToolsetRegistry,
)
from scholiast.agent.workspace import Workspace, choose_workspace
from scholiast.conversations.transcript import InMemoryTranscript, Transcript
from scholiast.core.paths import Home
from scholiast.core.prompts import create_prompt_loader
from scholiast.core.redaction.redactor import Redactor
from scholiast.core.settings.schema import GrantSettings, Settings
from scholiast.instructions.prompt_context import PromptContext
from scholiast.instructions.repository import InstructionRepository
from scholiast.models.budget import BudgetTracker
from scholiast.models.messages import Model
from scholiast.store.database import Database
from scholiast.store.tainted_files import TaintedFiles

if TYPE_CHECKING:
    from scholiast.knowledge.context import KnowledgeBase

_SHARED_TOOLSETS = frozenset({"files", "web", "knowledge", "skills"})
_load_prompt = create_prompt_loader(__file__)


@dataclass(frozen=True)
class Agent:
    """The services that all conversations of one expert share."""

    name: str
    home: Home
    settings: Settings
    database: Database
    tainted_files: TaintedFiles
    instructions: InstructionRepository
    model: Model
    redact: Redactor
    toolsets: ToolsetRegistry
    get_knowledge_base: Callable[[], KnowledgeBase]

    def create_dependencies(
        self,
        origin: str,
        directory: Path,
        resume_id: str | None,
        consent_callback: ConsentCallback | None,
        audit_head: int | None = None,
        required_skills: Sequence[str] = (),
        includes_memories: bool = True,
    ) -> ConversationDependencies:
        """Create the dependencies of a chat, run or job in `directory`, with the instructions as of `audit_head`.

        With `resume_id`, the conversation keeps its original workspace, system prompt and instructions.
        One that began with the `origin` "shared" has no memories, no grants, and no tool that reads private data.
        Without `includes_memories`, it has no memories, past conversations or other experts, but keeps its other tools.
        """
        transcript = Transcript.resume(self.database, resume_id) if resume_id else None
        if transcript:
            workspace = choose_workspace(Path(transcript.workspace), self.home.path, self.name)
            prompt_context = self.instructions.create_prompt_context(str(workspace.path), transcript.audit_head)
        else:
            workspace = choose_workspace(directory, self.home.path, self.name)
            prompt_context = self.instructions.create_prompt_context(str(workspace.path), audit_head)
        prompt_context.required_skills = tuple(required_skills)
        is_shared = (transcript.origin if transcript else origin) == SHARED_PURPOSE
        prompt_context.includes_memories = includes_memories and not is_shared
        transcript = transcript or self._create_transcript(Transcript, origin, prompt_context)

        grants = GrantSettings() if is_shared else self.settings.grants
        permissions = PermissionGuard(grants, consent_callback, transcript.tainted_by)
        shell = Shell(workspace, permissions, self.tainted_files)
        store_path = get_store_path(self.database.directory, workspace.path)
        shell.checkpointer = Checkpointer(store_path, workspace.path, shell.sandbox.scanner, self.tainted_files)
        shell.checkpointer.conversation_id = transcript.name

        purpose = SHARED_PURPOSE if is_shared else WORK_PURPOSE
        dependencies = self._assemble_dependencies(transcript, permissions, prompt_context, purpose, origin, shell)
        if workspace.notice:
            dependencies.tools.notices.append(workspace.notice)
        elif workspace.path != directory.resolve():
            dependencies.tools.notices.append(f"This conversation works in {workspace.path}.")
        toolset_names: set[str] = set(self.settings.agent.tools)
        self.toolsets.add_tools(dependencies, toolset_names & _SHARED_TOOLSETS if is_shared else toolset_names)
        return dependencies

    def create_restricted_dependencies(
        self, purpose: str, directory: Path, consent_callback: ConsentCallback | None, toolset_names: Sequence[str]
    ) -> ConversationDependencies:
        """Create the dependencies of a conversation in `directory` that has only the toolsets in `toolset_names`."""
        prompt_context = self.instructions.create_prompt_context(str(directory))
        permissions = PermissionGuard(self.settings.grants, consent_callback)
        transcript = self._create_transcript(Transcript, purpose, prompt_context)
        shell = Shell(Workspace(directory.resolve(), self.home.path), permissions, self.tainted_files)
        dependencies = self._assemble_dependencies(transcript, permissions, prompt_context, purpose, purpose, shell)
        self.toolsets.add_tools(dependencies, toolset_names)
        return dependencies

    def create_replay_dependencies(
        self, prompt_context: PromptContext, budget_tracker: BudgetTracker
    ) -> ConversationDependencies:
        """Create the dependencies of a replay, which has no effect outside its temporary workspace.

        It has read grants only, no web or archive tools, and no stored transcript.
        """
        permissions = PermissionGuard(GrantSettings(read=self.settings.grants.read), None)
        transcript = self._create_transcript(InMemoryTranscript, "replay", prompt_context)
        shell = Shell(Workspace(Path(prompt_context.workspace), self.home.path), permissions, self.tainted_files)
        dependencies = self._assemble_dependencies(transcript, permissions, prompt_context, "replay", "replay", shell)
        dependencies = replace(dependencies, budget_tracker=budget_tracker)
        self.toolsets.add_tools(dependencies, set(self.settings.agent.tools) - {"web", "archive"})
        return dependencies

    def answer_consultation(self, question: str, caller_name: str, caller: ToolContext) -> Result:
        """Answer the expert `caller_name` with retrieval tools only, under the taint and deadline of `caller`."""
        permissions = PermissionGuard(self.settings.grants, None, caller.permissions.tainted_by)
        prompt_context = self.instructions.create_prompt_context("none")
        transcript = self._create_transcript(Transcript, "consult", prompt_context)
        dependencies = self._assemble_dependencies(transcript, permissions, prompt_context, "consult", "consult", None)
        dependencies = replace(dependencies, budget_tracker=self._create_budget_tracker(caller.budget_tracker))
        self.toolsets.add_tools(dependencies, set(self.settings.agent.tools) - {"web"})
        with Conversation(dependencies) as conversation:
            conversation.max_deadline = caller.permissions.deadline
            return conversation.run(question, speaker=caller_name)

    def open_subagent(self, parent: ToolContext, toolset_names: Collection[str], max_steps: int | None) -> Conversation:
        """Open a conversation with no history, and with the permissions, taint, instructions and budget of `parent`."""
        assert parent.shell
        prompt_context = replace(
            parent.prompt_context, new_memories=[], used_revisions={}, preloads_required_skills=False
        )
        system_prompt = f"{parent.transcript.system_prompt}\n\n{_load_prompt('subagent')}"
        transcript = parent.transcript.create_child(system_prompt)
        shell = Shell(parent.shell.workspace, parent.permissions, self.tainted_files)
        purpose = DELEGATION_PURPOSE if parent.is_work else parent.purpose
        limits = self.settings.agent
        dependencies = replace(
            self._assemble_dependencies(transcript, parent.permissions, prompt_context, purpose, parent.origin, shell),
            budget_tracker=parent.budget_tracker.create_child(self.redact),
            limits=replace(limits, max_steps=min(max_steps or limits.max_steps, limits.max_steps)),
        )
        self.toolsets.add_tools(dependencies, toolset_names)
        dependencies.skills.inherit_skills(parent.skills)
        # The outcome of the parent's run counts for the skills that its subagents used.
        dependencies.tools.add_cleanup(
            lambda: parent.prompt_context.used_revisions.update(prompt_context.used_revisions)
        )
        conversation = Conversation(dependencies)
        conversation.max_deadline = parent.permissions.deadline
        return conversation

    def _create_transcript(
        self, transcript_class: type[Transcript], origin: str, prompt_context: PromptContext
    ) -> Transcript:
        system_prompt = _load_prompt("system").format(
            persona=prompt_context.persona[0] or _load_prompt("persona"),
            instructions=prompt_context.render_system_section(),
        )
        return transcript_class.create(
            self.database, origin, prompt_context.workspace, self.redact(system_prompt.strip()), prompt_context.head
        )

    def _create_budget_tracker(self, parent: BudgetTracker | None = None) -> BudgetTracker:
        return BudgetTracker(self.database, self.settings.budget, self.model, parent, redactor=self.redact)

    def _assemble_dependencies(
        self,
        transcript: Transcript,
        permissions: PermissionGuard,
        prompt_context: PromptContext,
        purpose: str,
        origin: str,
        shell: Shell | None,
    ) -> ConversationDependencies:
        """The result has no tools yet."""
        tools = ConversationTools()
        if shell:
            tools.add_cleanup(shell.close)
        skills = ActiveSkills(prompt_context, shell, transcript.name)
        prompt_context.on_skill_load = skills.activate_skill
        return ConversationDependencies(
            transcript=transcript,
            tools=tools,
            permissions=permissions,
            budget_tracker=self._create_budget_tracker(),
            prompt_context=prompt_context,
            redact=self.redact,
            purpose=purpose,
            origin=origin,
            shell=shell,
            skills=skills,
            limits=self.settings.agent,
            get_knowledge_base=self.get_knowledge_base,
        )
