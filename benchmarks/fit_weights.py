"""Fit knowledge/weights.json, and check each model on corpora that it was not fitted to.

python benchmarks/fit_weights.py DATA_DIRECTORY HOME [MODEL...]

The three models are fitted in order, since each one's features depend on the one before. HOME keeps the experts
between runs. Each printed figure is from weights that were fitted without that corpus.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from corpora import JsonObject, read_answerable_questions, read_corpus, select_alternate_articles, write_corpus
from manuals import MANUALS, MAX_QUOTED_CHARACTERS, contains_expected_text, list_manual_paths, read_question_sets
from quality import contains_answer, normalize_text

from scholiast import Expert
from scholiast.knowledge.extractive_answers import PartResult, answer_part
from scholiast.knowledge.linear_models import WEIGHTS, WEIGHTS_PATH, Features
from scholiast.knowledge.query_terms import correct_typos
from scholiast.knowledge.quote_selection import QUOTE_BUDGET

QUESTION_STRIDES = {"covidqa": 2, "squad2": 16, "scifact": 4}
PUBLIC_QUESTION_WEIGHT = 0.4  # relative to a question on a manual, which is closer to what users type
MANUAL_CONFIDENCE_WEIGHTS = {"useful": 1, "unanswerable": 1, "wrong": 0.3}  # "wrong": answerable, but the quotes miss
# The confidence model uses more public questions, and each counts for less. Their labels are stricter than a reader's.
CONFIDENCE_QUESTION_STRIDES = {"covidqa": 1, "squad2": 6}
PUBLIC_CONFIDENCE_WEIGHTS = {"useful": 0.24, "unanswerable": 0.08, "wrong": 0.012}
DECISION_THRESHOLD = 0.45  # in log-odds; it is subtracted from the fitted bias
REGULARIZATION = 0.001


@dataclass(frozen=True)
class Example:
    corpus: str
    features: list[Features]  # of each alternative; the confidence model has one
    labels: list[bool]
    weight: float
    is_answerable: bool = True


def open_corpus(name: str, data_directory: Path, home: Path) -> tuple[Expert, list[JsonObject]]:
    """Study the corpus if needed. Each question gets `files`, which is empty if the corpus cannot answer it."""
    expert = Expert.open(name, home)
    if name in MANUALS:
        paths = list_manual_paths(name, data_directory)
        questions = [question for group in read_question_sets(name, data_directory).values() for question in group]
        questions = [question for question in questions if question["kind"] != "multi"]
    else:
        paths = [home.parent / name]
        corpus = read_corpus(data_directory / name)
        ids_by_path = write_corpus(corpus if name == "scifact" else select_alternate_articles(corpus), paths[0])
        questions = read_answerable_questions(data_directory / name)
        for question in questions:
            question["files"] = [path for path, document_id in ids_by_path.items() if document_id in question["gold"]]
    if not expert.sources.list(limit=1):
        expert.study(*paths)
    return expert, questions


def has_answer(question: JsonObject, text: str, source: str) -> bool:
    if "kind" in question:
        return contains_expected_text(text, question)
    answers = question.get("answers") or [""]
    return source in question["files"] and any(normalize_text(answer) in normalize_text(text) for answer in answers)


def create_example(model: str, corpus: str, question: JsonObject, result: PartResult) -> Example:
    weight = 1 if corpus in MANUALS else PUBLIC_QUESTION_WEIGHT
    if model == "passage":
        passages = [passage for passage in result.ranking if passage.features]
        labels = [has_answer(question, passage.row.text, passage.row.location) for passage in passages]
        return Example(corpus, [passage.features for passage in passages], labels, weight)
    if model == "segment":
        texts = [(each.passage.row.text[each.segment.start : each.segment.end], each.passage) for each in result.scored]
        labels = [has_answer(question, text, passage.row.location) for text, passage in texts]
        return Example(corpus, [each.features for each in result.scored], labels, weight)
    quotes = [span.text for span in result.spans]
    weights = MANUAL_CONFIDENCE_WEIGHTS if corpus in MANUALS else PUBLIC_CONFIDENCE_WEIGHTS
    if not question["files"]:
        return Example(corpus, [result.features], [False], weights["unanswerable"], is_answerable=False)
    if corpus in MANUALS:
        is_useful = contains_expected_text(" ".join(quotes)[:MAX_QUOTED_CHARACTERS], question)
    else:
        is_useful = contains_answer(quotes, question["answers"])
    return Example(corpus, [result.features], [is_useful], weights["useful" if is_useful else "wrong"])


def collect_examples(model: str, corpora: dict[str, tuple[Expert, list[JsonObject]]]) -> Iterator[Example]:
    for name, (expert, questions) in corpora.items():
        if name == "scifact" and model != "passage":  # it has claims, and no answer spans
            continue
        index = expert.services.passage_index
        index.synchronize()
        strides = CONFIDENCE_QUESTION_STRIDES if model == "confidence" else QUESTION_STRIDES
        for question in questions[:: strides.get(name, 1)]:
            if question["files"] or model == "confidence":
                query = index.add_synonyms(index.prepare_query(correct_typos(index, question["question"]).text))
                with expert.services.database.read() as connection:
                    result = answer_part(connection, index, query, QUOTE_BUDGET)
                yield create_example(model, name, question, result)


def fit_softmax(examples: list[Example]) -> dict[str, float]:
    """Maximize the probability of choosing an alternative whose label is true, by gradient ascent."""
    names = list(dict.fromkeys(name for example in examples for features in example.features for name in features))
    rows = np.array([[features.get(name, 0) for name in names] for each in examples for features in each.features])
    labels = np.array([label for example in examples for label in example.labels])
    groups = np.array([index for index, example in enumerate(examples) for _ in example.labels])
    example_weights = np.array([example.weight for example in examples])
    example_weights = example_weights / example_weights.sum()
    weights = np.zeros(len(names))
    velocity = np.zeros(len(names))
    for _ in range(800):
        odds = np.exp(rows @ weights)
        predicted = odds / np.bincount(groups, odds)[groups]
        expected = odds * labels / np.bincount(groups, odds * labels)[groups]
        gradient = (example_weights[groups] * (expected - predicted)) @ rows - REGULARIZATION * weights
        velocity = 0.9 * velocity + 0.3 * gradient
        weights += velocity
    return dict(zip(names, weights.tolist(), strict=True))


def fit_model(model: str, examples: list[Example]) -> dict[str, float]:
    if model == "confidence":  # logistic regression is a choice between answering and an alternative with no features
        choices = [
            Example(each.corpus, [each.features[0], {}], [each.labels[0], not each.labels[0]], each.weight)
            for each in examples
            if each.features[0]
        ]
        weights = fit_softmax(choices)
        return weights | {"bias": weights["bias"] - DECISION_THRESHOLD}
    weights = fit_softmax([example for example in examples if any(example.labels)])
    # Reference expansion and source ratings add to passage scores, in units of the hybrid score.
    scale = weights["hybrid_score"] if model == "passage" else 1
    return {name: weight / scale for name, weight in weights.items()}


def describe_results(model: str, weights: dict[str, float], examples: list[Example]) -> str:
    def compute_scores(example: Example) -> list[float]:
        return [sum(weights[name] * value for name, value in features.items()) for features in example.features]

    if model == "confidence":
        useful = [each.labels[0] and compute_scores(each)[0] > 0 for each in examples if each.is_answerable]
        declined = [compute_scores(each)[0] <= 0 for each in examples if not each.is_answerable]
        precision = sum(useful) / sum(compute_scores(each)[0] > 0 for each in examples)
        return f"useful {np.mean(useful):.3f}, precision {precision:.3f}, declined {np.mean(declined):.3f}"
    ranked_labels = [np.array(each.labels, bool)[np.argsort(compute_scores(each))[::-1]] for each in examples]
    return ", ".join(f"top {k} {np.mean([labels[:k].any() for labels in ranked_labels]):.3f}" for k in (1, 3, 5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("home", type=Path)
    parser.add_argument("models", nargs="*", default=list(WEIGHTS))
    arguments = parser.parse_args()
    corpora = {name: open_corpus(name, arguments.data, arguments.home) for name in (*MANUALS, *QUESTION_STRIDES)}
    for model in arguments.models:
        examples = list(collect_examples(model, corpora))
        for corpus in dict.fromkeys(example.corpus for example in examples):
            weights = fit_model(model, [example for example in examples if example.corpus != corpus])
            held_out = [example for example in examples if example.corpus == corpus]
            print(f"{model}, without {corpus}: {describe_results(model, weights, held_out)}", flush=True)
        WEIGHTS[model] = {name: round(weight, 3) for name, weight in fit_model(model, examples).items()}
        WEIGHTS_PATH.write_text(json.dumps(WEIGHTS, indent=2) + "\n")


if __name__ == "__main__":
    main()
