"""The natural language inference model, which gives the probabilities of entailment and contradiction."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from scholiast.core.errors import ScholiastError
from scholiast.core.progress import ProgressCallback
from scholiast.entailment.language import is_plausibly_english
from scholiast.search.encoder_cache import LABELS_FILENAME, prepare_encoder
from scholiast.search.encoder_files import load_session
from scholiast.search.encoders import Encoder, FloatArray

type TextPair = tuple[str, str]  # a premise and a hypothesis

_MAX_CACHED_PAIRS = 20_000
_MAX_ENGLISH_VOCABULARY_SIZE = 200_000  # DeBERTa-v3 has 128,000 tokens, and its multilingual version 250,000


@dataclass(frozen=True)
class Prediction:
    entailment: float
    contradiction: float


class EntailmentClassifier(Encoder):
    """A cross-encoder that classifies a premise and a hypothesis. It caches its predictions."""

    def __init__(self, name: str) -> None:
        super().__init__(name, "entailment model")
        self._predictions: dict[TextPair, Prediction] = {}
        try:
            self._labels: list[str] = json.loads((self._directory / LABELS_FILENAME).read_bytes())
            with ThreadPoolExecutor(1) as executor:
                executor.submit(load_session, self._directory)  # while this thread compiles the tokenizer
                self._run_inference([("a", "a")], self.metadata.max_tokens)
        except Exception as error:  # the errors of ONNX Runtime and of the tokenizer have no narrower common class
            raise ScholiastError(f"The entailment model does not run, so delete {self._directory}.") from error

    def supports_language(self, text: str) -> bool:
        """Return whether the model can read `text`. One with a multilingual vocabulary is assumed to read any."""
        return self._tokenizer.get_vocab_size() > _MAX_ENGLISH_VOCABULARY_SIZE or is_plausibly_english(text)

    def is_within_token_limit(self, pair: TextPair) -> bool:
        """Return whether the model can read all of `pair`."""
        return len(self._tokenizer.encode(pair, padding=None, truncation=None).ids) <= self.metadata.max_tokens

    def extract_features(self, pairs: Sequence[TextPair]) -> FloatArray:
        """Return a matrix with the mean hidden state of each of `pairs` as a row."""
        return self._run_inference(pairs, self.metadata.max_tokens, output_index=1)

    def classify_pairs(self, pairs: Sequence[TextPair]) -> list[Prediction]:
        """Return a prediction for each of `pairs`, which must be within the token limit."""
        cached = self._predictions
        if uncached_pairs := [pair for pair in dict.fromkeys(pairs) if pair not in cached]:
            logits = self._run_inference(uncached_pairs, self.metadata.max_tokens)
            weights = np.exp(logits - logits.max(axis=1, keepdims=True))
            for pair, row in zip(uncached_pairs, weights / weights.sum(axis=1, keepdims=True), strict=True):
                probabilities = dict(zip(self._labels, row.tolist(), strict=True))
                cached[pair] = Prediction(probabilities["entailment"], probabilities["contradiction"])
        if len(cached) > _MAX_CACHED_PAIRS:
            self._predictions = {}  # replaced, not cleared, because another thread may be reading it
        return [cached[pair] for pair in pairs]


def load_classifier(name: str, on_progress: ProgressCallback) -> EntailmentClassifier:
    """Return this process's classifier for the model `name`. On first use, download it and report to `on_progress`."""
    cache_directory, _ = prepare_encoder(name, "entailment model", on_progress)
    return _create_classifier(name, str(cache_directory))


@lru_cache(maxsize=2)
def _create_classifier(name: str, cache_directory: str) -> EntailmentClassifier:
    """`cache_directory` is only a cache key. It changes when the weights in a local directory do."""
    return EntailmentClassifier(name)
