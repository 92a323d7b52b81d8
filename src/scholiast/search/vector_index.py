"""The vector index: a Hamming-distance scan of sign bits, then cosine scores for the nearest few thousand entries.

The files `ids`, `signs` and `vectors` hold one row for each entry: its row id, one sign bit for each dimension, and its
int8 vector. They only grow and are memory-mapped, so opening an index reads no vectors. A deleted entry has id 0.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from scholiast.core.paths import open_private_file
from scholiast.search.collection import SearchCollection
from scholiast.search.encoder_cache import EncoderMetadata
from scholiast.search.encoders import FloatArray
from scholiast.search.index_base import DerivedIndex, IndexCheckpoint
from scholiast.store.database import Database
from scholiast.store.schema.search import embeddings, index_deletions

_RESCORE_COUNT = 3000
_BATCH_ROW_COUNT = 8192  # the sign bits of one batch fit in the CPU cache
_MIN_REBUILD_DELETED_COUNT = 10_000
_DELETED_ID = 0


def serialize_vectors(vectors: FloatArray) -> list[bytes]:
    """Quantize each row of `vectors` to int8 for storage. This keeps the direction, which is all a cosine needs."""
    scaled = vectors * (127 / np.abs(vectors).max(axis=1, keepdims=True))
    return [row.tobytes() for row in np.rint(scaled).astype(np.int8)]


class _FileLayout(NamedTuple):
    dtype: str
    column_count: int

    @property
    def row_bytes(self) -> int:
        return self.column_count * np.dtype(self.dtype).itemsize


class _Snapshot(NamedTuple):
    """The files, mapped at one length. A search uses one snapshot while another thread may map the next."""

    ids: NDArray[np.int64]
    signs: NDArray[np.uint64]
    vectors: NDArray[np.int8]
    deleted_indices: NDArray[np.intp]


class VectorIndex(DerivedIndex):
    """The vectors of `collection` from the embedder with `metadata`, stored in a subdirectory of `directory`."""

    _APPEND_ONLY_FILENAMES = ("signs", "vectors")

    def __init__(
        self, database: Database, collection: SearchCollection, directory: Path, metadata: EncoderMetadata
    ) -> None:
        source_tables = [collection.table, index_deletions, embeddings]
        super().__init__(database, directory / f"vectors-{metadata.fingerprint}", source_tables)
        self._collection = collection
        self._metadata = metadata
        self._sign_word_count = (metadata.dimensions + 63) // 64
        self._layouts = {
            "ids": _FileLayout("i8", 1),
            "signs": _FileLayout("u8", self._sign_word_count),
            "vectors": _FileLayout("i1", metadata.dimensions),
        }

    def __len__(self) -> int:
        snapshot = self._published_snapshot
        return len(snapshot.ids) - len(snapshot.deleted_indices)

    def search(self, query: FloatArray, limit: int, allowed_ids: Sequence[int] | None = None) -> dict[int, float]:
        """Return the cosine similarities of the `limit` rows nearest to `query` by id, in descending order.

        `allowed_ids` restricts the search to those rows.
        """
        snapshot = self._published_snapshot
        candidate_count = max(_RESCORE_COUNT, limit)
        if allowed_ids is None:
            indices = self._find_nearest_signs(snapshot.signs, query, candidate_count, snapshot.deleted_indices)
        else:
            allowed_indices = np.flatnonzero(np.isin(snapshot.ids, allowed_ids))
            indices = allowed_indices[self._find_nearest_signs(snapshot.signs[allowed_indices], query, candidate_count)]
        ids = snapshot.ids[indices]  # a copy, because a concurrent deletion may overwrite an id
        is_live = ids != _DELETED_ID
        ids = ids[is_live]
        vectors = snapshot.vectors[indices[is_live]].astype(np.float32)
        cosines = np.einsum("ij,j->i", vectors, query) / np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        ranking = np.argsort(-cosines, kind="stable")[:limit]
        return dict(zip(ids[ranking].tolist(), cosines[ranking].tolist(), strict=True))

    def get_vectors(self, ids: Sequence[int]) -> FloatArray:
        """Return a matrix with the unit vector of each of `ids` as a row, or zeros for one that is not indexed."""
        snapshot = self._published_snapshot
        indices = np.flatnonzero(np.isin(snapshot.ids, ids))
        index_by_id = dict(zip(snapshot.ids[indices].tolist(), indices.tolist(), strict=True))
        is_indexed = [row_id in index_by_id for row_id in ids]
        stored = snapshot.vectors[[index_by_id[row_id] for row_id in compress(ids, is_indexed)]].astype(np.float32)
        vectors = np.zeros((len(ids), self._metadata.dimensions), np.float32)
        vectors[is_indexed] = stored / np.linalg.norm(stored, axis=1, keepdims=True)
        return vectors

    def _find_nearest_signs(
        self, signs: NDArray[np.uint64], query: FloatArray, count: int, deleted_indices: NDArray[np.intp] | None = None
    ) -> NDArray[np.intp]:
        """Return the indices of about `count` rows of `signs` with the least Hamming distance to `query`."""
        if len(signs) <= count:
            return np.arange(len(signs))
        distances = np.zeros(len(signs), np.uint16)
        query_signs = np.repeat(self._pack_signs(query[None]), _BATCH_ROW_COUNT, axis=0)
        for start in range(0, len(signs), _BATCH_ROW_COUNT):
            batch = signs[start : start + _BATCH_ROW_COUNT]
            for bit_counts in np.bitwise_count(batch ^ query_signs[: len(batch)]).T:
                distances[start : start + len(batch)] += bit_counts
        if deleted_indices is not None:
            distances[deleted_indices] = self._metadata.dimensions + 1
        indices = np.flatnonzero(distances <= np.partition(distances, count)[count])
        if len(indices) > 2 * count:  # many ties, as among copies of one text
            return np.argpartition(distances, count)[:count]
        return indices

    def _pack_signs(self, vectors: NDArray[Any]) -> NDArray[np.uint64]:
        bits = np.zeros((len(vectors), self._sign_word_count * 64), bool)
        bits[:, : self._metadata.dimensions] = vectors > 0
        return np.packbits(bits, axis=1).view(np.uint64)

    def _open_files(self, checkpoint: IndexCheckpoint) -> None:
        self._map_files(checkpoint.entries)
        deleted_count = len(self._pending_snapshot.deleted_indices)
        live_count = checkpoint.entries - deleted_count
        if deleted_count > max(live_count, _MIN_REBUILD_DELETED_COUNT):
            raise ValueError(f"{deleted_count} of {checkpoint.entries} entries are deleted")

    def _map_files(self, entry_count: int) -> None:
        ids, signs, vectors = (self._map_file(filename, entry_count) for filename in self._layouts)
        self._pending_snapshot = _Snapshot(ids.ravel(), signs, vectors, np.flatnonzero(ids == _DELETED_ID))

    def _map_file(self, filename: str, entry_count: int) -> NDArray[Any]:
        layout = self._layouts[filename]
        shape = (entry_count, layout.column_count)
        if entry_count == 0:
            return np.empty(shape, layout.dtype)
        path = self._directory / filename
        if path.stat().st_size < entry_count * layout.row_bytes:
            raise ValueError(f"{filename} is truncated")
        return np.asarray(np.memmap(path, layout.dtype, "r+", shape=shape))

    def _publish_snapshot(self) -> None:
        self._published_snapshot = self._pending_snapshot

    def _apply_changes(self, connection: Connection, checkpoint: IndexCheckpoint) -> int:
        entry_count = checkpoint.entries
        if entry_count:
            mapped_ids = self._pending_snapshot.ids
            deleted_ids = self._collection.list_deleted_ids(connection, checkpoint.tick)
            mapped_ids[np.isin(mapped_ids, deleted_ids)] = _DELETED_ID
        with ExitStack() as stack:
            files = {}
            for filename, layout in self._layouts.items():
                files[filename] = stack.enter_context(open(self._directory / filename, "ab", opener=open_private_file))
                files[filename].truncate(entry_count * layout.row_bytes)  # discards an interrupted update
            for ids, vectors in self._fetch_new_vectors(connection, checkpoint.tick):
                files["ids"].write(ids.tobytes())
                files["signs"].write(self._pack_signs(vectors).tobytes())
                files["vectors"].write(vectors.tobytes())
                entry_count += len(ids)
            for file in files.values():
                file.flush()
                os.fsync(file.fileno())
        self._map_files(entry_count)
        return entry_count

    def _fetch_new_vectors(
        self, connection: Connection, after_id: int
    ) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int8]]]:
        """Yield batches of ids and vectors, for the rows that were inserted or embedded after `after_id`."""
        columns = self._collection.table.c
        vector_query = select(columns.id, embeddings.c.vector).where(
            columns.digest == embeddings.c.digest, embeddings.c.model == self._metadata.fingerprint
        )
        new_row_query = vector_query.where(columns.id > after_id)
        # "+ 0" keeps the query planner from scanning all older rows by primary key.
        new_embedding_query = vector_query.where(embeddings.c.id > after_id, columns.id + 0 <= after_id)
        for query in (new_row_query, new_embedding_query):
            for batch in connection.execute(query.execution_options(yield_per=_BATCH_ROW_COUNT)).partitions():
                ids = np.array([row_id for row_id, _ in batch], np.int64)
                vector_bytes = b"".join(vector for _, vector in batch)
                yield ids, np.frombuffer(vector_bytes, np.int8).reshape(len(ids), -1)
