"""Queries on the `embeddings` table, which stores one vector for each distinct text and embedder."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, exists, func, insert, select

from scholiast.search.collection import SearchCollection
from scholiast.store.database import Database, allocate_ids, split_into_batches
from scholiast.store.schema.search import embeddings


class EmbeddingRepository:
    """The embeddings of `collection` by the embedder with `fingerprint`. A pending row is one that has none yet."""

    def __init__(self, database: Database, collection: SearchCollection, fingerprint: str) -> None:
        self._database = database
        self._collection = collection
        self._columns = collection.table.c
        self._fingerprint = fingerprint

    def count_pending_texts(self) -> tuple[int, int]:
        """Return the number of distinct texts in pending rows, and the greatest id of those rows, or 0."""
        query = select(func.count(self._columns.digest.distinct()), func.max(self._columns.id))
        with self._database.read() as connection:
            text_count, max_id = connection.execute(query.where(self._is_pending())).one()
        return text_count, max_id or 0

    def list_newest_pending_ids(self, max_id: int, limit: int) -> Sequence[int]:
        """Return the ids of at most `limit` pending rows, descending from `max_id`."""
        row_id = self._columns.id
        query = select(row_id).where(self._is_pending(), row_id <= max_id).order_by(row_id.desc()).limit(limit)
        with self._database.read() as connection:
            return connection.scalars(query).all()

    def list_distinct_pending_ids(self, after_id: int) -> Sequence[int]:
        """Return one row id for each distinct text in the pending rows after `after_id`, in ascending order."""
        last_id = func.max(self._columns.id)
        query = select(last_id).where(self._columns.id > after_id, self._is_pending()).group_by(self._columns.digest)
        with self._database.read() as connection:
            return connection.scalars(query.order_by(last_id)).all()

    def get_pending_texts(self, ids: Sequence[int]) -> dict[int, str]:
        """Return the text to embed by digest, for those rows in `ids` that are pending."""
        query = (
            select(self._columns.digest, self._collection.embedding_text)
            .where(self._columns.id.in_(ids), self._is_pending())
            .order_by(self._columns.id.desc())
        )
        with self._database.read() as connection:
            return dict[int, str](connection.execute(query).all())

    def get_vectors(self, digests: Sequence[int]) -> dict[int, bytes]:
        """Return the stored vectors of `digests`, by digest."""
        query = select(embeddings.c.digest, embeddings.c.vector).where(embeddings.c.model == self._fingerprint)
        vectors: dict[int, bytes] = {}
        with self._database.read() as connection:
            for batch in split_into_batches(digests):
                vectors |= dict[int, bytes](connection.execute(query.where(embeddings.c.digest.in_(batch))).all())
        return vectors

    def save_vectors(self, vectors_by_digest: dict[int, bytes]) -> int:
        """Insert those of `vectors_by_digest` whose rows are still pending, and return the number inserted.

        While they were computed, another process may have saved them, or may have purged their text.
        """
        digest_column = self._columns.digest
        pending_query = select(digest_column).where(digest_column.in_(vectors_by_digest), self._is_pending())
        with self._database.write() as connection:
            embedding_ids = allocate_ids(connection, len(vectors_by_digest))
            pending_digests = set(connection.scalars(pending_query))
            rows = [
                {"id": embedding_id, "digest": digest, "model": self._fingerprint, "vector": vector}
                for embedding_id, (digest, vector) in zip(embedding_ids, vectors_by_digest.items(), strict=True)
                if digest in pending_digests
            ]
            if rows:
                connection.execute(insert(embeddings), rows)
        return len(rows)

    def _is_pending(self) -> ColumnElement[bool]:
        digest = self._columns.digest
        has_embedding = exists().where(embeddings.c.digest == digest, embeddings.c.model == self._fingerprint)
        return digest.is_not(None) & ~has_embedding
