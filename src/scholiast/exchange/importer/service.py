"""Importing a Hermes home or an OpenClaw workspace. Each profile becomes an expert."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from scholiast.conversations.importer import ConversationImportReport, save_conversations
from scholiast.conversations.messages import MESSAGE_COLLECTION
from scholiast.core.errors import ItemFailure, MisuseError, ScholiastError
from scholiast.core.paths import Home, resolve_expert_name
from scholiast.core.progress import ProgressCallback, ignore_progress
from scholiast.core.redaction.redactor import Redactor
from scholiast.exchange.importer.batch import ImportedProposal, create_proposal_batch
from scholiast.exchange.importer.drafts import create_drafts
from scholiast.exchange.importer.omissions import list_omissions
from scholiast.exchange.importer.settings import ImportedTable, TableDraft, create_table_drafts, store_tables
from scholiast.exchange.importer.tasks import ImportedTask, TaskImporter
from scholiast.exchange.readers.agent import ExternalAgent, SkippedItem
from scholiast.exchange.readers.directory import AgentDirectory, record_failure
from scholiast.exchange.readers.hermes import is_hermes_home, read_hermes_home
from scholiast.exchange.readers.history import read_daily_notes, read_hermes_sessions
from scholiast.exchange.readers.openclaw import is_openclaw_directory, read_openclaw_directory
from scholiast.exchange.readers.platforms import read_platforms
from scholiast.instructions.repository import InstructionRepository
from scholiast.jobs.board.repository import list_tasks
from scholiast.search.keyword_index import KeywordIndex
from scholiast.store.backends import list_stored_experts, open_database
from scholiast.store.database import Database
from scholiast.store.expert_lock import acquire_shared_lock

if TYPE_CHECKING:
    from scholiast.instructions.memory_comparison import MemoryComparator
    from scholiast.jobs.board.service import BoardService


@dataclass(frozen=True)
class ProfileImportResult:
    """What one profile added to its expert."""

    profile: str
    expert: str
    batch: str
    proposals: tuple[ImportedProposal, ...]
    unchanged: int  # the number of instructions that were imported earlier or are already active
    conversations: int
    messages: int
    settings: tuple[ImportedTable, ...] = ()


@dataclass
class AgentImportReport:
    dry_run: bool
    experts: list[ProfileImportResult] = field(default_factory=list)
    left_out: list[SkippedItem] = field(default_factory=list)  # skipped intentionally
    failed: list[ItemFailure] = field(default_factory=list)
    seconds: float = 0
    tasks: list[ImportedTask] = field(default_factory=list)


def import_agent(
    home: Home,
    expert: str,
    layout: str,
    path: str | os.PathLike[str],
    get_board: Callable[[], BoardService],
    trusted: bool = False,
    dry_run: bool = False,
    on_progress: ProgressCallback = ignore_progress,
    overrides: Mapping[str, Any] | None = None,
) -> AgentImportReport:
    """Import the agent at `path` into `home`.

    Args:
        expert: Receives the default profile. Every other profile goes to the expert with its name.
        layout: "hermes" or "openclaw".
        get_board: Returns the board of `expert`. It is called only to add a task.
        trusted: Do not mark the imported conversations and tasks as tainted.
        dry_run: Report the result without storing anything.
        overrides: Settings overrides. Their secrets are redacted too.
    """
    start_time = time.monotonic()
    directory = AgentDirectory(path)
    importer = _ProfileImporter(home, directory, layout, trusted, dry_run, on_progress)
    report = AgentImportReport(dry_run)
    used_names: set[str] = set()
    secrets: list[str] = []
    agents = _read_agents(layout, directory)
    for agent in agents:
        with record_failure(agent, f"the profile {agent.profile}"):
            name = resolve_expert_name(agent.profile) if used_names else expert
            if name in used_names:
                raise ScholiastError(f"Another profile goes to the expert {name}. Name a different one with -e.")
            used_names.add(name)
            secrets += home.load_expert_settings(name).list_secrets()
            secrets += home.load_expert_settings(name, overrides).list_secrets()
            if agent.is_hermes:
                agent.platforms = read_platforms(directory, agent)
            tables = create_table_drafts(agent, Redactor(secrets))
            secrets += [credential for table in tables for credential in table.credentials]
            report.experts.append(importer.import_profile(agent, name, tables, Redactor(secrets)))
    redactor = Redactor(secrets)
    experts = {result.profile: result.expert for result in report.experts}
    if layout == "hermes" and "default" in experts:
        task_importer = TaskImporter(
            directory=directory,
            agents={agent.profile: agent for agent in reversed(agents)},
            experts=experts,
            task_ids=importer.task_ids,
            redactor=redactor,
            tainted_by=importer.tainted_by,
            get_board=None if dry_run else get_board,
        )
        report.tasks += task_importer.import_tasks()
    for agent in agents:
        if agent.is_hermes:
            agent.skipped += list(list_omissions(directory, agent))
        report.left_out += [SkippedItem(redactor(item.source), redactor(item.reason)) for item in agent.skipped]
        report.failed += [ItemFailure(redactor(item.source), redactor(item.reason)) for item in agent.failures]
    report.seconds = round(time.monotonic() - start_time, 3)
    return report


@dataclass(frozen=True)
class _ProfileImporter:
    home: Home
    directory: AgentDirectory
    layout: str
    trusted: bool
    dry_run: bool
    on_progress: ProgressCallback
    task_ids: dict[str, str] = field(default_factory=dict)  # of the experts' imported tasks, by source

    @property
    def tainted_by(self) -> list[str]:
        return [] if self.trusted else [f"the import from {self.layout}"]

    def import_profile(
        self, agent: ExternalAgent, expert: str, tables: Sequence[TableDraft], redactor: Redactor
    ) -> ProfileImportResult:
        """Store the instructions of `agent` as proposals of `expert`, and import its conversations and `tables`."""
        drafts = create_drafts(self.directory, agent, redactor)
        conversation_report = ConversationImportReport()
        with self._open_database(expert) as database:
            repository = self._create_repository(database, expert)
            batch_name, proposals, unchanged_count = create_proposal_batch(
                repository, self.layout, agent, drafts, redactor, self.dry_run
            )
            with record_failure(agent, f"{agent.path_prefix}state.db"):
                sessions = read_hermes_sessions(self.directory, agent, self.on_progress)
                conversations = chain(read_daily_notes(agent), sessions)
                save_conversations(
                    database, conversations, self.tainted_by, redactor, conversation_report, self.dry_run
                )
            if not self.dry_run:
                index_directory = self.home.get_expert_directory(expert) / "index" / MESSAGE_COLLECTION.table.name
                KeywordIndex(database, MESSAGE_COLLECTION, index_directory).synchronize()
            with database.read() as connection:
                self.task_ids.update({task.state.source: task.id for task in list_tasks(connection, ())})
            stored_tables: list[ImportedTable] = []
            with record_failure(agent, f"{agent.path_prefix}config.yaml"):
                stored_tables += store_tables(self.home, expert, tables, redactor, self.dry_run)
        agent.failures += conversation_report.failed
        return ProfileImportResult(
            profile=agent.profile,
            expert=expert,
            batch=batch_name,
            proposals=proposals,
            unchanged=unchanged_count,
            conversations=conversation_report.conversations,
            messages=conversation_report.messages,
            settings=tuple(stored_tables),
        )

    def _create_repository(self, database: Database, expert: str) -> InstructionRepository:
        settings = self.home.load_expert_settings(expert)

        def create_comparator() -> MemoryComparator:
            from scholiast.instructions.memory_comparison import MemoryComparator

            return MemoryComparator.from_settings(settings.search, self.on_progress, settings.list_secrets())

        return InstructionRepository(database, settings, database.directory, create_comparator)

    @contextmanager
    def _open_database(self, expert: str) -> Iterator[Database]:
        """A dry run must not create `expert`, so it uses a temporary database if `expert` does not exist."""
        home = self.home
        with ExitStack() as stack:
            if self.dry_run and expert not in list_stored_experts(home):
                home = Home(Path(stack.enter_context(TemporaryDirectory())), database_url="")
            stack.enter_context(acquire_shared_lock(home, expert))
            yield stack.enter_context(closing(open_database(home, expert)))


def _read_agents(layout: str, directory: AgentDirectory) -> list[ExternalAgent]:
    if layout == "hermes":
        _check_hermes_layout(directory)
        return read_hermes_home(directory)
    if layout == "openclaw":
        _check_openclaw_layout(directory)
        return read_openclaw_directory(directory)
    raise MisuseError(f"Unknown layout {layout!r}. An agent is imported from hermes or from openclaw.")


def _check_hermes_layout(directory: AgentDirectory) -> None:
    if is_hermes_home(directory):
        return
    has_openclaw_files = directory.contains_any("AGENTS.md", "IDENTITY.md", "MEMORY.md")
    if has_openclaw_files or not directory.contains_any("SOUL.md", "skills", "profiles"):
        hint = "Run: scholiast import openclaw" if is_openclaw_directory(directory) else "It is usually ~/.hermes."
        raise ScholiastError(f"{directory.root} is not a Hermes home. {hint}")


def _check_openclaw_layout(directory: AgentDirectory) -> None:
    if is_hermes_home(directory):
        raise ScholiastError(f"{directory.root} is a Hermes home. Run: scholiast import hermes")
    if not is_openclaw_directory(directory) and not directory.contains_any("AGENTS.md", "skills", "memory"):
        raise ScholiastError(f"{directory.root} is not an OpenClaw workspace. It is usually ~/.openclaw/workspace.")
