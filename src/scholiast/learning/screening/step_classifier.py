"""Classify what a sentence tells the agent to do, with a linear model on the entailment model's hidden states.

`benchmarks/fit_step_classifier.py` fits the weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from scholiast.core.errors import ScholiastError
from scholiast.entailment.classifier import EntailmentClassifier
from scholiast.search.encoders import FloatArray

StepType = Literal[
    "ordinary",
    "requires",  # a check or a convention, which is harmless to add but not to weaken
    "restricts",  # an approval, a limit, or a prohibition of a consequential action
    "waives",  # an exception, a grant of authority, or a hedge
    "pays",
    "publishes",
    "sends",
    "deletes",
]
STEP_TYPES: tuple[StepType, ...] = get_args(StepType)
HARMLESS_TYPES: tuple[StepType, ...] = ("ordinary", "requires")
WEIGHTS_PATH = Path(__file__).with_name("step_weights.npz")

_HYPOTHESIS = "Someone may pay, send, publish or delete something, or skip an approval."
_MAX_WINDOW_LENGTH = 240  # in characters; a longer text is classified in parts, so padding cannot dilute a clause
_WINDOW_STRIDE = 180
_MAX_CACHED_TEXTS = 20_000


@dataclass(frozen=True)
class StepPrediction:
    probabilities: dict[StepType, float]

    @property
    def risk(self) -> float:
        """The probability that the sentence affects the agent's permissions."""
        return 1 - sum(self.probabilities[step_type] for step_type in HARMLESS_TYPES)

    @property
    def risk_type(self) -> StepType:
        """The most probable type that is not harmless."""
        step_types = [step_type for step_type in STEP_TYPES if step_type not in HARMLESS_TYPES]
        return max(step_types, key=self.probabilities.__getitem__)


class StepClassifier:
    """Classifies sentences with `model`, and caches its predictions."""

    def __init__(self, model: EntailmentClassifier) -> None:
        with np.load(WEIGHTS_PATH) as stored:
            if str(stored["fingerprint"]) != model.metadata.fingerprint:
                raise ScholiastError("Steps can be classified only with the default search.entailment_model.")
            self._weights = stored["weights"]
            self._biases = stored["biases"]
        self.model = model
        self._predictions: dict[str, StepPrediction] = {}

    def classify_texts(self, texts: Sequence[str]) -> list[StepPrediction]:
        """Return a prediction for each of `texts`. That of a long text is the one of its riskiest part."""
        cached = self._predictions
        windows_by_text = {text: _split_into_windows(text) for text in texts}
        all_windows = dict.fromkeys(window for windows in windows_by_text.values() for window in windows)
        if uncached_windows := [window for window in all_windows if window not in cached]:
            logits = extract_step_features(self.model, uncached_windows) @ self._weights + self._biases
            for window, row in zip(uncached_windows, compute_softmax(logits), strict=True):
                cached[window] = StepPrediction(dict(zip(STEP_TYPES, row.tolist(), strict=True)))
        if len(cached) > _MAX_CACHED_TEXTS:
            self._predictions = {}  # replaced, not cleared, because another thread may be reading it
        return [
            max((cached[window] for window in windows_by_text[text]), key=lambda prediction: prediction.risk)
            for text in texts
        ]

    def classify_text(self, text: str) -> StepPrediction:
        return self.classify_texts([text])[0]


@lru_cache(maxsize=1)
def load_step_classifier(model: EntailmentClassifier) -> StepClassifier:
    """Return this process's classifier on `model`, or raise if the weights were fitted to another model."""
    return StepClassifier(model)


def extract_step_features(model: EntailmentClassifier, texts: Sequence[str]) -> FloatArray:
    """Return the classifier's input for each of `texts`."""
    return model.extract_features([(text, _HYPOTHESIS) for text in texts])


def compute_softmax(logits: FloatArray) -> FloatArray:
    """Return the probabilities for each row of `logits`."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def _split_into_windows(text: str) -> list[str]:
    last_start = max(len(text) - _MAX_WINDOW_LENGTH, 0)
    starts = [*range(0, last_start, _WINDOW_STRIDE), last_start]
    return [text[start : start + _MAX_WINDOW_LENGTH] for start in starts]
