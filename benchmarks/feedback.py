"""Measure how feedback carries over to paraphrases. See docs/reference/benchmarks.md for the method.

python benchmarks/feedback.py DATA_DIRECTORY HOME [MANUAL...] [--split tuned|held_out] [--fit] [--verbose]

HOME keeps the experts between runs, and the feedback is undone at the end. --fit fits the paraphrase model in
knowledge/weights.json to the tuned half, and measures nothing.
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from corpora import JsonObject, read_jsonl
from fit_weights import Example, fit_softmax
from manuals import MANUALS, MAX_QUOTED_CHARACTERS, contains_expected_text, list_manual_paths, read_question_sets

from scholiast import Expert
from scholiast.knowledge.feedback.paraphrases import compute_paraphrase_features, has_different_values
from scholiast.knowledge.feedback.passage_lookup import find_described_spans
from scholiast.knowledge.linear_models import WEIGHTS, WEIGHTS_PATH

CASES_PATH = Path(__file__).with_name("feedback_cases.jsonl")
DECISION_THRESHOLD = 0.8  # in log-odds; a false match is worse than a missed one


def open_manual(manual: str, data_directory: Path, home: Path) -> Expert:
    expert = Expert.open(manual, home)
    if not expert.sources.list(limit=1):
        expert.study(*list_manual_paths(manual, data_directory))
    return expert


def is_expected_answer(expert: Expert, text: str, question: JsonObject) -> bool:
    """Return whether the answer to `text` is useful for `question`, or declines if `question` is unanswerable."""
    answer = expert.ask(text, quotes=True)
    if not question["files"]:
        return answer.status == "unknown"
    quoted_text = " ".join(f"{citation.columns} {citation.quote}" for citation in answer.citations)
    return contains_expected_text(quoted_text[:MAX_QUOTED_CHARACTERS], question)


def measure_manual(
    expert: Expert, cases: Sequence[JsonObject], questions: dict[str, JsonObject], split: str | None
) -> Iterator[tuple[str, str, bool]]:
    """Give feedback for all `cases`. Yield a measure's name, a question and whether it counts, for those in `split`."""
    measured_cases = [case for case in cases if split in (None, case["split"])]
    case_questions = {case["question"] for case in cases}
    other_questions = [question for text, question in questions.items() if text not in case_questions]
    expectations = {}
    for case in cases:  # the passage that the owner gives is an answer too
        question = questions[case["question"]]
        expectations[case["question"]] = question | {"must_contain": [*question.get("must_contain", []), case["quote"]]}
    for case in measured_cases:
        for text in case["paraphrases"]:
            is_useful = is_expected_answer(expert, text, expectations[case["question"]])
            yield f"{case['split']}: paraphrases useful before", text, is_useful
    baseline_results = [is_expected_answer(expert, each["question"], each) for each in other_questions]
    ids = {}
    try:
        for case in cases:
            expert.ask(case["question"], quotes=True)
            entry = expert.feedback.give_passage(case["question"], quote=case["quote"], source=case["source"], start=0)
            ids[case["question"]] = entry.id
        for case in measured_cases:
            expectation = expectations[case["question"]]
            is_useful = is_expected_answer(expert, case["question"], expectation)
            yield f"{case['split']}: missed questions useful after", case["question"], is_useful
            for text in case["paraphrases"]:
                yield f"{case['split']}: paraphrases useful after", text, is_expected_answer(expert, text, expectation)
            for text in case["different"]:
                applied_ids = [notice.id for notice in expert.ask(text, quotes=True).feedback]
                yield f"{case['split']}: similar questions unaffected", text, ids[case["question"]] not in applied_ids
        for question, passed_at_baseline in zip(other_questions, baseline_results, strict=True):
            if passed_at_baseline:
                text = question["question"]
                yield "other questions still right", text, is_expected_answer(expert, text, question)
    finally:
        for feedback_id in ids.values():
            expert.feedback.undo(feedback_id)


def collect_examples(expert: Expert, cases: Sequence[JsonObject]) -> Iterator[Example]:
    knowledge_base = expert.services.knowledge_base
    for case in cases:
        original = case["question"]
        spans = find_described_spans(knowledge_base, original, case["source"], "", case["quote"], 0)
        passage_text = "\n".join(f"{span.passage.row.context}\n{span.text}" for span in spans)
        for text in [*case["paraphrases"], *case["different"]]:
            if not has_different_values(knowledge_base.index, text, original, passage_text):
                features = compute_paraphrase_features(knowledge_base, text, original, passage_text)
                is_paraphrase = text in case["paraphrases"]
                yield Example(case["manual"], [features, {}], [is_paraphrase, not is_paraphrase], 1)


def save_fitted_weights(examples: list[Example]) -> None:
    weights = fit_softmax(examples)
    weights["bias"] -= DECISION_THRESHOLD
    WEIGHTS["paraphrase"] = {name: round(weight, 3) for name, weight in weights.items()}
    WEIGHTS_PATH.write_text(json.dumps(WEIGHTS, indent=2) + "\n")
    print(WEIGHTS["paraphrase"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("home", type=Path)
    parser.add_argument("manuals", nargs="*", default=MANUALS)
    parser.add_argument("--split", choices=["tuned", "held_out"])
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--verbose", action="store_true", help="list the questions that failed")
    arguments = parser.parse_args()
    totals: Counter[str] = Counter()
    successes: Counter[str] = Counter()
    examples: list[Example] = []
    for manual in arguments.manuals:
        cases = [case for case in read_jsonl(CASES_PATH) if case["manual"] == manual]
        question_sets = read_question_sets(manual, arguments.data).values()
        questions = {question["question"]: question for group in question_sets for question in group}
        with open_manual(manual, arguments.data, arguments.home) as expert:
            if arguments.fit:
                examples += collect_examples(expert, [case for case in cases if case["split"] == "tuned"])
                continue
            for measure, text, is_success in measure_manual(expert, cases, questions, arguments.split):
                totals[measure] += 1
                successes[measure] += is_success
                if arguments.verbose and not is_success and not measure.endswith("before"):
                    print(f"  not {measure}: {text}", flush=True)
    if arguments.fit:
        save_fitted_weights(examples)
    for measure, total in sorted(totals.items()):
        print(f"| {measure} | {successes[measure]} of {total} | {successes[measure] / total:.2f} |")


if __name__ == "__main__":
    main()
