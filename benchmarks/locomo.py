"""Compare conversation search with a BM25 baseline on LoCoMo. See docs/reference/benchmarks.md for the method.

python benchmarks/locomo.py DATA_DIRECTORY [--half held-out] [--every N] [--quick]

The script uses only the public API, so the Python of an environment with another version of Scholiast can run it.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from statistics import mean

from corpora import JsonObject, read_answerable_questions, read_jsonl
from quality import build_bm25_search, compute_recall
from timing import format_latencies

from scholiast import Expert

HALVES = ("tuned", "held-out")  # fit_recall_weights.py uses only the first
CUTOFFS = (1, 5, 10)


def write_sessions(path: Path, conversation: JsonObject) -> None:
    """Write each session of the LoCoMo `conversation` to `path` as one conversation in the import format."""
    lines = []
    for session in conversation["sessions"]:
        messages = [
            {
                "id": turn["id"],
                "role": "user",
                "name": turn["speaker"],
                "content": turn["text"],
                "time": session["date"],
            }
            for turn in session["turns"]
        ]
        lines.append(json.dumps({"id": session["id"], "messages": messages}))
    path.write_text("\n".join(lines), encoding="utf-8")


def select_conversations(conversations: list[JsonObject], half: str) -> list[JsonObject]:
    """Return the `conversations` in `half`, which is one of `HALVES`."""
    return conversations[HALVES.index(half) :: len(HALVES)]


def open_conversation(home: Path, conversation: JsonObject) -> Expert:
    """Open an expert in `home`, and import `conversation` into it."""
    sessions_path = home / "sessions.jsonl"
    write_sessions(sessions_path, conversation)
    expert = Expert.open(home=home)
    expert.import_conversations(sessions_path)
    return expert


def format_recalls(results: list[tuple[list[str], list[str]]]) -> str:
    """Return the mean recall at each of `CUTOFFS`. Each of `results` has the ranked ids and the gold ids."""
    return ", ".join(
        f"recall@{cutoff} {mean(compute_recall(ids[:cutoff], gold) for ids, gold in results):.3f}" for cutoff in CUTOFFS
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--half", choices=HALVES, help="use only this half of the conversations")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="ask only every Nth question")
    parser.add_argument("--quick", action="store_true", help="search as `recall --quick` does")
    arguments = parser.parse_args()
    conversations = list(read_jsonl(arguments.data / "locomo" / "conversations.jsonl"))
    all_questions = read_answerable_questions(arguments.data / "locomo")[:: arguments.every]
    latencies = []
    results_by_half = {}
    bm25_results = []
    for half in [arguments.half] if arguments.half else HALVES:
        results = results_by_half[half] = []
        for conversation in select_conversations(conversations, half):
            questions = [question for question in all_questions if question["conversation"] == conversation["id"]]
            turns = [turn for session in conversation["sessions"] for turn in session["turns"]]
            search_bm25 = build_bm25_search([{**turn, "title": turn["speaker"]} for turn in turns])
            with tempfile.TemporaryDirectory() as home, open_conversation(Path(home), conversation) as expert:
                expert.recall("a warm-up query", rerank=not arguments.quick)
                for question in questions:
                    start_time = time.perf_counter()
                    hits = expert.recall(question["question"], limit=10, rerank=not arguments.quick)
                    latencies.append(time.perf_counter() - start_time)
                    results.append(([hit.message for hit in hits], question["gold"]))
            for question in questions:
                bm25_results.append(([turn["id"] for turn in search_bm25(question["question"])], question["gold"]))
    all_results = [result for results in results_by_half.values() for result in results]
    for label, results in {**results_by_half, "all": all_results, "plain BM25": bm25_results}.items():
        print(f"{label}, {len(results)} questions: {format_recalls(results)}")
    print(f"recall, warm: {format_latencies(latencies)}")


if __name__ == "__main__":
    main()
