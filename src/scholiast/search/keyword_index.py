"""The keyword index: BM25 over stemmed words, symbols and labels."""

import math
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import cast

import tantivy
from sqlalchemy import Connection, select
from tantivy import FieldType, Occur, Query

from scholiast.search.collection import SearchCollection
from scholiast.search.index_base import DerivedIndex, IndexCheckpoint
from scholiast.store.database import Database
from scholiast.store.schema.search import index_deletions
from scholiast.text.tokenization import SYMBOL_ANALYZER, WORD_ANALYZER, QueryTerms, normalize_for_search

_DIRECTORY_NAME = "keywords-2"  # increment the suffix for each change to the schema or the analyzers
_WORD_WEIGHT = 1.0
_LABEL_WEIGHT = 0.25
_SYMBOL_WEIGHT = 0.5
_WRITER_HEAP_BYTES = 48_000_000
_FETCH_BATCH_SIZE = 1000
_MAX_CACHED_FREQUENCY_COUNT = 4096

_SCHEMA = (
    tantivy.SchemaBuilder()
    .add_integer_field("id", indexed=True, fast=True)
    .add_text_field("label", tokenizer_name="words", index_option="freq")
    .add_text_field("words", tokenizer_name="words", index_option="freq")
    .add_text_field("symbols", tokenizer_name="symbols", index_option="freq")
    .build()
)


class KeywordIndex(DerivedIndex):
    """A tantivy index of `collection`, stored in a subdirectory of `directory`. Call `synchronize` before use."""

    def __init__(self, database: Database, collection: SearchCollection, directory: Path) -> None:
        super().__init__(database, directory / _DIRECTORY_NAME, [collection.table, index_deletions])
        self._collection = collection

    def __len__(self) -> int:
        return self._searcher.num_docs

    def search(
        self,
        terms: QueryTerms,
        limit: int,
        allowed_ids: Sequence[int] | None = None,
        synonyms: Mapping[str, Mapping[str, float]] | None = None,
    ) -> dict[int, float]:
        """Return the BM25 scores of the best `limit` rows by id, in descending order.

        `terms` are matched literally, never parsed as query syntax. `allowed_ids` restricts the search to those rows.
        `synonyms` has for a word the stems that may replace it, each with the fraction of the score that it gets.
        """
        synonyms = synonyms or {}
        word_queries = [self._create_word_query(word, synonyms.get(word, {})) for word in terms.words]
        query = _combine_queries(word_queries, terms)
        if allowed_ids is not None:
            query = _apply_filter(query, _create_id_filter(allowed_ids))
        return _run_query(self._searcher, query, limit)

    def score_each_term(
        self, terms: QueryTerms, ids: Sequence[int], synonyms: Mapping[str, Mapping[str, float]]
    ) -> list[dict[int, float]]:
        """Return for each word and each symbol in `terms` its BM25 scores in the rows `ids`, by id."""
        queries = [self._create_word_query(word, synonyms.get(word, {})) for word in terms.words]
        queries += [_create_term_query("symbols", symbol, _SYMBOL_WEIGHT) for symbol in terms.symbols]
        id_filter = _create_id_filter(ids)
        return [_run_query(self._searcher, _apply_filter(query, id_filter), len(ids)) for query in queries]

    def get_document_frequency(self, term: str) -> int:
        """Return the number of rows that contain `term` as a word or, if there are none, as a symbol."""
        return self._count_documents(term)

    def compute_idf(self, term: str) -> float:
        """Return the BM25 inverse document frequency of `term`."""
        frequency = min(self.get_document_frequency(term), len(self))  # deleted rows count until segments merge
        return math.log(1 + (len(self) - frequency + 0.5) / (frequency + 0.5))

    def _create_word_query(self, word: str, synonyms: Mapping[str, float]) -> Query:
        query = _create_term_query("words", word, _WORD_WEIGHT)
        if not synonyms:
            return query
        idf = self.compute_idf(word)  # a rare synonym must not score more than the word
        alternatives = [
            _create_term_query("words", synonym, similarity * min(1, idf / self.compute_idf(synonym)))
            for synonym, similarity in synonyms.items()
        ]
        return Query.disjunction_max_query([query, *alternatives])

    def _reset_index(self, database_id: str) -> IndexCheckpoint:
        # The index of an earlier version would keep the terms of purged text.
        for directory in self._directory.parent.glob("keywords-*"):
            shutil.rmtree(directory, ignore_errors=True)
        return super()._reset_index(database_id)

    def _open_files(self, checkpoint: IndexCheckpoint) -> None:
        if checkpoint.tick and not tantivy.Index.exists(str(self._directory)):
            raise ValueError(f"{self._directory} contains no index")
        self._index = _open_index(str(self._directory))
        self._restrict_file_permissions()

    def _apply_changes(self, connection: Connection, checkpoint: IndexCheckpoint) -> int:
        # A killed writer can leave a .del file. tantivy would choose the same name and refuse to overwrite it.
        for path in self._directory.glob("*.del"):
            if path.name not in checkpoint.seals:
                path.unlink()
        writer = self._index.writer(_WRITER_HEAP_BYTES, 1)
        try:
            if checkpoint.tick or self._index.searcher().num_docs:
                self._delete_stale_documents(writer, connection, checkpoint.tick)
            self._add_new_documents(writer, connection, checkpoint.tick)
            writer.commit()
        finally:
            writer.wait_merging_threads()  # also releases the writer's lock for other processes
        self._index.reload()
        self._restrict_file_permissions()
        return self._index.searcher().num_docs

    def _delete_stale_documents(self, writer: tantivy.IndexWriter, connection: Connection, after_id: int) -> None:
        """Delete the documents that an interrupted update added, and those of deleted rows."""
        writer.delete_documents_by_query(Query.range_query(_SCHEMA, "id", FieldType.Integer, after_id + 1))
        deleted_ids = list(self._collection.list_deleted_ids(connection, after_id))
        writer.delete_documents_by_query(Query.term_set_query(_SCHEMA, "id", deleted_ids))

    def _add_new_documents(self, writer: tantivy.IndexWriter, connection: Connection, after_id: int) -> None:
        columns = self._collection.table.c
        query = (
            select(columns.id, self._collection.label, self._collection.body)
            .where(columns.id > after_id, columns.digest.is_not(None))
            .order_by(columns.id)
        )
        for row_id, label, body in connection.execute(query.execution_options(yield_per=_FETCH_BATCH_SIZE)):
            writer.add_document(_create_document(row_id, label, body))

    def _publish_snapshot(self) -> None:
        searcher = self._index.searcher()
        self._count_documents = lru_cache(_MAX_CACHED_FREQUENCY_COUNT)(partial(_count_documents, searcher))
        self._searcher = searcher

    def _restrict_file_permissions(self) -> None:
        for path in self._directory.iterdir():
            with suppress(FileNotFoundError):
                path.chmod(0o600)


def search_documents(documents: Sequence[tuple[str, str]], terms: QueryTerms) -> dict[int, float]:
    """Score `documents`, each a label and a body, as a `KeywordIndex` would. The keys are indices into `documents`."""
    index = _open_index(None)
    writer = index.writer(_WRITER_HEAP_BYTES, 1)
    for document_index, (label, body) in enumerate(documents):
        writer.add_document(_create_document(document_index, label, body))
    writer.commit()
    writer.wait_merging_threads()
    index.reload()
    word_queries = [_create_term_query("words", word, _WORD_WEIGHT) for word in terms.words]
    return _run_query(index.searcher(), _combine_queries(word_queries, terms), len(documents))


def _open_index(directory: str | None) -> tantivy.Index:
    """If `directory` is None, the index is in memory."""
    index = tantivy.Index(_SCHEMA, directory)
    index.config_reader("manual")
    index.register_tokenizer("words", WORD_ANALYZER)
    index.register_tokenizer("symbols", SYMBOL_ANALYZER)
    return index


def _create_document(row_id: int, label: str, body: str) -> tantivy.Document:
    text = normalize_for_search(f"{label}\n{body}")
    document = tantivy.Document(label=normalize_for_search(label), words=text, symbols=text)
    document.add_integer("id", row_id)
    return document


def _combine_queries(word_queries: Sequence[Query], terms: QueryTerms) -> Query:
    """Return the disjunction of `word_queries` and the label and symbol queries for `terms`."""
    label_queries = [_create_term_query("label", word, _LABEL_WEIGHT) for word in terms.words]
    symbol_queries = [_create_term_query("symbols", symbol, _SYMBOL_WEIGHT) for symbol in terms.symbols]
    return Query.boolean_query([(Occur.Should, query) for query in (*word_queries, *label_queries, *symbol_queries)])


def _create_id_filter(ids: Sequence[int]) -> Query:
    return Query.const_score_query(Query.term_set_query(_SCHEMA, "id", list(ids)), 0.0)


def _apply_filter(query: Query, id_filter: Query) -> Query:
    return Query.boolean_query([(Occur.Must, id_filter), (Occur.Must, query)])


def _count_documents(searcher: tantivy.Searcher, term: str) -> int:
    return searcher.doc_freq("words", term) or searcher.doc_freq("symbols", term)


def _run_query(searcher: tantivy.Searcher, query: Query, limit: int) -> dict[int, float]:
    hits = searcher.search(query, limit, count=False).hits
    ids = cast(list[int], searcher.fast_field_values("id", [address for _, address in hits]))
    return {row_id: score for row_id, (score, _) in zip(ids, hits, strict=True)}


def _create_term_query(field: str, term: str, weight: float) -> Query:
    return Query.boost_query(Query.term_query(_SCHEMA, field, term, "freq"), weight)
