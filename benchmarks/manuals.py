"""Measure `ask` and `search` on questions as people type them. See docs/reference/benchmarks.md for the method.

python benchmarks/manuals.py DATA_DIRECTORY HOME [MANUAL...] [--verbose]

Only released names are used, so the script also runs under an older Scholiast. HOME keeps the experts between runs.
"""

import argparse
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from corpora import JsonObject, read_jsonl

from scholiast import Expert

MAX_QUOTED_CHARACTERS = 1500
QUESTIONS_DIRECTORY = Path(__file__).with_name("questions")
MANUALS = ("postgres", "handbook", "git", "debian")


@dataclass(frozen=True)
class Outcome:
    question: JsonObject
    is_answered: bool
    is_useful: bool
    is_in_top_5: bool
    ask_seconds: float
    search_seconds: float


def list_manual_paths(manual: str, data_directory: Path) -> list[Path]:
    """Return what to study. Debian's postgresql-doc-15, git-doc and debian-reference-en have the real manuals."""
    git_directory = Path("/usr/share/doc/git-doc")
    return {
        "postgres": [Path("/usr/share/doc/postgresql-doc-15/html")],
        "handbook": [data_directory / "manuals/handbook"],
        "git": sorted([*git_directory.glob("git*.html"), git_directory / "user-manual.html"]),
        "debian": sorted(Path("/usr/share/debian-reference").glob("ch*.en.html")),
    }[manual]


def read_question_sets(manual: str, data_directory: Path) -> dict[str, list[JsonObject]]:
    """Return the manual's questions from the data directory and from this repository, each set under its name."""
    paths = {
        f"{manual} (data)": data_directory / f"manuals/{manual}.jsonl",
        manual: QUESTIONS_DIRECTORY / f"{manual}.jsonl",
    }
    return {name: read_jsonl(path) for name, path in paths.items() if path.exists()}


def normalize_words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))


def contains_expected_text(text: str, question: JsonObject) -> bool:
    """Return whether `text` has one of the expected strings for each part of `question`."""
    normalized_text = normalize_words(text)
    parts = question.get("parts") or [question.get("must_contain") or []]
    return all(any(normalize_words(expected) in normalized_text for expected in part) for part in parts)


def measure_question(expert: Expert, question: JsonObject) -> Outcome:
    start_time = time.perf_counter()
    answer = expert.ask(question["question"])
    ask_end_time = time.perf_counter()
    hits = expert.search(question["question"])
    search_end_time = time.perf_counter()
    quoted_text = " ".join(f"{citation.columns} {citation.quote}" for citation in answer.citations)
    is_answered = answer.status != "unknown"
    return Outcome(
        question=question,
        is_answered=is_answered,
        is_useful=is_answered and contains_expected_text(quoted_text[:MAX_QUOTED_CHARACTERS], question),
        is_in_top_5=contains_expected_text(" ".join(hit.text for hit in hits[:5]), question),
        ask_seconds=ask_end_time - start_time,
        search_seconds=search_end_time - ask_end_time,
    )


def format_share(count: int, total: int) -> str:
    return f"{count / total:.2f}" if total else ""


def print_row(label: str, outcomes: Sequence[Outcome]) -> None:
    answerable = [outcome for outcome in outcomes if outcome.question["files"]]
    unanswerable = [outcome for outcome in outcomes if not outcome.question["files"]]
    useful_count = sum(outcome.is_useful for outcome in answerable)
    cells = [
        label,
        str(len(outcomes)),
        format_share(useful_count, len(answerable)),
        format_share(useful_count, sum(outcome.is_answered for outcome in outcomes)) if answerable else "",
        format_share(sum(not outcome.is_answered for outcome in unanswerable), len(unanswerable)),
        format_share(sum(outcome.is_in_top_5 for outcome in answerable), len(answerable)),
        f"{median(outcome.ask_seconds for outcome in outcomes) * 1000:.0f}",
        f"{median(outcome.search_seconds for outcome in outcomes) * 1000:.0f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def print_failures(outcomes: Sequence[Outcome]) -> None:
    for outcome in outcomes:
        if outcome.is_answered and not outcome.is_useful:
            print(f"  wrong: {outcome.question['question']}")
        elif not outcome.is_answered and outcome.question["files"]:
            print(f"  declined: {outcome.question['question']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("home", type=Path)
    parser.add_argument("manuals", nargs="*", default=MANUALS)
    parser.add_argument("--verbose", action="store_true", help="list the questions that failed")
    arguments = parser.parse_args()
    print("| questions | count | useful | precision | declined | top 5 | ask, ms | search, ms |")
    print("|---|---|---|---|---|---|---|---|")
    outcomes_by_kind: dict[str, list[Outcome]] = defaultdict(list)
    for manual in arguments.manuals:
        with Expert.open(manual, arguments.home) as expert:
            if not expert.sources.list(limit=1):
                expert.study(*list_manual_paths(manual, arguments.data))
            for name, questions in read_question_sets(manual, arguments.data).items():
                outcomes = [measure_question(expert, question) for question in questions]
                print_row(name, outcomes)
                if arguments.verbose:
                    print_failures(outcomes)
                for outcome in outcomes:
                    outcomes_by_kind[outcome.question["kind"]].append(outcome)
    for kind, outcomes in outcomes_by_kind.items():
        print_row(kind, outcomes)
    print_row("all", [outcome for outcomes in outcomes_by_kind.values() for outcome in outcomes])


if __name__ == "__main__":
    main()
