"""Time the first cited answer on the PostgreSQL manual from an empty home, and the end of the background embedding.

python benchmarks/first_answer.py [--source DIRECTORY] [--question TEXT] [--store-only HOME]

The encoders must be cached. `--store-only HOME` only stores the text in the expert `postgres`, so that
`manuals.py DATA HOME postgres` measures the quality of answers while no passage is embedded.
"""

import argparse
import json
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from timing import measure_scholiast

from scholiast import Expert
from scholiast.core.progress import Progress

POLL_SECONDS = 1


def store_without_embedding(source: Path, home: Path) -> None:
    def interrupt_embedding(progress: Progress) -> None:
        if progress.stage == "Embedding":
            raise KeyboardInterrupt

    with Expert.open("postgres", home, interrupt_embedding) as expert, suppress(KeyboardInterrupt):
        expert.study(source)


def measure_first_answer(source: Path, question: str, home: Path) -> None:
    start_time = time.perf_counter()
    first_run = measure_scholiast(home, "study", source, "--ask", question, "--json")
    report = json.loads(first_run.stdout)
    answer = report["answer"]
    print(f"Stored {report['passages']:,} passages in {report['seconds']:.1f} s")
    print(f"First answer after {first_run.seconds:.1f} s: {answer['status']}, {len(answer['citations'])} citations")
    print(f"Degraded: {' '.join(answer['degraded']) or 'no'}")
    print(f"`ask` as a new process while embedding: {measure_scholiast(home, 'ask', question).seconds:.1f} s")
    with Expert.open(home=home) as expert:
        while expert.get_embedding_status().is_running:
            time.sleep(POLL_SECONDS)
        print(f"After {time.perf_counter() - start_time:.0f} s: {expert.get_embedding_status().format_summary()}")
        expert.study()  # waits for the concepts, before the home is deleted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, default=Path("/usr/share/doc/postgresql-doc-15/html"))
    parser.add_argument("--question", default="How do I create an index without locking writes?")
    parser.add_argument("--store-only", type=Path, metavar="HOME")
    arguments = parser.parse_args()
    if arguments.store_only:
        store_without_embedding(arguments.source, arguments.store_only)
        return
    with tempfile.TemporaryDirectory() as directory:
        measure_first_answer(arguments.source, arguments.question, Path(directory) / "home")


if __name__ == "__main__":
    main()
