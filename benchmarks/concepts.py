"""Measure the time that concept extraction adds to ingestion, and the prompt tokens that LLM extraction sends.

python benchmarks/concepts.py MANUAL [--files N]
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import tests_path  # noqa: F401
from environment import KEYWORD_SEARCH_SETTINGS, build_model_settings
from support.fake_model_server import FakeModelServer

from scholiast import Expert
from scholiast.knowledge.concepts import repository as concept_repository

BYTES_PER_TOKEN = 4


def measure_concept_update(expert: Expert) -> float:
    start_time = time.perf_counter()
    expert.concepts.extract_new_passages()
    return time.perf_counter() - start_time


def measure_extraction_overhead(paths: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as home, Expert.open(home=home) as expert:
        start_time = time.perf_counter()
        with patch.object(concept_repository, "extract_new_passages"):  # Deferred, so that it is timed separately.
            expert.study(*paths)
        ingestion_seconds = time.perf_counter() - start_time
        extraction_seconds = measure_concept_update(expert)
        no_change_seconds = measure_concept_update(expert)
        passage_count = sum(source.passages for source in expert.sources.list())
        print(f"{passage_count:,} passages, {len(expert.concepts.list(None)):,} concepts")
        print(
            f"ingestion {ingestion_seconds:.1f} s; concept extraction {extraction_seconds:.2f} s, "
            f"which adds {extraction_seconds / ingestion_seconds:.1%}"
        )
        print(f"concept extraction with no new passages {no_change_seconds * 1000:.1f} ms")


def measure_llm_extraction(paths: list[Path], copy_count: int) -> None:
    """Run LLM extraction on `copy_count` copies of `paths`. Prompt tokens include the response schema."""
    with tempfile.TemporaryDirectory() as temp_name, FakeModelServer() as server:
        server.default = '{"claims": []}'
        settings = KEYWORD_SEARCH_SETTINGS | build_model_settings(server.url)
        corpus_directory = Path(temp_name, "library")
        corpus_directory.mkdir()
        for copy_index in range(copy_count):
            for file_index, path in enumerate(paths):
                (corpus_directory / f"{copy_index}-{file_index}-{path.name}").write_bytes(path.read_bytes())
        with Expert.open(home=Path(temp_name, "home"), settings=settings) as expert:
            expert.study(corpus_directory)
            source_texts = [expert.sources.show(source.source).text for source in expert.sources.list()]
            estimate = expert.concepts.estimate_deep()
            report = expert.concepts.read_deeply()
        source_tokens = sum(len(text.encode()) for text in source_texts) / BYTES_PER_TOKEN
        prompt_bytes = 0
        for request in server.requests:
            prompt_bytes += sum(len(message["content"].encode()) for message in request["messages"])
            prompt_bytes += len(json.dumps(request.get("response_format", "")))
        prompt_tokens = prompt_bytes / BYTES_PER_TOKEN
        print(
            f"LLM extraction at {copy_count}x: {report.status}, {report.passages:,} passages, {report.calls:,} calls, "
            f"{prompt_tokens / source_tokens:.2f} prompt tokens per source token; "
            f"estimated {estimate.input_tokens:,} of {prompt_tokens:,.0f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manual", type=Path)
    parser.add_argument("--files", type=int, help="ingest a sample of this many files")
    arguments = parser.parse_args()
    paths = sorted(path for path in arguments.manual.rglob("*") if path.suffix in (".html", ".md", ".rst", ".pdf"))
    random.Random(0).shuffle(paths)
    sampled_paths = paths[: arguments.files]
    measure_extraction_overhead(sampled_paths if arguments.files else [arguments.manual])
    llm_file_count = max(len(sampled_paths) // 10, 1)
    for copy_count in (1, 10):
        measure_llm_extraction(paths[:llm_file_count], copy_count)


if __name__ == "__main__":
    main()
