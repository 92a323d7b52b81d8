"""Embeds new passages on the workers while ingestion continues."""

from scholiast.core.progress import Progress, ProgressCallback
from scholiast.search.hybrid_index import HybridIndex
from scholiast.tasks.dispatcher import TaskDispatcher

_QUEUED_TASKS_PER_WORKER = 1000  # enough to keep a worker busy during concept extraction


class DistributedEmbedding:
    """Dispatches the passages of `index` that have no embedding, in batches."""

    def __init__(self, dispatcher: TaskDispatcher, index: HybridIndex, on_progress: ProgressCallback) -> None:
        self._dispatcher = dispatcher
        self._index = index
        self._on_progress = on_progress
        self._last_dispatched_id = 0
        self._dispatched_count = 0

    def dispatch_new_passages(self) -> None:
        """Dispatch the passages that were stored since the previous call."""
        batches = self._index.list_embedding_batches(after_id=self._last_dispatched_id)
        if batches:
            self._last_dispatched_id = batches[-1][-1]
        self._dispatched_count += sum(len(batch) for batch in batches)
        self._dispatcher.submit_tasks(({"ids": batch} for batch in batches), _QUEUED_TASKS_PER_WORKER)

    def wait_for_completion(self) -> int:
        """Dispatch the remaining passages, wait for the results, and return how many passages were embedded."""
        self.dispatch_new_passages()
        embedded_count = 0
        for result in self._dispatcher.iterate_results(tasks_per_worker=_QUEUED_TASKS_PER_WORKER):
            embedded_count += result.get("embedded", 0)
            self._on_progress(Progress("Embedding with workers", embedded_count, self._dispatched_count, "passages"))
        return embedded_count
