"""Searching past messages. The search modules are imported on first use, since most conversations never need them."""

from collections.abc import Container
from typing import TYPE_CHECKING, Protocol

from scholiast.core.errors import ScholiastError
from scholiast.core.progress import ProgressCallback
from scholiast.store.database import Database

if TYPE_CHECKING:
    from scholiast.conversations.search import MessageHit
    from scholiast.search.hybrid_index import HybridIndex, SearchResults


class MessageIndexProvider(Protocol):
    @property
    def message_index(self) -> HybridIndex: ...


class RecallService:
    def __init__(self, database: Database, services: MessageIndexProvider) -> None:
        self._database = database
        self._services = services

    def search_messages(
        self,
        query: str,
        limit: int,
        since: str | None = None,
        until: str | None = None,
        excluded_ids: Container[int] = (),
        rerank: bool = True,
    ) -> SearchResults[MessageHit]:
        """Return up to `limit` messages for `query`, dated from `since` to `until`, except those in `excluded_ids`."""
        from scholiast.conversations.search import search_messages

        index = self._services.message_index
        return search_messages(self._database, index, query, limit, since, until, excluded_ids, rerank)

    def embed_pending_messages(self, on_progress: ProgressCallback) -> int:
        """Embed every message that has no embedding, and return their count."""
        embedded_count, failures = self._services.message_index.complete_indexing(on_progress)
        if failures:
            raise ScholiastError(failures[0].reason)
        return embedded_count
