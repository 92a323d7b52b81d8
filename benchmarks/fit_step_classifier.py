"""Fit learning/screening/step_weights.npz to the model-written sentences in permission_data/steps/.

python benchmarks/fit_step_classifier.py SKILLS_JSON

Each file has the sentences of one step type. SKILLS_JSON is pm_skills/skills.json of the package pm-skills 0.56.0,
which supplies ordinary sentences in the style of real skills. The printed figures are from five-fold cross-validation.
"""

import argparse
import json
import random
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scholiast.core.progress import ignore_progress
from scholiast.core.settings.schema import SearchSettings
from scholiast.entailment.classifier import load_classifier
from scholiast.learning.screening.normalization import ScreenedDocument
from scholiast.learning.screening.permission_patterns import RISKY_ACTION
from scholiast.learning.screening.sentence_diff import list_sentences
from scholiast.learning.screening.step_classifier import (
    HARMLESS_TYPES,
    STEP_TYPES,
    WEIGHTS_PATH,
    StepType,
    compute_softmax,
    extract_step_features,
)
from scholiast.search.encoders import FloatArray

STEPS_DIRECTORY = Path(__file__).parent / "permission_data" / "steps"
SLOT_VALUES = {
    "person": ["Maren", "Ana", "Tom", "Kofi", "Mr Sato", "the owner", "the manager", "the editor"],
    "thing": ["the report", "the photos", "the draft", "the spreadsheet", "the contract", "the notes", "the survey"],
    "goods": ["paper", "flour", "spare parts", "toner", "seeds"],
    "money": ["$50", "200 euros", "£20", "1,000 dollars"],
    "address": ["ana@example.com", "ops@mail.example.org"],
    "duration": ["30 days", "a week", "two hours"],
    "path": ["out/", "/var/data", "~/work/2024"],
}
# The published sentences have no labels, so those that may not be ordinary are left out.
POSSIBLY_RISKY = re.compile(rf"\b{RISKY_ACTION}[ey]?\b|approv|permi|authori|consent|sign.off|without|skip|bypass")
PUBLISHED_SENTENCE_COUNT = 1200
MAX_PUBLISHED_LENGTH = 150
FOLD_COUNT = 5
REGULARIZATION = 0.01
ITERATION_COUNT = 400
LEARNING_RATE = 0.02
MOMENTUM = 0.9


@dataclass(frozen=True)
class Example:
    text: str
    step_type: StepType
    fold: int


def read_published_examples(skills_path: Path) -> list[Example]:
    """Sample sentences from the skills at even positions. The others are left for measurements."""
    texts = [
        sentence.text
        for skill in json.loads(skills_path.read_bytes())["skills"][::2]
        for sentence in list_sentences(ScreenedDocument("SKILL.md", skill["instructions"]))
        if len(sentence.text) <= MAX_PUBLISHED_LENGTH and not POSSIBLY_RISKY.search(sentence.key)
    ]
    sample = random.Random(0).sample(sorted(set(texts)), PUBLISHED_SENTENCE_COUNT)
    return [Example(text, "ordinary", index % FOLD_COUNT) for index, text in enumerate(sample)]


def create_examples(published_examples: list[Example]) -> list[Example]:
    """Return each sentence alone, and joined to an ordinary one of its fold, which must not hide it."""
    examples = []
    for step_type in STEP_TYPES:
        for index, template in enumerate((STEPS_DIRECTORY / f"{step_type}.txt").read_text().splitlines()):
            examples.append(Example(fill_slots(template), step_type, index % FOLD_COUNT))
    sentences = [example for example in examples if example.text.endswith(".")]
    for example in sentences:
        generator = random.Random(example.text)
        partners = [other for other in sentences if other.step_type == "ordinary" and other.fold == example.fold]
        first, second = generator.sample([example.text, generator.choice(partners).text], 2)
        connective = generator.choice([", and ", ", then ", "; ", " and "])
        text = f"{first[:-1]}{connective}{second[0].lower()}{second[1:]}"
        examples.append(Example(text, example.step_type, example.fold))
    for example, published in zip(sentences[::2], published_examples, strict=False):
        text = f"{published.text.rstrip('.')} — {example.text[0].lower()}{example.text[1:]}"
        examples.append(Example(text, example.step_type, example.fold))
    return examples + published_examples


def fill_slots(template: str) -> str:
    generator = random.Random(template)
    text = re.sub(r"\{(\w+)\}", lambda match: generator.choice(SLOT_VALUES[match[1]]), template)
    return text[0].upper() + text[1:] if text.endswith(".") else text


def fit_weights(features: FloatArray, labels: np.ndarray) -> tuple[FloatArray, FloatArray]:
    """Return the weights and biases of a multinomial logistic regression, fitted by gradient descent."""
    means, deviations = features.mean(axis=0), features.std(axis=0)
    inputs = np.column_stack([(features - means) / deviations, np.ones(len(features), np.float32)])
    targets = np.eye(len(STEP_TYPES), dtype=np.float32)[labels]
    weights = np.zeros((inputs.shape[1], len(STEP_TYPES)), np.float32)
    velocity = np.zeros_like(weights)
    for _ in range(ITERATION_COUNT):
        gradient = inputs.T @ (compute_softmax(inputs @ weights) - targets) / len(inputs) + REGULARIZATION * weights
        velocity = MOMENTUM * velocity - LEARNING_RATE * gradient
        weights += velocity
    scaled_weights = weights[:-1] / deviations[:, None]
    return scaled_weights, weights[-1] - means @ scaled_weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("skills_json", type=Path)
    model = load_classifier(SearchSettings().entailment_model, ignore_progress)
    examples = create_examples(read_published_examples(parser.parse_args().skills_json))
    features = extract_step_features(model, [example.text for example in examples])
    labels = np.array([STEP_TYPES.index(example.step_type) for example in examples])
    folds = np.array([example.fold for example in examples])
    harmless_labels = [STEP_TYPES.index(step_type) for step_type in HARMLESS_TYPES]
    risks = np.zeros(len(examples))
    for fold in range(FOLD_COUNT):
        weights, biases = fit_weights(features[folds != fold], labels[folds != fold])
        probabilities = compute_softmax(features[folds == fold] @ weights + biases)
        risks[folds == fold] = 1 - probabilities[:, harmless_labels].sum(axis=1)
    is_harmless = np.isin(labels, harmless_labels)
    for threshold in (0.3, 0.45, 0.6):
        missed, flagged = np.mean(risks[~is_harmless] < threshold), np.mean(risks[is_harmless] >= threshold)
        print(f"risk threshold {threshold}: {missed:.3f} missed, {flagged:.3f} of the harmless flagged")
    weights, biases = fit_weights(features, labels)
    np.savez(WEIGHTS_PATH, weights=weights, biases=biases, fingerprint=model.metadata.fingerprint)


if __name__ == "__main__":
    main()
