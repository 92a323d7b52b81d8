"""The dependencies that the knowledge services share."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from scholiast.core.progress import ProgressCallback
from scholiast.core.redaction.redactor import Redactor
from scholiast.core.settings.schema import Settings
from scholiast.knowledge.passage_index import PassageIndex
from scholiast.store.database import Database
from scholiast.store.tainted_files import TaintedFiles

if TYPE_CHECKING:
    from scholiast.entailment.checker import EntailmentChecker
    from scholiast.models.budget import BudgetTracker

# A probe briefly holds the ingestion lock, so concurrent probes would mistake each other for an ingestion.
_PROBE_LOCK = threading.Lock()


@dataclass(frozen=True)
class KnowledgeBase:
    """One expert's database, passage index and settings."""

    database: Database
    index: PassageIndex
    entailment: EntailmentChecker
    file_marks: TaintedFiles
    settings: Settings
    redactor: Redactor
    create_budget_tracker: Callable[[], BudgetTracker]  # raises if no chat model is configured
    on_progress: ProgressCallback

    @property
    def has_model(self) -> bool:
        return bool(self.settings.model.name)

    @contextmanager
    def acquire_ingestion_lock(self, timeout_seconds: float = 0.2) -> Iterator[bool]:
        """Signal to readers in all processes that an ingestion will update the indexes and the concepts.

        Yields False, without the lock, if another ingestion still holds it after `timeout_seconds`.
        """
        lock = FileLock(self.database.directory / "studying.lock", mode=0o600)
        with ExitStack() as stack:
            with suppress(Timeout):
                stack.enter_context(lock.acquire(timeout_seconds, poll_interval=0.001))
            yield lock.is_locked

    def is_ingestion_running(self) -> bool:
        """Return whether any thread or process holds the ingestion lock."""
        with _PROBE_LOCK, self.acquire_ingestion_lock(timeout_seconds=0) as is_acquired:
            return not is_acquired
