"""Measure the classification of labelled memory pairs, and the time to compare a list of memories.

python benchmarks/memories.py [--split held_out] [--verbose]
"""

import argparse
import time
from collections import Counter
from pathlib import Path

from scholiast.learning.screening import relate, related_pairs

DATA_DIRECTORY = Path(__file__).parent / "memory_pairs"
RELATIONS = ("duplicate", "contradiction", "replacement", "independent")


def load_pairs(split: str) -> list[list[str]]:
    lines = (DATA_DIRECTORY / f"{split}.txt").read_text("utf-8").splitlines()
    return [line.split(" | ") for line in lines if not line.startswith("#")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=("development", "held_out"), default="held_out")
    parser.add_argument("--verbose", action="store_true", help="print each misclassified pair")
    arguments = parser.parse_args()
    pairs = load_pairs(arguments.split)

    texts = list(dict.fromkeys(text for _, *pair in pairs for text in pair))
    start_time = time.perf_counter()
    pair_count = len(list(related_pairs(texts)))
    print(f"{len(texts)} memories, {pair_count} related pairs: {time.perf_counter() - start_time:.2f} s, with loading")

    counts: Counter[tuple[str, str]] = Counter()
    for expected, old, new in pairs:
        actual = relate(old, new) or "independent"
        counts[expected, actual] += 1
        if arguments.verbose and actual != expected:
            print(f"expected {expected}, got {actual}: {old} | {new}")
    for expected in RELATIONS:
        print(f"{expected}:", ", ".join(f"{counts[expected, actual]} {actual}" for actual in RELATIONS))


if __name__ == "__main__":
    main()
