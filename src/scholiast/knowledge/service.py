"""Ingestion, search and answers, which combine several knowledge services. Each method imports only what it uses."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol

from scholiast.core.errors import ItemFailure, MisuseError
from scholiast.core.paths import Home
from scholiast.core.settings.schema import Settings

if TYPE_CHECKING:
    from scholiast.knowledge.answers import Answer
    from scholiast.knowledge.concept_service import ConceptService
    from scholiast.knowledge.context import KnowledgeBase
    from scholiast.knowledge.disputes.search_notes import DisputeNote
    from scholiast.knowledge.disputes.service import DisputeService
    from scholiast.knowledge.http_fetch import Download
    from scholiast.knowledge.ingestion import StudyReport
    from scholiast.knowledge.passage_index import EmbeddingStatus
    from scholiast.knowledge.retrieval import SearchHit
    from scholiast.knowledge.sections import SectionText
    from scholiast.knowledge.study import BackgroundMode, StudyRunner
    from scholiast.models.budget import BudgetTracker
    from scholiast.search.hybrid_index import SearchResults
    from scholiast.tasks.definition import TaskType
    from scholiast.tasks.dispatcher import TaskDispatcher


class KnowledgeDependencies(Protocol):
    """The services that `KnowledgeService` uses. Each is created on first access."""

    settings: Settings
    overrides: dict[str, Any]  # the settings that a background process must also use

    @property
    def knowledge_base(self) -> KnowledgeBase: ...

    @property
    def concepts(self) -> ConceptService: ...

    @property
    def disputes(self) -> DisputeService: ...


class KnowledgeService:
    def __init__(self, expert_name: str, home: Home, services: KnowledgeDependencies) -> None:
        self.runs_tasks_locally = True  # if false, dispatched tasks are left to the workers while any is alive
        self._expert_name = expert_name
        self._home = home
        self._services = services

    def ingest_sources(
        self,
        locations: Sequence[str],
        downloads: dict[str, Download],
        replace_uploads: bool = False,
        background: BackgroundMode = False,
    ) -> StudyReport:
        """Ingest `locations` and extract their concepts. `downloads` has already fetched content, by URL."""
        from scholiast.search.encoder_files import preload_encoders

        if embedder_name := self._services.settings.search.embedder:
            preload_encoders({"embedder": embedder_name})  # on another core, while the sources are read
        return self._create_study_runner().run_study(locations, downloads, replace_uploads, background)

    def run_background_process(self) -> list[ItemFailure]:
        """Do the work of the process that a study with `background` starts. Return the encoder failures."""
        return self._create_study_runner().run_background_process()

    def get_embedding_status(self) -> EmbeddingStatus:
        index = self._services.knowledge_base.index
        index.synchronize()
        return index.get_embedding_status()

    def find_unfinished_study(self) -> EmbeddingStatus | None:
        """Return the status if a background study has passages left. Otherwise no index or encoder is loaded."""
        from scholiast.knowledge.background_embedding import EmbeddingLog

        if not EmbeddingLog(self._home.get_expert_directory(self._expert_name)).is_unfinished():
            return None
        status = self.get_embedding_status()
        return status if status.pending else None

    def search_passages(self, query: str, limit: int, rerank: bool = True) -> SearchResults[SearchHit]:
        """Return up to `limit` passages for `query`, best first. `rerank` applies the cross-encoder."""
        from scholiast.knowledge.feedback.guidance import load_guidance
        from scholiast.knowledge.retrieval import search_passages

        knowledge_base = self._services.knowledge_base
        hits = search_passages(knowledge_base, query, limit, rerank)
        guidance = load_guidance(knowledge_base, query, match_paraphrases=rerank)
        hits[:] = guidance.apply_to_hits(knowledge_base, hits)[:limit]
        return hits

    def read_section(self, source: str | None, section: str | None, after: int | None) -> SectionText:
        """Return one page of `section`, or of all of `source`, from the offset `after` if it is given."""
        from scholiast.knowledge.sections import read_section

        return read_section(self._services.knowledge_base, source, section, after)

    def describe_disputes(self, query: str, hits: Sequence[SearchHit]) -> list[DisputeNote]:
        """Return a note for each disputed statement in `hits`, which are the results for `query`."""
        from scholiast.knowledge.disputes.repository import SourceSpan
        from scholiast.knowledge.disputes.search_notes import create_dispute_notes

        spans = [SourceSpan(hit.source, hit.start, hit.end) for hit in hits]
        return list(create_dispute_notes(self._services.disputes.find_for_query(query, spans), spans))

    def answer_question(
        self, question: str, budget_tracker: BudgetTracker | None = None, is_held_out: bool = False
    ) -> Answer:
        """Answer `question` with the model of `budget_tracker`, or with quotes only if it is None.

        The question is not recorded. If it `is_held_out` by an exam, feedback on that very question is ignored.
        """
        from scholiast.knowledge.feedback.guidance import load_guidance

        if not question.strip():
            raise MisuseError("The question is empty.")
        knowledge_base = self._services.knowledge_base
        guidance = load_guidance(knowledge_base, question, match_exactly=not is_held_out)
        if budget_tracker is None:
            from scholiast.knowledge.extractive_answers import create_extractive_answer

            answer = create_extractive_answer(knowledge_base, question, guidance)
        else:
            from scholiast.knowledge.written_answers.generation import generate_answer

            answer = generate_answer(knowledge_base, budget_tracker, question, guidance)
        answer = guidance.apply_to_answer(knowledge_base, answer)
        return self._services.disputes.apply_to_answer(question, answer)

    def list_task_types(self) -> list[TaskType]:
        """Return the task types that a worker can run with this expert's settings."""
        knowledge_base = self._services.knowledge_base
        task_types = []
        if knowledge_base.index.encoders.embedder:
            task_types.append(self._create_embedding_task_type())
        if knowledge_base.has_model:
            task_types.append(self._create_extraction_task_type())
        return task_types

    def open_extraction_dispatcher(self) -> AbstractContextManager[TaskDispatcher | None]:
        """Open the dispatcher for LLM extraction. It is None if no worker can run those tasks."""
        return self._open_dispatcher(self._create_extraction_task_type)

    def _create_study_runner(self) -> StudyRunner:
        from scholiast.knowledge.study import StudyRunner

        return StudyRunner(
            self._services.knowledge_base,
            self._home.path,
            self._open_embedding_dispatcher,
            self._start_background_process,
        )

    def _start_background_process(self) -> None:
        from scholiast.core.detached_process import start_detached_command

        arguments = ["study", "--detached"]
        if not self.runs_tasks_locally:
            arguments.append("--leave-to-workers")
        with self._services.knowledge_base.index.embedding_log.open_for_new_process() as log_file:
            if log_file:
                start_detached_command(
                    self._home.path, self._expert_name, arguments, log_file, self._services.overrides
                )

    def _open_embedding_dispatcher(self) -> AbstractContextManager[TaskDispatcher | None]:
        return self._open_dispatcher(self._create_embedding_task_type)

    def _open_dispatcher(
        self, create_task_type: Callable[[], TaskType]
    ) -> AbstractContextManager[TaskDispatcher | None]:
        from scholiast.tasks.dispatcher import open_dispatcher

        knowledge_base = self._services.knowledge_base
        return open_dispatcher(
            self._home, knowledge_base.database, create_task_type, self.runs_tasks_locally, knowledge_base.on_progress
        )

    def _create_embedding_task_type(self) -> TaskType:
        from scholiast.tasks.definition import TaskType

        index = self._services.knowledge_base.index
        embedder = index.encoders.embedder
        fingerprint = embedder.metadata.fingerprint if embedder else ""
        return TaskType(self._expert_name, "embedding", fingerprint, lambda ids: {"embedded": index.embed_rows(ids)})

    def _create_extraction_task_type(self) -> TaskType:
        from scholiast.tasks.definition import TaskType

        model_name = self._services.knowledge_base.settings.model.name
        # "deep reading" is the stored kind of an LLM extraction task.
        return TaskType(self._expert_name, "deep reading", model_name, self._services.concepts.run_extraction_task)
