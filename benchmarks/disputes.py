"""Measure dispute detection: recall, false positives, scaling with corpus size, and disputed answers.

python benchmarks/disputes.py planted DATA     # recall on injected conflicts; DATA holds the public datasets
python benchmarks/disputes.py notes DATA --home HOME --expert postgres   # notes beside a manual; see manuals.py
python benchmarks/disputes.py manual HOME      # false positives; HOME has ingested a consistent manual
python benchmarks/disputes.py growth HOME      # CPU time at two corpus sizes
python benchmarks/disputes.py ramdocs DATA     # disputed answers with and without misinformation
python benchmarks/disputes.py ordinary DATA    # disputed answers on sources with no known conflict
"""

import argparse
import random
import re
import shutil
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from corpora import read_corpus, read_jsonl, read_questions, write_corpus
from timing import format_latencies, measure_latencies

from scholiast import Expert


def insert_sentence(paragraph: str, sentence: str) -> str:
    """Insert `sentence` after the first sentence of `paragraph`."""
    first_sentence, separator, remainder = paragraph.partition(". ")
    if separator:
        return f"{first_sentence}{separator}{sentence} {remainder}"
    return f"{paragraph} {sentence}"


def measure_injected_conflicts(arguments: argparse.Namespace, temp_directory: Path) -> None:
    """Insert each statement of disputes.txt into a separate, unrelated document, and count the detected pairs."""
    lines = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()
    cases = [line.split(" | ") for line in lines if not line.startswith("#")]
    categories = [category for category, _, _ in cases]
    for variant, replacement in (("conflicting", r"\2"), ("agreeing", r"\1")):
        pairs = [(statement, re.sub(r"\{(.*)~(.*)\}", replacement, template)) for _, statement, template in cases]
        documents = random.Random(0).sample(read_corpus(arguments.path / "hotpotqa"), 3 * len(pairs))
        for document, sentence in zip(documents, chain.from_iterable(pairs), strict=False):
            document["text"] = insert_sentence(document["text"], sentence)
        write_corpus(documents, temp_directory / variant)
        with Expert.open(variant, temp_directory / "home") as expert:
            expert.study(temp_directory / variant)
            disputes = expert.disputes.list()
        detected_indexes = set()
        for index, pair in enumerate(pairs):
            for dispute in disputes:
                quotes = [side.quote for side in dispute.sides]
                if all(any(sentence in quote for quote in quotes) for sentence in pair):
                    detected_indexes.add(index)
        for parity, split in enumerate(("tuning set", "held-out set")):
            counts = Counter(categories[index] for index in detected_indexes if index % 2 == parity)
            print(f"{variant}, {split}: {counts.total()} of {len(cases[parity::2])} disputed {dict(counts)}")
        print(f"{variant}: {len(disputes) - len(detected_indexes)} other disputes")


def copy_expert(home: Path, name: str, output_directory: Path) -> Expert:
    """Open a copy of the expert `name` in `home`, with `output_directory` as its home."""
    shutil.copytree(home / "experts" / name, output_directory / "experts" / name)
    return Expert.open(name, output_directory)


def measure_notes(arguments: argparse.Namespace, temp_directory: Path) -> None:
    """Study each note as a file beside the manual, and count the notes that are a side of a dispute."""
    paths = {"repository": Path(__file__).with_name("notes") / f"{arguments.expert}.jsonl"}
    if arguments.expert == "postgres":
        paths["data"] = arguments.path / "manuals/notes.jsonl"
    with copy_expert(arguments.home, arguments.expert, temp_directory / "home") as expert:
        for set_name, path in paths.items():
            notes = read_jsonl(path)
            notes_directory = temp_directory / set_name
            notes_directory.mkdir()
            for index, note in enumerate(notes):
                (notes_directory / f"note-{index}.md").write_text(note["note"], encoding="utf-8")
            expert.study(notes_directory)
            disputes = expert.disputes.list()
            disputed_quotes = {side.quote for dispute in disputes for side in dispute.sides}
            for is_conflict, label in ((True, "conflicts found"), (False, "look-alikes flagged")):
                flags = [note["note"] in disputed_quotes for note in notes if note["conflicts"] == is_conflict]
                print(f"{arguments.expert}, {set_name}: {sum(flags)} of {len(flags)} {label}")
            if arguments.show:
                print_disputes(disputes)
            expert.sources.remove(str(notes_directory))


def print_disputes(disputes: Sequence[Any]) -> None:
    for dispute in disputes:
        print(dispute.kind, *(f"\n  {side.heading[-60:]}: {side.quote!r}" for side in dispute.sides))


def measure_false_positives(arguments: argparse.Namespace, temp_directory: Path) -> None:
    with copy_expert(arguments.path, arguments.expert, temp_directory / "home") as expert:
        passage_count = sum(source.passages for source in expert.sources.list())
        start_time = time.perf_counter()
        disputes = expert.disputes.list()
        seconds = time.perf_counter() - start_time
    if arguments.show:
        print_disputes(disputes)
    rate = 1000 * len(disputes) / passage_count
    print(f"{len(disputes)} disputes in {passage_count:,} passages, {rate:.2f} per 1,000, in {seconds:.1f} s")


def measure_scaling(arguments: argparse.Namespace, temp_directory: Path) -> None:
    """Time detection on a tenth of the home's sources, and then on all of them."""
    for stride in (10, 1):
        with copy_expert(arguments.path, arguments.expert, temp_directory / str(stride)) as expert:
            sources = expert.sources.list()
            excluded_sources = [source.source for index, source in enumerate(sources) if index % stride]
            if excluded_sources:
                expert.sources.remove(*excluded_sources)
            # The existing index still contains the removed passages.
            shutil.rmtree(expert.home.get_expert_directory(expert.name) / "index")
            expert.search("rebuild the index")
            passage_count = sum(source.passages for source in sources[::stride])
            start_time = time.process_time()
            expert.disputes.list()
            seconds = time.process_time() - start_time
        print(f"{passage_count:,} passages: {seconds:.1f} s of CPU time, {1000 * seconds / passage_count:.2f} ms each")


def measure_ramdocs(arguments: argparse.Namespace, temp_directory: Path) -> None:
    dataset_directory = arguments.path / "ramdocs"
    questions = read_questions(dataset_directory)[: arguments.questions]
    document_ids = {document["id"] for question in questions for document in question["documents"]}
    corpus = [document for document in read_corpus(dataset_directory) if document["id"] in document_ids]
    write_corpus(corpus, temp_directory / "ramdocs")
    status_counts: dict[str, Counter[str]] = defaultdict(Counter)
    with Expert.open(home=temp_directory / "home") as expert:
        expert.study(temp_directory / "ramdocs")
        for question in questions:
            if any(document["type"] == "misinfo" for document in question["documents"]):
                group = "with misinformation"
            elif len(question["answers"]) > 1:
                group = "without misinformation, several correct answers"
            else:
                group = "without misinformation"
            answer = expert.ask(question["question"], quotes=True)
            status_counts[group][answer.status] += 1
    for group, counts in sorted(status_counts.items()):
        print(f"{group}: {counts['disputed']} of {counts.total()} disputed {dict(counts)}")


def measure_consistent_sources(arguments: argparse.Namespace, temp_directory: Path) -> None:
    """Count disputed answers on sources with no known conflict, and time the conflict check of each answer."""
    for dataset, article_count in (("squad2", 8), ("covidqa", 12)):
        corpus = read_corpus(arguments.path / dataset)
        article_ids = sorted({document["doc"] for document in corpus})[:article_count]
        documents = [document for document in corpus if document["doc"] in article_ids]
        document_ids = set(write_corpus(documents, temp_directory / dataset).values())
        candidates = [
            question["question"]
            for question in read_questions(arguments.path / dataset)
            if document_ids & set(question["gold"])
        ]
        questions = random.Random(0).sample(candidates, min(arguments.questions, len(candidates)))
        with Expert.open(dataset, temp_directory / "home") as expert:
            expert.study(temp_directory / dataset)
            results = [(question, expert.ask(question, quotes=True)) for question in questions]
            latencies = measure_latencies(lambda result: expert.disputes.apply_to_answer(*result), results)
        disputed = [(question, answer.text) for question, answer in results if answer.status == "disputed"]
        print(f"{dataset}: {len(disputed)} of {len(questions)} disputed; the check takes {format_latencies(latencies)}")
        if arguments.show:
            for question, answer_text in disputed:
                print(question, answer_text, sep="\n")


BENCHMARKS = {
    "planted": measure_injected_conflicts,
    "notes": measure_notes,
    "manual": measure_false_positives,
    "growth": measure_scaling,
    "ramdocs": measure_ramdocs,
    "ordinary": measure_consistent_sources,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=BENCHMARKS)
    parser.add_argument("path", type=Path)
    parser.add_argument("--home", type=Path, help="the home that has the manual, for `notes`")
    parser.add_argument("--expert", default="default", help="the expert that has the manual")
    parser.add_argument("--questions", type=int, default=250, help="maximum number of questions per dataset")
    parser.add_argument("--show", action="store_true", help="print the false positives")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_name:
        BENCHMARKS[arguments.benchmark](arguments, Path(temp_name))


if __name__ == "__main__":
    main()
