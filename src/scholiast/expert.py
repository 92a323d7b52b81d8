"""The public Python API: one facade over an expert's services."""

import json
import os
import threading
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from scholiast.core.errors import ScholiastError
from scholiast.core.locks import acquire_file_lock
from scholiast.core.paths import Home, resolve_expert_name
from scholiast.core.progress import ProgressCallback, ignore_progress
from scholiast.core.serialization import to_json
from scholiast.core.settings.schema import Settings
from scholiast.services import Services, StrPath

if TYPE_CHECKING:
    from scholiast.admin.health_checks import HealthCheckResult
    from scholiast.admin.purge.service import PurgeReport
    from scholiast.admin.purge.targets import PurgeKind
    from scholiast.admin.registry import BackupRestoreReport
    from scholiast.agent.checkpoints.service import CheckpointService
    from scholiast.agent.events import Result
    from scholiast.agent.permissions import ConsentCallback
    from scholiast.agent.tools.mcp.oauth import OAuthService
    from scholiast.build.service import BuildService
    from scholiast.conversations.importer import ConversationImportReport
    from scholiast.conversations.repository import ConversationRepository
    from scholiast.conversations.search import MessageHit
    from scholiast.curriculum.exams import ExamService
    from scholiast.curriculum.planner import Planner
    from scholiast.curriculum.research import ResearchReport, ResearchStep
    from scholiast.exchange.external_proposals import ExternalProposalService
    from scholiast.exchange.importer.service import AgentImportReport
    from scholiast.exchange.skills.installer import SkillInstaller
    from scholiast.exchange.skills.publisher import SkillPublisher
    from scholiast.instructions.access_control import TeamService
    from scholiast.jobs.board.service import BoardService
    from scholiast.jobs.service import JobService
    from scholiast.knowledge.answer_thread import AnswerThread
    from scholiast.knowledge.answers import Answer
    from scholiast.knowledge.concept_service import ConceptService
    from scholiast.knowledge.disputes.service import DisputeService
    from scholiast.knowledge.feedback.service import FeedbackService
    from scholiast.knowledge.ingestion import StudyReport
    from scholiast.knowledge.passage_index import EmbeddingStatus
    from scholiast.knowledge.retrieval import SearchHit
    from scholiast.knowledge.sections import SectionText
    from scholiast.knowledge.source_layout import SourceLayoutService
    from scholiast.knowledge.source_repository import SourceRepository
    from scholiast.knowledge.study import BackgroundMode
    from scholiast.knowledge.verification.service import VerificationService
    from scholiast.knowledge.verification.verifier import ClaimVerdict
    from scholiast.learning.change_history import ChangeHistory
    from scholiast.learning.checked_conversation import CheckedConversation
    from scholiast.learning.checks import Check
    from scholiast.learning.memories import MemoryService
    from scholiast.learning.progress.report import ProgressReport
    from scholiast.learning.reflection_queue import ReflectionReport
    from scholiast.learning.review import ReviewService
    from scholiast.learning.skills import SkillService
    from scholiast.learning.teaching import TeachingService
    from scholiast.models.budget import UsageSummary
    from scholiast.models.spending import SpendingReport
    from scholiast.search.hybrid_index import SearchResults
    from scholiast.store.backup import BackupReport
    from scholiast.tasks.definition import TaskType


class Expert:
    """One specialist, isolated from the other experts in its home. Create it with `Expert.open`."""

    def __init__(
        self, name: str, home: Home, on_progress: ProgressCallback, overrides: dict[str, Any], create: bool = True
    ) -> None:
        self.name = name
        self.home = home
        self.services = Services(name, home, on_progress, overrides, create)

    @classmethod
    def open(
        cls,
        name: str | None = None,
        home: StrPath | None = None,
        on_progress: ProgressCallback = ignore_progress,
        settings: dict[str, Any] | None = None,
        create: bool = True,
    ) -> Self:
        """Open the expert `name` in the directory `home`. It cannot be removed or renamed until it is closed.

        `settings`, such as `{"model.name": ...}`, take precedence over the environment and the settings files.
        A missing expert is created, unless `create` is false. `on_progress` receives the progress of long operations.
        """
        return cls(resolve_expert_name(name), Home.locate(home), on_progress, settings or {}, create)

    def close(self) -> None:
        self.services.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    @property
    def settings(self) -> Settings:
        return self.services.settings

    # Knowledge

    def study(self, *sources: StrPath, background: BackgroundMode = False) -> StudyReport:
        """Ingest or update `sources`: files, directories and URLs. With no argument, update every ingested source.

        With `background` true, it returns once the text is stored, and a detached process embeds it. Until that ends,
        results are marked as degraded. With "auto", a backlog of a few seconds is embedded before it returns.
        """
        locations = [os.fspath(source) for source in sources]
        return self.services.knowledge.ingest_sources(locations, {}, background=background)

    def study_upload(
        self, name: str, data: bytes, replace: bool = False, directory: str = "", background: BackgroundMode = False
    ) -> StudyReport:
        """Ingest `data` as the file `name`, optionally in the relative path `directory`.

        A different upload with that name is an error, unless `replace` is true.
        """
        from scholiast.knowledge.uploads import create_upload

        upload = create_upload(name, data, directory)
        return self.services.knowledge.ingest_sources([upload.url], {upload.url: upload}, replace, background)

    def get_embedding_status(self) -> EmbeddingStatus:
        """Return how many passages have no vector yet, and whether a process is embedding them."""
        return self.services.knowledge.get_embedding_status()

    def find_unfinished_study(self) -> EmbeddingStatus | None:
        """Return the status if a background study has passages left, and otherwise None, without loading an encoder."""
        return self.services.knowledge.find_unfinished_study()

    def watch(self, *sources: StrPath, stop: threading.Event | None = None) -> Iterator[StudyReport]:
        """Ingest `sources`, and again whenever a file changes, until `stop` is set."""
        from scholiast.knowledge.file_watcher import watch_sources
        from scholiast.knowledge.ingestion import list_ingested_roots
        from scholiast.knowledge.source_repository import normalize_location

        roots = [normalize_location(os.fspath(source)) for source in sources]
        return watch_sources(roots or list_ingested_roots(self.services.database), self.home.path, self.study, stop)

    def pursue(
        self,
        goal: str,
        *places: StrPath,
        web: bool = False,
        pages: int | None = None,
        seconds: float | None = None,
        on_step: Callable[[ResearchStep], object] = lambda step: None,
    ) -> ResearchReport:
        """Research `goal` in the source locations `places` (directories and sites), and on the web if `web` is true.

        It stops at the limit of `pages` or `seconds`, or when reading no longer helps. `on_step` receives each step.
        """
        return self.services.research_goal(goal, *places, web=web, pages=pages, seconds=seconds, on_step=on_step)

    def search(self, query: str, limit: int = 10, rerank: bool = True) -> SearchResults[SearchHit]:
        """Return up to `limit` passages for `query`, best first.

        With `rerank` false it is faster: it skips the cross-encoder, and leaves indexing to a running ingestion.
        """
        return self.services.knowledge.search_passages(query, limit, rerank)

    def read_section(
        self, source: StrPath | None = None, section: str | None = None, after: int | None = None
    ) -> SectionText:
        """Return one page of the stored text of `source`, or of its `section` with the subsections.

        `section` is a heading, a heading path, a number or a link target. For a cross-reference into another source,
        `source` is the referring source or None. `after` is a hit's or citation's `end`, or a page's `next_offset`.
        """
        return self.services.knowledge.read_section(None if source is None else os.fspath(source), section, after)

    def ask(self, question: str, quotes: bool = False) -> Answer:
        """Answer `question` with exact citations. With `quotes` true, or with no chat model, it gives quotes only."""
        from scholiast.knowledge.question_log import record_question

        uses_model = self.settings.model.name and not quotes
        budget_tracker = self.services.create_budget_tracker() if uses_model else None
        answer = self.services.knowledge.answer_question(question, budget_tracker)
        record_question(self.services.knowledge_base, question, answer)
        return answer

    def verify(self, claim: str, quotes: bool = False) -> ClaimVerdict:
        """Return the evidence for and against `claim`. With `quotes` true, no chat model is called."""
        return self.services.verification.verify(claim, quotes)

    @property
    def sources(self) -> SourceRepository:
        return self.services.sources

    @property
    def source_layouts(self) -> SourceLayoutService:
        """The structure of the sources' text, for displaying it."""
        return self.services.source_layouts

    @property
    def answer_thread(self) -> AnswerThread:
        """The current actor's questions and answers on the web app's Ask page."""
        return self.services.answer_thread

    @property
    def concepts(self) -> ConceptService:
        return self.services.concepts

    @property
    def disputes(self) -> DisputeService:
        return self.services.disputes

    @property
    def feedback(self) -> FeedbackService:
        """The owner's judgements of answers, which later answers follow."""
        return self.services.feedback

    @property
    def credence(self) -> VerificationService:
        """Confidence in statements, and retraction of sources."""
        return self.services.verification

    @property
    def plan(self) -> Planner:
        return self.services.planner

    @property
    def exam(self) -> ExamService:
        return self.services.exams

    # Conversations and work

    def run(
        self,
        prompt: str,
        workspace: StrPath = ".",
        piped: str = "",
        consent: ConsentCallback | None = None,
        checks: Sequence[Check] = (),
        images: Sequence[StrPath] = (),
    ) -> Result:
        """Run one turn of a new conversation. `prompt` is the owner's text; pass untrusted text as `piped`.

        `images` are the paths of image files to attach to `prompt`.
        """
        with self.converse(workspace, consent=consent, checks=checks, origin="run") as conversation:
            return conversation.run(prompt, piped, images=[conversation.load_image(path) for path in images])

    def converse(
        self,
        workspace: StrPath = ".",
        resume: str | None = None,
        consent: ConsentCallback | None = None,
        checks: Sequence[Check] = (),
        origin: str = "chat",
        head: int | None = None,
        skills: Sequence[str] = (),
    ) -> CheckedConversation:
        """Start a conversation in the directory `workspace`, or continue the one with the id `resume`.

        Without a `consent` callback, every action that needs consent is refused. `checks` run after each turn.
        A job passes the audit log `head` that it is pinned to, and the `skills` that it requires.
        """
        return self.services.open_conversation(workspace, resume, consent, checks, origin, head, skills)

    def recall(
        self,
        query: str,
        limit: int = 10,
        since: str | None = None,
        until: str | None = None,
        without: Container[int] = (),
        rerank: bool = True,
    ) -> SearchResults[MessageHit]:
        """Return up to `limit` past messages for `query`, each with its adjacent messages.

        `since` and `until` limit the dates, and `without` holds message ids to exclude.
        """
        return self.services.recall.search_messages(query, limit, since, until, without, rerank)

    def import_conversations(self, file: StrPath, trusted: bool = False) -> ConversationImportReport:
        """Import the conversations in the JSON Lines `file`. They are untrusted, unless `trusted` is true."""
        from scholiast.conversations.importer import import_conversations

        services = self.services
        path = Path(file).expanduser()
        return import_conversations(
            services.database, services.message_index, path, trusted, services.redactor, services.on_progress
        )

    def embed_conversations(self) -> int:
        """Embed all pending messages now, instead of a few before each search. Return their count."""
        return self.services.recall.embed_pending_messages(self.services.on_progress)

    def usage(self, days: int = 30) -> list[UsageSummary]:
        """Return the tokens and cost of the last `days` days, by day, purpose and model."""
        from scholiast.models.budget import list_usage_summaries

        return list_usage_summaries(self.services.database, self.name, days)

    def spending(self, days: int = 30) -> SpendingReport:
        """Return the usage of the last `days` days by purpose, and the state of each budget."""
        from scholiast.models.spending import create_spending_report

        return create_spending_report(self.services.database, self.settings, lambda: self.services.model, days)

    @property
    def conversations(self) -> ConversationRepository:
        return self.services.conversations

    @property
    def checkpoints(self) -> CheckpointService:
        return self.services.checkpoints

    @property
    def jobs(self) -> JobService:
        return self.services.jobs

    @property
    def board(self) -> BoardService:
        """The tasks of every expert in the home."""
        return self.services.board

    @property
    def build(self) -> BuildService:
        return self.services.builds

    # Instructions and learning

    @property
    def memory(self) -> MemoryService:
        return self.services.memories

    @property
    def skills(self) -> SkillService:
        return self.services.skills

    @property
    def review(self) -> ReviewService:
        return self.services.review

    @property
    def journey(self) -> ChangeHistory:
        """The history of changes to the instructions."""
        return self.services.change_history

    @property
    def teach(self) -> TeachingService:
        return self.services.teaching

    @property
    def team(self) -> TeamService:
        return self.services.team

    def progress(self) -> ProgressReport:
        """Return whether the expert is improving on held-out exam questions and on recurring tasks."""
        from scholiast.learning.progress.report import create_progress_report

        return create_progress_report(self.services.database)

    def count_proposals(self, conversation: str | None = None) -> dict[str, int]:
        """Return the number of proposals in each state, optionally only those from one `conversation`."""
        from scholiast.learning.backlog import count_proposals_by_state

        return count_proposals_by_state(self.services.database, conversation, self.settings.learning)

    def has_pending_reflection(self) -> bool:
        """Return whether `reflect` has pending work."""
        from scholiast.learning.backlog import has_pending_work

        return has_pending_work(self.services.database)

    def can_reflect(self) -> bool:
        """Return whether there is pending work, a chat model is set, and no other process is reflecting."""
        if not (self.settings.model.name and self.has_pending_reflection()):
            return False
        with self.services.database.acquire_lock(".reflection") as is_acquired:
            return is_acquired

    def reflect(self, retry: bool = False) -> ReflectionReport:
        """Create proposals from the runs that are due, and validate them. `retry` includes earlier failures."""
        return self.services.reflection_queue.process_pending_runs(retry)

    def reflect_later(self) -> bool:
        """Start `reflect` in a detached process if there is pending work. Return whether it was started."""
        from scholiast.learning.background_reflection import start_reflection_process

        if not self.has_pending_reflection():
            return False
        start_reflection_process(self.home.path, self.name, self.services.directory, self.services.overrides)
        return True

    def reflect_when_idle(self) -> ReflectionReport:
        """Run `reflect` while no turn is running, since a local model may serve only one request at a time."""
        from scholiast.learning.background_reflection import run_when_idle
        from scholiast.learning.reflection_queue import ReflectionReport

        report = ReflectionReport()
        while not report.failed and self.has_pending_reflection():
            with acquire_file_lock(self.services.directory, ".reflector") as is_acquired:
                if not is_acquired:
                    break  # the process that holds the lock checks for new work before it exits
                report = run_when_idle(self.reflect, self.home.path, self.services.model)
        return report

    # Exchange with other agents

    @property
    def mcp_oauth(self) -> OAuthService:
        """Logging in to, and out of, the MCP servers in the settings."""
        return self.services.mcp_oauth

    @property
    def installer(self) -> SkillInstaller:
        return self.services.skill_installer

    @property
    def publisher(self) -> SkillPublisher:
        return self.services.skill_publisher

    @property
    def suggest(self) -> ExternalProposalService:
        """Proposals that come from other agents."""
        return self.services.external_proposals

    def import_agent(
        self, layout: str, path: StrPath, trusted: bool = False, dry_run: bool = False
    ) -> AgentImportReport:
        """Import the agent at `path`, whose `layout` is "hermes" or "openclaw".

        Its main profile goes into this expert, and each other profile becomes a separate expert.
        """
        from scholiast.exchange.importer.service import import_agent

        services = self.services
        return import_agent(
            self.home,
            self.name,
            layout,
            path,
            lambda: self.board,
            trusted,
            dry_run,
            services.on_progress,
            services.overrides,
        )

    def serialize_redacted(self, result: object) -> Any:
        """Return `result` as a JSON value without secrets, for an MCP client or a Hermes tool call."""
        return self.services.redactor.redact_json(json.loads(to_json(result)))

    def install_in_hermes(self, hermes_home: StrPath | None = None, replace: bool = False) -> Path:
        """Install this expert as the memory provider in `hermes_home`, and return the plugin's directory."""
        from scholiast.exchange.hermes_plugin.installer import install_plugin

        return install_plugin(hermes_home, self.home.path, self.name, replace)

    def format_hermes_quotes(self, message: str) -> str:
        """Return cited quotes for `message`. No chat model is called, and no question is recorded."""
        from scholiast.exchange.hermes_plugin.bridge import format_cited_quotes

        answer = self.services.knowledge.answer_question(message)
        return format_cited_quotes(self.name, answer, self.services.redactor)

    def archive_hermes_turns(self, spool: StrPath) -> int:
        """Move the turns in the directory `spool` into the database, and return the number of new ones."""
        from scholiast.exchange.hermes_plugin.bridge import archive_spooled_turns

        return archive_spooled_turns(self.services.database, self.services.redactor, Path(spool))

    # Workers

    @property
    def takes_part(self) -> bool:
        """Whether this process also runs the tasks that it dispatches. If not, live workers run them all."""
        return self.services.knowledge.runs_tasks_locally

    @takes_part.setter
    def takes_part(self, value: bool) -> None:
        self.services.knowledge.runs_tasks_locally = value

    def list_task_types(self) -> list[TaskType]:
        """Return the task types that a worker can run with this expert's settings."""
        return self.services.knowledge.list_task_types()

    def allow_removal(self) -> None:
        """Let the expert be removed while a worker keeps it open. This has an effect only on PostgreSQL."""
        self.services.release_expert_lock()

    def is_stale(self) -> bool:
        """Return whether the expert must be reopened: its settings changed, or another expert now has its name."""
        return self.services.is_stale()

    # Maintenance

    def test_model(self) -> str:
        """Send one small request that needs a tool call. Return a warning if the model replied without one."""
        from scholiast.models.connection_test import check_model_connection

        return check_model_connection(self.services.create_budget_tracker())

    def connect_model(self, name: str, base_url: str = "", api_key: str = "") -> str:
        """Test the chat model `name`. If it responds, save it in this expert's settings and use it from now on.

        Without `api_key`, the stored key is kept only for the same provider and `base_url`.
        Returns the warning of `test_model`.
        """
        from scholiast.admin.model_connection import create_model_changes
        from scholiast.admin.registry import ExpertRegistry

        services = self.services
        changes = create_model_changes(self.settings.model, name, base_url, api_key)
        overrides = services.overrides | changes
        with Expert(self.name, self.home, services.on_progress, overrides, create=False) as candidate:
            warning = candidate.test_model()
        ExpertRegistry(self.home).update_expert(self.name, changes)
        services.overrides = {key: value for key, value in services.overrides.items() if key not in changes}
        services.reload_model_settings()
        return warning

    def doctor(self, call: bool = False) -> list[HealthCheckResult]:
        """Run the health checks and rebuild derived data. The chat model is called only if `call` is true."""
        from scholiast.admin.health_checks import run_health_checks

        return run_health_checks(self.home, self.name, call, self.settings)

    def purge(self, kind: PurgeKind, *names: str, dry_run: bool = False) -> PurgeReport:
        """Permanently erase the conversations, sources, memories or skills `names`, and all quotes of them."""
        from scholiast.admin.purge.service import purge_content

        return purge_content(self.services.instructions, kind, names, dry_run)

    def backup(self, path: StrPath | None = None) -> BackupReport:
        """Write an archive to `path`, a file or a directory. The default is `backups/` in the expert's directory."""
        from scholiast.instructions.audit_log import find_chain_errors
        from scholiast.store.backup import create_backup

        try:
            edited_paths = self.services.instructions.working_copy.list_edited_paths()
        except ScholiastError, OSError:  # a full disk or damaged instructions must not prevent a backup
            edited_paths = ["SOUL.md", "MEMORY.md", "USER.md", "skills"]
        report = create_backup(self.services.database, path, edited_paths)
        with self.services.database.read() as connection:
            if chain_error := next(find_chain_errors(connection), None):
                report.warnings.append(f"{chain_error} `restore` will refuse this backup, so keep the older ones.")
        return report

    @staticmethod
    def restore(
        path: StrPath, name: str | None = None, home: StrPath | None = None, replace: bool = False
    ) -> BackupRestoreReport:
        """Create the expert `name` from the archive at `path`. The default name is the one in the archive."""
        from scholiast.admin.registry import ExpertRegistry

        return ExpertRegistry(Home.locate(home)).restore_backup(path, name, replace)
