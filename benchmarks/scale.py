"""Compare candidate retrieval over a million passages with SQLite FTS5.

See docs/reference/benchmarks.md for the method.

python benchmarks/scale.py DATA_DIRECTORY [--passages N] [--keep DIRECTORY]
"""

import argparse
import random
import re
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from corpora import read_corpus, read_questions
from sqlalchemy import insert
from timing import format_latencies, measure_latencies, measure_scholiast

from scholiast import Expert
from scholiast.core.paths import Home
from scholiast.core.settings.schema import SearchSettings
from scholiast.knowledge.chunking import PASSAGE_COLLECTION
from scholiast.search.encoders import EncoderLoader
from scholiast.search.hybrid_index import HybridIndex
from scholiast.search.vector_index import serialize_vectors
from scholiast.store.backends import open_database
from scholiast.store.database import Database, allocate_ids
from scholiast.store.schema.search import embeddings
from scholiast.store.schema.sources import passages, sources
from scholiast.text.tokenization import extract_query_terms, stem_words

DATASETS = ("2wiki", "covidqa", "hotpotqa", "musique", "scifact", "squad2")
PASSAGES_PER_SOURCE = 1000


def generate_sources(data_directory: Path, passage_count: int) -> Iterator[list[str]]:
    """Yield the passage texts of each source. A passage is four random sentences from `DATASETS`."""
    sentences = []
    for dataset in DATASETS:
        for document in read_corpus(data_directory / dataset):
            sentences += re.split(r"(?<=\.)\s+", document["text"])
    rng = random.Random(1)
    for _ in range(passage_count // PASSAGES_PER_SOURCE):
        yield [" ".join(rng.choices(sentences, k=4)) for _ in range(PASSAGES_PER_SOURCE)]


def build_passage_row(passage_id: int, source_id: int, text: str) -> dict[str, object]:
    return {
        "id": passage_id,
        "source": source_id,
        "digest": passage_id,
        "start": passage_id * 10_000,  # so that no two passages overlap
        "text": text,
        "blocks": [("paragraph", 0, len(text))],
        "context": "",
        "alias": "",
        "heading": "",
        "columns": "",
        "opens": False,
        "links": [],
    }


def populate_databases(
    database: Database,
    fts_connection: sqlite3.Connection,
    encoders: EncoderLoader,
    data_directory: Path,
    passage_count: int,
) -> None:
    """Insert the same passages into `database`, with random embeddings, and into an FTS5 table."""
    encoder_metadata = encoders.embedder.metadata
    rng = np.random.default_rng(1)
    fts_connection.execute("CREATE VIRTUAL TABLE passages USING fts5(text, tokenize = 'porter unicode61')")
    for source_index, texts in enumerate(generate_sources(data_directory, passage_count)):
        vectors = serialize_vectors(rng.standard_normal((len(texts), encoder_metadata.dimensions), np.float32))
        with database.write() as connection:
            source_id, *passage_ids = allocate_ids(connection, 1 + len(texts))
            text_columns = dict.fromkeys(
                ("location", "origin", "root", "title", "stamp", "checksum"), f"/{source_index}"
            )
            connection.execute(insert(sources), {"id": source_id, "studied": 0, **text_columns})
            passage_rows = [
                build_passage_row(passage_id, source_id, text)
                for passage_id, text in zip(passage_ids, texts, strict=True)
            ]
            connection.execute(insert(passages), passage_rows)
            embedding_ids = allocate_ids(connection, len(passage_ids))
            embedding_rows = [
                {"id": embedding_id, "digest": passage_id, "model": encoder_metadata.fingerprint, "vector": vector}
                for embedding_id, passage_id, vector in zip(embedding_ids, passage_ids, vectors, strict=True)
            ]
            connection.execute(insert(embeddings), embedding_rows)
        fts_connection.executemany("INSERT INTO passages VALUES (?)", [(text,) for text in texts])
    fts_connection.execute("INSERT INTO passages(passages) VALUES ('optimize')")
    fts_connection.commit()


def search_fts5(fts_connection: sqlite3.Connection, question: str) -> None:
    """Search for the words of `question`, without the stop words that Scholiast also drops."""
    query_stems = set(extract_query_terms(question).words)
    quoted_words = [
        f'"{word}"' for word in re.findall(r"[^\W_]+", question) if query_stems.intersection(stem_words(word))
    ]
    query = "SELECT rowid FROM passages WHERE passages MATCH ? ORDER BY bm25(passages) LIMIT 100"
    fts_connection.execute(query, [" OR ".join(quoted_words)]).fetchall()


def measure_candidate_retrieval(index: HybridIndex, fts_connection: sqlite3.Connection, questions: list[str]) -> None:
    search_functions = {
        "Scholiast, hybrid": lambda question: index.find_candidates(index.prepare_query(question), 100),
        "Scholiast, keywords only": lambda question: index.keyword_index.search(extract_query_terms(question), 100),
        "SQLite FTS5": lambda question: search_fts5(fts_connection, question),
    }
    for label, search_function in search_functions.items():
        measure_latencies(search_function, questions[::10])  # Warm-up.
        print(f"{label}: {format_latencies(measure_latencies(search_function, questions))}")


def run_benchmark(home: Path, data_directory: Path, passage_count: int) -> None:
    Expert.open(home=home).close()
    expert_directory = home / "experts/default"
    encoders = EncoderLoader(SearchSettings())
    questions = []
    for dataset in DATASETS:
        questions += [question["question"] for question in read_questions(data_directory / dataset)[:50]]
    fts_path = home / "fts5.db"
    is_populated = fts_path.exists()
    with (
        closing(open_database(Home(home), expert_directory.name)) as database,
        closing(sqlite3.connect(fts_path)) as fts_connection,
    ):
        if not is_populated:
            populate_databases(database, fts_connection, encoders, data_directory, passage_count)
        index = HybridIndex(database, PASSAGE_COLLECTION, expert_directory / "index", encoders)
        [build_seconds] = measure_latencies(HybridIndex.synchronize, [index])
        print(f"building the keyword and vector indexes: {build_seconds:.0f} s")
        measure_candidate_retrieval(index, fts_connection, questions)
    with Expert.open(home=home) as expert:
        warm_latencies = measure_latencies(expert.ask, questions[::3])[1:]
    print(f"ask, warm: {format_latencies(warm_latencies)}")
    cold_latencies = [measure_scholiast(home, "ask", question).seconds for question in questions[::30]]
    print(f"ask, new process: {format_latencies(cold_latencies)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--passages", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, help="a directory in which to keep and reuse the generated databases")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_name:
        run_benchmark(arguments.keep or Path(temp_name), arguments.data, arguments.passages)


if __name__ == "__main__":
    main()
