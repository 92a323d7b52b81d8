"""A searchable table, and the deletion log that keeps its indexes synchronized."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, Subquery, Table, delete, exists, insert, select

from scholiast.store.database import allocate_ids, split_into_batches
from scholiast.store.schema.search import embeddings, index_deletions


@dataclass(frozen=True, eq=False)
class SearchCollection:
    """Describes how the rows of `table` are indexed.

    `table` needs an `id` column from the id sequence, and a `digest` column that holds `compute_digest` of
    `embedding_text`, or null to exclude the row. Indexed columns are immutable: to edit a row, call `delete_rows`
    and insert a new one.
    """

    table: Table | Subquery
    label: ColumnElement[str]  # names the row's topic; a keyword match here adds to the score
    body: ColumnElement[str]
    embedding_text: ColumnElement[str]
    embedding_hint: str  # tells the user how to embed the remaining rows

    def compute_digest(self, embedding_text: str) -> int:
        """Return the signed 64-bit key under which the embedding of `embedding_text` is stored."""
        hasher = hashlib.blake2b(f"{self.table.name}\n{embedding_text}".encode(), digest_size=8)
        return int.from_bytes(hasher.digest(), signed=True)

    def delete_rows(self, connection: Connection, ids: Sequence[int]) -> list[int]:
        """Delete the rows with `ids`, log the deletions, and return the rows' digests.

        Pass the digests to `delete_unused_embeddings` after any inserts, so that moved text keeps its embedding.
        """
        assert isinstance(self.table, Table)
        digests: list[int] = []
        for batch in split_into_batches(ids):
            statement = delete(self.table).where(self.table.c.id.in_(batch)).returning(self.table.c.digest)
            digests += connection.scalars(statement)
            deletions = [
                {"id": deletion_id, "collection": self.table.name, "item": row_id}
                for deletion_id, row_id in zip(allocate_ids(connection, len(batch)), batch, strict=True)
            ]
            connection.execute(insert(index_deletions), deletions)
        return digests

    def delete_unused_embeddings(self, connection: Connection, digests: Iterable[int]) -> None:
        """Delete the embeddings of those `digests` that no row references."""
        is_referenced = exists().where(self.table.c.digest == embeddings.c.digest)
        for batch in split_into_batches(list(digests)):
            connection.execute(delete(embeddings).where(embeddings.c.digest.in_(batch), ~is_referenced))

    def list_deleted_ids(self, connection: Connection, sequence_number: int) -> Sequence[int]:
        """Return the ids of the rows that were deleted after `sequence_number`."""
        query = select(index_deletions.c.item).where(
            index_deletions.c.id > sequence_number, index_deletions.c.collection == self.table.name
        )
        return connection.scalars(query).all()
