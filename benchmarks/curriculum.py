"""Compare held-out exam scores after ingesting a fifth of a mixed corpus, chosen by the planner or at random.

python benchmarks/curriculum.py DATA_DIRECTORY

See docs/reference/benchmarks.md for the method.
"""

import json
import random
import re
import sys
import tempfile
from pathlib import Path

from corpora import JsonObject, read_answerable_questions, read_corpus, write_corpus

from scholiast import Expert

# For each goal, a pattern for the titles of the SQuAD articles that its exam covers. The expert gets only the goal.
TITLE_PATTERNS_BY_GOAL = {
    "colonial empires": "French and Indian|Imperialism",
    "the history of technology": "Steam engine|Packet switching",
    "government, energy policy and universities": "Parliament|oil crisis|Harvard",
}
DISTRACTOR_DATASETS = ("hotpotqa", "musique", "2wiki")
DISTRACTORS_PER_DATASET = 300
QUESTIONS_PER_EXAM = 60


def write_exam(path: Path, questions: list[JsonObject]) -> None:
    lines = [json.dumps({"question": question["question"], "answers": question["answers"]}) for question in questions]
    path.write_text("\n".join(lines))


def main() -> None:
    data_directory = Path(sys.argv[1])
    rng = random.Random(1)
    squad_corpus = read_corpus(data_directory / "squad2")
    squad_questions = read_answerable_questions(data_directory / "squad2")
    distractors: list[JsonObject] = []
    for dataset in DISTRACTOR_DATASETS:
        distractors += rng.sample(read_corpus(data_directory / dataset), DISTRACTORS_PER_DATASET)
    with tempfile.TemporaryDirectory() as temp_name:
        corpus_directory = Path(temp_name, "library")
        home = Path(temp_name, "home")
        paths = list(write_corpus([*squad_corpus, *distractors], corpus_directory))
        file_limit = len(paths) // 5
        for index, (goal, title_pattern) in enumerate(TITLE_PATTERNS_BY_GOAL.items()):
            relevant_ids = {
                document["id"]
                for document in squad_corpus
                if re.search(title_pattern, document["title"], re.IGNORECASE)
            }
            relevant_questions = [question for question in squad_questions if question["gold"][0] in relevant_ids]
            exam_path = Path(temp_name, f"exam-{index}.jsonl")
            write_exam(exam_path, rng.sample(relevant_questions, QUESTIONS_PER_EXAM))
            with Expert.open(f"plan-{index}", home) as expert:
                research_report = expert.pursue(goal, corpus_directory, pages=file_limit)
                planned_score = expert.exam.run_exam(exam_path).score
            with Expert.open(f"random-{index}", home) as expert:
                expert.study(*rng.sample(paths, file_limit))
                random_score = expert.exam.run_exam(exam_path).score
            print(f"{goal}: {len(relevant_ids)} of {len(paths):,} files are relevant")
            print(
                f"  by plan {planned_score:.2f} ({research_report.pages} files, {research_report.seconds:.0f} s), "
                f"at random {random_score:.2f}"
            )


if __name__ == "__main__":
    main()
