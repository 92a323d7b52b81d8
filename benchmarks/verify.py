"""Measure `verify` with no chat model, on four manuals, SciFact and Climate-FEVER.

    python benchmarks/verify.py DATA WORK [--sets NAME...] [--every N] [--offset N] [--held-out] [--verbose]

Each claim is verified against the whole manual, or against all the evidence of a dataset. A verdict on a claim that is
labelled as lacking evidence counts as incorrect. The claims in claims/ are model-written and model-labelled.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from corpora import JsonObject, read_corpus, read_jsonl, read_questions, write_corpus
from manuals import MANUALS, format_share, list_manual_paths

from scholiast import Expert

STATUSES_BY_LABEL = {"supports": "supported", "contradicts": "refuted", "disputed": "disputed", "neutral": "unverified"}
CLAIMS_DIRECTORY = Path(__file__).with_name("claims")


class Outcome(NamedTuple):
    claim: str
    expected: str
    predicted: str
    seconds: float


def load_scifact(dataset_directory: Path) -> tuple[list[JsonObject], dict[str, str]]:
    """Return the abstracts that at least one claim cites, and the label of each claim."""
    questions = read_questions(dataset_directory)
    cited_ids = {document_id for question in questions for document_id in question["gold"]}
    corpus = [document for document in read_corpus(dataset_directory) if document["id"] in cited_ids]
    return corpus, {question["question"]: question["verdict"] for question in questions}


def load_climate_fever(dataset_directory: Path) -> tuple[list[JsonObject], dict[str, str]]:
    """Return one document per article, made of its distinct evidence sentences, and the label of each claim."""
    pairs = read_jsonl(dataset_directory / "pairs.jsonl")
    sentences_by_title: dict[str, list[str]] = defaultdict(list)
    for pair in pairs:
        sentences = sentences_by_title[pair["title"]]
        if pair["evidence"] not in sentences:
            sentences.append(pair["evidence"])
    corpus = [
        {"id": title, "title": title, "text": "\n\n".join(sentences)} for title, sentences in sentences_by_title.items()
    ]
    return corpus, {pair["claim"]: pair["verdict"] for pair in pairs}


DATASET_LOADERS = {"scifact": load_scifact, "climate-fever": load_climate_fever}


def prepare_set(
    name: str, data_directory: Path, work_directory: Path, is_held_out: bool
) -> tuple[list[Path], dict[str, str]]:
    """Return the paths to study for the set `name`, and the expected status of each claim."""
    if name in MANUALS:
        if is_held_out:
            rows = read_jsonl(CLAIMS_DIRECTORY / f"held_out/{name}.jsonl")
        else:
            rows = [row for row in read_jsonl(data_directory / "manuals/claims.jsonl") if row["corpus"] == name]
            rows += read_jsonl(CLAIMS_DIRECTORY / f"{name}.jsonl")
        return list_manual_paths(name, data_directory), {row["claim"]: row["label"] for row in rows}
    corpus, labels_by_claim = DATASET_LOADERS[name](data_directory / name)
    write_corpus(corpus, work_directory / name)
    return [work_directory / name], {claim: STATUSES_BY_LABEL[label] for claim, label in labels_by_claim.items()}


def measure_claim(expert: Expert, claim: str, expected: str) -> Outcome:
    start_time = time.perf_counter()
    predicted = expert.verify(claim, quotes=True).status
    return Outcome(claim, expected, predicted, time.perf_counter() - start_time)


def print_row(name: str, outcomes: Sequence[Outcome]) -> None:
    verdicts = [outcome for outcome in outcomes if outcome.predicted != "unverified"]
    correct_count = sum(outcome.predicted == outcome.expected for outcome in verdicts)
    inverted_count = sum({outcome.predicted, outcome.expected} == {"supported", "refuted"} for outcome in verdicts)
    warm_seconds = [outcome.seconds for outcome in outcomes[1:] or outcomes]
    cells = [
        name,
        str(len(outcomes)),
        format_share(correct_count, sum(outcome.expected != "unverified" for outcome in outcomes)),
        format_share(correct_count, len(verdicts)),
        f"{inverted_count} of {len(verdicts)}",
        format_share(len(verdicts), len(outcomes)),
        f"{median(warm_seconds) * 1000:.0f}",
        f"{max(warm_seconds) * 1000:.0f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="a directory that keeps the corpora and the home between runs")
    set_names = [*MANUALS, *DATASET_LOADERS]
    parser.add_argument("--sets", nargs="+", choices=set_names, default=set_names)
    parser.add_argument("--every", type=int, default=1, help="verify only every Nth claim")
    parser.add_argument("--offset", type=int, default=0, help="the index of the first claim")
    parser.add_argument("--held-out", action="store_true", help="use the held-out claims, which git and debian have")
    parser.add_argument("--verbose", action="store_true", help="list the claims with an unexpected status")
    arguments = parser.parse_args()
    print("| set | claims | decidable and right | precision | inverted | coverage | median, ms | slowest, ms |")
    print("|---|---|---|---|---|---|---|---|")
    for name in arguments.sets:
        paths, statuses_by_claim = prepare_set(name, arguments.data, arguments.work, arguments.held_out)
        claims = list(statuses_by_claim)[arguments.offset :: arguments.every]
        with Expert.open(name, arguments.work / "home") as expert:
            if not expert.sources.list(limit=1):
                expert.study(*paths)
            outcomes = [measure_claim(expert, claim, statuses_by_claim[claim]) for claim in claims]
        print_row(name, outcomes)
        for outcome in outcomes:
            if arguments.verbose and outcome.predicted != outcome.expected:
                print(f"  {outcome.predicted}, not {outcome.expected}: {outcome.claim}")


if __name__ == "__main__":
    main()
