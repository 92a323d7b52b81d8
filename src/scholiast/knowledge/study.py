"""The two phases of a study: storing the text, which is all that an answer needs, then embeddings and concepts."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from scholiast.core.errors import ItemFailure, MisuseError
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.distributed_embedding import DistributedEmbedding
from scholiast.knowledge.http_fetch import Download
from scholiast.knowledge.ingestion import StudyReport, store_sources
from scholiast.tasks.dispatcher import TaskDispatcher

type BackgroundMode = bool | Literal["auto"]

_MAX_FOREGROUND_PASSAGE_COUNT = 400  # 3 to 8 seconds on two cores


@dataclass(frozen=True)
class StudyRunner:
    """Runs studies of `knowledge_base`. Both phases commit in small batches, so a rerun does only what remains."""

    knowledge_base: KnowledgeBase
    home: Path
    open_dispatcher: Callable[[], AbstractContextManager[TaskDispatcher | None]]  # yields None without workers
    start_background_process: Callable[[], None]

    def run_study(
        self,
        locations: Sequence[str],
        downloads: dict[str, Download],
        replace_uploads: bool,
        background: BackgroundMode,
    ) -> StudyReport:
        """`store_sources` describes the first three parameters, and `Expert.study` describes `background`."""
        if background not in (False, True, "auto"):
            raise MisuseError(f'background must be False, True or "auto", not {background!r}.')
        start_time = time.monotonic()
        knowledge_base = self.knowledge_base
        index = knowledge_base.index
        with knowledge_base.acquire_ingestion_lock(), self.open_dispatcher() as dispatcher:
            workers = self._connect_workers(dispatcher)
            on_stored = workers.dispatch_new_passages if workers and not background else None
            report = store_sources(knowledge_base, self.home, locations, downloads, replace_uploads, on_stored)
            index.keyword_index.synchronize()
            # A mistyped path fails at once, and neither downloads the encoders nor resumes a backlog.
            should_embed = report.added or report.updated or report.unchanged or not locations
            if should_embed and background and self._should_defer(background):
                self.start_background_process()
                report.failed += index.encoders.list_failures()
                report.is_embedding = True
            elif should_embed:
                report.embedded, failures = self._finish_study(workers)
                report.failed += failures
        report.passages = len(index.keyword_index)
        report.pending = index.count_unembedded_rows()
        report.seconds = round(time.monotonic() - start_time, 3)
        return report

    def run_background_process(self) -> list[ItemFailure]:
        """Finish the study in the detached process, whose standard error is the locked embedding log.

        It does not take the ingestion lock, so readers keep their own indexes and concepts up to date.
        """
        index = self.knowledge_base.index
        while True:
            with self.open_dispatcher() as dispatcher:
                _, failures = self._finish_study(self._connect_workers(dispatcher))
            if failures:
                return failures
            # A study that found the log locked has started no process, so check for its passages after unlocking.
            index.embedding_log.release_lock(sys.stderr)
            index.synchronize()
            if not index.count_unembedded_rows() or not index.embedding_log.acquire_lock(sys.stderr):
                return []
            index.embedding_log.mark_started()

    def _should_defer(self, background: BackgroundMode) -> bool:
        """The encoders are loaded here, so that their download and their failures are shown to the caller."""
        index = self.knowledge_base.index
        index.encoders.load_encoders()
        index.synchronize()
        return index.count_unembedded_rows() > (_MAX_FOREGROUND_PASSAGE_COUNT if background == "auto" else 0)

    def _connect_workers(self, dispatcher: TaskDispatcher | None) -> DistributedEmbedding | None:
        if dispatcher is None:
            return None
        return DistributedEmbedding(dispatcher, self.knowledge_base.index, self.knowledge_base.on_progress)

    def _finish_study(self, workers: DistributedEmbedding | None) -> tuple[int, list[ItemFailure]]:
        """Embed all pending passages and extract their concepts. Return the count of texts and the encoder failures."""
        knowledge_base = self.knowledge_base
        with _extract_concepts_concurrently(knowledge_base):
            worker_count = workers.wait_for_completion() if workers else 0
            local_count, failures = knowledge_base.index.complete_indexing(knowledge_base.on_progress)
        return worker_count + local_count, failures


@contextmanager
def _extract_concepts_concurrently(knowledge_base: KnowledgeBase) -> Iterator[None]:
    """Extract concepts in a thread during the block, and wait for it. If the block raises, stop after the batch.

    Extraction holds the GIL, so it would leave the other cores idle if it ran after the embedding.
    """
    from scholiast.knowledge.concepts.repository import extract_new_passages

    stop_event = threading.Event()
    with ThreadPoolExecutor(1, "concept-extraction") as executor:
        extraction = executor.submit(extract_new_passages, knowledge_base, stop_event.is_set)
        try:
            yield
            extraction.result()
        finally:
            stop_event.set()
