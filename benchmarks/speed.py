"""Time ingestion, sync and `ask` through the CLI and the Python API. See docs/reference/benchmarks.md for the method.

python benchmarks/speed.py DATA_DIRECTORY [MANUAL...]
"""

import argparse
import json
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from corpora import JsonObject, read_corpus, read_questions, write_corpus
from timing import SCHOLIAST_EXECUTABLE, format_latencies, measure_latencies, measure_process, measure_scholiast

from scholiast import Expert
from scholiast.core.settings.schema import SearchSettings
from scholiast.search.encoders import Embedder, EncoderLoader


def measure_ingestion(label: str, source: Path, home: Path, embedder: Embedder) -> None:
    """Compare `scholiast study`, including start-up, with the preloaded `embedder` alone on the same passages."""
    process = measure_scholiast(home, "study", source, "--json")
    with closing(sqlite3.connect(home / "experts/default/expert.db")) as database:
        texts = [text for (text,) in database.execute("SELECT DISTINCT context || char(10) || text FROM passages")]
    [embedding_seconds] = measure_latencies(embedder.embed_texts, [texts])
    report = json.loads(process.stdout)
    print(
        f"study {label}: {report['added']:,} files, {len(texts):,} passages in {process.seconds:.1f} s, "
        f"{embedding_seconds / process.seconds:.0%} of the encoder's {len(texts) / embedding_seconds:.0f}/s, "
        f"{process.peak_memory_mib:.0f} MB"
    )


def measure_queries(label: str, home: Path, questions: list[str]) -> None:
    with Expert.open(home=home) as expert:
        expert.ask("A first question, to load the encoders?")
        print(f"ask {label}, warm: {format_latencies(measure_latencies(expert.ask, questions))}")
        print(f"search {label}, warm: {format_latencies(measure_latencies(expert.search, questions))}")
    cold_latencies = [measure_scholiast(home, "ask", question).seconds for question in questions[:20]]
    print(f"ask {label}, new process: {format_latencies(cold_latencies)}")


def create_unique_documents(abstracts: list[JsonObject], count: int) -> list[JsonObject]:
    """Return `count` documents from `abstracts`. Titles are numbered, or duplicates would not be embedded."""
    documents = (abstracts * 2)[:count]
    return [{**document, "title": f"{document['title']} {index}"} for index, document in enumerate(documents)]


def generate_heading_questions(home: Path) -> list[str]:
    """Return up to 100 questions about evenly spaced headings of the sources in `home`."""
    headings = []
    with Expert.open(home=home) as expert:
        for source in expert.sources.list():
            headings += expert.sources.show(source.source).headings
    topics = [heading.rpartition(" > ")[2].lstrip("0123456789. ") for heading in headings]
    stride = len(topics) // 100 + 1
    return [f"What is {topic}?" for topic in topics[::stride]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("manuals", type=Path, nargs="*")
    arguments = parser.parse_args()
    encoders = EncoderLoader(SearchSettings())
    encoders.load_encoders()
    embedder = encoders.embedder
    embedder.embed_texts(["warm"])
    help_latencies = [measure_process(SCHOLIAST_EXECUTABLE, "--help", env={}).seconds for _ in range(20)]
    print(f"--help: {format_latencies(help_latencies)}")
    with tempfile.TemporaryDirectory() as temp_name:
        abstracts = read_corpus(arguments.data / "scifact")
        for file_count in (1000, 10_000):
            corpus_directory = Path(temp_name, f"files-{file_count}")
            write_corpus(create_unique_documents(abstracts, file_count), corpus_directory)
            time.sleep(2)  # A file that is newer than this at ingestion is read again by the next sync.
            home = Path(temp_name, f"home-{file_count}")
            measure_ingestion("abstracts", corpus_directory, home, embedder)
            sync_latencies = [measure_scholiast(home, "study").seconds for _ in range(5)]
            print(f"sync of {file_count:,} unchanged files: {format_latencies(sync_latencies)}")
        questions = [question["question"] for question in read_questions(arguments.data / "scifact")[:100]]
        measure_queries("abstracts", home, questions)
        for index, manual in enumerate(arguments.manuals):
            home = Path(temp_name, f"manual-{index}")
            measure_ingestion(manual.name, manual, home, embedder)
            measure_queries(manual.name, home, generate_heading_questions(home))


if __name__ == "__main__":
    main()
