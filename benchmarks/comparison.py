"""Compare Scholiast with PaperQA2 on documents and with Mem0 on conversations.

See docs/reference/benchmarks.md for the method.

unshare -n sh -c 'ip link set lo up && python benchmarks/comparison.py PAPERQA_VENV MEM0_VENV DATA_DIRECTORY'

PAPERQA_VENV needs `paper-qa` and `fhlmi<0.47`, because later fhlmi versions break the PaperQA2 agent. MEM0_VENV needs
`mem0ai[nlp]`, `fastembed` and spaCy's `en_core_web_sm`. First compile the bytecode of both, and let Scholiast download
its encoders.
"""

import argparse
import hashlib
import json
import random
import re
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import numpy as np
from comparison_server import ComparisonServer
from corpora import JsonObject, read_answerable_questions, read_corpus, read_jsonl, write_corpus
from environment import require_network_isolation
from locomo import write_sessions
from quality import compute_ndcg_at_10, compute_recall
from timing import measure_process

DATASETS = ("covidqa", "scifact", "locomo")
CHARACTER_BUDGETS = (2_000, 5_000)  # The larger is PaperQA2's default chunk size.
SHORT_CHUNK_CHARACTERS = 1_000  # About the embedder's input limit. PaperQA2's default assumes a longer limit.
OFFLINE_ENVIRONMENT = {
    "OPENAI_API_KEY": "none",
    "OPENROUTER_API_KEY": "",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MEM0_TELEMETRY": "False",
    "HF_HUB_OFFLINE": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}
ADAPTER_SCRIPT = Path(__file__).resolve().with_name("comparison_systems.py")
SEARCH_METHODS = ("search_documents", "search_without_reranker")
ANSWER_METHODS = ("generate_answer", "extract_answer")
LATENCY_COLUMNS = ("median ms", "p95 ms")
USAGE_COLUMNS = ("calls", "input tokens", "output tokens")


class Chunk(NamedTuple):
    document_id: str
    text: str


class TimedCall(NamedTuple):
    start_time: float
    end_time: float
    result: Any


@dataclass(frozen=True)
class SystemConfig:
    name: str
    python_executable: Path
    adapter: str  # The name of a class in comparison_systems.py.
    label_suffixes: dict[str, str]  # For each adapter method to measure, what its table row appends to `name`.
    adapter_options: JsonObject = field(default_factory=dict)
    cold_start_method: str = ""  # The adapter method to time in a new process as well.


@dataclass(frozen=True)
class AdapterRun:
    """The measurements of one adapter process."""

    launch_time: float
    peak_memory_mib: float
    calls_by_method: dict[str, list[TimedCall]]


@dataclass(frozen=True)
class Trial:
    """The measurements of one system that ingested one corpus and then answered queries about it."""

    launch_time: float
    ingestion: TimedCall
    calls_by_method: dict[str, list[TimedCall]]  # Excludes the warm-up call of each method.
    peak_memory_mib: float
    cold_start_seconds: float | None


class TrialRunner:
    def __init__(self, server: ComparisonServer) -> None:
        self.server = server
        self.package_versions: set[str] = set()

    def run_trial(
        self, system: SystemConfig, ingest_method: str, source: Path, questions_by_method: dict[str, list[str]]
    ) -> Trial:
        """Call the adapter's `ingest_method` on `source`, and then each measured method on its questions."""
        print(f"{system.name}...", file=sys.stderr)
        storage_directory = Path(tempfile.mkdtemp(dir=source.parent))
        inputs_by_method = {ingest_method: [str(source)]}
        for method in system.label_suffixes:
            questions = questions_by_method[method]
            warm_up_question = questions[-1]
            inputs_by_method[method] = [warm_up_question, *questions]
        main_run = self._run_adapter(system, storage_directory, inputs_by_method)
        cold_start_seconds = None
        if system.cold_start_method:
            method = system.cold_start_method
            cold_run = self._run_adapter(system, storage_directory, {method: questions_by_method[method][:1]})
            cold_start_seconds = cold_run.calls_by_method[method][0].end_time - cold_run.launch_time
        return Trial(
            launch_time=main_run.launch_time,
            ingestion=main_run.calls_by_method[ingest_method][0],
            calls_by_method={method: main_run.calls_by_method[method][1:] for method in system.label_suffixes},
            peak_memory_mib=main_run.peak_memory_mib,
            cold_start_seconds=cold_start_seconds,
        )

    def _run_adapter(
        self, system: SystemConfig, storage_directory: Path, inputs_by_method: dict[str, list[str]]
    ) -> AdapterRun:
        job = {
            "adapter": system.adapter,
            "storage_directory": str(storage_directory),
            "base_url": self.server.url,
            "options": system.adapter_options,
            "inputs_by_method": inputs_by_method,
        }
        job_path = storage_directory.with_suffix(".json")
        job_path.write_text(json.dumps(job), encoding="utf-8")
        env = OFFLINE_ENVIRONMENT | {
            "OPENAI_BASE_URL": self.server.url,
            "PQA_HOME": str(storage_directory),
            "MEM0_DIR": str(storage_directory),
        }
        launch_time = time.perf_counter()
        process = measure_process(system.python_executable, ADAPTER_SCRIPT, job_path, env=env, cwd=storage_directory)
        if self.server.unrecognized_prompts:
            prompt = self.server.unrecognized_prompts[0]
            raise SystemExit(f"{system.name} sent a prompt that the fake model does not recognize:\n{prompt}")
        report = json.loads(job_path.with_suffix(".out").read_text(encoding="utf-8"))
        self.package_versions.add(report["version"])
        calls_by_method = {
            method: [TimedCall(*call) for call in calls] for method, calls in report["calls_by_method"].items()
        }
        return AdapterRun(launch_time, process.peak_memory_mib, calls_by_method)

    def format_usage_cells(self, calls: Sequence[TimedCall], divisor: int = 1) -> list[str]:
        """Return the `USAGE_COLUMNS` for the chat requests made during `calls`, each total divided by `divisor`."""
        records = [
            record
            for record in self.server.usage_records
            if any(call.start_time <= record.timestamp <= call.end_time for call in calls)
        ]
        input_tokens = sum(record.input_tokens for record in records)
        output_tokens = sum(record.output_tokens for record in records)
        return [f"{total / divisor:,.0f}" for total in (len(records), input_tokens, output_tokens)]

    def print_ingestion_table(self, trials_by_system: dict[str, list[Trial]]) -> None:
        """Times are from process launch. Scholiast imports lazily, so a later start would count start-up unequally."""
        rows = []
        for name, trials in trials_by_system.items():
            total_seconds = sum(trial.ingestion.end_time - trial.launch_time for trial in trials)
            startup_seconds = sum(trial.ingestion.start_time - trial.launch_time for trial in trials)
            usage_cells = self.format_usage_cells([trial.ingestion for trial in trials])
            memory_cell = f"{max(trial.peak_memory_mib for trial in trials):,.0f}"
            cold_start_cell = ""
            if trials[0].cold_start_seconds:
                cold_start_cell = f"{mean(trial.cold_start_seconds for trial in trials):.2f}"
            rows.append(
                [name, f"{total_seconds:.1f}", f"{startup_seconds:.1f}", *usage_cells, memory_cell, cold_start_cell]
            )
        time_columns = ["s from launch", "of which start-up"]
        print_table(["ingestion", *time_columns, *USAGE_COLUMNS, "peak MiB", "s to answer in a new process"], rows)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def format_latency_cells(calls: Sequence[TimedCall]) -> list[str]:
    latencies = [call.end_time - call.start_time for call in calls]
    return [f"{1000 * seconds:,.1f}" for seconds in np.percentile(latencies, [50, 95])]


def sample_items[T](items: list[T], max_count: int, seed: int) -> list[T]:
    return random.Random(seed).sample(items, min(max_count, len(items)))


def load_covidqa(arguments: argparse.Namespace) -> tuple[list[JsonObject], list[JsonObject]]:
    """Return a corpus and its questions. The documents are whole articles, so each system does its own chunking."""
    dataset_directory = arguments.data / "covidqa"
    passages = read_corpus(dataset_directory)
    article_ids_by_passage = {passage["id"]: passage["doc"] for passage in passages}
    article_ids = sample_items(sorted({passage["doc"] for passage in passages}), arguments.articles, arguments.seed)
    corpus = []
    for article_id in article_ids:
        article_passages = [passage for passage in passages if passage["doc"] == article_id]
        text = "\n\n".join(passage["text"] for passage in article_passages)
        corpus.append({"id": article_id, "title": article_passages[0]["title"], "text": text})
    questions = []
    for question in read_answerable_questions(dataset_directory):
        article_id = article_ids_by_passage[question["gold"][0]]
        if article_id in article_ids:
            questions.append({**question, "gold": [article_id]})
    return corpus, sample_items(questions, arguments.questions, arguments.seed)


def load_scifact(arguments: argparse.Namespace) -> tuple[list[JsonObject], list[JsonObject]]:
    """Return a corpus and its questions. The corpus is the gold abstracts plus random distractors."""
    dataset_directory = arguments.data / "scifact"
    questions = sample_items(read_answerable_questions(dataset_directory), arguments.questions, arguments.seed)
    gold_ids = {document_id for question in questions for document_id in question["gold"]}
    corpus = read_corpus(dataset_directory)
    candidate_ids = [document["id"] for document in corpus if document["id"] not in gold_ids]
    distractor_count = max(arguments.abstracts - len(gold_ids), 0)
    selected_ids = gold_ids | set(sample_items(candidate_ids, distractor_count, arguments.seed))
    return [document for document in corpus if document["id"] in selected_ids], questions


def truncate_chunks(chunks: list[Chunk], max_characters: int) -> list[Chunk]:
    truncated = []
    remaining = max_characters
    for chunk in chunks:
        if remaining <= 0:
            break
        truncated.append(Chunk(chunk.document_id, chunk.text[:remaining]))
        remaining -= len(chunk.text)
    return truncated


def normalize_words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))


def compute_answer_recall(chunks: list[Chunk], question: JsonObject) -> float:
    """Return 1 if a chunk of a gold document contains an answer, else 0. With no answers, return document recall."""
    if not question["answers"]:
        return compute_recall([chunk.document_id for chunk in chunks], question["gold"])
    gold_texts = [normalize_words(chunk.text) for chunk in chunks if chunk.document_id in question["gold"]]
    answers = [normalize_words(answer) for answer in question["answers"]]
    return float(any(answer in text for text in gold_texts for answer in answers))


def compute_retrieval_scores(chunks: list[Chunk], question: JsonObject) -> list[float]:
    """Return nDCG@10, then answer recall in the top 1, in the top 5 and within each of `CHARACTER_BUDGETS`."""
    ranked_ids = list(dict.fromkeys(chunk.document_id for chunk in chunks))
    prefixes = [chunks[:1], chunks[:5], *(truncate_chunks(chunks, budget) for budget in CHARACTER_BUDGETS)]
    recalls = [compute_answer_recall(prefix, question) for prefix in prefixes]
    return [compute_ndcg_at_10(ranked_ids, question["gold"]), *recalls]


def format_retrieval_cells(
    calls: list[TimedCall], questions: list[JsonObject], ids_by_file_key: dict[str, str]
) -> list[str]:
    scores = []
    top_5_lengths = []
    for call, question in zip(calls, questions, strict=True):
        chunks = [Chunk(ids_by_file_key[file_key], text) for file_key, text in call.result]
        scores.append(compute_retrieval_scores(chunks, question))
        top_5_lengths.append(sum(len(chunk.text) for chunk in chunks[:5]))
    score_cells = [f"{score:.3f}" for score in np.mean(scores, axis=0)]
    return [*score_cells, f"{mean(top_5_lengths):,.0f}", *format_latency_cells(calls)]


def create_document_systems(dataset: str, paperqa_venv: Path) -> list[SystemConfig]:
    paperqa_python = paperqa_venv.absolute() / "bin/python"
    scholiast_methods = {
        "search_documents": "",
        "search_without_reranker": ", no reranker",
        "generate_answer": "",
        "extract_answer": ", quotes only",
    }
    paperqa_methods = {"search_documents": "", "generate_answer": ""}
    systems = [
        SystemConfig(
            "Scholiast",
            Path(sys.executable),
            "ScholiastAdapter",
            scholiast_methods,
            cold_start_method="generate_answer",
        ),
        SystemConfig(
            "PaperQA2 Docs", paperqa_python, "PaperQAAdapter", paperqa_methods, cold_start_method="generate_answer"
        ),
        SystemConfig("PaperQA2 agent", paperqa_python, "PaperQAAgentAdapter", paperqa_methods),
        SystemConfig(
            "PaperQA2 Docs, hybrid", paperqa_python, "PaperQAAdapter", {"search_documents": ""}, {"hybrid": True}
        ),
    ]
    if dataset == "covidqa":
        options = {"chunk_characters": SHORT_CHUNK_CHARACTERS}
        systems.append(
            SystemConfig("PaperQA2 Docs, short chunks", paperqa_python, "PaperQAAdapter", paperqa_methods, options)
        )
    return systems


def select_systems(systems: list[SystemConfig], skipped_words: list[str]) -> list[SystemConfig]:
    return [system for system in systems if not any(word in system.name for word in skipped_words)]


def compare_documents(runner: TrialRunner, dataset: str, arguments: argparse.Namespace, temp_directory: Path) -> None:
    corpus, questions = load_covidqa(arguments) if dataset == "covidqa" else load_scifact(arguments)
    corpus_directory = temp_directory / "input"
    # Scholiast identifies a chunk's file by name, and PaperQA2 by MD5 digest.
    ids_by_file_key = {}
    for location, document_id in write_corpus(corpus, corpus_directory).items():
        path = Path(location)
        ids_by_file_key[path.name] = document_id
        ids_by_file_key[hashlib.md5(path.read_bytes()).hexdigest()] = document_id
    question_texts = [question["question"] for question in questions]
    questions_by_method = dict.fromkeys(SEARCH_METHODS, question_texts)
    questions_by_method |= dict.fromkeys(ANSWER_METHODS, question_texts[: arguments.asks])

    trials_by_system = {}
    retrieval_rows = []
    answer_rows = []
    for system in select_systems(create_document_systems(dataset, arguments.paperqa), arguments.skip):
        trial = runner.run_trial(system, "ingest_documents", corpus_directory, questions_by_method)
        trials_by_system[system.name] = [trial]
        for method, calls in trial.calls_by_method.items():
            label = system.name + system.label_suffixes[method]
            if method in ANSWER_METHODS:
                usage_cells = runner.format_usage_cells(calls, divisor=len(calls))
                cited_count = sum(call.result for call in calls)
                answer_rows.append(
                    [label, *format_latency_cells(calls), *usage_cells, f"{cited_count} of {len(calls)}"]
                )
            else:
                retrieval_rows.append([label, *format_retrieval_cells(calls, questions, ids_by_file_key)])

    character_count = sum(len(document["text"]) for document in corpus)
    print(f"### {dataset}: {len(corpus)} files, {character_count:,} characters, {len(questions)} questions\n")
    runner.print_ingestion_table(trials_by_system)
    recall_columns = ["found in top 1", "in top 5", *(f"in {budget:,} characters" for budget in CHARACTER_BUDGETS)]
    print_table(
        ["retrieval", "nDCG@10 of files", *recall_columns, "characters in top 5", *LATENCY_COLUMNS], retrieval_rows
    )
    print_table(["per question", *LATENCY_COLUMNS, *USAGE_COLUMNS, "with a citation"], answer_rows)


def create_conversation_systems(mem0_venv: Path, dimensions: int) -> list[SystemConfig]:
    scholiast_python = Path(sys.executable)
    mem0_python = mem0_venv.absolute() / "bin/python"
    methods = {"search_messages": ""}
    mem0_options = {"dimensions": dimensions}
    return [
        SystemConfig("Scholiast", scholiast_python, "ScholiastAdapter", methods, cold_start_method="search_messages"),
        SystemConfig("Scholiast, no reranker", scholiast_python, "ScholiastAdapter", methods, {"use_reranker": False}),
        SystemConfig(
            "Mem0, infer=False", mem0_python, "Mem0Adapter", methods, mem0_options, cold_start_method="search_messages"
        ),
        SystemConfig("Mem0, infer=False, hybrid", mem0_python, "Mem0Adapter", methods, mem0_options | {"hybrid": True}),
        SystemConfig("Mem0", mem0_python, "Mem0Adapter", methods, mem0_options | {"infer": True}),
    ]


def compare_conversations(runner: TrialRunner, arguments: argparse.Namespace, temp_directory: Path) -> None:
    dataset_directory = arguments.data / "locomo"
    all_conversations = read_jsonl(dataset_directory / "conversations.jsonl")
    conversations = sample_items(all_conversations, arguments.conversations, arguments.seed)
    all_systems = create_conversation_systems(arguments.mem0, runner.server.embedding_dimensions)
    systems = select_systems(all_systems, arguments.skip)
    trials_by_system: dict[str, list[Trial]] = {system.name: [] for system in systems}
    asked_questions = []
    turn_count = 0
    for conversation in conversations:
        conversation["sessions"] = conversation["sessions"][: arguments.sessions]
        turn_ids = {turn["id"] for session in conversation["sessions"] for turn in session["turns"]}
        candidates = [
            question
            for question in read_answerable_questions(dataset_directory)
            if question["conversation"] == conversation["id"] and turn_ids.issuperset(question["gold"])
        ]
        questions = sample_items(candidates, arguments.questions, arguments.seed)
        asked_questions += questions
        turn_count += len(turn_ids)
        sessions_path = temp_directory / "sessions.jsonl"
        write_sessions(sessions_path, conversation)
        questions_by_method = {"search_messages": [question["question"] for question in questions]}
        for system in systems:
            trial = runner.run_trial(system, "import_conversations", sessions_path, questions_by_method)
            trials_by_system[system.name].append(trial)

    rows = []
    for system in systems:
        calls = [call for trial in trials_by_system[system.name] for call in trial.calls_by_method["search_messages"]]
        recalls = [
            compute_recall(call.result, question["gold"]) for call, question in zip(calls, asked_questions, strict=True)
        ]
        recall_cell = "needs a real model" if system.adapter_options.get("infer") else f"{mean(recalls):.3f}"
        usage_cells = runner.format_usage_cells(calls, divisor=len(calls))
        rows.append([system.name, recall_cell, *format_latency_cells(calls), *usage_cells])
    print(f"### locomo: {len(conversations)} conversations, {turn_count:,} turns, {len(asked_questions)} questions\n")
    runner.print_ingestion_table(trials_by_system)
    print_table(["per question", "recall@10", *LATENCY_COLUMNS, *USAGE_COLUMNS], rows)


def parse_positive_int(text: str) -> int:
    value = int(text)
    if value < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, not {value}")
    return value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("paperqa", "mem0", "data"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--sets", nargs="+", choices=DATASETS, default=DATASETS)
    parser.add_argument("--articles", type=parse_positive_int, default=12, help="number of COVID-QA articles")
    parser.add_argument("--abstracts", type=parse_positive_int, default=200, help="number of SciFact abstracts")
    parser.add_argument("--conversations", type=parse_positive_int, default=2, help="number of LoCoMo conversations")
    parser.add_argument("--sessions", type=parse_positive_int, help="use only the first N sessions of a conversation")
    parser.add_argument("--questions", type=parse_positive_int, default=50, help="questions per corpus or conversation")
    parser.add_argument("--asks", type=parse_positive_int, default=10, help="questions that also get a full answer")
    parser.add_argument("--skip", nargs="+", default=[], metavar="WORD", help="omit the systems with WORD in the name")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    require_network_isolation()
    start_time = time.perf_counter()
    with ComparisonServer() as server:
        runner = TrialRunner(server)
        for dataset in arguments.sets:
            with tempfile.TemporaryDirectory() as temp_name:
                if dataset == "locomo":
                    compare_conversations(runner, arguments, Path(temp_name))
                else:
                    compare_documents(runner, dataset, arguments, Path(temp_name))
    print(f"{', '.join(sorted(runner.package_versions))}; {time.perf_counter() - start_time:.0f} s in total")


if __name__ == "__main__":
    main()
