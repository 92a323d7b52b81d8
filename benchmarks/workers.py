"""Time an ingestion with one single-core worker, with two, and with one of the two killed.

python benchmarks/workers.py DIRECTORY [--files N]

Requires two cores, `taskset` and the PostgreSQL executables. It starts a temporary PostgreSQL server.
"""

import argparse
import os
import random
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import psycopg
import tests_path  # noqa: F401
from support.postgres_server import PostgresServer
from timing import SCHOLIAST_EXECUTABLE

from scholiast import Expert

SEARCH_QUERIES = ("when does vacuum run", "create an index", "return value of a function", "permission denied")
JOBS_TABLE = "scholiast_queue.procrastinate_jobs"
WORKERS_TABLE = "scholiast_queue.worker_queues"


@dataclass(frozen=True)
class IngestionResult:
    seconds: float
    embeddings: list[tuple[int, bytes]]
    search_results: list[list[tuple[str, str, float]]]


def measure_ingestion(
    server: PostgresServer,
    corpus_directory: Path,
    worker_cores: list[int],
    command_cores: list[int],
    kill_after_seconds: float = 0,
) -> IngestionResult:
    """Time `scholiast study`, including start-up, on a new database.

    One worker runs on each of `worker_cores`, with its own home. The command runs on `command_cores`.
    If `kill_after_seconds` is not 0, the first worker is killed during a task after that delay.
    """
    with ExitStack() as stack:
        database_url = server.create_database()
        os.environ["SCHOLIAST_DATABASE_URL"] = database_url
        temp_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        expert: Expert = stack.enter_context(Expert.open("default", temp_directory / "study"))
        database = stack.enter_context(psycopg.connect(database_url, autocommit=True))

        def start_process(cores: list[int], home_name: str, *arguments: object) -> subprocess.Popen[bytes]:
            core_list = ",".join(map(str, cores))
            command = ["taskset", "-c", core_list, SCHOLIAST_EXECUTABLE, "-e", "default", *map(str, arguments)]
            env = {**os.environ, "SCHOLIAST_HOME": str(temp_directory / home_name)}
            process = stack.enter_context(subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        def wait_for_row(query: str, process: subprocess.Popen[bytes]) -> None:
            while True:
                if process.poll() is not None:
                    raise SystemExit(f"{process.args} exited before this query returned a row: {query}")
                has_tables = database.execute(f"SELECT to_regclass('{JOBS_TABLE}')").fetchall()[0][0]
                if has_tables and database.execute(query).fetchall():
                    return
                time.sleep(0.02)

        workers = []
        for worker_id, core in enumerate(worker_cores, 1):
            worker = start_process([core], f"worker{worker_id}", "worker")
            workers.append(worker)
            wait_for_row(f"SELECT 1 FROM {WORKERS_TABLE} WHERE worker_id = {worker_id} AND queues IS NOT NULL", worker)
        start_time = time.perf_counter()
        ingestion = start_process(command_cores, "study", "study", corpus_directory, "--leave-to-workers")
        if kill_after_seconds:
            time.sleep(kill_after_seconds)
            wait_for_row(f"SELECT 1 FROM {JOBS_TABLE} WHERE status = 'doing' AND worker_id = 1", ingestion)
            workers[0].kill()
        if ingestion.wait():
            raise SystemExit(f"`scholiast study` exited with status {ingestion.returncode}.")
        seconds = time.perf_counter() - start_time
        embeddings = database.execute("SELECT digest, vector FROM expert_default.embeddings ORDER BY 1").fetchall()
        search_results = []
        for query in SEARCH_QUERIES:
            search_results.append([(hit.source, hit.text, hit.score) for hit in expert.search(query)])
        return IngestionResult(seconds, embeddings, search_results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--files", type=int, default=280, help="number of files to sample, with a fixed seed")
    arguments = parser.parse_args()
    paths = sorted(path for path in arguments.directory.iterdir() if path.suffix in (".html", ".md", ".txt", ".pdf"))
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        raise SystemExit(f"This benchmark needs 2 cores, but only {len(cores)} is available.")
    with PostgresServer(options="") as server, tempfile.TemporaryDirectory() as temp_name:
        corpus_directory = Path(temp_name)
        for path in random.Random(0).sample(paths, min(arguments.files, len(paths))):
            shutil.copy(path, corpus_directory)
        baseline = measure_ingestion(server, corpus_directory, worker_cores=cores, command_cores=cores)
        passage_count = len(baseline.embeddings)
        print(
            f"two workers, command on the same cores: {passage_count:,} passages in {baseline.seconds:.1f} s",
            flush=True,
        )
        for label, worker_cores, command_cores, kill_after_seconds in (
            ("one worker, command on the same core", cores[:1], cores[:1], 0),
            ("one worker, command on a separate core", cores[:1], cores[1:], 0),
            ("two workers, one killed", cores, cores, baseline.seconds / 3),
        ):
            result = measure_ingestion(server, corpus_directory, worker_cores, command_cores, kill_after_seconds)
            fields = [f"{label}: {result.seconds:.1f} s"]
            if not kill_after_seconds:
                fields.append(f"two workers are {result.seconds / baseline.seconds:.2f}x as fast")
            fields.append(f"equal embeddings: {result.embeddings == baseline.embeddings}")
            fields.append(f"equal search results: {result.search_results == baseline.search_results}")
            print("; ".join(fields), flush=True)


if __name__ == "__main__":
    main()
