"""The composition root: it creates one expert's services and connects them.

Each service is imported and created on first access, so a command pays only for the services that it uses.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from scholiast.core.caching import thread_safe_cached_property
from scholiast.core.errors import NotFoundError
from scholiast.core.paths import Home, create_private_directory, resolve_expert_name
from scholiast.core.progress import ProgressCallback
from scholiast.core.settings.files import read_settings_file
from scholiast.core.settings.schema import apply_overrides
from scholiast.core.settings.validation import validate_overrides
from scholiast.store.backends import list_stored_experts, open_database
from scholiast.store.expert_lock import acquire_shared_lock
from scholiast.store.tainted_files import TaintedFiles

if TYPE_CHECKING:
    from scholiast.agent.checkpoints.service import CheckpointService
    from scholiast.agent.events import Result
    from scholiast.agent.factory import Agent
    from scholiast.agent.permissions import ConsentCallback
    from scholiast.agent.tools.mcp.oauth import OAuthService
    from scholiast.agent.tools.mcp.pool import ConnectionPool
    from scholiast.agent.tools.registry import ToolContext
    from scholiast.build.service import BuildService
    from scholiast.conversations.recall_service import RecallService
    from scholiast.conversations.repository import ConversationRepository
    from scholiast.core.redaction.redactor import Redactor
    from scholiast.curriculum.exams import ExamService
    from scholiast.curriculum.planner import Planner
    from scholiast.curriculum.research import ResearchReport, ResearchStep
    from scholiast.entailment.checker import EntailmentChecker
    from scholiast.exchange.external_proposals import ExternalProposalService
    from scholiast.exchange.skills.installer import SkillInstaller
    from scholiast.exchange.skills.publisher import SkillPublisher
    from scholiast.instructions.access_control import TeamService
    from scholiast.instructions.memory_comparison import MemoryComparator
    from scholiast.instructions.repository import InstructionRepository
    from scholiast.instructions.revisions import InstructionKind
    from scholiast.jobs.board.runner import TaskRunner
    from scholiast.jobs.board.service import BoardService
    from scholiast.jobs.service import JobService
    from scholiast.knowledge.answer_thread import AnswerThread
    from scholiast.knowledge.concept_service import ConceptService
    from scholiast.knowledge.context import KnowledgeBase
    from scholiast.knowledge.disputes.service import DisputeService
    from scholiast.knowledge.feedback.service import FeedbackService
    from scholiast.knowledge.passage_index import PassageIndex
    from scholiast.knowledge.service import KnowledgeService
    from scholiast.knowledge.source_layout import SourceLayoutService
    from scholiast.knowledge.source_repository import SourceRepository
    from scholiast.knowledge.verification.service import VerificationService
    from scholiast.learning.change_history import ChangeHistory
    from scholiast.learning.checked_conversation import CheckedConversation
    from scholiast.learning.checks import Check
    from scholiast.learning.memories import MemoryService
    from scholiast.learning.proposal_pipeline import ProposalPipeline
    from scholiast.learning.reflection_queue import ReflectionQueue
    from scholiast.learning.review import ReviewService
    from scholiast.learning.skills import SkillService
    from scholiast.learning.teaching import TeachingService
    from scholiast.models.budget import BudgetTracker
    from scholiast.models.messages import Model
    from scholiast.search.collection import SearchCollection
    from scholiast.search.encoders import EncoderLoader
    from scholiast.search.hybrid_index import HybridIndex
    from scholiast.store.postgres import PostgresDatabase

StrPath = str | os.PathLike[str]

_MAX_INSTRUCTIONS_EMBEDDED_PER_SEARCH = 2048
# These are costly to create or hold connections, and do not use the chat model.
_MODEL_INDEPENDENT_SERVICES = ("encoders", "entailment", "passage_index", "message_index", "mcp_oauth", "mcp_pool")


class Services:
    def __init__(
        self, name: str, home: Home, on_progress: ProgressCallback, overrides: dict[str, Any], create: bool = True
    ) -> None:
        """Lock the expert `name` against removal and open its database. `overrides` take precedence over settings.

        If the expert does not exist and `create` is false, raise `NotFoundError`.
        """
        self.name = name
        self.home = home
        self.overrides = validate_overrides(overrides)
        self.on_progress = on_progress
        with ExitStack() as resources:
            self._expert_lock = resources.enter_context(ExitStack())
            self._expert_lock.enter_context(acquire_shared_lock(home, name))
            if not create and name not in list_stored_experts(home):
                raise NotFoundError(f"There is no expert {name}. `scholiast experts` lists them.")
            self.settings = home.load_expert_settings(name, self.overrides)
            self.directory = create_private_directory(home.get_expert_directory(name))
            self.database = resources.enter_context(closing(open_database(home, name)))
            self.tainted_files = TaintedFiles(home.path)
            if any(home.path.glob("commands/*.json")):  # a command is running, or was killed with its watchdog
                from scholiast.agent.sandbox.recovery import recover_commands

                recover_commands(home.path)
            self._resources = resources.pop_all()

    def close(self) -> None:
        self._resources.close()

    def release_expert_lock(self) -> None:
        """Allow removal while open. This applies only to PostgreSQL, where a write after a removal fails."""
        if self.database.is_shared:
            self._expert_lock.close()

    def is_stale(self) -> bool:
        """Return whether the settings have changed, or another expert now has this name."""
        if self.database.is_shared and cast("PostgresDatabase", self.database).is_replaced():
            return True
        return self.settings != self.home.load_expert_settings(self.name, self.overrides)

    def reload_model_settings(self) -> None:
        """Read the `model` settings again. Running operations keep the services that they already have."""
        self.settings = replace(self.settings, model=self.home.load_expert_settings(self.name, self.overrides).model)
        for name, attribute in vars(Services).items():
            if isinstance(attribute, thread_safe_cached_property) and name not in _MODEL_INDEPENDENT_SERVICES:
                vars(self).pop(name, None)

    # Models and search

    @thread_safe_cached_property
    def redactor(self) -> Redactor:
        from scholiast.core.redaction.redactor import Redactor

        return Redactor(self.settings.list_secrets())

    @thread_safe_cached_property
    def model(self) -> Model:
        from scholiast.models.providers import open_model

        return self._resources.enter_context(closing(open_model(self.settings.model, self.on_progress)))

    def open_other_model(self, name: str, base_url: str = "") -> Model:
        """Open the model `name`, optionally at `base_url`. It is closed with these services.

        The configured API key is never passed to another provider or another `base_url`.
        """
        from scholiast.models.providers import open_model

        overrides = {"model.name": name}
        if base_url and base_url != self.settings.model.base_url:
            overrides |= {"model.base_url": base_url, "model.api_key": ""}
        elif base_url:
            overrides["model.base_url"] = base_url
        model_settings = apply_overrides(self.settings, overrides).model
        if model_settings == self.settings.model:
            return self.model
        return self._resources.enter_context(closing(open_model(model_settings, self.on_progress)))

    def create_budget_tracker(self, parent: BudgetTracker | None = None) -> BudgetTracker:
        """Return a new tracker for the chat model. `parent` is the tracker of the run that consults this expert."""
        from scholiast.models.budget import BudgetTracker

        return BudgetTracker(self.database, self.settings.budget, self.model, parent, redactor=self.redactor)

    def create_reflection_budget_tracker(self) -> BudgetTracker:
        """Return a new tracker for the model that writes proposals: `learning.model`, or else the chat model."""
        from scholiast.models.budget import BudgetTracker

        if not self.settings.learning.model:
            return self.create_budget_tracker()
        model = self.open_other_model(self.settings.learning.model)
        return BudgetTracker(self.database, self.settings.budget, model, redactor=self.redactor)

    @thread_safe_cached_property
    def encoders(self) -> EncoderLoader:
        from scholiast.search.encoders import EncoderLoader

        return EncoderLoader(self.settings.search, self.on_progress, self.settings.list_secrets())

    @thread_safe_cached_property
    def entailment(self) -> EntailmentChecker:
        from scholiast.entailment.checker import EntailmentChecker

        return EntailmentChecker(self.settings.search.entailment_model, self.encoders, self.on_progress)

    @thread_safe_cached_property
    def passage_index(self) -> PassageIndex:
        from scholiast.knowledge.passage_index import PassageIndex

        return PassageIndex(self.database, self.directory / "index", self.encoders)

    @thread_safe_cached_property
    def message_index(self) -> HybridIndex:
        from scholiast.conversations.messages import MESSAGE_COLLECTION

        return self._create_index(MESSAGE_COLLECTION)

    def _create_index(self, collection: SearchCollection) -> HybridIndex:
        from scholiast.search.hybrid_index import HybridIndex

        return HybridIndex(self.database, collection, self.directory / "index", self.encoders)

    # Knowledge and curriculum

    @thread_safe_cached_property
    def knowledge_base(self) -> KnowledgeBase:
        from scholiast.knowledge.context import KnowledgeBase

        return KnowledgeBase(
            self.database,
            self.passage_index,
            self.entailment,
            self.tainted_files,
            self.settings,
            self.redactor,
            self.create_budget_tracker,
            self.on_progress,
        )

    @thread_safe_cached_property
    def knowledge(self) -> KnowledgeService:
        from scholiast.knowledge.service import KnowledgeService

        return KnowledgeService(self.name, self.home, self)

    @thread_safe_cached_property
    def sources(self) -> SourceRepository:
        from scholiast.knowledge.source_repository import SourceRepository

        return SourceRepository(self.database, self.tainted_files)

    @thread_safe_cached_property
    def source_layouts(self) -> SourceLayoutService:
        from scholiast.knowledge.source_layout import SourceLayoutService

        return SourceLayoutService(self.database)

    @thread_safe_cached_property
    def answer_thread(self) -> AnswerThread:
        from scholiast.knowledge.answer_thread import AnswerThread

        return AnswerThread(self.knowledge_base)

    @thread_safe_cached_property
    def concepts(self) -> ConceptService:
        from scholiast.knowledge.concept_service import ConceptService

        def list_open_questions() -> list[str]:
            # The textbook quotes disputes itself, and a practice question has a known answer.
            gaps = self.planner.show(revise=False).gaps
            return [gap.text for gap in gaps if gap.kind not in ("dispute", "practice")]

        return ConceptService(self.knowledge_base, self.knowledge.open_extraction_dispatcher, list_open_questions)

    @thread_safe_cached_property
    def disputes(self) -> DisputeService:
        from scholiast.knowledge.disputes.service import DisputeService

        return DisputeService(self.knowledge_base)

    @thread_safe_cached_property
    def feedback(self) -> FeedbackService:
        from scholiast.knowledge.feedback.service import FeedbackService

        return FeedbackService(self.knowledge_base)

    @thread_safe_cached_property
    def verification(self) -> VerificationService:
        from scholiast.knowledge.verification.service import VerificationService

        return VerificationService(self.knowledge_base, self.disputes, self.concepts)

    @thread_safe_cached_property
    def planner(self) -> Planner:
        from scholiast.curriculum.planner import Planner

        return Planner(self.knowledge_base, self.knowledge.answer_question, self.disputes, self.verification)

    @thread_safe_cached_property
    def exams(self) -> ExamService:
        from scholiast.curriculum.exams import ExamService

        return ExamService(self.knowledge_base, self.knowledge.answer_question, self.planner)

    def research_goal(
        self,
        goal: str,
        *locations: StrPath,
        web: bool = False,
        pages: int | None = None,
        seconds: float | None = None,
        on_step: Callable[[ResearchStep], object] = lambda step: None,
    ) -> ResearchReport:
        """Create a researcher and run it. `Expert.pursue` describes the parameters."""
        from scholiast.curriculum.research import Researcher

        researcher = Researcher(
            self.knowledge_base,
            self.home.path,
            self.planner,
            self.disputes,
            self.knowledge.ingest_sources,
            self.knowledge.answer_question,
        )
        paths = [os.fspath(location) for location in locations]
        return researcher.research_goal(goal, paths, web, pages, seconds, on_step)

    # Conversations and the agent

    @thread_safe_cached_property
    def conversations(self) -> ConversationRepository:
        from scholiast.conversations.repository import ConversationRepository

        return ConversationRepository(self.database)

    @thread_safe_cached_property
    def recall(self) -> RecallService:
        from scholiast.conversations.recall_service import RecallService

        return RecallService(self.database, self)

    @thread_safe_cached_property
    def consultation(self) -> ConsultationService:
        return ConsultationService(self)

    @thread_safe_cached_property
    def checkpoints(self) -> CheckpointService:
        from scholiast.agent.checkpoints.service import CheckpointService

        return CheckpointService(self.home.path, self.directory, self.tainted_files)

    @thread_safe_cached_property
    def mcp_oauth(self) -> OAuthService:
        from scholiast.agent.tools.mcp.oauth import OAuthService

        return OAuthService(self.name, self.directory, self.settings)

    @thread_safe_cached_property
    def mcp_pool(self) -> ConnectionPool:
        from scholiast.agent.tools.mcp.pool import ConnectionPool

        servers = self.settings.get_enabled_mcp_servers()
        return self._resources.enter_context(closing(ConnectionPool(servers, self.mcp_oauth)))

    @thread_safe_cached_property
    def agent(self) -> Agent:
        from scholiast.agent.factory import Agent
        from scholiast.toolsets import create_toolset_registry

        return Agent(
            name=self.name,
            home=self.home,
            settings=self.settings,
            database=self.database,
            tainted_files=self.tainted_files,
            instructions=self.instructions,
            model=self.model,
            redact=self.redactor,
            toolsets=create_toolset_registry(self),
            get_knowledge_base=lambda: self.knowledge_base,
        )

    def open_conversation(
        self,
        workspace: StrPath = ".",
        resume: str | None = None,
        consent: ConsentCallback | None = None,
        checks: Sequence[Check] = (),
        origin: str = "chat",
        head: int | None = None,
        skills: Sequence[str] = (),
        includes_memories: bool = True,
    ) -> CheckedConversation:
        """Create or resume a conversation. `Expert.converse` describes the parameters."""
        from scholiast.learning.checked_conversation import CheckedConversation

        dependencies = self.agent.create_dependencies(
            origin, Path(workspace), resume, consent, head, skills, includes_memories
        )
        return CheckedConversation(dependencies, self, checks)

    # Instructions and learning

    @thread_safe_cached_property
    def instructions(self) -> InstructionRepository:
        from scholiast.instructions.repository import InstructionRepository

        return InstructionRepository(
            self.database,
            self.settings,
            self.directory,
            self._create_memory_comparator,
            lambda: self.entailment,
            lambda: self.encoders,
        )

    def _create_memory_comparator(self) -> MemoryComparator:
        from scholiast.instructions.memory_comparison import MemoryComparator

        return MemoryComparator(self.settings.search, self.encoders, self.entailment)

    def search_instructions(self, kind: InstructionKind, text: str, limit: int) -> dict[int, float]:
        """Return the scores, by id, of up to `limit` instructions of `kind` that match `text`.

        This loads the embedder, which a tool call can wait for and the start of a turn cannot.
        """
        from scholiast.instructions.snapshot import INSTRUCTION_COLLECTIONS

        index = self._create_index(INSTRUCTION_COLLECTIONS[kind])
        index.embed_pending_rows(limit=_MAX_INSTRUCTIONS_EMBEDDED_PER_SEARCH)
        return index.find_candidates(index.prepare_query(text), limit)

    @thread_safe_cached_property
    def team(self) -> TeamService:
        from scholiast.instructions.access_control import TeamService

        return TeamService(self.database)

    @thread_safe_cached_property
    def memories(self) -> MemoryService:
        from scholiast.learning.memories import MemoryService

        return MemoryService(self.instructions, self.search_instructions, self.redactor)

    @thread_safe_cached_property
    def skills(self) -> SkillService:
        from scholiast.learning.skills import SkillService

        return SkillService(self.instructions)

    @thread_safe_cached_property
    def review(self) -> ReviewService:
        from scholiast.learning.review import ReviewService

        return ReviewService(self.instructions)

    @thread_safe_cached_property
    def change_history(self) -> ChangeHistory:
        from scholiast.learning.change_history import ChangeHistory

        return ChangeHistory(self.instructions, self.skills, self.tainted_files)

    @thread_safe_cached_property
    def proposal_pipeline(self) -> ProposalPipeline:
        from scholiast.learning.proposal_pipeline import ProposalPipeline

        return ProposalPipeline(self.instructions, self.settings)

    @thread_safe_cached_property
    def reflection_queue(self) -> ReflectionQueue:
        from scholiast.learning.reflection_queue import ReflectionQueue

        return ReflectionQueue(
            self.agent, self.proposal_pipeline, self.create_reflection_budget_tracker, self.consultation.open_reviewer
        )

    @thread_safe_cached_property
    def teaching(self) -> TeachingService:
        from scholiast.learning.teaching import TeachingService

        return TeachingService(self.instructions, self.proposal_pipeline, self.redactor, self)

    # Jobs and builds

    @thread_safe_cached_property
    def jobs(self) -> JobService:
        from scholiast.jobs.delivery.service import DeliveryService
        from scholiast.jobs.delivery.targets import TargetRegistry
        from scholiast.jobs.runner import JobRunner
        from scholiast.jobs.service import JobService

        targets = TargetRegistry(self.home, self.name, self.overrides)
        deliveries = DeliveryService(self.database, targets, self.redactor)
        runner = JobRunner(self.name, self.instructions, self.settings, self._open_for_job, deliveries, self.overrides)
        return JobService(runner, self.redactor)

    def _open_for_job(self, overrides: dict[str, Any]) -> closing[Services]:
        """Open this expert a second time, with a job's `overrides`."""
        return closing(Services(self.name, Home.locate(self.home.path), self.on_progress, overrides))

    @thread_safe_cached_property
    def board(self) -> BoardService:
        from scholiast.jobs.board.runner import TaskRunner
        from scholiast.jobs.board.service import BoardService

        return BoardService(TaskRunner(self.jobs, self.home, self._open_task_runner), self.redactor)

    @contextmanager
    def _open_task_runner(self, name: str) -> Iterator[TaskRunner]:
        with closing(Services(name, self.home, self.on_progress, {}, create=False)) as assignee:
            yield assignee.board.runner

    @thread_safe_cached_property
    def builds(self) -> BuildService:
        from scholiast.build.service import BuildService

        return BuildService(self.name, self.instructions, self.redactor, self, self.consultation.open_reviewer)

    # Exchange with other agents

    @thread_safe_cached_property
    def skill_installer(self) -> SkillInstaller:
        from scholiast.exchange.skills.installer import SkillInstaller

        return SkillInstaller(self.instructions, self.proposal_pipeline, self.settings.skills)

    @thread_safe_cached_property
    def skill_publisher(self) -> SkillPublisher:
        from scholiast.exchange.skills.publisher import SkillPublisher

        return SkillPublisher(self.skills, self.settings.skills, self.redactor)

    @thread_safe_cached_property
    def external_proposals(self) -> ExternalProposalService:
        from scholiast.exchange.external_proposals import ExternalProposalService

        return ExternalProposalService(self.instructions, self.proposal_pipeline, self.settings, self.redactor)


class ConsultationService:
    """Opens the services of other experts in the same home, for the `consult` tool and for model reviews."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def consult_expert(self, name: str, question: str, caller: ToolContext) -> Result:
        """Ask the expert `name` a `question`. It shares the taint, budget and deadline of `caller`."""
        with closing(self._open_expert(name)) as consulted:
            return consulted.agent.answer_consultation(question, self._services.name, caller)

    @contextmanager
    def open_reviewer(self) -> Iterator[tuple[BudgetTracker, str, str]]:
        """Yield the budget tracker, the display name and the persona of the model that reviews proposals."""
        services = self._services
        expert_name = services.settings.learning.second_opinion
        if not expert_name:
            yield services.create_budget_tracker(), f"{services.model.name}, in a fresh context", ""
            return
        with closing(self._open_expert(expert_name)) as reviewer, reviewer.instructions.open_snapshot() as snapshot:
            budget_tracker = reviewer.create_budget_tracker(services.create_budget_tracker())
            yield budget_tracker, f"the expert {reviewer.name}", snapshot.get_persona()

    def _open_expert(self, name: str) -> Services:
        """Open the expert `name`. The caller's overrides replace only the settings that it inherits from the home."""
        caller = self._services
        name = resolve_expert_name(name)
        config_path = caller.home.get_expert_directory(name) / "config.toml"
        own_tables = read_settings_file(config_path)[1] if config_path.exists() else {}
        overrides = {}
        if "search" not in own_tables:
            overrides = {key: value for key, value in caller.overrides.items() if key.startswith("search.")}
        consulted = Services(name, caller.home, caller.on_progress, overrides, create=False)

        has_same_model = consulted.settings.model.name == caller.settings.model.name
        has_model_override = any(key.startswith("model.") for key in caller.overrides)
        is_model_overridden = "model.name" in caller.overrides or (has_same_model and has_model_override)
        if not consulted.settings.model.name or (is_model_overridden and "model" not in own_tables):
            consulted.settings = replace(consulted.settings, model=caller.settings.model)
        return consulted
